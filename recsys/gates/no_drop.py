"""The gate `no_drop` sets a new date against the usual dates, and a model against its standard."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.special import ndtri, stdtrit

from recsys.gates.outcomes import ACCEPTED, FAILED, PASSED, SKIPPED, CheckResult, status_of
from recsys.metrics.registry import OwnDeclarations
from recsys.statistics.comparisons import sign_of
from recsys.statistics.intervals import ALPHA
from recsys.statistics.matched_pairs import PairedChange, UserValues, gap_between
from recsys.statistics.paired import FEWEST_USERS
from recsys.statistics.summary import POOLED
from recsys.text import counted, number

FEWEST_EARLIER = 5
MOST_EARLIER = 28
LEAST_UNEXPLAINED = 0.01
"""With no known change, a loss must be this share of the model's value."""


@dataclass(frozen=True)
class Drop:
    """A context's value is judged against the `usual` one, and fails beyond the `limit`."""

    context: str
    value: float
    earlier: int
    """The value is judged against this many earlier contexts."""
    usual: float = np.nan
    limit: float = np.nan
    failed: bool = False
    since: str = ""
    """The contexts from the one of this name up to this one have all failed."""


def drops(tonight: pd.DataFrame, history: pd.DataFrame, sign: int, alarms: float) -> list[Drop]:
    """Judge tonight's new contexts. Both tables hold one model's rows for one metric.

    `history` is oldest first, with the `run` of each row. A run that reached tonight's last
    context is an earlier try of the same night: it makes nothing old, so a failure is repeated.
    """
    tonight, history = tonight[tonight.context != POOLED], history[history.context != POOLED]
    earlier_night = history.groupby("run").context.transform("max") < tonight.context.max()
    new = {*tonight.context} - {*history.context[earlier_night]}
    series = pd.concat([history, tonight]) if len(history) else tonight
    series = series.drop_duplicates("context", keep="last")
    return [
        one for one in _in_turn(series.sort_values("context"), sign, alarms) if one.context in new
    ]


def _in_turn(series: pd.DataFrame, sign: int, alarms: float) -> Iterator[Drop]:
    """Judge each context against those before it.

    A context that failed does not count as usual, or a fault that lasts would hide itself.
    The square root evens out the variance of a mean of rare hits, which grows with the mean.
    """
    values = series.value.to_numpy(float)
    level, low, high = (_root(series[name].to_numpy(float)) for name in ("value", "low", "high"))
    noise = np.nan_to_num((high - low) / 2 / ndtri(1 - ALPHA / 2), posinf=0) ** 2
    sound = np.ones(len(series), np.bool_)
    for at, context in enumerate(series.context):
        usual = np.flatnonzero(sound[:at])[-MOST_EARLIER:]
        if len(usual) < FEWEST_EARLIER:
            yield Drop(context, values[at], len(usual))
            continue
        between_dates = max(level[usual].var(ddof=1), noise[usual].mean())
        variance = between_dates * (1 + 1 / len(usual)) + max(noise[at] - noise[usual].mean(), 0)
        edge = level[usual].mean() - sign * stdtrit(len(usual) - 1, 1 - alarms) * variance**0.5
        sound[at] = sign * (level[at] - edge) >= -1e-9
        limit = max(edge * abs(edge), min(values.min(), 0))
        judged = values[usual].mean(), limit, not sound[at], series.context.iloc[usual[-1] + 1]
        yield Drop(context, values[at], len(usual), *judged)


def _root(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values))


class Loss(BaseModel, frozen=True):
    """A model's distance from its standard is carried from run to run, as contexts slide away."""

    left: float = 0
    """The model is this far below its standard. A gain that is not clear yet is negative."""
    margin: float = 0
    """The 95% interval of `left` has this half-width."""
    reason: str = ""
    """The loss fails the gate for this reason. While the loss may be chance, there is none."""
    first: float = 0
    """The loss that failed the gate had this size."""
    before: float = 0
    """This much was carried before the loss that failed the gate."""
    explained: bool = False
    """The model was known to have changed when it failed the gate."""

    @property
    def lasts(self) -> bool:
        """A failure lasts until half of it is regained, and the rest may be chance."""
        return bool(self.reason) and self.left - self.before > min(self.margin, self.first / 2)


