"""The headline is a study's verdict as data: the best model, its lead, weak points and cost."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.special import stdtrit

from recsys.ingest.tables.subject import LogSubject
from recsys.metrics.measure import EVERYONE
from recsys.metrics.registry import OwnDeclarations
from recsys.ranking.lists import TOP
from recsys.statistics.comparisons import BETTER, ENOUGH_DATES, UNCLEAR, WORSE, holm, sign_of
from recsys.statistics.intervals import ALPHA, POWER, critical_t
from recsys.statistics.paired import FEWEST_DATES
from recsys.statistics.results import ComparisonSpec, ResultTables, ranked_models
from recsys.statistics.segments import COLD, WARM, Segments
from recsys.statistics.summary import POOLED
from recsys.statistics.tails import Concentration
from recsys.surfaces import DEFAULT_SURFACE, SurfaceName

WeakPointKind = Literal["segment", "items", "beyond"]
MUCH_FALLBACK = 0.5
"""From this share of lists in the fallback order, the answer says so."""
MUCH_FILLED = 0.75
"""It also says so from this share of places, which is higher as the last places count least."""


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


class Difference(BaseModel, frozen=True):
    """One model differs from another by this much on the deciding metric, in one segment."""

    model: str
    baseline: str
    """This is the other model, which need not be the study's baseline."""
    segment: str
    difference: float
    relative: float | None
    """The difference is this share of the other model's value, unless that value is 0."""
    low: float | None
    high: float | None
    p_value: float
    verdict: str
    wins: int
    ties: int
    losses: int
    distinct_users: int
    these_dates_only: bool


class Headline(BaseModel, frozen=True):
    """These facts make a run's answer. The manifest stores them under their names."""

    outcome: Literal["winner", "tie", "alone", "none"]
    """`alone`: there is one model. `none`: no model has a value for the metric."""
    metric: str
    baseline: str
    dated: bool
    """The contexts are dates, and not folds."""
    contexts: int
    surface: SurfaceName = DEFAULT_SURFACE
    lower_is_better: bool = False
    segments: Segments = Segments()
    subject: LogSubject = LogSubject()
    window: str | None = None
    requests: int = 0
    """The leader's mean is over this many requests."""
    leader: str | None = None
    """This model has the best mean, `value`. It is the winner only if the outcome says so."""
    value: float | None = None
    tied: list[str] = []
    """The leader does not clearly beat these models."""
    meanwhile: str | None = None
    """In a tie, this is the model to use until the tie is settled."""
    more_dates: int | None = None
    """About this many more dates would settle the tie, if up to `MOST_DATES` would."""
    runner_up: Difference | None = None
    against_baseline: Difference | None = None
    """This is None if the baseline leads or has no results."""
    in_kind: dict[str, tuple[float, float, Difference]] = {}
    """Each plain metric that differs has the leader's mean, the baseline's, and their test."""
    baseline_failed: bool = False
    best_unpersonalised: str | None = None
    against_unpersonalised: Difference | None = None
    warm_leader: str | None = None
    warm_value: float | None = None
    """The leader has this mean among users with a history."""
    warm: Difference | None = None
    """Among users with a history, the leader is set against the best of the other models."""
    cold: Difference | None = None
    """Among users with no history, the leader is set against the best of the other models."""
    weak_points: list[WeakPoint] = []
    places: int = 0
    """A weak point was looked for in this many tests."""
    losses: list[Difference] = []
    """In these segments, a model is clearly worse than a model that it beats overall."""
    these_dates_only: list[str] = []
    """These models differ clearly from the baseline, but on these dates only."""
    wins_these_dates_only: bool = False
    seconds: dict[str, float] = {}
    """Each model takes this long to fit and recommend in a context."""
    fallback: dict[str, float] = {}
    """This share of each model's lists is the fallback order, over all contexts."""
    filled: dict[str, float] = {}
    """The fallback order filled this share of the places in each model's top lists."""
    flattered: list[str] = []
    """These models follow the positions in which items were shown, or have a member that does."""
    concentrated: list[Concentration] = []
    """A few users make most of each of these sums."""
    new_to_session: dict[str, float] = {}
    """Each model has this `recall_new_to_session`, best first, if the run measures it."""
    request_seconds: float | None = None
    """The leader takes this long for one list alone, at the median."""
    on_ndcg: "Headline | None" = None
    """Where a heavy-tailed metric gives a tie, this is the answer that ndcg gives."""

    @property
    def winner(self) -> str | None:
        return self.leader if self.outcome == "winner" else None

    @property
    def much_fallback(self) -> dict[str, float]:
        return {model: share for model, share in self.fallback.items() if share >= MUCH_FALLBACK}

    @property
    def much_filled(self) -> dict[str, float]:
        """These models lead or tie, though they only begin their lists."""
        best = {self.leader, *self.tied} - {*self.much_fallback}
        return {m: share for m, share in self.filled.items() if m in best and share >= MUCH_FILLED}


