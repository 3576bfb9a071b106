"""A method that a subclass overrides runs, or an error names the engines that run it."""

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import play_episodes

import poet
from environments.core import endings
from environments.walker.suite import COURSES

FLAT = COURSES["flat"].replace(horizon=20)


def make_idle_policy(policy, method_name):
    def return_zeros(self, values, *arguments):
        return np.zeros(4, np.float32)

    return type("Idle", (poet.Policy,), {method_name: return_zeros})(**vars(policy))


@pytest.mark.parametrize("method_name", ["outputs", "draw", "draw_to_action", "act", "__call__"])
def test_policy_override_runs_on_each_engine(walker, method_name, tmp_path):
    idle = make_idle_policy(walker, method_name)
    expected_returns = play_episodes(FLAT, walker.with_weights(0 * walker.weights), 2, "box2d").returns
    assert_array_equal(play_episodes(FLAT, idle, 2, "box2d").returns, expected_returns)
    assert_array_equal(play_episodes(FLAT, idle, 2).endings, endings.OUT_OF_TIME)
    assert_allclose(play_episodes(FLAT, idle, 2).returns, expected_returns, atol=0.01)
    for convert in (idle.to_torch, lambda: poet.export(idle, tmp_path / "idle.json")):
        with pytest.raises(poet.UserError, match="Idle overrides"):
            convert()
    assert not (tmp_path / "idle.json").exists()


def test_sampling_with_overridden_act_is_rejected(walker):
    with pytest.raises(poet.UserError, match="cannot be sampled"):
        play_episodes(FLAT, make_idle_policy(walker, "act"), 1, "box2d", sample=True)


def test_subclass_without_forward_overrides_runs_on_fast_engine(walker):
    assert_array_equal(
        play_episodes(FLAT, make_idle_policy(walker, "extra"), 2).returns, play_episodes(FLAT, walker, 2).returns
    )


def test_walker_make_env_override_runs_or_is_rejected(walker):
    class BonusWalker(poet.WalkerGenome):
        name: str = "bonus-walker"

        def make_env(self, render_mode=None):
            env = gymnasium.wrappers.TimeLimit(self.make_reference_env(render_mode), 10)
            return gymnasium.wrappers.TransformReward(env, lambda reward: reward + 1)

    genome = BonusWalker(terrain=FLAT.terrain)
    outcomes = play_episodes(genome, walker, 2, "gymnasium")
    assert_allclose(outcomes.returns, play_episodes(FLAT, walker, 2, "box2d", horizon=10).returns + 10, atol=1e-4)
    assert_allclose(outcomes.fitness(genome.objective), outcomes.returns, atol=1e-4)
    assert_array_equal(outcomes.endings, endings.OUT_OF_TIME)
    with pytest.raises(poet.UserError, match="no engine .cpu.. Choose from: box2d, gymnasium"):
        play_episodes(genome, walker, 1)


def test_walker_start_override_runs_on_fast_engine(walker):
    class PushedWalker(poet.WalkerGenome):
        name: str = "pushed-walker"

        def start(self, episode_seed, rng=None):
            return super().start(episode_seed, rng)[0], 300.0 * episode_seed

    genome = PushedWalker(terrain=FLAT.terrain.replace(seed=0), horizon=3)
    assert_allclose(
        play_episodes(genome, walker, 3).returns, play_episodes(genome, walker, 3, "box2d").returns, atol=1e-3
    )
