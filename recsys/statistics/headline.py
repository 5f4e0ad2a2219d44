"""The answer of a study: which model is best, by how much, how sure, where it loses, its cost."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from recsys.metrics.measure import EVERYONE
from recsys.metrics.registry import Own
from recsys.ranking.layouts import TOP
from recsys.statistics.comparisons import BETTER, UNCLEAR, WORSE, sign_of
from recsys.statistics.judge import Question, Verdicts, standings
from recsys.statistics.segments import COLD, WARM, Segments
from recsys.statistics.summary import POOLED
from recsys.statistics.tails import Concentration
from recsys.statistics.ties import more_dates
from recsys.statistics.weak_points import WeakPoint, weak_points
from recsys.surfaces import DEFAULT_SURFACE, SurfaceName, surface_named
from recsys.surfaces.surface import Wording


class Gap(BaseModel, frozen=True):
    """A row of a table of comparisons, on the deciding metric."""

    model: str
    baseline: str
    segment: str
    difference: float
    relative: float | None
    """The difference as a share of the other model's value, unless that is 0."""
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
    outcome: Literal["winner", "tie", "alone", "none"]
    """`alone`: there is one model. `none`: no model has a value for the metric."""
    metric: str
    baseline: str
    dated: bool
    contexts: int
    surface: SurfaceName = DEFAULT_SURFACE
    lower_is_better: bool = False
    segments: Segments = Segments()
    requests: int = 0
    """How many lists the leader's mean is over."""
    leader: str | None = None
    """The model with the best mean. It is the winner only if the outcome says so."""
    value: float | None = None
    tied: list[str] = []
    """The models that the leader does not clearly beat."""
    meanwhile: str | None = None
    """In a tie, the model to use until it is settled."""
    more_dates: int | None = None
    """About how many would settle the tie, if a number within reach would."""
    runner_up: Gap | None = None
    against_baseline: Gap | None = None
    """Empty if the baseline leads or has no results."""
    baseline_failed: bool = False
    best_unpersonalised: str | None = None
    against_unpersonalised: Gap | None = None
    warm_leader: str | None = None
    warm_value: float | None = None
    """The leader's value among users with a history."""
    warm: Gap | None = None
    """Among them, the leader against the best of the others."""
    cold: Gap | None = None
    """The same among those with no history."""
    weak_points: list[WeakPoint] = []
    places: int = 0
    """In how many comparisons a weak point was looked for."""
    losses: list[Gap] = []
    """Segments in which a model is clearly worse than one that it beats overall."""
    these_dates_only: list[str] = []
    """The models whose clear difference from the baseline holds for these dates only."""
    wins_these_dates_only: bool = False
    seconds: dict[str, float] = {}
    """What each model takes to fit and recommend in a context."""
    concentrated: list[Concentration] = []
    """The sums of which a few users make most."""
    new_to_session: dict[str, float] = {}
    """Each model's `recall_new_to_session`, best first, where the run has it."""

    request_seconds: float | None = None
    """What the leader takes for one list alone, at the median."""

    @property
    def words(self) -> Wording:
        return surface_named(self.surface).wording

    @property
    def winner(self) -> str | None:
        return self.leader if self.outcome == "winner" else None


def headline(verdicts: Verdicts, question: Question) -> Headline:
    metrics, metric, baseline = verdicts.metrics, question.metric, question.baseline
    board, warm = (standings(metrics, metric, one, question.own).value for one in (EVERYONE, WARM))
    contexts = max(metrics.context.nunique() - 1, 0)
    asked = {"metric": metric, "baseline": baseline, "dated": question.dated, "contexts": contexts}
    asked |= {"surface": question.surface, "segments": question.segments}
    asked["lower_is_better"] = sign_of(metric, question.own) < 0
    if board.empty:
        return Headline.model_validate(asked | {"outcome": "none"})
    leader, *others = board.index
    gaps = _Gaps(verdicts, metric, question.own)
    plain = question.best_unpersonalised(board.index)
    tied = [rival for rival in others if not gaps.beats(leader, rival)]
    seconds = _seconds(metrics)
    found = {
        "outcome": "tie" if tied else "winner" if others else "alone",
        "leader": leader,
        "value": board[leader],
        "requests": standings(metrics, metric, own=question.own).users[leader],
        "tied": tied,
        "runner_up": gaps.find(leader, next(iter(others), None)),
        "against_baseline": gaps.find(leader, baseline),
        "baseline_failed": baseline not in board,
        "best_unpersonalised": plain,
        "against_unpersonalised": gaps.find(leader, plain),
        "warm_leader": next(iter(warm.index), None),
        "warm_value": warm.get(leader),
        "warm": gaps.to_best_other(leader, WARM),
        "cold": gaps.to_best_other(leader, COLD),
        "weak_points": weak_points(verdicts.places, gaps.value_of, baseline, question.own),
        "places": len(verdicts.places),
        "losses": gaps.losses({baseline, plain, *others[:1]}),
        "these_dates_only": [one for one in board.index if gaps.dates_only(one, baseline)],
        "wins_these_dates_only": any(gaps.dates_only(leader, rival) for rival in others),
        "seconds": seconds,
        "request_seconds": standings(metrics, "request_p50_seconds").value.get(leader),
        "concentrated": verdicts.concentrated,
        "new_to_session": standings(metrics, "recall_new_to_session").value.to_dict(),
    }
    if tied:
        found["meanwhile"] = _meanwhile(leader, tied, baseline, gaps, seconds)
        needed = [_dates_for(gaps.find(leader, one), contexts, len(others)) for one in tied]
        found["more_dates"] = None if None in needed else max(filter(None, needed))
    return Headline.model_validate(asked | found)


