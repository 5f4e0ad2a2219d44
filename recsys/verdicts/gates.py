"""Gates: what must hold for a run to pass."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator, model_validator

from recsys.config.options import Options, nearest
from recsys.log import DAY
from recsys.metrics.measure import EVERYONE
from recsys.metrics.registry import metric_named
from recsys.models.model import Model
from recsys.serving.layouts import TOP
from recsys.splits.calendar import Length, Span
from recsys.verdicts.comparisons import WORSE, sign_of
from recsys.verdicts.drops import FEWEST_EARLIER, drops
from recsys.verdicts.judge import Question
from recsys.verdicts.sentences import number
from recsys.verdicts.summary import POOLED

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"


class Floor(Options):
    """A limit on a metric, pooled over the run's contexts."""

    metric: str | None = None
    """Empty: the study's metric."""
    at_least: float | None = None
    """The gate fails below this."""
    at_most: float | None = None
    """The gate fails above this: for metrics such as `refresh_clicks` or `fit_seconds`."""
    segment: str = EVERYONE
    """The users that count, such as `history=warm`."""
    layout: Literal["top", "per_category", "rating"] | None = None
    """Empty: the top list, or else the layout that has the metric."""

    @field_validator("metric")
    @classmethod
    def _known_metric(cls, name: str | None) -> str | None:
        return name and metric_named(name).name

    @model_validator(mode="after")
    def _has_limit(self) -> Self:
        if self.at_least is None and self.at_most is None:
            raise ValueError("a floor needs at_least or at_most.")
        return self


class Gates(Options):
    """What must hold for a run to pass. A failed gate exits with 3, after the report is written."""

    models: list[str] = Field([], max_length=100)
    """The labels of the models to watch. Empty: all but the baseline and `random`."""
    floors: list[Floor] = Field([], max_length=100)
    """Limits on metrics."""
    not_worse: Literal["overall", "segments"] | None = None
    """Fail if clearly worse than the baseline: `overall`, or also in any of the `segments`."""
    no_drop: bool = False
    """Fail if the study's metric drops at a new date, beyond its usual variation."""
    false_alarms: float = Field(0.005, gt=0, le=0.2)
    """The share of ordinary dates at which `no_drop` may fail."""
    max_age: Length | None = None
    """Fail if the log's last event is older than this, such as 36h or 2d."""
    notify: str | None = None
    """The Prefect notification block to tell of a failure, such as `slack-webhook/team`."""

    @field_validator("notify")
    @classmethod
    def _block_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch("[a-z0-9-]+/[a-z0-9-]+", name):
            # What was given may be a webhook's secret address, so it is not repeated.
            raise ValueError("name a saved Prefect block as type/name, such as slack-webhook/team.")
        return name

    @property
    def in_use(self) -> bool:
        return bool(self.floors or self.not_worse or self.no_drop or self.max_age)

    @property
    def metrics(self) -> list[str]:
        """Those that the floors name."""
        return [floor.metric for floor in self.floors if floor.metric]

    def watched(self, models: list[Model], baseline: str) -> list[str]:
        others = [one.title for one in models if one.title != baseline and one.name != "random"]
        return list(dict.fromkeys(self.models)) or others or [baseline]

    def check_models(self, labels: list[str]) -> None:
        for label in self.models:
            if label not in labels:
                cure = nearest(label, labels)
                raise ValueError(f'gates.models: "{label}" is not among the models. {cure}')


@dataclass(frozen=True)
class Outcome:
    gate: str
    status: str
    reason: str
    model: str = ""
    metric: str = ""
    context: str = POOLED
    segment: str = EVERYONE
    value: float = np.nan
    limit: float = np.nan


@dataclass(frozen=True, eq=False)
class Night:
    """What the gates look at."""

    question: Question
    watched: list[str]
    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    history: pd.DataFrame
    """The metrics of earlier comparable runs, oldest first, with the `run` of each row."""
    age: int | None = None
    """Nanoseconds since the last event; None if the log has no times."""


def check_gates(gates: Gates, night: Night) -> pd.DataFrame:
    """A row for each check. What cannot be checked for lack of results fails."""
    outcomes = [_fresh(gates.max_age, night.age)] if gates.max_age else []
    for model in night.watched:
        outcomes += [one for floor in gates.floors for one in _floor(floor, model, night)]
        if gates.not_worse:
            outcomes += _not_worse(model, gates.not_worse == "segments", night)
        if gates.no_drop:
            outcomes += _no_drop(model, gates.false_alarms / len(night.watched), night)
    return pd.DataFrame(outcomes)


