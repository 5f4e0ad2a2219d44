"""Lists that no ranker touches: they are judged exactly as given."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recsys.compute.heap import EMPTY
from recsys.errors import InputError
from recsys.sources.catalogue import complete
from recsys.sources.lists import Listed


@dataclass(frozen=True, eq=False)
class AsGiven:
    items: np.ndarray
    """Lists × k, as rows of a table of items. A repeat leaves its place empty."""
    repeats: int


def as_given(listed: Listed, item_ids: pd.Series, k: int) -> AsGiven:
    places = listed.places[listed.places.place < k]
    item = pd.Index(item_ids).get_indexer(places.item_id.cat.categories)
    items = np.full((len(listed.lists), k), EMPTY, np.int32)
    items[places.list, places.place] = item[places.item_id.cat.codes]
    ordered = np.sort(items, axis=1)
    rows = np.flatnonzero(((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any(axis=1))
    row, later = np.nonzero(np.diff(ordered[rows], axis=1) == 0)
    place = np.argsort(items[rows], axis=1, kind="stable")[row, later + 1]
    repeats = np.count_nonzero(items[rows[row], place] != EMPTY)
    items[rows[row], place] = EMPTY
    return AsGiven(items, int(repeats))


def with_items(first: pd.DataFrame, known: pd.DataFrame | None, *ids: Iterable) -> pd.DataFrame:
    """`first`, then every other item that is named, with what `known` says of it."""
    named = pd.concat([pd.Series(some, dtype="str") for some in ids]).drop_duplicates()
    others = named[~named.isin(first.item_id) & (named != "")].sort_values(ignore_index=True)
    return pd.concat([first, complete(known, others, None)], ignore_index=True)


def expect_a_match(name: str, noun: str, given: Iterable, known: Iterable, where: str) -> None:
    theirs, ours = pd.Series(given, dtype="str"), pd.Series(known, dtype="str")
    if not theirs.isin(ours).any():
        raise InputError(
            f'{name}: none of its {noun} ids, such as "{theirs.max()}", is in {where}, whose ids '
            f'look like "{ours.max()}". Write ids in the same way in both.'
        )
