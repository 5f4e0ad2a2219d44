"""Rows that were read and checked, put together as a `Log`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.threads import on_threads
from recsys.ids import rows_of
from recsys.log import NO_SESSION, UNSEEN_CATEGORY, Events, Log, no_availability
from recsys.sources.catalogue import complete
from recsys.sources.cells import TEXT, Coded, as_text
from recsys.sources.events import RawEvents
from recsys.sources.ordering import distinct_order
from recsys.sources.sessions import with_guests


def assemble(raw: RawEvents, side: dict[str, pd.DataFrame], timezone: str) -> Log:
    """The log, with no likes yet. `raw` gives up its arrays, so that two copies never coexist."""
    kept = raw.rows.kept
    items, users, links = (side.get(name) for name in ("items", "users", "links"))
    named = [] if users is None else [users.user_id]
    named += [] if links is None else [links.user_id, links.scout_id]
    if raw.session and raw.guest is not None:
        raw.user = with_guests(raw.user, raw.session, raw.guest, [*map(_texts, named)])
    user_ids = _number(raw.user, kept, named)
    item_ids = _number(raw.item, kept, [] if items is None else [items.item_id])
    user, item = raw.user.codes, raw.item.codes
    keys = [user, item, raw.kind, raw.score, raw.undated, raw.held_out]
    keys += [_ranks(raw.type)] if raw.type else []
    logged = {
        role: _earliest(raw, cells, kept, len(item_ids)) for role, cells in raw.described.items()
    }
    order = distinct_order(
        raw.time, keys, kept, _session_order(raw.session) if raw.session else None
    )
    if raw.undated.any():
        # An undated event that is collected again is still the one event.
        undated = order[raw.undated[order]]
        again = pd.DataFrame({at: key[undated] for at, key in enumerate(keys)}).duplicated()
        order = np.delete(order, np.flatnonzero(raw.undated[order])[again])
    del keys
    columns = {
        name: vars(raw).pop(name) for name in ("time", "kind", "score", "undated", "held_out")
    }
    columns |= {"user": user, "item": item}
    del user, item, raw.user, raw.item

    def reorder(name: str) -> None:
        column = columns[name]
        same = column.itemsize == 1 and column.min() == column.max()
        columns[name] = column[: len(order)] if same else column[order]

    on_threads(reorder, list(columns))
    if raw.session and (ranks := _session_ranks(raw.session, order)).max() != NO_SESSION:
        columns["session"] = ranks
    events = Events.of(**columns, like=np.zeros(len(order), bool))
    people = user_ids.to_frame("user_id")
    described = complete(items, item_ids, logged)
    if "category" in logged and "availability" in side:
        described[UNSEEN_CATEGORY] = complete(items, item_ids, None).category
    return Log(
        events=events,
        users=people if users is None else people.merge(users, how="left", on="user_id"),
        items=described,
        links=_numbered_links(links, pd.Index(user_ids)),
        timezone=timezone,
        timed=raw.timed,
        availability=_numbered_availability(side.get("availability"), item_ids),
    )


def _number(ids: Coded, kept: np.ndarray, others: list[pd.Series]) -> pd.Series:
    """Every id in use, sorted as text. The codes become positions among them, in place."""
    used = np.zeros(len(ids.values), bool)
    used[ids.codes if kept.all() else ids.codes[kept]] = True
    chunks = [ids.values.filter(used), *map(_texts, others)]
    everyone = pc.unique(pa.chunked_array(chunks, TEXT)).sort()
    ids.codes[:] = pc.index_in(ids.values, everyone).fill_null(0).to_numpy()[ids.codes]
    return everyone.to_pandas()


def _texts(ids: pd.Series) -> pa.Array:
    return as_text(pa.array(ids, TEXT))


def _session_order(session: Coded) -> np.ndarray:
    """Any session comes before none."""
    ids = pc.if_else(pc.equal(session.values, ""), None, session.values)
    return pc.rank(ids, tiebreaker="dense").to_numpy().astype(np.int32)[session.codes]


def _session_ranks(session: Coded, rows: np.ndarray) -> np.ndarray:
    chosen = Coded(session.codes[rows], session.values)
    named = ~chosen.among([""])
    _number(chosen, named, [])
    return np.where(named, chosen.codes, np.int32(NO_SESSION))


def _ranks(cells: Coded) -> np.ndarray:
    ranks = pc.rank(pc.utf8_lower(cells.values), tiebreaker="dense")
    return ranks.to_numpy().astype(np.int32)[cells.codes]


def _earliest(raw: RawEvents, cells: Coded, kept: np.ndarray, count: int) -> pd.Series:
    """The text on each item's earliest event, so that later rows never change it."""
    item, time = raw.item.codes[kept], raw.time[kept]
    first = np.full(count, np.iinfo(np.int64).max)
    np.minimum.at(first, item, time)
    earliest = time == first[item]
    names = cells.values.take(cells.codes[kept][earliest]).to_pandas()
    found = pd.DataFrame({"item": item[earliest], "name": names})[names != ""]
    found = found.sort_values("name").drop_duplicates("item")
    return found.set_index("item").name.reindex(range(count), fill_value="")


def _numbered_availability(rows: pd.DataFrame | None, items: pd.Series) -> pd.DataFrame:
    if rows is None:
        return no_availability()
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
