"""This module reads the user, item and session ids of the events, and checks what they mean.

A guest is an event's user whose id is empty or stands for nobody.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.ingest.columns.cells import ROUNDED_ID, TEXT, EncodedColumn, is_missing
from recsys.ingest.columns.clues import is_an_order
from recsys.ingest.columns.names import PLACEHOLDER_ID, ZERO_ID
from recsys.ingest.columns.spec import ColumnSpec, Role
from recsys.ingest.columns.table import SourceTable
from recsys.ingest.source import Source
from recsys.ingest.tables.rejects import RowStatus
from recsys.log import GUEST_PREFIX

USUAL_HEADERS = ("user_id", "item_id", "rating", "timestamp")


def read_sessions(table: SourceTable) -> EncodedColumn | None:
    """Take each row's session id, which is "" for no session. A log may have no such column."""
    if "session_id" not in table:
        return None
    ids = table.ids("session_id")
    if count := np.count_nonzero(ids.matching(ROUNDED_ID)):
        table.notes.append(
            f"{table.place('session_id')}: {count:,} rows have an id that was rounded by a "
            "spreadsheet or a float, and count as having no session. Export it as text."
        )
    return usable_sessions(ids)


def usable_sessions(ids: EncodedColumn) -> EncodedColumn:
    """Blank the ids that are missing, as Amplitude's -1 is, or that have lost digits."""
    lost = pc.match_substring_regex(ids.values, rf"{ROUNDED_ID}|(?i)^(\(not set\)|-1)$")
    unusable = pc.or_(lost, is_missing(ids.values))
    return EncodedColumn(ids.codes, pc.if_else(unusable, "", ids.values))


def find_guests(user: EncodedColumn, source: Source) -> np.ndarray:
    """Mark the rows of guests.

    Unless the study lists the guests' ids, an id such as NA is also a guest's if it has more than
    ten rows and more than any real user. Many logs have a real user 0, so 0 needs thrice as many.
    """
    found = user.among(["", *user.spelt(source.guest_ids)])
    placeholder = user.matching(PLACEHOLDER_ID)
    if placeholder.any() and source.guest_ids == Source.model_fields["guest_ids"].default:
        counts, real = np.bincount(user.codes), ~(placeholder | found)
        busiest, zero = np.bincount(user.codes[real]).max(initial=0), user.matching(ZERO_ID)
        found |= placeholder & ~zero & (counts > max(busiest, 10))[user.codes]
        found |= zero & real.any() & (counts > max(3 * busiest, 10))[user.codes]
    return found


def marks_only_purchases(
    session: EncodedColumn, types: EncodedColumn | None, rows: RowStatus, source: Source
) -> bool:
    """Tell whether the sessions are orders' ids, which views and the like do not have.

    As a session, such an id would part each purchase from the visit that led to it.
    """
    table, kept = rows.table, rows.kept
    if source.columns.session_id or "user_id" not in table:
        return False
    if not is_an_order(table.headers["session_id"]):
        return False
    lacking = (session.among([""]) | session.matching(PLACEHOLDER_ID))[kept]
    kind = types.codes[kept] if types else np.zeros(len(lacking), int)
    without, every = np.bincount(kind, lacking), np.bincount(kind)
    return 10 * without[2 * without > every].sum() > len(lacking)


def with_guests(
    user: EncodedColumn, session: EncodedColumn, guest: np.ndarray, others: Sequence[pa.Array]
) -> EncodedColumn:
    """Name each guest `guest:` and the session's id, with more colons if a real id starts so."""
    real, prefix = pa.chunked_array([user.values, *others], TEXT), GUEST_PREFIX
    while pc.any(pc.starts_with(real, prefix)).as_py():
        prefix += ":"
    ids = pa.concat_arrays([user.values, pc.utf8_replace_slice(session.values, 0, 0, prefix)])
    return EncodedColumn(np.where(guest, session.codes + len(user.values), user.codes), ids)


def repeated_headers(table: SourceTable, user: EncodedColumn, item: EncodedColumn) -> np.ndarray:
    """Mark the headers of files that were joined, and stop at one whose columns are reordered."""
    same = user.among([table.user_header]) & item.among([table.headers["item_id"]])
    names = {*table.headers.values(), *table.unused, *USUAL_HEADERS}
    if (other := user.among(names) & item.among(names) & ~same).any():
        file, row = table.file_and_row(np.flatnonzero(other)[:1]).iloc[0]
        raise InputError(
            f"{file}: row {row} is another header, with its columns in another order. Remove what "
            "is above it, or save each table as a file of its own."
        )
    return same


def refuse_line_numbers(table: SourceTable, item: EncodedColumn, source: Source) -> None:
    """Stop if `item_id` seems to number the lines of orders, and `product_id` the items."""
    other = ColumnSpec({"item_id": Role(("productid", "sku"))}).find(table.unused).get("item_id")
    if other is not None and not source.columns.item_id and 100 < len(table) <= len(item.values):
        raise InputError(
            f'{table.place("item_id")}: no two rows share a value, so "{table.unused[other]}" may '
            "be the item. Name the right one in source.columns.item_id."
        )


def note_placeholder_users(rows: RowStatus, user: EncodedColumn) -> None:
    """Point out ids such as "null" that were kept as one person."""
    placeholder = user.matching(PLACEHOLDER_ID) & rows.kept
    if (zero := user.matching(ZERO_ID) & placeholder).any():
        others = np.bincount(user.codes[rows.kept & ~zero]).max(initial=0)
        placeholder &= ~zero | (np.count_nonzero(zero) > max(1.5 * others, 10))
    if count := np.count_nonzero(placeholder):
        first = user.values[user.codes[placeholder.argmax()]]
        rows.table.notes.append(
            f'{count:,} rows have a user id such as "{first}", which is taken for one person. '
            "If it means nobody, add it to source.guest_ids."
        )


def note_lost_zeros(table: SourceTable, ids: EncodedColumn, noun: str) -> None:
    """Point out ids that occur both as 007 and as 7. A user's id is never quoted."""
    padded = ids.values.filter(pc.match_substring_regex(ids.values, r"^0\d+$"))
    twins = padded.filter(pc.is_in(pc.utf8_ltrim(padded, "0"), ids.values)) if len(padded) else []
    if len(twins):
        example = f', such as "{twins[0]}",' if noun == "item" else ""
        table.notes.append(
            f"{len(twins):,} {noun} ids{example} also occur without their zeros, and "
            "each counts as two. If a spreadsheet has saved one of the files, export it again."
        )
