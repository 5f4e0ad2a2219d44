"""A kernel can treat a row of floats as one value, and keep it in vector registers."""

import math
from functools import reduce
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core.cgutils import get_or_insert_function, pack_array, unpack_tuple
from numba.extending import intrinsic, models, register_model

from recsys.compute.kernel import REORDER

LANE = 32
"""A row is a whole number of lanes. LLVM splits a lane into any processor's registers."""
AT_ONCE = 3 if binding.get_host_cpu_features().get("avx512f") else 1
"""How many lanes each of two rows can have, and stay in the registers. It changes no result."""
_LINE_BYTES = 64
_INDEX = ir.IntType(32)

Lanes = tuple[int, ...]
"""A tuple's length is part of its type, so it tells the compiler how long a row is."""


def lanes_for(length: int) -> Lanes:
    return (0,) * -(-length // LANE)


def aligned(*shape: int) -> np.ndarray:
    """An empty float32 array that starts on a cache line, as `load` reads best."""
    flat = np.empty(math.prod(shape) + _LINE_BYTES, np.float32)
    return flat[-flat.ctypes.data % _LINE_BYTES // 4 :][: math.prod(shape)].reshape(shape)


def padded_rows(count: int, length: int) -> np.ndarray:
    """Zeros, in aligned rows of whole lanes."""
    rows = aligned(count, LANE * len(lanes_for(length)))
    rows[:] = 0
    return rows


class Row(numba.types.Type):
    """A row of floats is kept as separate lanes, since LLVM is slow with one odd-sized vector."""

    def __init__(self, number: Any, lanes: int) -> None:
        self.number, self.lanes = number, lanes
        self.lane = ir.VectorType(
            ir.FloatType() if number.bitwidth == 32 else ir.DoubleType(), LANE
        )
        super().__init__(f"Row({number}, {lanes})")


@register_model(Row)
def _model(manager: Any, row: Row) -> Any:
    return models.PrimitiveModel(manager, row, ir.ArrayType(row.lane, row.lanes))


@intrinsic
def load(_: Any, array: Any = None, lanes: Any = None) -> Any:
    """The row at the start of a contiguous array."""
    row = Row(array.dtype, len(lanes))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return pack_array(
            builder, [builder.load(at, align=4) for at in _places(builder, data, row)]
        )

    return row(array, lanes), emit


@intrinsic
def store(_: Any, row: Any = None, array: Any = None) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[1]).data
        for lane, at in zip(
            unpack_tuple(builder, arguments[0]), _places(builder, data, row), strict=True
        ):
            builder.store(lane, at, align=4)

    return numba.types.void(row, array), emit


@intrinsic
def dot(_: Any, first: Any = None, second: Any = None) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        products = [builder.fmul(*pair, flags=REORDER) for pair in _pairs(builder, *arguments)]
        total = reduce(lambda one, other: builder.fadd(one, other, flags=REORDER), products)
        return _across(builder, "fadd", first.lane.element(-0.0), total, flags=REORDER)

    return first.number(first, second), emit


@intrinsic
def highest(_: Any, row: Any = None) -> Any:
    """NaN if the row has one."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def larger(one: Any, other: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", one, other), one, other)

        lanes = unpack_tuple(builder, arguments[0])
        gaps = reduce(builder.or_, [builder.fcmp_unordered("uno", one, one) for one in lanes])
        peak = _across(builder, "fmax", reduce(larger, lanes), flags=("nnan",))
        return builder.select(_across(builder, "or", gaps), row.lane.element(np.nan), peak)

    return row.number(row), emit


@intrinsic
def plus_times(_: Any, row: Any = None, factor: Any = None, other: Any = None) -> Any:
    """`row + factor * other`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        one = builder.insert_element(row.lane(None), arguments[1], _INDEX(0))
        spread = builder.shuffle_vector(one, one, ir.VectorType(_INDEX, LANE)(None))
        sums = [
            builder.fadd(own, builder.fmul(spread, added, flags=REORDER), flags=REORDER)
            for own, added in _pairs(builder, arguments[0], arguments[2])
        ]
        return pack_array(builder, sums)

    return row(row, row.number, other), emit


@intrinsic
def prefetch(_: Any, array: Any = None, lanes: Any = None) -> Any:
    """Start to load the row in an array into the cache, without waiting for it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, _INDEX, _INDEX, _INDEX])
        function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, keep_close, is_data = _INDEX(0), _INDEX(3), _INDEX(1)
        for offset in range(0, len(lanes) * LANE * array.dtype.bitwidth // 8, _LINE_BYTES):
            line = builder.gep(builder.bitcast(data, pointer), [_INDEX(offset)])
            builder.call(function, [line, to_read, keep_close, is_data])

    return numba.types.void(array, lanes), emit


def _places(builder: Any, data: Any, row: Row) -> list[Any]:
    first = builder.bitcast(data, row.lane.as_pointer())
    return [builder.gep(first, [_INDEX(at)]) for at in range(row.lanes)]


def _pairs(builder: Any, first: Any, second: Any) -> list[tuple[Any, Any]]:
    return [*zip(unpack_tuple(builder, first), unpack_tuple(builder, second), strict=True)]


def _across(builder: Any, operation: str, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    """One of LLVM's reductions, of the last of the values."""
    element = values[-1].type.element
    kind = ir.FunctionType(element, [value.type for value in values])
    name = f"llvm.vector.reduce.{operation}.v{LANE}{element.intrinsic_name}"
    return builder.call(get_or_insert_function(builder.module, kind, name), values, fastmath=flags)