class GateState(BaseModel, frozen=True):
    """A run's manifest hands this state of one model on to the next run."""

    sound: bool = True
    """This run is the model's new standard."""
    against: str | None = None
    """The run of this id was the standard until then."""
    loss: Loss | None = None
    failed: bool = False
    accepted: bool = False
    since: str = ""
    """The contexts before this one no longer count as usual, as a drop was accepted."""


@dataclass(frozen=True, eq=False)
class EarlierModel:
    """The model of the same label had these values in an earlier run."""

    run: str
    changes: list[str]
    """These things are known to have changed in the model since."""
    values: UserValues
    """These are the stored values of the requests that tonight's run has too."""
    state: GateState = field(default_factory=GateState)


@dataclass(frozen=True, eq=False)
class ModelHistory:
    """Earlier runs give these values and states of one model."""

    metrics: pd.DataFrame
    """These are the model's rows for the study's metric, oldest first, with the `run` of each."""
    previous: EarlierModel | None = None
    standard: EarlierModel | None = None
    """This is the `previous` run too, unless that one carries a loss."""
    since: str = ""
    """The contexts before this one no longer count as usual."""
    ended: str = ""
    """This sentence says why earlier runs of the source cannot be compared with tonight's."""


@dataclass(frozen=True, eq=False)
class NoDrop:
    """This object checks the gate for one model on one night."""

    model: str
    metric: str
    rows: pd.DataFrame
    """These are tonight's rows, in the columns of `ModelHistory.metrics`."""
    values: UserValues
    past: ModelHistory
    dated: bool
    alarms: float
    """The gate may fail on this share of the model's ordinary dates."""
    quiet: Collection[str] = ()
    """These contexts have too few users to be judged."""
    own: OwnDeclarations = ()

    def check(self, accept: bool = False) -> tuple[list[CheckResult], GateState]:
        previous, since = self.past.previous, self.past.since
        outcomes, loss = self._against_the_standard(previous) if previous else ([], None)
        dates = self._against_earlier_dates(since)
        if self.past.ended:
            unjudged = f"{self.model} cannot be set against earlier runs. {self.past.ended}"
            dates = [self._result(SKIPPED, unjudged), *(o for o in dates if o.status == FAILED)]
        outcomes += dates
        failed = any(one.status == FAILED for one in outcomes)
        if failed and accept:
            outcomes = [replace(o, status=ACCEPTED) if o.status == FAILED else o for o in outcomes]
            return outcomes, GateState(accepted=True, since=self._new_start(loss))
        against = previous and (previous.state.against if previous.state.loss else previous.run)
        state = GateState(sound=not loss, against=against, loss=loss, failed=failed, since=since)
        return outcomes, state

    def _against_the_standard(
        self, previous: EarlierModel
    ) -> tuple[list[CheckResult], Loss | None]:
        """Give the check's row, and the loss to carry. With no loss, tonight is the standard."""
        standard, carried = self.past.standard, previous.state.loss or Loss()
        had_failed = carried.reason
        if carried.explained and standard and not standard.changes:  # The change was undone.
            previous, carried = standard, Loss()
        step = gap_between(self.values, previous.values, self.metric, self.own)
        loss = self._summed(carried, step)
        if loss.lasts:
            return [self._result(FAILED, f"{loss.reason} That has not been mended.")], loss
        loss = Loss(left=loss.left, margin=loss.margin)
        if step and step.gain < 0 and (failure := self._failure(previous, step, loss)):
            return [self._result(FAILED, failure.reason, -failure.first)], failure
        if had_failed:
            rows = [self._result(PASSED, f"{self.model} has made up for its loss.")]
        else:
            rows = [*self._without_failure(previous, step, loss)]
        # A gain by luck would be too high a standard, so it must be clear while it can be tested.
        needed = loss.margin if standard and standard.values else 0
        return rows, None if -loss.left >= needed else loss

    def _summed(self, carried: Loss, step: PairedChange | None) -> Loss:
        """Add tonight's step to the loss, or measure the whole anew where that is more precise."""
        if step and not step.gain:
            return carried
        left, margin = carried.left, carried.margin
        if step:
            left, margin = left - step.gain, float(np.hypot(margin, step.margin))
        if carried.left and (standard := self.past.standard):
            whole = gap_between(self.values, standard.values, self.metric, self.own)
            if whole and whole.users >= FEWEST_USERS and whole.margin <= margin:
                left, margin = -whole.gain, whole.margin
        return carried.model_copy(update={"left": left, "margin": margin})

    def _failure(self, previous: EarlierModel, step: PairedChange, loss: Loss) -> Loss | None:
        """Give the loss with its reason, if tonight's step or the sum of the steps is clear.

        A model with no known change is tested every night, so it gets the stricter level. Its loss
        must also matter, as late rows can lower every value by a hair, which is always clear.
        """
        changed, reason = bool(previous.changes), self._compared(previous, step)
        strictness = 1 if changed else max(ndtri(self.alarms) / ndtri(ALPHA / 2), 1)
        least = 0 if changed else LEAST_UNEXPLAINED * abs(step.before)
        if changed and step.users < FEWEST_USERS:
            size, reason = -step.gain, f"{reason} So few cannot show that to be chance."
        elif -step.gain > max(strictness * step.margin, least):
            size = -step.gain
        elif loss.left > max(strictness * loss.margin, least):
            size, reason = loss.left, f"{reason} {_in_all(previous, loss)}, which is a clear loss."
        else:
            return None
        found = {"reason": reason, "first": size, "before": loss.left - size, "explained": changed}
        return loss.model_copy(update=found)

    def _without_failure(
        self, previous: EarlierModel, step: PairedChange | None, loss: Loss
    ) -> Iterator[CheckResult]:
        if step and (step.gain or previous.changes):
            summed = f" {_in_all(previous, loss)}." * bool(previous.state.loss and loss.left > 0)
            reason = f"{self._compared(previous, step)}{summed} That is no clear loss."
            yield self._result(PASSED, reason, step.gain)
        elif previous.changes:
            reason = (
                f"{self.model} cannot be set against run {previous.run}, as they share no request "
                f"that is still stored. Since then {', '.join(previous.changes)}."
            )
            yield self._result(SKIPPED, reason)

    def _compared(self, earlier: EarlierModel, gap: PairedChange) -> str:
        changes = ", ".join(earlier.changes) or "the data or something that no run records changed"
        return (
            f"{self.model} went from {self.metric} {number(gap.before)} in run {earlier.run} to "
            f"{number(gap.after)}, for the same {gap.users:,} users in "
            f"{counted(gap.contexts, 'context')}. Since that run {changes}."
        )

    def _against_earlier_dates(self, since: str) -> list[CheckResult]:
        if not self.dated:
            return [self._result(SKIPPED, "This split has no dates to compare.")]
        if not (judged := self._drops(since)):
            reason = f"{self.model} has no new date with enough users to judge."
            return [self._result(SKIPPED, reason)]
        enough = [one for one in judged if one.earlier >= FEWEST_EARLIER]
        return [*map(self._of_date, enough or judged[-1:])]

    def _drops(self, since: str) -> list[Drop]:
        dates = self.rows[self.rows.context != POOLED]
        start = since if since <= dates.context.max() else ""
        tonight, history = (
            rows[(rows.context >= start) & ~rows.context.isin(self.quiet)]
            for rows in (dates, self.past.metrics)
        )
        sign = sign_of(self.metric, self.own)
        return drops(tonight, history, sign, self.alarms) if len(tonight) else []

    def _of_date(self, drop: Drop) -> CheckResult:
        reason = f"{self.model} has {self.metric} {number(drop.value)} at {drop.context}"
        if drop.earlier < FEWEST_EARLIER:
            status = SKIPPED
            reason += f". It takes {FEWEST_EARLIER} earlier dates to judge that."
        else:
            status = status_of(not drop.failed)
            reason += (
                f", against {number(drop.usual)} at {drop.earlier} earlier dates. "
                f"The usual variation reaches {number(drop.limit)}."
            )
        outcome = self._result(status, reason, drop.value)
        return replace(outcome, context=drop.context, limit=drop.limit)

    def _new_start(self, loss: Loss | None) -> str:
        """Find where the accepted level begins: with this version's contexts, or where it fell."""
        since = self.past.since
        if loss and loss.reason:
            since = max(since, self.rows.context[self.rows.context != POOLED].min())
        while self.dated and (failed := [one for one in self._drops(since) if one.failed]):
            since = failed[-1].since
        return since

    def _result(self, status: str, reason: str, value: float = float("nan")) -> CheckResult:
        return CheckResult("no_drop", status, reason, self.model, self.metric, value=value)


def _in_all(previous: EarlierModel, loss: Loss) -> str:
    return f"In all it has lost {number(loss.left)} since run {previous.state.against}"
