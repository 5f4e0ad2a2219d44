"""This module puts the parsed events and side tables together as a `Log`.

The events are sorted, and the rows that repeat another are dropped. Ids become row numbers: the
users "bob", "al", "bob" become 1, 0, 1, and the log's table of users lists "al" and "bob".
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.grouping import counts
from recsys.compute.threads import on_threads, take
from recsys.errors import InputError
from recsys.frames import STRING, to_pandas
from recsys.ids import rows_of
from recsys.ingest.columns.cells import TEXT, EncodedColumn, as_text
from recsys.ingest.columns.clues import names_a_time
from recsys.ingest.columns.names import has_other_subject
from recsys.ingest.columns.table import SourceTable
from recsys.ingest.source import Source
from recsys.ingest.tables.catalogue import complete_items
from recsys.ingest.tables.duplicates import distinct_rows
from recsys.ingest.tables.events import RawEvents
from recsys.ingest.tables.ids import with_guests
from recsys.ingest.tables.rejects import FEW_ROWS, RowStatus
from recsys.ingest.tables.returns import Sales, are_browsing
from recsys.ingest.tables.side_tables import SideTable, match_to_log
from recsys.log import DAY, HOUR, NO_SESSION, Events, Log, no_availability, no_releases

BLOCK_ROWS = 2**18
_IDENTITY = ("user", "item", "kind", "score", "undated", "held_out", "type", "value")
"""Rows with one time are duplicates if they agree in these columns, and are sorted by them."""
_MANY_DUPLICATES = 0.25


def assemble(raw: RawEvents, side: Mapping[str, SideTable], source: Source) -> tuple[Log, Sales]:
    """Build the log, with no likes yet. `raw` loses its arrays, so two copies never coexist."""
    kept, frames = raw.rows.kept, _side_frames(side, raw)
    items, users, links = (frames.get(name) for name in ("items", "users", "links"))
    people = [] if users is None else [users.user_id]
    people += [] if links is None else [links.user_id, links.scout_id]
    if raw.session and raw.guest_session is not None:
        raw.user = with_guests(raw.user, raw.session, raw.guest_session, [*map(_texts, people)])
        raw.guest_prefix = raw.user.values[-1].as_py().removesuffix(raw.session.values[-1].as_py())
    user_ids = _renumber(raw.user, kept, people)
    listed = [frames[name].item_id for name in ("items", "availability") if name in frames]
    item_ids = _renumber(raw.item, kept, listed)
    from_events = {
        role: _earliest_text(raw, cells, kept, len(item_ids))
        for role, cells in raw.item_fields.items()
    }
    (type_column, types), (extra_column, extras) = _types(raw.type, kept), _extras(raw.extra)
    events, sales = _events(raw, kept, type_column | extra_column, source)
    catalogued = complete_items(items, item_ids)[[*from_events]] if from_events else pd.DataFrame()
    everyone = user_ids.to_frame("user_id")
    log = Log(
        events=events,
        users=everyone if users is None else everyone.merge(users, how="left", on="user_id"),
        items=complete_items(items, item_ids, from_events),
        catalogued=catalogued,
        links=_numbered_links(links, pd.Index(user_ids)),
        timezone=source.zone,
        timed=raw.timed,
        availability=_numbered_items(frames.get("availability"), item_ids, no_availability()),
        releases=_numbered_items(frames.get("releases"), item_ids, no_releases()),
        event_types=types,
        extras=extras,
    )
    return log, sales


def check_duplicates(log: Log, count: int, rows: RowStatus, source: Source) -> list[str]:
    """Warn of many duplicates, or stop if times are whole days and another column may be finer."""
    table, total = rows.table, rows.count - rows.unsampled
    if (
        not log.timed
        or source.duplicates == "add"
        or count < max(FEW_ROWS, _MANY_DUPLICATES * total)
    ):
        return []
    time = log.events.time
    by_day = np.count_nonzero(np.diff(time)) <= (time[-1] - time[0] + HOUR) // DAY
    finer = [name for name in table.unused if names_a_time(name) and not has_other_subject(name)]
    said = f"{table.name}: {count / total:.0%} of the rows are duplicates"
    if by_day and finer and not source.columns.timestamp:
        raise InputError(
            f'{said} by "{table.headers["timestamp"]}", and "{finer[0]}" may tell them apart. '
            "Name the column that is the time in source.columns.timestamp."
        )
    return [f"{said}. Unless files overlap, check the columns of the user, the item and the time."]


def _events(
    raw: RawEvents, kept: np.ndarray, columns: dict[str, np.ndarray], source: Source
) -> tuple[Events, Sales]:
    """Move the arrays of `raw` into `columns`, and replace each by its sorted, distinct rows."""
    returns = _returns(raw)
    columns |= {name: vars(raw).pop(name).codes for name in ("user", "item")}
    for name in ("time", "kind", "score", "undated", "held_out", "value", "quantity", "position"):
        if getattr(raw, name) is not None:
            columns[name] = vars(raw).pop(name)
    tiebreakers = [_session_order(raw.session)] if raw.session else []
    tiebreakers += [columns["extra"]] if "extra" in columns else []
    if "position" in columns:
        tiebreakers.append(columns["position"].astype(np.float64))
    order, equal = _distinct_order(columns, kept, tiebreakers)
    if len(equal) and (source.value or "quantity" in columns):
        _count_copies(equal, columns, raw.rows.table, source.duplicates == "add")
    for name, column in columns.items():
        constant = column.itemsize == 1 and column.min() == column.max()
        columns[name] = column[: len(order)] if constant else take(column, order)
    if raw.session and (ranks := _session_ranks(raw.session, order)).max() != NO_SESSION:
        columns["session"] = ranks
    copies, quantity = columns.pop("copies", None), columns.pop("quantity", None)
    sales = Sales(copies, quantity, returns, len(raw.rows.returns))
    return Events.of(**columns, like=np.zeros(len(order), bool)), sales


def _count_copies(
    equal: pd.Series, columns: dict[str, np.ndarray], table: SourceTable, add: bool
) -> None:
    """Give each row that stays the `copies` and the `quantity` of the rows that it stands for."""
    quantity = columns.get("quantity")
    rows = equal.to_frame("stays").assign(quantity=1 if quantity is None else quantity[equal.index])
    lines = distinct_rows(rows, table)
    lines["quantity"] *= lines.copies if add else 1
    sums = lines.groupby("stays")[["copies", "quantity"]].sum(min_count=1)
    columns["copies"] = np.ones(len(table), np.int32)
    for name in columns.keys() & {*sums}:
        columns[name][sums.index] = sums[name]


def _returns(raw: RawEvents) -> pd.DataFrame:
    """List the distinct returns that may match a purchase, as `Sales` describes them."""
    rows = raw.rows.returns
    if raw.type and len(rows):
        rows = rows[~are_browsing(raw.type.values.to_pylist())[raw.type.codes[rows]]]
    rows = rows[(raw.user.codes[rows] >= 0) & (raw.item.codes[rows] >= 0)]
    ids = {"user": raw.user.codes, "item": raw.item.codes}
    columns = ids | {name: getattr(raw, name) for name in ("time", "quantity", "value")}
    frame = pd.DataFrame({k: np.nan if v is None else v[rows] for k, v in columns.items()}, rows)
    returns = distinct_rows(frame, raw.rows.table)
    return returns.assign(held_out=raw.held_out[returns.pop("row")])


def _side_frames(side: Mapping[str, SideTable], raw: RawEvents) -> dict[str, pd.DataFrame]:
    """Give each side table's rows. An item's rows of availability replace its catalogue dates."""
    frames = {name: table.frame for name, table in side.items()}
    if given := side.get("availability"):
        users = pd.DataFrame({"user_id": to_pandas(raw.user.values)})
        users = users.merge(frames["users"], how="outer") if "users" in frames else users
        frames["availability"] = match_to_log(given, to_pandas(raw.item.values), users)
    if (items := side.get("items")) is None:
        return frames
    if items.releases is not None and len(items.releases):
        frames["releases"] = items.releases
    if (dates := items.availability) is not None:
        own = frames.get("availability", dates[:0])
        others = dates[rows_of(dates.item_id, own.item_id.drop_duplicates()) < 0]
        frames["availability"] = pd.concat(
            [own, others.reindex(columns=own.columns, fill_value="")]
        )
    return frames


def _renumber(ids: EncodedColumn, kept: np.ndarray, others: list[pd.Series]) -> pd.Series:
    """Give the ids of kept rows and of `others`, sorted. The codes become their rows, or -1."""
    used = counts(ids.codes, kept, len(ids.values)) > 0
    chunks = [ids.values.filter(used), *map(_texts, others)]
    everyone = pc.unique(pa.chunked_array(chunks, TEXT)).sort()
    ids.codes[:] = take(pc.index_in(ids.values, everyone).fill_null(-1).to_numpy(), ids.codes)
    return to_pandas(everyone)


def _texts(ids: pd.Series) -> pa.Array:
    return as_text(pa.array(ids, TEXT))


def _session_order(session: EncodedColumn) -> np.ndarray:
    """Rank each row's session so that, among duplicates, any session comes before none."""
    ids = pc.if_else(pc.equal(session.values, ""), None, session.values)
    return pc.rank(ids, tiebreaker="dense").to_numpy().astype(np.int32)[session.codes]