def headline(tables: ResultTables, spec: ComparisonSpec) -> Headline:
    """Read the answer off the tables. Only the weak points' correction is new."""
    metrics, metric, baseline = tables.metrics, spec.metric, spec.baseline
    board, warm = (ranked_models(metrics, metric, one, spec.own).value for one in (EVERYONE, WARM))
    contexts = max(metrics.context.nunique() - 1, 0)
    asked = {"metric": metric, "baseline": baseline, "dated": spec.dated, "contexts": contexts}
    asked |= {"surface": spec.surface, "segments": spec.segments, "fallback": spec.fallback}
    asked |= {"subject": spec.subject, "window": spec.window}
    asked |= {"filled": spec.filled, "flattered": spec.flattered}
    asked["lower_is_better"] = sign_of(metric, spec.own) < 0
    if board.empty:
        return Headline.model_validate(asked | {"outcome": "none"})
    leader, *others = board.index
    gaps = _Differences(tables, metric, spec.own)
    plain = spec.best_unpersonalised(board.index)
    tied = [rival for rival in others if not gaps.beats(leader, rival)]
    seconds = _seconds(metrics)
    found = {
        "outcome": "tie" if tied else "winner" if others else "alone",
        "leader": leader,
        "value": board[leader],
        "requests": ranked_models(metrics, metric, own=spec.own).users[leader],
        "tied": tied,
        "runner_up": gaps.find(leader, next(iter(others), None)),
        "against_baseline": gaps.find(leader, baseline),
        "in_kind": dict(_in_kind(tables, leader, baseline)),
        "baseline_failed": baseline not in board,
        "best_unpersonalised": plain,
        "against_unpersonalised": gaps.find(leader, plain),
        "warm_leader": next(iter(warm.index), None),
        "warm_value": warm.get(leader),
        "warm": gaps.to_best_other(leader, WARM),
        "cold": gaps.to_best_other(leader, COLD),
        "weak_points": weak_points(tables.weak_point_tests, gaps.value_of, baseline, spec.own),
        "places": len(tables.weak_point_tests),
        "losses": gaps.losses({baseline, plain, *others[:1]}),
        "these_dates_only": [one for one in board.index if gaps.dates_only(one, baseline)],
        "wins_these_dates_only": any(gaps.dates_only(leader, rival) for rival in others),
        "seconds": seconds,
        "request_seconds": ranked_models(metrics, "request_p50_seconds").value.get(leader),
        "concentrated": tables.concentrated,
        "new_to_session": ranked_models(metrics, "recall_new_to_session").value.to_dict(),
    }
    if tied:
        found["meanwhile"] = _meanwhile(leader, tied, baseline, gaps, seconds)
        needed = [_dates_for(gaps.find(leader, one), contexts, len(others)) for one in tied]
        found["more_dates"] = None if None in needed else max(filter(None, needed))
    if tied and tables.ndcg_rivals is not None and len(tables.ndcg_rivals):
        of_ndcg = ResultTables(metrics, tables.comparisons, tables.ndcg_rivals)
        found["on_ndcg"] = headline(of_ndcg, replace(spec, metric="ndcg"))
    return Headline.model_validate(asked | found)


def _in_kind(
    tables: ResultTables, leader: str, baseline: str
) -> Iterator[tuple[str, tuple[float, float, Difference]]]:
    for metric in ("value", "hit_ratio", "auc"):
        gaps = _Differences(tables, metric, ())
        if gap := gaps.find(leader, baseline):
            ours, theirs = (gaps.value_of(one, metric, EVERYONE) for one in (leader, baseline))
            if ours != theirs:
                yield metric, (ours, theirs, gap)


