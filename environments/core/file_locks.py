"""Exclusive locks between processes, also on file systems without `flock`."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

import filelock

LEASE_SUFFIX = ".lease"
"""Without `flock`, the lock on `path` is held through a second file, whose name is `path.name + LEASE_SUFFIX`."""

_LEASE_SECONDS = 10.0
_FLOCK_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextlib.contextmanager
def acquire_file_lock(path: Path, timeout: float) -> Iterator[None]:
    """Hold the lock on `path`. Raise `filelock.Timeout` after `timeout` seconds; a negative `timeout` never expires.

    The operating system releases an `flock` when its process ends. Without `flock`, the holder renews a lease, which
    expires if it is killed. `timeout` is then extended to the time that it takes to observe an expiry.
    """
    lock: contextlib.AbstractContextManager[object]
    try:
        lock = filelock.FileLock(path, preserve_lock_file=True).acquire(timeout)
    except OSError as error:
        if error.errno not in _FLOCK_UNSUPPORTED_ERRNOS:
            raise
        lease = filelock.SoftFileLease(f"{path}{LEASE_SUFFIX}", lease_duration=_LEASE_SECONDS)
        lock = lease.acquire(timeout if timeout < 0 else max(timeout, 1.2 * _LEASE_SECONDS))
    with lock:
        yield
