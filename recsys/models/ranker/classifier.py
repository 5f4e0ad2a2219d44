"""The second stage: the chance that a user will like a candidate."""

import numpy as np
from scipy.special import expit
from threadpoolctl import ThreadpoolController

from recsys.compute.kernel import vector_kernel
from recsys.compute.threads import one_blas_thread
from recsys.models.ranker.examples import Examples
from recsys.models.ranker.facts import Columns
from recsys.models.ranker.trees import Trees

PENALTY = 20
"""Of the regression. It goes into the weights, as its option differs between library versions."""
LEVELS = 12
"""Standardised features are rounded to this many steps a deviation, which makes binning cheap."""


class Classifier:
    """Gradient boosting, averaged with a logistic regression whose output it also sees.

    Trees alone give many candidates the same score, and cannot follow a trend past the values that
    they have met. The regression does both, and the trees add what depends on the kind of user.
    """

    def __init__(
        self,
        examples: Examples,
        trees: int,
        leaves: int,
        learning_rate: float,
        seed: int,
        say: float = 1,
    ) -> None:
        """`say` is the trees' weight in the average, against the regression's 1."""
        from sklearn.ensemble import HistGradientBoostingClassifier
        from sklearn.linear_model import LogisticRegression

        table, labels = examples.features, examples.labels
        table = table.loc[:, table.max() > table.min()]
        self.names, self._say = list(table), say
        self._centre, self._spread = (
            table.mean().to_numpy()[:, None],
            table.std().to_numpy()[:, None],
        )
        # One thread: sums shared between several would round differently on each machine.
        openmp = ThreadpoolController().select(user_api="openmp")
        self._line = LogisticRegression(solver="newton-cholesky", tol=1e-5)
        boosting = HistGradientBoostingClassifier(
            max_iter=trees,
            max_leaf_nodes=leaves,
            learning_rate=learning_rate,
            min_samples_leaf=100,
            l2_regularization=10,
            max_features=0.3,
            early_stopping=False,
            random_state=seed,
        )
        values = self.standardise({name: table[name].to_numpy() for name in table})
        weights = (labels.stands_for * labels.emphasis / labels.emphasis.mean()).to_numpy()
        with one_blas_thread(), openmp.limit(limits=1):
            self._line.fit(
                np.nan_to_num(values.T).astype(np.float64), labels.liked, weights / PENALTY
            )
            boosting.fit(_rounded(values, self._linear(values)).T, labels.liked, weights)
        self._trees = Trees(boosting)

    def standardise(self, columns: Columns) -> np.ndarray:
        """`names` × rows, in deviations from the mean. A feature that has gone is all gaps."""
        gaps = np.full(len(next(iter(columns.values()))), np.nan)
        values = np.stack([columns.get(name, gaps) for name in self.names], dtype=np.float32)
        values -= self._centre
        values /= self._spread
        return values.clip(-8, 8, out=values)

    def chance(self, values: np.ndarray) -> np.ndarray:
        linear = self._linear(values)
        boosted = self._trees.decide(_rounded(values, linear))
        return expit((linear + self._say * boosted) / (1 + self._say))

    def _linear(self, values: np.ndarray) -> np.ndarray:
        """Unlike a BLAS product, this rounds a row in the same way whatever the other rows."""
        total = np.full(values.shape[1], self._line.intercept_[0])
        _add_terms(values, self._line.coef_[0], total)
        return total


def _rounded(values: np.ndarray, linear: np.ndarray) -> np.ndarray:
    steps = np.vstack([values, linear], dtype=np.float32, casting="same_kind")
    steps *= LEVELS
    return np.rint(steps, out=steps)


@vector_kernel
def _add_terms(values: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    for feature in range(len(values)):
        own, weight = values[feature], weights[feature]
        for row in range(len(total)):
            total[row] += 0 if np.isnan(own[row]) else own[row] * weight
