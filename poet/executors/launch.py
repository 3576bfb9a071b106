"""Detect how this process was started, and run a function with the matching executor."""

import functools
import logging
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from agents.rollouts.registry import prepare_engine
from environments.core.errors import UserError
from poet.executors.executor import Executor, Interrupted
from poet.executors.launcher import get_launched_size, is_leader, is_plain_srun_task, is_under_launcher
from poet.executors.signals import defer_stop_signals
from poet.executors.thread_limits import get_core_count, limit_native_threads
from poet.executors.threads import ThreadExecutor

Start = Callable[[str, str, tuple[str, ...]], Executor]
"""Makes the executor, given the domain, the engine and the users' modules that workers must import."""

MAX_THREADS = 1024


def check_thread_count(threads: int | None) -> None:
    if threads is not None and not 1 <= threads <= MAX_THREADS:
        raise UserError(f"--threads must be from 1 to {MAX_THREADS}, got {threads}.")


def launch[T](work: Callable[[Start], T], threads: int | None) -> T:
    """Under mpirun only rank 0 calls `work`; the others serve it, and then return its result too."""
    check_thread_count(threads)
    comm = get_communicator() if is_under_launcher() else None
    cores = get_core_count()
    with (
        defer_stop_signals() as stop,
        limit_native_threads() as initialise_worker,
        ThreadPoolExecutor(threads or cores, initializer=initialise_worker) as pool,
    ):
        if comm is not None and comm.size > 1:
            return _launch_ranks(work, comm, threads or 1, stop, pool)

        def start(domain_name: str, engine: str, imports: tuple[str, ...]) -> Executor:
            prepare_engine(domain_name, engine)
            return ThreadExecutor(engine, stop, pool, threads or (cores if comm is None else 1))

        return _run_interruptible(work, start)


def _run_interruptible[T](work: Callable[[Start], T], start: Start) -> T:
    try:
        return work(start)
    except Interrupted:
        raise UserError("Stopped by a signal before it had finished.") from None


def _launch_ranks[T](
    work: Callable[[Start], T], comm: Any, threads: int, stop: threading.Event, pool: ThreadPoolExecutor
) -> T:
    from mpi4py import MPI
    from mpi4py.util import pkl5

    from poet.executors import mpi

    # Dup: messages left over from a failed run must not reach the next one. pkl5: messages may exceed 2 GiB.
    comm = pkl5.Intracomm(comm.Dup())
    host = comm.Split_type(MPI.COMM_TYPE_SHARED)
    rank_on_host = host.rank
    host.Free()
    try:
        if comm.rank:
            result = mpi.serve(comm, rank_on_host, pool)
        else:
            try:
                start = functools.partial(mpi.MpiExecutor, comm, stop=stop, pool=pool, threads=threads)
                result = _run_interruptible(work, start)
            except UserError as error:
                result = UserError(str(error))
            mpi.broadcast(comm, ("finished", result))
    except BaseException:
        traceback.print_exc()
        time.sleep(0.2)  # Lets the launcher forward the traceback.
        comm.Abort(1)  # The other ranks would block indefinitely.
    if isinstance(result, UserError):
        raise result
    return result


def get_communicator() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        raise _make_launch_error(
            'No MPI library was found. Load your site\'s, or pip install ".[mpich]" in the checkout.'
        ) from None
    comm = MPI.COMM_WORLD
    if comm.size != (get_launched_size() or comm.size) or (comm.rank == 0) != is_leader():
        library = " ".join(MPI.Get_library_version().splitlines()[0].strip("\0").split())
        if is_plain_srun_task():
            raise _make_launch_error(f"The MPI library ({library}) did not connect them.")
        raise _make_launch_error(
            f"The launcher belongs to another MPI than the library in use ({library}), so each process has its own "
            "communicator. Use that library's mpirun, or uninstall the mpich wheel to use your site's."
        )
    return comm


def _make_launch_error(cause: str) -> UserError:
    if not is_plain_srun_task():
        return UserError(cause)
    message = (
        f"srun started {get_launched_size() or 'several'} tasks without MPI. {cause} Use mpirun or srun --mpi=pmix "
        "(or pmi2) for one run on all tasks, srun --ntasks=1 for threads, or unset SLURM_PROCID for independent runs."
    )
    if not is_leader():  # The command line prints only rank 0's errors, and no rank 0 is connected to this task.
        logging.getLogger("poet").error(message)
    return UserError(message)
