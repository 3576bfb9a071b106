"""SIGKILL, stop signals, corruption, write failures and invalid launches cause no data loss."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pandas
import pytest
from small_recipes import RECIPES
from support import POET, TINY, build_mpirun_prefix, run_command

import poet
from environments.core.stored import TYPES_BY_TAG
from poet.storage.checkpoints import get_checkpoint_path, list_checkpoint_iterations
from poet.storage.run_directory import lock_run, select_iterations_to_keep

HELD_OUT_SETTING = "held_out={every_steps: 2e4, episodes: 1}"


def start_process(prefix, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([*prefix, *POET, *map(str, arguments)], text=True, start_new_session=True, **pipes)


def get_last_iteration(run_directory):
    return max(list_checkpoint_iterations(run_directory), default=-1)


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.0005)


def list_rank_pids(process):
    """Return the ids of the leaf descendants of `process`, or `process` itself if it has no children."""
    children = [
        int(pid) for file in Path(f"/proc/{process}/task").glob("*/children") for pid in file.read_text().split()
    ]
    return [rank for child in children for rank in list_rank_pids(child)] or [process]


def assert_same_as_uninterrupted(run_directory, tmp_path, settings=()):
    iterations = get_last_iteration(run_directory)
    uninterrupted = poet.run(TINY, tmp_path / "uninterrupted", iterations=iterations, set=settings, quiet=True)
    assert poet.status(run_directory)["digest"] == uninterrupted["digest"]
    for log in ("events.jsonl", "scores.csv"):
        assert (run_directory / log).read_text() == (tmp_path / "uninterrupted" / log).read_text()
    for log in {"metrics.csv", *(path.name for path in tmp_path.glob("uninterrupted/held_out.csv"))}:
        actual, expected = (
            pandas.read_csv(run / log).drop(columns="seconds") for run in (run_directory, tmp_path / "uninterrupted")
        )
        assert actual.equals(expected)


@pytest.mark.skipif(sys.platform != "linux", reason="finds ranks in /proc")
@pytest.mark.parametrize("kill_count", [4, pytest.param(50, marks=pytest.mark.full)])
def test_kill_9_at_random_moments(kill_count, tmp_path):
    run_directory, rng, partial_checkpoint_count = tmp_path / "run", random.Random(0), 0
    for kill in range(kill_count):
        arguments = (
            ("resume", run_directory) if kill else ("run", TINY, "--out", run_directory, "--set", HELD_OUT_SETTING)
        )
        before, process = (
            get_last_iteration(run_directory),
            start_process(build_mpirun_prefix(2) if kill % 2 else [], *arguments, "--iterations", 10**6),
        )
        wait_until(lambda: get_last_iteration(run_directory) > before, process)  # noqa: B023
        ranks = list_rank_pids(process.pid)
        if kill % 4 == 0:
            wait_until(lambda: any(run_directory.glob("checkpoints/*.partial")), process)
        else:
            time.sleep(rng.uniform(0, 0.15))
        os.kill(rng.choice(ranks), signal.SIGKILL)
        process.communicate(timeout=60)
        partial_checkpoint_count += any(run_directory.glob("checkpoints/*.partial"))
        time.sleep(0.1)
    print(f"{partial_checkpoint_count} of {kill_count} kills left a checkpoint half written")
    poet.resume(run_directory, iterations=get_last_iteration(run_directory) + 2, quiet=True)
    assert_same_as_uninterrupted(run_directory, tmp_path, [HELD_OUT_SETTING])
    assert not any(run_directory.rglob("*.partial"))


@pytest.mark.parametrize(
    ("ranks", "name"),
    [
        (0, "SIGINT"),
        (2, "SIGUSR1"),
        *(
            pytest.param(*case, marks=pytest.mark.full)
            for case in [(0, "SIGTERM"), (0, "SIGUSR1"), (2, "SIGINT"), (2, "SIGTERM")]
        ),
    ],
)
def test_signal_checkpoints_and_stops(ranks, name, tmp_path):
    run_directory, metrics = tmp_path / "run", tmp_path / "run" / "metrics.csv"
    process = start_process(
        build_mpirun_prefix(ranks) if ranks else [],
        "run",
        TINY,
        "--out",
        run_directory,
        "--iterations",
        10**6,
        "--set",
        "checkpoint_seconds=1e6",
    )
    wait_until(lambda: metrics.exists() and metrics.read_text().count("\n") > 3, process)
    process.send_signal(getattr(signal, name))
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 0, output
    assert "Stopped and saved" in output
    assert get_last_iteration(run_directory) >= 3
    assert_same_as_uninterrupted(run_directory, tmp_path)


def test_signal_checkpoints_then_terminates_script(tmp_path):
    script = """
