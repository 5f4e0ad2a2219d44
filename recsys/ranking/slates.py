"""A list of a slate also holds the items that no model can score, and is judged as a whole."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.grouping import owners
from recsys.compute.heap import EMPTY
from recsys.compute.sparse import entries_of
from recsys.ranking.lists import Lists
from recsys.surfaces.requests import Requests


def whole_slates(lists: Lists, requests: Requests, truth: csr_array, by_position: bool) -> Lists:
    """Complete lists that have room for their whole slates, and give each its `auc`.

    The candidates that the selector could not list follow those that it did. The rest of the slate
    is not listed, and counts as last. With `by_position`, production's order replaces the model's.
    """
    slates, candidates = requests.slates, requests.candidates
    assert slates is not None and candidates is not None
    row, item, starts = owners(slates.indptr), slates.indices, slates.indptr[:-1]

    def among(matrix: csr_array) -> np.ndarray:
        marks = np.zeros(slates.nnz, np.bool_)
        marks[entries_of(slates, owners(matrix.indptr), matrix.indices)[0]] = True
        return marks

    listed, liked = among(candidates), among(truth)
    request, place = filled = np.nonzero(lists.top >= 0)
    rank = np.full(slates.nnz, np.inf, np.float32)
    rank[entries_of(slates, request, lists.top[filled])[0]] = place
    added = listed & liked & np.isinf(rank)
    ties = _tie_order(requests, item)
    order = np.lexsort((ties, slates.data if by_position else rank, ~listed, row))
    listed, liked, place = listed[order], liked[order], np.arange(slates.nnz) - starts[row]
    top = np.full_like(lists.top, EMPTY)
    top[row[listed], place[listed]] = item[order][listed]
    # A liked item is behind as many others as its place is past the best that it could have.
    hits = np.add.reduceat(liked, starts, dtype=np.int64)
    wrong = np.add.reduceat(liked * place, starts) - hits * (hits - 1) // 2
    lists = replace(lists, top=top, auc=1 - wrong / (hits * (np.diff(slates.indptr) - hits)))
    if lists.retrieved is not None:
        lists = replace(
            lists, retrieved=lists.retrieved + np.add.reduceat(added, starts, dtype=int)
        )
    if by_position:
        lists = replace(lists, fallback=np.zeros_like(lists.fallback), scored=top >= 0)
    return lists


def _tie_order(requests: Requests, items: np.ndarray) -> np.ndarray:
    """Give the catalogue's items their fallback order, and put the others after them, by id."""
    size, order = requests.past.catalogue_size, items.copy()
    lacking, which = np.unique(items[items >= size], return_inverse=True)
    by_id = requests.known.item_ids.iloc[lacking].argsort().to_numpy()
    order[items >= size] = size + np.argsort(by_id)[which]
    return order
