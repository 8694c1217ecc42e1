"""SIMD operations for kernels. Eight floats form one value, which LLVM maps to vector registers.

A row of a solver's arrays has one number for each label. LLVM does not vectorise loops that short, and never
vectorises `exp`. So kernels pad the rows of C-ordered arrays to a multiple of `WIDTH`, and use the operations
here. The operators + − * / take two such values, or one and a number. `exp`, `absolute`, `larger`, `smaller`
and `largest` also take plain numbers, so that one formula can serve both. No operation checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

WIDTH = 8

Lanes = Any
"""Eight floats. The type exists only inside kernels."""
Padded = NDArray[np.floating]
"""An array of floats whose rows are padded to a multiple of `WIDTH`."""

_CACHE_LINE = 64
_INT = ir.IntType(32)
# Fused multiply-add, but no other fast maths: sums keep their order, and NaN stays NaN.
_FUSE = ("contract",)
_Emitter = Callable[[Any, Any, Any], Any]
# Numba supplies an intrinsic's first argument. This type stops type checkers from asking callers for it.
_operation: Callable[[Any], Callable[..., Any]] = intrinsic


def whole_lanes(count: Any) -> Any:
    """Round a number, or an array of numbers, up to a multiple of `WIDTH`."""
    return -(-count // WIDTH) * WIDTH


def aligned_zeros(n_rows: int, width: int, dtype: type) -> Padded:
    """Return an array of zeros that starts on a cache line, so that no load of lanes straddles two lines."""
    size = n_rows * width * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    skip = -memory.ctypes.data % _CACHE_LINE
    return memory[skip : skip + size].view(dtype).reshape(n_rows, width)


def as_padded(values: NDArray[np.generic], dtype: type) -> Padded:
    """Return an aligned copy of a matrix, with zeros added to fill the last lanes of each row."""
    array = aligned_zeros(len(values), whole_lanes(values.shape[1]), dtype)
    array[:, : values.shape[1]] = values
    return array


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH))


def _pick(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(lanes))(lanes))


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    """Convert a value to the wanted type. A number becomes lanes by being copied to each."""
    if isinstance(given, _Lanes) or not isinstance(wanted, _Lanes):
        return context.cast(builder, value, given, wanted)
    number = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(context.get_value_type(wanted)(None), number, _INT(0))
    return _pick(builder, first, [0] * WIDTH)


def _array_fields(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind.layout != "C":
        raise TypeError(f"A C-ordered array is needed, not {kind}.")
    return context.make_array(kind)(context, builder, value)


def _flat_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(_array_fields(context, builder, signature.args[0], arguments[0]).data, [arguments[1]])


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    # Stops LLVM from unrolling loops over lanes, which are too short to gain by it.
    builder.function.attributes.add("optsize")
    array = _array_fields(context, builder, signature.args[0], arguments[0])
    row, column = (context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2))
    offset = builder.add(
        builder.mul(row, builder.extract_value(array.shape, signature.args[0].ndim - 1)), column
    )
    vector = context.get_value_type(_Lanes(signature.args[0].dtype))
    return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())


@_operation
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + WIDTH]. With row 0, any array is read as a flat one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _Lanes(array.dtype)(array, row, column), generate


@_operation
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """array[row, column : column + WIDTH] = value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _convert(context, builder, arguments[3], signature.args[3], _Lanes(array.dtype))
        builder.store(vector, _address(context, builder, signature, arguments), align=4)

    return types.none(array, row, column, value), generate


@_operation
def add_to(_: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """array[row, column : column + WIDTH] += lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(_add(builder, builder.load(address, align=4), arguments[3]), address, align=4)

    return types.none(array, row, column, _Lanes(array.dtype)), generate


@_operation
def gather(_: Any, table: Any, column: Any, rows: Any, at: Any) -> Any:
    """table[rows.flat[at : at + WIDTH], column]. A flat table is column 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, places = (_array_fields(context, builder, signature.args[i], arguments[i]) for i in (0, 2))
        index = context.get_value_type(types.intp)
        stride = builder.extract_value(values.shape, 1) if table.ndim == 2 else index(1)
        vector = context.get_value_type(signature.return_type)(None)
        for lane in range(WIDTH):
            row = builder.load(builder.gep(places.data, [builder.add(arguments[3], index(lane))]))
            offset = builder.add(builder.mul(builder.zext(row, index), stride), arguments[1])
            vector = builder.insert_element(
                vector, builder.load(builder.gep(values.data, [offset])), _INT(lane)
            )
        return vector

    return _Lanes(table.dtype)(table, types.intp, rows, types.intp), generate


@_operation
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start bringing array.flat[index] into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_flat_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, _INT(0), _INT(3), _INT(1)])

    return types.none(array, types.intp), generate


@_operation
def item(_: Any, array: Any, index: Any) -> Any:
    """array.flat[index], without Numba's test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_flat_address(context, builder, signature, arguments))

    return array.dtype(array, types.intp), generate


@_operation
def four_items(_: Any, array: Any, index: Any) -> Any:
    """array.flat[index : index + 4], as a tuple."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _flat_address(context, builder, signature, arguments)
        items = [builder.load(builder.gep(first, [_INT(k)])) for k in range(4)]
        return context.make_tuple(builder, signature.return_type, items)

    return types.UniTuple(array.dtype, 4)(array, types.intp), generate


