import numpy as np
import pytest

from recsys.compute import inverse


def inverted(matrix):
    lower = np.tril(matrix).astype(np.float32)
    inverse.negated_inverse(lower)
    return -np.tril(lower)


@pytest.mark.parametrize("size", [0, 1, 16, 17, 100])
def test_it_is_the_inverse_on_any_number_of_threads(size, monkeypatch):
    monkeypatch.setattr(inverse, "PANEL", 16)
    likes = (np.random.default_rng(0).random((300, size)) < 0.2).astype(float)
    gram = likes.T @ likes + np.eye(size)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    alone = inverted(gram)
    np.testing.assert_allclose(alone, np.tril(np.linalg.inv(gram)), atol=1e-7)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    np.testing.assert_array_equal(inverted(gram), alone)


def test_a_singular_matrix_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        inverted(np.ones((3, 3)))
