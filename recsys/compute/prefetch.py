"""Asking for memory before it is needed."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from recsys.compute.kernel import vector_kernel

_LINE_BYTES = 64


@vector_kernel
def prefetch_rows(table: np.ndarray, rows: np.ndarray) -> None:
    """Start to load these rows into the cache, without waiting for them."""
    for row in rows:
        start = np.int64(table.ctypes.data) + row * table.strides[0]
        for offset in range(0, table.strides[0], _LINE_BYTES):
            _prefetch(start + offset)


@intrinsic
def _prefetch(_: Any, address: Any = None) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, keep_close, is_data = flag(0), flag(3), flag(1)
        builder.call(
            function, [builder.inttoptr(arguments[0], pointer), to_read, keep_close, is_data]
        )

    return types.void(types.int64), emit
