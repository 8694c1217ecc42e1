"""Eight numbers as one value inside a kernel, which LLVM maps to whatever SIMD registers the machine has.

A row of a solver's arrays has one number a label. The automatic vectoriser leaves loops that short
scalar, and never vectorises `exp`. So kernels work on C-ordered arrays whose rows are padded to a
multiple of `WIDTH`, through the operations here. Arithmetic takes two such values, or one and a number.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, overload, register_model, type_callable

from textmaxent.base.jit import kernel

WIDTH = 8

inlined = kernel(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)
"""For a part of a kernel. Python must never call it. It counts no references, so it cannot make an array."""

_INT = ir.IntType(32)
# Fused multiply-add, but no other fast maths: sums keep their order, and NaN stays NaN.
_FUSE = ("contract",)
_Emitter = Callable[[Any, Any, Any], Any]
# Callers leave out the first argument, which type checkers would otherwise ask for.
_operation: Callable[[Any], Callable[..., Any]] = intrinsic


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


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, wanted: _Lanes) -> Any:
    if isinstance(given, _Lanes):
        return value
    number = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(context.get_value_type(wanted)(None), number, _INT(0))
    return _pick(builder, first, [0] * WIDTH)


def _opened(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind.layout != "C":
        raise TypeError(f"A C-ordered array is needed, not {kind}.")
    return context.make_array(kind)(context, builder, value)


def _flat_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(_opened(context, builder, signature.args[0], arguments[0]).data, [arguments[1]])


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    # Stops LLVM from unrolling loops over lanes, which are too short to gain by it.
    builder.function.attributes.add("optsize")
    array = _opened(context, builder, signature.args[0], arguments[0])
    row, column = (context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2))
    offset = builder.add(
        builder.mul(row, builder.extract_value(array.shape, signature.args[0].ndim - 1)), column
    )
    vector = context.get_value_type(_Lanes(signature.args[0].dtype))
    return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())


@_operation
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + WIDTH]. A flat array is row 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _Lanes(array.dtype)(array, row, column), generate


@_operation
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _as_lanes(context, builder, arguments[3], signature.args[3], _Lanes(array.dtype))
        builder.store(vector, _address(context, builder, signature, arguments), align=4)

    return types.none(array, row, column, value), generate


@_operation
def gather(_: Any, table: Any, column: Any, rows: Any, at: Any) -> Any:
    """table[rows.flat[at : at + WIDTH], column]. A flat table is column 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, places = (_opened(context, builder, signature.args[i], arguments[i]) for i in (0, 2))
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
def filled(_: Any, array: Any, number: Any) -> Any:
    """The number in every lane, at the array's precision."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_lanes(context, builder, arguments[1], signature.args[1], signature.return_type)

    return _Lanes(array.dtype)(array, number), generate


@_operation
def exp(_: Any, lanes: Any) -> Any:
    """eˣ = 2ᵏ · eʳ, with eʳ by its series. The caller keeps x between −80 and 80."""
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


def larger(a: Any, b: Any) -> Any:
    """The larger in each lane. Like the next two, it has a body only inside a kernel."""


def smaller(a: Any, b: Any) -> Any:
    """The smaller in each lane."""


def equal(a: Any, b: Any) -> Any:
    """1 in each lane where they are equal, else 0."""


def _lane_by_lane(emit: _Emitter, *functions: Any) -> None:
    def result_type(a: Any, b: Any) -> Any:
        return next((operand for operand in (a, b) if isinstance(operand, _Lanes)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = zip(arguments, signature.args, strict=True)
        return emit(
            builder, *(_as_lanes(context, builder, *each, signature.return_type) for each in operands)
        )

    for function in functions:
        type_callable(function)(lambda _: result_type)
        for kinds in [(_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)]:
            lower_builtin(function, *kinds)(generate)


def _for_two_numbers(function: Any, body: Any) -> None:
    overload(function)(lambda a, b: None if _Lanes in (type(a), type(b)) else body)


def _across_lanes(emit: _Emitter) -> Any:
    def reduce(_: Any, lanes: Any) -> Any:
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


def _one_if_equal(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", a, b), a.type([1.0] * WIDTH), a.type([0.0] * WIDTH))


_lane_by_lane(_add, operator.add, operator.iadd)
_lane_by_lane(lambda builder, a, b: builder.fsub(a, b, flags=_FUSE), operator.sub, operator.isub)
_lane_by_lane(lambda builder, a, b: builder.fmul(a, b, flags=_FUSE), operator.mul, operator.imul)
_lane_by_lane(lambda builder, a, b: builder.fdiv(a, b), operator.truediv)
_lane_by_lane(_choose(">"), larger)
_lane_by_lane(_choose("<"), smaller)
_lane_by_lane(_one_if_equal, equal)
_for_two_numbers(larger, lambda a, b: max(a, b))
_for_two_numbers(smaller, lambda a, b: min(a, b))
total = _across_lanes(_add)
largest = _across_lanes(_choose(">"))


@inlined
def add_to(array: Any, row: Any, column: int, lanes: Any) -> None:
    store(array, row, column, load(array, row, column) + lanes)


@inlined
def four_items(array: Any, at: int) -> tuple[Any, Any, Any, Any]:
    return item(array, at), item(array, at + 1), item(array, at + 2), item(array, at + 3)
