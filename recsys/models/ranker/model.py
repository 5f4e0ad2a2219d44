"""The ranker trains its classifier on validation windows, and then scores the candidates."""

from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from recsys.compute.kernel import timed
from recsys.compute.threads import one_blas_thread, side_by_side
from recsys.models.model import Candidates, Model, Search
from recsys.models.ranker.candidates import CandidateGenerator, ExpectedGain, Signal, signals_for
from recsys.models.ranker.classifier import Classifier, examples_of
from recsys.models.ranker.features import Features
from recsys.models.ranker.new_items import in_order_of
from recsys.models.ranker.validation_windows import (
    MOST_VALIDATION_EVENTS,
    at_last_training,
    time_scale,
    validation_windows,
)
from recsys.models.scorers import SameForEveryone
from recsys.models.user_features import UserFeatures, user_features
from recsys.periods import Period
from recsys.ranking.scorer import BlockScores, RequestBlock, Scorer
from recsys.splits.context import BY_GAIN, Context
from recsys.store.keys import memory_digest
from recsys.surfaces import surface_named
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

MOST_REQUESTS, MOST_MISSES, LEAST_HITS = 6_000, 40_000, 50
MORE_IN_WINDOW = 2
"""A request has fewer hits to learn from than a user's whole window."""
HITS_PER_TREE_WEIGHT = 5_000
"""Off the home page the trees pull ahead of the regression as the hits grow past this."""
MOST_WINDOWS = 4
_LEAST_CHANCE = 1e-9
Aim = Literal["ndcg", "value", "value_recall", "ndcg_graded"]
_CLASSIFIERS: dict[str, tuple[Classifier | None, float]] = {}
"""This process has trained these in so many seconds, by a digest of all that they learnt from."""


