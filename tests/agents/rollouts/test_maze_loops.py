"""The maze's fused loops give what the batched loops give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import create_policy, run_job

import poet
from agents.rollouts import registry
from agents.rollouts.jobs import play_all, play_rollouts
from agents.rollouts.requests import Episodes
from agents.rollouts.segments import Rollout
from environments.core.endings import FINISHED, OUT_OF_TIME, UNSTABLE
from environments.maze.genome import MazeGenome
from environments.maze.layouts import make_room

RNG = np.random.default_rng(0)
MAZES = [MazeGenome(layout=make_room(3 + index // 40, 3), wall_count=2, horizon=30).sample(RNG) for index in range(90)]
POLICY = create_policy(MAZES[0], {"name": "gated", "hidden": [16], "state_size": 5}, weight_std=0.3)


@pytest.mark.parametrize("sample", [True, False])
def test_fused_episodes_match_recorded_ones(sample):
    def play_mazes(record):
        requests = [
            Episodes(maze, POLICY, [index, 500], 25, sample=sample, record=record) for index, maze in enumerate(MAZES)
        ]
        return np.concatenate([outcomes.summaries for outcomes in run_job(play_all(requests))])

    summaries = play_mazes("nothing")
    assert_array_equal(summaries, play_mazes("poses"))
    assert not sample or set(summaries["ending"]) == {FINISHED, OUT_OF_TIME}


def test_overflowing_network_ends_a_fused_episode_as_a_fault():
    policy = create_policy(MAZES[0], {"name": "gated", "hidden": [16, 16], "activation": "relu"}, weight_std=1e30)
    (outcomes,) = run_job(play_all([Episodes(MAZES[0], policy, [0])]))
    assert outcomes.endings.tolist() == [UNSTABLE]


def test_fused_rollout_matches_the_batched_one(monkeypatch):
    def play_two_segments():  # Later mazes are larger, so the engine reallocates its grids.
        (first,) = run_job(play_rollouts([Rollout(MAZES, POLICY, 20, 70, poet.Key(0), horizon=25)]))
        request = Rollout(MAZES, POLICY, 20, 70, poet.Key(1), first.open_episodes, horizon=25)
        return run_job(play_rollouts([request]))[0]

    fused = play_two_segments()
    monkeypatch.setattr(registry, "_FUSED_STEPPERS", {})
    batched = play_two_segments()
    assert fused.transitions.states is not None and batched.transitions.states is None
    for name in ("observations", "actions", "features", "lengths", "endings", "final_observations"):
        assert_array_equal(getattr(fused.transitions, name), getattr(batched.transitions, name))
    assert_allclose(fused.transitions.draws, batched.transitions.draws, atol=1e-4)
    assert_allclose(fused.open_episodes.network_states, batched.open_episodes.network_states, atol=1e-4)
    steps = fused.transitions
    outputs, states = POLICY.forward(steps.observations[steps.first_rows], steps.initial_states)
    assert_allclose(steps.outputs[steps.first_rows], outputs, atol=1e-4)
    assert_allclose(steps.states[steps.first_rows], states, atol=1e-4)
