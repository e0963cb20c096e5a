"""`Lanes`: a vector of 64 float64 values, one for each mask, as a numba type.

Arithmetic is element-wise, and broadcasts scalars. A comparison returns the word of the lanes in which it is true.
These are LLVM vectors, so every processor runs them at its own SIMD width. numba's auto-vectoriser cannot replace
them: it does not convert the bits of a word to a vector mask, or keep sums in registers across a loop over lanes.

A *strip* is a vector of `STRIP_LENGTH` consecutive array elements, which may be integers. Most operations take either.

This is the only module that uses LLVM directly. Intrinsics are named after the operation, as in NumPy.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from reliomics.features.kernels import LANE_COUNT, STRIP_LENGTH

Lanes = Any

_WORD = ir.IntType(64)
_FLOATS, _INTEGERS, _BYTES = (ir.VectorType(element, LANE_COUNT) for element in (ir.DoubleType(), _WORD, ir.IntType(8)))


class _VectorType(types.Type):
    def __init__(self, dtype: Any, llvm: Any) -> None:
        self.dtype, self.llvm = dtype, llvm
        super().__init__(f"Vector({llvm})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.llvm)


_LANES = _VectorType(types.float64, _FLOATS)
_STRIPS = {
    dtype: _VectorType(dtype, ir.VectorType(element, STRIP_LENGTH))
    for dtype, element in {
        types.int32: ir.IntType(32),
        types.int64: _WORD,
        types.float32: ir.FloatType(),
        types.float64: ir.DoubleType(),
    }.items()
}

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic
"""Declares an operation for kernels. The function is given numba's context and the types of the arguments."""


def _find_vector_type(*numba_types: Any) -> _VectorType:
    return next((numba_type for numba_type in numba_types if isinstance(numba_type, _VectorType)), _LANES)


