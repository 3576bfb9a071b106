"""Proximal policy optimisation (Schulman et al., 2017)."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from agents.learners.ppo.batch import build_rollout_batch, get_reward_scale
from agents.learners.ppo.update import update_state
from agents.learners.recorded_step import CriticEstimates
from agents.learners.reinforcement import RlLearner
from agents.learners.shaping import Shaping
from agents.networks.critic import Critic
from agents.networks.layers import Activation
from agents.networks.mlp import Mlp
from agents.networks.network import Network
from agents.networks.normaliser import Moments
from agents.optimisation import Adam, CoefficientSchedule, Schedule
from agents.policy import Policy
from agents.rollouts.jobs import Job, call
from agents.rollouts.segments import OpenEpisodes
from agents.rollouts.transitions import Transitions
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.settings import Count, Fraction, NonNegative, Positive
from environments.core.stored import stored_as
from environments.genome import Genome


@stored_as("PpoState")
class PpoState:
    policy: Policy
    adam: Adam
    critic: Critic
    returns: Moments | None
    """Of discounted returns. Rewards are divided by their standard deviation."""
    updates: int
    episode_length: float
    open_episodes: tuple[OpenEpisodes, ...] = ()
    """Of each shard, with `lanes`."""
    diagnostics: dict[str, float] = field(default_factory=dict)


class Ppo(RlLearner):
    name: str = "ppo"
    network: Network = Mlp(hidden=(64, 64), head="clipped")
    steps: int = Field(16384, ge=1, le=10**7)
    epochs: int = Field(4, ge=1, le=1000)
    minibatch: Count = 512
    sequence_length: Count = 64
    """For a recurrent network: the most steps that gradients flow through (truncated backpropagation)."""
    learning_rate: Schedule = Schedule(start=1e-3)
    optimiser: Literal["adam", "muon"] = "adam"
    """`muon` orthogonalises the steps of all layers but the last."""
    trace_decay: Fraction = 0.95
    """GAE lambda (`gae_lambda`)."""
    clip: Positive = 0.2
    entropy: CoefficientSchedule = CoefficientSchedule(start=0)
    """The entropy coefficient."""
    bound_penalty: NonNegative = 0.0
    """With the `clipped` head, the coefficient of a quadratic penalty on means beyond the action range. A mean far
    beyond it gives the same action for any noise, and so stops learning."""
    renormalise_at: tuple[Count, ...] = ()
    """After these updates, the observation normaliser is fitted to the batch. Otherwise it stays as it was fitted to
    the untrained policy's observations."""
    max_gradient_norm: Positive = 0.5
    critic_activation: Activation = "tanh"
    critic_warm_up: int = Field(2, ge=0)
    """Updates in which only the critic learns, so that a fresh one does not degrade an adopted actor."""
    fall_penalty_ramp: tuple[int, int] | None = None
    """Between these updates, `shaping.fall_penalty` rises to `final_fall_penalty`. A low one aids exploration."""
    final_fall_penalty: Positive = 1.0
    """Above 1, it makes up for the discount, which hides most of the return that a fall forfeits."""
    effort_penalty_ramp: tuple[int, int] | None = None
    """Between these updates, `shaping.effort_penalty` rises to `final_effort_penalty`."""
    final_effort_penalty: Positive = 1.0
    """Above 1, it makes up for the discount, which rewards speed where the return does not."""
    device: Literal["cpu", "cuda"] = "cpu"
    """With `cuda`, the `train` stage collects and learns on a GPU, whatever the engine. See docs/clusters.md."""

    @model_validator(mode="after")
    def _check_ramp_order(self) -> Self:
        for name, (ramp, _) in self._get_ramps().items():
            if ramp and not 0 <= ramp[0] < ramp[1]:
                raise ValueError(f"{name}_ramp is [first update, a later update]")
        return self

    def _get_ramps(self) -> dict[str, tuple[tuple[int, int] | None, float]]:
        """Return the ramp and the final value of each setting of `shaping` that may have one."""
        return {
            "fall_penalty": (self.fall_penalty_ramp, self.final_fall_penalty),
            "effort_penalty": (self.effort_penalty_ramp, self.final_effort_penalty),
        }

    def get_shaping(self, update: int) -> Shaping:
        changes = {
            name: float(np.interp(update, ramp, (getattr(self.shaping, name), final_value)))
            for name, (ramp, final_value) in self._get_ramps().items()
            if ramp
        }
        return self.shaping.replace(**changes) if changes else self.shaping

    def init(self, policy: Policy, key: Key) -> PpoState:
        input_count = len(policy.mean) + policy.network.get_state_size()
        critic = Critic.create((input_count, *self.critic_hidden, 1), self.critic_activation, 1, key.child("critic"))
        return PpoState(policy, Adam.create(len(policy.weights) + len(policy.log_std)), critic, None, 0, 0.0)

    def adopt(self, state: PpoState, policy: Policy, key: Key) -> PpoState:
        """Keep the reward scale, and the critic unless it reads a recurrent state, which is the old policy's own."""
        adopted = replace(self.init(policy, key), returns=state.returns)
        if not state.updates or policy.network.get_state_size() or state.policy.network.get_state_size():
            return adopted
        return replace(adopted, critic=state.critic.renormalise(state.policy.normaliser, policy.normaliser))

    def with_policy(self, state: PpoState, policy: Policy) -> PpoState:
        if state.critic.adam.count and not all(map(np.array_equal, state.policy.normaliser, policy.normaliser)):
            state = replace(state, critic=state.critic.renormalise(state.policy.normaliser, policy.normaliser))
        return replace(state, policy=policy)

    def has_state_critic(self) -> bool:
        return True

    def get_lane_count(self, genome: Genome) -> int:
        if self.device == "cpu" or self.shaping.delayed:
            return super().get_lane_count(genome)
        return min(self.lanes or 0, self.steps)

    def check_training(self, genome: Genome, updates: int, env_steps: int) -> None:
        if self.device == "cpu":
            return
        if "cuda" not in genome.get_domain().get_engines(genome) or type(self.network) is not Mlp:
            raise ValueError("learner.device: cuda needs the walker, and network.name: mlp")
        if not (lane_count := self.get_lane_count(genome)):
            raise ValueError("learner.device: cuda needs learner.lanes, and no shaping.delayed")
        if not self.is_self_contained(genome, updates, env_steps):
            horizon = self.get_horizon(genome)
            raise ValueError(
                f"with learner.device: cuda, lanes restart in each iteration, so {lane_count} lanes of {horizon} steps "
                f"need updates of at least {math.ceil(lane_count * horizon / self.steps)}, got {updates}"
            )

    def check_device(self) -> None:
        if self.device == "cuda":
            from agents.learners.ppo.cuda_training import check_gpu

            check_gpu()

    def train(
        self, state: PpoState, genomes: Sequence[Genome], key: Key, updates: int, env_steps: int = 0
    ) -> Job[PpoState]:
        """A call too short for whole episodes, such as a transfer's fine-tuning, runs on the processor."""
        if self.device == "cpu":
            return super().train(state, genomes, key, updates, env_steps)
        if not self.is_self_contained(genomes[0], updates, env_steps):
            return self.replace(device="cpu").train(state, genomes, key, updates, env_steps)
        from agents.learners.ppo.cuda_training import train_on_gpu

        job: Job[Any] = call(train_on_gpu, self, state, genomes, key, updates, env_steps)
        return job

    def learn(self, state: PpoState, experience: Sequence[Transitions], key: Key) -> Job[PpoState]:
        if self.device == "cuda":
            raise UserError("learner.device: cuda needs a plain ppo learner and the 'train' stage. Use device: cpu.")
        return update_state(self, state, experience, key)

    def estimate_advantages(self, state: PpoState, experience: Sequence[Transitions]) -> Job[list[CriticEstimates]]:
        batch = yield from build_rollout_batch(self, state, experience)
        estimates: list[CriticEstimates] = []
        for part, shard, advantages in zip(experience, batch.shards, batch.advantages, strict=True):
            boundaries = part.first_rows[1:]
            columns = np.split(shard.values, boundaries), np.split(advantages, boundaries)
            estimates += map(CriticEstimates, *columns, itertools.repeat(get_reward_scale(batch.returns)))
        return estimates
