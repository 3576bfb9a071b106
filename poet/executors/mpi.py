"""MPI ranks. Rank 0 owns all state, broadcasts each round, hands out work as ranks come free, and works too.

A rank runs one call at a time, and the calls of that call's job use the rank's threads. In a batch, each thread of
each rank is a worker.

Ranks wait by polling and sleeping, since MPI's own waits spin and would starve a worker on the same core.
`comm` is an `mpi4py.util.pkl5` communicator. Its messages have several parts, so `send` could deadlock with `improbe`.
"""

import functools
import itertools
import pickle
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from agents.rollouts.jobs import Call, CallResult
from agents.rollouts.registry import prepare_engine
from environments.core.errors import UserError
from environments.core.user_code import import_user_module
from poet.executors.chunk_cache import OwnerCache, WorkerCache
from poet.executors.executor import BatchSpec, Executor, Interrupted
from poet.executors.threads import WorkStealingExecutor

_MIN_POLL_SECONDS, _MAX_POLL_SECONDS = 0.0001, 0.002
_MAX_BROADCAST_BYTES = 2**30
"""Before MPI 4, a count is a 32-bit integer."""


def _poll(ready: Callable[[], Any]) -> Any:
    """Return the first true result of `ready`. The polling interval grows to 2% of the time waited."""
    started = time.monotonic()
    while not (result := ready()):
        time.sleep(min(_MIN_POLL_SECONDS + (time.monotonic() - started) / 50, _MAX_POLL_SECONDS))
    return result


def broadcast(comm: Any, message: Any = None) -> Any:
    """Rank 0's message, on every rank."""
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL) if comm.rank == 0 else b""
    size = np.array([len(data)])
    _poll(comm.Ibcast(size).Test)
    buffer = data if comm.rank == 0 else bytearray(size[0])
    for start in range(0, len(buffer), _MAX_BROADCAST_BYTES):
        comm.Bcast(memoryview(buffer)[start : start + _MAX_BROADCAST_BYTES])
    return message if comm.rank == 0 else pickle.loads(buffer)


def _make_picklable_error(error: Exception, rank: int) -> Exception:
    if isinstance(error, UserError):
        return UserError(str(error))
    return RuntimeError(f"Rank {rank} failed:\n{''.join(traceback.format_exception(error))}")


def _prepare_rank(
    comm: Any, domain_name: str, engine: str, imports: tuple[str, ...], rank_on_host: int
) -> list[Exception]:
    """Run by all ranks together; returns everyone's errors."""
    errors = []
    try:
        for name in imports:
            import_user_module(name)
        prepare_engine(domain_name, engine, rank_on_host)
    except Exception as error:
        errors.append(_make_picklable_error(error, comm.rank))
    _poll(comm.Ibarrier().Test)
    return [error for found in comm.allgather(errors) for error in found]


class _RankExecutor(WorkStealingExecutor):
    """One rank's threads."""

    def __init__(self, engine: str, stop: threading.Event, pool: ThreadPoolExecutor, threads: int, comm: Any) -> None:
        super().__init__(engine, stop, pool, threads)
        self.rank, self.rank_count = comm.rank, comm.size

    def play_units(
        self, spec: BatchSpec | None, request_unit: Callable[[], Any], receive_unit: Callable[[], int]
    ) -> list[object]:
        """Each work unit is requested while the one before is being played, so no worker waits for rank 0.

        `receive_unit` gives a position among the units that remain after every worker's first.
        """
        if spec is None:
            return []
        batch = spec.build(self.engine)
        worker_count = self.rank_count * (self.workers if batch.uses_threads else 1)
        units = batch.split_work(worker_count)

        def claim_units(index: int) -> Iterator[np.ndarray]:
            while index < len(units):
                if len(units) == worker_count:
                    yield units[index]
                    return
                request_unit()
                yield units[index]
                index = worker_count + receive_unit()

        indices = range(self.rank, worker_count, self.rank_count)
        tasks = [functools.partial(batch.play, claim_units(index)) for index in indices]
        return [part for parts in self._run_tasks(tasks) for part in parts]


