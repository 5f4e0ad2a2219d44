"""Sparse matrices are built here, and multiplied as neighbourhood models need."""

import numpy as np
from scipy.sparse import csr_array

from recsys.compute import heap
from recsys.compute.grouping import owners, sums
from recsys.compute.kernel import kernel, vector_kernel
from recsys.compute.lanes import prefetch
from recsys.compute.threads import in_blocks

Parts = tuple[np.ndarray, np.ndarray, np.ndarray]
Entries = tuple[np.ndarray, np.ndarray]
"""Some values of one row, and their columns."""
AHEAD = 4
"""A kernel prefetches the row that is this many entries ahead."""
_ONE_LANE, _THREE_LANES = (0,), (0, 0, 0)
_UNROLLED = 4
"""Terms are added in rounds of this many, since the compiler unrolls only a loop of fixed size."""


def from_rows(starts: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int) -> csr_array:
    """A matrix whose row r has the entries from `starts[r]` to `starts[r + 1]`."""
    index = (columns.astype(np.int32, copy=False), starts.astype(np.int32, copy=False))
    return csr_array((values, *index), shape=(len(starts) - 1, width))


def from_lists(items: np.ndarray, width: int, values: np.ndarray | None = None) -> csr_array:
    """A matrix with one row for each list; a negative item is an empty place."""
    filled = items >= 0
    starts = np.r_[0, np.cumsum(np.count_nonzero(filled, axis=1))]
    data = np.ones(starts[-1], np.float32) if values is None else values[filled]
    return from_rows(starts, items[filled], data, width)


def tally(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> csr_array:
    """How often each (row, column) pair occurs, or the sum of its weights."""
    index = (rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False))
    return csr_array((np.ones(len(rows), np.float32) if weights is None else weights, index), shape)


