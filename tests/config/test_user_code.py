"""Code that a stored file names runs exactly when trusted, and is the code that belongs with that file."""

import shutil
from pathlib import Path

import pytest
from support import TINY

import poet
from poet.config.code_paths import relocate_code
from poet.loading.references import find_agent

FACTORY_SOURCE = """
import pathlib, poet
pathlib.Path(__file__).with_name("imported").touch()

def make(size, **arguments):
    return poet.Genome.model_validate("point").make_env()
"""
CONFIG = """
extends: train
imports: [parts.py]
genome: {name: factory, factory: "parts.py:make", ranges: {size: {low: 0, high: 2, start: 1}}, solved_return: 0}
learner: {directions: 1}
stages: {train: {updates: 1}, score: {episodes: 1, confirm: 0}}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A directory with user code, a config, a run, and an exported agent and genome."""
    directory = tmp_path / ".pyenv é" / "project"
    directory.mkdir(parents=True)
    monkeypatch.chdir(directory)
    Path("parts.py").write_text(FACTORY_SOURCE)
    Path("mine.yaml").write_text(CONFIG)
    poet.run("mine.yaml", "run", iterations=1, threads=1, quiet=True)
    poet.export("run", "out/agent.json", trust=True)
    poet.genome("run", "out/genome.yaml", trust=True)
    monkeypatch.chdir(tmp_path)
    return directory


def get_factories(directory):
    return {
        poet.load_config(directory / "run/config.yaml", trust=True).genome.factory,
        poet.load_run(directory / "run", trust=True).config.genome.factory,
        poet.genome(directory / "run", trust=True).factory,
        poet.genome(directory / "out/genome.yaml", trust=True).factory,
        find_agent(directory / "out/agent.json", trust=True).genome.factory,
    }


def test_every_route_to_run_config_requires_trust(project):
    copy = shutil.copytree(project, project.with_name("copy"), ignore=shutil.ignore_patterns("imported"))
    (copy / "link.yaml").symlink_to("run/config.yaml")
    (copy / "child.yaml").write_text("extends: link.yaml")
    for name in ("run/config.yaml", "link.yaml", "child.yaml"):
        with pytest.raises(poet.UserError, match="--trust"):
            poet.check(copy / name)
    (copy / "run/config.yaml").write_text("extends: ../mine.yaml")
    with pytest.raises(poet.UserError, match="--trust"):
        poet.check(copy / "link.yaml")
    assert not (copy / "imported").exists()
    poet.check(copy / "link.yaml", trust=True)
    assert (copy / "imported").exists()


def test_trust_applies_to_stage_settings(project, tmp_path):
    (tmp_path / "parts.py").touch()
    poet.run(TINY, "walker", iterations=1, set={"imports": ["parts.py"]}, quiet=True)
    overrides = {"stages.curriculum.target": "walker:0", "stages.populate.agent": "walker"}
    with pytest.raises(poet.UserError, match="--trust"):
        poet.load_config("poet-direct-path", overrides)
    poet.load_config("poet-direct-path", overrides, trust=True)
    options = {"iterations": 1, "set": {"stages.populate.agent": str(project / "run")}, "quiet": True}
    with pytest.raises(poet.UserError, match="--trust"):
        poet.run(project / "mine.yaml", "second", **options)
    assert poet.run(project / "mine.yaml", "second", trust=True, **options)["iteration"] == 1


def test_copied_or_moved_project_uses_own_code_with_same_digest(project):
    copy = shutil.copytree(project, project.with_name("copy"))
    (copy / "parts.py").write_text(f"{FACTORY_SOURCE}# Edited.")
    assert get_factories(copy) == {f"{copy}/parts.py:make"}
    digests = {poet.resume(path / "run", iterations=2, trust=True, quiet=True)["digest"] for path in (project, copy)}
    assert len(digests) == 1
    moved = project.rename(project.with_name("moved"))
    assert get_factories(moved) == {f"{moved}/parts.py:make"}


@pytest.mark.parametrize("has_unrelated_namesake", [False, True])
def test_files_moved_without_code_still_find_it(has_unrelated_namesake, project, tmp_path):
    for name in ("run", "out"):
        (project / name).rename(tmp_path / name)
    if has_unrelated_namesake:
        (tmp_path / "parts.py").write_text("raise RuntimeError")
    assert get_factories(tmp_path) == {f"{project}/parts.py:make"}


def test_format_1_paths_are_relocated(project):
    def get_import(run_directory):
        return relocate_code({"imports": [str(project / "parts.py")]}, None, run_directory)["imports"][0]

    copy = shutil.copytree(project, project.with_name("copy"))
    assert get_import(project / "run") == str(project / "parts.py")
    assert get_import(copy / "run") == str(copy / "parts.py")
    assert get_import((copy / "run").rename(copy / "unrelated")) == str(project / "parts.py")
    shutil.rmtree(project)
    assert get_import(copy / "unrelated") == str(copy / "parts.py")


def test_factory_path_is_relative_to_genome_file(project):
    (project / "typed.yaml").write_text(CONFIG.splitlines()[3].removeprefix("genome: "))
    assert poet.genome(project / "typed.yaml", trust=True).factory == f"{project}/parts.py:make"
