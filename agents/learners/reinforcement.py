"""What RL learners share: collect experience with noisy actions, as whole episodes or as segments, then learn."""

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from agents.learners.experience import Experience
from agents.learners.learner import Learner
from agents.learners.recorded_step import CriticEstimates, RecordedStep, build_episode_records
from agents.networks.layers import Hidden
from agents.networks.mlp import Mlp
from agents.networks.network import Network
from agents.policy import Policy
from agents.rollouts.jobs import Job, play_all, play_rollouts
from agents.rollouts.requests import Episodes
from agents.rollouts.segments import Rollout, Segment
from agents.rollouts.transitions import Transitions
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.settings import Fraction
from environments.genome import Genome

_MAX_EPISODES = 1024


class RlLearner(Learner):
    """The base of PPO, TD3 and SAC."""

    # Its state has `policy`, `open_episodes`, `diagnostics` and `episode_length`, which is 0 before the first update.
    network: Network = Mlp(hidden=(64, 64))
    critic_hidden: Hidden = (64, 64)
    discount: Fraction = 0.99
    steps: int = Field(ge=1, le=10**7)
    """Rollout length per update: the number of environment steps to aim for."""
    lanes: int | None = Field(None, ge=1, le=16_384)
    """The number of parallel environments, which carry on between updates. At most `steps` are used, and in each
    shard at most the domain's `max_lanes`. With null, `shaping.delayed` or a `body` network, episodes are whole."""
    shards: int = Field(2, ge=1, le=1024)
    """An update's lanes or episodes are divided into this many parts, on which as many threads can work."""

    def get_exploration_options(self) -> dict[str, Any]:
        """Return the `sample` and `jitter` of its requests."""
        return {"sample": True}

    def learn(self, state: Any, experience: Sequence[Transitions], key: Key) -> Job[Any]:
        """Return the state after learning from `experience`, which has one or more shards, none of them empty."""
        raise NotImplementedError

    def check_network(self, network: Network) -> None:
        if not network.is_differentiable:
            raise UserError(f"'{self.name}' needs gradients, which a '{network.name}' network lacks. Use qt-opt or es.")

    def has_state_critic(self) -> bool:
        return False

    def estimate_advantages(self, state: Any, experience: Sequence[Transitions]) -> Job[list[CriticEstimates]]:
        """Return the critic's values and the advantages of each trajectory, if `has_state_critic`."""
        raise NotImplementedError

    def with_policy(self, state: Any, policy: Policy) -> Any:
        """Return `state` with an actor of the same shape."""
        return replace(state, policy=policy)

    def get_lane_count(self, genome: Genome) -> int:
        max_lanes = min(self.steps, self.shards * genome.get_domain().max_lanes)
        return 0 if self.shaping.delayed else min(self.lanes or 0, max_lanes)

    def is_self_contained(self, genome: Genome, updates: int, env_steps: int) -> bool:
        """Lanes need not carry on between calls of `train` if each plays the longest possible episode in one call."""
        return 0 < self.get_lane_count(genome) * self.get_horizon(genome) <= max(updates * self.steps, env_steps)

    def release_episodes(self, state: Any) -> Any:
        return replace(state, open_episodes=())

    def get_diagnostics(self, state: Any) -> dict[str, float]:
        return state.diagnostics

    def step(self, state: Any, genomes: Sequence[Genome], key: Key) -> Job[Any]:
        state = yield from self.prepare_state(state, genomes[0], key)
        state, experience, _ = yield from self._collect_batch(state, genomes, key, fill_batch=True)
        return (yield from self.run_update(state, experience, key.child("learn")))

    def step_with_records(
        self,
        state: Any,
        genomes: Sequence[Genome],
        key: Key,
        *,
        learn: bool = True,
        fill_batch: bool = False,
        include_estimates: bool = False,
    ) -> Job[RecordedStep]:
        """Implement `RecordingLearner`."""
        new_state = yield from self.prepare_state(state, genomes[0], key)
        new_state, experience, segments = yield from self._collect_batch(new_state, genomes, key, fill_batch)
        estimates = None
        if experience and include_estimates and self.has_state_critic():
            estimates = yield from self.estimate_advantages(new_state, experience)
        records = build_episode_records(genomes, experience, segments, self.shaping, estimates)
        if learn:  # With a full batch, it draws what `step` draws.
            state = yield from self.run_update(new_state, experience, key.child("learn") if fill_batch else key)
        return records._replace(state=state)

    def _collect_batch(
        self, state: Any, genomes: Sequence[Genome], key: Key, fill_batch: bool
    ) -> Job[tuple[Any, list[Transitions], list[Segment]]]:
        """Return `state` with its new open episodes, the shards without faults, and the segments if lanes played."""
        if fill_batch and not state.policy.network.drives_any_body and (lane_count := self.get_lane_count(genomes[0])):
            segments = yield from play_rollouts(self.create_rollouts(state, genomes, lane_count, key))
            shards = [part for segment in segments if len((part := segment.transitions.drop_faults()).lengths)]
            return replace(state, open_episodes=tuple(segment.open_episodes for segment in segments)), shards, segments
        episodes = yield from self.collect_episodes(
            state, self.repeat_genomes(state, genomes) if fill_batch else genomes, key
        )
        return self.release_episodes(state), self.split_shards(state, episodes), []

    def split_shards(self, state: Any, episodes: Experience) -> list[Transitions]:
        """Divide whole `episodes` into at most `shards` parts of about equal step counts."""
        stops = np.cumsum([len(trajectory.actions) for trajectory, _ in episodes])
        indices = ((stops - 1) * self.shards // stops[-1]).tolist() if episodes else []
        groups = itertools.groupby(zip(indices, episodes, strict=True), operator.itemgetter(0))
        first_state = state.policy.network.init_state()
        return [Transitions.from_trajectories([entry for _, entry in group], first_state) for _, group in groups]

    def run_update(self, state: Any, experience: Sequence[Transitions], key: Key) -> Job[Any]:
        if not experience:
            return state
        policy, open_episodes = state.policy, state.open_episodes
        if experience[0].genomes[0].get_observation_scale() is None:
            policy = self.shaping.calibrate_constant_channels(policy, experience)
        episode_length = float(np.concatenate([part.lengths for part in experience]).mean())
        state = replace(state, policy=policy, episode_length=episode_length, open_episodes=())  # Those need not travel.
        return replace((yield from self.learn(state, experience, key)), open_episodes=open_episodes)

    def prepare_state(self, state: Any, genome: Genome, key: Key) -> Job[Any]:
        """Before the first update, fit the normaliser."""
        if state.episode_length:
            return state
        policy = yield from self.shaping.calibrate_normaliser(state.policy, genome, key.child("calibrate"))
        return self.with_policy(state, policy)

    def get_batch_size(self, state: Any, genome: Genome) -> int:
        """Return how many episodes are expected to give `steps` steps."""
        return min(math.ceil(self.steps / (state.episode_length or self.get_horizon(genome))), _MAX_EPISODES)

    def get_horizon(self, genome: Genome) -> int:
        return min(self.shaping.horizon or genome.horizon, genome.horizon)

    def repeat_genomes(self, state: Any, genomes: Sequence[Genome]) -> list[Genome]:
        """Return the genome of each episode of a full batch."""
        episode_count = max(self.get_batch_size(state, genomes[0]), len(genomes))
        return [genomes[index % len(genomes)] for index in range(episode_count)]

    def collect_episodes(self, state: Any, genomes: Sequence[Genome], key: Key) -> Job[Experience]:
        """Play one episode on each of `genomes`. One that ends in a fault is left out."""
        seeds: dict[int, list[int]] = {}
        for genome, seed in zip(genomes, key.seeds(len(genomes)).tolist(), strict=True):
            seeds.setdefault(id(genome), []).append(seed)
        distinct = list({id(genome): genome for genome in genomes}.values())
        options = {"record": "transitions", **self.get_exploration_options(), **self.shaping.get_episode_limits()}
        results = yield from play_all(
            Episodes(genome, state.policy, np.array(seeds[id(genome)]), **options) for genome in distinct
        )
        return [
            (trajectory, genome)
            for genome, outcomes in zip(distinct, results, strict=True)
            for trajectory in outcomes.recordings
        ]

    def create_rollouts(self, state: Any, genomes: Sequence[Genome], lane_count: int, key: Key) -> list[Rollout]:
        """Each shard starts at its own offset in `genomes`. Lanes restart if their number has changed."""
        lane_counts = [len(lanes) for lanes in np.array_split(range(lane_count), min(self.shards, lane_count))]
        carries_on = [len(episodes.seeds) for episodes in state.open_episodes] == lane_counts
        options = {"sample": False, **self.get_exploration_options(), **self.shaping.get_episode_limits()}
        rollouts, step_count = [], math.ceil(self.steps / lane_count)
        for shard, count in enumerate(lane_counts):
            offset = shard * len(genomes) // len(lane_counts)
            schedule = [*genomes[offset:], *genomes[:offset]]
            open_episodes = state.open_episodes[shard] if carries_on else None
            shard_key = key.child("shard", shard)
            rollouts.append(Rollout(schedule, state.policy, step_count, count, shard_key, open_episodes, **options))
        return rollouts
