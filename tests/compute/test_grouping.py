import numpy as np
import pytest

from recsys.compute.grouping import group


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("size", [0, 5, 900_001])
def test_rows_are_grouped_in_their_order_on_any_number_of_threads(size, threads, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
    keys = np.random.default_rng(0).integers(50, size=size).astype(np.int32)
    rows = np.arange(size, dtype=np.int32)[::-1].copy()
    starts, grouped = group(keys, 60, rows)
    np.testing.assert_array_equal(grouped, rows[np.argsort(keys[rows], kind="stable")])
    np.testing.assert_array_equal(starts, np.searchsorted(np.sort(keys), np.arange(61)))
