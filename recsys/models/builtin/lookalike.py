"""The model `lookalike` gives an item the audience of the known items that it resembles."""

from collections.abc import Callable
from typing import Annotated, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from pydantic import Field
from scipy.sparse import csr_array, hstack

from recsys.compute.grouping import counts
from recsys.compute.sparse import reciprocal, tally
from recsys.compute.threads import in_blocks, one_blas_thread
from recsys.models.builtin.content import (
    Content,
    UsesVectors,
    centred,
    normalised,
    tf_idf,
    unit_rows,
    words_of,
)
from recsys.models.model import Collaborative, Search
from recsys.models.scorers import Factors
from recsys.ranking.scorer import CombinedScorer, Scorer
from recsys.training.catalogue import contents_of
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

EASE_REGULARISATION, POWER_STEPS = 500, 4
PRIOR_LIKES, PRIOR_PERIOD = 0.5, "30d"
"""Every user starts with this many likes, spread over the known items as those of the period."""
FRESHNESS_HALF_LIFE = "30d"
GRAM_SIZES, GRAM_BITS, LONGEST_TITLE = (3, 4, 5), 22, 200
ITEMS_AT_ONCE = 16_384
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
ItemFeatures: TypeAlias = Callable[[np.ndarray], csr_array | np.ndarray]
"""This function gives a row for each of some items. The product of two rows is their cosine."""


