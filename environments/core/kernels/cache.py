"""Entry points into compiled code, cached on disk without relying on Numba's own invalidation.

Numba misses edits to a callee in another file, lets concurrent writers corrupt its index, and
crashes on a corrupt file. So each entry point has one signature and its own directory, named by
the hash of every source file that it depends on, locked while in use and verified before it is read.
"""

import functools
import hashlib
import logging
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import platformdirs

from environments.core.errors import UserError
from environments.core.file_locks import acquire_file_lock
from environments.core.kernels.dependencies import INSTALL_ROOT, find_source_files
from environments.core.kernels.dialect import OPTIONS, apply_dialect

log = logging.getLogger("poet")
_compile_lock = threading.Lock()


def _hash_files(files: list[Path], *metadata: object) -> str:
    digest = hashlib.sha256(repr(metadata).encode())
    for file in sorted(files):
        digest.update(file.name.encode() + file.read_bytes())
    return digest.hexdigest()[:24]


@functools.cache
def _get_cache_directory() -> Path:
    """Return the directory for code compiled by this installation for this processor."""
    processor = llvmlite.binding.get_host_cpu_features().flatten(), numba.config.CPU_NAME, numba.config.CPU_FEATURES
    build = sys.version, numba.__version__, numba.config.BOUNDSCHECK, str(INSTALL_ROOT)
    root = Path(os.environ.get("POET_CACHE") or platformdirs.user_cache_path("poet"))
    directory = root / _hash_files([], processor, build)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        log.warning("Cannot write to %s, so compiled code is not cached. Set POET_CACHE to a writable directory.", root)
        return Path(_get_temporary_directory().name)
    return directory


@functools.cache
def _get_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="poet-")


def load_or_compile(name: str, compile_cached: Callable[[], Any], kernel: Callable[..., Any] | None = None) -> Any:
    """Call `compile_cached`, which compiles with Numba's `cache=True`, with a verified cache directory.

    The cache key covers the source files that `kernel` depends on; by default, those of `compile_cached`.
    """
    if numba.config.DISABLE_JIT:
        raise UserError("NUMBA_DISABLE_JIT is set, but POET's kernels run only when compiled. Unset NUMBA_DISABLE_JIT.")
    # Of this module's own imports, only the dialect affects compiled code.
    sources = {
        *find_source_files(kernel or compile_cached, Path(__file__).resolve()),
        *find_source_files(apply_dialect),
    }
    directory = _get_cache_directory() / f"{name}-{_hash_files(list(sources))}"
    checksum_path = Path(f"{directory}.sha256")

    def compute_checksum() -> bytes:
        return _hash_files([file for file in directory.rglob("*") if file.is_file()]).encode()

    with acquire_file_lock(Path(f"{directory}.lock"), timeout=-1):
        if not (checksum_path.exists() and checksum_path.read_bytes() == compute_checksum()):
            shutil.rmtree(directory, ignore_errors=True)
            log.info("Compiling %s for this machine. The result is cached.", name.replace("_", " "))
        previous_directory, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(directory)
        try:
            compiled = compile_cached()
        finally:
            numba.config.CACHE_DIR = previous_directory
        checksum_path.write_bytes(compute_checksum())
        return compiled


class EntryPoint:
    """A kernel that Python calls. It is compiled or loaded on first use, and releases the GIL."""

    def __init__(self, function: Callable[..., Any], signature: tuple[Any, ...]) -> None:
        self._function, self._signature = function, signature
        self._compiled: Any = None

    def load(self) -> Any:
        with _compile_lock:
            if self._compiled is None:
                function = self._function
                jit = numba.njit(self._signature, cache=True, nogil=True, no_cfunc_wrapper=True, **OPTIONS)
                self._compiled = load_or_compile(function.__name__, lambda: jit(apply_dialect(function)), function)
        return self._compiled

    @functools.cached_property
    def unchecked(self) -> Callable[..., Any]:
        """The compiled function without Numba's type dispatch. Arguments must match the signature exactly."""
        return self.load().get_overload(self._signature)

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self.load())(*arguments)


def entry_point(*signature: Any) -> Callable[[Callable[..., Any]], EntryPoint]:
    return lambda function: EntryPoint(function, signature)
