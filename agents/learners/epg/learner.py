"""EPG's inner loop (Houthooft et al., 2018): gradient descent on an evolved loss, optionally guided by PPO's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from agents.learners.learner import Learner
from agents.learners.shaping import Shaping
from agents.networks.critic import Critic
from agents.networks.distributions import MAX_LOG_STD, MIN_LOG_STD
from agents.networks.mlp import Mlp
from agents.networks.network import Network
from agents.optimisation import Adam
from agents.policy import Policy
from agents.rollouts.jobs import Job, call, play_all
from agents.rollouts.requests import Episodes
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.settings import Count, Fraction, Positive
from environments.core.stored import stored_as
from environments.evolved_loss import MEMORY_SIZE, EvolvedLoss
from environments.genome import Genome


@stored_as("Lifetimes")
class Lifetimes:
    """A batch of agents that train in parallel, one per row. A learner's state has one row."""

    template: Policy
    learned: np.ndarray
    """The trainable parameters: the policy's weights, its log_std, and the loss network's memory."""
    adam: Adam
    critic: Critic
    history: np.ndarray
    """The latest transitions, oldest first: normalised observation, unbounded action, reward, and terminal flag."""

    def get_policies(self) -> list[Policy]:
        weights, log_stds, _ = np.split(
            self.learned, np.cumsum([len(self.template.weights), len(self.template.log_std)]), 1
        )
        log_stds = log_stds.clip(MIN_LOG_STD, MAX_LOG_STD)
        return [
            replace(self.template, weights=row, log_std=log_std) for row, log_std in zip(weights, log_stds, strict=True)
        ]

    def replace_template(self, template: Policy) -> Self:
        """Return a copy whose history and critics are expressed in the normaliser of `template`."""
        if not self.history.any():
            return replace(self, template=template)
        history, size = self.history.copy(), len(template.mean)
        raw_observations = history[:, :, :size] * self.template.std + self.template.mean
        is_filled = history.any(2, keepdims=True)  # The other rows are padding.
        history[:, :, :size] = is_filled * (raw_observations - template.mean) / template.std
        critic = (
            self.critic.renormalise(self.template.normaliser, template.normaliser)
            if self.critic.adam.count
            else self.critic
        )
        return replace(self, template=template, history=history, critic=critic)


