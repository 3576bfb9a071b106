"""Explicit SIMD for Numba: vectors of float32 that obey ordinary arithmetic.

Every operation here also accepts plain floats, so a function written with them is vector code or
scalar code according to its arguments. None carries a fast-math flag, so each lane computes the
same bits at any width. Only `sum_lanes`, which adds across lanes, rounds differently at another width.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typeconv import Conversion
from numba.core.typing import Context as TypingContext, Signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

Real = Any
"""A float32, or a vector of them with one for each lane."""

Condition = Any
"""A boolean, or a mask with one for each lane."""

Emit = Callable[..., ir.Value]
INT32 = ir.IntType(32)


class _Lanes(types.Type):
    """Lanes that span several registers, whose independent instructions hide each other's latency."""

    def __init__(self, registers: int, register_width: int) -> None:
        self.shape, self.width = (registers, register_width), registers * register_width
        super().__init__(f"{type(self).__name__}{registers}x{register_width}")


class Vector(_Lanes):
    def can_convert_from(self, typing: TypingContext, other: types.Type) -> Conversion | None:
        return Conversion.safe if isinstance(other, types.Float) else None

    def unify(self, typing: TypingContext, other: types.Type) -> types.Type | None:
        return self if isinstance(other, types.Float) else None


class Mask(_Lanes):
    pass


def _make_data_model(element: ir.Type, manager: Any, value_type: _Lanes) -> models.PrimitiveModel:
    registers, register_width = value_type.shape
    return models.PrimitiveModel(manager, value_type, ir.ArrayType(ir.VectorType(element, register_width), registers))


register_model(Vector)(functools.partial(_make_data_model, ir.FloatType()))
register_model(Mask)(functools.partial(_make_data_model, ir.IntType(1)))


def _emit_per_register(emit_code: Emit, builder: ir.IRBuilder, values: Sequence[ir.Value]) -> ir.Value:
    if not isinstance(values[0].type, ir.ArrayType):
        return emit_code(builder, *values)
    registers = zip(*(cgutils.unpack_tuple(builder, value) for value in values), strict=True)
    return cgutils.pack_array(builder, [emit_code(builder, *operands) for operands in registers])


def _make_lowering(emit_code: Emit) -> Emit:
    return lambda context, builder, signature, values: _emit_per_register(emit_code, builder, values)


@lower_cast(types.Number, Vector)
def _broadcast_scalar(
    context: BaseContext, builder: ir.IRBuilder, source: types.Number, target: Vector, value: ir.Value
) -> ir.Value:
    registers, register_width = target.shape
    empty = ir.VectorType(ir.FloatType(), register_width)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, source, types.float32), INT32(0))
    register = builder.shuffle_vector(first, empty, ir.VectorType(INT32, register_width)(None))
    return cgutils.pack_array(builder, [register] * registers)


def _get_widest_type(*value_types: types.Type) -> types.Type:
    return next((value_type for value_type in value_types if isinstance(value_type, Vector)), types.float32)


def _define_operator(
    function: Any, operand_type: Any, arity: int, emit_code: Emit, is_comparison: bool = False
) -> None:
    class Typing(AbstractTemplate):
        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            value_type = next((value_type for value_type in arguments if isinstance(value_type, operand_type)), None)
            if value_type is None or len(arguments) != arity:
                return None
            return (Mask(*value_type.shape) if is_comparison else value_type)(*[value_type] * arity)

    infer_global(function)(Typing)
    lower_builtin(function, *[operand_type] * arity)(_make_lowering(emit_code))


def _make_comparison_emitter(predicate: str) -> Emit:
    return lambda builder, left, right: builder.fcmp_ordered(predicate, left, right)


def _emit_negation(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    # NVIDIA's compiler predates the fneg instruction; LLVM reads this form as the same thing.
    return builder.fsub(value.type(-0.0), value)


for _name, _operand, _emit_code in (
    ("add", Vector, ir.IRBuilder.fadd),
    ("sub", Vector, ir.IRBuilder.fsub),
    ("mul", Vector, ir.IRBuilder.fmul),
    ("truediv", Vector, ir.IRBuilder.fdiv),
    ("and", Mask, ir.IRBuilder.and_),
    ("or", Mask, ir.IRBuilder.or_),
):
    _define_operator(getattr(operator, f"__{_name}__"), _operand, 2, _emit_code)
    _define_operator(getattr(operator, f"__i{_name}__"), _operand, 2, _emit_code)
for _function, _predicate in ((operator.lt, "<"), (operator.gt, ">"), (operator.le, "<="), (operator.ge, ">=")):
    _define_operator(_function, Vector, 2, _make_comparison_emitter(_predicate), is_comparison=True)
_define_operator(operator.neg, Vector, 1, _emit_negation)


def _targets_gpu(builder: ir.IRBuilder) -> bool:
    return bool(builder.module.triple.startswith("nvptx"))


def _make_intrinsic_emitter(name: str) -> Emit:
    """Return an emitter that calls the LLVM intrinsic `name` or, on a GPU, its libdevice equivalent per lane."""

    def emit_code(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        value_type, on_gpu = values[0].type, _targets_gpu(builder)
        if isinstance(value_type, ir.VectorType) and on_gpu:
            result = value_type(ir.Undefined)
            for lane in map(INT32, range(value_type.count)):
                lane_result = emit_code(builder, *(builder.extract_element(value, lane) for value in values))
                result = builder.insert_element(result, lane_result, lane)
            return result
        suffix = f"v{value_type.count}f32" if isinstance(value_type, ir.VectorType) else "f32"
        shape = ir.FunctionType(value_type, [value_type] * len(values))
        symbol = f"__nv_{name}f" if on_gpu else f"llvm.{name}.{suffix}"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), values)

    return emit_code


