"""Vectors and pointers for kernels, as Numba extensions.

A `Vector` is an LLVM vector of float32 or int32. LLVM splits it into whatever registers the processor has,
so one kernel serves SSE, AVX2 and NEON. Loops written with it keep their sums in registers, which Numba's
automatic vectoriser does not manage for small matrices, and they compile faster.

The operators +, −, * and / work lane by lane, and broadcast a scalar. An `@intrinsic` is called without its first
argument, `typing`. It gets the types of the others, and returns its signature and a function that emits LLVM code.
Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_INDEX = ir.IntType(32)
# Loads and stores assume no more alignment than that of one value, in bytes.
_ALIGNMENT = 4


class Vector(types.Type):
    """Numba's type for `lanes` values of one `dtype`."""

    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    """The lanes `picks` of two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(picks)), picks))


def _as_vector(context: Any, builder: Any, value: Any, kind: types.Type, vector: Vector) -> Any:
    """`value` itself, or a scalar repeated in every lane."""
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _INDEX(0))
    return _shuffle(builder, first, first, [0] * vector.lanes)


def _lanewise(operation: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that broadcasts its scalar arguments, and then calls `operation(builder, *vectors)`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = next(kind for kind in signature.args if isinstance(kind, Vector))
        pairs = zip(values, signature.args, strict=True)
        operands = [_as_vector(context, builder, value, kind, vector) for value, kind in pairs]
        return operation(builder, *operands)

    return generate


def _is_float(value: Any) -> bool:
    return isinstance(value.type.element, ir.FloatType)


def _greater(builder: Any, left: Any, right: Any) -> Any:
    if _is_float(left):
        return builder.fcmp_ordered(">", left, right)
    return builder.icmp_signed(">", left, right)


def _define_operator(functions: list[Any], float_name: str, integer_name: str) -> None:
    """Make Python's operator `functions` emit the LLVM instructions of these names for vectors."""

    def operation(builder: Any, left: Any, right: Any) -> Any:
        if _is_float(left):
            return getattr(builder, float_name)(left, right, flags=("contract",))
        return getattr(builder, integer_name)(left, right)

    def result_type(left: types.Type, right: types.Type) -> Vector | None:
        if isinstance(left, Vector):
            return left
        if isinstance(right, Vector):
            return right
        return None

    for function in functions:
        type_callable(function)(lambda context: result_type)
        for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(function, *kinds)(_lanewise(operation))


_define_operator([operator.add, operator.iadd], "fadd", "add")
_define_operator([operator.sub, operator.isub], "fsub", "sub")
_define_operator([operator.mul, operator.imul], "fmul", "mul")
_define_operator([operator.truediv], "fdiv", "sdiv")


@intrinsic
def pointer(typing: Any, array: Any) -> Any:
    """The address of an array's first element. The array must be an argument of the kernel, to stay alive."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def shift(typing: Any, start: Any, offset: Any) -> Any:
    """The pointer `offset` elements after `start`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], [values[1]])

    return start(start, types.intp), generate


