"""The model `content` matches items to a user by their genres and words, or by their vectors."""

from typing import Annotated, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from scipy.sparse import csr_array, eye_array, hstack

from recsys.compute.dense import Dense
from recsys.compute.grouping import owners
from recsys.compute.sparse import (
    add_product,
    dense_product,
    parts,
    reciprocal,
    scaled,
    strongest_products,
    tally,
)
from recsys.frames import to_pandas
from recsys.models.model import Collaborative, Search
from recsys.models.scorers import Factors, Profile, SumOfRows
from recsys.ranking.scorer import Scorer
from recsys.training.catalogue import contents_of
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

COMMON_SHARE, MOST_COMMON = 0.04, 64
UsesVectors = Annotated[bool, Field(exclude_if=bool)]


class Content(Collaborative):
    """Recommend items whose genres and words resemble what the user liked, by TF-IDF.

    An item is a vector of length 1. A user is the sum of their liked items, cut to its strongest
    terms, and the score is the dot product. So an item needs no event to be recommended.
    """

    name: Literal["content"] = "content"
    text_share: Annotated[float, Search(0, 1)] = Field(0.5, ge=0, le=1)
    """How much of the similarity comes from the words of titles and texts, and not from genres."""
    terms: Annotated[int, Search(10, 500, log=True)] = Field(100, ge=1, le=1000)
    """How many genres and words describe a user."""
    vectors: UsesVectors = True
    """Use `source.vectors`, if the study has it, in place of genres and words."""

    def fit(self, past: Training) -> Scorer:
        if self.vectors and past.vectors is not None:
            return self._by_vectors(past, centred(past.vectors))
        genres, genre_names = contents_of(past.items)
        words, vocabulary = words_of(past.items.title + " " + past.items.text)
        shares = ((genres, 1 - self.text_share), (words, self.text_share))
        halves = [tf_idf(counts) * share**0.5 for counts, share in shares]
        vectors = unit_rows(hstack(halves, format="csr"))

        def profile(known: UserHistory) -> csr_array:
            return strongest_products(self.likes(known), vectors, self.terms, diagonal=True)

        names = [f"the genre {genre}" for genre in genre_names]
        names += [f'the word "{word}"' for word in vocabulary]
        scorer = _ByTerms(profile, past, vectors.T.tocsr(), names)
        note = "No genres or words tell the items apart, so it gives the fallback order."
        return scorer.noting(note, not vectors.count_nonzero())

    def _by_vectors(self, past: Training, vectors: np.ndarray) -> Scorer:
        def profile(known: UserHistory) -> np.ndarray:
            return self.likes(known) @ vectors

        scorer = Factors(profile, profile(past), vectors)
        scorer.reason = "similar to what you liked"
        return scorer


class _ByTerms(SumOfRows):
    """Common terms, such as genres, are summed several times as fast from a dense table."""

    def __init__(self, profile: Profile, past: Training, table: csr_array, names: list) -> None:
        reason = "similar to what you liked, through "
        super().__init__(profile, profile(past), table, reason, np.array(names, object))
        sizes = np.diff(table.indptr)
        next_commonest = np.sort(sizes)[::-1][MOST_COMMON:].max(initial=0)
        common = sizes > max(COMMON_SHARE * past.item_count, next_commonest)
        self._common = Dense(table[common].toarray())
        terms = eye_array(len(common), format="csr")
        self._place, self._rare = parts(terms[:, common]), parts(scaled(terms, ~common) @ table)

    def scores(self, users: np.ndarray) -> np.ndarray:
        weights = dense_product(self.profiles, users, self._place, self._common.height)
        scores = self._common.after(weights)
        add_product(self.profiles, users.astype(np.int32), self._rare, scores, False)
        return scores


def centred(vectors: np.ndarray) -> np.ndarray:
    """Scale the vectors to length 1, take off their mean, and scale again. Zeros stay zeros.

    A text model's vectors all point in much the same direction, which says nothing of any item.
    """

    def scales(rows: np.ndarray) -> np.ndarray:
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
        return reciprocal(lengths).astype(np.float32)[:, None]

    units, given = vectors * scales(vectors), vectors.any(axis=1, keepdims=True)
    mean = units.sum(axis=0, dtype=np.float64) / max(given.sum(), 1)
    np.subtract(units, mean.astype(np.float32), out=units, where=given)
    return np.multiply(units, scales(units), out=units)


def normalised(texts: pd.Series) -> pa.Array:
    """Give the texts in lower case and without accents."""
    text = pc.utf8_lower(pc.utf8_normalize(pa.array(texts), "NFKD"))
    return pc.replace_substring_regex(text, "[\u0300-\u036f]", "")


def words_of(texts: pd.Series) -> tuple[csr_array, list[str]]:
    """Count items × words, for the words that at least two items share."""
    lists = pc.split_pattern_regex(normalised(texts), r"[^\pL\pM\pN]+")
    codes, words = pd.factorize(to_pandas(pc.list_flatten(lists)), sort=True)
    counts = tally(np.asarray(pc.list_parent_indices(lists)), codes, (len(texts), len(words)))
    kept = (np.bincount(counts.indices, minlength=len(words)) > 1) & (words.str.len() > 1)
    return counts[:, kept], list(words[kept])


def tf_idf(counts: csr_array) -> csr_array:
    """Weigh by (1 + ln count) × ln(items / items with the term), in rows of length 1."""
    items_with = np.bincount(counts.indices)[counts.indices]
    weighted = counts.copy()
    weighted.data = (1 + np.log(counts.data)) * np.log(counts.shape[0] / items_with)
    return unit_rows(weighted)


def unit_rows(matrix: csr_array) -> csr_array:
    """Scale each row to length 1."""
    squares = np.bincount(owners(matrix.indptr), np.square(matrix.data), matrix.shape[0])
    return scaled(matrix, reciprocal(np.sqrt(squares)))
