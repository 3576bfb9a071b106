"""What all executors share: driving a job, and grouping each round's requests into calls and batches."""

import threading
from collections import defaultdict
from collections.abc import Generator
from typing import Any, NamedTuple

from agents.rollouts.batch import Batch
from agents.rollouts.jobs import Call, CallResult, Job, Request, metered
from agents.rollouts.registry import load_batch_type, select_batch_type
from agents.rollouts.requests import Episodes
from agents.rollouts.segments import Rollout


class Interrupted(Exception):
    """The job was abandoned because a stop was requested."""


class BatchSpec(NamedTuple):
    """What a worker needs to build a batch."""

    class_path: str
    requests: list[Episodes | Rollout]

    def build(self, engine: str) -> Batch[Any, Any, Any]:
        return load_batch_type(self.class_path)(self.requests, engine)


class Executor:
    """Runs everything in the calling thread. Subclasses spread `_run_round` over workers."""

    workers = 1

    def __init__(self, engine: str, stop: threading.Event | None = None) -> None:
        self.engine, self.stop = engine, stop or threading.Event()

    def run[T](self, job: Job[T]) -> T:
        results: Any = None
        while True:
            if self.stop.is_set():
                raise Interrupted
            try:
                requests = job.send(results)
            except StopIteration as finished:
                return finished.value
            results = self._execute_requests(requests)

    def _execute_requests(self, requests: list[Request]) -> list[object]:
        """Each kind of batch takes one round. The calls run during the first."""
        calls = {index: request for index, request in enumerate(requests) if isinstance(request, Call)}
        groups: dict[tuple[str, str], dict[int, Episodes | Rollout]] = defaultdict(dict)
        for index, request in enumerate(requests):
            if not isinstance(request, Call):
                groups[select_batch_type(request, self.engine)][index] = request
        results: dict[int, object] = {}
        if calls and not groups:
            results.update(zip(calls, self._run_round(list(calls.values()), None)[0], strict=True))
        for (class_path, _), group in groups.items():
            spec = BatchSpec(class_path, list(group.values()))
            call_results, parts = self._run_round(list(calls.values()), spec)
            results.update(zip(calls, call_results, strict=True))
            results.update(zip(group, load_batch_type(class_path).collect(spec.requests, parts), strict=True))
            calls = {}
        return [results[index] for index in range(len(requests))]

    def _run_round(self, calls: list[Call], spec: BatchSpec | None) -> tuple[list[CallResult[object]], list[object]]:
        """Return the results of `calls`, and all workers' parts of the batch."""
        call_results = [self.run_call(call) for call in calls]
        if spec is None:
            return call_results, []
        batch = spec.build(self.engine)
        return call_results, batch.play(iter(batch.split_work(1)))

    def run_call(self, call: Call) -> CallResult[object]:
        result = call.function(*call.arguments)
        if isinstance(result, Generator):
            return self._create_nested_executor().run(metered(result))
        return result if isinstance(result, CallResult) else CallResult(result)

    def _create_nested_executor(self) -> "Executor":
        """Return the executor of a job that a call has started. It never leaves this process."""
        return Executor(self.engine, self.stop)