class Ranker(Model):
    """Re-rank the cheap models' candidates with gradient boosting, trained on earlier windows."""

    name: Literal["ranker"] = "ranker"
    aim: Aim | None = Field(None, exclude_if=lambda aim: aim is None)
    """The metric that it ranks for. Empty: the study's."""
    user_features: UserFeatures = "none"
    """What it knows of people: `none`, their attributes (`metadata`) or 5 components (`pca`)."""
    period: Period = "all"
    """Learn from this long before the pivot, such as 90d, or from `all`."""
    windows: int | None = Field(None, ge=1, le=20)
    """How many windows before the pivot to train on. Empty: 4, and fewer in a very long log."""
    candidates: Annotated[int, Field(ge=10, le=1000)] | Candidates = 80  # type: ignore[assignment]
    """How many of the cheap models' best items to re-rank, besides trending and shelf items. Or
    another model's best items."""
    trees: Annotated[int, Search(20, 300, log=True)] = Field(50, ge=1, le=5000)
    """Rounds of boosting."""
    leaves: Annotated[int, Search(4, 64, log=True)] = Field(12, ge=2, le=256)
    """The size of each tree."""
    learning_rate: Annotated[float, Search(0.02, 0.3, log=True)] = Field(0.1, gt=0, le=1)
    """How much each tree adds."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The seed of the samples of requests, rows and features."""

    def judged_by(self, metric: str) -> Self:
        whole = metric.partition("@")[0]
        follows = self.aim is None and whole in BY_GAIN
        return self.model_copy(update={"aim": whole}) if follows else self

    def fit(self, past: Training) -> Scorer:
        past = past.within(self.period)
        if not past.events.like.any():
            return SameForEveryone(np.zeros(past.item_count)).noting(
                "There is no like to learn from, so it gives the fallback order."
            )
        scale = time_scale(past)
        signals = signals_for(past, scale)
        classifier, reused_seconds = self._latest_classifier(past, signals)
        if classifier is None:
            return self._blend(past, signals).noting(
                "There is too little to train its classifier on, so it blends the cheap models."
            )
        blend, features = side_by_side(
            lambda: self._blend(past, signals),
            lambda: Features(past, scale, self.user_features).for_requests(past),
        )
        scorer = _Classified(blend, features, classifier)
        scorer.reused_seconds = reused_seconds
        return scorer.noting(
            "The users have no attributes, so user_features adds nothing.",
            self.user_features != "none" and user_features(past, self.user_features).empty,
        )

    def _blend(self, past: Training, signals: dict[str, Signal]) -> CandidateGenerator:
        expected_gain = ExpectedGain(past) if self.aim in BY_GAIN else None
        count = self.candidates if isinstance(self.candidates, int) else self.candidates.depth
        return CandidateGenerator(past, signals, count, expected_gain, self.period)

    def _latest_classifier(
        self, past: Training, signals: dict[str, Signal]
    ) -> tuple[Classifier | None, float]:
        """Give the classifier, and the seconds that it took if an earlier context trained it."""
        earlier = at_last_training(past) if self.period == "all" else past
        if earlier is not past:
            key = memory_digest(earlier, self)
            cached = _CLASSIFIERS.get(key)
            if signals_for(earlier, time_scale(earlier)).keys() == signals.keys():
                classifier, seconds = cached or timed(lambda: self._classifier(earlier))
                _CLASSIFIERS[key] = classifier, seconds
                if classifier:
                    return classifier, seconds if cached else 0.0
        return self._classifier(past), 0.0

    def _classifier(self, past: Training) -> Classifier | None:
        if (examples := self._examples(past)) is None:
            return None
        in_window = surface_named(past.surface).in_window
        hits = examples.sample_weight[examples.liked].sum()
        tree_weight = max(hits / HITS_PER_TREE_WEIGHT, 1) if in_window else 1
        options = {
            "max_iter": self.trees,
            "max_leaf_nodes": self.leaves,
            "learning_rate": self.learning_rate,
        }
        return Classifier(examples, options, float(tree_weight), self.seed)

    def _examples(self, past: Training) -> pd.DataFrame | None:
        """Gather the examples, or None if there are too few hits or misses to learn from."""
        scale = time_scale(past)
        signals = signals_for(past, scale)
        count = self.windows or np.clip(MOST_VALIDATION_EVENTS // len(past.events), 1, MOST_WINDOWS)
        more = MORE_IN_WINDOW if surface_named(past.surface).in_window else 1
        limits = more * MOST_REQUESTS // count, more * MOST_MISSES // count

        def learn(context: Context) -> pd.DataFrame | None:
            if not (len(context.users) and context.past.catalogue_size):
                return None
            blend, features = side_by_side(
                lambda: self._blend(context.past, signals),
                lambda: Features(context.past, scale, self.user_features),
            )
            with one_blas_thread():
                return examples_of(context, blend, features, *limits, self.seed)

        parts = map(learn, validation_windows(past, count))
        if not (found := [part for part in parts if part is not None]):
            return None
        examples = pd.concat(found, ignore_index=True)
        if self.aim == "value":  # A sum of gains counts every like, however many its user has.
            examples["emphasis"] = 1.0
        liked = examples.liked[~examples.held_out]
        return examples if min(liked.sum(), (~liked).sum()) >= LEAST_HITS else None


class _Classified(Scorer):
    """A candidate's score is its chance, times its expected gain if that is the aim.

    Other items follow, in the order of the blend.
    """

    def __init__(
        self, blend: CandidateGenerator, features: Features, classifier: Classifier
    ) -> None:
        self._blend, self._features, self._classifier = blend, features, classifier
        self.diagnostics = classifier.diagnostics

    def for_requests(self, known: UserHistory) -> Self:
        blend = self._blend.for_requests(known)
        features = self._features.for_requests(blend.known)
        return type(self)(blend, features, self._classifier)

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.answer(RequestBlock(users, users)).scores

    def answer(self, block: RequestBlock) -> BlockScores:
        """Requests for one product's page know the same, so one of them is scored for all."""
        if self._blend.known.personal or block.candidates is not None:
            return BlockScores(*self._answer(block))
        firsts, which = self._blend.distinct_pages(block.rows)
        scores, shortlist = self._answer(block[firsts])
        return BlockScores(scores[which], shortlist[which])

    def _answer(self, block: RequestBlock) -> tuple[np.ndarray, np.ndarray]:
        users, found = block.rows, self._blend.candidates(block.rows, block.candidates)
        scores = found.blend * np.float32(_LEAST_CHANCE / 64)
        if len(found.row):
            columns = found.signals | self._features.of(users[found.row], found.item)
            chance = self._classifier.chance(self._classifier.standardise(columns))
            if (alike := columns.get("lookalike")) is not None:
                alone = (alike > 0) & (alike == columns["blend"])  # No other signal knows these.
                chance[alone] = in_order_of(chance[alone], found.row[alone], alike[alone])
            if expected_gain := self._blend.expected_gain:
                chance = chance * expected_gain.of(users[found.row], found.item)
            scores[found.row, found.column] = chance + _LEAST_CHANCE
        return scores, found.shortlist

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._blend.reasons(past, users, items)
