"""Typed records for kernels, and their wide form, in which each field is a vector of lanes."""

import typing
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context as TypingContext, Signature
from numba.extending import intrinsic, models, register_model

from environments.core.kernels.vectors import Vector

Index = Annotated[int, np.uint32]
type StackAllocator = Callable[[], Any]


def _get_dtype(hint: Any) -> np.dtype:
    if hint == Index:
        return np.dtype(np.uint32)
    if typing.get_origin(hint) is Annotated:
        sequence, length = typing.get_args(hint)
        return np.dtype((_get_dtype(typing.get_args(sequence)[0]), (length,)))
    if isinstance(hint, type) and issubclass(hint, Record):
        return hint.dtype
    return np.dtype({int: np.int32, bool: np.int32, float: np.float32, Any: np.float32}[hint])


def _align_size(size: int) -> int:
    """Round `size` up to 16 bytes, which a GPU loads or stores in one instruction."""
    return -(-size // 16) * 16


class Record:
    """A C-like struct declared by annotations. `Annotated[list[T], n]` is an array of n inside it."""

    dtype: ClassVar[np.dtype]

    def __init_subclass__(cls) -> None:
        fields = [(name, _get_dtype(hint)) for name, hint in cls.__annotations__.items()]
        offsets, end = [], 0
        for _, item_type in fields:
            offsets.append(_align_size(end) if item_type.base.names else end)
            end = offsets[-1] + item_type.itemsize
        names, formats = zip(*fields, strict=True)
        layout: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": _align_size(end)}
        cls.dtype = np.dtype(layout, align=True)

    @classmethod
    def array(cls, length: int) -> Any:
        """Return `length` zeroed records: a structured array in NumPy, and a list of records in a kernel."""
        return np.zeros(length, cls.dtype)

    @classmethod
    def get_array_type(cls) -> types.Array:
        return numba.from_dtype(cls.dtype)[::1]


class _WideRecord(types.Record):
    """Interleaved copies of a record of floats, one for each lane of a vector."""

    def __init__(self, record: types.Record, lanes: Vector, scale: int) -> None:
        """`scale` multiplies the size and the offsets of `record`."""
        members = [(name, {"type": lanes, "offset": record.offset(name) * scale}) for name, _ in record.members]
        super().__init__(members, record.size * scale, aligned=True)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype((np.void, self.size))  # Numba requires a dtype, and NumPy has no vector type.


register_model(_WideRecord)(models.RecordModel)


def make_stack_allocator(
    item_type: type[Record] | type[np.generic], length: int, lanes: Vector | None = None
) -> StackAllocator:
    """Return a kernel function that allocates an uninitialised stack array of `length` items, wide if `lanes`."""
    item = numba.from_dtype(item_type.dtype if issubclass(item_type, Record) else np.dtype(item_type))
    item = _WideRecord(item, lanes, lanes.width) if lanes else item
    array_type, size = item[::1], item.bitwidth // 8

    @intrinsic
    def allocate(typing_context: TypingContext) -> Any:
        def emit_code(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
        ) -> ir.Value:
            with builder.goto_entry_block():
                memory = builder.alloca(ir.ArrayType(ir.FloatType(), size * length // 4))
            memory.align = 64 if lanes else 16
            array = context.make_array(array_type)(context, builder)
            data = builder.bitcast(memory, array.data.type)
            shape, stride = cgutils.intp_t(length), cgutils.intp_t(size)
            context.populate_array(array, data=data, shape=[shape], strides=[stride], itemsize=stride, meminfo=None)
            return array._getvalue()

        return array_type(), emit_code

    return allocate


def _get_record_width(record: types.Record) -> int:
    field = record.members[0][1]
    return field.width if isinstance(field, Vector) else 1


@intrinsic
def get_lane_count(typing_context: TypingContext, records: types.Array) -> Any:
    """Return the number of lanes in each record of the array `records`."""
    return types.int64(records), lambda *_: cgutils.intp_t(_get_record_width(records.dtype))


@intrinsic
def view_lane(typing_context: TypingContext, record: types.Record, lane: types.Integer) -> Any:
    """Return a view of `lane` of a wide `record`, with scalar fields. A scalar `record` is returned unchanged."""
    if _get_record_width(record) == 1:
        return record(record, types.int64), lambda context, builder, signature, values: values[0]
    members = [(name, {"type": types.float32, "offset": record.offset(name)}) for name, _ in record.members]
    return types.Record(members, record.size, aligned=True)(record, types.int64), _emit_lane_address


@intrinsic
def view_register(typing_context: TypingContext, record: types.Record, first_lane: types.Integer) -> Any:
    """Return a view of the register of a wide `record` that starts at `first_lane`, or a scalar `record` unchanged."""
    if _get_record_width(record) == 1:
        return record(record, types.int64), lambda context, builder, signature, values: values[0]
    register = Vector(1, record.members[0][1].shape[1])
    return _WideRecord(record, register, 1)(record, types.int64), _emit_lane_address


def _emit_lane_address(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
) -> ir.Value:
    floats = builder.bitcast(values[0], ir.FloatType().as_pointer())
    return builder.bitcast(builder.gep(floats, [values[1]]), values[0].type)


@intrinsic
def copy_record(typing_context: TypingContext, source: types.Record, target: types.Record) -> Any:
    """Copy `source` to `target` in 16-byte words. On a GPU, Numba's assignment copies single bytes."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        source_pointer, target_pointer = (
            builder.bitcast(value, ir.VectorType(ir.IntType(32), 4).as_pointer()) for value in values
        )
        for i in map(cgutils.intp_t, range(source.size // 16)):
            builder.store(
                builder.load(builder.gep(source_pointer, [i]), align=16), builder.gep(target_pointer, [i]), align=16
            )
        return context.get_dummy_value()

    return types.none(source, source), emit_code
