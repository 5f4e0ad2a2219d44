"""The requests of a run, and the sums over them from which all statistics follow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from recsys.compute import grouping
from recsys.metrics.measure import EVERYONE
from recsys.statistics.clusters import Spread, UserClusters


@dataclass(frozen=True, eq=False)
class Sums:
    """Sums of some columns of values, in arrays whose last two axes are columns × segments."""

    count: np.ndarray
    """For each context, the rows that have a value."""
    total: np.ndarray
    squares: np.ndarray
    above: np.ndarray
    """For each context, the values above zero."""
    below: np.ndarray
    least: np.ndarray
    """For each context, the least value in any segment."""
    most: np.ndarray
    each: Spread
    """For each context."""
    pooled: Spread

    @classmethod
    def stack(cls, columns: list["Sums"]) -> "Sums":
        *plain, each, pooled = zip(*(vars(one).values() for one in columns), strict=True)
        spreads = (Spread(*map(_stack, zip(*one, strict=True))) for one in (each, pooled))
        return cls(*map(_stack, plain), *spreads)  # type: ignore[arg-type]


class Panel:
    """A row for each request of each context. A user's rows may lie in different segments."""

    def __init__(self, users: dict[str, pd.Series], segments: dict[str, pd.DataFrame]) -> None:
        self.contexts = list(users)
        self.sizes = [len(ids) for ids in users.values()]
        self._starts = np.cumsum([0, *self.sizes[:-1]])
        self.segments, codes = _numbered([segments[context] for context in users])
        context, count = np.repeat(np.arange(len(users)), self.sizes), len(self.segments)
        self._kind, self._cells = _cells(context, codes, count)
        self._count = self._by_cell(np.ones(len(context)))
        self.user, self._codes = pd.factorize(pd.concat(users.values()))[0], codes
        self.users = _clusters(self.user, codes, count)
        parts = np.split(self.user, self._starts[1:])
        self._several = any(np.bincount(one).max(initial=0) > 1 for one in parts)

    @classmethod
    def without_segments(cls, users: dict[str, pd.Series]) -> "Panel":
        return cls(
            users, {name: pd.DataFrame(index=range(len(ids))) for name, ids in users.items()}
        )

    @cached_property
    def visits(self) -> UserClusters:
        """Each user's rows in one context. Its segments are those of each context in turn."""
        contexts, count = len(self.contexts), len(self.segments)
        context = np.repeat(np.arange(contexts), self.sizes)
        cells = [np.where(code < 0, -1, context * count + code) for code in self._codes]
        return _clusters(pd.factorize(self.user * contexts + context)[0], cells, contexts * count)

    def undivided(self) -> "Panel":
        """The same rows with no segments, which is quicker to sum over."""
        parts = map(pd.Series, np.split(self.user, self._starts[1:]))
        return Panel.without_segments(dict(zip(self.contexts, parts, strict=True)))

    def rows_of(self, segment: int) -> np.ndarray:
        return np.flatnonzero(np.any([code == segment for code in self._codes], axis=0))

    def sums(self, values: np.ndarray, signs: bool = False) -> Sums:
        """Of one column, in which NaN is no value. `above` and `below` are 0 without `signs`."""
        least, most = (edge.reduceat(values, self._starts)[:, None] for edge in (np.fmin, np.fmax))
        missing = np.isnan(values)
        count, users, visits = self._count, self.users, self.visits if self._several else None
        if missing.any():
            present, values = 1.0 - missing, np.where(missing, 0, values)
            count, users = self._by_cell(present), users.among(present)
            visits = visits and visits.among(present)
        total, squares = self._by_cell(values), self._by_cell(values * values)
        above = below = np.zeros_like(total)
        if signs:
            above, below = self._by_cell(values > 0), self._by_cell(values < 0)
        if visits:
            each = Spread(*(one.reshape(count.shape) for one in visits.spread(values)))
            pooled = users.spread(values)
        else:
            draws, sum_of_squares = above + below, squares - total * (total / np.maximum(count, 1))
            each = Spread.even(count, sum_of_squares, draws, squares)
            sum_of_squares = users.sum_of_squares(
                values, total.sum(0) / np.maximum(count.sum(0), 1)
            )
            pooled = Spread.even(users.users, sum_of_squares, draws.sum(0), squares.sum(0))
        return Sums(count, total, squares, above, below, least, most, each, pooled)

    def _by_cell(self, values: np.ndarray) -> np.ndarray:
        return (self._cells @ grouping.sums(self._kind, values, self._cells.shape[1])).reshape(
            len(self.contexts), -1
        )


def _stack(columns: tuple[np.ndarray, ...]) -> np.ndarray:
    return np.stack(columns, -2)


def _numbered(tables: list[pd.DataFrame]) -> tuple[list[str], list[np.ndarray]]:
    """The segments' names, and for each way of grouping, each row's segment or -1."""
    names, codes = [EVERYONE], [np.zeros(sum(map(len, tables)), np.int64)]
    for way in dict.fromkeys(column for table in tables for column in table):
        parts = [table.reindex(columns=[way])[way].astype("category").cat for table in tables]
        labels = pd.Index(list(dict.fromkeys(one for part in parts for one in part.categories)))
        numbers = [np.r_[labels.get_indexer(part.categories) + len(names), -1] for part in parts]
        codes.append(
            np.concatenate([n[part.codes] for n, part in zip(numbers, parts, strict=True)])
        )
        names += [f"{way}={label}" for label in labels]
    return names, codes


def _cells(
    context: np.ndarray, codes: list[np.ndarray], count: int
) -> tuple[np.ndarray, csr_array]:
    """Rows alike in context and segments are of one kind; the matrix adds kinds up into cells."""
    kind = context
    for code in codes:
        kind = pd.factorize(kind * (count + 1) + code + 1)[0]
    example = _examples(kind)
    cell = [np.where(code < 0, -1, context * count + code)[example] for code in codes]
    return kind, _flags(cell, (context[-1] + 1) * count)


def _clusters(user: np.ndarray, codes: list[np.ndarray], count: int) -> UserClusters:
    """A cluster is one user's rows in a segment.

    Most users stay in their segments, and then one cluster serves for every way of grouping.
    """
    example = _examples(user)
    whole, clusters, members = [], [], []
    for code in codes:
        moves = np.bincount(user, code != code[example][user]) > 0
        whole.append(np.where(moves, -1, code[example]))
        rows, cluster = np.flatnonzero(moves[user] & (code >= 0)), np.full(len(user), -1)
        cluster[rows], keys = pd.factorize(user[rows] * count + code[rows])
        clusters.append(_flags([cluster], len(keys)))
        members.append(_flags([keys % count], count).T)
    by_user, in_segment = _flags([user], len(example)), _flags(whole, count).T
    matrices = vstack([by_user, *clusters]).tocsc(), vstack([in_segment, *members]).T.tocsr()
    return UserClusters(*matrices, np.ones(len(user)))


def _examples(group: np.ndarray) -> np.ndarray:
    """One row of each group."""
    rows = np.empty(group.max() + 1, np.int64)
    rows[group] = np.arange(len(group))
    return rows


def _flags(codes: list[np.ndarray], count: int) -> csr_array:
    """Groups × rows, with 1 where any of the codes puts the row in the group."""
    group, row = np.concatenate(codes), np.tile(np.arange(len(codes[0])), len(codes))
    known = group >= 0
    return csr_array((np.ones(known.sum()), (group[known], row[known])), (count, len(codes[0])))