class Lookalike(Collaborative):
    """Recommend what resembles the likes of people like the user, even if nobody has had it.

    Kernel ridge regression writes each item as a mix of the most liked items with similar text. The
    item gets that mix of their collaborative scores, to which are added the score of `content` and
    a bonus that fades with its age.
    """

    name: Literal["lookalike"] = "lookalike"
    max_items: int = Field(2000, ge=1, le=10_000)
    """It learns from this many of the most liked items. Time grows with the cube of this."""
    factors: Annotated[int, Search(16, 256, log=True)] = Field(64, ge=1, le=1024)
    """How many numbers describe the audience of an item."""
    regularisation: Annotated[float, Search(0.3, 100, log=True)] = Field(10, ge=1e-3, le=1e9)
    """Higher values spread an item's mix over more of the items that it resembles."""
    content_weight: Annotated[float, Search(0, 4)] = Field(2, ge=0, le=1e3)
    """How much an item's likeness to the user's own likes counts, against 1 for its audience."""
    freshness_weight: Annotated[float, Search(0, 8)] = Field(4, ge=0, le=1e3)
    """How much an item gains by being new, and by its first likes."""
    vectors: UsesVectors = True
    """Use `source.vectors`, if the study has it, in place of genres and text."""

    def fit(self, past: Training) -> Scorer:
        content = Content(period=self.period, half_life=self.half_life, vectors=self.vectors)
        alike = content.fit(past)
        members = {"audience": self._audience(past), "content": alike}
        bonus = self.freshness_weight * _freshness(past)
        scorer = _StandardisedSum(members, self.content_weight, bonus, past.catalogue_size)
        return scorer.noting("No genres or words tell the items apart.", bool(alike.notes))

    def _audience(self, past: Training) -> Scorer:
        likes, recent = self.likes(past), past.within(self.period)
        totals = likes.sum(axis=0)
        known = np.argsort(-totals, kind="stable")[: min(np.count_nonzero(totals), self.max_items)]
        with one_blas_thread():
            basis, eigenvalues = _principal_axes(likes[:, known], self.factors)
            shrinkage = eigenvalues / (eigenvalues + EASE_REGULARISATION * recent.mean_weight**2)
            items = self._predicted(past, known, basis * shrinkage)
            lately = recent.within(PRIOR_PERIOD).events
            usual = counts(lately.item, lately.like, past.item_count)[known]
            prior = PRIOR_LIKES * recent.mean_weight * (usual @ basis) / max(usual.sum(), 1)

        def profile(history: UserHistory) -> np.ndarray:
            return self.likes(history)[:, known] @ basis + prior.astype(np.float32)

        scorer = Factors(profile, profile(past), items)
        scorer.reason = "resembles what people like you liked"
        return scorer

    def _predicted(self, past: Training, known: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Predict every item's factors from its features, by the `factors` of the `known` items."""
        given = past.vectors if self.vectors else None
        features = (
            _text_features(past.items, known) if given is None else centred(given).__getitem__
        )
        rows = features(known)
        kernel = rows @ rows.T
        kernel = kernel if isinstance(kernel, np.ndarray) else kernel.toarray()
        kernel[np.diag_indices_from(kernel)] += self.regularisation
        weights = rows.T @ np.linalg.solve(kernel, factors)

        def predict(start: int, stop: int) -> np.ndarray:
            return features(np.arange(start, stop)) @ weights

        return np.concatenate(in_blocks(predict, past.item_count, ITEMS_AT_ONCE))


class _StandardisedSum(CombinedScorer):
    """A request's scores from each member are divided by their spread, and added to the bonus."""

    def __init__(
        self, members: dict[str, Scorer], content_weight: float, bonus: np.ndarray, size: int
    ) -> None:
        super().__init__(members)
        self._bonus = bonus
        self._weights, self._size = {"audience": 1, "content": content_weight}, max(size, 1)

    def scores(self, users: np.ndarray) -> np.ndarray:
        audience, content = self._terms(users)
        audience += content
        return np.add(audience, self._bonus, out=audience)

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        audience, content = (np.take_along_axis(one, items, axis=1) for one in self._terms(users))
        theirs = {name: one.reasons(past, users, items) for name, one in self.members.items()}
        return np.where(content > audience, theirs["content"], theirs["audience"])

    def _terms(self, users: np.ndarray) -> list[np.ndarray]:
        terms = [self.members[name].scores(users) for name in self._weights]
        for scores, weight in zip(terms, self._weights.values(), strict=True):
            spread = scores[:, : self._size].std(axis=1)
            scores *= (weight * reciprocal(spread)).astype(np.float32)[:, None]
        return terms


def _freshness(past: Training) -> np.ndarray:
    """Give ln(2 + likes), which fades from each item's first event on. With no times, give 0."""
    events, first = past.events, np.full(past.item_count, past.pivot)
    if not past.timed:
        return np.zeros(past.item_count, np.float32)
    np.minimum.at(first, events.item, events.time)
    likes = counts(events.item, events.like, past.item_count)
    return np.log(2 + likes, dtype=np.float32) * past.decay(first, FRESHNESS_HALF_LIFE)


def _principal_axes(likes: csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the leading eigenvectors of XᵀX, as items × axes, and their eigenvalues."""
    basis = np.random.default_rng(0).standard_normal((likes.shape[1], count), np.float32)
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(likes.T @ (likes @ basis))[0]
    users = likes @ basis
    eigenvalues, rotation = np.linalg.eigh(users.T @ users)
    return basis @ rotation, eigenvalues.clip(0)


def _text_features(items: pd.DataFrame, known: np.ndarray) -> ItemFeatures:
    """Describe items by their genres, the words of their texts and the n-grams of their titles.

    The n-grams of a large catalogue would fill the memory, so they are made for a block at a time.
    """
    terms = hstack([tf_idf(contents_of(items)[0]), tf_idf(words_of(items.text)[0])], format="csr")
    items_with = np.bincount(_grams(items.title.iloc[known]).indices, minlength=2**GRAM_BITS)
    rarity = (1 + np.log((1 + len(known)) / (1 + items_with))).astype(np.float32)
    used = np.r_[: terms.shape[1], terms.shape[1] + np.flatnonzero(items_with)]

    def features(rows: np.ndarray) -> csr_array:
        grams = _grams(items.title.iloc[rows])
        grams.data = (1 + np.log(grams.data)) * rarity[grams.indices]
        joined = unit_rows(hstack([terms[rows], unit_rows(grams)], format="csr"))
        return joined[:, used].astype(np.float32)

    return features


def _grams(titles: pd.Series) -> csr_array:
    """Count titles × runs of 3 to 5 characters. A run's column is its hash."""
    texts = pc.utf8_slice_codeunits(normalised(titles), 0, LONGEST_TITLE)
    letters = np.frombuffer("".join(texts.to_pylist()).encode("utf-32-le"), np.uint32)
    title = np.repeat(np.arange(len(texts), dtype=np.int32), np.asarray(pc.utf8_length(texts)))
    hashes, rows, columns = np.zeros(len(letters) + 1, np.uint64), [], []
    for size in range(1, max(GRAM_SIZES) + 1):
        hashes = (hashes[:-1] + letters[size - 1 :]) * _MULTIPLIER
        if size in GRAM_SIZES:
            whole = np.flatnonzero(title[: len(hashes)] == title[size - 1 :])
            rows.append(title[whole])
            columns.append(hashes[whole] >> np.uint64(64 - GRAM_BITS))
    return tally(np.concatenate(rows), np.concatenate(columns), (len(texts), 2**GRAM_BITS))
