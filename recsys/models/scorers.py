"""The three shapes that most fitted models take."""

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.sparse import dense_product, parts
from recsys.serving.scorer import Scorer


class SameForEveryone(Scorer):
    def __init__(self, values: np.ndarray) -> None:
        self.values = values.astype(np.float32)

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.values[None]


class SumOfRows(Scorer):
    """`profiles @ table`: a user's profile weighs rows of a sparse table of item scores."""

    def __init__(self, profiles: csr_array, table: csr_array) -> None:
        self.profiles, self.table = profiles, table
        self._profiles, self._table = parts(profiles), parts(table)

    def scores(self, users: np.ndarray) -> np.ndarray:
        return dense_product(self._profiles, users, self._table, self.table.shape[1])


class Factors(Scorer):
    """The dot product of a user's vector and an item's."""

    def __init__(self, user_vectors: np.ndarray, item_vectors: np.ndarray) -> None:
        self.user_vectors, self.item_vectors = user_vectors, item_vectors

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.user_vectors[users] @ self.item_vectors.T
