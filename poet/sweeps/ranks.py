"""Sweeps under MPI. Rank 0 schedules, and each other rank relays tasks to a worker process of its own."""

import time
from typing import Any

from poet.sweeps.scheduler import POLL_SECONDS
from poet.sweeps.tasks import Task, TaskResult
from poet.sweeps.workers import ProcessWorker


class RankWorker:
    """Rank 0's handle on the worker of another rank."""

    def __init__(self, comm: Any, rank: int) -> None:
        self._comm, self._rank = comm, rank

    def submit_task(self, task: Task) -> None:
        self._comm.send(("run", task), self._rank)

    def poll_result(self) -> TaskResult | None:
        message = self._comm.improbe(source=self._rank)
        return message.recv() if message else None

    def request_stop(self) -> None:
        self._comm.send(("stop", None), self._rank)

    def close(self) -> None:
        pass


def release_ranks(comm: Any, result: object) -> None:
    for rank in range(1, comm.size):
        comm.send(("exit", result), rank)


def relay_tasks(comm: Any) -> Any:
    """The main loop of every rank but 0. Return the `result` that rank 0 gives to `release_ranks`."""
    worker, is_busy = ProcessWorker(), False
    try:
        while True:
            if is_busy and (result := worker.poll_result()):
                comm.send(result, 0)
                is_busy = False
            if not (message := comm.improbe(source=0)):
                time.sleep(POLL_SECONDS)
                continue
            kind, content = message.recv()
            if kind == "exit":
                return content
            if kind == "run":
                worker.submit_task(content)
                is_busy = True
            elif is_busy:
                worker.request_stop()
    finally:
        worker.close()
