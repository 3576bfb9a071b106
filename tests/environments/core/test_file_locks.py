import errno
import fcntl
import os
import signal
import socket
import sys

import filelock
import pytest
from support import run_command

from environments.core import file_locks
from environments.core.file_locks import LEASE_SUFFIX, acquire_file_lock

KILLED_HOLDER = """
import errno, fcntl, os, pathlib, signal, sys
from environments.core import file_locks
def fail_flock(*arguments):
    raise OSError(errno.ENOLCK, "No locks available")
fcntl.flock, file_locks._LEASE_SECONDS = fail_flock, 0.5
with file_locks.acquire_file_lock(pathlib.Path(sys.argv[1]), 0):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def disable_flock(monkeypatch, error_number):
    def fail_flock(*arguments):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(fcntl, "flock", fail_flock)
    monkeypatch.setattr(file_locks, "_LEASE_SECONDS", 0.5)


@pytest.mark.parametrize("error_number", [None, errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_lock_is_exclusive_until_released(error_number, monkeypatch, tmp_path):
    if error_number:
        disable_flock(monkeypatch, error_number)
    path = tmp_path / ".lock"
    with acquire_file_lock(path, 0), pytest.raises(filelock.Timeout), acquire_file_lock(path, 0):
        pass
    with acquire_file_lock(path, 0):
        pass
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("hostname", [socket.gethostname(), "another-host"], ids=["local", "remote"])
def test_lease_of_killed_holder_is_reclaimed(hostname, monkeypatch, tmp_path):
    run_command("-c", KILLED_HOLDER, tmp_path / ".lock", prefix=[sys.executable], code=-signal.SIGKILL)
    lease_path = tmp_path / f".lock{LEASE_SUFFIX}"
    assert socket.gethostname() in lease_path.read_text()
    lease_path.write_text(lease_path.read_text().replace(socket.gethostname(), hostname))
    disable_flock(monkeypatch, errno.ENOLCK)
    with acquire_file_lock(tmp_path / ".lock", 0):
        pass
    assert not lease_path.exists()
