"""PPO's update (Schulman et al., 2017).

The actor and the critic learn in two concurrent jobs. A minibatch has an equal part of each shard. The parts'
gradients are separate calls, which idle threads take, and are summed in the order of the shards.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from agents.learners.optimiser import Optimiser
from agents.learners.ppo.batch import build_rollout_batch
from agents.learners.ppo.gradients import Model
from agents.learners.ppo.losses import STATISTICS, Loss, create_loss
from agents.networks.arrays import get_namespace
from agents.networks.critic import Critic
from agents.networks.distributions import MAX_LOG_STD, MIN_LOG_STD
from agents.networks.layers import split_layers
from agents.networks.network import Sequences
from agents.optimisation import Adam, copy_finite_weights
from agents.policy import Policy
from agents.rollouts.jobs import Job, call, gather
from agents.rollouts.transitions import Transitions
from environments.core.keys import Key

if TYPE_CHECKING:
    from agents.learners.ppo.batch import RolloutBatch
    from agents.learners.ppo.learner import Ppo, PpoState


_MIN_CONCURRENT_MULTIPLIES = 15_000_000
"""Rows times weights in one part of a minibatch. Below this, about 1 ms, passing it to another thread gains nothing."""


class _TrainingShard(NamedTuple):
    inputs: np.ndarray
    windows: Sequences | None
    loss: Loss


def update_state(ppo: "Ppo", state: "PpoState", experience: Sequence[Transitions], key: Key) -> Job["PpoState"]:
    batch = yield from build_rollout_batch(ppo, state, experience)
    state = yield from fit_networks(ppo, state, batch, key, concurrently=True)
    if state.updates in ppo.renormalise_at:
        observations = np.vstack([part.observations for part in experience])
        return ppo.with_policy(
            state, ppo.shaping.refit_normaliser(state.policy, observations, experience[0].genomes[0])
        )
    return state


def fit_networks(ppo: "Ppo", state: "PpoState", batch: "RolloutBatch", key: Key, concurrently: bool) -> Job["PpoState"]:
    arguments = ppo, state, batch, key
    jobs: list[Job[Any]] = [
        call(fit, *arguments) if concurrently else fit(*arguments) for fit in (fit_actor, fit_critic)
    ]
    (policy, adam, actor_diagnostics), (critic, critic_diagnostics) = yield from gather(jobs)
    diagnostics = actor_diagnostics | critic_diagnostics
    learned = {"policy": policy, "adam": adam, "critic": critic, "returns": batch.returns}
    return replace(state, **learned, updates=state.updates + 1, diagnostics=diagnostics)


def _concatenate_arrays(arrays: list[np.ndarray]) -> np.ndarray:
    return get_namespace(arrays[0]).concatenate(arrays)


def _minimise_loss(
    ppo: "Ppo",
    update: int,
    model: Model,
    optimiser: Optimiser,
    weight_count: int,
    shards: Sequence[_TrainingShard],
    key: Key,
) -> Job[dict[str, float]]:
    """Return the statistics of the last minibatch."""
    rng, (weights, log_std) = key.rng(), np.split(optimiser.parameters, [weight_count])
    minibatch_count = max(sum(len(shard.inputs) for shard in shards) // ppo.minibatch, 1)
    functions = [model.create_gradient_function(weights, shard.inputs, shard.loss) for shard in shards]
    learning_rate, gradient = ppo.learning_rate.get_value(update), np.empty_like(optimiser.parameters)
    for _ in range(ppo.epochs):
        splits = [model.split_rows(shard.inputs, shard.windows, minibatch_count, rng) for shard in shards]
        for selections in zip(*splits, strict=True):
            if not (parts := [part for part in zip(functions, selections, strict=True) if len(part[1].rows)]):
                continue
            for shard in shards:
                shard.loss.reset_totals(log_std)
            row_count = sum(len(selection.rows) for selection in selections)
            if len(parts) > 1 and row_count * weight_count >= len(parts) * _MIN_CONCURRENT_MULTIPLIES:
                gradients = yield from gather(call(*part) for part in parts)
            else:
                gradients = [compute_gradient(selection) for compute_gradient, selection in parts]
            gradient[:weight_count] = functools.reduce(np.add, gradients)
            gradient[weight_count:] = sum(shard.loss.log_std_gradient for shard in shards)
            gradient /= row_count
            optimiser.apply_gradient(gradient, learning_rate, ppo.max_gradient_norm)
    means = np.sum([shard.loss.statistics for shard in shards], 0) / row_count
    return dict(zip(STATISTICS, means.tolist(), strict=True))


def fit_critic(ppo: "Ppo", state: "PpoState", batch: "RolloutBatch", key: Key) -> Job[tuple[Critic, dict[str, float]]]:
    critic, targets = state.critic, [a + shard.values for a, shard in zip(batch.advantages, batch.shards, strict=True)]
    shards = [
        _TrainingShard(shard.critic_inputs, None, create_loss("value", shard_targets[:, None], np.empty(0, np.float32)))
        for shard, shard_targets in zip(batch.shards, targets, strict=True)
    ]

    def split_matrices(values: np.ndarray) -> list[np.ndarray]:
        return [layer[:-1] for layer in split_layers(values, critic.sizes)[:-1]]

    optimiser = Optimiser(critic.weights.copy(), critic.adam, split_matrices if ppo.optimiser == "muon" else None)
    statistics = yield from _minimise_loss(
        ppo, state.updates, batch.critic, optimiser, len(critic.weights), shards, key
    )
    unexplained = _concatenate_arrays(batch.advantages).var() / (_concatenate_arrays(targets).var() + 1e-12)
    diagnostics = {"value_loss": statistics["loss"], "explained_variance": float(1 - unexplained)}
    return replace(critic, weights=copy_finite_weights(optimiser.parameters), adam=optimiser.export_adam()), diagnostics


def fit_actor(
    ppo: "Ppo", state: "PpoState", batch: "RolloutBatch", key: Key
) -> Job[tuple[Policy, Adam, dict[str, float]]]:
    policy, weight_count = state.policy, len(state.policy.weights)
    if state.updates < ppo.critic_warm_up:
        return policy, state.adam, {}
    all_advantages = _concatenate_arrays(batch.advantages)
    mean, std = all_advantages.mean(), all_advantages.std() + 1e-8
    bound_coefficient = ppo.bound_penalty if policy.head == "clipped" else 0.0
    coefficients, shards = (ppo.clip, ppo.entropy.get_value(state.updates), bound_coefficient), []
    for shard, advantages in zip(batch.shards, batch.advantages, strict=True):
        columns = shard.log_densities, (advantages - mean) / std
        loss = create_loss(policy.head, shard.draws, policy.log_std, *columns, *coefficients)
        shards.append(_TrainingShard(shard.observations, shard.windows, loss))

    def split_matrices(values: np.ndarray) -> list[np.ndarray]:
        return policy.network.split_matrices(values[:weight_count], policy.shape)[:-1]

    parameters = np.concatenate([policy.weights, policy.log_std])
    optimiser = Optimiser(parameters, state.adam, split_matrices if ppo.optimiser == "muon" else None)
    statistics = yield from _minimise_loss(ppo, state.updates, batch.actor, optimiser, weight_count, shards, key)
    learning_rate = ppo.learning_rate.get_value(state.updates)
    diagnostics = {"policy_loss": statistics.pop("loss"), **statistics, "learning_rate": learning_rate}
    weights, log_std = np.split(copy_finite_weights(optimiser.parameters), [weight_count])
    policy = replace(policy, weights=weights, log_std=log_std.clip(MIN_LOG_STD, MAX_LOG_STD))
    return policy, optimiser.export_adam(), diagnostics
