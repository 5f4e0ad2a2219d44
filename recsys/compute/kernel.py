"""The one way in which functions are compiled, and all that relies on Numba's internals."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
import xxhash
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.core.event import install_timer
from numba.extending import intrinsic, models, register_model

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

_LINE_BYTES = 64
LANE = 32
_REORDER = ("reassoc", "contract")
_SHARED = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_CACHE = Path(
    os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("recsys"),
    f"kernels-{xxhash.xxh3_64_hexdigest(_SHARED)}",
)


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and run it without the GIL."""
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """A kernel for the innermost loops. It cannot allocate, and calls only kernels like itself.

    Its sums may be reordered, which lets them use vector instructions, and it counts no
    references, for which threads that slice the same array would otherwise compete.
    """
    return _compile(function, fastmath={*_REORDER}, _nrt=False)


def _compile(function: Function, **flags: Any) -> Function:
    config: Any = numba.config
    # Numba reads the folder when it decorates; other people's functions keep theirs.
    theirs, config.CACHE_DIR = config.CACHE_DIR, str(_CACHE)
    try:
        jit = numba.njit(nogil=True, cache=True, error_model="numpy", **flags)
        return cast(Function, jit(function))
    finally:
        config.CACHE_DIR = theirs


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    """The result and its seconds, less any spent on compiling or loading kernels."""
    compiling: list[float] = []
    with install_timer("numba:compiler_lock", compiling.append):
        start = time.perf_counter()
        result = work()
        seconds = time.perf_counter() - start
    return result, max(seconds - sum(compiling), 0.0)


def padded_rows(count: int, length: int) -> np.ndarray:
    """Zeros, in rows of whole lanes that start on a cache line, as `load` reads best."""
    width = -(-length // LANE) * LANE
    flat = np.zeros(count * width + _LINE_BYTES, np.float32)
    return flat[-flat.ctypes.data % _LINE_BYTES // 4 :][: count * width].reshape(count, width)


def lanes_of(rows: np.ndarray) -> tuple[int, ...]:
    """A tuple's length is part of its type, so it tells the compiler how long the rows are."""
    return (0,) * (rows.shape[1] // LANE)


class Row(numba.types.Type):
    """A whole row of float32 as one value. LLVM splits it into any processor's registers."""

    def __init__(self, length: int) -> None:
        self.vector = ir.VectorType(ir.FloatType(), length)
        super().__init__(f"Row({length})")


register_model(Row)(lambda manager, row: models.PrimitiveModel(manager, row, row.vector))


@intrinsic
def load(_: Any, array: Any = None, lanes: Any = None) -> Any:
    """The row in a contiguous array."""
    row = Row(len(lanes) * LANE)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.load(builder.bitcast(data, row.vector.as_pointer()), align=4)

    return row(array, lanes), emit


@intrinsic
def store(_: Any, row: Any = None, array: Any = None) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[1]).data
        builder.store(arguments[0], builder.bitcast(data, row.vector.as_pointer()), align=4)

    return numba.types.void(row, array), emit


@intrinsic
def dot(_: Any, first: Any = None, second: Any = None) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), first.vector])
        name = f"llvm.vector.reduce.fadd.v{first.vector.count}f32"
        products = builder.fmul(*arguments, flags=_REORDER)
        total = get_or_insert_function(builder.module, kind, name)
        return builder.call(total, [ir.FloatType()(-0.0), products], fastmath=_REORDER)

    return numba.types.float32(first, second), emit


@intrinsic
def plus_times(_: Any, row: Any = None, factor: Any = None, other: Any = None) -> Any:
    """`row + factor * other`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index = ir.IntType(32)
        one = builder.insert_element(row.vector(None), arguments[1], index(0))
        spread = builder.shuffle_vector(one, one, ir.VectorType(index, row.vector.count)(None))
        scaled = builder.fmul(spread, arguments[2], flags=_REORDER)
        return builder.fadd(arguments[0], scaled, flags=_REORDER)

    return row(row, numba.types.float32, other), emit


@intrinsic
def prefetch(_: Any, array: Any = None, lanes: Any = None) -> Any:
    """Start to load the row in an array into the cache, without waiting for it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, keep_close, is_data = flag(0), flag(3), flag(1)
        for offset in range(0, len(lanes) * LANE * 4, _LINE_BYTES):
            line = builder.gep(builder.bitcast(data, pointer), [flag(offset)])
            builder.call(function, [line, to_read, keep_close, is_data])

    return numba.types.void(array, lanes), emit