def _define_lanewise(emit_code: Emit, *value_types: types.Type) -> Any:
    value_type = _get_widest_type(*value_types)
    return value_type(*[value_type] * len(value_types)), _make_lowering(emit_code)


def _make_select_emitter(predicate: str) -> Emit:
    return lambda builder, left, right: builder.select(builder.fcmp_ordered(predicate, left, right), left, right)


@intrinsic
def sqrt(typing: TypingContext, value: Real) -> Real:
    return _define_lanewise(_make_intrinsic_emitter("sqrt"), value)


@intrinsic
def absolute(typing: TypingContext, value: Real) -> Real:
    return _define_lanewise(_make_intrinsic_emitter("fabs"), value)


@intrinsic
def select_min(typing: TypingContext, left: Real, right: Real) -> Real:
    """Return the smaller value, or `right` if either is NaN."""
    return _define_lanewise(_make_select_emitter("<"), left, right)


@intrinsic
def select_max(typing: TypingContext, left: Real, right: Real) -> Real:
    """Return the larger value, or `right` if either is NaN."""
    return _define_lanewise(_make_select_emitter(">"), left, right)


@intrinsic(prefer_literal=True)
def multiply_add(
    typing: TypingContext,
    left: Real,
    right: Real,
    addend: Real,
    adds_product: types.IntegerLiteral,
    adds_addend: types.IntegerLiteral,
) -> Real:
    """±left × right ± addend, rounded once, with a literal 1 for plus and 0 for minus. Integers stay integers."""
    is_integer = all(isinstance(value_type, types.Integer) for value_type in (left, right, addend))
    value_type = types.int64 if is_integer else _get_widest_type(left, right, addend)
    negate = ir.IRBuilder.neg if is_integer else _emit_negation

    def emit_code(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, last: ir.Value) -> ir.Value:
        first = first if adds_product.literal_value else negate(builder, first)
        last = last if adds_addend.literal_value else negate(builder, last)
        return (
            builder.add(builder.mul(first, second), last)
            if is_integer
            else _make_intrinsic_emitter("fma")(builder, first, second, last)
        )

    signature = value_type(value_type, value_type, value_type, adds_product, adds_addend)
    return signature, lambda context, builder, _, values: _emit_per_register(emit_code, builder, values[:3])


@intrinsic
def where(typing: TypingContext, condition: Condition, if_true: Real, if_false: Real) -> Real:
    value_type = Vector(*condition.shape) if isinstance(condition, Mask) else types.float32
    return value_type(condition, value_type, value_type), _make_lowering(ir.IRBuilder.select)


@intrinsic
def negate_if_odd(typing: TypingContext, value: Real, selector: Real) -> Real:
    """Return `value`, negated where the lowest bit of the mantissa of `selector` is set."""

    def emit_code(builder: ir.IRBuilder, floats: ir.Value, selectors: ir.Value) -> ir.Value:
        bits = ir.VectorType(INT32, floats.type.count) if isinstance(floats.type, ir.VectorType) else INT32
        signs = builder.shl(builder.bitcast(selectors, bits), bits(31))
        return builder.bitcast(builder.xor(builder.bitcast(floats, bits), signs), floats.type)

    return _define_lanewise(emit_code, value, selector)


@intrinsic
def test_any_lane(typing: TypingContext, condition: Condition) -> Any:
    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        if not isinstance(condition, Mask):
            return values[0]
        bits, merged = (
            ir.IntType(condition.shape[1]),
            functools.reduce(builder.or_, cgutils.unpack_tuple(builder, values[0])),
        )
        return builder.icmp_unsigned("!=", builder.bitcast(merged, bits), bits(0))

    return types.boolean(condition), emit_code


def _get_alignment(builder: ir.IRBuilder, vector: Vector) -> int:
    """A GPU moves 4 floats in one instruction only if they are aligned."""
    return 16 if _targets_gpu(builder) and vector.shape[1] % 4 == 0 else 4


