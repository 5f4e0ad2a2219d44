"""Events that can be read and may not mean what they say: notes, rejections and refusals."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.ingest.columns.cells import EncodedColumn
from recsys.ingest.columns.names import plain
from recsys.ingest.columns.rows import RowStatus
from recsys.ingest.columns.spec import ColumnSpec, Role
from recsys.ingest.columns.table import SourceTable
from recsys.ingest.source import Source
from recsys.log import DAY

NAMELESS = r"(?i)^(nan|na|n/a|#n/a|<na>|null|none|undefined|unknown|guest|anonymous|-1)$"
USUAL_HEADERS = ("user_id", "item_id", "rating", "timestamp")
_YEAR = 365 * DAY


def guests(user: EncodedColumn, source: Source) -> np.ndarray:
    """Unless the study lists the guests' ids, NA is nobody if it is busier than any real user."""
    found, nameless = user.among(["", *source.guest_ids]), user.matching(NAMELESS)
    if nameless.any() and source.guest_ids == Source.model_fields["guest_ids"].default:
        busiest = np.bincount(user.codes[~(nameless | found)]).max(initial=0)
        found |= nameless & (np.bincount(user.codes) > max(busiest, 10))[user.codes]
    return found


def placeholder_times(time: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Systems write 1970 or 1900 for a missing time. Only a log that counts from 0 means it."""
    early = time < _YEAR
    early[early] = (time[early] >= -DAY) | (time[early] < -69 * _YEAR)
    modern = early.any() and 9 * (kept & (time > 20 * _YEAR)).sum() > (kept & early).sum()
    return early & modern


def repeated_headers(table: SourceTable, user: EncodedColumn, item: EncodedColumn) -> np.ndarray:
    """Joined files keep their headers, and one in another order changes every row after it."""
    same = user.among([table.user_header]) & item.among([table.headers["item_id"]])
    names = {*table.headers.values(), *table.unused, *USUAL_HEADERS}
    if (other := user.among(names) & item.among(names) & ~same).any():
        file, row = table.whereabouts(np.flatnonzero(other)[:1]).iloc[0]
        raise InputError(
            f"{file}: row {row} is another header, with its columns in another order. Remove what "
            "is above it, or save each table as a file of its own."
        )
    return same


def refuse_line_numbers(table: SourceTable, item: EncodedColumn, source: Source) -> None:
    """In a table of order lines, `item_id` may number the lines and `product_id` the items."""
    other = ColumnSpec({"item_id": Role(("productid", "sku"))}).find(table.unused).get("item_id")
    if other is not None and not source.columns.item_id and 100 < len(table) <= len(item.values):
        raise InputError(
            f'{table.place("item_id")}: no two rows share a value, so "{table.unused[other]}" may '
            "be the item. Name the right one in source.columns.item_id."
        )


def remarks(
    rows: RowStatus,
    user: EncodedColumn,
    item: EncodedColumn,
    types: EncodedColumn | None,
    source: Source,
) -> list[str]:
    return [
        *_nameless(rows, user),
        *_lost_zeros(user, "user"),
        *_lost_zeros(item, "item"),
        *_never_seen(item, types, source),
    ]


def _nameless(rows: RowStatus, user: EncodedColumn) -> Iterator[str]:
    nameless = user.matching(NAMELESS) & rows.kept
    if count := np.count_nonzero(nameless):
        yield (
            f'{count:,} rows have a user id such as "{user.values[user.codes[nameless.argmax()]]}",'
            " which is taken for one person. If it means nobody, add it to source.guest_ids."
        )


def _lost_zeros(ids: EncodedColumn, noun: str) -> Iterator[str]:
    padded = ids.values.filter(pc.match_substring_regex(ids.values, r"^0\d+$"))
    if len(padded) and len(
        twins := padded.filter(pc.is_in(pc.utf8_ltrim(padded, "0"), ids.values))
    ):
        example = f', such as "{twins[0]}",' if noun == "item" else ""
        yield (
            f"{len(twins):,} {noun} ids{example} also occur without their zeros, and "
            "each counts as two. If a spreadsheet has saved one of the files, export it again."
        )


def _never_seen(item: EncodedColumn, types: EncodedColumn | None, source: Source) -> Iterator[str]:
    """A misspelt entry leaves in what the study meant to leave out."""
    if source.exclude_items:
        seen = set(item.values.to_pylist())
        if absent := [name for name in source.exclude_items if name not in seen]:
            yield f"No event has {', '.join(absent[:5])}, of source.exclude_items."
    seen = {plain(word) for word in types.values.to_pylist()} if types else set()
    listed = (word for words in source.event_types.model_dump().values() for word in words)
    if absent := [word for word in listed if word != "*" and plain(word) not in seen]:
        yield f"No event has the type {', '.join(absent[:5])}, of source.event_types."
