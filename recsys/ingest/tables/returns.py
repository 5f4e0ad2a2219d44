"""This module matches each return with the purchases that it takes back, the latest first."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recsys.compute.kernel import kernel
from recsys.ingest.columns.table import SourceTable
from recsys.ingest.source import Source
from recsys.ingest.tables.duplicates import ask_about_duplicates
from recsys.log import NEVER, Events, Log, Returns
from recsys.text import percent

_BROWSING = re.compile(
    r"(?i)view|impression|^(?!.*(purchase|order|bought|collect|refund|return))"
    r".*(click|detail|cart|basket)"
)
_PURCHASE, _BY_QUANTITY, _BY_VALUE = -1, 0, 1
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Sales:
    """Beside a log's events, its rows say how much was bought and how much came back."""

    copies: np.ndarray | None
    """Each event stands for so many rows of one file. It is None if no row repeats another."""
    quantity: np.ndarray | None
    """Each event is of so many units, or has NaN. It is None unless the log has returns."""
    returns: pd.DataFrame
    """Each distinct return has its `user`, `item`, `time`, `quantity`, `value`, `copies` and
    `held_out`. Those of a user or an item with no event are left out."""
    return_rows: int
    """So many rows of the files are returns."""


def are_browsing(types: Sequence[str]) -> np.ndarray:
    """Mark the types of event that buy and return nothing, whatever their quantity and price."""
    return np.array([bool(_BROWSING.search(name)) for name in types], bool)


def with_sales(log: Log, sales: Sales, source: Source, table: SourceTable) -> Log:
    """Add up equal rows as the study says, and give the events their returns."""
    events, returns = log.events, sales.returns
    if source.duplicates == "add":
        returns = returns.assign(**{k: returns[k] * returns.copies for k in ("quantity", "value")})
        if events.has("value") and sales.copies is not None:
            events = events.assign(value=events.value * sales.copies)
    elif source.duplicates is None and events.has("value"):
        dropped = (returns.value * (returns.copies - 1)).sum()
        dropped += 0 if sales.copies is None else (events.value * (sales.copies - 1)).sum()
        ask_about_duplicates(dropped, events.value.sum(), source, table)
    if sales.return_rows:
        found, matched = _match(_purchases(log, events, sales.quantity, returns), returns)
        events = events.assign(purchase=np.arange(len(events), dtype=np.int32)).with_returns(found)
        table.routine.append(_describe(events, sales.return_rows, matched, table))
    return replace(log, events=events)


def _purchases(
    log: Log, events: Events, quantity: np.ndarray | None, returns: pd.DataFrame
) -> pd.DataFrame:
    """List the purchases that some return may be of, with their rows as the index."""
    bought = np.append(~are_browsing(log.event_types), True)
    pairs = pd.Series(_pairs(events.user, events.item))
    wanted = pairs.isin(_pairs(returns.user.to_numpy(), returns.item.to_numpy())).to_numpy()
    rows = np.flatnonzero(wanted & events.consumed & bought[events.type])
    names = "user", "item", "time", "held_out", "value"
    frame = pd.DataFrame({name: getattr(events, name)[rows] for name in names}, rows)
    frame["quantity"] = np.nan if quantity is None else quantity[rows]
    # What has a value and no quantity was bought once.
    return frame.assign(quantity=frame.quantity.fillna(np.sign(frame.value)), measure=_PURCHASE)


def _pairs(user: np.ndarray, item: np.ndarray) -> np.ndarray:
    return user.astype(np.int64) << 32 | item


def _match(purchases: pd.DataFrame, returns: pd.DataFrame) -> tuple[Returns, int]:
    """Give what the returns take back, and the number of rows that take anything."""
    returns = returns.assign(measure=np.where(returns.quantity < 0, _BY_QUANTITY, _BY_VALUE))
    order = ["user", "item", "time", "held_out", "measure"]
    rows = pd.concat([purchases, returns]).sort_values(order, kind="stable")
    amounts = np.nan_to_num(np.abs(np.c_[rows.quantity, rows.value]))
    pair = _pairs(rows.user.to_numpy(), rows.item.to_numpy())
    bought, back, kept = _take_back(pair, rows.measure.to_numpy(np.int64, copy=True), amounts)
    purchase, held_out = rows.index.to_numpy(np.int32)[bought], rows.held_out.to_numpy()
    # The test file of a `given` split must not change what is trained on.
    at = np.flatnonzero(held_out[bought] >= held_out[back])
    at = at[np.argsort(purchase[at], kind="stable")]
    found = Returns(purchase[at], rows.time.to_numpy()[back[at]], kept[at])
    return found, int(rows.copies.to_numpy()[np.unique(back)].sum())


@kernel
def _take_back(
    pair: np.ndarray, measure: np.ndarray, amounts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the row of a purchase, the row of a return that takes from it, and the share kept.

    The rows are in order of pair and time. A return's `measure` is its column of `amounts`.
    """
    size, count, top = len(pair), 0, 0
    bought, back, kept = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    stack, left = np.empty(size, np.int64), np.ones(size)
    for row in range(size):
        while top and (pair[stack[top - 1]] != pair[row] or left[stack[top - 1]] == 0):
            top -= 1
        if measure[row] == _PURCHASE:
            stack[top], top = row, top + 1
            continue
        wanted = amounts[row, measure[row]]
        slack = _ROUNDING * wanted
        for purchase in stack[:top][::-1]:
            if wanted <= slack:
                break
            held = left[purchase] * amounts[purchase, measure[row]]
            if held > 0:
                kept[count] = (held - wanted) / held if held - wanted > slack else 0
                bought[count], back[count] = purchase, row
                left[purchase] *= kept[count]
                wanted, count = wanted - held, count + 1
    return bought[:count], back[:count], kept[:count]


def _describe(events: Events, rows: int, matched: int, table: SourceTable) -> str:
    said = f"{table.name}: {matched:,} of the {rows:,} returns take back earlier purchases"
    if events.returns and (total := np.nansum(events.value)):
        returned = (events.value * (1 - events.share_left(NEVER))).sum()
        said += f", with {percent(returned / total)} of the value"
    return f"{said}." + " The others match no purchase, or repeat another file's." * (
        matched < rows
    )
