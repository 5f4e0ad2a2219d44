"""A weak point is a segment, a group of items or another metric where the leader loses."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
import pandas as pd
from pydantic import BaseModel

from recsys.metrics.registry import OwnDeclarations
from recsys.statistics.comparisons import ENOUGH_DATES, holm, sign_of
from recsys.statistics.intervals import ALPHA

WeakPointKind = Literal["segment", "items", "beyond"]


class WeakPoint(BaseModel, frozen=True):
    """In this segment, group of items or metric, the leader is clearly worse than the `rival`."""

    kind: WeakPointKind
    metric: str
    segment: str
    rival: str
    value: float
    rival_value: float
    p_value: float
    """The test is one-sided, and corrected for every place in which a weak point was looked for."""
    these_dates_only: bool

    @property
    def size(self) -> float:
        return abs(self.value - self.rival_value) / max(abs(self.value), abs(self.rival_value))


def weak_points(
    tests: pd.DataFrame,
    value_of: Callable[[str, str, str], float],
    baseline: str,
    own: OwnDeclarations,
) -> list[WeakPoint]:
    """List one for each place, the kinds in turn. Losses to the baseline and large ones lead."""
    if tests.empty:
        return []
    found = [
        WeakPoint(
            **{name: row[name] for name in ("kind", "metric", "segment", "p_value")},
            rival=row["baseline"],
            value=value_of(row["model"], row["metric"], row["segment"]),
            rival_value=value_of(row["baseline"], row["metric"], row["segment"]),
            these_dates_only=row["these_dates_only"],
        )
        for row in _clear_losses(tests, own).to_dict("records")
    ]
    worst: dict[WeakPointKind, dict[tuple[str, str], WeakPoint]] = {
        kind: {} for kind in get_args(WeakPointKind)
    }
    for one in sorted(found, key=lambda one: (one.rival != baseline, -one.size)):
        worst[one.kind].setdefault((one.metric, one.segment), one)
    turns = [pair for kind in worst.values() for pair in enumerate(kind.values())]
    return [one for _, one in sorted(turns, key=lambda pair: pair[0])]


def _clear_losses(tests: pd.DataFrame, own: OwnDeclarations) -> pd.DataFrame:
    """Keep the tests that the leader loses after Holm's correction.

    Each kind of weak point is a family, and has an equal part of the risk.
    A few dates cannot bear a correction. As in the tables, they can still show a loss on these
    dates: the test among users is corrected, and that among dates must pass by itself.
    """
    behind = tests.metric.map(lambda name: sign_of(name, own)) * tests.difference < 0

    def corrected(two_sided: pd.Series) -> pd.Series:
        return holm((two_sided / 2).where(behind, 1), tests.kind)[0] * tests.kind.nunique()

    lasting = corrected(tests.p_uncorrected)
    weaker = np.maximum(corrected(tests.p_among_users), tests.p_uncorrected)
    few = (tests.contexts < ENOUGH_DATES) & (lasting >= ALPHA)
    judged = tests.assign(
        p_value=lasting.mask(few, weaker), these_dates_only=tests.these_dates_only | few
    )
    return judged[judged.p_value < ALPHA]
