"""Runs and agents written by each released format keep opening, whole.

When the format changes, add its runs with: PYTHONPATH=tests python tests/storage/test_stored_runs.py
"""

import json
import math
import tarfile
import tempfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import user_parts

import poet
from poet.storage import migrations
from poet.storage.migrations import FORMAT_VERSION

DATA = Path(__file__).parent.parent / "data"
ARCHIVES = sorted(DATA.glob("format-*.tar.xz"))
STATUS_KEYS = "env_steps seconds active admitted solved transfers annecs hardest_solved foremost report".split()


def list_stored_runs():
    for archive in ARCHIVES:
        with tarfile.open(archive) as tar:
            yield from (
                pytest.param(archive, name, id=f"{archive.name[:-7]} {name}")
                for name in tar.getnames()
                if "/" not in name
            )


def extract_run(archive, name, directory):
    with tarfile.open(archive) as tar:
        tar.extractall(directory, [member for member in tar if member.name.split("/")[0] == name], filter="data")
    return directory / name


def read_stored_values(run):
    """Return the arrays, chunks and floats of the last checkpoint, without any migration."""
    with zipfile.ZipFile(max(run.glob("checkpoints/*.zip"))) as archive:
        buffer, values = archive.read("arrays.bin"), set()

        def collect_object(node):
            if node.get("$") == "array":
                size = np.dtype(node["dtype"]).itemsize * math.prod(node["shape"])
                values.add((tuple(node["shape"]), buffer[node["offset"] :][:size]))
            elif node.get("$") == "chunk":
                values.add(node["digest"])

        json.loads(
            archive.read("state.json"), object_hook=collect_object, parse_float=lambda text: values.add(float(text))
        )
    return values


def test_current_format_has_stored_runs():
    assert DATA / f"format-{FORMAT_VERSION}.tar.xz" in ARCHIVES


@pytest.mark.parametrize(("archive", "name"), list(list_stored_runs()))
def test_stored_run_opens_whole_and_resumes(archive, name, tmp_path):
    run = extract_run(archive, name, tmp_path)
    before, values = poet.status(run), read_stored_values(run)
    values -= {cell for row in before["report"] for cell in row.values()}  # The report is derived from the state.
    logs = {log: (run / log).read_text() for log in ("events.jsonl", "metrics.csv", "scores.csv")}
    stored_config, config_copy = (
        poet.load_run(run, trust=True).config,
        poet.load_config(run / "config.yaml", trust=True),
    )
    assert (config_copy.genome, config_copy.stages) == (stored_config.genome, stored_config.stages)
    assert not poet.load_run(run, 0, trust=True).pairs

    # Resuming to the current iteration reads everything and writes it again, in the current format.
    after = poet.resume(run, iterations=before["iteration"], trust=True, quiet=True)
    assert after["format_version"] == FORMAT_VERSION
    assert not values - read_stored_values(run)
    assert [after[key] for key in STATUS_KEYS] == [before[key] for key in STATUS_KEYS]
    assert after["digest"] == before["digest"] or before["format_version"] < FORMAT_VERSION
    exported = poet.export(run, tmp_path / "agent.json", trust=True)
    assert (poet.load_agent(exported).weights == poet.load_agent(run / "agent.json").weights).all()
    assert poet.evaluate(run / "agent.json", episodes=1, trust=True)["env_steps"] > 0

    assert (
        poet.resume(run, iterations=before["iteration"] + 1, trust=True, quiet=True)["env_steps"] > before["env_steps"]
    )
    assert all((run / log).read_text().startswith(text) for log, text in logs.items())


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name)
def test_users_classes_are_stored_apart_from_built_in_ones(archive, tmp_path):
    world = poet.load_run(extract_run(archive, "user-parts", tmp_path))
    assert (type(world.agents[0].state), world.agents[0].state.step_count) == (user_parts.Population, 3)
    assert (type(world.memory["centre"]), world.memory["text"]) == (user_parts.Centre, {"iterations": (3, "so far")})
    state = poet.load_run(extract_run(archive, "train-erl", tmp_path)).agents[0].state.search
    assert type(state) is not user_parts.Population
    assert len(state.members) == 2


def test_migration_reaches_config_state_status_and_log_headers(tmp_path, monkeypatch):
    def migrate_component(settings, family):
        if family == "Learner":
            settings["directions"] += 1

    step = SimpleNamespace(
        migrate_config=lambda config: config.update(title="migrated"),
        migrate_component=migrate_component,
        migrate_state=lambda state, config: state.update(env_steps=7),
        migrate_status=lambda status: status.update(title="migrated"),
        RENAMED_LOG_COLUMNS={"scores.csv": {"niche": "pair"}},
    )
    run, steps = extract_run(ARCHIVES[0], "train", tmp_path), migrations._load_steps(1)
    (run / "scores.csv").write_text((run / "scores.csv").read_text().replace("pair", "niche"))
    monkeypatch.setattr(migrations, "_load_steps", lambda version: [*steps, step] if version == 1 else [])
    assert poet.status(run)["title"] == "migrated"
    poet.resume(run, quiet=True)
    world = poet.load_run(run)
    assert (world.config.title, world.env_steps) == ("migrated", 7)
    assert world.config.learner.directions == world.agents[0].learner.directions == 3
    assert (run / "scores.csv").read_text().startswith("iteration,env_steps,pair,score\n")


def write_archive():
    from small_recipes import RECIPES
    from support import create_small_learner

    point = {"genome": "point", "stages.train.updates": 1, "stages.score": {"episodes": 1, "confirm": 0}}
    learners = {
        name: ("train", {**point, "learner": create_small_learner(name)})
        for name in (
            "sac",
            "nsra-es",
            "cma-es",
            "esac",
            "pga-me",
            "rl-de",
            "sges",
            "cma-mega",
            "qd-pg",
            "nsga2",
            "cspc",
            "qt-opt",
        )
    }
    ranges = {"g": {"low": 1, "high": 20, "start": 9}}
    factory = {"name": "factory", "factory": "Pendulum-v1", "ranges": ranges, "solved_return": -200, "horizon": 10}
    q_learning = {**RECIPES["poet-es"][1], "genome": factory, "stages.propose.mutation": "q-learning"}
    kinds = {**RECIPES, **learners, "factory": ("poet-es", q_learning), "user-parts": ("train", user_parts.SETTINGS)}
    with (
        tempfile.TemporaryDirectory() as scratch,
        tarfile.open(DATA / f"format-{FORMAT_VERSION}.tar.xz", "w:xz") as tar,
    ):
        for name, (preset, settings) in kinds.items():
            run_directory = Path(scratch, name)
            poet.run(preset, run_directory, iterations=3, set=settings, quiet=True)
            poet.export(run_directory, run_directory / "agent.json", trust=True)
            tar.add(run_directory, name)


if __name__ == "__main__":
    write_archive()
