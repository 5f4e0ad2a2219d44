"""Boosted trees, asked many rows at once. All that relies on scikit-learn's internals is here."""

from typing import Any

import numpy as np

from recsys.compute.kernel import vector_kernel

ROWS_AT_ONCE = 512


class Trees:
    """Each split is put to a whole run of rows, which takes vector instructions and no branch."""

    def __init__(self, boosting: Any) -> None:
        """From a fitted `HistGradientBoostingClassifier` of two classes."""
        trees = [tree.nodes for (tree,) in boosting._predictors]
        self._nodes, self._base = np.concatenate(trees), float(boosting._baseline_prediction[0, 0])
        self._starts = np.cumsum([0, *map(len, trees)])

    def decide(self, values: np.ndarray) -> np.ndarray:
        """Its `decision_function`, for features × rows."""
        totals, places = np.full(values.shape[1], self._base), np.empty(ROWS_AT_ONCE, np.int32)
        _add_leaves(self._nodes, self._starts, values, places, totals)
        return totals


@vector_kernel
def _add_leaves(
    nodes: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
    places: np.ndarray,
    totals: np.ndarray,
) -> None:
    for first in range(0, len(totals), ROWS_AT_ONCE):
        rows = slice(first, first + ROWS_AT_ONCE)
        total = totals[rows]
        for number in range(len(starts) - 1):
            tree = nodes[starts[number] : starts[number + 1]]
            for row in range(len(places)):
                places[row] = 0
            for place in range(len(tree)):  # A node comes before its children.
                if not tree[place]["is_leaf"]:
                    _split(tree[place], place, values[tree[place]["feature_idx"]][rows], places)
            for row in range(len(total)):
                total[row] += tree[np.uint32(places[row])]["value"]


@vector_kernel
def _split(node: Any, place: int, values: np.ndarray, places: np.ndarray) -> None:
    """Move the rows that are at this node on to its children."""
    here, left, right = np.int32(place), np.int32(node["left"]), np.int32(node["right"])
    limit, gaps = node["num_threshold"], left if node["missing_go_to_left"] else right
    for row in range(len(values)):
        child = left if values[row] <= limit else right
        child = gaps if np.isnan(values[row]) else child
        places[row] = child if places[row] == here else places[row]
