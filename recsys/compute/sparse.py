"""Sparse matrices: building them, and the two products that neighbourhood models need."""

import numpy as np
from scipy.sparse import csr_array

from recsys.compute import heap
from recsys.compute.kernel import vector_kernel
from recsys.compute.threads import in_blocks

Parts = tuple[np.ndarray, np.ndarray, np.ndarray]


def from_rows(starts: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int) -> csr_array:
    """A matrix whose row r has the entries from `starts[r]` to `starts[r + 1]`."""
    index = (columns.astype(np.int32, copy=False), starts.astype(np.int32, copy=False))
    return csr_array((values, *index), shape=(len(starts) - 1, width))


def from_lists(items: np.ndarray, width: int, values: np.ndarray | None = None) -> csr_array:
    """A matrix with one row for each list; a negative item is an empty place."""
    filled = items >= 0
    starts = np.concatenate([[0], np.cumsum(filled.sum(axis=1))])
    data = np.ones(starts[-1], np.float32) if values is None else values[filled]
    return from_rows(starts, items[filled], data, width)


def tally(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """How often each (row, column) pair occurs."""
    index = (rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False))
    return csr_array((np.ones(len(rows), np.float32), index), shape=shape)


def parts(matrix: csr_array) -> Parts:
    """A matrix as kernels take it."""
    index = (part.astype(np.int32, copy=False) for part in (matrix.indptr, matrix.indices))
    return (*index, matrix.data.astype(np.float32, copy=False))  # type: ignore[return-value]


def dense_product(left: Parts, rows: np.ndarray, right: Parts, width: int) -> np.ndarray:
    """`left[rows] @ right`."""
    product = np.empty((len(rows), width), np.float32)
    _fill_rows(left, rows.astype(np.int32, copy=False), right, product)
    return product


def strongest_products(
    left: csr_array, right: csr_array, keep: int, column_weights: np.ndarray
) -> csr_array:
    """The `keep` largest positive entries in each row of `(left @ right) * column_weights`.

    The diagonal is left out, and the whole product is never in memory.
    """
    count, width = left.shape[0], right.shape[1]
    values = np.empty((count, min(keep, max(width, 1))), np.float32)
    columns = np.empty(values.shape, np.int32)
    operands = parts(left), parts(right), column_weights.astype(np.float32)

    def work(start: int, stop: int) -> None:
        _keep_strongest(*operands, start, stop, np.zeros(width, np.float32), values, columns)

    in_blocks(work, count, 128)
    return from_lists(columns, width, values)


@vector_kernel
def _add_row(left: Parts, row: int, right: Parts, total: np.ndarray) -> int:
    """Add `left[row] @ right` to `total`, and say how many terms that took."""
    terms = 0
    for at in range(left[0][row], left[0][row + 1]):
        middle, weight = left[1][at], left[2][at]
        start, stop = right[0][middle], right[0][middle + 1]
        columns, values = right[1][start:stop], right[2][start:stop]
        for term in range(len(columns)):
            total[np.uint32(columns[term])] += weight * values[term]
        terms += len(columns)
    return terms


@vector_kernel
def _fill_rows(left: Parts, rows: np.ndarray, right: Parts, product: np.ndarray) -> None:
    for at in range(len(rows)):
        total = product[at]
        for column in range(len(total)):
            total[column] = 0
        _add_row(left, np.int64(rows[at]), right, total)  # type: ignore[arg-type]


@vector_kernel
def _keep_strongest(
    left: Parts,
    right: Parts,
    weights: np.ndarray,
    start: int,
    stop: int,
    total: np.ndarray,
    values: np.ndarray,
    columns: np.ndarray,
) -> None:
    for row in range(start, stop):
        terms = _add_row(left, row, right, total)
        total[row] = 0
        heap.clear(values[row], columns[row])
        if terms * 16 < len(total):
            for middle in left[1][left[0][row] : left[0][row + 1]]:
                for column in right[1][right[0][middle] : right[0][middle + 1]]:
                    if total[column] * weights[column] > 0:
                        score = total[column] * weights[column]
                        heap.offer(values[row], columns[row], score, np.int64(column))  # type: ignore[arg-type]
                    total[column] = 0
        else:
            _drain(total, weights, values[row], columns[row])


@vector_kernel
def _drain(total: np.ndarray, weights: np.ndarray, values: np.ndarray, columns: np.ndarray) -> None:
    for column in range(len(total)):
        total[column] *= weights[column]
    for start in range(0, len(total), heap.CHUNK):
        chunk, bar = total[start : start + heap.CHUNK], max(values[0], np.float32(0))
        if heap.any_above(chunk, bar):
            for at in range(len(chunk)):
                if chunk[at] > bar:
                    heap.offer(values, columns, chunk[at], start + at)
    for column in range(len(total)):
        total[column] = 0