def _vector_address(builder: Any, start: Any, offset: Any, vector_type: Any) -> Any:
    return builder.bitcast(builder.gep(start, [offset]), vector_type.as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, start: Any, offset: Any, lanes: Any) -> Any:
    """The vector start[offset : offset + lanes]. `lanes` must be a constant."""
    vector = Vector(start.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _vector_address(builder, values[0], values[1], context.get_value_type(vector))
        return builder.load(address, align=_ALIGNMENT)

    return vector(start, types.intp, lanes), generate


@intrinsic
def store(typing: Any, start: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` from start[offset] on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _vector_address(builder, values[0], values[1], values[2].type)
        builder.store(values[2], address, align=_ALIGNMENT)

    return types.void(start, types.intp, vector), generate


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """`value` in every lane: int32 for an integer, float32 otherwise."""
    dtype = types.int32 if isinstance(value, types.Integer) else types.float32
    vector = Vector(dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[0], value, vector)

    return vector(value, lanes), generate


@intrinsic(prefer_literal=True)
def lane_numbers(typing: Any, lanes: Any) -> Any:
    """The vector 0, 1, …, lanes − 1."""
    count = lanes.literal_value
    numbers = ir.Constant(ir.VectorType(_INDEX, count), list(range(count)))
    return Vector(types.int32, count)(lanes), lambda *_: numbers


@intrinsic
def where_greater(typing: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    """Lane by lane, `chosen if left > right else otherwise`. One of each pair may be a scalar."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tested = types.void(*signature.args[:2])
        picked = types.void(*signature.args[2:])
        mask = _lanewise(_greater)(context, builder, tested, values[:2])
        select = _lanewise(lambda _, if_true, if_false: builder.select(mask, if_true, if_false))
        return select(context, builder, picked, values[2:])

    result = chosen if isinstance(chosen, Vector) else otherwise
    return result(left, right, chosen, otherwise), generate


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(_greater(builder, left, right), left, right)


def _sum(builder: Any, left: Any, right: Any) -> Any:
    if _is_float(left):
        return builder.fadd(left, right)
    return builder.add(left, right)


@intrinsic
def maximum(typing: Any, vector: Any, other: Any) -> Any:
    """Lane by lane, the larger of the two. `other` may be a scalar."""
    return vector(vector, other), _lanewise(_larger)


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that combines the two halves of a vector until one lane is left."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        while value.type.count > 1:
            half = value.type.count // 2
            lower = _shuffle(builder, value, value, list(range(half)))
            upper = _shuffle(builder, value, value, list(range(half, 2 * half)))
            value = combine(builder, lower, upper)
        return builder.extract_element(value, _INDEX(0))

    return generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return vector.dtype(vector), _reduction(_sum)


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    """The largest lane."""
    return vector.dtype(vector), _reduction(_larger)


@intrinsic
def leading_bits(typing: Any, vector: Any, dropped: Any) -> Any:
    """The bits of floats as integers, with the lowest `dropped` cleared. Positive floats keep their order."""
    result = Vector(types.int32, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], context.get_value_type(result))
        mask = builder.shl(values[1].type(-1), values[1])
        return builder.and_(bits, _as_vector(context, builder, mask, types.intp, result))

    return result(vector, types.intp), generate


@intrinsic
def lanes_below(typing: Any, vector: Any, bound: Any) -> Any:
    """An integer whose bit i says that lane i is less than `bound`."""

    def operation(builder: Any, values: Any, bounds: Any) -> Any:
        bits = builder.bitcast(_greater(builder, bounds, values), ir.IntType(vector.lanes))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(vector, bound), _lanewise(operation)


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return bits(bits), generate


@intrinsic
def transpose_8x8(typing: Any, target: Any, target_pitch: Any, source: Any, source_pitch: Any) -> Any:
    """Write the transpose of the 8×8 float32 block at `source` to `target`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(start: Any, pitch: Any, row: int) -> Any:
            offset = builder.mul(pitch, pitch.type(row))
            return _vector_address(builder, start, offset, ir.VectorType(ir.FloatType(), 8))

        rows = [builder.load(address(values[2], values[3], row), align=_ALIGNMENT) for row in range(8)]
        # Each round swaps the off-diagonal blocks of one size.
        for size in (1, 2, 4):
            upper_picks = [lane + 8 - size if lane & size else lane for lane in range(8)]
            lower_picks = [lane + size for lane in upper_picks]
            for row in range(8):
                if row & size:
                    continue
                upper = rows[row]
                lower = rows[row + size]
                rows[row] = _shuffle(builder, upper, lower, upper_picks)
                rows[row + size] = _shuffle(builder, upper, lower, lower_picks)
        for row, value in enumerate(rows):
            builder.store(value, address(values[0], values[1], row), align=_ALIGNMENT)

    return types.void(target, types.intp, source, types.intp), generate