def _get_register_addresses(
    context: BaseContext, builder: ir.IRBuilder, value_type: Any, array: ir.Value, start: ir.Value, vector: Any
) -> Any:
    registers = context.get_value_type(vector)
    data = context.make_array(value_type)(context, builder, array).data
    first = builder.bitcast(builder.gep(data, [start]), registers.element.as_pointer())
    return [builder.gep(first, [INT32(i)]) for i in range(registers.count)]


@intrinsic
def load_vector(typing: TypingContext, vector: Real, array: types.Array, start: types.Integer) -> Real:
    """Load a vector with the type of `vector` from `array[start:]`.

    On a GPU, if the width is a multiple of 4, `start` must be one too.
    """

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        addresses = _get_register_addresses(context, builder, array, values[1], values[2], vector)
        return cgutils.pack_array(
            builder, [builder.load(address, align=_get_alignment(builder, vector)) for address in addresses]
        )

    return vector(vector, array, types.int64), emit_code


@intrinsic
def store_vector(typing: TypingContext, array: types.Array, start: types.Integer, vector: Real) -> Any:
    """Store `vector` at `array[start:]`, which is aligned as for `load_vector`."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        for i, address in enumerate(_get_register_addresses(context, builder, array, values[0], values[1], vector)):
            builder.store(builder.extract_value(values[2], i), address, align=_get_alignment(builder, vector))
        return context.get_dummy_value()

    return types.none(array, types.int64, vector), emit_code


def make_constant_vector(register: list[float], registers: int = 1) -> Any:
    """Return a kernel function that returns a vector of `registers` copies of `register`."""
    vector = Vector(registers, len(register))

    @intrinsic
    def constant(typing: TypingContext) -> Real:
        value = ir.VectorType(ir.FloatType(), len(register))(register)
        return vector(), lambda context, builder, *_: cgutils.pack_array(builder, [value] * registers)

    return constant


@intrinsic
def extract_lane(typing: TypingContext, vector: Real, lane: types.Integer) -> Real:
    """Return `lane` of the first register of `vector`."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        return builder.extract_element(builder.extract_value(values[0], 0), values[1])

    return types.float32(vector, types.int32), emit_code


def _define_reduction(predicate: str, vector: Vector) -> Any:
    select = _make_select_emitter(predicate)

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        register = builder.extract_value(values[0], 0)
        lanes = [builder.extract_element(register, INT32(lane)) for lane in range(register.type.count)]
        while len(lanes) > 1:  # A tree, for the shortest dependency chain.
            lanes = [*lanes[2:], select(builder, *lanes[:2])]
        return lanes[0]

    return types.float32(vector), emit_code


@intrinsic
def min_lanes(typing: TypingContext, vector: Real) -> Real:
    """Return the minimum of the first register of `vector`."""
    return _define_reduction("<", vector)


@intrinsic
def max_lanes(typing: TypingContext, vector: Real) -> Real:
    """Return the maximum of the first register of `vector`."""
    return _define_reduction(">", vector)


@intrinsic
def sum_lanes(typing: TypingContext, first: Real, second: Real, third: Real, fourth: Real) -> Real:
    """Return the sums of four single-register vectors, as a vector of 4 lanes. They share their shuffles."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        def add_selections(left: ir.Value, right: ir.Value, indices: list[int], offset: int) -> ir.Value:
            masks = (ir.VectorType(INT32, len(indices))([index + shift for index in indices]) for shift in (0, offset))
            return builder.fadd(*(builder.shuffle_vector(left, right, mask) for mask in masks))

        registers, width = [builder.extract_value(value, 0) for value in values], first.width
        # These stay within groups of 4 lanes, which is what one instruction can shuffle.
        interleaved = [group + lane for group in range(0, width, 4) for lane in (0, width, 1, width + 1)]
        concatenated = [group + lane for group in range(0, width, 4) for lane in (0, 1, width, width + 1)]
        pairs = (add_selections(registers[start], registers[start + 1], interleaved, 2) for start in (0, 2))
        sums = add_selections(next(pairs), next(pairs), concatenated, 2)
        while (width := width // 2) >= 4:
            sums = add_selections(sums, sums, list(range(width)), width)
        return cgutils.pack_array(builder, [sums])

    return Vector(1, 4)(first, first, first, first), emit_code


@intrinsic
def get_width(typing: TypingContext, vector: Real) -> Any:
    return types.int64(vector), lambda *_: cgutils.intp_t(vector.width)


@intrinsic(prefer_literal=True)
def get_registers(typing: TypingContext, vector: Real, count: types.IntegerLiteral) -> Real:
    """Return the first `count` registers of `vector`."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        return cgutils.pack_array(builder, cgutils.unpack_tuple(builder, values[0])[: count.literal_value])

    return Vector(count.literal_value, vector.shape[1])(vector, count), emit_code


@intrinsic
def discard_loads(typing: TypingContext, vector: Real) -> Any:
    """A compiler barrier if `vector` is not a scalar: later code reads memory again instead of keeping registers."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        if isinstance(vector, Vector):
            builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)
        return context.get_dummy_value()

    return types.none(vector), emit_code
