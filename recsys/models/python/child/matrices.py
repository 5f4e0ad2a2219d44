"""A sparse matrix travels as four entries of a message."""

from typing import Any

from scipy.sparse import csr_matrix

from recsys.models.python.child.wire import Message

_PARTS = ("data", "indices", "indptr", "shape")


def packed(name: str, matrix: Any) -> Message:
    """Return the entries of a message that carry a CSR matrix under that name."""
    return {f"{name}_{part}": getattr(matrix, part) for part in _PARTS}


def unpacked(name: str, message: Message) -> csr_matrix:
    """Return a copy of the matrix that `packed` put in the message. The model may change it."""
    data, indices, indptr, shape = (message[f"{name}_{part}"] for part in _PARTS)
    return csr_matrix((data, indices, indptr), tuple(shape), copy=True)
