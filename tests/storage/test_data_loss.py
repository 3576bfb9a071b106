"""Damage, edits and users' own files in a run directory lose nothing."""

import csv
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from support import POET, create_small_learner, run_command

import poet
from poet.storage.checkpoints import get_checkpoint_path, list_checkpoint_iterations
from poet.storage.logs import METRICS, SCORES, read_events, read_table

SETTINGS = {
    "genome": "point",
    "learner": {"directions": 2, "network": {"hidden": [4]}},
    "stages.train.updates": 1,
    "stages.score": {"episodes": 1, "confirm": 0},
    "checkpoint_seconds": 0,
}
ITERATIONS = 12


def run_training(directory, iterations, **changes):
    return poet.run("train", directory, iterations=iterations, set=SETTINGS | changes, quiet=True)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_logs(directory):
    metrics = [row | {"seconds": 0} for row in read_table(directory, METRICS, 99)]
    return metrics, read_table(directory, SCORES, 99), read_events(directory, 99)


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reference")
    run_training(directory, ITERATIONS + 1)
    return directory


@pytest.fixture
def run(reference_run, tmp_path):
    """A run that was killed after it logged an iteration and before it checkpointed it."""
    directory = shutil.copytree(reference_run, tmp_path / "my run")
    get_checkpoint_path(directory, ITERATIONS + 1).unlink()
    return directory


def assert_refused_without_changes(directory, message):
    before = read_files(directory)
    with pytest.raises(poet.UserError, match=message):
        poet.resume(directory, iterations=ITERATIONS + 2, quiet=True)
    assert read_files(directory) == before


def reverse_rows(text):
    header, *rows = text.splitlines(keepends=True)
    return header + "".join(reversed(rows))


SPREADSHEET_EDITS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "empty rows": lambda text: text + ",,,\n,,,\n",
    "byte order mark": lambda text: "\ufeff" + text,
    "no last newline": lambda text: text.rstrip(),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "grouped digits": lambda text: re.sub(r"(?m)^(\d+),(\d)(\d{3}),", r'\1,"\2,\3",', text),
    "decimal counts": lambda text: re.sub(r"(?m)^(\d+),", r"\1.0,", text),
    "upper case": str.upper,
    "sorted": reverse_rows,
    "interrupted append": lambda text: text + "1",
    "power failure": lambda text: text + "\0" * 200_000,
}


@pytest.mark.parametrize("edit", SPREADSHEET_EDITS)
def test_resaved_logs_resume_to_the_same_rows(edit, run, reference_run):
    for name in (METRICS, SCORES):
        (run / name).write_bytes(SPREADSHEET_EDITS[edit]((run / name).read_text()).encode())
    (run / "events.jsonl").write_bytes(b"\xef\xbb\xbf\r\n" + (run / "events.jsonl").read_bytes().rstrip())
    poet.resume(run, quiet=True)
    assert read_logs(run) == read_logs(reference_run)
    assert (run / SCORES).read_text() == (reference_run / SCORES).read_text()


def test_added_column_is_kept(run, reference_run):
    (run / SCORES).write_text("".join(f'"a, b",{line}' for line in (run / SCORES).read_text().splitlines(True)))
    poet.resume(run, quiet=True)
    rows, expected = (list(csv.reader((path / SCORES).read_text().splitlines())) for path in (run, reference_run))
    assert [row[1:] for row in rows] == expected
    assert [row[0] for row in rows] == ["a, b"] * (ITERATIONS + 1) + [""]


def test_log_saved_during_a_run_keeps_its_columns_aligned(reference_run, tmp_path):
    class Resave(poet.Stage):
        name: str = "resave"

        def __call__(self, world, key):
            lines = (tmp_path / SCORES).read_text().splitlines()
            (tmp_path / SCORES).write_text("\n".join(";".join(reversed(line.split(","))) for line in lines))
            return poet.done()

    run_training(tmp_path, ITERATIONS + 1, **{"stages.resave.every": 5})
    assert read_table(tmp_path, SCORES, 99) == read_table(reference_run, SCORES, 99)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        (SCORES, lambda text: "My results\n" + text, "scores.csv, line 1: the first row must be the header"),
        (SCORES, lambda text: text + "Total,,,5\n", "line 15: column 'iteration' needs a plain integer, got 'Total'"),
        (SCORES, lambda text: text + "3,16.000,0,5\n", "column 'env_steps' needs a plain integer"),
        (SCORES, lambda text: text + '3,16,0,"1,5"\n', "column 'score' needs a plain number"),
        (SCORES, lambda text: text + "3,16,0,1,5\n", "5 cells under 4 column names"),
        (METRICS, lambda text: text.replace("annecs", "new"), "one column 'annecs'"),
        ("events.jsonl", lambda text: "note\n" + text, "events.jsonl, line 1"),
        ("config.yaml", lambda text: text.replace("directions: 2", "directions: 8"), "learner.directions was changed"),
        ("config.yaml", lambda text: text + "extends: poet\n", "extends was changed"),
        ("config.yaml", lambda text: text + "]", "config.yaml, line"),
    ],
)
def test_ambiguous_edit_is_refused_before_any_write(name, edit, message, run):
    (run / name).write_text(edit((run / name).read_text()))
    assert_refused_without_changes(run, message)