class Epg(Learner):
    """Each step is one short episode and one epoch over it. The loss is the genome's objective."""

    name: str = "epg"
    network: Network = Mlp(hidden=(64, 64), head="clipped")
    shaping: Shaping = Shaping(normalise=False)
    """`normalise` is off: the loss reads the policy's inputs, so it must have been evolved with the same setting."""
    guide: Fraction = 0.0
    """The weight of PPO's loss in the mixture with the evolved loss."""
    history: int = Field(512, ge=32, le=16_384)
    """Transitions in the loss network's input buffer."""
    episode_steps: Count = 64
    minibatch: Count = 32
    learning_rate: Positive = 1e-3
    reward_scale: Positive = 1.0

    @model_validator(mode="after")
    def _check_episode_steps(self) -> Self:
        if self.episode_steps > self.history:
            raise ValueError(f"episode_steps ({self.episode_steps}) must be <= history ({self.history})")
        return self

    def init(self, policy: Policy, key: Key) -> Lifetimes:
        return self.init_batch([policy], key)

    def init_batch(self, policies: Sequence[Policy], key: Key) -> Lifetimes:
        """Return a batch with one lifetime for each of `policies`, which share an architecture and a normaliser."""
        first = policies[0]
        self.check_network(first.network)
        assert isinstance(first.network, Mlp)
        learned = np.array(
            [np.concatenate([p.weights, p.log_std, np.zeros(MEMORY_SIZE)]) for p in policies], np.float32
        )
        critic = Critic.create((len(first.mean), *first.network.hidden, 1), "tanh", len(policies), key.child("critic"))
        history = np.zeros((len(policies), self.history, len(first.mean) + len(first.log_std) + 2), np.float32)
        return Lifetimes(first, learned, Adam.create(learned.size), critic, history)

    def adopt(self, state: Lifetimes, policy: Policy, key: Key) -> Lifetimes:
        """Keep the critic, the history and the loss's memory, and the optimiser if `policy` can continue with it."""
        learned = np.concatenate([policy.weights, policy.log_std, state.learned[0, -MEMORY_SIZE:]])[None]
        needs_calibration = self.shaping.normalise and not policy.is_normalised
        keeps_adam = policy.has_same_structure(state.template) and not needs_calibration
        adam = state.adam if keeps_adam else Adam.create(learned.size)
        return replace(state.replace_template(policy), learned=learned, adam=adam)

    def policy(self, state: Lifetimes) -> Policy:
        return state.get_policies()[0]

    def step(self, state: Lifetimes, genomes: Sequence[Genome], key: Key) -> Job[Lifetimes]:
        genome = genomes[key.value % len(genomes)]
        assert isinstance(genome.objective, EvolvedLoss)
        return self.step_batch(state, [genome], genome.objective.get_vector()[None], key.seeds(1), self.guide, key)

    def step_batch(
        self,
        lifetimes: Lifetimes,
        tasks: Sequence[Genome],
        losses: np.ndarray,
        seeds: np.ndarray,
        guide: float,
        key: Key,
    ) -> Job[Lifetimes]:
        """Run one episode and one update for each lifetime, on its own task and with its own loss."""
        from agents.learners.epg.update import update_lifetimes

        if not lifetimes.adam.count:
            lifetimes = yield from self._calibrate_normaliser(lifetimes, tasks[0], key.child("calibrate"))
        options = {
            "horizon": min(self.episode_steps, self.shaping.horizon or self.episode_steps),
            "patience": self.shaping.patience,
            "sample": True,
            "record": "transitions",
        }
        requests = zip(tasks, lifetimes.get_policies(), seeds[:, None], strict=True)
        results = yield from play_all(Episodes(*request, **options) for request in requests)  # type: ignore[arg-type]
        history, lengths = lifetimes.history.copy(), [0] * len(tasks)
        for i, (task, outcomes) in enumerate(zip(tasks, results, strict=True)):
            for trajectory in outcomes.recordings:
                lengths[i] = len(trajectory.actions)
                observations = (trajectory.observations[:-1] - lifetimes.template.mean) / lifetimes.template.std
                terminal = (np.arange(lengths[i]) == lengths[i] - 1) * trajectory.terminal
                rows = np.column_stack(
                    [
                        observations,
                        trajectory.draws,
                        self.reward_scale * self.shaping.compute_rewards(trajectory, task),
                        terminal,
                    ]
                )
                history[i] = np.vstack([history[i, lengths[i] :], rows])
        if not any(lengths):
            return lifetimes
        lifetimes = replace(lifetimes, history=history)
        return (yield from call(update_lifetimes, self, lifetimes, losses, tasks[0].objective, lengths, guide, key))

    def _calibrate_normaliser(self, lifetimes: Lifetimes, task: Genome, key: Key) -> Job[Lifetimes]:
        """Fit the shared normaliser to the first lifetime's observations, if `shaping.normalise` is set."""
        policies = lifetimes.get_policies()
        template = yield from self.shaping.calibrate_normaliser(policies[0], task, key)
        learned = lifetimes.learned.copy()
        if not np.array_equal(template.weights, policies[0].weights):  # Calibration preserved actions, not weights.
            for row, policy in zip(learned, policies, strict=True):
                row[: len(policy.weights)] = policy.with_normaliser(template.mean, template.std).weights
        return replace(lifetimes.replace_template(template), learned=learned)

    def check_network(self, network: Network) -> None:
        if not isinstance(network, Mlp) or network.drives_any_body:
            raise UserError(f"'{self.name}' needs network.name 'mlp', got '{network.name}'. Use ppo or es.")

    def check(self, genome: Genome) -> None:
        loss, layout = genome.objective, genome.layout()
        expected_objective = f"{{name: loss, observations: {len(layout.observations)}, actions: {len(layout.actions)}}}"
        if layout.discrete or genome.can_change_layout():
            raise ValueError("'epg' needs continuous actions and one fixed body. Use ppo or es.")
        if not isinstance(loss, EvolvedLoss) or (loss.observations, loss.actions) != tuple(map(len, layout[:2])):
            raise ValueError(
                f"'epg' needs an evolved loss of the environment's size. Set genome.objective to {expected_objective}."
            )