class MpiExecutor(Executor):
    """Rank 0. Its main thread makes every MPI call, while others do its share of the work."""

    def __init__(
        self,
        comm: Any,
        domain_name: str,
        engine: str,
        imports: tuple[str, ...],
        stop: threading.Event,
        pool: ThreadPoolExecutor,
        threads: int,
    ) -> None:
        broadcast(comm, ("prepare", domain_name, engine, imports, threads))
        for error in _prepare_rank(comm, domain_name, engine, imports, 0):
            raise error
        super().__init__(engine, stop)
        self.comm, self.pool, self.workers = comm, pool, comm.size * threads
        self.local = _RankExecutor(engine, stop, pool, threads, comm)
        self.chunks = OwnerCache(comm.size)

    def _run_round(self, calls: list[Call], spec: BatchSpec | None) -> tuple[list[CallResult[object]], list[object]]:
        comm, next_call, next_unit = self.comm, itertools.count(), itertools.count()
        call_results: list[Any] = [None] * len(calls)
        parts: list[object] = []
        errors: list[Exception] = []
        working = comm.size - 1

        def claim(counter: Iterator[int]) -> int:
            return 2**62 if errors or self.stop.is_set() else next(counter)

        def run_local_work() -> list[object]:
            while (index := claim(next_call)) < len(calls):
                call_results[index] = self.local.run_call(calls[index])
            return self.local.play_units(spec, lambda: None, lambda: claim(next_unit))

        broadcast(comm, ("round", len(calls), spec))
        own = self.pool.submit(run_local_work)
        own_done = threading.Event()
        own.add_done_callback(lambda _: own_done.set())
        while working:
            if not (message := comm.improbe()):
                if own_done.wait(_MAX_POLL_SECONDS):
                    time.sleep(_MIN_POLL_SECONDS)
                continue
            rank, kind, content = message.recv()
            if kind == "unit":
                comm.isend(claim(next_unit), rank).wait()
            elif kind == "call":
                if content:
                    call_results[content[0]] = self.chunks.unpack_result(content[1], rank)
                index = claim(next_call)
                task = (index, *self.chunks.pack_call(calls[index], rank)) if index < len(calls) else None
                comm.isend(task, rank).wait()
            else:
                (errors if kind == "failed" else parts).extend(content)
                working -= 1
        parts += own.result()
        for error in errors:
            raise error
        if self.stop.is_set():
            raise Interrupted
        return call_results, parts


def serve(comm: Any, rank_on_host: int, pool: ThreadPoolExecutor) -> Any:
    """The main loop of every rank but 0. Return the result that rank 0 broadcasts at the end."""
    chunks, executor = WorkerCache(), None
    while True:
        kind, *content = broadcast(comm)
        if kind == "finished":
            return content[0]
        if kind == "prepare":
            domain_name, engine, imports, threads = content
            if not _prepare_rank(comm, domain_name, engine, imports, rank_on_host):
                executor = _RankExecutor(engine, threading.Event(), pool, threads, comm)
        else:
            assert executor
            _serve_round(comm, executor, chunks, *content)


def _serve_round(
    comm: Any, executor: _RankExecutor, chunks: WorkerCache, call_count: int, spec: BatchSpec | None
) -> None:
    lock = threading.Lock()  # The threads make one MPI call at a time. Any reply to "unit" suits any of them.

    def send_message(kind: str, content: Any = None) -> None:
        with lock:
            request = comm.isend((comm.rank, kind, content), 0)
            _poll(lambda: request.test()[0])

    def receive_message() -> Any:
        with lock:
            return _poll(lambda: comm.improbe(source=0)).recv()

    try:
        result = None
        while call_count:
            send_message("call", result)
            if not (task := receive_message()):
                break
            result = task[0], chunks.pack_result(executor.run_call(chunks.unpack_call(*task[1:])))
        send_message("done", executor.play_units(spec, lambda: send_message("unit"), receive_message))
    except Exception as error:
        send_message("failed", [_make_picklable_error(error, comm.rank)])
