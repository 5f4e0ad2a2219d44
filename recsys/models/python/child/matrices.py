"""A sparse matrix as entries of a message, and back again."""

from typing import Any

from scipy.sparse import csr_matrix

from recsys.models.python.child.wire import Message

_PARTS = ("data", "indices", "indptr", "shape")


def packed(name: str, matrix: Any) -> Message:
    return {f"{name}_{part}": getattr(matrix, part) for part in _PARTS}


def unpacked(name: str, message: Message) -> csr_matrix:
    """A copy, which the model may change."""
    data, indices, indptr, shape = (message[f"{name}_{part}"] for part in _PARTS)
    return csr_matrix((data, indices, indptr), tuple(shape), copy=True)
