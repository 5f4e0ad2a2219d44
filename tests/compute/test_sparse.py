import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array

from recsys.compute.sparse import entries_of, strongest_products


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


def test_cells_are_found_in_the_order_in_which_they_are_asked_for():
    matrix = csr_array([[0, 5, 6], [7, 0, 0]])
    places, found = entries_of(matrix, np.array([1, 1, 0, 0, 1]), np.array([2, 0, 2, 0, 0]))
    assert found.tolist() == [False, True, True, False, True]
    assert matrix.data[places[found]].tolist() == [7, 6, 7]
