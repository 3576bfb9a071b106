"""Compile and launch CUDA kernels. Importing this module raises `UserError` unless the `cuda` extra is installed."""

import functools
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from environments.core.errors import UserError
from environments.core.kernels.cache import load_or_compile

try:
    import numba_cuda  # noqa: F401  Without it, the next line would import Numba's deprecated CUDA target.
    from numba import cuda as cuda
except ImportError:
    if sys.version_info >= (3, 15):
        raise UserError("The cuda engine needs Python 3.14: numba-cuda has no build for Python 3.15.") from None
    raise UserError('The cuda engine needs its extra: pip install ".[cuda]" in the checkout.') from None

WARP_SIZE = 32
_SCHEDULERS_PER_PROCESSOR = 4
_compile_lock = threading.Lock()
warnings.filterwarnings("ignore", ".*Grid size", module="numba")


class CudaKernel:
    """A function with one signature, which is compiled or loaded on first use."""

    def __init__(self, function: Callable[..., None], signature: tuple[Any, ...]) -> None:
        self.function, self.signature = function, signature
        self._compiled: Any = None

    def load(self) -> Any:
        with _compile_lock:
            if self._compiled is None:
                jit = cuda.jit(self.signature, cache=True)
                self._compiled = load_or_compile(self.function.__name__, lambda: jit(self.function), self.function)
        return self._compiled


def cuda_kernel(*signature: Any) -> Callable[[Callable[..., None]], CudaKernel]:
    return lambda function: CudaKernel(function, signature)


class Gpu:
    """One GPU. Any thread may use it. Kernels run on the default stream, so they are ordered with torch's."""

    def __init__(self, index: int) -> None:
        self.index, self.torch_device = index, f"cuda:{index}"
        self.processor_count: int = cuda.gpus[index].MULTIPROCESSOR_COUNT

    def _select_device(self) -> None:
        """The selection is per thread. Leaving Numba's context manager would pop the context that torch shares."""
        cuda.select_device(self.index)

    def load_kernel(self, kernel: CudaKernel) -> Any:
        self._select_device()
        return kernel.load()

    def upload_array(self, array: np.ndarray) -> Any:
        self._select_device()
        return cuda.to_device(array)

    def download_array(self, array: Any, rows: slice = slice(None)) -> np.ndarray:
        self._select_device()
        return array[rows].copy_to_host()

    def allocate_like(self, array: np.ndarray) -> Any:
        self._select_device()
        return cuda.device_array_like(array)

    def select_block_size(self, thread_count: int) -> int:
        """For a kernel whose threads diverge, return the smallest block that gives no scheduler more than one warp."""
        return min(-(-thread_count // (_SCHEDULERS_PER_PROCESSOR * self.processor_count)), WARP_SIZE)

    def launch_kernel(self, kernel: CudaKernel, thread_count: int, block_size: int, *arguments: Any) -> None:
        """Start `thread_count` threads, rounded up to whole blocks. Arrays are uploaded ones, or torch tensors."""
        launch = self.load_kernel(kernel)[-(-thread_count // block_size), block_size]
        launch(*(cuda.as_cuda_array(each, sync=False) if hasattr(each, "data_ptr") else each for each in arguments))


@functools.cache
def get_gpu(rank_on_host: int) -> Gpu:
    """The ranks of one host take its GPUs in turn."""
    if not cuda.is_available():
        raise UserError(
            "The cuda engine needs an NVIDIA GPU and its driver, and none was found. "
            "Use --engine cpu, and learner.device: cpu."
        )
    return Gpu(rank_on_host % len(cuda.gpus))
