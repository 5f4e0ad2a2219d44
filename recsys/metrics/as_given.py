"""Lists that were made elsewhere can be judged exactly as given, with no selector."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recsys.compute.heap import EMPTY
from recsys.compute.sparse import entries_of, tally
from recsys.ids import rows_of
from recsys.ingest.columns.matching import among
from recsys.ingest.lists.rankings import Rankings
from recsys.ingest.tables.catalogue import complete_items
from recsys.log import Log
from recsys.metrics.reference import Reference, TrainingFacts
from recsys.splits.context import context_between
from recsys.surfaces.requests import Requests
from recsys.training.catalogue import present
from recsys.training.data import Training


@dataclass(frozen=True, eq=False)
class AsGiven:
    """Given lists are laid out as a matrix, with a count of the items that they repeat."""

    items: np.ndarray
    """Lists × k. Each place has a row of a table of items, and a repeat leaves its place empty."""
    repeats: int


def as_given(listed: Rankings, item_ids: pd.Series, k: int) -> AsGiven:
    places = listed.places[listed.places.place < k]
    items = np.full((len(listed.lists), k), EMPTY, np.int32)
    items[places.list, places.place] = rows_of(places.item_id, item_ids)
    ordered = np.sort(items, axis=1)
    rows = np.flatnonzero(((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any(axis=1))
    row, later = np.nonzero(np.diff(ordered[rows], axis=1) == 0)
    place = np.argsort(items[rows], axis=1, kind="stable")[row, later + 1]
    repeats = np.count_nonzero(items[rows[row], place] != EMPTY)
    items[rows[row], place] = EMPTY
    return AsGiven(items, int(repeats))


def known_at(log: Log, time: int) -> Training | None:
    """Give the log as it stood at that time, or None if nobody had had any item yet."""
    if not log.events[: log.events.count_before(time)].standing(time).consumed.any():
        return None
    return context_between(log, "", time, time, repeats=True).past


def reference_for(
    users: pd.Index,
    likes: pd.DataFrame,
    listed: pd.Index,
    known: pd.DataFrame | None,
    past: Training | None,
) -> Reference:
    """Make the reference for given lists, of which `users` has each one's user id.

    Each of the `likes` has its list's `row`, an `item_id`, and any `gain` and `type`. `listed` are
    the ids of the lists' items. With no `past`, the `known` items are the catalogue.
    """
    known = complete_items(None, likes.item_id[:0], None) if known is None else known
    first = known if past is None else past.items
    named = pd.concat([listed.to_series(), likes.item_id]).drop_duplicates()
    others = named[~among(named, first.item_id) & (named != "")].sort_values(ignore_index=True)
    items = pd.concat([first, complete_items(known, others, None)], ignore_index=True)
    item = rows_of(likes.item_id, items.item_id)
    truth = tally(likes.row.to_numpy(), item, (len(users), len(items))).sign()
    entry, _ = entries_of(truth, likes.row.to_numpy(), item)
    gains = np.bincount(entry, likes.gain, truth.nnz) if "gain" in likes else None
    by_type = likes.groupby("type", observed=True).indices if "type" in likes else {}
    types = {str(name): present(entry[rows], truth.nnz) for name, rows in by_type.items()}
    reference = Reference(truth, items, len(first), None, gains, types if len(types) > 1 else {})
    if past is None:
        return replace(reference, user_ids=users)
    everyone = pd.Index(past.users.user_id)
    everyone = everyone.append(users.difference(everyone))
    past = replace(past, users=everyone.to_frame(False, "user_id"))
    background = TrainingFacts.of(Requests(past, rows_of(users, everyone)), len(items))
    reference = replace(reference, catalogue_size=past.catalogue_size, background=background)
    return replace(reference, background=replace(background, repeats=reference.repeated.nnz > 0))
