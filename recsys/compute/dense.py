"""In these products with a dense matrix, a row's result never depends on the other rows.

BLAS adds in an order that follows the block, so a user's list would depend on who else is tested.
"""

import numpy as np

from recsys.compute.kernel import vector_kernel
from recsys.compute.lanes import (
    AT_ONCE,
    LANE,
    Lanes,
    Row,
    aligned,
    lanes_for,
    load,
    plus_times,
    store,
)

TILE = AT_ONCE * LANE
"""The columns that are summed at once."""


class Dense:
    """The matrix is kept in tiles of a few columns, each in the cache while a block uses it."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.height, self.width = matrix.shape
        self._lanes = lanes_for(min(max(self.width, 1), TILE))
        across = LANE * len(self._lanes)
        count = -(-self.width // across)
        padded = np.pad(matrix, ((0, 0), (0, count * across - self.width)))
        self._tiles = aligned(count, self.height, across)
        self._tiles[:] = padded.reshape(self.height, count, across).transpose(1, 0, 2)

    def after(self, left: np.ndarray) -> np.ndarray:
        """`left @ matrix`."""
        product, spare = aligned(len(left), self.width), np.zeros((2, TILE), np.float32)
        _multiply(np.ascontiguousarray(left, np.float32), self._tiles, self._lanes, spare, product)
        return product


@vector_kernel
def _multiply(
    left: np.ndarray, tiles: np.ndarray, lanes: Lanes, spare: np.ndarray, product: np.ndarray
) -> None:
    """Two rows share each load of the tile. An odd last row is paired with itself."""
    zeros, across = spare[0], tiles.shape[2]
    for number in range(len(tiles)):
        tile = tiles[number]
        for line in range(0, len(left), 2):
            below = min(line + 1, len(left) - 1)
            first, second = left[line], left[below]
            upper: Row = load(zeros, lanes)
            lower = upper
            for middle in range(len(tile)):
                terms = load(tile[middle], lanes)
                upper = plus_times(upper, first[middle], terms)
                lower = plus_times(lower, second[middle], terms)
            _put(upper, product[line, number * across :], across, spare[1])
            _put(lower, product[below, number * across :], across, spare[1])


@vector_kernel
def _put(total: Row, rest: np.ndarray, across: int, room: np.ndarray) -> None:
    """The last tile may reach past the end of the row."""
    if len(rest) >= across:
        store(total, rest)
    else:
        store(total, room)
        for column in range(len(rest)):
            rest[column] = room[column]