def _session_ranks(session: EncodedColumn, rows: np.ndarray) -> np.ndarray:
    """Number the sessions of these rows in the order of their ids."""
    chosen = EncodedColumn(session.codes[rows], session.values)
    named = ~chosen.among([""])
    _renumber(chosen, named, [])
    return np.where(named, chosen.codes, np.int32(NO_SESSION))


def _types(
    cells: EncodedColumn | None, kept: np.ndarray
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Give the events' column `type`, if any event has one, and the names of its codes."""
    if cells is None:
        return {}, []
    lowered = to_pandas(pc.utf8_lower(cells.values))
    names = sorted(set(lowered[np.bincount(cells.codes[kept], minlength=len(lowered)) > 0]) - {""})
    codes = pd.Index(names, dtype=STRING).get_indexer(lowered).astype(np.int16)
    return {"type": codes[cells.codes]} if names else {}, names


def _extras(cells: dict[str, EncodedColumn]) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Give the events' column `extra`, if any is asked for, and the rows that it points to."""
    if not cells:
        return {}, pd.DataFrame()
    frame = pd.DataFrame({name: to_pandas(one.text()) for name, one in cells.items()})
    groups = frame.groupby([*cells])
    return {"extra": groups.ngroup().to_numpy(np.int32)}, groups.size().index.to_frame(index=False)


def _earliest_text(raw: RawEvents, cells: EncodedColumn, kept: np.ndarray, count: int) -> pd.Series:
    """Give the text on each item's earliest event, so that later rows never change it."""
    item, time = raw.item.codes[kept], raw.time[kept]
    first = np.full(count, np.iinfo(np.int64).max)
    np.minimum.at(first, item, time)
    earliest = time == first[item]
    names = to_pandas(cells.values.take(cells.codes[kept][earliest]))
    found = pd.DataFrame({"item": item[earliest], "name": names})[names != ""]
    found = found.sort_values("name").drop_duplicates("item")
    return found.set_index("item").name.reindex(range(count), fill_value="")


def _numbered_items(
    rows: pd.DataFrame | None, items: pd.Series, empty: pd.DataFrame
) -> pd.DataFrame:
    """Replace `item_id` by the item's row number, and sort the distinct rows."""
    if rows is None:
        return empty
    item = rows_of(rows.item_id, items).astype(np.int32)
    rows = rows.rename(columns={"item_id": "item"}).assign(item=item).drop_duplicates()
    return rows.sort_values(list(rows.columns), ignore_index=True)


def _numbered_links(links: pd.DataFrame | None, users: pd.Index) -> pd.DataFrame:
    if links is None:
        links = pd.DataFrame({"user_id": [], "scout_id": [], "time": np.empty(0, np.int64)})
    user, scout = (rows_of(ids, users).astype(np.int32) for ids in (links.user_id, links.scout_id))
    return pd.DataFrame({"user": user, "scout": scout, "time": links.time.to_numpy(np.int64)})


def _distinct_order(
    columns: Mapping[str, np.ndarray], kept: np.ndarray, tiebreakers: Sequence[np.ndarray]
) -> tuple[np.ndarray, pd.Series]:
    """Give the positions of the kept rows in the log's order, without duplicates.

    Rows are sorted by time and then by each key, which sorts only the rows that are still tied. Of
    several equal rows, the one that comes first by the `tiebreakers` stays. The series has
    that row for each of them, by their positions.
    """
    keys = [columns[name] for name in _IDENTITY if name in columns]
    order, repeats = _roughly_by_time(columns["time"], kept)
    # Blocks end between ties. They bound the memory where all rows are tied, as with whole days.
    ends = [at + int(repeats[at:].argmin()) for at in range(BLOCK_ROWS, len(order), BLOCK_ROWS)]
    edges = sorted({0, *(end for end in ends if not repeats[end]), len(order)})
    blocks = [(order[a:b], repeats[a:b], (columns["time"], *keys)) for a, b in pairwise(edges)]
    on_threads(lambda block: _break_ties(*block), blocks)
    if tiebreakers:
        _break_ties(order, repeats.copy(), tiebreakers)
    tied = np.flatnonzero(repeats | np.roll(repeats, -1))
    equal = pd.Series(order[np.maximum.accumulate(tied * ~repeats[tied])], order[tied])
    order = order[~repeats] if len(tied) else order
    if not columns["undated"].any():
        return order, equal
    # An undated event that is collected again is still the one event.
    undated = np.flatnonzero(columns["undated"][order])
    again = pd.DataFrame({at: key[order[undated]] for at, key in enumerate(keys)}).duplicated()
    return np.delete(order, undated[again]), equal


def _break_ties(order: np.ndarray, repeats: np.ndarray, keys: Sequence[np.ndarray]) -> None:
    """Sort tied rows in place, and leave `repeats` true only for those equal in every key."""
    tied = np.flatnonzero(repeats | np.roll(repeats, -1))
    for key in keys:
        rows, again = order[tied], repeats[tied]
        values = key[rows]
        if not (again[1:] & _differ(values[1:], values[:-1])).any():
            continue
        ranks = values if values.itemsize < 8 else np.unique(values, return_inverse=True)[1]
        # Ranks run from -1, which is an event with no type, to their maximum.
        values = np.cumsum(~again) * (int(ranks.max()) + 2) + ranks
        by_key = np.argsort(values)
        order[tied], repeats[tied] = rows[by_key], (again := _repeats(values[by_key]))
        tied = tied[again | np.roll(again, -1)]


def _roughly_by_time(time: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort rows by the leading bits of their times, and mark those tied with the row before.

    Sorting numbers that end in their row is several times as fast as an argsort.
    """
    rows = np.arange(len(time), dtype=np.int32)
    rows, values = (rows, time) if kept.all() else (rows[kept], time[kept])
    if not (values[1:] < values[:-1]).any():
        return rows, _repeats(values)
    row_bits, low = len(time).bit_length(), int(values.min())
    dropped = max((int(values.max()) - low).bit_length() + row_bits - 62, 0)
    values = values >> dropped
    values -= low >> dropped
    values <<= row_bits
    values |= rows
    values.sort()
    np.bitwise_and(values, (1 << row_bits) - 1, out=rows, casting="unsafe")
    values >>= row_bits
    return rows, _repeats(values)


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compare two arrays, in which a missing score equals another."""
    return (first != second) & ((first == first) | (second == second))


def _repeats(values: np.ndarray) -> np.ndarray:
    repeats = np.zeros(len(values), bool)
    np.equal(values[1:], values[:-1], out=repeats[1:])
    return repeats
