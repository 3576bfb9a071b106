"""Workers that execute one task at a time. Run as a program, this module is a worker process."""

import contextlib
import logging
import os
import queue
import signal
import subprocess
import sys
import threading
from multiprocessing.connection import Connection, Pipe
from typing import Protocol

from poet.sweeps.tasks import Task, TaskResult, execute_task

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP}
_LAUNCHER_VARIABLE_PREFIXES = ("PMI_", "PMIX_", "OMPI_", "SLURM_PROCID")


class Worker(Protocol):
    def submit_task(self, task: Task) -> None: ...

    def poll_result(self) -> TaskResult | None:
        """Return the result of the submitted task, or None while it runs."""

    def request_stop(self) -> None:
        """Ask the task to checkpoint and stop. A request can precede the task's start, so the caller repeats it."""

    def close(self) -> None: ...


class ProcessWorker:
    """A child process that is reused for many tasks, and replaced if it crashes.

    It is not a `multiprocessing.Process`, which would import the caller's script again or fork its threads.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._code_names: frozenset[str] = frozenset()

    def submit_task(self, task: Task) -> None:
        # Two configs' code may register different classes under one name.
        if self._process and (self._process.poll() is not None or task.code_names != self._code_names):
            self.close()
        if not self._process:
            self._start_process()
        self._code_names = task.code_names
        with contextlib.suppress(ConnectionError):  # `poll_result` reports the exit.
            self._connection.send(task)

    def _start_process(self) -> None:
        variables = {key: value for key, value in os.environ.items() if not key.startswith(_LAUNCHER_VARIABLE_PREFIXES)}
        self._connection, child_connection = Pipe()
        # The child inherits the mask, and unblocks the signals once it has installed its handlers.
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", __name__, str(child_connection.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,  # Keeps the output of users' code out of --json.
                pass_fds=[child_connection.fileno()],
                env=variables | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
            child_connection.close()

    def poll_result(self) -> TaskResult | None:
        assert self._process
        exit_status = self._process.poll()
        with contextlib.suppress(EOFError, OSError):
            if self._connection.poll():
                return self._connection.recv()
        if exit_status is None:
            return None
        cause = (
            f"signal {-exit_status} ({signal.strsignal(-exit_status)})" if exit_status < 0 else f"status {exit_status}"
        )
        return TaskResult("failed", f"Its process exited with {cause}.")

    def request_stop(self) -> None:
        assert self._process
        self._process.terminate()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._connection.close()
            self._process = None


class InlineWorker:
    """Executes each task in the calling process, whose signal handlers stop it."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop

    def submit_task(self, task: Task) -> None:
        self._task = task

    def poll_result(self) -> TaskResult | None:
        result = execute_task(self._task)
        if result.state == "stopped":
            self._stop.set()
        return result

    def request_stop(self) -> None:
        pass

    def close(self) -> None:
        pass


def _serve_tasks(connection: Connection) -> None:
    tasks: queue.SimpleQueue[Task] = queue.SimpleQueue()

    def receive_tasks() -> None:
        try:
            while True:
                tasks.put(connection.recv())
        finally:  # The parent was killed. Exiting releases the run's lock, and the run keeps its last checkpoint.
            os._exit(1)

    os.set_inheritable(connection.fileno(), False)
    logging.basicConfig(format="%(message)s")
    threading.Thread(target=receive_tasks, daemon=True).start()
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # nohup ignores SIGHUP.
            signal.signal(number, lambda number, frame: None)  # A run installs its own.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    while True:
        task = tasks.get()
        try:
            result = execute_task(task)
        except KeyboardInterrupt:  # A second Ctrl-C.
            result = TaskResult("stopped")
        connection.send(result)


if __name__ == "__main__":
    _serve_tasks(Connection(int(sys.argv[1])))
