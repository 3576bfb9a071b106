"""Segments over lanes that carry on are the same episodes as whole ones, wherever the lanes are resumed."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support import NETWORKS, POINT, create_policy, play_episodes, run_job

import poet
from agents.learners.ppo.batch import build_rollout_batch
from agents.rollouts import registry, segment_batch
from environments.walker.suite import COURSES

GENOMES = {
    "walker": [COURSES["hardcore"].replace(horizon=horizon) for horizon in (7, 30)],
    "maze": [poet.MazeGenome(layout="..\n>G", horizon=9), poet.MazeGenome(horizon=4)],
    "gymnasium": [POINT.replace(horizon=5), POINT.replace(horizon=13, mass=2)],
}
KEY = poet.Key(0)


def play_segments(genomes, policy, step_count, segment_count, keep_lanes=True):
    segments = []
    for index in range(segment_count):
        if not keep_lanes:
            segment_batch._cached_groups.clear()
        open_episodes = segments[-1].open_episodes if segments else None
        rollout = poet.Rollout(genomes, policy, step_count, 3, KEY.child(index), open_episodes)
        segments += run_job(poet.play_rollouts([rollout]), genomes[0].get_domain().engines[0])
    return segments


@pytest.mark.parametrize("network", ["mlp", "recurrent"])
@pytest.mark.parametrize("domain", GENOMES)
def test_replayed_lanes_continue_exactly_as_kept_ones(domain, network):
    policy = create_policy(GENOMES[domain][0], NETWORKS[network])
    kept, replayed = (play_segments(GENOMES[domain], policy, 4, 9, keep_lanes) for keep_lanes in (True, False))
    for first, second in zip(kept, replayed, strict=True):
        assert first.env_steps == 4 * 3
        for name in ("observations", "actions", "features", "endings", "final_observations"):
            assert_array_equal(getattr(first.transitions, name), getattr(second.transitions, name))
    assert max(segment.open_episodes.step_counts.max() for segment in kept) > 4


def test_kept_lanes_are_not_used_for_episodes_with_another_first_action():
    genomes, policy = [POINT.replace(horizon=13)], create_policy(POINT, NETWORKS["mlp"])
    (segment,) = play_segments(genomes, policy, 6, 1)
    actions = segment.open_episodes.actions.copy()
    actions[0] = -actions[0]
    altered, original = (
        run_job(poet.play_rollouts([poet.Rollout(genomes, policy, 1, 3, KEY, episodes)]), "gymnasium")[0].transitions
        for episodes in (replace(segment.open_episodes, actions=actions), segment.open_episodes)
    )
    assert (altered.observations != original.observations).any(1).tolist() == [True, False, False]


def test_lane_restarts_if_its_replayed_episode_ends_early():
    """A shorter horizon stands for an environment that is not deterministic."""
    genome, policy = POINT.replace(horizon=13), create_policy(POINT, NETWORKS["mlp"])
    (segment,) = play_segments([genome], policy, 6, 1)
    episodes = replace(segment.open_episodes, genomes=(POINT.replace(horizon=4), genome, genome))
    (segment,) = run_job(poet.play_rollouts([poet.Rollout([genome], policy, 2, 3, KEY, episodes)]), "gymnasium")
    assert segment.open_episodes.step_counts.tolist() == [2, 8, 8]


@pytest.mark.parametrize("domain", GENOMES)
def test_joined_trajectories_are_whole_episodes(domain):
    genomes = GENOMES[domain]
    policy, engine = create_policy(genomes[0], NETWORKS["recurrent"]), genomes[0].get_domain().engines[0]
    segments, parts, episode_count = play_segments(genomes, policy, 11, 6), [[], [], []], 0
    seeds = KEY.child(0).seeds(3).tolist()
    for index, segment in enumerate(segments):
        new_seeds = KEY.child(index).seeds(12 * 3)[0 if index else 3 :]
        last_rows = (segment.transitions.lengths.cumsum() - 1)[segment.transitions.endings != 0]
        next_seeds = dict(zip(sorted((row % 11, row // 11) for row in last_rows.tolist()), new_seeds, strict=False))
        row = 0
        for position, (trajectory, genome) in enumerate(segment.transitions.split_trajectories()):
            lane, row = row // 11, row + len(trajectory.actions)
            parts[lane].append(trajectory)
            if trajectory.ending:
                (expected,) = play_episodes(
                    genome, policy, [seeds[lane]], engine, sample=True, record="transitions"
                ).recordings
                assert_array_equal(np.vstack([part.features for part in parts[lane]]), expected.features)
                assert_array_equal(trajectory.observations, expected.observations[-len(trajectory.observations) :])
                assert (trajectory.ending, trajectory.terminal) == (expected.ending, expected.terminal)
                assert segment.episode_lengths[position] == len(expected.actions)
                assert_allclose(segment.feature_sums[position], expected.features.sum(0), atol=1e-4)
                parts[lane], seeds[lane] = [], next_seeds[(row - 1) % 11, lane]
                episode_count += 1
    assert episode_count > 6


def test_values_bootstrap_from_final_observations():
    genomes, ppo = GENOMES["maze"], poet.Learner.get_member("ppo")(trace_decay=0, discount=0.5)
    policy = create_policy(genomes[0], NETWORKS["mlp"], weight_std=0.01)
    state, (segment,) = ppo.init(policy, KEY), play_segments(genomes, policy, 61, 1)
    transitions = segment.transitions
    batch = run_job(build_rollout_batch(ppo, state, [transitions]))

    critic, last_rows = (
        create_policy(genomes[0], {"hidden": state.critic.sizes[1:-1]}),
        transitions.lengths.cumsum() - 1,
    )
    next_observations, continues = np.roll(transitions.observations, -1, 0), np.ones(61 * 3)
    next_observations[last_rows] = transitions.final_observations
    continues[last_rows] = transitions.endings != poet.Ending.FINISHED
    shape = critic.shape._replace(output_count=1)
    values, next_values = (
        critic.network.forward_step(state.critic.weights, shape, inputs, None)[0][:, 0]
        for inputs in (transitions.observations, next_observations)
    )
    rewards = transitions.features[:, 0] / batch.returns.to_normaliser(0.01).std
    assert set(transitions.endings) == {poet.Ending.RUNNING, poet.Ending.FINISHED, poet.Ending.OUT_OF_TIME}
    assert_allclose(batch.advantages[0], rewards + 0.5 * next_values * continues - values, atol=1e-4)


def test_update_starts_from_the_probabilities_that_chose_the_actions():
    genomes, ppo = GENOMES["gymnasium"], poet.Learner.get_member("ppo")(sequence_length=3)
    policy = create_policy(genomes[0], NETWORKS["recurrent"])
    policy = poet.Policy(**vars(policy) | {"log_std": np.float32([-20, -20])})  # Each draw is then the mean.
    segment = play_segments(genomes, policy, 7, 2)[1]
    (batch,) = run_job(build_rollout_batch(ppo, ppo.init(policy, KEY), [segment.transitions])).shards
    weights, inputs = torch.tensor(policy.weights), torch.tensor(batch.observations)
    assert batch.windows.lengths.max() == 3
    assert_allclose(
        policy.network.forward_sequence(weights, policy.shape, inputs, batch.windows), batch.draws, atol=1e-4
    )


def test_batched_loop_agrees_with_the_fused_kernel(walker):
    class Unfused(poet.Policy):
        def outputs(self, observations):
            return super().outputs(observations)

    options = {"horizon": 6, "sample": True, "jitter": 0.1, "record": "poses"}
    fused, batched = (
        play_episodes(COURSES["hardcore"], each, 30, **options) for each in (walker, Unfused(**vars(walker)))
    )
    assert np.median(np.abs(fused.returns - batched.returns)) < 1e-4
    for name in ("observations", "actions", "draws", "features", "poses"):
        assert_allclose(getattr(fused.recordings[0], name), getattr(batched.recordings[0], name), atol=2e-3)


@pytest.mark.parametrize("head", ["clipped", "squashed", "gaussian"])
def test_fused_stepper_agrees_with_the_batched_one(monkeypatch, head):
    genomes = [COURSES["hardcore"].replace(horizon=horizon) for horizon in (3, 5, 9)]
    policy = create_policy(genomes[0], {"hidden": [20], "head": head})
    request = poet.Rollout(genomes, policy, 13, 200, KEY, horizon=6, jitter=0.1)
    (fused,) = run_job(poet.play_rollouts([request]))
    monkeypatch.setattr(registry, "_FUSED_STEPPERS", {})
    (batched,) = run_job(poet.play_rollouts([request]))
    assert set(fused.episode_lengths[fused.transitions.endings != 0]) == {3, 5, 6}
    for name in ("lengths", "endings"):
        assert_array_equal(getattr(fused.transitions, name), getattr(batched.transitions, name))
    for name in ("observations", "actions", "draws", "features", "final_observations"):
        errors = np.abs(getattr(fused.transitions, name) - getattr(batched.transitions, name))
        assert np.quantile(errors, 0.95) < 1e-3
    assert batched.transitions.outputs is None
    assert_allclose(fused.transitions.outputs, policy.outputs(fused.transitions.observations), atol=1e-4)


def test_faulted_trajectories_are_counted_and_not_learned_from():
    policy = create_policy(COURSES["flat"], {"hidden": [4], "activation": "relu"})
    policy = policy.with_weights(3e38 * np.sign(policy.weights))
    (segment,) = run_job(poet.play_rollouts([poet.Rollout([COURSES["flat"]], policy, 5, 4, KEY)]))
    assert segment.fault_count > 0
    kept = segment.transitions.drop_faults()
    assert len(kept.lengths) == len(segment.transitions.lengths) - segment.fault_count
    assert len(kept.draws) == kept.lengths.sum() and not np.isnan(kept.draws).any()


def test_recurrent_episode_does_not_depend_on_its_batch():
    genome = COURSES["hardcore"]
    policy = create_policy(genome, NETWORKS["recurrent"])
    together, alone = (play_episodes(genome, policy, seeds, sample=True, patience=30) for seeds in (range(70), [37]))
    assert together.summaries[37].tobytes() == alone.summaries[0].tobytes()