def _meanwhile(
    leader: str, tied: list[str], baseline: str, gaps: "_Gaps", seconds: dict[str, float]
) -> str:
    """The baseline until it is beaten. Then the leader, unless an equal is far cheaper."""
    if baseline in (leader, *tied):
        return baseline
    half = seconds.get(leader, 0) / 2
    cheap = [one for one in tied if gaps.beats(one, baseline) and seconds.get(one, half) < half]
    return cheap[0] if cheap else leader


def _dates_for(gap: Gap | None, dates: int, rivals: int) -> int | None:
    if gap is None or (end := gap.low if gap.difference > 0 else gap.high) is None:
        return None
    return more_dates(abs(gap.difference), abs(gap.difference - end), dates, rivals)


class _Gaps:
    """Both tables of comparisons. Where both hold a pair, the one against the baseline stands."""

    def __init__(self, verdicts: Verdicts, metric: str, own: Own) -> None:
        table = pd.concat([verdicts.comparisons, verdicts.rivals])
        table = table[(table.layout == TOP) & (table.metric == metric)]
        table = table.drop_duplicates(["model", "baseline", "segment"]).astype(object)
        known = table.notna() & ~table.isin([np.inf, -np.inf])  # JSON has no infinity.
        rows = table.where(known, None).to_dict("records")
        self._rows = {(row["model"], row["baseline"], row["segment"]): row for row in rows}
        pooled = verdicts.metrics[verdicts.metrics.context == POOLED]
        self._metrics, self._metric, self._own = pooled, metric, own

    def find(self, model: str, other: str | None, segment: str = EVERYONE) -> Gap | None:
        if (row := self._rows.get((model, other, segment))) is None:
            return None
        base = abs(self.value_of(row["baseline"], self._metric, segment))
        return Gap(**row, relative=row["difference"] / base if base else None)

    def value_of(self, model: str, metric: str, segment: str) -> float:
        return standings(self._metrics, metric, segment, self._own).value[model]

    def to_best_other(self, model: str, segment: str) -> Gap | None:
        best_first = standings(self._metrics, self._metric, segment, self._own).index
        return self.find(model, next((one for one in best_first if one != model), None), segment)

    def beats(self, model: str, other: str) -> bool:
        """A leading baseline must also have the other model called worse in the main table."""
        forth, back = self._verdict(model, other), self._verdict(other, model)
        return forth == BETTER and back != UNCLEAR

    def dates_only(self, model: str, other: str) -> bool:
        row = self._rows.get((model, other, EVERYONE))
        return bool(row and row["verdict"] != UNCLEAR and row["these_dates_only"])

    def losses(self, others: set[str | None]) -> list[Gap]:
        lost = (key for key, row in self._rows.items() if row["verdict"] == WORSE)
        found = (self.find(*key) for key in lost if key[1] in others and self.beats(*key[:2]))
        return [gap for gap in found if gap]

    def _verdict(self, model: str, other: str) -> str | None:
        return self._rows.get((model, other, EVERYONE), {}).get("verdict")


def _seconds(metrics: pd.DataFrame) -> dict[str, float]:
    parts = (standings(metrics, name).value for name in ("fit_seconds", "recommend_seconds"))
    return dict(pd.concat(parts).groupby(level=0, sort=False).sum())
