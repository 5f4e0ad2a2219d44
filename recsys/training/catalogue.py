"""The catalogue is the items that can be shown at a pivot, and to whom, as known by then."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from recsys.compute.grouping import counts
from recsys.compute.sparse import Parts, dense_product, parts, tally
from recsys.frames import to_pandas
from recsys.ingest.tables.side_tables import comparable_text
from recsys.log import ALWAYS, NEVER, WHOSE, Events, Log

HEAD_SHARE = 0.2
_GROUPS_AT_ONCE = 256


def catalogue_at(log: Log, train: Events, pivot: int) -> np.ndarray:
    """Mark the available items. One that is in nobody's history needs a date that says so."""
    rows, count = log.availability, len(log.items)
    current = open_at(rows, pivot)
    allowed = present(current.item, count) | ~present(rows.item, count)
    announced = present(current.item[current.start > ALWAYS], count)
    known = counts(train.item, train.consumed, count) > 0
    known[released_by(log, pivot).item] = True
    return announced | (allowed & known)


def released_by(log: Log, pivot: int) -> pd.DataFrame:
    """Give the rows of `releases` that bring an item into the catalogue."""
    return log.releases[(log.releases.time <= pivot) & log.lists_released]


def open_at(availability: pd.DataFrame, time: int) -> pd.DataFrame:
    return availability[(availability.start <= time) & (time < availability.end)]


def known_availability(availability: pd.DataFrame, pivot: int) -> pd.DataFrame:
    """Give the rows without their later dates. An item yet to come keeps a row, never open."""
    rows = availability.assign(
        start=availability.start.mask(availability.start > pivot, NEVER),
        end=availability.end.mask((availability.end > pivot) | (availability.start > pivot), NEVER),
    )
    begun = rows.start < NEVER
    rows = rows[begun | ~rows.item.isin(rows.item[begun])].drop_duplicates()
    limits = (rows.start > ALWAYS) | (rows.end < NEVER) | rows.item.duplicated(keep=False)
    limits |= (rows.filter(like=WHOSE) != "").any(axis=1)
    return rows[limits].sort_values(list(rows.columns), ignore_index=True)


def known_items(log: Log, train: Events) -> pd.DataFrame:
    """Give the items' table. An item that dates bring in shows nothing of its later events."""
    items, own = log.items, log.catalogued
    if own.empty or not (len(log.availability) or log.lists_released):
        return items
    seen = present(train.item, len(items))
    return items.assign(**{name: items[name].where(seen, own[name]) for name in own})


def head_of(counts: np.ndarray, catalogue_size: int) -> np.ndarray:
    """Mark the fifth of the catalogue with the most events. Items tied at its edge are tail."""
    ranked = np.r_[np.sort(counts[:catalogue_size])[::-1], 0]
    return counts > ranked[int(np.ceil(HEAD_SHARE * catalogue_size))]


def places(order: np.ndarray, count: int) -> np.ndarray:
    """Give the place in `order` of each number below `count`, or -1."""
    found = np.full(count, -1, np.int32)
    found[order] = np.arange(len(order))
    return found


def present(codes: np.ndarray | pd.Series, count: int) -> np.ndarray:
    """Mark which of the numbers below `count` occur among the `codes`."""
    found = np.zeros(count, np.bool_)
    found[codes] = True
    return found


def contents_of(items: pd.DataFrame) -> tuple[csr_array, list[str]]:
    """Give items × genres as 0/1 flags, and the genres' names. With no genres, categories serve."""
    flags = items.genres if (items.genres != "").any() else items.category.str.replace("|", "/")
    lists = pc.split_pattern(pa.array(flags, pa.large_string()), "|")
    item, genre = np.asarray(pc.list_parent_indices(lists)), to_pandas(pc.list_flatten(lists))
    named = (genre != "").to_numpy()
    codes, names = pd.factorize(genre[named], sort=True)
    return tally(item[named], codes, (len(items), len(names))).sign(), list(names)


