"""Assign tasks to workers, and divide the cores among the tasks that remain."""

import csv
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from poet.metrics.runs import compute_used_fraction
from poet.storage.logs import METRICS
from poet.sweeps.tasks import Task, TaskResult
from poet.sweeps.workers import Worker

POLL_SECONDS = 0.01
_PROGRESS_SECONDS = 0.25
_MIN_RESTART_SECONDS = 2.0
"""A task that has run for less, or is expected to end sooner, is not restarted with more threads."""
_MIN_RESTART_THREAD_RATIO = 1.5
_MAX_ROW_BYTES = 2**16


@dataclass
class _Assignment:
    task: Task
    start_time: float
    first_fraction: float
    fraction: float
    is_stopping: bool = False

    def is_worth_restarting(self, thread_count: int) -> bool:
        elapsed = time.monotonic() - self.start_time
        return (
            thread_count >= _MIN_RESTART_THREAD_RATIO * self.task.thread_count
            and elapsed >= _MIN_RESTART_SECONDS
            and elapsed * (1 - self.fraction) > _MIN_RESTART_SECONDS * (self.fraction - self.first_fraction)
        )


def run_tasks(
    tasks: Sequence[Task],
    workers: Sequence[Worker],
    shared_core_count: int | None,
    stop: threading.Event,
    report_result: Callable[[Task, TaskResult], None],
    report_progress: Callable[[float], None],
) -> None:
    """Run `tasks` until all have ended, or until `stop` is set and the running ones have checkpointed.

    The tasks divide `shared_core_count` threads, or keep their own `thread_count` if it is None. `report_progress` gets
    the sum of the running tasks' completed fractions.
    """
    pending, idle = deque(tasks), list(workers)
    running: dict[Worker, _Assignment] = {}
    progress_time = time.monotonic()
    while running or (pending and not stop.is_set()):
        while pending and idle and not stop.is_set():
            task = pending[0]
            if shared_core_count:
                free_core_count = shared_core_count - sum(other.task.thread_count for other in running.values())
                fair_share = -(-shared_core_count // min(len(pending) + len(running), len(workers)))
                share = min(free_core_count // min(len(pending), len(idle)), fair_share)
                task = replace(task, thread_count=max(share, 1))
            pending.popleft()
            fraction, worker = _read_fraction(task), idle.pop()
            running[worker] = _Assignment(task, time.monotonic(), fraction, fraction)
            worker.submit_task(task)
        time.sleep(POLL_SECONDS)
        for worker in list(running):
            if result := worker.poll_result():
                task = running.pop(worker).task
                idle.append(worker)
                if result.state == "stopped" and not stop.is_set():
                    pending.appendleft(task)
                else:
                    report_result(task, result)
        if time.monotonic() - progress_time >= _PROGRESS_SECONDS:
            progress_time = time.monotonic()
            _update_assignments(list(running.values()), None if pending else shared_core_count)
            for worker, assignment in running.items():
                if assignment.is_stopping or stop.is_set():
                    worker.request_stop()
            report_progress(sum(assignment.fraction for assignment in running.values()))


def _update_assignments(assignments: Sequence[_Assignment], core_count: int | None) -> None:
    """Read each task's progress, and mark those to be resumed with their share of `core_count`.

    A task is stopped just after it logs an iteration, because it abandons the iteration in progress.
    """
    used_core_count = sum(assignment.task.thread_count for assignment in assignments)
    is_restarting = any(assignment.is_stopping for assignment in assignments)
    for assignment in assignments:
        previous_fraction, assignment.fraction = assignment.fraction, _read_fraction(assignment.task)
        if core_count and not is_restarting and assignment.fraction > previous_fraction:
            fair_share = -(-core_count // len(assignments))
            available = assignment.task.thread_count + core_count - used_core_count
            is_restarting = assignment.is_stopping = assignment.is_worth_restarting(min(fair_share, available))


def _read_fraction(task: Task) -> float:
    try:
        row = _read_last_row(task.directory / METRICS)
        summary = {key: float(row[key]) for key in ("iteration", "env_steps", "seconds")}
    except (OSError, LookupError, ValueError, csv.Error):  # No iteration is logged yet.
        return 0.0
    return min(compute_used_fraction(task.config, summary), 1.0)


def _read_last_row(path: Path) -> dict[str, str]:
    with path.open("rb") as file:
        header = file.readline()
        file.seek(max(file.tell(), os.fstat(file.fileno()).st_size - _MAX_ROW_BYTES))
        last_line = file.read().split(b"\n")[-2]
    return dict(zip(*csv.reader([header.decode(), last_line.decode()]), strict=True))
