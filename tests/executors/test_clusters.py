"""Installing, launching and running as a cluster would."""

import os
import shutil
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest
from support import POET, ROOT, TINY, build_mpirun_prefix, run_command

import poet

as_root = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux")


def write_script(path, text):
    path.write_text(f"#!/usr/bin/env bash\n{text}\n")
    path.chmod(0o755)
    return path


def test_slurm_script_saves_requeues_and_resumes(tiny_run, tmp_path):
    write_script(tmp_path / "scontrol", f'echo "$@" > "{tmp_path}/requeued"')
    write_script(tmp_path / "mpirun", f'exec {" ".join(build_mpirun_prefix(2))} "$@"')
    env = {**os.environ, "SLURM_JOB_ID": "42", "PATH": f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}"}
    job = ["bash", ROOT / "launch/slurm.sbatch", tmp_path / "my run", TINY, "--iterations", "40"]
    first = subprocess.Popen(job, env=env, stdout=subprocess.DEVNULL)
    while first.poll() is None and not (tmp_path / "my run/checkpoints/000000001.zip").exists():
        time.sleep(0.005)
    first.send_signal(signal.SIGUSR1)
    assert first.wait(60) == 0
    assert (tmp_path / "requeued").read_text() == "requeue 42\n"
    assert poet.status(tmp_path / "my run")["iteration"] < 40
    run_command(prefix=job, env=env)
    assert poet.status(tmp_path / "my run")["iteration"] == 40


@pytest.mark.full
@as_root
def test_run_resumes_after_disk_full(tiny_run, tmp_path):
    run_command("-t", "tmpfs", "-o", "size=900k", "tmpfs", tmp_path, prefix=["mount"])
    try:
        assert "No space left" in run_command("run", TINY, "--out", tmp_path / "run", code=2).stderr
        assert 0 < poet.status(tmp_path / "run")["iteration"] < 8
        run_command("-o", "remount,size=50m", tmp_path, prefix=["mount"])
        assert poet.resume(tmp_path / "run", quiet=True)["digest"] == poet.status(tiny_run)["digest"]
    finally:
        run_command(tmp_path, prefix=["umount"])


@pytest.mark.full
@as_root
@pytest.mark.skipif(not shutil.which("ip"), reason="needs iproute2")
def test_ranks_on_two_hosts_need_no_shared_run_directory(tiny_run, tmp_path):
    first, second, private = f"poet{os.getpid()}a", f"poet{os.getpid()}b", tmp_path / "private"
    private.mkdir()
    shutil.copy(TINY, private)

    def run_ip(line):
        run_command(*line.split(), prefix=["ip"])

    # In place of ssh: enter the second host, where the directory with the config and the run is empty.
    hide = f"mount -t tmpfs tmpfs {private} && touch {tmp_path}/entered"
    remote = write_script(tmp_path / "remote", f'shift; exec ip netns exec {second} bash -c "{hide} && $*"')
    try:
        for name in (first, second):
            run_ip(f"netns add {name}")
        run_ip(f"link add wire netns {first} type veth peer name wire netns {second}")
        for number, name in enumerate((first, second), 1):
            for line in (f"address add 10.77.0.{number}/24 dev wire", "link set wire up", "link set lo up"):
                run_ip(f"-n {name} {line}")
        time.sleep(2)  # For the link to report that it is running.
        hosts = ["-launcher", "rsh", "-launcher-exec", remote, "-hosts", "10.77.0.1,10.77.0.2", "-iface", "wire"]
        env = {**os.environ, "MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "tcp", "UCX_NET_DEVICES": "wire"}
        run_command(
            "run",
            private / TINY.name,
            "--out",
            private / "run",
            prefix=["ip", "netns", "exec", first, *build_mpirun_prefix(2), *hosts, *POET],
            env=env,
        )
    finally:
        for name in (first, second):
            subprocess.run(["ip", "netns", "delete", name])
    assert (tmp_path / "entered").exists()
    assert poet.status(private / "run")["digest"] == poet.status(tiny_run)["digest"]


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_outside_checkout(source, tiny_run, tmp_path):
    """Into an environment of its own, which borrows only the dependencies."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        run_command("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT, prefix=pip)
    venv.create(tmp_path / "env")
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run_command("--python", tmp_path / "env/bin/python", "install", "--no-deps", package, prefix=pip)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(str(Path(pytest.__file__).parent.parent))

    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": ""}}
    assert (
        str(packages)
        in run_command("-c", "import poet; print(poet)", prefix=[tmp_path / "env/bin/python"], **options).stdout
    )
    for arguments in (("run", TINY, "--out", "run"), ("gallery", "run"), ("check", "derl")):
        run_command(*arguments, prefix=[tmp_path / "env/bin/poet"], **options)
    assert poet.status(tmp_path / "run")["digest"] == poet.status(tiny_run)["digest"]


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_and_disk_stay_flat_over_a_long_run(tmp_path):
    """Within one run: a resumed run has new threads, whose 5 MB pools of walkers move the peak."""
    program = """
import re, sys, poet

class Peak(poet.Stage):
    name: str = "peak"

    def __call__(self, world, key):
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        return poet.done()

settings = {"learner.directions": 8, "genome.horizon": 60, "stages.train.updates": 1, "stages.score.episodes": 1}
settings |= {"stages.peak.every": 800, "checkpoint_seconds": 0.1}
poet.run("train", sys.argv[1], iterations=8000, set=settings, quiet=True)
"""
    early, *_, late = map(int, run_command("-c", program, tmp_path, prefix=[sys.executable]).stdout.split())
    print(f"peak memory: {early} then {late}")
    assert late < 1.03 * early
    assert len(list((tmp_path / "checkpoints").iterdir())) <= 11
