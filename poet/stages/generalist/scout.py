"""Sampling for Learnability (Rutherford et al., 2024): train on levels that the agent solves only sometimes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from agents.policy import Policy
from agents.rollouts.jobs import Job, play_all
from agents.rollouts.requests import Episodes
from environments.core.keys import Key
from environments.core.settings import Count, Fraction
from environments.genome import Genome
from environments.genome_protocols import Sampleable, check_protocol
from poet.stages.generalist.level_generation import generate_level
from poet.stages.generalist.shared_agent import GENERALIST_ID, GeneralistStage
from poet.state.level_buffer import LevelBuffer, LevelRecord
from poet.state.world import Agent, Pair, World

if TYPE_CHECKING:
    from poet.config.schema import Config


class Scout(GeneralistStage):
    """Each iteration is one update on stored and random levels. Periodically, candidates are played without learning,
    and those with the highest p(1 - p) are stored, where p is the success rate. Those steps count in the budget."""

    name: str = "scout"
    interval: Count = 10
    """Iterations between rounds of scouting."""
    new_levels: int = Field(1000, ge=1, le=100_000)
    """Random candidates in each round."""
    edits: int = Field(0, ge=0, le=100_000)
    """Further candidates that are mutants of stored levels. The published method has none."""
    shortlist: Count | None = None
    """If set, each candidate is first played once, and only this many go on: the successes with the lowest returns."""
    episodes: int = Field(8, ge=2, le=1000)
    """On each candidate, to estimate p."""
    keep: Count = 100
    """The most candidates to store in each round. None is stored whose p is 0 or 1."""
    capacity: int = Field(100, ge=1, le=100_000)
    """The level buffer's size. The oldest levels are evicted."""
    replay: Fraction = 0.5
    """The fraction of training levels that are drawn from a full buffer. The others are random."""
    mutate_replays: bool = False
    """Train on a new mutant of each level that is drawn from the buffer, so that the agent cannot memorise it."""
    batch_levels: int = Field(256, ge=1, le=10_000)
    """The number of levels that each update cycles through."""

    def __call__(self, world: World, key: Key) -> Job[None]:
        if world.iteration % self.interval == 0:
            yield from self._scout_levels(world, key.child("scout"))
        rng, stored = key.rng(), _get_stored_levels(world)
        replay_probability = self.replay * min(len(stored) / self.capacity, 1)
        genomes = [
            self._replay_level(stored[int(uniform / replay_probability * len(stored))], rng)
            if uniform < replay_probability
            else generate_level(world.config.genome, "full", rng)
            for uniform in rng.random(self.batch_levels).tolist()
        ]
        agent = world.agents[GENERALIST_ID]
        world.agents[GENERALIST_ID] = Agent(agent.learner, (yield from agent.learner.step(agent.state, genomes, key)))

    def _replay_level(self, level: Pair, rng: np.random.Generator) -> Genome:
        return generate_level(level.genome, "mutation", rng) if self.mutate_replays else level.genome

    def _scout_levels(self, world: World, key: Key) -> Job[None]:
        rng, policy, stored = key.rng(), world.agents[GENERALIST_ID].policy, _get_stored_levels(world)
        parents = [stored[index] for index in rng.integers(len(stored), size=self.edits)] if stored else []
        genomes = [generate_level(parent.genome, "mutation", rng) for parent in parents]
        genomes += [generate_level(world.config.genome, "full", rng) for _ in range(self.new_levels)]
        indices = np.arange(len(genomes))
        if self.shortlist:
            rates, returns = yield from _measure_levels(genomes, policy, 1, key.child("shortlist"))
            indices = np.flatnonzero(rates)[returns[rates > 0].argsort(kind="stable")[: self.shortlist]]
        rates, returns = yield from _measure_levels([genomes[index] for index in indices], policy, self.episodes, key)

        learnability, previous = rates * (1 - rates), world.get_state(LevelBuffer).records
        records, order = {level.id: previous[level.id] for level in stored}, rng.permutation(len(indices))
        best = order[np.argsort(-learnability[order], kind="stable")[: min(self.keep, self.capacity)]]
        for position in best[learnability[best] > 0].tolist():
            index = indices[position]
            level = world.add(genomes[index], parents[index].id if index < len(parents) else None, GENERALIST_ID)
            regret, rate, mean_return = (float(values[position]) for values in (learnability, rates, returns))
            records[level.id] = LevelRecord(regret, rate, world.iteration, mean_return)
            world.admitted_count += 1
        for level_id in list(records)[: -self.capacity]:
            del records[level_id]
            world.delete_pair(level_id)
        world.set_state(LevelBuffer(records))

    def check(self, config: "Config") -> None:
        check_protocol(config.genome, Sampleable, "scouting", "Use curate, with generator: mutation.")
        super().check(config)

    def mutates_genomes(self) -> bool:
        return self.edits > 0 or self.mutate_replays

    def get_pair_metrics(self, world: World, pair: Pair) -> dict[str, float]:
        record = world.get_state(LevelBuffer).records.get(pair.id)
        return {"learnability": record.regret, "scouted return": record.training_return} if record else {}


def _get_stored_levels(world: World) -> list[Pair]:
    return [world.pairs[id] for id in world.get_state(LevelBuffer).records if id in world.pairs]


def _measure_levels(
    genomes: Sequence[Genome], policy: Policy, episodes: int, key: Key
) -> Job[tuple[np.ndarray, np.ndarray]]:
    """Return the success rate and the mean return on each of `genomes`, with sampled actions."""
    seeds = key.seeds(len(genomes) * episodes).reshape(len(genomes), episodes)
    results = yield from play_all(
        Episodes(genome, policy, row, sample=True) for genome, row in zip(genomes, seeds, strict=True)
    )
    returns = [outcomes.returns for outcomes in results]
    successes = [
        genome.successes(row, outcomes.endings) for genome, row, outcomes in zip(genomes, returns, results, strict=True)
    ]
    return np.reshape(successes, seeds.shape).mean(1), np.reshape(returns, seeds.shape).mean(1)
