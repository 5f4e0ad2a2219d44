"""The pooled means, and their tests against the baseline, are looked up by name here."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from recsys.metrics.measure import EVERYONE
from recsys.ranking.lists import TOP
from recsys.statistics.comparisons import UNCLEAR
from recsys.statistics.summary import POOLED
from recsys.text import MISSING, percent

_KEY = ["model", "metric", "layout", "segment"]


@dataclass(frozen=True)
class Estimate:
    """A model's mean of one metric comes with its interval and its number of requests."""

    value: float
    low: float
    high: float
    users: int
    test: Any = None
    """This is the mean's row of `comparisons`, if it has one."""

    @property
    def has_interval(self) -> bool:
        return bool(pd.notna(self.low) and pd.notna(self.high))

    @property
    def verdict(self) -> str:
        return self.test.verdict if self.test else ""

    @property
    def is_same(self) -> bool:
        """Every list has the baseline's value, so an interval of the difference says nothing."""
        return bool(self.test) and not self.test.difference and self.test.ties == self.test.users


class Estimates:
    """A run's pooled means are indexed here. Segments are kept for the deciding metric alone."""

    def __init__(self, metrics: pd.DataFrame, comparisons: pd.DataFrame, deciding: str) -> None:
        tests = _by_key(comparisons, deciding)
        pooled = _by_key(metrics[(metrics.context == POOLED) & metrics.value.notna()], deciding)
        self._estimates = {key: estimate_of(row, tests.get(key)) for key, row in pooled.items()}

    def get(
        self, model: str, metric: str, layout: str = TOP, segment: str = EVERYONE
    ) -> Estimate | None:
        return self._estimates.get((model, metric, layout, segment))

    def gain(self, model: str, metric: str, layout: str = TOP) -> float | None:
        """Give the difference from the baseline, as a share of the baseline's value."""
        estimate = self.get(model, metric, layout)
        base = estimate and estimate.test and self.get(estimate.test.baseline, metric, layout)
        return (
            estimate.test.difference / abs(base.value) if estimate and base and base.value else None
        )

    def against_baseline(self, model: str, metric: str, layout: str = TOP) -> str:
        """Give a model's verdict with the size of its difference, as in "better by 12%"."""
        estimate, gain = self.get(model, metric, layout), self.gain(model, metric, layout)
        if not (estimate and estimate.test):
            return MISSING
        if estimate.is_same or gain is None:
            return "the same" if estimate.is_same else estimate.verdict
        if estimate.verdict == UNCLEAR:
            return f"{UNCLEAR} ({percent(gain, sign=True)})"
        return f"{estimate.verdict} by {percent(abs(gain))}"

    def names(self, layout: str = TOP) -> list[str]:
        """List the metrics for which some model has a value."""
        return list(dict.fromkeys(key[1] for key in self._estimates if key[2] == layout))

    def segments(self) -> list[str]:
        return list(dict.fromkeys(key[3] for key in self._estimates))


def estimate_of(row: Any, test: Any = None) -> Estimate:
    return Estimate(row.value, row.low, row.high, row.users, test)


def _by_key(table: pd.DataFrame, deciding: str) -> dict[tuple[str, ...], Any]:
    kept = table[(table.segment == EVERYONE) | (table.metric == deciding)].astype(object)
    keys = kept[_KEY].itertuples(index=False, name=None)
    return dict(zip(keys, kept.itertuples(index=False), strict=True))
