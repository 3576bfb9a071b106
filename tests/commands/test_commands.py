import importlib.metadata
import json
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pandas
import pytest
from PIL import Image
from support import TINY, play_episodes, run_command

import poet
from agents.rollouts.batch import EpisodeBatch
from environments.walker.suite import COURSES, SUITE


def test_run_status_resume(cli, tmp_path):
    assert "Saved in runs/tiny-1" in cli("run", TINY, "--iterations", 2, "--set", "title=tiny")
    assert "roughness" in cli("status", "runs/tiny-1")
    cli("resume", "runs/tiny-1", "--minutes", 0.002)
    status = json.loads(cli("status", "runs/tiny-1", "--json"))
    assert {"env_steps", "seconds", "admitted", "solved", "transfers", "annecs", "hardest_solved", "digest"} <= set(
        status
    )
    metrics = pandas.read_csv(tmp_path / "runs/tiny-1/metrics.csv")
    assert metrics["iteration"].tolist() == list(range(1, status["iteration"] + 1))
    assert status["iteration"] > 2


def test_every_step_is_counted(tmp_path, monkeypatch):
    step_counts, collect = [], EpisodeBatch.collect

    def count_and_collect(requests, parts):
        step_counts.extend(part.summaries["steps"].sum() for part in parts)
        return collect(requests, parts)

    monkeypatch.setattr(EpisodeBatch, "collect", count_and_collect)
    assert poet.run(TINY, tmp_path, quiet=True)["env_steps"] == sum(step_counts)


def test_help_and_status_skip_slow_imports(tiny_run):
    for arguments in (["--help"], ["status", tiny_run]):
        imports = run_command("-X", "importtime", "-m", "poet", *arguments, prefix=[sys.executable]).stderr
        assert not [name for name in ("numba", "torch", "Box2D") if f" {name}\n" in imports]


def test_es_does_not_import_torch(tmp_path):
    script = "import sys, poet; poet.run(sys.argv[1], sys.argv[2], iterations=2); assert 'torch' not in sys.modules"
    run_command("-c", script, TINY, tmp_path, prefix=[sys.executable])


def test_invalid_arguments_exit_2_with_error_message(cli, tiny_run, tmp_path):
    (tmp_path / "wide.json").write_text(json.dumps([[0.1] * 3000, 5]))
    (tmp_path / "nan.json").write_text(json.dumps([[float("nan")] * 2804]))
    (tmp_path / "text.json").write_text("hello")
    for arguments, message in [
        (("run", "--out", tiny_run), "poet resume"),
        (("run", "--out", tmp_path), "not an empty directory"),
        (("run", "pot"), "Did you mean 'poet'"),
        (("run", "--set", "seed"), "KEY=VALUE"),
        (("run", "--engine", "gpu"), "Choose from: cpu, cuda"),
        (("run", "--threads", 0), "--threads"),
        (("resume", "nowhere"), "no directory nowhere"),
        (("status", tmp_path), "not a run"),
        (("presets", "acel"), "Did you mean 'accel'"),
        (("evaluate", "wide.json"), "3,000 weights"),
        (("evaluate", "nan.json"), "NaN"),
        (("evaluate", "text.json"), "not an agent"),
        (("evaluate", "sprinter", "--on", "stairz"), "Did you mean 'stairs'"),
        (("evaluate", "sprinter", "--episodes", 0), "--episodes"),
        (("evaluate", f"{tiny_run}:99"), "Its pairs are 0 to "),
        (("evaluate", f"{tiny_run}@99"), "It has: 0, 1, 2"),
        (("replay", "sprinter", "--out", "film.avi"), ".gif, .mp4, .html"),
        (("export", "sprinter", "--out", "text.json/agent"), "Cannot write"),
    ]:
        assert message in cli(*arguments, code=2)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("name", ["a" * 300, "nul\0byte", "loop", "file/child"], ids=lambda name: name[:4])
