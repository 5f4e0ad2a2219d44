"""This module runs every gate's checks on the results of one run."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from recsys.gates.evidence import Evidence
from recsys.gates.no_drop import GateState, ModelHistory, NoDrop
from recsys.gates.options import Floor, Gates
from recsys.gates.outcomes import (
    ACCEPTED,
    FAILED,
    PASSED,
    SKIPPED,
    CheckResult,
    status_of,
)
from recsys.log import DAY
from recsys.metrics.measure import EVERYONE
from recsys.periods import Span
from recsys.ranking.lists import TOP
from recsys.statistics.comparisons import WORSE, sign_of
from recsys.statistics.matched_pairs import UserValues
from recsys.statistics.paired import FEWEST_USERS
from recsys.statistics.results import ComparisonSpec, ranked_models
from recsys.statistics.summary import POOLED, rows_with
from recsys.text import interval_text, number


@dataclass(frozen=True)
class Age:
    """The log's last event and its last real activity are this old, in nanoseconds."""

    last_event: int
    last_activity: int
    """A few stray rows do not count as activity."""


@dataclass(frozen=True, eq=False)
class GateInputs:
    """The gates look at these results of tonight's run and of earlier runs."""

    spec: ComparisonSpec
    watched: list[str]
    """The gates watch the models of these labels."""
    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    histories: dict[str, ModelHistory] = field(default_factory=dict)
    values: dict[str, UserValues] = field(default_factory=dict)
    """`no_drop` reads `histories` and `values`, which are both by the model's label."""
    age: Age | None = None
    """The age is None if the log has no times."""
    evidence: Evidence | None = None
    accept: bool = False
    """If this is true, what `no_drop` finds becomes the new standard."""


def check_gates(gates: Gates, inputs: GateInputs) -> tuple[pd.DataFrame, dict[str, GateState]]:
    """Give a row for each check, and what the next run needs. A check that lacks results fails."""
    outcomes, states = list[CheckResult](), {}
    shortfall = inputs.evidence and inputs.evidence.shortfall()
    for model in inputs.watched:
        outcomes += [one for floor in gates.floors for one in _floor(floor, model, inputs)]
        if gates.not_worse:
            outcomes += _not_worse(model, gates.not_worse == "segments", gates.margin, inputs)
        if not gates.no_drop:
            continue
        if gate := _no_drop(model, gates, inputs):
            found, states[model] = gate.check(inputs.accept and not shortfall)
            outcomes += found
        else:
            reason = f"{model} has no value for {inputs.spec.metric}."
            outcomes.append(CheckResult("no_drop", FAILED, reason, model, inputs.spec.metric))
    if shortfall:
        status, reason = shortfall
        outcomes = [
            one if one.status == FAILED else replace(one, status=status, reason=reason)
            for one in outcomes
        ]
        states = {model: one.model_copy(update={"sound": False}) for model, one in states.items()}
    fresh = [_max_age(gates.max_age, inputs.age)] if gates.max_age else []
    return pd.DataFrame([*fresh, *outcomes]), states


def caveats(table: pd.DataFrame, accept: bool = False) -> list[str]:
    """Give a sentence or two for each gate that was skipped or accepted, wholly or in part."""
    rows = table[table.status.isin([SKIPPED, ACCEPTED])].drop_duplicates(["gate", "reason"])
    said = []
    if accept and ACCEPTED not in {*table.status}:
        said.append("There was nothing to accept: no_drop found no loss that can be accepted.")
    for (gate, status), reasons in rows.groupby(["gate", "status"], sort=False).reason:
        partly = (table.status[table.gate == gate] != SKIPPED).any()
        skipped = "was partly skipped" if partly else "was skipped"
        how = skipped if status == SKIPPED else "failed, and that was accepted"
        more = f" See the gates for {len(reasons) - 1} more." * (len(reasons) > 1)
        said.append(f"The gate {gate} {how}. {reasons.iloc[0]}{more}")
    return said


def _max_age(max_age: str, age: Age | None) -> CheckResult:
    limit = Span.parse(max_age).days
    if age is None:
        return CheckResult("max_age", FAILED, "The log has no times, so its age is unknown.")
    days, last = age.last_activity / DAY, age.last_event / DAY
    reason = f"The last event is {_span(last)} old, and the limit is {max_age}."
    if last <= limit < days:
        reason = (
            f"The log has had only a few stray rows for {_span(days)}, and the limit is {max_age}."
        )
    return CheckResult("max_age", status_of(days <= limit), reason, value=days, limit=limit)


def _span(days: float) -> str:
    return f"{number(days)} days" if days >= 2 else f"{number(24 * days)} hours"


