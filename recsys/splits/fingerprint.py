"""A fingerprint digests only what a context can see, so later rows leave its stages cached."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xxhash

from recsys.compute.hashing import hash_ids, mix
from recsys.compute.kernel import kernel
from recsys.compute.threads import in_blocks, take
from recsys.log import NEVER, Events, Log
from recsys.splits.split import SplitPoint
from recsys.training.catalogue import (
    catalogue_at,
    known_availability,
    known_items,
    present,
    released_by,
)
from recsys.training.pool import launch_times

LANDMARKS = 256


def fingerprints(log: Log, cuts: list[SplitPoint]) -> list[str]:
    """Digest each context's events and returns, and the rows of their users, items and links."""
    events = log.events
    user_ids = hash_ids(log.users.user_id)
    vectors = _hash_vectors(log)
    users, items = _hash_rows(log.users), _hash_rows(log.items) ^ vectors
    hashes = hash_events(events, users, items)

    # Sessions are numbered as they begin, so that later ones change no earlier number.
    sessions = (
        np.where(events.session < 0, -1, pd.factorize(events.session)[0])
        if events.has("session")
        else np.empty(0)
    )

    optional = "value", "weight", "target", "position"
    details = [getattr(events, name) for name in optional if events.has(name)]
    if events.has("type"):
        details.append(hash_ids(pd.Series([*log.event_types, ""]))[events.type])

    if events.has("extra"):
        details.append(_hash_rows(log.extras)[events.extra])
    columns = [[*table] for table in (log.users, log.items, log.availability, log.extras)]
    settings = log.timezone, log.timed, log.session_gap, log.graded, log.lists_released, columns

    def digest(cut: SplitPoint) -> str:
        state = xxhash.xxh3_128(repr((settings, log.pool, log.new_period)).encode())
        end = len(events) if cut.end is None else events.count_before(cut.end)
        seen = [hashes[:end], sessions[:end], *(column[:end] for column in details)]
        if len(log.availability) or log.lists_released:
            seen += _catalogue(log, cut.pivot, vectors)
        if log.pool and log.pool.new:
            launches = launch_times(log)[events.item[:end]]
            seen.append(launches if cut.pivot is None else launches.clip(max=cut.pivot + 1))
        if events.returns:
            seen += vars(events.returns.before(NEVER if cut.end is None else cut.end)).values()
        links = log.links if cut.pivot is None else log.links[log.links.time < cut.pivot]
        for column in (*seen, user_ids[links.user], user_ids[links.scout], links.time.to_numpy()):
            state.update(np.ascontiguousarray(column).data)
        return state.hexdigest()

    return [digest(cut) for cut in cuts]


def _catalogue(log: Log, pivot: int | None, vectors: np.ndarray) -> list[np.ndarray]:
    """Hash the catalogue at the pivot, into which dates can bring items that have no event."""
    if pivot is None:
        tables = log.items, log.items.assign(**log.catalogued), log.availability, log.releases
        return [vectors, *map(_hash_rows, tables)]
    train = log.events[: log.events.count_before(pivot)]
    items, released = _hash_rows(known_items(log, train)), released_by(log, pivot)
    known = catalogue_at(log, train, pivot) | present(train.item, len(items))
    rows = known_availability(log.availability[known[log.availability.item]], pivot)
    dated = (one.assign(item=items[one.item]) for one in (rows, released[known[released.item]]))
    return [items[known], vectors[known], *map(_hash_rows, dated)]


def landmarks(log: Log) -> list[int]:
    """Hash a sample of events, which a grown or corrected log shares in part, and another not.

    Users are drawn by their ids' hashes, and then their events by theirs.
    """
    events, users = log.events, hash_ids(log.users.user_id)
    active = present(events.user, len(users))
    drawn = events[
        np.flatnonzero(take(users <= np.sort(users[active])[:LANDMARKS][-1], events.user))
    ]
    hashes = hash_events(drawn, users, hash_ids(log.items.item_id), judged=False)
    return list(map(int, np.unique(hashes)[:LANDMARKS]))


def shared_past(log: Log, marks: list[int]) -> float:
    """Give the share of another log's landmarks that this log had when it was as long."""
    found = np.flatnonzero(np.isin(plain_hashes(log), np.array(marks, np.uint64)))
    if not len(found):
        return 0.0
    then = landmarks(replace(log, events=log.events[: found[-1] + 1]))
    return len({*then} & {*marks}) / max(len(then), len(marks))


def plain_hashes(log: Log) -> np.ndarray:
    """Hash each event by its row alone, and by no other table or option."""
    users, items = hash_ids(log.users.user_id), hash_ids(log.items.item_id)
    return hash_events(log.events, users, items, judged=False)


def hash_events(
    events: Events, users: np.ndarray, items: np.ndarray, judged: bool = True
) -> np.ndarray:
    """Hash each event, given a hash of each user and item. `judged` adds whether it is a like."""
    hashes = np.empty(len(events), np.uint64)

    def work(start: int, stop: int) -> None:
        part = events[start:stop]
        flags = part.kind | (part.like & judged) << 4 | part.undated << 5 | part.held_out << 6
        score = np.nan_to_num(part.score, nan=np.inf).view(np.uint64)
        _hash_events(
            users[part.user], items[part.item], part.time, score, flags, hashes[start:stop]
        )

    in_blocks(work, len(events), 1 << 18)
    return hashes


def _hash_vectors(log: Log) -> np.ndarray:
    """Hash each item's vector, as the sum of its numbers' bits times odd random multipliers."""
    if log.vectors is None:
        return np.zeros(len(log.items), np.uint64)
    odd = np.random.default_rng(0).bit_generator.random_raw(log.vectors.shape[1]) | np.uint64(1)
    return np.einsum("ij,j->i", log.vectors.view(np.uint32), odd)


def _hash_rows(table: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(table, index=False, categorize=False).to_numpy().copy()


@kernel
def _hash_events(
    user: np.ndarray,
    item: np.ndarray,
    time: np.ndarray,
    score: np.ndarray,
    flags: np.ndarray,
    hashes: np.ndarray,
) -> None:
    for at in range(len(hashes)):
        when = mix(mix(user[at], item[at]), np.uint64(time[at]))
        hashes[at] = mix(mix(when, score[at]), np.uint64(flags[at]))
