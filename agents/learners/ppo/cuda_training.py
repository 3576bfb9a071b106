"""PPO on a GPU. Transitions stay there; only weights and gradients cross to the optimiser on the processor."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from agents.learners.learner import repeat_updates
from agents.learners.ppo.batch import RolloutBatch, Shard, get_reward_scale
from agents.learners.ppo.cuda_model import CudaModel, compute_cuda_log_densities
from agents.learners.ppo.update import fit_networks
from agents.networks.mlp import Mlp
from agents.networks.normaliser import Moments
from agents.rollouts.device_lanes import DeviceLanes, DeviceSegment
from agents.rollouts.jobs import CallResult, Job, call
from agents.rollouts.registry import get_process_gpu, load_device_lanes_type
from agents.rollouts.requests import Episodes
from environments.core.endings import FAILED, FINISHED, RUNNING, UNSTABLE
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.genome import Genome

if TYPE_CHECKING:
    from agents.learners.ppo.learner import Ppo, PpoState

START_COUNT = 1024
"""The number of distinct starts in one call, each with its own course unless the terrain is seeded."""


def check_gpu() -> None:
    """Raise a `UserError` unless both Numba and torch can use a GPU."""
    get_process_gpu()
    if not torch.cuda.is_available():
        raise UserError(f"learner.device: cuda needs a build of torch with CUDA, got {torch.__version__}.")


def train_on_gpu(
    ppo: "Ppo", state: "PpoState", genomes: Sequence[Genome], key: Key, updates: int, env_steps: int
) -> Job["PpoState"]:
    """Implement `Learner.train`. All lanes start new episodes, and none carries on into the next call."""
    check_gpu()
    state = ppo.release_episodes((yield from ppo.prepare_state(state, genomes[0], key)))
    lane_count = ppo.get_lane_count(genomes[0])
    options = {"sample": True, "record": "transitions", **ppo.shaping.get_episode_limits()}
    seeds = key.child("starts").seeds(len(genomes) * math.ceil(START_COUNT / len(genomes))).reshape(len(genomes), -1)
    requests = [Episodes(genome, state.policy, row, **options) for genome, row in zip(genomes, seeds, strict=True)]
    lanes_type = load_device_lanes_type(genomes[0], state.policy)
    lanes = lanes_type(requests, lane_count, math.ceil(ppo.steps / lane_count), key.child("lanes"))
    builder = BatchBuilder(ppo, genomes)

    def run_update(state: "PpoState", update_key: Key) -> Job["PpoState"]:
        segment: DeviceSegment = yield from call(_play_segment, lanes, state)
        if not (batch := builder.build_batch(state, segment)):
            return state
        state = replace(state, episode_length=builder.mean_trajectory_length)
        state = yield from fit_networks(ppo, state, batch, update_key, concurrently=False)
        if state.updates in ppo.renormalise_at:
            observations = segment.observations[segment.endings == RUNNING].cpu().numpy()
            return ppo.with_policy(state, ppo.shaping.refit_normaliser(state.policy, observations, genomes[0]))
        return state

    return (yield from repeat_updates(run_update, state, key, updates, env_steps))


def _play_segment(lanes: DeviceLanes, state: "PpoState") -> Any:
    segment = lanes.play_segment(state.policy)
    counts = torch.stack([(segment.endings[:-1] == RUNNING).sum(), (segment.endings[1:] >= UNSTABLE).sum()])
    return CallResult(segment, *counts.tolist())


def _accumulate_backwards(values: Tensor, decays: Tensor) -> Tensor:
    """Replace the (steps, lanes) `values` with their discounted sums. A decay of 0 ends a trajectory."""
    rows, decay_rows = values.unbind(), decays.unbind()
    for step in reversed(range(len(rows) - 1)):
        rows[step].addcmul_(decay_rows[step], rows[step + 1])
    return values


class BatchBuilder:
    """`build_rollout_batch` for consecutive `DeviceSegment`s. It leaves out a step that ends in a fault."""

    mean_trajectory_length: float
    """Of the last batch."""

    def __init__(self, ppo: "Ppo", genomes: Sequence[Genome]) -> None:
        self._ppo, self._genomes = ppo, genomes
        self._last_log_densities: Tensor | None = None

    def build_batch(self, state: "PpoState", segment: DeviceSegment) -> RolloutBatch | None:
        """Return None if `segment` has no step to learn from."""
        ppo, policy, endings, device = self._ppo, state.policy, segment.endings, segment.endings.device
        assert isinstance(policy.network, Mlp)
        actor = CudaModel(*policy.network.get_perceptron_sizes(policy.shape), policy.network.activation)
        critic = CudaModel(state.critic.sizes, state.critic.activation)
        mean, std = (torch.tensor(each, device=device) for each in policy.normaliser)
        inputs, draws = ((segment.observations - mean) / std).flatten(0, 1), segment.draws.flatten(0, 1).contiguous()
        values = critic.compute_outputs(state.critic.weights, inputs, None).view(endings.shape)
        outputs = actor.compute_outputs(policy.weights, inputs, None)
        log_densities = compute_cuda_log_densities(policy, draws, outputs).view(endings.shape)
        if self._last_log_densities is not None:  # The previous policy chose the actions of the first row.
            log_densities[0] = self._last_log_densities
        self._last_log_densities = log_densities[-1]

        is_step = (endings[:-1] == RUNNING) & (endings[1:] < UNSTABLE)
        if not len(rows := is_step.ravel().nonzero().ravel()):
            return None
        shaping = ppo.get_shaping(state.updates)
        weights = np.array([shaping.get_feature_weights(genome) for genome in self._genomes], np.float32)
        rewards = (segment.features[1:] * torch.tensor(weights, device=device)[segment.request_indices[1:]]).sum(-1)
        rewards, discounts = rewards.where(is_step, 0), ppo.discount * is_step.float()
        sums = _accumulate_backwards(rewards.clone(), discounts).ravel()[rows].double()
        trajectory_count = is_step[0].sum() + (is_step[1:] & ~is_step[:-1]).sum()
        total, squares, count = torch.stack([sums.sum(), sums.square().sum(), trajectory_count]).cpu().numpy()
        self.mean_trajectory_length, returns = float(len(rows) / count), Moments(float(len(rows)), total, squares)
        returns = state.returns + returns if state.returns else returns

        next_values = values[1:].where((endings[1:] != FAILED) & (endings[1:] != FINISHED), 0)
        errors = (rewards / get_reward_scale(returns) + ppo.discount * next_values - values[:-1]).where(is_step, 0)
        advantages: Any = _accumulate_backwards(errors, ppo.trace_decay * discounts).ravel()[rows]
        columns: list[Any] = [each[rows] for each in (inputs, draws, log_densities.ravel(), values.ravel())]
        shard = Shard(columns[0], columns[0], columns[1], columns[2], None, columns[3])
        return RolloutBatch([shard], [advantages], returns, actor, critic)
