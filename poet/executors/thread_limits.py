"""Limit native thread pools (BLAS, OpenMP, torch) to one thread while POET runs, and restore them afterwards.

They would otherwise use every core in every worker, and their sums would depend on the number of cores.
"""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator

import threadpoolctl

_THREAD_VARIABLES = {
    "openmp": "OMP_NUM_THREADS",
    "openblas": "OPENBLAS_NUM_THREADS",
    "mkl": "MKL_NUM_THREADS",
    "blis": "BLIS_NUM_THREADS",
    "accelerate": "VECLIB_MAXIMUM_THREADS",
}
"""By threadpoolctl's `internal_api`, the variable that a library reads when it is loaded."""

_lock = threading.Lock()
_process_limit = contextlib.ExitStack()
_holder_count = 0


def get_core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def limit_native_threads() -> Iterator[Callable[[], object]]:
    """Yield an initializer for worker threads, since an OpenMP limit applies only to the thread that sets it.

    Calls may overlap in different threads. The last to exit restores the process-wide state.
    """
    global _holder_count
    with _lock:
        if not _holder_count:
            _process_limit.enter_context(_limit_process_threads())
        _holder_count += 1
    try:
        openmp = threadpoolctl.ThreadpoolController().select(user_api="openmp")
        with openmp.limit(limits=1):
            yield lambda: openmp.limit(limits=1)
    finally:
        with _lock:
            _holder_count -= 1
            if not _holder_count:
                _process_limit.close()


@contextlib.contextmanager
def _limit_process_threads() -> Iterator[None]:
    torch_thread_count = sys.modules["torch"].get_num_threads() if sys.modules.get("torch") else None
    previous_variables = {name: os.environ.get(name) for name in _THREAD_VARIABLES.values()}
    libraries = threadpoolctl.ThreadpoolController().lib_controllers
    previous_counts = {library.filepath: library.num_threads for library in libraries}
    try:
        os.environ.update(dict.fromkeys(previous_variables, "1"))
        if torch_thread_count:
            sys.modules["torch"].set_num_threads(1)
        for library in libraries:
            library.set_num_threads(1)
        yield
    finally:
        for name, value in previous_variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(torch_thread_count or _get_default_thread_count("mkl"))
        for library in threadpoolctl.ThreadpoolController().lib_controllers:
            thread_count = previous_counts.get(library.filepath) or _get_default_thread_count(library.internal_api)
            library.set_num_threads(thread_count)


def _get_default_thread_count(internal_api: str) -> int:
    """Return the thread count for a library that was loaded under the limit: the user's setting, or one per core."""
    for name in (_THREAD_VARIABLES.get(internal_api, ""), "OMP_NUM_THREADS"):
        if (value := os.environ.get(name, "").partition(",")[0]).isdecimal() and int(value):
            return int(value)
    return get_core_count()
