"""Every core of one machine. The kernels release the GIL, so threads scale without MPI."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from agents.rollouts.batch import Batch
from agents.rollouts.jobs import Call, CallResult
from poet.executors.executor import BatchSpec, Executor, Interrupted


class ThreadExecutor(Executor):
    """It is driven from outside `pool`, whose threads do all the work."""

    def __init__(self, engine: str, stop: threading.Event, pool: ThreadPoolExecutor, threads: int) -> None:
        super().__init__(engine, stop)
        self.pool, self.workers = pool, threads

    def _run_round(self, calls: list[Call], spec: BatchSpec | None) -> tuple[list[CallResult[object]], list[object]]:
        tasks: list[Callable[[], Any]] = [functools.partial(self.run_call, call) for call in calls]
        if spec:
            batch = spec.build(self.engine)
            worker_count = self.workers if self._shares_batch(batch) else 1
            units, next_index = batch.split_work(worker_count), itertools.count(worker_count)

            def claim_units(worker_index: int) -> Iterator[np.ndarray]:
                yield units[worker_index]
                while (index := next(next_index)) < len(units) and not self.stop.is_set():
                    yield units[index]

            tasks += [functools.partial(batch.play, claim_units(index)) for index in range(worker_count)]
        results = self._run_tasks(tasks)
        return results[: len(calls)], [part for parts in results[len(calls) :] for part in parts]

    def _shares_batch(self, batch: Batch[Any, Any, Any]) -> bool:
        return batch.uses_threads

    def _run_tasks(self, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
        futures = [self.pool.submit(task) for task in tasks]
        wait(futures)
        if self.stop.is_set():
            raise Interrupted
        return [future.result() for future in futures]

    def _create_nested_executor(self) -> Executor:
        if self.workers == 1:
            return super()._create_nested_executor()
        return WorkStealingExecutor(self.engine, self.stop, self.pool, self.workers)


class WorkStealingExecutor(ThreadExecutor):
    """The thread that drives it is one of its workers, and runs each task that no idle thread has taken.

    So it waits only for tasks that are running, and nested jobs cannot deadlock.
    """

    def _shares_batch(self, batch: Batch[Any, Any, Any]) -> bool:
        return batch.uses_threads and batch.splits_without_cost

    def _run_tasks(self, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
        futures: dict[int, Future[Any]] = {
            index: self.pool.submit(tasks[index]) for index in range(len(tasks) - 1, 0, -1)
        }
        try:
            results = {index: task() for index, task in enumerate(tasks) if not index or futures[index].cancel()}
        finally:
            wait([future for future in futures.values() if not future.cancel()])
        if self.stop.is_set():
            raise Interrupted
        return [results[index] if index in results else futures[index].result() for index in range(len(tasks))]
