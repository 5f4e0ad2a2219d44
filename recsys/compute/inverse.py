"""A large symmetric positive definite matrix is inverted in place."""

import numpy as np

from recsys.compute.threads import in_blocks, one_blas_thread

PANEL = 256


def negated_inverse(matrix: np.ndarray) -> None:
    """Turn the lower triangle into that of minus the inverse, by Goodnight's sweep (1979).

    It takes as many operations as LAPACK's Cholesky inverse. But LAPACK's threads change the
    rounding with their number, and spin on a busy machine; these blocks are always the same.
    """
    with one_blas_thread():
        for start in range(0, len(matrix), PANEL):
            _sweep(matrix, start, min(start + PANEL, len(matrix)))


def _sweep(matrix: np.ndarray, first: int, last: int) -> None:
    swept, size = slice(first, last), len(matrix)
    root = np.linalg.inv(np.linalg.cholesky(matrix[swept, swept].astype(np.float64)))
    narrow = root.astype(matrix.dtype)
    columns = np.concatenate([matrix[swept, :first].T, matrix[first:, swept]])

    def whiten(start: int, stop: int) -> None:
        columns[start:stop] = columns[start:stop] @ narrow.T

    def update(start: int, stop: int) -> np.ndarray:
        """Counting from the bottom, so that the longest rows are started first."""
        rows = slice(size - stop, size - start)
        matrix[rows, : rows.stop] -= columns[rows] @ columns[: rows.stop].T
        return columns[rows] @ narrow

    in_blocks(whiten, size, PANEL)
    solved = np.concatenate(in_blocks(update, size, PANEL)[::-1])
    matrix[swept, :first], matrix[last:, swept] = solved[:first].T, solved[last:]
    matrix[swept, swept] = -root.T @ root
