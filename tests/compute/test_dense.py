import os
import subprocess
import sys

import numpy as np
import pytest

from recsys.compute import dense
from recsys.compute.dense import Dense


def factors(rows, width):
    random = np.random.default_rng(width)
    return random.normal(size=(rows, 37)).astype("f"), random.normal(size=(37, width)).astype("f")


@pytest.mark.parametrize("width", [0, 1, 32, 33, 96, 250])
@pytest.mark.parametrize("rows", [0, 1, 2, 7])
def test_it_is_the_product(rows, width):
    left, matrix = factors(rows, width)
    np.testing.assert_allclose(Dense(matrix).after(left), left @ matrix, atol=1e-4)


@pytest.mark.parametrize("tile", [32, 96])
def test_neither_the_other_rows_nor_the_tile_change_a_bit(tile, monkeypatch):
    left, matrix = factors(7, 250)
    together = Dense(matrix).after(left)
    monkeypatch.setattr(dense, "TILE", tile)
    alone = np.vstack([Dense(matrix).after(row[None]) for row in left])
    np.testing.assert_array_equal(alone, together)


@pytest.mark.slow
def test_the_vector_kernels_are_right_on_the_plainest_processor(tmp_path):
    plainest = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    tests = [f"{__file__}::test_it_is_the_product", "tests/compute/test_heap.py"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-n0", "-p", "no:cacheprovider", *tests],
        env=os.environ | plainest | {"NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