def test_edited_limit_takes_effect_and_comments_are_kept(run):
    text = "# My note.\r\n" + (run / "config.yaml").read_text().replace("iterations: 13", "iterations: 15")
    (run / "config.yaml").write_bytes(text.encode())
    assert poet.resume(run, quiet=True)["iteration"] == 15
    assert (run / "config.yaml").read_bytes() == text.encode()
    poet.resume(run, iterations=16, quiet=True)
    assert poet.load_config(run / "config.yaml").iterations == 16
    assert (run / "backups/config-1/config.yaml").read_bytes() == text.encode()


def test_users_files_are_not_pruned(run):
    (run / "chunks/plots").mkdir()
    names = (
        "chunks/notes.txt",
        "chunks/mine.npy",
        "chunks/plots/a.png",
        "checkpoints/notes.partial",
        "checkpoints/a.zip",
    )
    for name in names:
        (run / name).write_text("mine")
    poet.resume(run, iterations=ITERATIONS + 3, quiet=True)
    assert [(run / name).read_text() for name in names] == ["mine"] * len(names)


def test_corrupt_checkpoint_and_its_log_rows_are_backed_up(run):
    get_checkpoint_path(run, ITERATIONS).write_bytes(b"half")
    scores = (run / SCORES).read_bytes()
    assert poet.resume(run, iterations=1, quiet=True)["iteration"] == ITERATIONS - 1
    assert (run / "backups/damaged-1" / get_checkpoint_path(run, ITERATIONS).name).read_bytes() == b"half"
    assert (run / "backups/damaged-1" / SCORES).read_bytes() == scores


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(path.read_bytes()[:100]), lambda path: path.unlink()])
def test_damaged_chunk_costs_only_its_own_transitions(damage, tmp_path, caplog):
    before = run_training(tmp_path, 3, learner=create_small_learner("td3"))
    oldest, *intact = sorted((tmp_path / "chunks").iterdir(), key=lambda path: path.stat().st_mtime_ns)
    logs, weights = read_logs(tmp_path), poet.load_agent(tmp_path).weights
    damage(oldest)
    after = poet.resume(tmp_path, iterations=1, quiet=True)
    assert (after["iteration"], after["env_steps"]) == (3, before["env_steps"])
    assert (list_checkpoint_iterations(tmp_path), read_logs(tmp_path)) == ([0, 1, 2, 3], logs)
    assert (poet.load_agent(tmp_path).weights == weights).all()
    assert sorted((tmp_path / "chunks").iterdir()) == sorted(intact)
    assert oldest.name in caplog.text
    assert poet.resume(tmp_path, iterations=4, quiet=True)["iteration"] == 4


def test_run_without_any_replay_is_refused_before_any_write(tmp_path):
    run_training(tmp_path, 2, learner=create_small_learner("td3"))
    shutil.rmtree(tmp_path / "chunks")
    assert_refused_without_changes(tmp_path, "nothing else is left of its replay buffer")


def test_concurrent_runs_get_different_default_directories(tmp_path):
    arguments = [*POET, "run", "train", "--iterations", "0", "--set", "genome=point", "--seed"]
    processes = [
        subprocess.Popen([*arguments, str(seed)], cwd=tmp_path, stdout=subprocess.DEVNULL) for seed in range(3)
    ]
    assert [process.wait(240) for process in processes] == [0, 0, 0]
    assert sorted(poet.load_run(directory).config.seed for directory in (tmp_path / "runs").iterdir()) == [0, 1, 2]


def test_advice_is_quoted_for_the_shell(run):
    assert "`poet resume 'my run'`" in run_command("run", "train", "--out", "my run", cwd=run.parent, code=2).stderr


def test_status_records_versions_and_processor(run):
    status = json.loads(run_command("status", run, "--json").stdout)
    (platform,) = status["platforms"]
    assert status["version"] == platform["version"] != "not installed"
    assert platform["libraries"]["numpy"] == np.__version__
    assert platform["processor"]
