import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from recsys.models.ranker.classifier import ROWS_AT_ONCE, Trees


@pytest.mark.parametrize("leaves", [2, 40])
def test_the_trees_decide_as_scikit_learns_do(leaves):
    rng = np.random.default_rng(0)
    values = rng.integers(-20, 20, (5, 4 * ROWS_AT_ONCE + 7)).astype(np.float32)
    liked = values[0] * values[1] + rng.normal(0, 50, values.shape[1]) > 0
    values[2, liked & (values[3] > 0)] = values[1, ::9] = np.nan
    boosting = HistGradientBoostingClassifier(max_iter=8, max_leaf_nodes=leaves).fit(
        values.T, liked
    )
    values[0, ::5] = np.nan  # It was fitted with no gap here.
    np.testing.assert_allclose(Trees(boosting).decide(values), boosting.decision_function(values.T))
