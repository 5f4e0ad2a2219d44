"""A pool limits a study's lists and truth to some items, such as a campaign's or the new ones."""

from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from recsys.config.options import Location, Options, nearest
from recsys.errors import InputError
from recsys.ingest.columns.names import ITEM
from recsys.ingest.columns.spec import ColumnSpec, by_names
from recsys.ingest.files.reader import read_table
from recsys.ingest.source import Source
from recsys.ingest.tables.side_tables import key_names
from recsys.log import ALWAYS, DAY, NEVER, Events, Log, PoolRule
from recsys.periods import Length, Span
from recsys.training.catalogue import known_items


class Pool(Options):
    """Limit the lists and the truth to the items that meet every condition that is given here."""

    new: Length | None = None
    """Items that became available, were released or were first had within this long, such as 7d."""
    categories: list[str] = Field([], max_length=1000)
    """Items of these categories."""
    items: Location | list[str] | None = None
    """A file with a column of item ids, or the ids themselves."""

    @field_validator("categories", mode="before")
    @classmethod
    def _one_or_many(cls, given: object) -> object:
        return [given] if isinstance(given, str | int) else given

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not (self.new or self.categories or self.items):
            raise ValueError("give new, categories or items, or remove the pool.")
        return self

    @property
    def description(self) -> str:
        conditions = [
            self.new and f"are new within {self.new}",
            self.categories and f"are of the category {' or '.join(self.categories)}",
            self.items and "are listed in pool.items",
        ]
        return f"the items that {' and '.join(map(str, filter(None, conditions)))}"

    def depends_on(self) -> list[Path]:
        return [Path(self.items)] if isinstance(self.items, str) else []

    def rule(self, source: Source) -> PoolRule:
        """Read the file of items, if there is one. Its ids may have the header of the log's."""
        ids = self.items
        if isinstance(ids, str):
            if not Path(ids).is_file():
                raise InputError(f"pool.items: there is no file {ids}.")
            names = key_names(None, source.columns.item_id or "item_id", ITEM)
            spec = ColumnSpec(by_names(item_id=names))
            ids = read_table([Path(ids)], spec).ids("item_id").values.to_pylist()
        listed = None if ids is None else tuple(sorted({*ids} - {""}))
        return PoolRule(self.new, tuple(sorted({*self.categories})), listed)


def check_pool(log: Log) -> list[str]:
    """Refuse a pool that does not fit the log, and point out listed items that the log lacks."""
    if (pool := log.pool) is None:
        return []
    if pool.new and not log.timed:
        raise InputError("pool.new needs times, and the log has none. See source.columns.")
    known = sorted(log.items.category.unique())
    if unknown := [name for name in pool.categories if name not in known]:
        cure = nearest(unknown[0], known[:200])
        raise InputError(f'pool.categories: no item has the category "{unknown[0]}". {cure}')
    if pool.item_ids is None:
        return []
    if not (found := int(log.items.item_id.isin(pool.item_ids).sum())):
        raise InputError(
            f'pool.items: none of its ids is in the log, whose ids look like "'
            f'{log.items.item_id[0]}". Case and leading zeros count.'
        )
    lacking = len(pool.item_ids) - found
    return [f"The log lacks {lacking:,} of the {len(pool.item_ids):,} pool.items."] * (lacking > 0)


def pool_at(log: Log, train: Events, pivot: int) -> np.ndarray:
    """Mark the items of the log's pool, whether or not they can be shown. Without one, mark all."""
    members = np.ones(len(log.items), np.bool_)
    if (pool := log.pool) is None:
        return members
    if pool.categories:
        members &= known_items(log, train).category.isin(pool.categories).to_numpy()
    if pool.item_ids is not None:
        members &= log.items.item_id.isin(pool.item_ids).to_numpy()
    return members & is_new(log, train, pivot, pool.new) if pool.new else members


def is_new(log: Log, train: Events, pivot: int, period: str) -> np.ndarray:
    """Mark the items that date from the period before the pivot, or from the pivot itself.

    An item dates from its launch or, if it has none, from its first event.
    """
    first = np.full(len(log.items), NEVER)
    first[log.events.between(pivot, pivot + 1).item] = pivot
    np.minimum.at(first, train.item, train.time)
    launches = launch_times(log)
    since = np.where(launches == ALWAYS, first, launches)
    return (since >= Span.parse(period).shift(pivot, log.timezone, -1)) & (since <= pivot)


def launch_times(log: Log) -> np.ndarray:
    """Give each item's first `available_from`, else its release, else `ALWAYS`."""
    if log.launches is not None:
        return log.launches
    times = np.full(len(log.items), ALWAYS)
    item, time = log.releases.item.to_numpy(), log.releases.time.to_numpy()
    # A bare year is no launch. It is written as its first day, and is surely out after its last.
    written = log.items.release.to_numpy("M8[s]")[item].view(np.int64)
    exact = time // 10**9 - written < 2 * DAY // 10**9
    times[item[exact]] = time[exact]
    starts = log.availability.groupby("item").start.min()
    starts = starts[starts > ALWAYS]
    times[starts.index] = starts
    return times
