"""Zeroth-order actor-critic (Lei et al., 2022): ES whose fitness is a critic's advantage over a few steps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from agents.learners.es.perturbations import Perturbations
from agents.learners.learner import Learner
from agents.learners.ppo.batch import build_rollout_batch
from agents.learners.ppo.learner import Ppo, PpoState
from agents.learners.ppo.update import fit_critic
from agents.networks.layers import Hidden
from agents.networks.network import Network
from agents.optimisation import Adam, Schedule
from agents.policy import Policy
from agents.rollouts.jobs import Job, call, play_rollouts
from agents.rollouts.transitions import Transitions
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.settings import Fraction, Positive
from environments.genome import Genome


class Zoac(Learner):
    """Episodes carry on between updates, and their weights are perturbed anew in each."""

    name: str = "zoac"
    directions: int = Field(16, ge=1, le=512)
    """Antithetic pairs of perturbations in each update."""
    lanes: int = Field(8, ge=1, le=256)
    """Parallel environments for each perturbation."""
    segment_steps: int = Field(16, ge=1, le=10_000)
    """The steps for which a lane keeps one perturbation."""
    sigma: Schedule = Schedule(start=0.1)
    learning_rate: Schedule = Schedule(start=0.005, decay=0.999, end=0.002)
    discount: Fraction = 0.98
    trace_decay: Fraction = 0.95
    """GAE lambda."""
    critic_hidden: Hidden = (64, 64)
    critic_learning_rate: Positive = 2e-3

    def build_critic_learner(self) -> Ppo:
        """Return a PPO that has a shard for each perturbation. Only its critic learns."""
        shard_count = 2 * self.directions
        step_count = shard_count * self.lanes * self.segment_steps
        return Ppo(
            **{name: getattr(self, name) for name in ("shaping", "discount", "trace_decay", "critic_hidden")},
            shards=shard_count,
            lanes=shard_count * self.lanes,
            steps=step_count,
            minibatch=max(step_count // 8, 1),
            epochs=1,
            learning_rate=Schedule(start=self.critic_learning_rate),
        )

    def init(self, policy: Policy, key: Key) -> PpoState:
        return replace(self.build_critic_learner().init(policy, key), adam=Adam.create(len(policy.weights)))

    def adopt(self, state: PpoState, policy: Policy, key: Key) -> PpoState:
        return replace(self.build_critic_learner().adopt(state, policy, key), adam=Adam.create(len(policy.weights)))

    def release_episodes(self, state: PpoState) -> PpoState:
        return replace(state, open_episodes=())

    def get_diagnostics(self, state: PpoState) -> dict[str, float]:
        return state.diagnostics

    def check_network(self, network: Network) -> None:
        if network.drives_any_body or not network.is_differentiable:
            raise UserError(f"'{self.name}' cannot train a '{network.name}' network. Use es, or network.name: mlp.")

    def check(self, genome: Genome) -> None:
        super().check(genome)
        if self.shaping.delayed:
            raise ValueError(f"'{self.name}' learns from parts of episodes, so shaping.delayed must be false")

    def step(self, state: PpoState, genomes: Sequence[Genome], key: Key) -> Job[PpoState]:
        ppo = self.build_critic_learner()
        state = yield from ppo.prepare_state(state, genomes[0], key)
        perturbations = Perturbations(state.policy, self.sigma.get_value(state.updates), self.directions, key)
        rollouts = ppo.create_rollouts(state, genomes, ppo.shards * self.lanes, key)
        segments = yield from play_rollouts(
            replace(rollout, policy=policy, sample=False)
            for rollout, policy in zip(rollouts, perturbations.build_policies(), strict=True)
        )
        parts = [segment.transitions.drop_faults() for segment in segments]
        state = replace(state, open_episodes=(), episode_length=float(self.segment_steps))
        if any(len(part.lengths) for part in parts):
            state = yield from _update_state(self, state, perturbations, parts, key.child("learn"))
        return replace(state, open_episodes=tuple(segment.open_episodes for segment in segments))


def _update_state(
    zoac: Zoac, state: PpoState, perturbations: Perturbations, parts: list[Transitions], key: Key
) -> Job[PpoState]:
    """`parts` has the transitions of each perturbation. A trajectory counts by the advantage of its first step."""
    ppo, merged = zoac.build_critic_learner(), Transitions.concatenate(parts)
    batch = yield from build_rollout_batch(ppo, state, [merged])
    fit: Job[Any] = call(fit_critic, ppo, state, batch, key)
    critic, diagnostics = yield from fit
    advantages = batch.advantages[0][merged.first_rows]
    owners = np.arange(len(parts)).repeat([len(part.lengths) for part in parts])
    utilities = np.bincount(owners, (advantages - advantages.mean()) / (advantages.std() + 1e-8), len(parts))
    adam, step = state.adam.step(perturbations.estimate_gradient(utilities))
    policy = state.policy.with_weights(state.policy.weights + zoac.learning_rate.get_value(state.updates) * step)
    learned: dict[str, Any] = {
        "policy": policy,
        "adam": adam,
        "critic": critic,
        "returns": batch.returns,
        "diagnostics": diagnostics,
    }
    return replace(state, **learned, updates=state.updates + 1)
