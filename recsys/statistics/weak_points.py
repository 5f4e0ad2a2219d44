"""A weak point is a segment, a group of items or another metric where the leader loses."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
import pandas as pd
from pydantic import BaseModel

from recsys.metrics.measure import EVERYONE
from recsys.metrics.registry import OwnDeclarations, metric_named
from recsys.ranking.layouts import TOP
from recsys.statistics.comparisons import ENOUGH_DATES, differences, holm, sign_of
from recsys.statistics.design import SampleDesign
from recsys.statistics.intervals import ALPHA
from recsys.statistics.summary import ModelColumns

WeakPointKind = Literal["segment", "items", "beyond"]
BEYOND_ACCURACY = (
    "ndcg",
    "pairwise_distance",
    "self_information",
    "discovery",
    "calibration",
    "dislikes",
    "value",
)
"""The leader can be weak on these metrics, and on the study's own, unless they decide."""


class WeakPoint(BaseModel, frozen=True):
    """In this place the leader, with `value`, is clearly worse than the `rival`."""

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


def other_metric_tests(
    design: SampleDesign,
    leader: ModelColumns,
    rival: ModelColumns,
    deciding: str,
    dated: bool,
    main: bool,
) -> list[pd.DataFrame]:
    """Test the leader on each group of items and, against a `main` rival, beyond accuracy.

    Any useless model is more varied than a good one, which is no fault of the good one.
    """
    own, columns = leader.own, []
    beyond = {*BEYOND_ACCURACY, *(one.metric.name for one in own)} if main else set()
    for column in leader.columns:
        layout, metric = column[0], metric_named(column[1], own)
        wanted = metric.name in beyond or (metric.partial and not metric.cutoff)
        judges = layout == TOP and metric.name != deciding and metric.better != "neither"
        if wanted and judges and column in rival.columns:
            columns.append(column)
    if not columns:
        return []
    table = differences(design, ((one, leader[one], rival[one]) for one in columns), dated, own)
    kinds = ["items" if metric_named(name, own).partial else "beyond" for name in table.metric]
    return [table.assign(kind=kinds, model=leader.model, baseline=rival.model)]


def candidate_tests(rivals: list[pd.DataFrame], others: list[pd.DataFrame]) -> pd.DataFrame:
    """Join every uncorrected test that could show a weak point."""
    segments = [one[one.segment != EVERYONE].assign(kind="segment") for one in rivals]
    return pd.concat([*segments, *others], ignore_index=True) if rivals else pd.DataFrame()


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
    """Each kind is a family for Holm's correction, and has an equal part of the risk.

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
