"""Crossover and mutation of networks: ERL's in weight space, and PDERL's in action space."""

from dataclasses import dataclass

import numpy as np

from agents.learners.experience import Replay, trim_replay
from agents.networks.critic import Critic
from agents.networks.network import Network, Shape
from agents.policy import Policy
from agents.rollouts.jobs import Job, call
from environments.core.keys import Key

MEMBER_REPLAY_CAPACITY = 8000
_DISTILLATION_UPDATES = 200
_MAX_WEIGHT = 1e6


@dataclass(frozen=True, eq=False)
class Member:
    policy: Policy
    replay: Replay = ()
    """The latest transitions of this member and its ancestors."""
    critic: Critic | None = None
    """For a distillation in which it is the stronger parent."""


def cross_neurons(first: np.ndarray, second: np.ndarray, network: Network, shape: Shape, key: Key) -> np.ndarray:
    """Return a child that takes all incoming weights of each neuron from one random parent."""
    child, rng = first.copy(), key.rng()
    for child_layer, donor_layer in zip(
        network.split_layers(child, shape), network.split_layers(second, shape), strict=True
    ):
        donor_mask = rng.random(child_layer.shape[1]) < 0.5
        child_layer[:, donor_mask] = donor_layer[:, donor_mask]
    return child


def cross_by_distillation(weaker: Member, stronger: Member, critic: Critic, key: Key) -> Job[Member]:
    from agents.learners.hybrids import member_updates as members

    replay = trim_replay(weaker.replay, MEMBER_REPLAY_CAPACITY // 2) + trim_replay(
        stronger.replay, MEMBER_REPLAY_CAPACITY // 2
    )
    if not replay:
        return weaker
    weights = yield from call(
        members.distil_parents, weaker.policy, stronger.policy, critic, replay, _DISTILLATION_UPDATES, key
    )
    return Member(weaker.policy.with_weights(weights), replay)


def mutate_sparsely(policy: Policy, strength: float, key: Key) -> np.ndarray:
    """ERL's mutation: multiplicative noise on up to 10% of each matrix; 5% of those get strength 10, 5% a reset."""
    weights, rng = policy.weights.copy(), key.rng()
    for matrix in policy.network.split_matrices(weights, policy.shape):
        mutation_mask = rng.random(matrix.shape) < rng.uniform(0, 0.1) * (rng.random() < 0.75)
        mutation_type, noise = rng.random(matrix.shape), rng.standard_normal(matrix.shape)
        changed = np.where(
            mutation_type < 0.05, noise, matrix * (1 + noise * np.where(mutation_type < 0.1, 10, strength))
        )
        matrix[mutation_mask] = changed[mutation_mask].clip(-_MAX_WEIGHT, _MAX_WEIGHT)
    return weights


def mutate_gaussian(policy: Policy, strength: float, key: Key) -> np.ndarray:
    return policy.weights + strength * key.rng().standard_normal(len(policy.weights), np.float32)


def mutate_proximally(member: Member, strength: float, key: Key) -> Job[np.ndarray]:
    """PDERL's mutation: Gaussian noise divided by the sensitivity of the member's actions to each weight."""
    from agents.learners.hybrids import member_updates as members

    if not member.replay:
        return member.policy.weights
    sensitivity = yield from call(members.compute_sensitivity, member.policy, member.replay, key.child("states"))
    sensitivity = np.where(sensitivity == 0, 1, np.maximum(sensitivity, 0.01))
    return member.policy.weights + strength * key.rng().standard_normal(len(sensitivity), np.float32) / sensitivity