def _fresh(max_age: str, age: int | None) -> Outcome:
    limit = Span.parse(max_age).days
    if age is None:
        return Outcome("max_age", FAILED, "The log has no times, so its age is unknown.")
    days = age / DAY
    old = f"{number(days)} days" if days >= 2 else f"{number(24 * days)} hours"
    reason = f"The last event is {old} old, and the limit is {max_age}."
    return Outcome("max_age", _status(days <= limit), reason, value=days, limit=limit)


def _floor(floor: Floor, model: str, night: Night) -> Iterator[Outcome]:
    metric, segment = floor.metric or night.question.metric, floor.segment
    rows = _rows(night.metrics, model=model, metric=metric, segment=segment, context=POOLED)
    layouts: list[str] = [*rows.layout]
    layout = floor.layout or (layouts[0] if layouts and TOP not in layouts else TOP)
    value = _rows(rows, layout=layout).value.astype(float).mean()
    what = metric + (f" on {layout}" * (layout != TOP)) + _where(segment)
    for limit, sign, word in [(floor.at_least, 1, "least"), (floor.at_most, -1, "most")]:
        if limit is not None:
            has = f"no value for {what}" if np.isnan(value) else f"{value:.4g} for {what}"
            reason = f"{model} has {has}, and must have at {word} {limit:g}."
            status = _status(sign * (value - limit) >= 0)
            yield Outcome("floor", status, reason, model, metric, POOLED, segment, value, limit)


def _not_worse(model: str, in_segments: bool, night: Night) -> Iterator[Outcome]:
    metric, baseline = night.question.metric, night.question.baseline
    rows = _rows(night.comparisons, model=model, metric=metric, layout=TOP)
    rows = rows if in_segments else _rows(rows, segment=EVERYONE)
    if model == baseline:
        yield Outcome("not_worse", SKIPPED, f"{model} is the baseline.", model, metric)
    elif rows.empty:
        reason = f"{model} could not be compared with {baseline}: one of them has no results."
        yield Outcome("not_worse", FAILED, reason, model, metric)
    elif (rows.verdict != WORSE).all():
        scope = ", overall or in any segment" * in_segments
        reason = f"{model} is not clearly worse than {baseline} on {metric}{scope}."
        yield Outcome("not_worse", PASSED, reason, model, metric, value=rows.difference.iloc[0])
    for row in _rows(rows, verdict=WORSE).itertuples():
        reason = (
            f"{model} is worse than {baseline} on {metric}{_where(row.segment)}: "
            f"{number(row.difference, True)} (95% interval {number(row.low, True)} to "
            f"{number(row.high, True)})."
        )
        yield Outcome(
            "not_worse", FAILED, reason, model, metric, POOLED, row.segment, row.difference
        )


def _no_drop(model: str, alarms: float, night: Night) -> Iterator[Outcome]:
    metric = night.question.metric
    keys = {"model": model, "metric": metric, "layout": TOP, "segment": EVERYONE}
    tonight = _rows(night.metrics, **keys)
    if tonight.empty:
        yield Outcome("no_drop", FAILED, f"{model} has no value for {metric}.", model, metric)
    elif not night.question.dated:
        yield Outcome("no_drop", SKIPPED, "This split has no dates to compare.", model, metric)
    else:
        judged = drops(tonight, _rows(night.history, **keys), sign_of(metric), alarms)
        for drop in [one for one in judged if one.earlier >= FEWEST_EARLIER] or judged[-1:]:
            reason = f"{model} has {metric} {number(drop.value)} at {drop.context}"
            if drop.earlier < FEWEST_EARLIER:
                status = SKIPPED
                reason += f". It takes {FEWEST_EARLIER} earlier dates to judge that."
            else:
                status = _status(not drop.failed)
                reason += (
                    f", against {number(drop.usual)} at {drop.earlier} earlier dates. "
                    f"The usual variation reaches {number(drop.limit)}."
                )
            found = drop.context, EVERYONE, drop.value, drop.limit
            yield Outcome("no_drop", status, reason, model, metric, *found)


def _rows(table: pd.DataFrame, **equal: str) -> pd.DataFrame:
    return table[np.logical_and.reduce([table[name] == value for name, value in equal.items()])]


def _where(segment: str) -> str:
    return "" if segment == EVERYONE else f" where {segment}"


def _status(holds: bool) -> str:
    return PASSED if holds else FAILED
