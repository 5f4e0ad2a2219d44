import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array

from recsys.compute.sparse import strongest_products


@pytest.mark.parametrize("keep", [1, 7, 100, 5000])
@pytest.mark.parametrize("density", [0.03, 0.9])
def test_each_row_keeps_its_largest_positive_entries_and_ties_go_to_the_first(keep, density):
    rng = np.random.default_rng(0)
    dense = rng.integers(-2, 9, (20, 1000)) * (rng.random((20, 1000)) < density)
    expected, rows = np.zeros_like(dense), np.arange(20)[:, None]
    best = np.argsort(-dense, axis=1, kind="stable")[:, :keep]
    expected[rows, best] = dense[rows, best].clip(0)
    kept = strongest_products(eye_array(20, format="csr"), csr_array(dense), keep, diagonal=True)
    assert np.array_equal(kept.toarray(), expected)
