"""An A/B test asks whether people did more under one variant than under the control.

An `Experiment` finds who counts, and what each of them did from their first exposure on. Its `look`
gives the `Readout` of any night. The statistics are in `sequential.py`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.frames import to_pandas
from recsys.ingest.columns.matching import no_match
from recsys.ingest.lists.exposures import Exposures
from recsys.log import DAY, NEVER, Log
from recsys.online.options import MOST_VARIANTS, Production
from recsys.online.sequential import adjusted, boundary, cap_of, capped, difference, split_p_value
from recsys.periods import Span, instant
from recsys.statistics.comparisons import BETTER, UNCLEAR, WORSE

INVALID = "invalid"
FEWEST_IN_VARIANT, MOST_MIXED, SPLIT_ALPHA = 30, 0.01, 0.001
DAYS_BEFORE = 56
COLUMNS = ["variant", "outcome", "users", "mean", "control_mean", "difference", "low", "high"]
_CAPPED = ("likes", "value")


def summed_outcomes(log: Log) -> list[str]:
    """Name the outcomes that are sums of a user's likes. A score is no amount, and has no sum."""
    return ["likes", "value"] if log.events.has("value") and not log.graded else ["likes"]


def totals_between(log: Log, since: np.ndarray, end: int) -> dict[str, np.ndarray]:
    """Sum each user's likes and their value, from the user's own time in `since` up to `end`.

    The returns before `end` are taken off. `since` and each total have the shape
    (users of the log,).
    """
    events = log.events.between(min(int(since.min()), end), end).net(end)
    counted = events.like & events.target & ~events.undated & (events.time >= since[events.user])
    weights = {"likes": counted, "value": counted * events.value}
    return {one: np.bincount(events.user, weights[one], len(since)) for one in summed_outcomes(log)}


def totals_before(log: Log, end: int) -> dict[str, np.ndarray]:
    """Give the totals by which a test that begins at `end` is adjusted."""
    start = Span(hours=24 * DAYS_BEFORE).shift(end, log.timezone, -1)
    return totals_between(log, np.full(len(log.users), start), end)


@dataclass(frozen=True)
class UnevenSplit:
    """The variants' numbers of users do not fit the planned shares."""

    week: int
    """The users are the newcomers of this week of the test, from 1. With 0, they are everyone."""
    users: dict[str, int]
    p_value: float


@dataclass(eq=False)
class Readout:
    """A readout is all that one look at an A/B test finds."""

    done: float
    """This share of the planned time has passed."""
    users: dict[str, int]
    """Each variant has this many users who count. The control is first."""
    mixed: int
    """This many users met two variants, and are left out."""
    guest_rows: int
    uneven: UnevenSplit | None
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The table has the `COLUMNS` and a `verdict`, for each outcome of each other variant."""
    caps: dict[str, tuple[float, dict[str, float]]] = field(default_factory=dict)
    """Each capped outcome has its cap, and each variant's mean without it."""

    @property
    def mixed_share(self) -> float:
        return self.mixed / max(self.mixed + sum(self.users.values()), 1)

    @property
    def broken(self) -> bool:
        """This is true if the assignment cannot be trusted, so that no variant gets a verdict."""
        return self.mixed_share > MOST_MIXED or self.uneven is not None