import os, signal, sys, poet
class Signal(poet.Stage):
    name: str = "signal"
    def __call__(self, world, key):
        return poet.done(os.kill(os.getpid(), signal.SIGTERM))
poet.run(sys.argv[1], sys.argv[2], set={"stages.signal": {"every": 2}, "checkpoint_seconds": 1e6})
"""
    run_command("-c", script, TINY, tmp_path, prefix=[sys.executable], code=-signal.SIGTERM)
    assert get_last_iteration(tmp_path) == 2


def test_write_failure_exits_2_and_keeps_valid_checkpoint(tiny_run, tmp_path):
    poet.run(TINY, tmp_path, iterations=1, quiet=True)
    limit = get_checkpoint_path(tmp_path, 1).stat().st_size + 50_000

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    result = run_command("resume", tmp_path, "--iterations", 8, code=2, preexec_fn=limit_file_size)
    assert "Cannot write" in result.stderr
    assert "Traceback" not in result.stderr
    assert poet.resume(tmp_path, quiet=True)["digest"] == poet.status(tiny_run)["digest"]


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:-9000] + b"?" * 50 + data[-8950:], lambda _: b""]
)
def test_corrupt_checkpoint_is_reported_and_previous_is_used(damage, tiny_run, tmp_path, caplog):
    run_directory = shutil.copytree(tiny_run, tmp_path / "run")
    get_checkpoint_path(run_directory, 8).write_bytes(damage(get_checkpoint_path(run_directory, 8).read_bytes()))
    assert poet.status(run_directory)["iteration"] == 7
    assert "000000008.zip is damaged" in caplog.text
    assert poet.resume(run_directory, quiet=True)["digest"] == poet.status(tiny_run)["digest"]
    assert (run_directory / "events.jsonl").read_text() == (tiny_run / "events.jsonl").read_text()


def test_valid_checkpoint_with_unknown_type_is_not_skipped(tiny_run, tmp_path, monkeypatch):
    run_directory = shutil.copytree(tiny_run, tmp_path / "run")
    monkeypatch.delitem(TYPES_BY_TAG, "Transfer")
    with pytest.raises(poet.UserError, match="intact, but does not fit.*Transfer"):
        poet.resume(run_directory, iterations=9)
    assert list_checkpoint_iterations(run_directory) == list_checkpoint_iterations(tiny_run)


def test_unreferenced_chunks_are_deleted(tmp_path):
    preset, settings = RECIPES["train-erl"]
    uninterrupted = poet.run(preset, tmp_path, iterations=12, set={**settings, "checkpoint_seconds": 0}, quiet=True)
    assert len(list((tmp_path / "chunks").iterdir())) < 16  # Of 36 that were made.
    assert poet.resume(tmp_path, quiet=True)["digest"] == uninterrupted["digest"]
    assert poet.resume(tmp_path, iterations=13, quiet=True)["iteration"] == 13


def test_retention_is_bounded_and_spread_and_keeps_every_pair(tiny_run):
    kept = []
    for iteration in range(5000):
        kept = select_iterations_to_keep([*kept, iteration])
    assert len(kept) == 11
    assert kept[-3:] == [4997, 4998, 4999]
    assert max(later - earlier for earlier, later in zip([0, *kept], kept, strict=False)) < 1500
    assert len(poet.load_run(tiny_run).pairs) == poet.status(tiny_run)["admitted"] + 1


def test_locked_run_directory_is_refused(tiny_run, tmp_path):
    run_directory = shutil.copytree(tiny_run, tmp_path / "run")
    with lock_run(run_directory):
        assert "in use by another run" in run_command("resume", run_directory, "--iterations", 9, code=2).stderr


def test_launcher_from_another_mpi_is_refused(tmp_path):
    build_mpirun_prefix(1)
    env = {**os.environ, "OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "0"}
    assert "another MPI" in run_command("run", TINY, "--out", tmp_path / "run", env=env, code=2).stderr
    assert not (tmp_path / "run").exists()


def test_newer_format_is_refused_by_name(tiny_run, tmp_path):
    run_directory = shutil.copytree(tiny_run, tmp_path / "run")
    with zipfile.ZipFile(get_checkpoint_path(run_directory, 9), "w") as archive:
        archive.writestr("status.json", json.dumps({"format_version": 99}))
    for open_function in (poet.status, poet.resume, poet.load_run):
        with pytest.raises(poet.UserError, match="format version 99"):
            open_function(run_directory)


FAULTY_ENV_SOURCE = """
import os, gymnasium

