"""The gate `no_drop` sets a model against its own earlier dates and its last good version."""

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
from recsys.statistics.matched_pairs import EarlierModel, PairedChange, UserValues
from recsys.statistics.paired import FEWEST_USERS
from recsys.statistics.summary import POOLED
from recsys.text import counted, number

FEWEST_EARLIER = 5
MOST_EARLIER = 28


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
    """A loss that has not been mended is carried from night to night, as contexts slide away."""

    reason: str
    explained: bool
    """This is true if the model was known to have changed."""
    first: float
    """The loss had this size when it was found."""
    left: float
    """This much remains of the `first` loss, after what later versions regained."""
    margin: float
    """The 95% interval of the `first` loss had this half-width."""

    def after(self, gap: PairedChange | None) -> "Loss | None":
        """Give what remains after a version that differs by `gap` from the version before it."""
        if gap is None:
            return self
        left = self.left - gap.gain
        mended = left <= min(np.hypot(self.margin, gap.margin), self.first / 2)
        return None if mended else self.model_copy(update={"left": left})


class GateState(BaseModel, frozen=True):
    """A run's manifest hands this state of one model on to the next run."""

    sound: bool = True
    """Later versions of the model may be set against this run's."""
    against: str | None = None
    """This run was set against the run of this id."""
    loss: Loss | None = None
    failed: bool = False
    accepted: bool = False
    since: str = ""
    """The contexts before this one no longer count as usual, as a drop was accepted."""


@dataclass(frozen=True, eq=False)
class ModelHistory:
    """Earlier runs give these values and states of one model."""

    metrics: pd.DataFrame
    """These are the model's rows for the study's metric, oldest first, with the `run` of each."""
    state: GateState = field(default_factory=GateState)
    passed: EarlierModel | None = None
    """The model last passed the gate in this run."""
    latest: EarlierModel | None = None
    """This is the run before tonight's, if that run left a loss."""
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
        versions, loss = self._against_the_passed_run()
        since = self.past.state.since
        outcomes = [*versions, *self._against_earlier_dates(since)]
        if self.past.ended:
            unjudged = f"{self.model} cannot be set against earlier runs. {self.past.ended}"
            kept = [one for one in outcomes if one in versions or one.status == FAILED]
            outcomes = [self._result(SKIPPED, unjudged), *kept]
        failed = any(one.status == FAILED for one in outcomes)
        if failed and accept:
            outcomes = [replace(o, status=ACCEPTED) if o.status == FAILED else o for o in outcomes]
            return outcomes, GateState(accepted=True, since=self._new_start(bool(loss)))
        untried = any(one.status == SKIPPED for one in versions)
        sound = not loss and not (untried and failed)
        against = self.past.passed and self.past.passed.run
        state = GateState(sound=sound, against=against, loss=loss, failed=failed, since=since)
        return outcomes, state

    def _against_the_passed_run(self) -> tuple[list[CheckResult], Loss | None]:
        passed, latest, loss = self.past.passed, self.past.latest, self.past.state.loss
        gap = self._gap(passed, bool(passed.changes)) if passed else None
        found = self._loss(passed, gap) if passed and gap else None
        if loss:
            reverted = loss.explained and passed and not passed.changes
            regained = self._gap(latest, changed=True) if latest else None
            left = None if reverted else loss.after(regained)
            if left := left or found:
                return [self._result(FAILED, f"{left.reason} That has not been mended.")], left
            return [self._result(PASSED, f"{self.model} has made up for its loss.")], None
        if found:
            return [self._result(FAILED, found.reason, value=-found.left)], found
        if not passed or not passed.changes:
            return [], None
        if gap:
            reason = f"{self._compared(passed, gap)} That is no clear loss."
            return [self._result(PASSED, reason, value=gap.gain)], None
        why = "its values are no longer stored" if passed.shared else "they share no context"
        reason = (
            f"{self.model} cannot be set against the last run that passed, as {why}. "
            f"Since then {', '.join(passed.changes)}."
        )
        return [self._result(SKIPPED, reason)], None

    def _gap(self, earlier: EarlierModel, changed: bool) -> PairedChange | None:
        return earlier.gap(self.values, self.metric, changed, self.own)

    def _loss(self, passed: EarlierModel, gap: PairedChange) -> Loss | None:
        """Give the loss that the gap shows, if any.

        A model with no known change is tested every night, so it gets the stricter level.
        """
        clear = gap.p_value < (ALPHA if passed.changes else min(ALPHA, 2 * self.alarms))
        unproven = bool(passed.changes) and gap.users < FEWEST_USERS
        if gap.gain >= 0 or not (clear or unproven):
            return None
        reason = self._compared(passed, gap) + " So few cannot show that to be chance." * unproven
        size, explained = -gap.gain, bool(passed.changes)
        return Loss(reason=reason, explained=explained, first=size, left=size, margin=gap.margin)

    def _compared(self, passed: EarlierModel, gap: PairedChange) -> str:
        changes = ", ".join(passed.changes) or "something that no run records changed"
        return (
            f"{self.model} went from {self.metric} {number(gap.before)} in run {passed.run} to "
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

    def _new_start(self, new_version: bool) -> str:
        """Find where the accepted level begins: with this version's contexts, or where it fell."""
        since = self.past.state.since
        if new_version:
            since = max(since, self.rows.context[self.rows.context != POOLED].min())
        while self.dated and (failed := [one for one in self._drops(since) if one.failed]):
            since = failed[-1].since
        return since

    def _result(self, status: str, reason: str, value: float = float("nan")) -> CheckResult:
        return CheckResult("no_drop", status, reason, self.model, self.metric, value=value)