def _emit_broadcast(builder: Any, number: Any, vector: Any) -> Any:
    first_lane = builder.insert_element(vector(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(cgutils.int32_t, vector.count)(None))


def _emit_word_to_flags(builder: Any, word: Any, count: int = LANE_COUNT) -> Any:
    return builder.bitcast(builder.trunc(word, ir.IntType(count)), ir.VectorType(ir.IntType(1), count))


def _emit_flags_to_word(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _WORD)


def _build_code_generator(emit: Callable[..., Any], scalar_positions: tuple[int, ...] = ()) -> Callable[..., Any]:
    """Build a numba code generator that calls `emit` with each array as its data pointer and each scalar broadcast.

    The arguments at `scalar_positions`, which are indices and words, are passed as int64 instead.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, values = _find_vector_type(*signature.args), []
        for position, (numba_type, value) in enumerate(zip(signature.args, arguments, strict=True)):
            if isinstance(numba_type, types.Array):
                value = context.make_array(numba_type)(context, builder, value).data
            elif position in scalar_positions:
                value = context.cast(builder, value, numba_type, types.int64)
            elif numba_type != vector:
                value = _emit_broadcast(builder, context.cast(builder, value, numba_type, vector.dtype), vector.llvm)
            values.append(value)
        result = emit(builder, *values)
        return context.get_dummy_value() if signature.return_type == types.void else result

    return generate


def _emit_row_address(builder: Any, data: Any, row: Any, vector: Any = _FLOATS) -> Any:
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row])


def _emit_strip_address(builder: Any, data: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(data, [start]), ir.VectorType(data.type.pointee, STRIP_LENGTH).as_pointer())


def _emit_llvm_call(builder: Any, name: str, value: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic that is overloaded on the type of the vector `value`, and returns that type."""
    function = ir.FunctionType(value.type, [argument.type for argument in (value, *arguments)])
    name = f"llvm.{name}.v{value.type.count}{value.type.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, function, name), [value, *arguments])


def _define_operator(function: Any, emit: Callable[..., Any], result_type: Any = None) -> None:
    """Overload a binary operator for two vectors, or a vector and a scalar. By default it returns a vector."""

    def infer_type(left: Any, right: Any) -> Any:
        vector = _find_vector_type(left, right)
        is_supported = vector in (left, right) and all(
            side == vector or isinstance(side, types.Number) for side in (left, right)
        )
        return (result_type or vector) if is_supported else None

    type_callable(function)(lambda _: infer_type)
    for sides in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
        lower_builtin(function, *sides)(_build_code_generator(emit))


def _emit_arithmetic(name: str, builder: Any, x: Any, y: Any) -> Any:
    is_integer = isinstance(x.type.element, ir.IntType)
    return getattr(builder, name)(x, y) if is_integer else getattr(builder, f"f{name}")(x, y, flags=["contract"])


def _emit_flags(predicate: str, builder: Any, x: Any, y: Any) -> Any:
    return (builder.icmp_signed if isinstance(x.type.element, ir.IntType) else builder.fcmp_ordered)(predicate, x, y)


def _emit_comparison(predicate: str, builder: Any, x: Any, y: Any) -> Any:
    return _emit_flags_to_word(builder, _emit_flags(predicate, builder, x, y))


for _name, _instruction in {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "and": "and_"}.items():
    for _operator in (getattr(operator, f"__{_name}__"), getattr(operator, f"__i{_name}__")):
        _define_operator(_operator, partial(_emit_arithmetic, _instruction))
for _operator, _predicate in {operator.gt: ">", operator.lt: "<", operator.eq: "=="}.items():
    _define_operator(_operator, partial(_emit_comparison, _predicate), types.int64)


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    """Return a vector with `number` in every lane."""
    return _LANES(number), _build_code_generator(lambda _, x: x)


@intrinsic
def broadcast_strip(_: Any, number: Any) -> Any:
    """Return a strip of the type of `number`, with it in every element."""
    vector = _STRIPS[number]
    return vector(number), lambda _, builder, __, arguments: _emit_broadcast(builder, arguments[0], vector.llvm)


@intrinsic
def where(_: Any, word: Any, if_true: Any, if_false: Any) -> Any:
    """Select `if_true` in the lanes of `word`, and `if_false` in the others."""
    signature = _find_vector_type(if_true, if_false)(word, if_true, if_false)
    return signature, _build_code_generator(
        lambda builder, w, x, y: builder.select(_emit_word_to_flags(builder, w, x.type.count), x, y), (0,)
    )


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Return the element-wise maximum, or `right` where either is NaN."""
    return _find_vector_type(left, right)(left, right), _build_code_generator(
        lambda builder, x, y: builder.select(_emit_flags(">", builder, x, y), x, y)
    )


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    """Return the element-wise square root."""
    return _find_vector_type(x)(x), _build_code_generator(lambda builder, x: _emit_llvm_call(builder, "sqrt", x))


@intrinsic
def absolute(_: Any, x: Any) -> Any:
    """Return the element-wise absolute value."""
    return _LANES(x), _build_code_generator(lambda builder, x: _emit_llvm_call(builder, "fabs", x))


@intrinsic
def floor(_: Any, x: Any) -> Any:
    """Round each lane down."""
    return _LANES(x), _build_code_generator(lambda builder, x: _emit_llvm_call(builder, "floor", x))


@intrinsic
def exp(_: Any, x: Any) -> Any:
    """Return the element-wise exponential."""
    return _LANES(x), _build_code_generator(lambda builder, x: _emit_llvm_call(builder, "exp", x))


@intrinsic
def exponent(_: Any, x: Any) -> Any:
    """Return floor(log2(x)) from the bits of a positive `x`, or -1023 for zero."""

    def emit(builder: Any, x: Any) -> Any:
        biased = builder.lshr(builder.bitcast(x, _INTEGERS), _INTEGERS([52] * LANE_COUNT))
        return builder.fsub(builder.sitofp(biased, _FLOATS), _FLOATS([1023.0] * LANE_COUNT))

    return _LANES(x), _build_code_generator(emit)


@intrinsic
def mantissa(_: Any, x: Any) -> Any:
    """Return x / 2 ** exponent(x), which is in [1, 2)."""

    def emit(builder: Any, x: Any) -> Any:
        fraction = builder.and_(builder.bitcast(x, _INTEGERS), _INTEGERS([2**52 - 1] * LANE_COUNT))
        return builder.bitcast(builder.or_(fraction, _INTEGERS([1023 << 52] * LANE_COUNT)), _FLOATS)

    return _LANES(x), _build_code_generator(emit)


@intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    """Return table[row]."""
    return _LANES(table, row), _build_code_generator(
        lambda builder, data, row: builder.load(_emit_row_address(builder, data, row), align=8), (1,)
    )


@intrinsic
def store(_: Any, table: Any, row: Any, value: Any) -> Any:
    """Set table[row] to `value`."""
    return types.void(table, row, value), _build_code_generator(
        lambda builder, data, row, x: builder.store(x, _emit_row_address(builder, data, row), 8), (1,)
    )


@intrinsic
def accumulate(_: Any, table: Any, row: Any, value: Any) -> Any:
    """Add `value` to table[row]."""

    def emit(builder: Any, data: Any, row: Any, x: Any) -> None:
        address = _emit_row_address(builder, data, row)
        builder.store(builder.fadd(builder.load(address, align=8), x, flags=["contract"]), address, 8)

    return types.void(table, row, value), _build_code_generator(emit, (1,))


@intrinsic
def increment_counters(_: Any, counters: Any, row: Any, word: Any, n: Any) -> Any:
    """Add `n` (at most 128) to the lanes of `word` in a row of byte counters. Return whether it must be drained."""

    def emit(builder: Any, data: Any, row: Any, word: Any, n: Any) -> Any:
        address = _emit_row_address(builder, data, row, _BYTES)
        added = builder.select(
            _emit_word_to_flags(builder, word),
            _emit_broadcast(builder, builder.trunc(n, _BYTES.element), _BYTES),
            _BYTES(None),
        )
        counts = builder.add(builder.load(address, align=1), added)
        builder.store(counts, address, 1)
        return builder.icmp_unsigned(
            "!=", _emit_flags_to_word(builder, builder.icmp_signed("<", counts, _BYTES(None))), _WORD(0)
        )

    return types.boolean(counters, row, word, n), _build_code_generator(emit, (1, 2, 3))


@intrinsic
def drain_counters(_: Any, counters: Any, row: Any) -> Any:
    """Return a row of byte counters as a vector, and reset it to zero."""

    def emit(builder: Any, data: Any, row: Any) -> Any:
        address = _emit_row_address(builder, data, row, _BYTES)
        counts = builder.load(address, align=1)
        builder.store(_BYTES(None), address, 1)
        return builder.uitofp(counts, _FLOATS)

    return _LANES(counters, row), _build_code_generator(emit, (1,))


@intrinsic
def load_strip(_: Any, array: Any, start: Any) -> Any:
    """Return array[start : start + STRIP_LENGTH], without a bounds check."""
    return _STRIPS[array.dtype](array, start), _build_code_generator(
        lambda builder, data, start: builder.load(_emit_strip_address(builder, data, start), align=1), (1,)
    )


@intrinsic
def store_strip(_: Any, array: Any, start: Any, value: Any) -> Any:
    """Set array[start : start + STRIP_LENGTH] to `value`, without a bounds check. It may round float64 to float32."""

    def emit(builder: Any, data: Any, start: Any, x: Any) -> None:
        address = _emit_strip_address(builder, data, start)
        builder.store(builder.fptrunc(x, address.type.pointee), address, 1)

    return types.void(array, start, value), _build_code_generator(emit, (1,))


@intrinsic
def to_float64(_: Any, x: Any) -> Any:
    """Convert a strip to float64."""
    vector, instruction = _STRIPS[types.float64], "sitofp" if isinstance(x.dtype, types.Integer) else "fpext"
    return vector(x), _build_code_generator(lambda builder, x: getattr(builder, instruction)(x, vector.llvm))


@intrinsic
def max_element(_: Any, x: Any) -> Any:
    """Return the largest element of a vector of floats without NaN."""

    def emit(builder: Any, x: Any) -> Any:
        function = ir.FunctionType(x.type.element, [x.type])
        name = f"llvm.vector.reduce.fmax.v{x.type.count}{x.type.element.intrinsic_name}"
        return builder.call(cgutils.get_or_insert_function(builder.module, function, name), [x], fastmath=["nnan"])

    return x.dtype(x), _build_code_generator(emit)


@intrinsic
def compress(_: Any, word: Any, x: Any) -> Any:
    """Move the elements of an int32 strip that are in `word` to its front. The others are undefined.

    Wider elements are not supported: on AVX-512, the code that LLVM generates for them crashes.
    """

    def emit(builder: Any, word: Any, x: Any) -> Any:
        flags = _emit_word_to_flags(builder, word, STRIP_LENGTH)
        return _emit_llvm_call(builder, "experimental.vector.compress", x, flags, x.type(ir.Undefined))

    return x(word, _STRIPS[types.int32]), _build_code_generator(emit, (0,))


@intrinsic
def transpose_strips(_: Any, array: Any, start: Any, step: Any, out: Any, out_start: Any, out_step: Any) -> Any:
    """Transpose a square of strips that are `step` apart into strips of `out`, which are stored in ascending order."""
    half, order = STRIP_LENGTH // 2, ir.VectorType(cgutils.int32_t, STRIP_LENGTH)
    interleavings = [order([first + k // 2 + k % 2 * STRIP_LENGTH for k in range(STRIP_LENGTH)]) for first in (0, half)]

    def list_addresses(builder: Any, data: Any, start: Any, step: Any) -> list[Any]:
        starts = (builder.add(start, builder.mul(step, _WORD(k))) for k in range(STRIP_LENGTH))
        return [_emit_strip_address(builder, data, start) for start in starts]

    def emit(builder: Any, *arguments: Any) -> None:
        rows = [builder.load(address, align=1) for address in list_addresses(builder, *arguments[:3])]
        for _ in range(half.bit_length()):
            rows = [
                builder.shuffle_vector(rows[k], rows[half + k], mask) for k in range(half) for mask in interleavings
            ]
        for row, address in zip(rows, list_addresses(builder, *arguments[3:]), strict=True):
            builder.store(row, address, 1)

    return types.void(array, start, step, out, out_start, out_step), _build_code_generator(emit, (1, 2, 4, 5))


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """Return the index of the lowest set bit of a non-zero word."""
    return types.uint64(word), _build_code_generator(lambda builder, word: builder.cttz(word, cgutils.true_bit), (0,))


@intrinsic
def bit_count(_: Any, word: Any) -> Any:
    """Return the number of set bits."""
    return types.int64(word), _build_code_generator(lambda builder, word: builder.ctpop(word), (0,))
