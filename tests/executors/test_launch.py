"""Launchers, signals and the calling program's process state."""

import json
import os
import pty
import signal
import subprocess
import sys
import time

import pytest
from support import POET, TINY, build_mpirun_prefix, run_command

import poet
from poet.executors import launcher


def wait_for_iterations(process, run_directory, count):
    metrics = run_directory / "metrics.csv"
    while not (metrics.exists() and metrics.read_text().count("\n") > count):
        assert process.poll() is None
        time.sleep(0.01)


def test_terminal_hangup_saves_and_stops(tmp_path):
    controller, terminal = pty.openpty()
    arguments = ["run", TINY, "--out", tmp_path, "--iterations", "1000000", "--set", "checkpoint_seconds=1e6"]
    with subprocess.Popen([*POET, *arguments], preexec_fn=lambda: os.login_tty(terminal)) as process:
        try:
            os.close(terminal)
            wait_for_iterations(process, tmp_path, 3)
            os.close(controller)
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert poet.status(tmp_path)["iteration"] >= 3


@pytest.mark.parametrize(("handler", "exit_code"), [("SIG_IGN", 0), ("SIG_DFL", -signal.SIGHUP)])
def test_sighup_stops_work_unless_ignored(handler, exit_code):
    program = f"""
import os, signal
from poet.executors.signals import defer_stop_signals
signal.signal(signal.SIGHUP, signal.{handler})
with defer_stop_signals() as stop:
    signal.raise_signal(signal.SIGHUP)
    print(stop.is_set(), flush=True)
"""
    assert run_command("-c", program, prefix=[sys.executable], code=exit_code).stdout == f"{exit_code != 0}\n"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("SLURM_PROCID=1 SLURM_NTASKS=2", (True, False)),
        ("SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2", (True, True)),
        pytest.param("SLURM_PROCID=0 SLURM_NTASKS=2", (False, True), id="batch-script"),
        pytest.param("SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=1", (False, True), id="one-task"),
        pytest.param("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 SLURM_PTY_PORT=1", (False, True), id="shell"),
        pytest.param("SLURM_PROCID=1 SLURM_NTASKS=2 PMI_RANK=0", (True, True), id="mpirun"),
    ],
)
def test_slurm_task_detection(variables, expected, monkeypatch):
    for assignment in variables.split():
        monkeypatch.setenv(*assignment.split("="))
    assert (launcher.is_under_launcher(), launcher.is_leader()) == expected


@pytest.mark.parametrize("rank", ["0", "1"])
def test_srun_without_mpi_is_refused(rank, tmp_path):
    env = {**os.environ, "SLURM_PROCID": rank, "SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2"}
    assert (
        "srun started 2 tasks without MPI"
        in run_command("run", TINY, "--out", tmp_path / "run", env=env, code=2).stderr
    )
    assert not (tmp_path / "run").exists()


def test_mpi_messages_above_the_count_limit_give_the_same_run(tiny_run, tmp_path):
    program = """
import sys, poet
from mpi4py.util import pkl5
from poet.executors import mpi
mpi._MAX_BROADCAST_BYTES = pkl5._bigmpi.blocksize = 1000
poet.run(sys.argv[1], sys.argv[2], quiet=True)
"""
    run_command("-c", program, TINY, tmp_path, prefix=[*build_mpirun_prefix(2), sys.executable])
    assert poet.status(tmp_path)["digest"] == poet.status(tiny_run)["digest"]


@pytest.mark.parametrize("early_import", ["numpy", "torch"])
def test_native_thread_pools_are_limited_and_restored(early_import):
    program = f"""
import json, os, signal, threadpoolctl, {early_import}
from poet.executors.launch import launch

def get_thread_counts():
    import scipy.linalg, torch
    return [torch.get_num_threads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())]

def get_process_state():
    variables = {{name: value for name, value in os.environ.items() if "THREADS" in name}}
    return variables, [signal.getsignal(number) for number in signal.Signals]

before = get_process_state()
def measure(start):
    return get_thread_counts() + start("gymnasium", "gymnasium", ()).pool.submit(get_thread_counts).result()
during = launch(measure, 1)
assert get_process_state() == before
print(json.dumps([during, get_thread_counts()]))
"""
    env = {name: value for name, value in os.environ.items() if "THREADS" not in name} | {"OMP_NUM_THREADS": "2"}
    during, after = json.loads(run_command("-c", program, prefix=[sys.executable], env=env).stdout)
    assert set(during) == {1}
    assert min(after) >= min(2, len(os.sched_getaffinity(0)))
