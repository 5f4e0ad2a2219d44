"""This module tells what a log is about, so that its results can be given in its own terms."""

import re

from pydantic import BaseModel

from recsys.ingest.columns.clues import PRICE, REVENUE
from recsys.ingest.columns.names import ORDERS, normalize
from recsys.ingest.columns.roles import value_columns
from recsys.ingest.source import Source
from recsys.ingest.tables.events import RawEvents
from recsys.ingest.tables.returns import are_browsing
from recsys.log import Log

_ORDER = re.compile("|".join(ORDERS.split()))
_NOT_REVENUE = re.compile("margin|profit|cost")


class LogSubject(BaseModel, frozen=True):
    """These facts choose the words that people read. No number depends on them."""

    is_shop: bool = False
    """Every like is a purchase."""
    value_columns: list[str] = []
    """An event's value is the product of the columns with these headers."""
    is_money: bool = False
    currency: str = ""
    guest_prefix: str = ""
    """If each session of a guest is a user, the ids of those users start with this text."""

    @property
    def is_revenue(self) -> bool:
        return self.is_money and not _NOT_REVENUE.search(" ".join(self.value_columns).lower())


def subject_of(log: Log, raw: RawEvents, source: Source) -> LogSubject:
    """Take a log for a shop's if it has prices or orders, and neither scores nor page views."""
    table = raw.rows.table
    headers = [table.headers[column] for column in value_columns(source)]
    is_money = bool(raw.currency) or any(map(_names_money, headers))
    has_prices = is_money or any(PRICE.search(normalize(name)) for name in table.unused)
    has_orders = bool(_ORDER.search(normalize(table.roles.get("session_id", ""))))
    browses = bool(are_browsing(log.event_types).any())
    sells = has_orders or is_money or (has_prices and "quantity" in table.roles)
    return LogSubject(
        is_shop=sells and not (browses or "rating" in table.roles),
        value_columns=headers,
        is_money=is_money,
        currency=raw.currency,
        guest_prefix=raw.guest_prefix,
    )


def _names_money(header: str) -> bool:
    return any(pattern.search(normalize(header)) for pattern in (PRICE, REVENUE, _NOT_REVENUE))
