"""The (user, context) pairs of a run, and the sums over them from which all statistics follow."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from recsys.metrics.measure import EVERYONE


@dataclass(frozen=True, eq=False)
class Sums:
    """Sums of some columns of values, in arrays whose last two axes are columns × segments."""

    count: np.ndarray
    """For each context, the pairs that have a value."""
    total: np.ndarray
    squares: np.ndarray
    above: np.ndarray
    """For each context, the values above zero."""
    below: np.ndarray
    least: np.ndarray
    """For each context, the least value in any segment."""
    most: np.ndarray
    users: np.ndarray
    """Distinct users who have a value."""
    user_scatter: np.ndarray
    """The sum over users of the squared sum of their deviations from the segment's mean."""

    @classmethod
    def stack(cls, columns: list["Sums"]) -> "Sums":
        names = (field.name for field in fields(cls))
        return cls(*(np.stack([getattr(one, name) for one in columns], -2) for name in names))


class Panel:
    """A row for each test user of each context. A user may change segment between contexts."""

    def __init__(self, users: dict[str, pd.Series], segments: dict[str, pd.DataFrame]) -> None:
        self.contexts = list(users)
        self.sizes = [len(ids) for ids in users.values()]
        self._starts = np.cumsum([0, *self.sizes[:-1]])
        self.segments, codes = _numbered([segments[context] for context in users])
        context = np.repeat(np.arange(len(users)), self.sizes)
        self._kind, self._cells = _cells(context, codes, len(self.segments))
        user = pd.factorize(pd.concat(users.values()))[0]
        self._clusters, self._members = _clusters(user, codes, len(self.segments))
        self._complete = self._counts(np.ones(len(user)))

    def sums(self, values: np.ndarray, signs: bool = False) -> Sums:
        """Of one column, in which NaN is no value. `above` and `below` are 0 without `signs`."""
        least, most = (edge.reduceat(values, self._starts)[:, None] for edge in (np.fmin, np.fmax))
        missing = np.isnan(values)
        count, size, users, sizes_squared = self._complete
        if missing.any():
            count, size, users, sizes_squared = self._counts(1.0 - missing)
            values = np.where(missing, 0, values)
        total, squares = self._by_cell(values), self._by_cell(values * values)
        above = below = np.zeros_like(total)
        if signs:
            above, below = self._by_cell(values > 0), self._by_cell(values < 0)
        mean, own = total.sum(0) / np.maximum(count.sum(0), 1), self._clusters @ values
        scatter = self._members @ (own * own) - 2 * mean * (self._members @ (own * size))
        scatter += mean**2 * sizes_squared
        return Sums(count, total, squares, above, below, least, most, users, scatter)

    def _counts(self, present: np.ndarray) -> tuple[np.ndarray, ...]:
        size = self._clusters @ present
        return self._by_cell(present), size, self._members @ np.sign(size), self._members @ size**2

    def _by_cell(self, values: np.ndarray) -> np.ndarray:
        return (self._cells @ np.bincount(self._kind, values)).reshape(len(self.contexts), -1)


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


def _clusters(user: np.ndarray, codes: list[np.ndarray], count: int) -> tuple[csr_array, csr_array]:
    """Clusters × rows, and segments × clusters. A cluster is one user's rows in a segment.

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
    return vstack([by_user, *clusters]).tocsc(), vstack([in_segment, *members]).T.tocsr()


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
