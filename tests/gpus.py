"""The real GPU where there is one, and an emulator that runs a CUDA kernel's threads in turn on the processor."""

import functools
import types

import numba
import numpy as np
import pytest
from numba.extending import intrinsic

from environments.core.kernels.dialect import OPTIONS


def has_gpu():
    try:
        from numba import cuda

        return cuda.is_available()
    except Exception:
        return False


requires_gpu = pytest.mark.skipif(not has_gpu(), reason="there is no GPU")
_thread_index = np.zeros(1, np.int64)


@intrinsic
def _get_thread_index(typing_context, dimension_count):
    def emit(context, builder, signature, values):
        address = context.get_constant(numba.int64, _thread_index.ctypes.data)
        return builder.load(builder.inttoptr(address, address.type.as_pointer()))

    return numba.int64(dimension_count), emit


@functools.cache
def _compile_for_processor(kernel):
    cuda = types.ModuleType("cuda")
    cuda.grid, cuda.syncwarp = _get_thread_index, numba.njit(lambda: None)
    function = types.FunctionType(kernel.function.__code__, {**kernel.function.__globals__, "cuda": cuda})
    return numba.njit(kernel.signature, **OPTIONS)(function)


class EmulatedGpu:
    """It serves kernels whose threads do not communicate."""

    torch_device = "cpu"

    def upload_array(self, array):
        return array.copy()

    def select_block_size(self, thread_count):
        return 5

    def launch_kernel(self, kernel, thread_count, block_size, *arguments):
        arrays = [each.numpy() if hasattr(each, "data_ptr") else each for each in arguments]
        for _thread_index[0] in range(-(-thread_count // block_size) * block_size):
            _compile_for_processor(kernel)(*arrays)
