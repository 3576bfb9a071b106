"""`poet sweep` on the point task, whose runs take milliseconds."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
from PIL import Image
from small_recipes import RECIPES
from support import POET, ROOT, build_mpirun_prefix, run_command

import poet
from environments.core.file_locks import acquire_file_lock
from environments.domain import get_courses, get_suites
from poet.sweeps.arguments import parse_seeds
from poet.sweeps.grid import build_groups

CONFIG = """
extends: train
minutes: null
iterations: 4
checkpoint_seconds: 0
genome: point
learner: {directions: 2, network: {hidden: [4]}}
stages: {train: {updates: 1}, score: {episodes: 1, confirm: 0}}
"""
PLUGIN = """
import os, signal, sys, time
from pathlib import Path
import poet

class Probe(poet.Stage):
    '''Fails, or delays each iteration after the second, as the files beside this one say.'''
    name: str = "probe"

    def __call__(self, world, key):
        marker = Path(__file__).with_name(f"seed-{world.config.seed}")
        action = marker.read_text() if marker.exists() and world.iteration > 2 else ""
        print("output of a user's stage")
        if action == "raise":
            raise ValueError("probe failed")
        if action == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if action == "delay":
            time.sleep(0.5)
        return poet.done()
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "point.yaml").write_text(CONFIG)
    return tmp_path / "point.yaml"


@pytest.fixture
def probe_config(config, tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    (tmp_path / "probe.yaml").write_text(
        "extends: point.yaml\nimports: [plugin.py]\niterations: 40\nstages: {probe: {}}"
    )
    return tmp_path / "probe.yaml"


def compute_digests(config, seeds, tmp_path, **options):
    """Return the digests of plain runs."""
    return [
        poet.run(config, tmp_path / f"reference-{seed}", seed=seed, threads=1, quiet=True, **options)["digest"]
        for seed in seeds
    ]


def list_values(summary, key):
    return [run[key] for run in summary["runs"]]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


def has_checkpoint(run_directory, iteration):
    return any(int(path.stem) >= iteration for path in run_directory.glob("checkpoints/*.zip"))


def test_sweep_matches_plain_runs_then_skips_and_extends(config, tmp_path):
    out, options = tmp_path / "my sweep", {"vary": ["learner.network.hidden=[4],[3, 2]"], "threads": 2, "quiet": True}
    first = poet.sweep(config, out, seeds="0", **options)
    assert list_values(first, "group") == ["point_learner.network.hidden=4", "point_learner.network.hidden=3-2"]
    assert list_values(first, "state") == ["finished"] * 2
    files = read_files(out)
    again = poet.sweep([config], out, seeds=[0], vary={"learner.network.hidden": [[4], (3, 2)]}, iterations=2)
    assert (list_values(again, "state"), list_values(again, "digest")) == (
        ["skipped"] * 2,
        list_values(first, "digest"),
    )
    assert read_files(out) == files

    steps = 2 * first["runs"][0]["env_steps"]
    extended = poet.sweep(config, out, seeds="0,2", steps=steps, **options)
    assert list_values(extended, "digest")[::2] == compute_digests(config, (0, 2), tmp_path, steps=steps)
    assert json.loads((out / "sweep.json").read_text())["groups"]["point_learner.network.hidden=3-2"] == {
        "seeds": [0, 2],
        "config": str(config),
        "vary": {"learner.network.hidden": [3, 2]},
    }
    assert [row["seeds"] for row in poet.compare(out)] == [[0, 2]] * 2

    files = read_files(out)
    for seeds in ("0", "7"):
        with pytest.raises(poet.UserError, match="learner.directions is 2 there and 3 now"):
            poet.sweep(config, out, seeds=seeds, set=["learner.directions=3"], **options)
    assert read_files(out) == files


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": "4-0"}, "--seeds"),
        ({"seeds": "0\N{EN DASH}4"}, "--seeds"),
        ({"seeds": [1.5]}, "--seeds"),
        ({"seeds": "0-999999999999"}, "--seeds"),
        ({"shard": "2/2"}, "--shard"),
        ({"threads": 0}, "--threads"),
        ({"steps": "many"}, "--steps"),
        ({"vary": ["learner.directions"]}, "KEY=A,B"),
        ({"vary": ["learner.directions="]}, "no values"),
        ({"vary": {"learner.directions": 2}}, "list of values"),
        ({"vary": ["learner.directions=2,-1"]}, "--vary learner.directions"),
        ({"vary": ["learner.directions=2", "Learner.directions=3"]}, "given twice"),
        ({"vary": ["learner.directions=2,3"], "set": ["learner.directions=4"]}, "both varied and fixed"),
        ({"vary": ["env_steps=10,20"], "steps": 30}, "both varied and fixed"),
        ({"vary": ["seed=1,2"]}, "--seeds"),
        ({"set": {"iterations": None}}, "no limit"),
    ],
)
def test_invalid_options_are_refused_before_any_write(config, tmp_path, options, message):
    with pytest.raises(poet.UserError, match=message):
        poet.sweep(config, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["out", "out/sweep.json", "out/point", "out/point/seed-1/notes.txt"])