def _meanwhile(
    leader: str, tied: list[str], baseline: str, gaps: "_Differences", seconds: dict[str, float]
) -> str:
    """Choose the baseline until it is beaten, then the leader, unless an equal is far cheaper."""
    if baseline in (leader, *tied):
        return baseline
    half = seconds.get(leader, 0) / 2
    cheap = [one for one in tied if gaps.beats(one, baseline) and seconds.get(one, half) < half]
    return cheap[0] if cheap else leader


def _dates_for(gap: Difference | None, dates: int, rivals: int) -> int | None:
    if gap is None or gap.low is None or gap.high is None:
        return None
    lead = abs(gap.difference)
    near, far = (gap.low, gap.high) if gap.difference > 0 else (gap.high, gap.low)
    # An end of 0 was stretched to agree with the verdict, and would count the correction twice.
    half_width = abs(gap.difference - near) if near else min(lead, abs(far) - lead)
    return more_dates(lead, half_width, dates, rivals)


class _Differences:
    """Both tables of tests are looked up here. Where both hold a pair, `comparisons` stands."""

    def __init__(self, tables: ResultTables, metric: str, own: OwnDeclarations) -> None:
        table = pd.concat([tables.comparisons, tables.rivals])
        table = table[(table.layout == TOP) & (table.metric == metric)]
        table = table.drop_duplicates(["model", "baseline", "segment"]).astype(object)
        known = table.notna() & ~table.isin([np.inf, -np.inf])  # JSON has no infinity.
        rows = table.where(known, None).to_dict("records")
        self._rows = {(row["model"], row["baseline"], row["segment"]): row for row in rows}
        pooled = tables.metrics[tables.metrics.context == POOLED]
        self._metrics, self._metric, self._own = pooled, metric, own

    def find(self, model: str, other: str | None, segment: str = EVERYONE) -> Difference | None:
        if (row := self._rows.get((model, other, segment))) is None:
            return None
        base = abs(self.value_of(row["baseline"], self._metric, segment))
        return Difference(**row, relative=row["difference"] / base if base else None)

    def value_of(self, model: str, metric: str, segment: str) -> float:
        return ranked_models(self._metrics, metric, segment, self._own).value[model]

    def to_best_other(self, model: str, segment: str) -> Difference | None:
        best_first = ranked_models(self._metrics, self._metric, segment, self._own).index
        return self.find(model, next((one for one in best_first if one != model), None), segment)

    def beats(self, model: str, other: str) -> bool:
        """Tell whether `model` is better, and any reverse test is not unclear."""
        return self._verdict(model, other) == BETTER and self._verdict(other, model) != UNCLEAR

    def dates_only(self, model: str, other: str) -> bool:
        row = self._rows.get((model, other, EVERYONE))
        return bool(row and row["verdict"] != UNCLEAR and row["these_dates_only"])

    def losses(self, others: set[str | None]) -> list[Difference]:
        lost = (key for key, row in self._rows.items() if row["verdict"] == WORSE)
        found = (self.find(*key) for key in lost if key[1] in others and self.beats(*key[:2]))
        return [gap for gap in found if gap]

    def _verdict(self, model: str, other: str) -> str | None:
        return self._rows.get((model, other, EVERYONE), {}).get("verdict")


def _seconds(metrics: pd.DataFrame) -> dict[str, float]:
    parts = (ranked_models(metrics, name).value for name in ("fit_seconds", "recommend_seconds"))
    return dict(pd.concat(parts).groupby(level=0, sort=False).sum())


MOST_DATES = 100


def more_dates(lead: float, half_width: float, dates: int, rivals: int) -> int | None:
    """Count the further dates that would settle a tie, or give None if over `MOST_DATES` would.

    `half_width` is how far the lead's interval goes towards 0. The lead keeps its size, and its
    error falls with the root of the number of dates, which is hopeful where the same users come
    back.
    """
    degrees_of_freedom = dates - 1 if dates >= FEWEST_DATES else np.inf
    error = half_width / critical_t(degrees_of_freedom)
    totals = np.arange(max(dates + 1, FEWEST_DATES), dates + MOST_DATES + 1)
    needed = stdtrit(totals - 1, 1 - ALPHA / 2 / rivals) + stdtrit(totals - 1, POWER)
    enough = totals[needed * error * np.sqrt(dates / totals) < lead]
    return int(enough[0]) - dates if len(enough) else None
