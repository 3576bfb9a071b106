"""How this process was started: by a parallel launcher or not, as a command or from a script. Needs no MPI library."""

import os

PASS_SIGNALS_ON = True
"""Whether a signal that stopped a run is raised again in the calling program. The command line exits by itself."""

_MPI_RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK")
_MPI_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")


def _read_first_integer(*variables: str) -> int | None:
    return next((int(value) for name in variables if (value := os.environ.get(name, "")).isdecimal()), None)


def is_plain_srun_task() -> bool:
    """Whether this is one of several tasks started by srun, with no MPI launcher's variables.

    A batch script and an `srun --pty` shell also have SLURM_PROCID=0 and SLURM_NTASKS, but run only once.
    """
    rank = _read_first_integer("SLURM_PROCID")
    if rank is None or _read_first_integer(*_MPI_RANK_VARIABLES) is not None:
        return False
    return rank > 0 or ((_read_first_integer("SLURM_STEP_NUM_TASKS") or 1) > 1 and "SLURM_PTY_PORT" not in os.environ)


def _get_rank() -> int | None:
    return _read_first_integer("SLURM_PROCID") if is_plain_srun_task() else _read_first_integer(*_MPI_RANK_VARIABLES)


def is_under_launcher() -> bool:
    return _get_rank() is not None


def get_launched_size() -> int | None:
    """Return the number of processes that the launcher started, if it reports one."""
    if is_plain_srun_task():
        return _read_first_integer("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
    return _read_first_integer(*_MPI_SIZE_VARIABLES, "SLURM_STEP_NUM_TASKS")


def is_leader() -> bool:
    """Whether this process prints the job's output."""
    return not _get_rank()