def test_unrelated_files_are_not_overwritten(config, tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("{}")
    files = read_files(tmp_path)
    with pytest.raises(poet.UserError, match="--out"):
        poet.sweep(config, tmp_path / "out")
    assert read_files(tmp_path) == files


def test_seed_lists_are_parsed():
    assert parse_seeds("5-7, 1,3,6") == [1, 3, 5, 6, 7]
    assert (parse_seeds(3), parse_seeds(range(2))) == ([3], [0, 1])


def test_group_names_are_safe_and_distinct(config, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/point.yaml").write_text(CONFIG.replace("directions: 2", "directions: 3"))
    titles = ["../a b", "../A B", "$(x)", "é", "", "x" * 199, "x" * 200]
    groups = build_groups([config, config, tmp_path / "other/point.yaml"], {"title": titles}, {}, {}, 1)
    assert len({group.name for group in groups}) == len(groups) == 2 * len(titles)
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9_.=-]{0,120}", group.name) for group in groups)


@pytest.mark.parametrize("preset", ["dr", "maze-dr"])
@pytest.mark.parametrize("steps", [2 * 10**7, 2 * 10**8, 10**10])
def test_default_held_out_plays_under_five_percent_of_the_steps(preset, steps):
    for source, overrides in ((preset, {"held_out": "off"}), ({"extends": preset, "held_out": "off"}, {})):
        assert build_groups([source], {}, overrides, {"env_steps": steps}, 1)[0].config.held_out is None
    held_out = build_groups([preset], {}, {}, {"env_steps": steps}, 1)[0].config.held_out
    evaluation_steps = held_out.episodes * sum(get_courses()[name].horizon for name in get_suites()[held_out.suite])
    assert 8 <= steps / held_out.every_steps <= 100
    assert (steps / held_out.every_steps + 2) * evaluation_steps <= 0.05 * steps


def test_failed_runs_do_not_stop_the_others(probe_config, tmp_path):
    (tmp_path / "seed-0").write_text("crash")
    (tmp_path / "seed-1").write_text("raise")
    arguments = ["sweep", probe_config, "--seeds=0-2", "--iterations=5", "--threads=1", "--out", tmp_path / "out"]
    summary = json.loads(run_command(*arguments, "--json", code=1).stdout)
    assert list_values(summary, "state") == ["failed", "failed", "finished"]
    assert "signal 9" in summary["runs"][0]["error"] and "ValueError: probe failed" in summary["runs"][1]["error"]
    for seed in (0, 1):
        (tmp_path / f"seed-{seed}").unlink()
    for path in (tmp_path / "out/probe/seed-2/checkpoints").iterdir():
        path.write_bytes(b"corrupt")
    assert re.search(r"seed-2 failed: .*no valid checkpoint.*\n.*2 finished", run_command(*arguments, code=1).stdout)
    digests = [poet.status(tmp_path / f"out/probe/seed-{seed}")["digest"] for seed in (0, 1)]
    assert digests == compute_digests(probe_config, (0, 1), tmp_path, iterations=5)


@pytest.mark.parametrize(
    ("send_signal", "number"),
    [
        pytest.param(os.kill, signal.SIGKILL, id="kill-parent"),
        pytest.param(os.killpg, signal.SIGINT, id="ctrl-c"),
        pytest.param(os.killpg, signal.SIGKILL, id="kill-group", marks=pytest.mark.full),
        pytest.param(os.kill, signal.SIGTERM, id="terminate", marks=pytest.mark.full),
    ],
)
def test_stopped_sweep_resumes_to_the_same_digests(probe_config, tmp_path, send_signal, number):
    runs = [tmp_path / f"out/probe/seed-{seed}" for seed in range(3)]
    for run in runs:
        (tmp_path / run.name).write_text("delay")
    arguments = [*POET, "sweep", probe_config, "--seeds=0-2", "--threads=2", "--json", "--out", tmp_path / "out"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            wait_until(lambda: all(has_checkpoint(run, 2) for run in runs[:2]), process)
            send_signal(process.pid, number)
            output = process.communicate(timeout=60)[0]
            for run in runs[:2]:
                with acquire_file_lock(run / ".lock", timeout=10):
                    assert poet.status(run)["iteration"] < 40
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if number != signal.SIGKILL:
        assert (process.returncode, list_values(json.loads(output), "state")) == (0, ["stopped", "stopped", "pending"])
    for run in runs:
        (tmp_path / run.name).unlink()
    summary = poet.sweep(probe_config, tmp_path / "out", seeds="0-2", threads=1, quiet=True)
    assert list_values(summary, "digest") == compute_digests(probe_config, range(3), tmp_path)


@pytest.mark.parametrize("member", ["config.json", "state.json"])
def test_code_named_only_by_a_stored_run_is_not_imported(probe_config, tmp_path, member):
    poet.run(probe_config, tmp_path / "out/probe/seed-0", iterations=1, quiet=True)
    (tmp_path / "other.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    path = tmp_path / "out/probe/seed-0/checkpoints/000000001.zip"
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    genome = {"name": "gymnasium", "factory": f"{tmp_path}/other.py:make"}
    members[member] = members[member].replace(b'"name": "point"', json.dumps(genome)[1:-1].encode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    with pytest.raises(poet.UserError, match="other.py"):
        poet.sweep(probe_config, tmp_path / "out", seeds=0)
    assert not (tmp_path / "imported").exists()


def test_script_with_its_own_class_and_no_main_guard_can_sweep(config, tmp_path):
    sweep_call = "print(poet.sweep('point.yaml', 'out', seeds='0-1', set={'stages.probe': {}})['runs'][1]['state'])"
    (tmp_path / "script.py").write_text(f"{PLUGIN}\n{sweep_call}")
    assert run_command("script.py", prefix=[sys.executable], cwd=tmp_path).stdout.endswith("finished\n")


def test_ranks_share_the_runs_and_survive_a_crash(probe_config, tmp_path):
    (tmp_path / "seed-1").write_text("crash")
    arguments = ["sweep", probe_config, "--seeds=0-3", "--iterations=5", "--json", "--out", tmp_path / "out"]
    summary = json.loads(run_command(*arguments, prefix=[*build_mpirun_prefix(2), *POET], code=1).stdout)
    assert list_values(summary, "state") == ["finished", "failed", "finished", "finished"]
    assert [*filter(None, list_values(summary, "digest"))] == compute_digests(
        probe_config, (0, 2, 3), tmp_path, iterations=5
    )
    assert (
        run_command(*arguments, "--set=typo=1", prefix=[*build_mpirun_prefix(2), *POET], code=2).stderr.count(
            "unknown key"
        )
        == 1
    )


def test_slurm_array_covers_each_run_once_and_requeues(probe_config, tmp_path):
    (tmp_path / "scontrol").write_text(f'#!/usr/bin/env bash\necho "$@" > "{tmp_path}/requeued"\n')
    (tmp_path / "scontrol").chmod(0o755)
    variables = {"JOB_ID": "42", "TASK_MIN": "1", "TASK_MAX": "2", "TASK_COUNT": "2", "TASK_ID": "2"}
    env = os.environ | {f"SLURM_ARRAY_{name}": value for name, value in variables.items()}
    env["PATH"] = f"{tmp_path}:{Path(sys.executable).parent}:{env['PATH']}"
    job = ["bash", ROOT / "launch/slurm-sweep.sbatch", probe_config, "--seeds", "0-2", "--out", tmp_path / "my sweep"]
    group = tmp_path / "my sweep/probe"
    (tmp_path / "seed-1").write_text("delay")
    with subprocess.Popen(job, env=env) as process:
        wait_until(lambda: has_checkpoint(group / "seed-1", 2), process)
        process.send_signal(signal.SIGUSR1)
    assert (process.returncode, (tmp_path / "requeued").read_text()) == (0, "requeue 42_2\n")
    assert poet.status(group / "seed-1")["iteration"] < 40
    (tmp_path / "seed-1").unlink()
    run_command(prefix=job, env=env)
    assert [path.name for path in group.iterdir()] == ["seed-1"]
    assert "2 finished" in run_command(prefix=job, env=env | {"SLURM_ARRAY_TASK_ID": "1"}).stdout
    assert [poet.status(group / f"seed-{seed}")["iteration"] for seed in range(3)] == [40] * 3
    run_command(prefix=job, env=env | {"SLURM_ARRAY_TASK_MAX": "7"}, code=2)


@pytest.mark.parametrize(("command_count", "seed_count"), [(2, 5), pytest.param(None, 10, marks=pytest.mark.full)])
def test_tutorial_commands_give_a_figure_with_intervals(tmp_path, command_count, seed_count):
    """Each run is scaled down by 10^4 in steps, with a small learner and two episodes for each held-out course."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    settings = RECIPES["dr"][1] | {"held_out.episodes": 2}
    for line in "".join(blocks).splitlines()[:command_count]:
        program, *arguments = shlex.split(re.sub(r"(--steps \d+)e6", r"\g<1>00", line))
        assert program == "poet"
        if arguments[0] == "sweep":
            arguments += [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
        run_command(*arguments, cwd=tmp_path)
    assert Image.open(tmp_path / "curricula.png").width > 1000
    rows = poet.compare(tmp_path / "runs/curricula")
    assert [(row["config"], row["held_out"]["seeds"]) for row in rows] == [
        (name, list(range(seed_count))) for name in ("accel", "dr", "plr")
    ]
    assert all(row["held_out"]["interval"][0] < row["held_out"]["interval"][1] for row in rows)
