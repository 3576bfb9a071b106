import json
import shutil
import time

import pandas
import pytest
from small_recipes import RECIPES
from support import TINY

import poet
from environments.walker.suite import SUITE
from poet.config.step_counts import parse_step_count
from poet.executors.executor import Interrupted
from poet.metrics import held_out

EVERY_STEPS = 20_000
SETTINGS = {"held_out": {"every_steps": EVERY_STEPS, "episodes": 2}}
FACTORY_SOURCE = "import gymnasium\n\ndef make(length):\n    return gymnasium.make('CartPole-v1')\n"


def run_tiny(directory, **options):
    return poet.run(TINY, directory, **{"set": SETTINGS, "threads": 1, "quiet": True, **options})


def read_rows(directory):
    return pandas.read_csv(directory / "held_out.csv").drop(columns="seconds")


@pytest.fixture(scope="module")
def scored_run(tmp_path_factory):
    run_tiny(directory := tmp_path_factory.mktemp("scored"))
    return directory


@pytest.mark.parametrize("steps", ["5e6", "5_000_000", " 5000000 ", "0.5E7", 5e6, 5_000_000])
def test_step_count_spellings(steps):
    assert parse_step_count(steps) == 5_000_000


@pytest.mark.parametrize("steps", ["", "5M", "5,000", "1.5", "-1", "nan", "inf", "1e999999999", True])
def test_invalid_step_count_is_refused(steps):
    with pytest.raises(poet.UserError, match="--steps"):
        parse_step_count(steps)


def test_steps_is_the_total_and_replaces_other_limits(cli, tmp_path):
    cli("run", TINY, "--steps", "5e3", "--out", "run")
    cli("resume", "run", "--steps", "20_000")
    env_steps = pandas.read_csv(tmp_path / "run/metrics.csv")["env_steps"].tolist()
    assert env_steps[-2] < 20_000 <= env_steps[-1]
    assert poet.load_run("run").config.iterations is None


def test_evaluation_leaves_digest_and_steps_unchanged(scored_run, tiny_run):
    for key in ("digest", "env_steps"):
        assert poet.status(scored_run)[key] == poet.status(tiny_run)[key]