def entries_of(
    matrix: csr_array, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The place of each cell among the entries of a matrix with sorted rows, and if it has one."""
    width = np.int64(matrix.shape[1])
    keys, wanted = owners(matrix.indptr) * width + matrix.indices, rows * width + columns
    order, places = np.argsort(wanted), np.empty(len(wanted), np.int64)
    places[order] = np.searchsorted(keys, wanted[order])  # In order, the search stays in the cache.
    return places, np.append(keys, -1)[places] == wanted


def has_entries(matrix: csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Tell whether the matrix has an entry at each row and column."""
    return matrix[rows, columns] > 0 if len(rows) else np.zeros(0, np.bool_)


def parts(matrix: csr_array, dtype: type = np.float32) -> Parts:
    """A matrix as kernels take it."""
    starts, columns = (one.astype(np.int32, copy=False) for one in (matrix.indptr, matrix.indices))
    return starts, columns, matrix.data.astype(dtype, copy=False)


def dense_product(left: Parts, rows: np.ndarray, right: Parts, width: int) -> np.ndarray:
    """`left[rows] @ right`."""
    product = np.empty((len(rows), width), np.float32)
    add_product(left, rows.astype(np.int32, copy=False), right, product, True)
    return product


def most_entries(left: csr_array, right: csr_array) -> int:
    """Give a bound on the number of entries of `left @ right`."""
    terms = sums(owners(left.indptr), np.diff(right.indptr)[left.indices], left.shape[0])
    return int(terms.clip(max=right.shape[1]).sum())


def positive_product(left: csr_array, right: csr_array) -> csr_array:
    """`left @ right` for positive entries. Where rows fill up, it is far faster than SciPy's."""
    width, room, dtype = right.shape[1], most_entries(left, right) + 1, right.dtype.type
    starts, found = np.zeros(left.shape[0] + 1, int), (np.empty(room, dtype), np.empty(room, "i4"))
    totals, ones = np.zeros(width, dtype), np.ones(width, dtype)
    _multiply(parts(left, dtype), _compact(right, dtype), totals, ones, starts, found)
    return from_rows(starts, found[1][: starts[-1]], found[0][: starts[-1]], width)


@kernel
def differences(matrix: Parts, rows: np.ndarray) -> tuple[Parts, np.ndarray]:
    """Write each of `rows` as a change to the one before it, where that takes fewer entries.

    A change has the new entries, and the lost ones with their sign reversed. The flags mark the
    rows that are written whole. The requests of a basket differ by two entries, so a sum over one's
    items can follow from the last. In integers that sum is exact, whatever came before.
    """
    starts, columns, values = matrix
    room = (starts[rows + 1] - starts[rows]).sum()
    bounds, whole = np.zeros(len(rows) + 1, np.int32), np.ones(len(rows), np.bool_)
    changed, by = np.empty(room, np.int32), np.empty(room, values.dtype)
    old, old_stop = 0, 0
    for line, row in enumerate(rows):
        new, stop, count = starts[row], starts[row + 1], bounds[line]
        full = count + stop - new
        while count < full and (old < old_stop or new < stop):
            lost = new == stop or (old < old_stop and columns[old] <= columns[new])
            if lost and new < stop and columns[old] == columns[new] and values[old] == values[new]:
                old, new = old + 1, new + 1
            elif lost:
                changed[count], by[count], count, old = (
                    columns[old],
                    -values[old],
                    count + 1,
                    old + 1,
                )
            else:
                changed[count], by[count], count, new = (
                    columns[new],
                    values[new],
                    count + 1,
                    new + 1,
                )
        old, old_stop, whole[line], bounds[line + 1] = starts[row], stop, count == full, count
        if whole[line]:
            changed[bounds[line] : full], by[bounds[line] : full] = (
                columns[old:stop],
                values[old:stop],
            )
    return (bounds, changed, by), whole


def largest_terms(
    left: Parts, rows: np.ndarray, right: Parts, columns: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """For the listed `columns` of each row of `left[rows] @ right`: the row of `right` that adds
    most (-1 if none adds anything), and how many add something."""
    best, count = np.full(columns.shape, -1, np.int32), np.zeros(columns.shape, np.int32)
    scratch = np.full(width, -1, np.int32), np.zeros(columns.shape, np.float32)
    _find_largest(left, rows.astype(np.int32), right, columns.copy(), *scratch, best, count)
    return best, count


def scaled(matrix: csr_array, row_weights: np.ndarray) -> csr_array:
    """Each row times its weight."""
    weights = np.repeat(row_weights.astype(np.float32), np.diff(matrix.indptr))
    return from_rows(matrix.indptr, matrix.indices, matrix.data * weights, matrix.shape[1])


def reciprocal(values: np.ndarray) -> np.ndarray:
    """1 / value, and 0 for 0."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values != 0)


def strongest_products(
    left: csr_array,
    right: csr_array,
    keep: int,
    column_weights: np.ndarray | None = None,
    *,
    diagonal: bool = False,
    jaccard: bool = False,
) -> csr_array:
    """The `keep` largest positive entries in each row of `(left @ right) * column_weights`.

    The whole product is never in memory. With `jaccard`, `right` holds ones and `left` is its
    transpose, and each entry is divided by the size of the union of its row and column.
    """
    count, width = left.shape[0], right.shape[1]
    values = np.empty((count, min(keep, max(width, 1))), np.float32)
    columns = np.empty(values.shape, np.int32)
    weights = np.ones(width) if column_weights is None else column_weights
    sizes = np.diff(left.indptr) if jaccard else np.empty(0)
    operands = parts(left), _compact(right), weights.astype(np.float32), sizes.astype(np.float32)

    def work(start: int, stop: int) -> None:
        total, peaks = np.zeros(width, np.float32), heap.room_for_peaks(width, np.float32)
        found = np.empty(width, np.float32), np.empty(width, np.int32)
        _keep_strongest(*operands, diagonal, start, stop, total, peaks, found, values, columns)

    in_blocks(work, count, 128)
    return from_lists(columns, width, values)


def _compact(matrix: csr_array, dtype: type = np.float32) -> Parts:
    """Rows are read many times, so bytes count: values of 1 are left out, and columns narrow."""
    starts, columns, values = parts(matrix, dtype)
    narrow = columns.astype(np.uint16) if matrix.shape[1] <= 2**16 else columns
    return starts, narrow, values[:0] if (values == 1).all() else values


@vector_kernel
def add_row(left: Parts, row: int, right: Parts, total: np.ndarray) -> int:
    """Add `left[row] @ right` to `total`, and say how many terms that took."""
    terms, last = 0, left[0][row + 1] - 1
    for at in range(left[0][row], last + 1):
        prefetch(right[0][left[1][min(at + 2 * AHEAD, last)] :], _ONE_LANE)
        coming = right[0][left[1][min(at + AHEAD, last)]]
        prefetch(right[1][coming:], _THREE_LANES)
        if len(right[2]):
            prefetch(right[2][coming:], _THREE_LANES)
        middle, weight = left[1][at], left[2][at]
        start, stop = right[0][middle], right[0][middle + 1]
        columns, values = right[1][start:stop], right[2][start:stop]
        rounds = len(columns) // _UNROLLED
        if len(values):
            for number in range(rounds):
                for place in range(_UNROLLED):
                    term = np.uint64(number * _UNROLLED + place)
                    total[np.uint32(columns[term])] += weight * values[term]
        else:
            for number in range(rounds):
                for place in range(_UNROLLED):
                    total[np.uint32(columns[np.uint64(number * _UNROLLED + place)])] += weight
        for rest in range(rounds * _UNROLLED, len(columns)):
            value = values[rest] if len(values) else np.float32(1)
            total[np.uint32(columns[rest])] += weight * value
        terms += len(columns)
    return terms


@vector_kernel
def add_product(left: Parts, rows: np.ndarray, right: Parts, onto: np.ndarray, clear: bool) -> None:
    """Clearing a row just before its sums leaves it in the cache for them."""
    for at in range(len(rows)):
        total = onto[at]
        for column in range(len(total) if clear else 0):
            total[column] = 0
        add_row(left, np.int64(rows[at]), right, total)  # type: ignore[arg-type]


@vector_kernel
def _multiply(
    left: Parts,
    right: Parts,
    total: np.ndarray,
    ones: np.ndarray,
    starts: np.ndarray,
    found: Entries,
) -> None:
    for row in range(len(starts) - 1):
        values, columns, count = found[0][starts[row] :], found[1][starts[row] :], 0
        if add_row(left, row, right, total) < len(total):
            count = _gather(left, row, right, total, ones, (values, columns))
        else:
            for column in range(len(total)):
                values[np.uint64(count)], columns[np.uint64(count)] = total[column], column
                count, total[column] = count + (total[column] > 0), 0
        starts[row + 1] = starts[row] + count


@vector_kernel
def _find_largest(
    left: Parts,
    rows: np.ndarray,
    right: Parts,
    columns: np.ndarray,
    place_of: np.ndarray,
    largest: np.ndarray,
    best: np.ndarray,
    count: np.ndarray,
) -> None:
    for line in range(len(rows)):
        for place in range(columns.shape[1]):
            if columns[line, place] >= 0:
                place_of[columns[line, place]] = place
        for at in range(left[0][rows[line]], left[0][rows[line] + 1]):
            middle = left[1][at]
            for term in range(right[0][middle], right[0][middle + 1]):
                place, value = place_of[right[1][term]], left[2][at] * right[2][term]
                if place >= 0 and value > 0:
                    count[line, place] += 1
                    if value > largest[line, place]:
                        largest[line, place], best[line, place] = value, middle
        for column in columns[line]:
            place_of[column] = -1


@vector_kernel
def _keep_strongest(
    left: Parts,
    right: Parts,
    weights: np.ndarray,
    sizes: np.ndarray,
    diagonal: bool,
    start: int,
    stop: int,
    total: np.ndarray,
    peaks: np.ndarray,
    found: Entries,
    values: np.ndarray,
    columns: np.ndarray,
) -> None:
    keep = values.shape[1]
    for row in range(start, stop):
        terms = add_row(left, row, right, total)
        if not diagonal:
            total[row] = 0
        if terms * 32 < len(total):
            count = _gather(left, row, right, total, weights, found)
            for at in range(count if len(sizes) else 0):
                found[0][at] /= sizes[row] + sizes[found[1][at]] - found[0][at]
        else:
            for column in range(len(sizes)):
                total[column] /= sizes[row] + sizes[column] - total[column]
            count = _drain(total, weights, keep, peaks, found)
        if count > keep:
            heap.best_first(found[0][:count], found[1][:count], keep)
        heap.clear(values[row], columns[row])
        for at in range(min(count, keep)):
            values[row, at], columns[row, at] = found[0][at], found[1][at]


@vector_kernel
def _gather(
    left: Parts, row: int, right: Parts, total: np.ndarray, weights: np.ndarray, found: Entries
) -> int:
    """Move the positive totals to `found` by way of the row's few terms, and count them."""
    count = 0
    for middle in left[1][left[0][row] : left[0][row + 1]]:
        for column in right[1][right[0][middle] : right[0][middle + 1]]:
            score, total[column] = total[column] * weights[column], 0
            found[0][count], found[1][count] = score, column
            count += score > 0
    return count


@vector_kernel
def _drain(
    total: np.ndarray, weights: np.ndarray, keep: int, peaks: np.ndarray, found: Entries
) -> int:
    """Move to `found` the positive totals that may be among the `keep` largest, and count them."""
    for column in range(len(total)):
        total[column] *= weights[column]
    heap.find_peaks(total, peaks)
    count, bar = 0, _below_peaks(peaks, keep, found)
    for number in range(len(peaks)):
        if not peaks[number] <= bar:
            chunk = total[number * heap.CHUNK : (number + 1) * heap.CHUNK]
            for at in range(len(chunk)):
                found[0][np.uint64(count)] = chunk[at]
                found[1][np.uint64(count)] = number * heap.CHUNK + at
                count += chunk[at] > bar
            if count >= 2 * keep:
                heap.best_first(found[0][:count], found[1][:count], keep)
                count, bar = keep, found[0][keep - 1]
    for column in range(len(total)):
        total[column] = 0
    return count


@vector_kernel
def _below_peaks(peaks: np.ndarray, keep: int, room: Entries) -> np.float32:
    """A value that at least `keep` entries exceed, or 0: just under the last of so many peaks."""
    count = 0
    for number in range(len(peaks)):
        room[0][count], room[1][count] = peaks[number], number
        count += peaks[number] > 0
    if count < keep:
        return np.float32(0)
    heap.best_first(room[0][:count], room[1][:count], keep)
    return np.nextafter(room[0][keep - 1], np.float32(0))
