"""Stages that evolve a learner's settings, grow its network and share its replay buffer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from small_recipes import iterate_recipe, run_recipe
from support import POINT, create_policy, create_small_learner, read_run_events

import poet
from agents.growth import Growth
from agents.learners.experience import merge_replays
from environments.core.stored import Chunk


@pytest.mark.parametrize(("layer_probability", "expected_hidden"), [(0, (21,)), (1, (5, 5))])
def test_growth_keeps_the_actions(layer_probability, expected_hidden):
    policy, rng = create_policy(POINT, {"hidden": [5], "activation": "relu"}), np.random.default_rng(0)
    grown = Growth(probability=1, layer_probability=layer_probability).grow_policy(policy, rng).check()
    observations = rng.normal(size=(9, 4))
    assert grown.network.hidden == expected_hidden
    assert_allclose(grown(observations), policy(observations), atol=1e-6)


def test_merged_replay_has_each_chunk_once_with_the_oldest_first():
    oldest, old, first, second = (Chunk.from_array(np.full((3, 2), value)) for value in range(4))
    assert merge_replays([(old, first), (oldest, old, second)]) == (oldest, old, first, second)


@pytest.mark.parametrize("name", ["searl", "aac"])
def test_population_shares_one_buffer_and_evolves_its_settings(name):
    def count_distinct_buffers(world):
        return len({tuple(chunk.digest for chunk in agent.state.replay) for agent in world.agents.values()})

    world = iterate_recipe(name, 2)
    assert count_distinct_buffers(world) == 1
    assert count_distinct_buffers(iterate_recipe(name, 2, {"stages.share-replay": "off"})) > 1
    assert len({agent.learner for agent in world.agents.values()}) > 1
    assert (len({len(agent.policy.weights) for agent in world.agents.values()}) > 1) == (name == "searl")


def test_tuning_raises_a_learning_rate_that_is_too_low(tmp_path):
    learner = create_small_learner("es") | {"learning_rate": {"start": 3e-4, "decay": 1}}
    settings = {"genome": "point", "learner": learner, "stages.tune": {"settings": ["learning_rate.start"], "sigma": 1}}
    rates = []
    for step in (1, 0):
        poet.run(
            "oht-es", tmp_path / str(step), iterations=8, set=settings | {"stages.tune.learning_rate": step}, quiet=True
        )
        rates.append(poet.load_run(tmp_path / str(step)).pairs[0].notes["learning_rate.start"])
    assert rates[0] > 3 * rates[1] == pytest.approx(9e-4)


@pytest.mark.parametrize(("grace", "expected_iterations"), [(0, [1, 2, 3, 4]), (2, [3, 4])])
def test_copy_is_not_ranked_during_its_grace_period(grace, expected_iterations, tmp_path):
    world = run_recipe("pbt", tmp_path, 4, {"stages.exploit": {"grace": grace, "every": 1}})
    assert [
        event["iteration"] for event in read_run_events(tmp_path) if event["event"] == "retired"
    ] == expected_iterations
    assert all(pair.retired - pair.admitted >= grace for pair in world.pairs.values() if pair.retired)
