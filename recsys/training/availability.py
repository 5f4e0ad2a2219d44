"""Where availability depends on who people are, each user has their own part of the catalogue."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from recsys.compute.sparse import Parts, dense_product, parts, tally
from recsys.ingest.tables.side_tables import comparable_text
from recsys.log import WHOSE
from recsys.training.catalogue import open_at, present


@dataclass(frozen=True, eq=False)
class Availability:
    """A *rule* is what some rows ask of a user. The users of a *group* meet the same rules."""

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

    def to(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give some rows of flags over the catalogue, and which of those rows is each user's."""
        groups, own = np.unique(self.group[users], return_inverse=True)
        if not len(self.opens[1]):
            return self.everyones[None], own
        opened = dense_product(self.meets, groups, self.opens, len(self.everyones))
        return (opened > 0) | self.everyones, own


def _distinct(table: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's number among the distinct ones, and those."""
    numbers = table.groupby([*table], sort=False).ngroup().to_numpy(np.int32)
    return numbers, table.drop_duplicates(ignore_index=True)


def _meeting(groups: pd.DataFrame, rules: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of a group and a rule that it meets. An empty cell of a rule asks nothing."""
    columns, pairs = [*rules], []
    for _, alike in rules.groupby([rules[name] != "" for name in columns]):
        asked = [name for name in columns if alike[name].iloc[0]]
        numbered = groups.reset_index(names="group"), alike[asked].reset_index(names="rule")
        pairs.append(pd.merge(*numbered, on=asked)[["group", "rule"]])
    group, rule = pd.concat(pairs).to_numpy().T
    return group, rule
