"""Rows that were read and checked, put together as a `Log`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.grouping import counts
from recsys.compute.threads import take
from recsys.ids import rows_of
from recsys.ingest.columns.cells import TEXT, EncodedColumn, as_text
from recsys.ingest.tables.catalogue import complete
from recsys.ingest.tables.events import RawEvents
from recsys.ingest.tables.ordering import distinct_order
from recsys.ingest.tables.sessions import with_guests
from recsys.log import NO_SESSION, NO_TYPE, Events, Log, no_availability, no_releases


def assemble(raw: RawEvents, side: dict[str, pd.DataFrame], timezone: str) -> Log:
    """The log, with no likes yet. `raw` gives up its arrays, so that two copies never coexist."""
    kept = raw.rows.kept
    items, users, links = (side.get(name) for name in ("items", "users", "links"))
    named = [] if users is None else [users.user_id]
    named += [] if links is None else [links.user_id, links.scout_id]
    if raw.session and raw.guest is not None:
        raw.user = with_guests(raw.user, raw.session, raw.guest, [*map(_texts, named)])
    user_ids = _number(raw.user, kept, named)
    listed = [side[name].item_id for name in ("items", "availability") if name in side]
    item_ids = _number(raw.item, kept, listed)
    (type_codes, types), (extra, extras) = _types(raw.type, kept), _extras(raw.extra)
    user, item = raw.user.codes, raw.item.codes
    keys = [user, item, raw.kind, raw.score, raw.undated, raw.held_out]
    details = type_codes | ({} if raw.value is None else {"value": raw.value})
    keys += [codes - NO_TYPE for codes in type_codes.values()]
    keys += [] if raw.value is None else [raw.value]
    logged = {
        role: _earliest(raw, cells, kept, len(item_ids)) for role, cells in raw.described.items()
    }
    least = [_session_order(raw.session)] if raw.session else []
    order = distinct_order(raw.time, keys, kept, [*least, *extra.values()])
    if raw.undated.any():
        # An undated event that is collected again is still the one event.
        undated = order[raw.undated[order]]
        again = pd.DataFrame({at: key[undated] for at, key in enumerate(keys)}).duplicated()
        order = np.delete(order, np.flatnonzero(raw.undated[order])[again])
    del keys
    columns = {
        name: vars(raw).pop(name) for name in ("time", "kind", "score", "undated", "held_out")
    }
    columns |= {"user": user, "item": item} | details | extra
    del user, item, details, raw.user, raw.item, raw.value

    for name, column in columns.items():
        same = column.itemsize == 1 and column.min() == column.max()
        columns[name] = column[: len(order)] if same else take(column, order)
    if raw.session and (ranks := _session_ranks(raw.session, order)).max() != NO_SESSION:
        columns["session"] = ranks
    events = Events.of(**columns, like=np.zeros(len(order), bool))
    people = user_ids.to_frame("user_id")
    return Log(
        events=events,
        users=people if users is None else people.merge(users, how="left", on="user_id"),
        items=complete(items, item_ids, logged),
        catalogued=complete(items, item_ids, None)[[*logged]] if logged else pd.DataFrame(),
        links=_numbered_links(links, pd.Index(user_ids)),
        timezone=timezone,
        timed=raw.timed,
        availability=_numbered_items(side.get("availability"), item_ids, no_availability()),
        releases=_numbered_items(side.get("releases"), item_ids, no_releases()),
        event_types=types,
        extras=extras,
    )


def _number(ids: EncodedColumn, kept: np.ndarray, others: list[pd.Series]) -> pd.Series:
    """Every id in use, sorted as text. The codes become positions among them, in place."""
    used = counts(ids.codes, kept, len(ids.values)) > 0
    chunks = [ids.values.filter(used), *map(_texts, others)]
    everyone = pc.unique(pa.chunked_array(chunks, TEXT)).sort()
    ids.codes[:] = take(pc.index_in(ids.values, everyone).fill_null(0).to_numpy(), ids.codes)
    return everyone.to_pandas()


def _texts(ids: pd.Series) -> pa.Array:
    return as_text(pa.array(ids, TEXT))


def _session_order(session: EncodedColumn) -> np.ndarray:
    """Any session comes before none."""
    ids = pc.if_else(pc.equal(session.values, ""), None, session.values)
    return pc.rank(ids, tiebreaker="dense").to_numpy().astype(np.int32)[session.codes]


def _session_ranks(session: EncodedColumn, rows: np.ndarray) -> np.ndarray:
    chosen = EncodedColumn(session.codes[rows], session.values)
    named = ~chosen.among([""])
    _number(chosen, named, [])
    return np.where(named, chosen.codes, np.int32(NO_SESSION))


def _types(
    cells: EncodedColumn | None, kept: np.ndarray
) -> tuple[dict[str, np.ndarray], list[str]]:
    """The events' column, if any has a type, and the names of its codes."""
    if cells is None:
        return {}, []
    spelt = pc.utf8_lower(cells.values).to_pandas()
    names = sorted(set(spelt[np.bincount(cells.codes[kept], minlength=len(spelt)) > 0]) - {""})
    codes = pd.Index(names, dtype="str").get_indexer(spelt).astype(np.int16)
    return {"type": codes[cells.codes]} if names else {}, names


def _extras(cells: dict[str, EncodedColumn]) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """The events' column, if any is asked for, and the distinct rows that it points to."""
    if not cells:
        return {}, pd.DataFrame()
    groups = pd.DataFrame({name: one.text().to_pandas() for name, one in cells.items()}).groupby(
        [*cells]
    )
    return {"extra": groups.ngroup().to_numpy(np.int32)}, groups.size().index.to_frame(index=False)


def _earliest(raw: RawEvents, cells: EncodedColumn, kept: np.ndarray, count: int) -> pd.Series:
    """The text on each item's earliest event, so that later rows never change it."""
    item, time = raw.item.codes[kept], raw.time[kept]
    first = np.full(count, np.iinfo(np.int64).max)
    np.minimum.at(first, item, time)
    earliest = time == first[item]
    names = cells.values.take(cells.codes[kept][earliest]).to_pandas()
    found = pd.DataFrame({"item": item[earliest], "name": names})[names != ""]
    found = found.sort_values("name").drop_duplicates("item")
    return found.set_index("item").name.reindex(range(count), fill_value="")


def _numbered_items(
    rows: pd.DataFrame | None, items: pd.Series, none: pd.DataFrame
) -> pd.DataFrame:
    if rows is None:
        return none
    item = rows_of(rows.item_id, items).astype(np.int32)
    rows = rows.rename(columns={"item_id": "item"}).assign(item=item).drop_duplicates()
    return rows.sort_values(list(rows.columns), ignore_index=True)


def _numbered_links(links: pd.DataFrame | None, users: pd.Index) -> pd.DataFrame:
    if links is None:
        links = pd.DataFrame({"user_id": [], "scout_id": [], "time": np.empty(0, np.int64)})
    return pd.DataFrame(
        {
            "user": rows_of(links.user_id, users).astype(np.int32),
            "scout": rows_of(links.scout_id, users).astype(np.int32),
            "time": links.time.to_numpy(np.int64),
        }
    )
