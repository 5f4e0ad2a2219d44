"""The place of each item in its list, from ranks, from scores or from the order of the rows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.ingest.columns.names import plain
from recsys.ingest.columns.table import SourceTable
from recsys.ingest.lists.cells import refuse

MOST_RANK = 10**6


def order_keys(
    table: SourceTable, kept: np.ndarray, number: np.ndarray, notes: list[str], named: bool
) -> tuple[np.ndarray, bool]:
    """What to sort each list's rows by, and whether that is a rank. A `named` score is one."""
    if "rank" in table:
        rank = table.numbers("rank")
        whole = (rank >= 0) & (rank <= MOST_RANK) & (rank == np.round(rank))
        refuse(table, kept & ~whole, f"has a rank that is no whole number up to {MOST_RANK:,}")
        return rank, True
    for role, sign, first in (("score", -1, "highest"), ("distance", 1, "lowest")):
        if role in table:
            value = table.numbers(role)
            refuse(table, kept & ~(value < np.inf), f"has a {role} that is not a number")
            if role == "score" and not named and _may_be_ranks(value[kept], number[kept]):
                _doubt(table, notes)
            notes.append(f"{table.place(role)} gives the order, {first} first.")
            return sign * value, False
    others = ", ".join(table.unused[:12])
    cure = (
        f" If one of {others} should, name it in columns.rank or columns.score." if others else ""
    )
    notes.append(f"{table.name} has no rank or score, so its rows give the order.{cure}")
    return pd.Series(number).groupby(number).cumcount().to_numpy() + 1.0, True


def _may_be_ranks(value: np.ndarray, number: np.ndarray) -> bool:
    """Each list has 1, 2, 3 and so on, and its rows do not come with the highest first."""
    if (first := value.min()) not in (0, 1) or (value % 1).any():
        return False
    lists = pd.Series(value - first + 1).groupby(number)
    return bool((lists.rank(method="first") == lists.obj).all() and (lists.diff() > 0).any())


def _doubt(table: SourceTable, notes: list[str]) -> None:
    doubt = f"{table.place('score')}: each list's values count up one by one, as ranks do."
    if plain(table.headers["score"]) != "score":
        raise InputError(
            f"{doubt} Name it in source.columns.rank if the lowest comes first, or in "
            "source.columns.score if the highest does."
        )
    notes.append(f"{doubt} If they are ranks, name it in columns.rank.")


def ties(places: pd.DataFrame, name: str) -> list[str]:
    tied = _tied(places)
    count = np.count_nonzero(tied | np.roll(tied, -1))
    note = (
        f"{name}: {count:,} of {len(places):,} places are tied with another of their list, and "
        "item ids settle their order. Give a rank to settle it yourself."
    )
    return [note] if count else []


def refuse_ties(
    table: SourceTable, places: pd.DataFrame, entries: pa.Table, rows: np.ndarray
) -> None:
    """For ranks. `rows` has each entry's. Reports quote the error, so it names no user."""
    if (tied := _tied(places)).any():
        number, rank = places.list[tied.argmax()], places.key[tied.argmax()]
        theirs = (entries["list"].to_numpy() == number) & (entries["key"].to_numpy() == rank)
        file, row = table.whereabouts(rows[theirs][-1:]).iloc[0]
        column = "list_id" if "timestamp" in table else "context"
        raise InputError(
            f"{file}: row {row} is in a list with two items at rank {rank:g}. If these are two "
            f"lists, tell them apart by a column called {column}, or give each model its own file."
        )


def _tied(places: pd.DataFrame) -> np.ndarray:
    return _same_as_before(places.list) & _same_as_before(places.key)


def in_order(entries: pa.Table, by_id: str) -> pd.DataFrame:
    """Sort by `list`, `key` and `item`, and count equal rows once."""
    keys = [("list", "ascending"), ("key", "ascending"), ("item", by_id)]
    places = entries.take(pc.sort_indices(entries, keys)).to_pandas()
    again = np.logical_and.reduce([_same_as_before(places[name]) for name in places])
    return places[~again].reset_index(drop=True) if again.any() else places


def _same_as_before(column: pd.Series) -> np.ndarray:
    values = column.to_numpy()
    return np.r_[False, values[1:] == values[:-1]]


def places_of(
    places: pd.DataFrame, ranked: bool, lists: pd.DataFrame, name: str, notes: list[str]
) -> np.ndarray:
    """A rank is a place, so a gap in the ranks is an empty place."""
    follows, rows = _same_as_before(places.list), np.arange(len(places))
    in_turn = rows - np.maximum.accumulate(np.where(follows, 0, rows))
    if not ranked:
        return in_turn
    place = (places.key - min(places.key.min(), 1)).to_numpy(np.int64)
    if "time" in lists and np.mean(place[~follows] > 0) > 0.5:
        raise InputError(
            f"{name}: most lists have no first place. The rows of one list must have the same "
            "time, or the same value in a column called list_id."
        )
    if gaps := places.list[place != in_turn].nunique():
        notes.append(f"{name}: {gaps:,} lists skip a rank, which counts as an empty place.")
    return place