def test_schedule_is_first_agent_then_multiples_then_limit(scored_run):
    metrics = pandas.read_csv(scored_run / "metrics.csv")
    crossings = metrics["iteration"][(metrics["env_steps"] // EVERY_STEPS).diff() > 0]
    expected_iterations = sorted({1, *crossings, 8})
    assert 2 < len(expected_iterations) < 8
    rows = read_rows(scored_run)
    assert list(zip(rows["iteration"], rows["course"], strict=True)) == [
        (iteration, course) for iteration in expected_iterations for course in SUITE
    ]


def test_rows_equal_evaluate_at_that_checkpoint(scored_run):
    for iteration, rows in read_rows(scored_run).groupby("iteration"):
        courses = poet.evaluate(f"{scored_run}@{iteration}", "suite", episodes=2)["courses"]
        for column in ("mean", "solved_rate"):
            assert rows[column].tolist() == [statistics[column] for statistics in courses.values()]
        assert set(rows["pair"]) == {poet.load_run(scored_run, iteration).get_foremost_pair().id}


def test_rows_do_not_depend_on_resuming(scored_run, tmp_path):
    run_tiny(tmp_path, iterations=0)
    for iterations in (*range(1, 9), 8):
        poet.resume(tmp_path, iterations=iterations, threads=2, quiet=True)
        assert read_rows(tmp_path)["iteration"].max() == iterations
    assert read_rows(tmp_path).equals(read_rows(scored_run))


def test_rows_after_the_last_checkpoint_are_not_repeated(scored_run, tmp_path):
    run = shutil.copytree(scored_run, tmp_path / "run")
    for path in sorted(run.glob("checkpoints/*.zip"))[3:]:
        path.unlink()
    poet.resume(run, quiet=True)
    assert read_rows(run).equals(read_rows(scored_run))


def test_interrupted_final_evaluation_leaves_run_unfinished(tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise Interrupted

    with monkeypatch.context() as patch:
        patch.setattr(held_out, "play_courses", interrupt)
        assert run_tiny(tmp_path, iterations=1)["iteration"] == 0
    poet.resume(tmp_path, quiet=True)
    assert read_rows(tmp_path)["iteration"].tolist() == [1] * len(SUITE)


def test_evaluation_time_is_outside_seconds(tmp_path, monkeypatch):
    clock, play_courses = [0.0], held_out.play_courses

    def play_slowly(*arguments):
        clock[0] += 1000
        return play_courses(*arguments)

    monkeypatch.setattr(held_out, "play_courses", play_slowly)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    status = run_tiny(tmp_path, iterations=3, minutes=1)
    assert (status["iteration"], status["seconds"]) == (3, 0)
    assert clock[0] >= 2000


@pytest.mark.parametrize("name", ["accel", "adr", "derl", "pbt", "maze-dr", "enhanced-poet", "train-erl"])
def test_recipes_are_scored_on_their_domains_suite(name, tmp_path):
    preset, settings = RECIPES[name]
    poet.run(preset, tmp_path, iterations=2, set={**settings, "held_out.episodes": 1}, threads=1, quiet=True)
    courses = poet.evaluate(tmp_path, poet.load_run(tmp_path).config.held_out.suite, episodes=1)["courses"]
    assert read_rows(tmp_path).query("iteration == 2")["mean"].tolist() == [row["mean"] for row in courses.values()]


@pytest.mark.parametrize(
    ("preset", "overrides", "expected"),
    [
        ("poet", ["held_out=suite"], ("suite", 5_000_000)),
        ("poet", ["held_out={}"], ("suite", 5_000_000)),
        ("poet", ["held_out=on"], ("suite", 5_000_000)),
        ("poet", ["held_out=Suite", "held_out.every_steps=1e6"], ("suite", 1_000_000)),
        ("maze-dr", ["held_out.every_steps=2e6"], ("maze-suite", 2_000_000)),
        ({"held_out": "suite"}, ["held_out.every_steps=7"], ("suite", 7)),
        ({"held_out": "suite"}, ["held_out=off"], None),
    ],
)
def test_shorthands(preset, overrides, expected):
    settings = poet.load_config(preset, overrides).held_out
    assert (settings and (settings.suite, settings.every_steps)) == expected


@pytest.mark.parametrize(("preset", "expected"), [("maze-dr", True), ("dr", False)])
def test_domain_decides_whether_actions_are_sampled(preset, expected):
    assert poet.load_config(preset, ["held_out=on"]).held_out.sample is expected
    assert poet.load_config(preset, [f"held_out.sample={not expected}"]).held_out.sample is not expected


@pytest.fixture
def suite_file(tmp_path):
    (directory := tmp_path / "suites").mkdir()
    (directory / "easy.yaml").write_text("horizon: 30\nsolved_return: -1000\n")
    (directory / "mine.yaml").write_text("courses:\n  =named: stairs\n  file: easy.yaml\n  3: {horizon: 30}\n")
    return directory / "mine.yaml"


def test_run_does_not_depend_on_suite_file(suite_file, tmp_path):
    run_tiny(tmp_path / "run", iterations=1, set={"held_out.suite": str(suite_file), "held_out.episodes": 2})
    copy = shutil.move(suite_file.parent, tmp_path / "moved")
    poet.resume(tmp_path / "run", iterations=2, quiet=True)
    courses = poet.evaluate(tmp_path / "run", copy / "mine.yaml", episodes=2)["courses"]
    rows = read_rows(tmp_path / "run").query("iteration == 2")
    assert rows["course"].tolist() == ["'=named", "file", "3"]
    assert rows["mean"].tolist() == [statistics["mean"] for statistics in courses.values()]
    assert poet.load_config(tmp_path / "run/config.yaml") == poet.load_run(tmp_path / "run").config


def test_suite_replaces_inherited_suite(suite_file, tmp_path):
    (tmp_path / "base.yaml").write_text("held_out: suites/mine.yaml\n")
    assert list(poet.load_config(tmp_path / "base.yaml").held_out.suite.courses) == ["=named", "file", "3"]
    config = poet.load_config(tmp_path / "base.yaml", {"held_out.suite": {"courses": {"only": "flat"}}})
    assert config.held_out.suite.courses == {"only": "flat"}


def test_success_is_judged_by_each_course(cli, tmp_path):
    point = {"name": "point", "horizon": 5}
    suite = {"courses": {"easy": point | {"solved_return": -1e6}, "hard": point | {"solved_return": 1e6}}}
    result = poet.evaluate(lambda observations: observations[:, :2] * 0, suite, episodes=3)
    assert [course["solved_rate"] for course in result["courses"].values()] == [1, 0]
    assert result["solved_rate"] == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("courses: {a: basic, b: maze-standard}", "Course 'b' of the suite cannot be played"),
        ("courses:\n  a: stairz", "line 2: courses.a: .*Did you mean 'stairs'"),
        ("courses:\n  a: {horizon: 0}", "line 2: courses.a.horizon"),
        ("courses: {}", "courses"),
        ("courses: [basic]", "courses"),
        ("courses: {a: basic}\nepisodes: 3", "line 2: episodes: unknown key"),
    ],
)
def test_invalid_suite_is_refused_before_any_write(text, message, tmp_path):
    (path := tmp_path / "suite.yaml").write_text(text)
    with pytest.raises(poet.UserError, match=message):
        run_tiny(tmp_path / "run", set={"held_out": str(path)})
    assert not (tmp_path / "run").exists()
    with pytest.raises(poet.UserError, match=message):
        poet.evaluate("sprinter", path)


def test_missing_or_foreign_suite_is_refused(cli, tmp_path):
    assert "no built-in suite" in cli("run", "train", "--set", "genome=point", "--set", "held_out={}", code=2)
    assert "Did you mean 'suite'" in cli("run", "--set", "held_out=suit", code=2)
    assert "cannot be played" in cli("run", "--set", "held_out=maze-suite", code=2)
    assert not list(tmp_path.iterdir())


def test_code_in_suite_file_requires_trust_and_is_relative(cli, tmp_path):
    (directory := tmp_path / "suites").mkdir()
    (directory / "pole.py").write_text(FACTORY_SOURCE)
    ranges = {"length": {"low": 0.1, "high": 1, "start": 0.5}}
    genome = {"name": "factory", "factory": "pole.py:make", "solved_return": 5, "ranges": ranges}
    (directory / "poles.yaml").write_text(json.dumps({"courses": {"pole": genome}}))
    settings = json.dumps(genome | {"factory": "suites/pole.py:make"})
    arguments = "run", "train", "--iterations", 1, "--set", f"genome={settings}", "--set", "learner.directions=2"
    arguments += "--set", "held_out=suites/poles.yaml", "--out", "run"
    assert "--trust" in cli(*arguments, code=2)
    cli(*arguments, "--trust")
    assert read_rows(tmp_path / "run")["course"].tolist() == ["pole"]
    assert "fell" not in cli("evaluate", "run", "--on", "suites/poles.yaml", "--episodes", 2, "--trust")
