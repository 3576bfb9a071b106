"""Run torch on one intra-op thread, because the rounding of its sums depends on the thread count."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

_lock = threading.Lock()
_thread_state = threading.local()


def limit_current_thread() -> None:
    """Set torch's thread count to 1 in the calling worker thread, and in no other thread.

    `torch.set_num_threads` sets the caller's OpenMP and MKL counts, and also the process-wide default that every
    other thread reads at its first torch operation. Only a new thread can read that default, or restore it without
    changing the caller's counts.
    """
    # `parallel_info` lists both counts, so this also detects a later change to either in the calling thread.
    if getattr(_thread_state, "parallel_info", None) == torch.__config__.parallel_info():
        return
    with _lock:
        torch.get_num_threads()  # Makes this thread read the default now, so that it cannot override the 1 later.
        default_count = _call_in_new_thread(torch.get_num_threads)
        torch.set_num_threads(1)
        _call_in_new_thread(lambda: torch.set_num_threads(default_count))
    _thread_state.parallel_info = torch.__config__.parallel_info()


def _call_in_new_thread[T](function: Callable[[], T]) -> T:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()