def _mask(comparison: str) -> Callable[..., Lanes]:
    def mask(_: Any, array: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            limit = _convert(context, builder, arguments[1], types.int32, _Lanes(types.int32))
            holds = builder.icmp_signed(comparison, limit.type([*range(WIDTH)]), limit)
            vector = context.get_value_type(signature.return_type)
            return builder.select(holds, vector([1.0] * WIDTH), vector([0.0] * WIDTH))

        return _Lanes(array.dtype)(array, types.int32), generate

    return _operation(mask)


only_lane = _mask("==")
"""only_lane(array, k) has 1 in lane k, if there is one, and 0 in the others, at the array's precision."""
first_lanes = _mask("<")
"""first_lanes(array, k) has 1 in the first k lanes and 0 in the others, at the array's precision."""


@_operation
def filled(_: Any, array: Any, number: Any) -> Any:
    """The number in every lane, at the array's precision."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _convert(context, builder, arguments[1], signature.args[1], signature.return_type)

    return _Lanes(array.dtype)(array, number), generate


@_operation
def exp(_: Any, lanes: Any) -> Any:
    """eˣ = 2ᵏ · eʳ, with eʳ from its Taylor series. The caller must keep x between −80 and 80."""
    if not isinstance(lanes, _Lanes):
        return lanes(lanes), lambda context, builder, signature, x: context.get_function(math.exp, signature)(
            builder, x
        )
    mantissa_bits, degree = (23, 6) if lanes.dtype == types.float32 else (52, 12)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = arguments[0]
        integers = ir.VectorType(ir.IntType(lanes.dtype.bitwidth), WIDTH)

        def every(number: float) -> Any:
            return x.type([number] * WIDTH)

        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)

        # Adding this rounds a number to a whole one, and leaves that in the lowest bits.
        rounder = every(1.5 * 2**mantissa_bits)
        k = multiply_add(x, every(1 / math.log(2)), rounder)
        r = multiply_add(builder.fsub(k, rounder), every(-math.log(2)), x)
        series = every(1 / math.factorial(degree))
        for power in reversed(range(degree)):
            series = multiply_add(series, r, every(1 / math.factorial(power)))
        exponent = builder.shl(builder.bitcast(k, integers), integers([mantissa_bits] * WIDTH))
        return builder.bitcast(builder.add(builder.bitcast(series, integers), exponent), x.type)

    return lanes(lanes), generate


@_operation
def absolute(_: Any, lanes: Any) -> Any:
    """The absolute value of each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _choose(">")(builder, arguments[0], builder.fneg(arguments[0]))

    return lanes(lanes), generate


def larger(a: Any, b: Any) -> Any:
    """The larger in each lane. Like `smaller`, it has a body only inside a kernel."""


def smaller(a: Any, b: Any) -> Any:
    """The smaller in each lane."""


def _lane_by_lane(emit: _Emitter, *functions: Any, for_numbers: Any = None) -> None:
    """Define functions of two operands. If `for_numbers` is a type, two numbers give a result of it."""

    def result_type(a: Any, b: Any) -> Any:
        return next((operand for operand in (a, b) if isinstance(operand, _Lanes)), for_numbers)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_convert(context, builder, *each, signature.return_type) for each in operands))

    for function in functions:
        type_callable(function)(lambda _: result_type)
        for kinds in [(_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)]:
            lower_builtin(function, *kinds)(generate)
        if for_numbers:
            lower_builtin(function, types.Number, types.Number)(generate)


def _across_lanes(emit: _Emitter) -> Any:
    def reduce(_: Any, lanes: Any) -> Any:
        if not isinstance(lanes, _Lanes):
            return lanes(lanes), lambda context, builder, signature, arguments: arguments[0]

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = arguments[0]
            while half := vector.type.count // 2:
                low, high = (_pick(builder, vector, [*range(at, at + half)]) for at in (0, half))
                vector = emit(builder, low, high)
            return builder.extract_element(vector, _INT(0))

        return lanes.dtype(lanes), generate

    return _operation(reduce)


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=_FUSE)


def _choose(comparison: str) -> _Emitter:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, b, a), b, a)


_lane_by_lane(_add, operator.add, operator.iadd)
_lane_by_lane(lambda builder, a, b: builder.fsub(a, b, flags=_FUSE), operator.sub, operator.isub)
_lane_by_lane(lambda builder, a, b: builder.fmul(a, b, flags=_FUSE), operator.mul, operator.imul)
_lane_by_lane(lambda builder, a, b: builder.fdiv(a, b), operator.truediv)
_lane_by_lane(_choose(">"), larger, for_numbers=types.float64)
_lane_by_lane(_choose("<"), smaller, for_numbers=types.float64)
total = _across_lanes(_add)
"""The sum of the lanes."""
largest = _across_lanes(_choose(">"))
"""The largest of the lanes."""