def _floor(floor: Floor, model: str, inputs: GateInputs) -> Iterator[CheckResult]:
    metric, segment = floor.metric or inputs.spec.metric, floor.segment
    rows = rows_with(inputs.metrics, model=model, metric=metric, segment=segment, context=POOLED)
    layouts: list[str] = [*rows.layout]
    layout = floor.layout or (layouts[0] if layouts and TOP not in layouts else TOP)
    value = rows_with(rows, layout=layout).value.astype(float).mean()
    what = metric + (f" on {layout}" * (layout != TOP)) + _where(segment)
    for limit, sign, word in [(floor.at_least, 1, "least"), (floor.at_most, -1, "most")]:
        if limit is not None:
            has = f"no value for {what}" if np.isnan(value) else f"{value:.4g} for {what}"
            reason = f"{model} has {has}, and must have at {word} {limit:g}."
            status = status_of(sign * (value - limit) >= 0)
            yield CheckResult("floor", status, reason, model, metric, POOLED, segment, value, limit)


def _not_worse(
    model: str, in_segments: bool, margin: float | str | None, inputs: GateInputs
) -> Iterator[CheckResult]:
    """Check a model against the baseline. In a segment, only a clear loss can fail a margin."""
    metric, baseline = inputs.spec.metric, inputs.spec.baseline
    rows = rows_with(inputs.comparisons, model=model, metric=metric, layout=TOP)
    rows = rows if in_segments else rows_with(rows, segment=EVERYONE)
    if model == baseline:
        yield CheckResult("not_worse", SKIPPED, f"{model} is the baseline.", model, metric)
    elif rows.empty:
        reason = f"{model} could not be compared with {baseline}: one of them has no results."
        yield CheckResult("not_worse", FAILED, reason, model, metric)
    elif margin is not None:
        judged = rows[(rows.segment == EVERYONE) | (rows.verdict == WORSE)]
        yield from (_within_margin(row, margin, inputs) for row in judged.itertuples())
    elif (rows.verdict != WORSE).all():
        scope = ", overall or in any segment" * in_segments
        reason = f"{model} is not clearly worse than {baseline} on {metric}{scope}."
        yield CheckResult("not_worse", PASSED, reason, model, metric, value=rows.difference.iloc[0])
    else:
        for row in rows_with(rows, verdict=WORSE).itertuples():
            reason = f"{model} is worse than {baseline} on {_difference_text(row)}."
            facts = model, metric, POOLED, row.segment, row.difference
            yield CheckResult("not_worse", FAILED, reason, *facts)


def _within_margin(row: Any, given: float | str, inputs: GateInputs) -> CheckResult:
    """Pass if the interval rules out a greater loss. A percentage is of the baseline's value."""
    theirs = ranked_models(inputs.metrics, row.metric, row.segment, inputs.spec.own).value
    if isinstance(given, str):
        margin = float(given[:-1]) / 100 * abs(theirs[row.baseline])
    else:
        margin = given
    worst = -row.low if sign_of(row.metric, inputs.spec.own) > 0 else row.high
    holds = worst <= margin and row.distinct_users >= FEWEST_USERS
    reason = (
        f"A loss of over {number(margin)} to {row.baseline} is {'' if holds else 'not '}ruled out "
        f"for {row.model} on {_difference_text(row)}, with {row.distinct_users:,} users."
    )
    facts = row.model, row.metric, POOLED, row.segment, row.difference, margin
    return CheckResult("not_worse", status_of(holds), reason, *facts)


def _difference_text(row: Any) -> str:
    interval = f" ({interval_text(row.low, row.high)})"
    size = number(row.difference, True) + interval * bool(np.isfinite(row.low))
    return f"{row.metric}{_where(row.segment)}: {size}"


def _no_drop(model: str, gates: Gates, inputs: GateInputs) -> NoDrop | None:
    """Set up the gate for one model, or give None if the model has no value."""
    metric, alarms = inputs.spec.metric, gates.false_alarms / len(inputs.watched)
    rows = rows_with(inputs.metrics, model=model, metric=metric, layout=TOP, segment=EVERYONE)
    if rows.empty:
        return None
    values = inputs.values.get(model, {})
    past = inputs.histories.get(model, ModelHistory(rows[:0].assign(run="")))
    quiet = inputs.evidence.quiet if inputs.evidence else []
    dated, own = inputs.spec.dated, inputs.spec.own
    return NoDrop(model, metric, rows, values, past, dated, alarms, quiet, own)


def _where(segment: str) -> str:
    return "" if segment == EVERYONE else f" where {segment}"