class Experiment:
    """An experiment joins production's exposures to the log, up to the log's `last_event`.

    The arrays of this class that are by user follow `Exposures.user_ids`. With no `start` in the
    plan, the test covers no time, and nobody counts.
    """

    def __init__(self, exposures: Exposures, log: Log, plan: Production, last_event: int) -> None:
        self.exposures, self.log, self.plan = exposures, log, plan
        self.start = NEVER if plan.start is None else instant(plan.start, log.timezone)
        self.planned_end = self.night(plan.days) if plan.start else NEVER
        self.end = max(min(self.planned_end, last_event + 1), self.start)
        rows = exposures.rows
        self.known, self._guest_times = rows[rows.user >= 0], rows.time[rows.user < 0]
        self.rows = self.known[(self.known.time >= self.start) & (self.known.time < self.end)]
        self.control = plan.control_of(self.known.variant)
        self.variants = self._variants()
        """The control is first."""
        self.first, self.arm, self.crossed = self._assignments()
        """Each user has the time and the variant (a position in `variants`) of their first row,
        and the time of their first row in another variant. A time may be `NEVER`."""

    @property
    def outcomes(self) -> list[str]:
        clicks = ["click_rate"] if "clicked" in self.rows else []
        return [*summed_outcomes(self.log), "converted", *clicks]

    def night(self, day: int) -> int:
        """Give the instant at which this day of the test ends."""
        return Span(hours=24).shift(self.start, self.log.timezone, day)

    def _variants(self) -> list[str]:
        name, shares, experiments = (
            self.exposures.name,
            self.plan.shares,
            self.exposures.experiments,
        )
        if self.plan.start and len(experiments) > 1:
            raise InputError(
                f'{name} has rows of several experiments, such as "{experiments[0]}" and '
                f'"{experiments[1]}". Export those of one or, if the column means something else, '
                'set production.columns.experiment to "none".'
            )
        met = sorted((self.rows if len(self.rows) else self.known).variant.unique())
        if self.start < self.end and not (self.rows.variant == self.control).any():
            raise InputError(
                f'{name}: the control, "{self.control}", has no rows in the days of the test. '
                "Check production.start and production.control."
            )
        if len(met) > MOST_VARIANTS:
            raise InputError(
                f"{name} has over {MOST_VARIANTS} variants. Name the right column in "
                'production.columns.variant, or set it to "none".'
            )
        if shares and (lacking := [one for one in (self.control, *met) if one not in shares]):
            raise InputError(
                f'production.shares has no share for "{lacking[0]}", a variant of {name}. Give '
                "each variant the share that was planned for it."
            )
        variants = list(dict.fromkeys([self.control, *sorted({*met, *shares})]))
        named = sorted({*variants, *self.known.variant.cat.categories})
        if len(met) > 1 and (unknown := sorted({*self.plan.models} - {*named})):
            cure = nearest(unknown[0], named)
            raise InputError(f'production.models: {name} has no variant "{unknown[0]}". {cure}')
        return variants

    def _assignments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        user, time = self.rows.user.to_numpy(), self.rows.time.to_numpy()
        arms = self.rows.variant.cat.set_categories(self.variants).cat.codes.to_numpy()
        first, crossed = np.full((2, len(self.exposures.user_ids)), NEVER)
        np.minimum.at(first, user, time)
        arm, earliest = np.zeros(len(first), np.int8), time == first[user]
        arm[user[earliest]] = arms[earliest]
        other = arms != arm[user]
        np.minimum.at(crossed, user[other], time[other])
        return first, arm, crossed

    @cached_property
    def _log_row(self) -> np.ndarray:
        """Each user has their row among the log's users, or -1."""
        ids, known = self.exposures.user_ids, self.log.users.user_id
        rows = pc.index_in(ids, pa.array(known, ids.type)).fill_null(-1).to_numpy()
        tested = self.first < NEVER
        if tested.any() and (rows[tested] < 0).all():
            problem = no_match("user", to_pandas(ids)[tested].max(), known.max(), "the log")
            raise InputError(f"{self.exposures.name}: {problem}")
        return rows

    @cached_property
    def _since(self) -> np.ndarray:
        """Each user of the log counts from this time on. A last place takes those not in it."""
        since = np.full(len(self.log.users) + 1, NEVER)
        since[self._log_row] = self.first
        return since[:-1]

    @cached_property
    def _before(self) -> dict[str, np.ndarray]:
        """A variant may have changed people before `start`, so the days end at its first row."""
        tried = self.known.time.to_numpy()[self.known.variant != self.control]
        return totals_before(self.log, int(tried.min(initial=min(self.start, self.end))))

    def look(self, end: int, outcomes: Sequence[str]) -> Readout:
        """Read the test as it stood just before `end`."""
        arrived = self.first < end
        users = np.flatnonzero(arrived & (self.crossed >= end))
        arm = self.arm[users]
        readout = Readout(
            done=(end - self.start) / max(self.planned_end - self.start, 1),
            users=self._by_variant(self._count(arm)),
            mixed=int(arrived.sum()) - len(users),
            guest_rows=int(self._guest_times.between(self.start, end - 1).sum()),
            uneven=next(self._uneven_splits(users), None),
        )
        totals, rows = totals_between(self.log, self._since, end), []
        for outcome in outcomes:
            values, per, before = self._values(outcome, totals, users, end)
            if outcome in _CAPPED:
                readout.caps[outcome] = cap_of(values), self._by_variant(self._means(values, arm))
                values, before = np.minimum(values, readout.caps[outcome][0]), capped(before)
            means = self._means(values, arm, per)
            for number, variant in enumerate(self.variants[1:], 1):
                pair = (arm == 0) | (arm == number)
                gap, error = difference(
                    adjusted(values[pair], before[pair]), arm[pair] == number, per[pair]
                )
                half = float(error) * boundary(readout.done, len(self.variants) - 1)
                found = readout.users[variant], means[number], means[0], float(gap)
                rows.append((variant, outcome, *found, gap - half, gap + half))
        readout.table = _with_verdicts(pd.DataFrame(rows, columns=COLUMNS), readout, self.control)
        return readout

    def _values(
        self, outcome: str, totals: dict[str, np.ndarray], users: np.ndarray, end: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give these users' outcomes, what they are divided by, and those from before the test."""
        if outcome == "click_rate":
            rows = self.rows[self.rows.time < end]
            clicked, listed = (
                np.bincount(rows.user, rows[name], len(self.first))[users]
                for name in ("clicked", "listed")
            )
            return clicked, listed, np.zeros(len(users))
        name, rows = "value" if outcome == "value" else "likes", self._log_row[users]
        earlier = self._before if len(users) else totals
        during, before = (np.append(one[name], 0.0)[rows] for one in (totals, earlier))
        if outcome == "converted":
            during, before = np.sign(during), np.sign(before)
        return during, np.ones(len(users)), before

    def _uneven_splits(self, users: np.ndarray) -> Iterator[UnevenSplit]:
        """Check all the users, and then each week's newcomers, among whom a ramp shows."""
        shares = np.array([self.plan.shares.get(one, 1.0) for one in self.variants])
        arm, week = self.arm[users], (self.first[users] - self.start) // (7 * DAY) + 1
        for number in range(week.max(initial=-1) + 1):
            counts = self._count(arm[week == number] if number else arm)
            if counts.any() and (p_value := split_p_value(counts, shares)) < SPLIT_ALPHA:
                yield UnevenSplit(number, self._by_variant(counts), p_value)

    def _count(self, arm: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(arm, weights, len(self.variants))

    def _means(
        self, values: np.ndarray, arm: np.ndarray, per: np.ndarray | None = None
    ) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return self._count(arm, values) / self._count(arm, per)

    def _by_variant(self, values: np.ndarray) -> dict:
        return dict(zip(self.variants, values.tolist(), strict=True))

    def nights(self, outcome: str) -> pd.DataFrame:
        """Give what each night's look found for one outcome, with the `day` of the test."""
        days = (day for day in range(1, self.plan.days + 1) if self.night(day - 1) < self.end)
        return pd.concat(
            self.look(min(self.night(day), self.end), [outcome]).table.assign(day=day)
            for day in days
        )


def _with_verdicts(table: pd.DataFrame, readout: Readout, control: str) -> pd.DataFrame:
    too_early = np.minimum(table.users, readout.users[control]) < FEWEST_IN_VARIANT
    cases = [too_early | readout.broken, table.low > 0, table.high < 0]
    table["verdict"] = np.select(cases, [INVALID, BETTER, WORSE], UNCLEAR)
    return table.sort_values("variant", kind="stable", ignore_index=True)