def make(gravity, fault):
    class FaultyEnv(gymnasium.Wrapper):
        def step(self, action):
            observation, reward, *rest = self.env.step(action)
            if os.path.exists(fault) and os.environ.get("PMI_RANK", "1") == "1":
                reward = float("nan") if open(fault).read() == "nan" else 1 / 0
            return observation, reward, *rest
    return FaultyEnv(gymnasium.make("Pendulum-v1", g=gravity, max_episode_steps=5))
"""


@pytest.mark.parametrize(("ranks", "fault", "cause"), [(0, "nan", "NaN"), (2, "raise", "ZeroDivisionError")])
def test_failing_environment_is_reported_and_the_run_resumes(ranks, fault, cause, tmp_path):
    (tmp_path / "broken.py").write_text(FAULTY_ENV_SOURCE)
    genome = {
        "name": "factory",
        "factory": f"{tmp_path}/broken.py:make",
        "solved_return": 0,
        "arguments": {"fault": str(tmp_path / "fault")},
    }
    settings = {
        "genome": {**genome, "ranges": {"gravity": {"low": 1, "high": 20, "start": 9}}},
        "learner.directions": 4,
    }
    uninterrupted = poet.run("train", tmp_path / "uninterrupted", iterations=2, set=settings, quiet=True)
    poet.run("train", tmp_path / "run", iterations=1, set=settings, quiet=True)
    (tmp_path / "fault").write_text(fault)
    result = run_command(
        "resume",
        tmp_path / "run",
        "--iterations",
        2,
        "--trust",
        code=2,
        prefix=[*(build_mpirun_prefix(ranks) if ranks else []), *POET],
    )
    assert all(part in result.stderr for part in (cause, "with seed", "gravity"))
    (tmp_path / "fault").unlink()
    assert poet.resume(tmp_path / "run", trust=True, quiet=True)["digest"] == uninterrupted["digest"]


def test_exception_on_one_rank_aborts_all_ranks(tmp_path):
    script = """
import os, sys, poet
def fail_on_rank_1():
    return 1 / (int(os.environ["PMI_RANK"]) - 1), __import__("time").sleep(0.2)
class Buggy(poet.Stage):
    name: str = "buggy"
    def __call__(self, world, key):
        yield from poet.gather(poet.call(fail_on_rank_1) for _ in range(8))
poet.run("train", sys.argv[1], iterations=1, set={"stages": {"train": "off", "score": "off", "buggy": {}}})
"""
    result = subprocess.run(
        [*build_mpirun_prefix(2), sys.executable, "-c", script, tmp_path], capture_output=True, text=True, timeout=120
    )
    assert result.returncode != 0
    assert "ZeroDivisionError" in result.stderr


def test_stored_code_requires_trust(tmp_path):
    marker = tmp_path / "imported"
    (tmp_path / "plugin.py").write_text(f"open({str(marker)!r}, 'w').close()\n{FAULTY_ENV_SOURCE}")
    genome = {
        "name": "factory",
        "factory": f"{tmp_path}/plugin.py:make",
        "solved_return": 0,
        "arguments": {"fault": "none"},
    }
    genome["ranges"] = {"gravity": {"low": 1, "high": 20, "start": 9}}
    poet.run("train", tmp_path / "factory", iterations=1, set={"genome": genome, "learner.directions": 1}, quiet=True)
    poet.run(TINY, tmp_path / "imports", iterations=1, set={"imports": [str(tmp_path / "plugin.py")]}, quiet=True)
    poet.export(tmp_path / "factory", tmp_path / "agent.json", trust=True)
    poet.genome(tmp_path / "factory", tmp_path / "genome.yaml", trust=True)
    marker.unlink()
    del sys.modules["poet_user_plugin"]
    attempts = [
        (open_function, tmp_path / run)
        for open_function in (poet.resume, poet.evaluate, poet.gallery, poet.replay)
        for run in ("factory", "imports")
    ]
    attempts += [(poet.load_config, tmp_path / run / "config.yaml") for run in ("factory", "imports")]
    for open_function, path in [
        *attempts,
        (poet.evaluate, tmp_path / "agent.json"),
        (poet.genome, tmp_path / "genome.yaml"),
    ]:
        with pytest.raises(poet.UserError, match="--trust"):
            open_function(path)
    poet.status(tmp_path / "factory"), poet.compare([tmp_path / "imports"]), poet.load_agent(tmp_path / "agent.json")
    assert not marker.exists()
    poet.evaluate(tmp_path / "factory", episodes=1, trust=True)
    assert marker.exists()
