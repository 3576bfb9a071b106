"""A job is a generator that yields the requests it needs, is sent their results, and returns its own result."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any

from agents.rollouts.requests import Episodes, Outcomes
from agents.rollouts.segments import Rollout, Segment


@dataclass(frozen=True)
class Call:
    """An importable function, run whole on one worker. If it is a job, that worker plays its episodes.

    A function that plays steps by itself reports them by returning a `CallResult`.
    """

    function: Callable[..., object]
    arguments: tuple[object, ...]


@dataclass(frozen=True, eq=False)
class CallResult[T]:
    value: T
    env_steps: int = 0
    fault_count: int = 0


type Request = Episodes | Rollout | Call
type Job[T] = Generator[list[Request], list[Any], T]


def play(episodes: Episodes) -> Job[Outcomes]:
    (outcomes,) = yield [episodes]
    return outcomes


def play_all(requests: Iterable[Episodes]) -> Job[list[Outcomes]]:
    return (yield list(requests))


def play_rollouts(requests: Iterable[Rollout]) -> Job[list[Segment]]:
    """Each request is played whole on one worker, so several share the work."""
    return (yield list(requests))


def call[T](function: Callable[..., T | Job[T]], *arguments: Any) -> Job[T]:
    """Run a function, or a job, on whichever worker is free."""
    (result,) = yield [Call(function, arguments)]
    return result.value


def done[T](value: T = None) -> Job[T]:  # type: ignore[assignment]
    """Return a job that makes no request and returns `value`."""
    yield from ()
    return value


def metered[T](job: Job[T]) -> Job[CallResult[T]]:
    """Return the result of `job`, with the environment steps and faults of its requests."""
    env_steps = fault_count = 0
    results: Any = None
    while True:
        try:
            requests = job.send(results)
        except StopIteration as finished:
            return CallResult(finished.value, env_steps, fault_count)
        results = yield requests
        env_steps += sum(result.env_steps for result in results)
        fault_count += sum(result.fault_count for result in results)


def gather[T](jobs: Iterable[Job[T]]) -> Job[list[T]]:
    """Advance jobs together and join their requests, so that between them they fill the workers."""
    jobs = list(jobs)
    values: list[Any] = [None] * len(jobs)
    results_by_job: dict[int, Any] = dict.fromkeys(range(len(jobs)))
    while True:
        pending = {}
        for index, results in results_by_job.items():
            try:
                pending[index] = jobs[index].send(results)
            except StopIteration as finished:
                values[index] = finished.value
        if not pending:
            return values
        all_results = iter((yield [request for requests in pending.values() for request in requests]))
        results_by_job = {index: [next(all_results) for _ in requests] for index, requests in pending.items()}
