"""A cache hint for kernels that read rows in random order, where each miss would otherwise wait for the one before."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context as TypingContext, Signature
from numba.extending import intrinsic

from environments.core.kernels.vectors import INT32

CACHE_LINE_FLOATS = 16


@intrinsic
def prefetch_element(typing: TypingContext, array: types.Array, index: types.Integer) -> Any:
    """Start loading the cache line of element `index` of the flattened `array`. It never faults."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, INT32(0), INT32(2), INT32(1)])  # A read, into the level 2 data cache.
        return context.get_dummy_value()

    return types.none(array, types.int64), emit_code
