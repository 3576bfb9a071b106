"""Small cases worked out on paper."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support import POINT, create_random_policy, run_job

import poet
from agents.learners.es.perturbations import Perturbations
from agents.learners.experience import (
    build_replay_chunks,
    compute_advantages,
    compute_positive_value_loss,
    sample_rows,
    trim_replay,
)
from agents.learners.off_policy.update import _sample_actions
from agents.learners.shaping import Shaping
from agents.learners.trainable import Actor, Parameters
from agents.optimisation import Adam, compute_centred_ranks
from agents.rollouts.requests import Trajectory
from environments.core import endings
from environments.core.stored import Chunk
from environments.walker import task


def test_tied_scores_share_a_rank():
    assert_allclose(compute_centred_ranks(np.array([5.0, 1, 5, 9, 5])), [0, -0.5, 0, 0.5, 0])
    assert_allclose(compute_centred_ranks(np.array([3.0])), [0])


def test_es_gradient_is_weighted_sum_of_played_noise():
    policy = create_random_policy(POINT, hidden=(5,))
    perturbations, utilities = Perturbations(policy, 0.1, 3, poet.Key(0)), np.array([1, 0, 0.5, 0.25, -1, 2])
    (request,) = perturbations.build_requests([POINT])
    offsets = [
        scale * policy.get_noise(at) for scale, at in zip(request.noise_scales, request.noise_positions, strict=True)
    ]
    assert_allclose(
        perturbations.estimate_gradient(utilities), utilities @ offsets / (3 * 0.1**2), rtol=1e-4, atol=1e-5
    )


def test_moments_of_an_inactive_unit_never_become_denormal():
    adam, _ = Adam.create(2).step(np.ones(2))
    for _ in range(1200):
        adam, _ = adam.step(np.array([0, 1e-9]))
        moments = np.abs([adam.mean, adam.square])
        assert ((moments == 0) | (moments >= np.finfo(np.float32).smallest_normal)).all()
    assert_allclose(adam.mean, [0, 1e-9], rtol=1e-4)


def test_adam_matches_torch():
    start, gradients = np.ones(3, np.float32), np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
    theirs, ours, adam, plain = (
        torch.tensor(start, requires_grad=True),
        Parameters(start, [(3,)], Adam.create(3)),
        Adam.create(3),
        start,
    )
    optimiser = torch.optim.Adam([theirs], 0.1)
    for gradient in gradients:
        theirs.grad = torch.tensor(gradient)
        optimiser.step()
        ours.minimise_loss((ours.tensors[0] * torch.tensor(gradient)).sum(), 0.1)
        adam, step = adam.step(gradient)
        plain = plain - 0.1 * step
    assert_allclose(ours.export_array(), theirs.detach(), atol=1e-5)
    assert_allclose(plain, theirs.detach(), atol=1e-5)


def test_values_bootstrap_through_a_time_limit_but_not_a_fall():
    rewards, values = np.tile([1.0, 2.0], 2), np.tile([4.0, 6.0], 2)
    advantages = compute_advantages(rewards, values, np.array([10.0, 0.0]), np.array([2, 2]), 0.5, 0.5)
    assert_allclose(advantages, [0.25, 1, -1, -4])  # TD errors 1+3-4 and 2+5-6, then 1+3-4 and 2-6.


def test_regret_is_the_mean_positive_advantage():
    assert compute_positive_value_loss(np.array([3.0, -5, 0, 1])) == 1
    assert compute_positive_value_loss(np.array([-1.0, -2])) == 0


@pytest.mark.parametrize(
    ("ending", "continues"),
    [(endings.FAILED, 0), (endings.FINISHED, 0), (endings.OUT_OF_TIME, 1), (endings.STALLED, 1)],
)
def test_replay_marks_only_true_ends(ending, continues):
    trajectory = Trajectory(
        np.arange(3.0)[:, None], np.zeros((2, 1)), np.zeros((2, 1)), np.ones((2, task.FEATURE_COUNT)), ending
    )
    assert_array_equal(
        build_replay_chunks([trajectory], Shaping())[0].array[:, :5], [[0, 0, 1, 1, 1], [1, 0, 2, continues, 1]]
    )
    assert_array_equal(build_replay_chunks([trajectory], Shaping(delayed=True))[0].array[:, 4], [0, 2])


def test_replay_keeps_the_newest_chunks_and_samples_rows_evenly():
    replay = tuple(Chunk.from_array(np.full((size, 1), size)) for size in (50, 10, 30))
    assert trim_replay(replay, 40) == replay[1:]
    assert trim_replay(replay, 41) == trim_replay(replay, 1000) == replay
    assert abs((sample_rows(replay, 9000, 1, np.random.default_rng(0)) == 10).sum() - 1000) < 100


def test_sac_density_matches_squashed_gaussian():
    actor, seen, noise = (
        Actor(create_random_policy(POINT, head="gaussian")),
        torch.randn(5, 4),
        torch.randn(5, 2).clamp(-2, 2),
    )
    actions, density = _sample_actions(actor, *actor.compute_distribution(seen), noise)
    mean, log_std = actor.compute_distribution(seen)
    squashed = torch.distributions.TransformedDistribution(
        torch.distributions.Normal(mean, log_std.exp()), torch.distributions.TanhTransform()
    )
    assert_allclose(density[:, 0], squashed.log_prob(actions).sum(1), atol=1e-3)


def test_renormalising_preserves_actions():
    policy, observations = create_random_policy(POINT), np.random.default_rng(0).normal(size=(8, 4))
    moved = policy.with_normaliser(np.array([1, -2, 0, 0.5]), np.array([0.1, 3, 1, 2]))
    assert_allclose(moved(observations), policy(observations), atol=1e-5)
    assert_allclose(moved.to_torch()(torch.tensor(observations).float()).detach(), policy(observations), atol=1e-5)


def test_gather_nests_and_joins_requests():
    rounds = []

    def count(up_to):
        total = 0
        for number in range(up_to):
            total += yield from poet.call(abs, -number)
        return total

    def watched(job):
        results = None
        while True:
            try:
                rounds.append(job.send(results))
            except StopIteration as finished:
                return finished.value
            results = yield rounds[-1]

    assert run_job(watched(poet.gather([count(3), poet.gather([count(0), count(4)])]))) == [3, [0, 6]]
    assert [len(requests) for requests in rounds] == [2, 2, 2, 1]


def test_keys_differ_by_purpose_and_never_give_held_out_seeds():
    key = poet.Key(7)
    assert len({key.child(1), key.child(1, 0), key.child(0, 1), key.child(1).child(0), key}) == 5
    assert key.seeds(1000).min() >= 2**32