def release_years(items: pd.DataFrame) -> np.ndarray:
    """Give release dates as decimal years: 1 January 2013 is 2013.0, and unknown is NaN."""
    date = items.release.dt
    years = date.year + (date.day_of_year - 1) / (365 + date.is_leap_year)
    return years.to_numpy(np.float64, na_value=np.nan)


@dataclass(frozen=True, eq=False)
class Availability:
    """Where availability depends on who people are, each user has their part of the catalogue.

    A *rule* is what some rows ask of a user. The users of a *group* meet the same rules.
    """

    everyones: np.ndarray
    """Each item of the catalogue is true here if it is open to all users."""
    group: np.ndarray
    """Each user has the number of their group."""
    meets: Parts
    """Groups × rules. An entry means that the group meets the rule."""
    opens: Parts
    """Rules × items. An entry means that the rule opens the item."""
    least_share: float = 1
    """The worst served group is offered about this share of the catalogue."""
    pool: np.ndarray | np.bool_ = np.True_
    """Each item of the catalogue is false here if the study's pool keeps it from everyone."""

    @classmethod
    def of(cls, availability: pd.DataFrame, users: pd.DataFrame, pivot: int, size: int) -> Self:
        columns = [name for name in availability if name.startswith(WHOSE)]
        rows = open_at(availability[availability.item < size], pivot)
        limited = (rows[columns] != "").any(axis=1)
        everyones = ~present(rows.item[limited], size) | present(rows.item[~limited], size)
        rows = rows[~everyones[rows.item]]
        if rows.empty:
            nothing = parts(tally(rows.item.to_numpy(), rows.item.to_numpy(), (1, 1)))
            return cls(everyones, np.zeros(len(users), np.int32), nothing, nothing)
        people = {name: comparable_text(users[name.removeprefix(WHOSE)]) for name in columns}
        (group, groups), (rule, rules) = _distinct(pd.DataFrame(people)), _distinct(rows[columns])
        meets = tally(*_meeting(groups, rules), (len(groups), len(rules)))
        opens = tally(rule, rows.item.to_numpy(), (len(rules), size)).sign()
        offered = everyones.sum() + meets @ opens.sum(axis=1)
        share = offered.min(where=offered > 0, initial=size) / size
        return cls(everyones, group, parts(meets), parts(opens), float(share))

    @cached_property
    def _to_everyone(self) -> np.ndarray:
        return self.everyones & self.pool

    def to(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give some rows of flags over the catalogue, and which of those rows is each user's."""
        groups, own = np.unique(self.group[users], return_inverse=True)
        if not len(self.opens[1]):
            return self._to_everyone[None], own
        opened = dense_product(self.meets, groups, self.opens, len(self.everyones))
        return ((opened > 0) | self.everyones) & self.pool, own

    def allows(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Tell for each pair of a user and an item whether that user may be shown that item."""
        allowed, batches = items < len(self.everyones), self.group[users] // _GROUPS_AT_ONCE
        for batch in np.unique(batches):
            pairs = np.flatnonzero(allowed & (batches == batch))
            offered, own = self.to(users[pairs])
            allowed[pairs] = offered[own, items[pairs]]
        return allowed


def _distinct(table: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Give each row's number among the distinct rows, and the table of those rows."""
    numbers = table.groupby([*table], sort=False).ngroup().to_numpy(np.int32)
    return numbers, table.drop_duplicates(ignore_index=True)


def _meeting(groups: pd.DataFrame, rules: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Pair each group with the rules that it meets. An empty cell of a rule asks nothing."""
    columns, pairs = [*rules], []
    for _, alike in rules.groupby([rules[name] != "" for name in columns]):
        asked = [name for name in columns if alike[name].iloc[0]]
        numbered = groups.reset_index(names="group"), alike[asked].reset_index(names="rule")
        pairs.append(pd.merge(*numbered, on=asked)[["group", "rule"]])
    group, rule = pd.concat(pairs).to_numpy().T
    return group, rule
