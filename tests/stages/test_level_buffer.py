"""The level buffer's replay probabilities, scores and replacement."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from target_world import Target, build_world, run_stage

from agents.learners.recorded_step import EpisodeRecord
from poet.stages.generalist.level_scores import Learnability
from poet.state.level_buffer import LevelBuffer, LevelRecord, compute_replay_probabilities


def test_replay_probabilities():
    ages = np.array([0, 1, 3])
    assert_allclose(compute_replay_probabilities(np.array([1.0, 9, 5]), ages, 1, 0), np.array([2, 6, 3]) / 11)
    assert_allclose(
        compute_replay_probabilities(np.array([1.0, 9, 5]), ages, 1, 0.5), np.array([2, 6, 3]) / 22 + ages / 8
    )
    assert_allclose(
        compute_replay_probabilities(np.array([9.0, 9, 5]), 0 * ages, 1, 0.5), np.array([4.5, 4.5, 2]) / 22 + 1 / 6
    )


def test_learnability_is_highest_on_a_level_that_is_half_mastered():
    def rate_level(episode_return, mastery, solved_return=200):
        episode = EpisodeRecord(episode_return, episode_return, episode_return >= solved_return, 1)
        return Learnability().compute_regret(Target(solved_return=solved_return), [episode], mastery)

    masteries = [rate_level(episode_return, None)[1] for episode_return in (-50, 0, 100, 200, 300)]
    assert_allclose(masteries, 0.7 * np.array([0, 0, 0.25, 1, 1]))
    assert_allclose([rate_level(200, 0.7)[1], rate_level(0, 0.7)[1]], [0.79, 0.49])
    assert_allclose([rate_level(200 * m**0.5, m)[0] for m in (0, 0.25, 0.5, 1)], [0, 0.1875, 0.25, 0], atol=1e-12)
    assert [rate_level(episode_return, None, -200)[1] for episode_return in (-201, -199)] == [0, 0.7]


@pytest.mark.parametrize(("mastered", "kept", "regret"), [(0.3, 1, 0.51 * 0.49), (0.9, 2, 0.7 * 0.3)])
def test_a_solved_mutant_replaces_only_a_level_that_is_mastered(mastered, kept, regret):
    learner = {"name": "ppo", "network": {"hidden": [], "head": "clipped", "log_std": -5}, "steps": 1}
    world = build_world((0, 0), learner=learner)
    level = world.add(Target(solved_return=100), None, 0)
    world.set_state(LevelBuffer({level.id: LevelRecord(0.0, mastered, 0, 0.0)}))
    run_stage(world, "curate", capacity=1, replay=1, regret="learnability", edits=1)
    assert world.active_ids == [0, kept]
    assert_allclose(world.get_state(LevelBuffer).records[kept].regret, regret)
