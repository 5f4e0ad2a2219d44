"""One line on what a shop's log holds and its study does not use."""

import numpy as np

from recsys.ingest.columns.clues import ADJUSTMENT, PRICE, TAKINGS
from recsys.ingest.columns.names import plain
from recsys.ingest.columns.table import SourceTable
from recsys.ingest.source import Source
from recsys.log import Kind, Log

_MOST_TYPES = 6


def could_set(log: Log, table: SourceTable, source: Source) -> list[str]:
    if source.value or source.weights:
        return []
    unused = [name for name in table.unused if not ADJUSTMENT.search(plain(name))]
    total, price = (
        [name for name in unused if usual.search(plain(name))][:1] for usual in (TAKINGS, PRICE)
    )
    quantity = [table.headers["quantity"]] if "quantity" in table else []
    factors, options = [*quantity, *price] if quantity and price else total or quantity or price, []
    if factors:
        options.append(f"source.value: [{', '.join(factors)}] with metric: value")
    if len(types := _interactions(log)) > 1:
        options.append(f"target and source.weights for the types {', '.join(types[:_MOST_TYPES])}")
    return [f"Every like counts the same. The study could set {', or '.join(options)}."] * bool(
        options
    )


def _interactions(log: Log) -> list[str]:
    if len(log.event_types) < 2:
        return []
    codes = log.events.type[log.events.kind == Kind.INTERACTION.value]
    return [log.event_types[code] for code in np.flatnonzero(np.bincount(codes + 1)[1:]).tolist()]
