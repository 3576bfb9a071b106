"""A generalist's levels: how they are drawn, rated and scored."""

import csv

import gymnasium
import numpy as np
import pytest
from scipy import stats
from small_recipes import RECIPES, run_recipe
from support import POINT, ROOT, create_small_learner, run_job

import poet
from agents.learners.recorded_step import get_recording_learner
from poet.loop import iterate
from poet.stages.generalist.widen import EdgeTable
from poet.stages.populate import create_agent
from poet.state.level_buffer import LevelBuffer
from poet.state.rounding import round_score

KEY = poet.Key(0)
PENDULUM = poet.FactoryGenome(
    factory="Pendulum-v1", ranges={"g": {"low": 2, "high": 20, "start": 5}}, solved_return=-200, horizon=10
)


def test_factory_sample_is_uniform_over_ranges():
    genome = PENDULUM.replace(ranges={**PENDULUM.ranges, "n": {"low": 0.5, "high": 3, "start": 1, "integer": True}})
    rng = KEY.rng()
    genes = [genome.sample(rng).genes() for _ in range(1500)]
    assert stats.kstest([sample["g"] for sample in genes], stats.uniform(2, 18).cdf).pvalue > 0.01
    values, counts = np.unique([sample["n"] for sample in genes], return_counts=True)
    assert values.tolist() == [1, 2, 3]
    assert stats.chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize(
    ("preset", "generator"), [("dr", "full"), ("dr", "mutation"), ("plr", "mutation"), ("accel", "full")]
)
def test_new_factory_levels_are_uniform(preset, generator):
    settings = {"genome": PENDULUM, "learner.shaping.normalise": False, "learner.lanes": None}
    config = poet.load_config(preset, settings | {"stages.curate": {"generator": generator, "new_levels": 300}})
    world = poet.World(config, iteration=1)
    run_job(config.stages["populate"](world, KEY), "gymnasium")
    gravities = [request.genome.genes()["g"] for request in next(config.stages["curate"](world, KEY))]
    assert len(gravities) == 300
    assert stats.kstest(gravities, stats.uniform(2, 18).cdf).pvalue > 0.01


@pytest.mark.parametrize("name", ["dr", "plr", "accel"])
def test_generalist_presets_train_on_a_factory_genome(name):
    settings = {key: value for key, value in RECIPES[name][1].items() if key != "genome.horizon"}
    world = poet.World(poet.load_config(name, settings | {"genome": PENDULUM}))
    for _ in range(5):
        world = run_job(iterate(world), "gymnasium")
    assert world.agents[0].state.updates > 0
    assert len(world.pairs) == (1 if name == "dr" else 7)


def make_consuming_env(g, route):
    env = gymnasium.make("Pendulum-v1", g=g)
    env.first_waypoint = route["waypoints"].pop(0)
    return env


def test_factory_cannot_modify_the_configured_arguments():
    genome = PENDULUM.replace(factory=f"{__name__}:make_consuming_env", arguments={"route": {"waypoints": [1, 2]}})
    assert [genome.make_env().first_waypoint for _ in range(3)] == [1, 1, 1]
    assert genome.arguments == {"route": {"waypoints": [1, 2]}}


@pytest.mark.parametrize("name", ["plr", "accel", "adr"])
def test_level_score_is_an_evaluation_and_is_logged(name, tmp_path):
    # Training episodes end after 2 steps, so their returns are near 0. Evaluation episodes continue until a fall.
    changes = {"genome.horizon": 300, "learner.shaping.horizon": 2, "stages.score.every": 50}
    world = run_recipe(name, tmp_path, 1, changes)
    levels = world.get_active_pairs()[1:]
    with (tmp_path / "scores.csv").open() as file:
        logged_scores = {int(row["pair"]): float(row["score"]) for row in csv.DictReader(file)}
    assert logged_scores == {pair.id: round_score(pair.score) for pair in world.get_active_pairs()}
    assert len(levels) == 4
    for level in levels:
        assert level.score == pytest.approx(poet.evaluate(f"{tmp_path}:{level.id}", episodes=4)["mean"], abs=25)
        assert level.score < -50
    records = world.get_state(EdgeTable).edges if name == "adr" else world.get_state(LevelBuffer).records
    training_returns = [world.get_pair_metrics(world.pairs[id]).get("training return") for id in records]
    assert all(abs(value) < 5 for value in training_returns if value is not None)
    assert any(training_returns)


def test_score_stage_evaluates_the_least_scored_levels_first(tmp_path):
    changes = {"stages.score": {"every": 1, "levels": 3}, "stages.curate": {"capacity": 4, "replay": 1}}
    world = run_recipe("plr", tmp_path, 2, changes)
    assert [len(pair.scores) for pair in world.get_active_pairs()] == [2, 1, 1, 2, 2]


def test_example_level_score_rates_levels_and_resumes(tmp_path):
    changes = {"imports": [str(ROOT / "examples" / "level_score.py")], "stages.curate.regret": "success-variance"}
    world = run_recipe("plr", tmp_path / "whole", 5, changes)
    records = world.get_state(LevelBuffer).records.values()
    assert max(record.score_state.episode_count for record in records) > 1
    for record in records:  # No 40-step episode succeeds.
        success_rate = 1 / (record.score_state.episode_count + 2)
        assert record.regret == pytest.approx(success_rate * (1 - success_rate))
    run_recipe("plr", tmp_path / "resumed", 3, changes)
    resumed = poet.resume(tmp_path / "resumed", iterations=5, trust=True, quiet=True)
    assert resumed["digest"] == poet.status(tmp_path / "whole")["digest"]


@pytest.mark.parametrize("name", ["ppo", "td3"])
def test_recorded_step_matches_the_learner_step(name):
    learner = poet.Learner.model_validate(create_small_learner(name))
    recorder, state = get_recording_learner(learner), create_agent(learner, POINT, KEY).state
    genomes = [POINT.replace(solved_return=-999), POINT.replace(solved_return=999)]

    step = run_job(recorder.step_with_records(state, genomes, KEY, fill_batch=True), "gymnasium")
    expected_state = run_job(learner.step(state, genomes, KEY), "gymnasium")
    assert np.array_equal(step.state.policy.weights, expected_state.policy.weights)
    assert [[episode.success for episode in episodes] for episodes in step.episodes] == [[True] * 4, [False] * 4]

    step = run_job(recorder.step_with_records(state, genomes, KEY, learn=False, include_estimates=True), "gymnasium")
    assert step.state is state
    assert recorder.has_state_critic() == (name == "ppo")
    for (episode,) in step.episodes:
        expected_shape = (episode.step_count,) if name == "ppo" else ()
        assert np.shape(episode.values) == np.shape(episode.advantages) == expected_shape


@pytest.mark.parametrize(
    ("learner", "expected_message"), [("es", "does not record training episodes"), ("td3", "needs a critic of states")]
)
def test_level_buffer_refuses_a_learner_without_the_records_that_it_needs(learner, expected_message):
    with pytest.raises(poet.UserError, match=expected_message):
        poet.load_config("plr", {"learner": {"name": learner}})
