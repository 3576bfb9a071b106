"""EPG's outer loop (Houthooft et al., 2018): ES on a loss, scored by how well short lifetimes learn with it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field

from agents.learners.epg.learner import Epg
from agents.optimisation import Adam, Schedule, compute_centred_ranks, compute_weighted_sum
from agents.policy import Policy
from agents.rollouts.jobs import Job, call, gather, play_all
from agents.rollouts.requests import Episodes
from environments.core.keys import Key
from environments.core.settings import Count, NonNegative, Positive, Steps
from environments.core.stored import stored_as
from environments.evolved_loss import EvolvedLoss
from environments.genome import Genome
from poet.stages.capabilities import RETIRES_PAIRS, TRAINS_FIRST_AGENT, Capability
from poet.stages.populate import create_agent
from poet.stages.stage import Stage
from poet.state.rounding import round_score
from poet.state.world import Pair, World

if TYPE_CHECKING:
    from poet.config.schema import Config


@stored_as("LossSearch")
class LossSearch:
    """The ES state. `loss` and `adam` are None before the first update."""

    loss: EvolvedLoss | None = None
    adam: Adam | None = None
    guide: float = 1.0
    """PPO's weight in the loss in the latest update."""


def run_lifetimes(
    epg: Epg,
    tasks: Sequence[Genome],
    losses: np.ndarray,
    lifetime_keys: list[Key],
    rounds: int,
    episodes: int,
    guide: float,
    key: Key,
) -> Job[tuple[np.ndarray, Policy]]:
    """Train a new agent for each task and loss, as one batch. Return their true returns and first policy."""
    lifetimes = epg.init_batch(
        [
            epg.create_policy(task.layout(), lifetime_key)
            for task, lifetime_key in zip(tasks, lifetime_keys, strict=True)
        ],
        key,
    )
    seeds = np.array([lifetime_key.seeds(rounds + episodes) for lifetime_key in lifetime_keys])
    for round_index in range(rounds):
        lifetimes = yield from epg.step_batch(
            lifetimes, tasks, losses, seeds[:, round_index], guide, key.child(round_index)
        )
    policies = lifetimes.get_policies()
    requests = zip(tasks, policies, seeds[:, rounds:], strict=True)
    results = yield from play_all(
        Episodes(task, policy, episode_seeds, sample=True) for task, policy, episode_seeds in requests
    )
    return np.array([outcomes.returns.mean() for outcomes in results]), policies[0]


class EvolveLoss(Stage):
    """Tasks are mutations of the config's genome. The first pair shows a task with the latest loss."""

    name: str = "evolve-loss"
    provides: ClassVar[tuple[Capability, ...]] = (TRAINS_FIRST_AGENT,)
    conflicts: ClassVar[tuple[Capability, ...]] = (RETIRES_PAIRS, TRAINS_FIRST_AGENT)
    directions: int = Field(32, ge=1, le=10_000)
    """Two lifetimes each, which share their task, first weights and noise."""
    batch: int = Field(16, ge=1, le=1024)
    """Directions whose lifetimes one worker runs as a batch."""
    rounds: Count = 16
    """Learner steps in a lifetime."""
    episodes: Count = 2
    """Evaluation episodes at the end of a lifetime."""
    sigma: Positive = 0.05
    learning_rate: Schedule = Schedule(start=0.02, decay=0.99, end=0.002)
    weight_decay: NonNegative = 0.001
    guided_iterations: Steps = 20
    """PPO's weight in the loss falls from 1 to 0 over this many."""

    def __call__(self, world: World, key: Key) -> Job[None]:
        pair, search = world.pairs[0], world.get_state(LossSearch)
        epg, loss = world.agents[pair.agent].learner, search.loss or pair.genome.objective
        assert isinstance(loss, EvolvedLoss)
        vector = loss.get_vector()
        adam = search.adam or Adam.create(len(vector))
        guide = max(1 - (adam.count + 1) / (self.guided_iterations + 1), 0)
        noise = key.child("noise").rng().standard_normal((self.directions, len(vector)), np.float32)

        def run_batch(directions: range) -> Job[tuple[np.ndarray, Policy]]:
            lifetime_keys = [key.child("birth", i) for i in directions for _ in range(2)]
            tasks = [world.config.genome.mutate(lifetime_key.child("task").rng()) for lifetime_key in lifetime_keys]
            losses = np.array([vector + sign * self.sigma * noise[i] for i in directions for sign in (1, -1)])
            return call(
                run_lifetimes,
                epg,
                tasks,
                losses,
                lifetime_keys,
                self.rounds,
                self.episodes,
                guide,
                key.child(directions[0]),
            )

        batches = [
            range(first, min(first + self.batch, self.directions)) for first in range(0, self.directions, self.batch)
        ]
        results = yield from gather(map(run_batch, batches))
        returns = np.concatenate([batch_returns for batch_returns, _ in results]).reshape(-1, 2)
        # Tasks differ far more than losses do, so only the difference within an antithetic pair is ranked.
        return_differences = returns[:, 0] - returns[:, 1]
        utilities = compute_centred_ranks(np.concatenate([return_differences, -return_differences]))[
            : len(return_differences)
        ]
        adam, step = adam.step(
            compute_weighted_sum(utilities, noise) / len(return_differences) - self.weight_decay * vector, momentum=0.5
        )
        loss = loss.with_vector(vector + self.learning_rate.get_value(adam.count) * step)

        world.set_state(LossSearch(loss, adam, guide))
        first_task = world.config.genome.mutate(key.child("birth", 0).child("task").rng()).replace(objective=loss)
        world.agents[pair.agent] = create_agent(epg, first_task, key, results[0][1])
        world.update(pair, genome=first_task, scores=(float(returns.mean()),))
        world.log("scored", pair=pair.id, score=round_score(returns.mean()))

    def check(self, config: "Config") -> None:
        if not isinstance(config.learner, Epg):
            raise ValueError("only the epg learner trains with an evolved loss. Set learner.name to epg.")

    def get_pair_metrics(self, world: World, pair: Pair) -> dict[str, float]:
        return {"guide": world.get_state(LossSearch).guide} if pair.id == 0 else {}

    def mutates_genomes(self) -> bool:
        return True
