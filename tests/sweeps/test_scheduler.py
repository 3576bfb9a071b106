"""The division of cores among tasks, with stand-in workers."""

import threading

import pytest

from poet.sweeps import scheduler
from poet.sweeps.tasks import Task, TaskResult


class FakeWorker:
    """Logs one iteration for each poll."""

    def __init__(self, starts):
        self.starts = starts

    def submit_task(self, task):
        self.task, self.is_stopping = task, False
        self.starts.append((task.directory.name, task.thread_count))

    def poll_result(self):
        if self.is_stopping:
            return TaskResult("stopped")
        path = self.task.directory / "metrics.csv"
        iteration = path.read_text().count("\n")
        path.write_text(f"{path.read_text()}{iteration},0,0\n")
        return TaskResult("finished") if iteration == self.task.config["iterations"] else None

    def request_stop(self):
        self.is_stopping = True


@pytest.mark.parametrize(
    ("core_count", "iteration_counts", "expected_starts"),
    [
        (8, [4, 4, 4], [("0", 2), ("1", 3), ("2", 3)]),
        (2, [4, 4, 4], [("0", 1), ("1", 1), ("2", 2)]),
        (2, [4, 20], [("0", 1), ("1", 1), ("1", 2)]),
        (6, [4, 20, 20], [("0", 2), ("1", 2), ("2", 2), ("1", 3), ("2", 3)]),
    ],
)
def test_spare_cores_go_to_the_remaining_tasks(tmp_path, monkeypatch, core_count, iteration_counts, expected_starts):
    for name in ("POLL_SECONDS", "_PROGRESS_SECONDS", "_MIN_RESTART_SECONDS"):
        monkeypatch.setattr(scheduler, name, 0)
    tasks, starts, states = [], [], []
    for index, iterations in enumerate(iteration_counts):
        (directory := tmp_path / str(index)).mkdir()
        (directory / "metrics.csv").write_text("iteration,env_steps,seconds\n")
        tasks.append(Task(directory, {"iterations": iterations, "env_steps": None, "minutes": None}, False, (), False))
    workers = [FakeWorker(starts) for _ in range(core_count)]
    scheduler.run_tasks(
        tasks, workers, core_count, threading.Event(), lambda _, result: states.append(result.state), lambda _: None
    )
    assert (starts, states) == (expected_starts, ["finished"] * len(tasks))