def test_invalid_paths_exit_2(name, cli, tmp_path):
    (tmp_path / "loop.yaml").symlink_to("loop.yaml")
    (tmp_path / "file").write_text("text")
    path = f"{name}.yaml"
    for arguments in [
        ("check", path),
        ("run", path),
        ("run", "--set", f"genome={path}"),
        ("evaluate", path),
        ("evaluate", "sprinter", "--on", path),
        ("export", "sprinter", "--out", path),
        ("genome", "flat", "--out", path),
    ]:
        assert cli(*arguments, code=2).startswith(("poet: ", "Usage: "))


def test_mutating_immutable_genome_is_refused(cli, tmp_path):
    assert "no mutable genes" in cli("genome", "hardcore", "--mutate", 3, "--out", "genome.yaml", code=2)
    assert not (tmp_path / "genome.yaml").exists()


def test_version(cli):
    assert cli("--version") == f"poet {importlib.metadata.version('poet-coevolution')}\n"


def test_advice_quotes_run_directory(cli):
    assert "`poet resume 'my run'`" in cli("run", TINY, "--iterations", 0, "--out", "my run")


def test_single_episode_has_no_standard_error(cli):
    result = json.loads(cli("evaluate", "sprinter", "--on", "suite", "--episodes", 1, "--json"))
    assert {statistics["stderr"] for statistics in (result, *result["courses"].values())} == {None}
    assert "±" not in cli("evaluate", "sprinter", "--episodes", 1)


def test_evaluate_prints_only_json(cli, walker):
    result = json.loads(cli("evaluate", "sprinter", "--on", "hardcore", "--episodes", 5, "--seed", 3, "--json"))
    outcomes = play_episodes(COURSES["hardcore"], walker, range(3, 8))
    assert result["returns"] == pytest.approx(outcomes.returns, abs=1e-3)
    assert result["env_steps"] == outcomes.steps.sum()
    assert result["stderr"] == pytest.approx(outcomes.returns.std(ddof=1) / 5**0.5)


def test_suite_aggregates_courses(cli):
    result = json.loads(cli("evaluate", "sprinter", "--on", "suite", "--episodes", 4, "--json"))
    assert tuple(result["courses"]) == SUITE
    assert result["mean"] == pytest.approx(np.mean([course["mean"] for course in result["courses"].values()]))
    seed_means = np.mean([course["returns"] for course in result["courses"].values()], axis=0)
    assert result["stderr"] == pytest.approx(seed_means.std(ddof=1) / 2, abs=1e-3)
    assert result["courses"]["basic"]["solved_rate"] > result["courses"]["pit-gap"]["solved_rate"]
    assert "sampled actions" in cli("evaluate", "sprinter", "--on", "suite", "--episodes", 2, "--sample")


def test_weight_list_is_read_row_major(tmp_path):
    weights = np.random.default_rng(0).normal(0, 0.2, 2804)
    (tmp_path / "estool.json").write_text(json.dumps([weights.tolist(), 300.0]))
    values = observation = np.linspace(-1, 1, 24)
    for inputs, outputs in ((24, 40), (40, 40), (40, 4)):
        matrix, bias, weights = np.split(weights, [inputs * outputs, (inputs + 1) * outputs])
        values = np.tanh(values @ matrix.reshape(inputs, outputs) + bias)
    assert poet.load_agent(tmp_path / "estool.json")(observation) == pytest.approx(values, abs=1e-5)


def test_export_is_exact_for_any_pair_and_checkpoint(cli, tiny_run, tmp_path):
    for reference, world in (
        (f"{tiny_run}:1", poet.load_run(tiny_run)),
        (f"{tiny_run}:1@2", poet.load_run(tiny_run, 2)),
    ):
        cli("export", reference, "--out", "agent.json")
        assert np.array_equal(poet.load_agent("agent.json").weights, world.get_best_policy(world.pairs[1]).weights)
        assert poet.evaluate("agent.json", episodes=2)["returns"] == poet.evaluate(reference, episodes=2)["returns"]


@pytest.mark.parametrize("episodes", [5, pytest.param(30, marks=pytest.mark.full)])
def test_exported_agent_scores_the_same_in_gymnasium(episodes, tmp_path):
    agent = json.loads(poet.export("sprinter", tmp_path / "agent.json").read_text())

    def act(observation):  # As the docs describe the file, with no help from the package.
        values = (observation - agent["mean"]) / np.array(agent["std"])
        for layer in agent["layers"][:-1]:
            values = np.tanh(values @ layer["weight"] + layer["bias"])
        return np.clip(values @ agent["layers"][-1]["weight"] + agent["layers"][-1]["bias"], -1, 1)

    def play_episode(seed):
        env, total, is_done = gymnasium.make("BipedalWalker-v3"), 0, False
        observation, _ = env.reset(seed=seed)
        while not is_done:
            observation, reward, *end_flags, _ = env.step(act(observation))
            total, is_done = total + reward, any(end_flags)
        return total

    gymnasium_median, result = (
        np.median([*map(play_episode, range(episodes))]),
        poet.evaluate(tmp_path / "agent.json", "basic", episodes=episodes, engine="box2d"),
    )
    print(f"medians: Gymnasium {gymnasium_median:.2f}, evaluate {result['median']:.2f}")
    assert gymnasium_median == pytest.approx(result["median"], rel=0.01)


@pytest.mark.parametrize(("suffix", "engine"), [("gif", "cpu"), ("mp4", "box2d"), ("html", "cpu")])
def test_replay_is_the_episode_that_is_scored(suffix, engine, cli, tiny_run, tmp_path):
    output = cli(
        "replay", f"{tiny_run}:0", "--on", f"{tiny_run}:3", "--seed", 4, "--engine", engine, "--out", f"film.{suffix}"
    )
    assert (
        f"Return {poet.evaluate(f'{tiny_run}:0', f'{tiny_run}:3', episodes=1, seed=4, engine=engine)['mean']:.2f} in"
        in output
    )
    assert (tmp_path / f"film.{suffix}").stat().st_size > 10_000
    if suffix == "gif":
        assert Image.open(tmp_path / "film.gif").n_frames > 60


def test_compare_groups_seeds(cli, tiny_run, tmp_path):
    other_seed = poet.run(TINY, "seed 1", seed=1, iterations=2, quiet=True)
    poet.run(TINY, "wider", iterations=2, set=["learner.directions=6"], quiet=True)
    first, second = json.loads(cli("compare", tiny_run, "seed 1", "wider", "--json"))
    assert (first["seeds"], second["config"]) == ([0, 1], "tiny, learner.directions=6")
    assert first["env_steps"]["mean"] == second["env_steps"]["mean"] <= other_seed["env_steps"]
    assert "[95% interval]" in cli("compare", tiny_run, "seed 1", "--out", "plot.svg")
    assert Image.open(tmp_path / "comparison.png").width > 1000


@pytest.mark.parametrize("engine", ["cpu", "box2d"])
def test_compare_scores_runs_with_different_genomes_on_their_own_courses(cli, engine):
    runs = ["seed-0", "seed-1"]
    for seed, run in enumerate(runs):
        poet.run(TINY, run, seed=seed, iterations=1, set={"genome.terrain.roughness": 3 * seed}, quiet=True)
    arguments = "compare", *runs, "--ignore", "genome", "--on", "own", "--engine", engine, "--episodes", 3
    (row,) = json.loads(cli(*arguments, "--json"))
    expected = np.mean([poet.evaluate(run, episodes=3, engine=engine)["mean"] for run in runs])
    assert row["held_out"]["mean"] == pytest.approx(expected, rel=1e-12)
    assert "Each run's foremost course" in cli(*arguments, "--out", "figure.svg")
    figure = Path("figure.svg").read_text()
    assert "Fraction of episodes solved" in figure and "IQM return, with 95% band" not in figure
    assert "--engine needs --on" in cli("compare", *runs, "--engine", engine, code=2)
