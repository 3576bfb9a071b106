"""One generalist agent over a buffer of levels: domain randomisation, PLR, and ACCEL's editing."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from agents.learners.recorded_step import EpisodeRecord, RecordedStep, get_recording_learner
from agents.rollouts.jobs import Job, gather
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.settings import Fraction, Positive
from environments.genome import Genome
from environments.genome_protocols import (
    EasySampleable,
    Sampleable,
    check_protocol,
    get_unmet_requirement,
    supports_protocol,
)
from poet.stages.generalist.level_generation import GeneratorName, generate_level
from poet.stages.generalist.level_scores import LevelScore, PositiveValueLoss
from poet.stages.generalist.shared_agent import GENERALIST_ID, GeneralistStage
from poet.state.level_buffer import LevelBuffer, LevelRecord, NewLevel, compute_replay_probabilities
from poet.state.world import Agent, Pair, World

if TYPE_CHECKING:
    from poet.config.schema import Config


class Curate(GeneralistStage):
    """Each iteration either replays stored levels and learns from them, or rates new ones for the buffer."""

    name: str = "curate"
    capacity: int = Field(1000, ge=0, le=100_000)
    """The level buffer's size. With 0 there is no buffer, and every level is new: domain randomisation."""
    generator: GeneratorName = "mutation"
    """New levels are one `mutation` of the config's genome, from the `easy` region, or uniform over the `full` design
    space. If no levels are edited and the genome has `sample` but no `sample_easy`, as a factory genome does,
    `mutation` is uniform too."""
    new_levels: int = Field(32, ge=1, le=10_000)
    replay: Fraction = 0.5
    """The probability of replaying, once the buffer is `min_fill` full."""
    min_fill: Fraction = 0.5
    train_on_new: bool = False
    """Learn from the episodes that rate new levels. As published, only replayed levels are learned from."""
    regret: LevelScore = PositiveValueLoss()
    """The level score by which levels are replayed and kept."""
    temperature: Positive = 0.1
    staleness: Fraction = 0.5
    edits: int = Field(0, ge=0, le=10_000)
    """Mutants of replayed levels to rate after each replay. This makes PLR into ACCEL."""
    immigrants: int = Field(0, ge=0, le=10_000)
    """Levels from the full design space to rate beside the mutants, so that the buffer keeps every kind of level."""
    use_lanes: bool = False
    """Learn from a full batch on `learner.lanes`, in which levels repeat and episodes continue between updates. A level
    is rated when its episode ends, by the critic's estimates for the last part. Otherwise each level is played once."""

    def __call__(self, world: World, key: Key) -> Job[None]:
        active_ids, rng = set(world.active_ids), key.rng()
        records = {id: record for id, record in world.get_state(LevelBuffer).records.items() if id in active_ids}
        fill, unrated = len(records) / self.capacity if self.capacity else 0, world.get_state(LevelBuffer).unrated
        if records and fill >= self.min_fill and rng.random() < min(fill, self.replay):
            replayed, new_levels = self._draw_replay(world, records, key.child("replay").rng())
        else:
            generator = self._get_generator(world.config.genome)
            genomes = [generate_level(world.config.genome, generator, rng) for _ in range(self.new_levels)]
            if not self.capacity:
                agent = world.agents[GENERALIST_ID]
                state = yield from agent.learner.step(agent.state, genomes, key)
                world.agents[GENERALIST_ID] = Agent(agent.learner, state)
                return
            replayed, new_levels = [], [(genome, None) for genome in genomes]
        unrated = yield from self._play_and_rate(world, records, replayed, new_levels, unrated, key)
        world.set_state(LevelBuffer(records, unrated))

    def _get_generator(self, genome: Genome) -> GeneratorName:
        """Without edits, mutations never accumulate, so `mutation` would stay in the neighbourhood of `genome`."""
        has_edits = self.capacity and self.edits
        has_only_full_space = isinstance(genome, Sampleable) and not isinstance(genome, EasySampleable)
        if self.generator == "mutation" and not has_edits and has_only_full_space:
            return "full"
        return self.generator

    def _draw_replay(
        self, world: World, records: dict[int, LevelRecord], rng: np.random.Generator
    ) -> tuple[list[Pair], list[NewLevel]]:
        """Return the stored levels to learn from, and the mutants and immigrants to rate."""
        agent = world.agents[GENERALIST_ID]
        replay_count = get_recording_learner(agent.learner).get_batch_size(agent.state, world.config.genome)
        if self.train_on_new:  # New levels fill part of the batch.
            replay_count -= min(self.edits + self.immigrants, 3 * replay_count // 4)
        level_ids, probabilities = list(records), self._compute_probabilities(world, *_get_priorities(records))
        replayed = [world.pairs[level_ids[index]] for index in rng.choice(len(records), replay_count, p=probabilities)]
        parents = [replayed[index] for index in rng.integers(replay_count, size=self.edits)]
        new_levels: list[NewLevel] = [(generate_level(pair.genome, "mutation", rng), pair.id) for pair in parents]
        new_levels += [(generate_level(world.config.genome, "full", rng), None) for _ in range(self.immigrants)]
        return replayed, new_levels

    def _play_and_rate(
        self,
        world: World,
        records: dict[int, LevelRecord],
        replayed: list[Pair],
        new_levels: list[NewLevel],
        unrated: tuple[NewLevel, ...],
        key: Key,
    ) -> Job[tuple[NewLevel, ...]]:
        """Update `records` in place, and return the new levels that remain unrated."""
        new_genomes = [genome for genome, _ in new_levels]
        trained_on, only_rated = (new_genomes, []) if self.train_on_new else ([], new_genomes)
        training, rating = yield from gather(
            [
                self._play_levels(world, [level.genome for level in replayed] + trained_on, True, key),
                self._play_levels(world, only_rated, False, key.child("mutants") if replayed else key),
            ]
        )
        played = dict(zip(replayed, training.episodes, strict=False))
        if earlier := training.earlier_episodes:
            played |= {level: earlier[level.genome] for id in records if (level := world.pairs[id]).genome in earlier}
        for level, episodes in played.items():
            if episodes:
                records[level.id] = self._rate_level(world, level.genome, episodes, records[level.id])

        new_episodes = [earlier.get(genome, []) for genome, _ in unrated]
        new_episodes += training.episodes[len(replayed) :] + rating.episodes
        candidates = list(zip([*unrated, *new_levels], new_episodes, strict=True))
        self._insert_levels(world, records, [candidate for candidate in candidates if candidate[1]])
        if not training.episodes:
            return unrated
        open_genomes = set(training.open_genomes)
        return tuple(level for level, episodes in candidates if not episodes and level[0] in open_genomes)

    def _play_levels(self, world: World, genomes: Sequence[Genome], learn: bool, key: Key) -> Job[RecordedStep]:
        if not genomes:
            return RecordedStep(None, [])
        agent, fill_batch = world.agents[GENERALIST_ID], learn and self.use_lanes
        # Lanes may start only the first few levels, so those must be a random sample.
        order = key.child("order").rng().permutation(len(genomes)) if fill_batch else np.arange(len(genomes))
        step = yield from get_recording_learner(agent.learner).step_with_records(
            *(agent.state, [genomes[index] for index in order.tolist()], key),
            learn=learn,
            fill_batch=fill_batch,
            include_estimates=self.regret.requires_critic,
        )
        if learn:
            world.agents[GENERALIST_ID] = Agent(agent.learner, step.state)
        return step._replace(episodes=[step.episodes[index] for index in order.argsort().tolist()])

    def _rate_level(
        self, world: World, genome: Genome, episodes: list[EpisodeRecord], previous: LevelRecord | None = None
    ) -> LevelRecord:
        regret, score_state = self.regret.compute_regret(genome, episodes, previous.score_state if previous else None)
        if not math.isfinite(regret):
            raise UserError(f"Level score '{self.regret.name}' returned regret {regret} for ({genome.describe()}).")
        training_return = float(np.mean([episode.true_return for episode in episodes]))
        replay_count = previous.replay_count + 1 if previous else 0
        return LevelRecord(float(regret), score_state, world.iteration, training_return, replay_count)

    def _compute_probabilities(self, world: World, regrets: np.ndarray, last_played: np.ndarray) -> np.ndarray:
        return compute_replay_probabilities(regrets, world.iteration - last_played, self.temperature, self.staleness)

    def _insert_levels(
        self, world: World, records: dict[int, LevelRecord], candidates: list[tuple[NewLevel, list[EpisodeRecord]]]
    ) -> None:
        """In a full buffer, a new level evicts the one least likely to be replayed, unless that has more regret."""
        level_ids, (regrets, last_played), weakest = list(records), _get_priorities(records), None
        for (genome, parent_id), episodes in candidates:
            record = self._rate_level(world, genome, episodes)
            if len(records) >= self.capacity:
                if weakest is None:
                    weakest = int(self._compute_probabilities(world, regrets, last_played).argmin())
                if record.regret < regrets[weakest]:
                    continue
                evicted_id = level_ids.pop(weakest)
                del records[evicted_id]
                world.delete_pair(evicted_id)
                regrets, last_played, weakest = np.delete(regrets, weakest), np.delete(last_played, weakest), None
            level_ids.append(world.add(genome, parent_id, GENERALIST_ID).id)
            records[level_ids[-1]] = record
            regrets, last_played = np.append(regrets, record.regret), np.append(last_played, world.iteration)
            world.admitted_count += 1

    def check(self, config: "Config") -> None:
        if self.capacity:
            try:
                has_critic = get_recording_learner(config.learner).has_state_critic()
            except ValueError as error:
                raise ValueError(f"regret needs a critic or episode returns, and {error}, or capacity: 0.") from None
            if self.regret.requires_critic and not has_critic:
                raise ValueError(
                    f"regret '{self.regret.name}' needs a critic of states, and '{config.learner.name}' has none. "
                    "Use learner.name: ppo, or regret: learnability."
                )
        genome = config.genome
        if self.generator == "full" or (self.generator == "easy" and not supports_protocol(genome, EasySampleable)):
            check_protocol(genome, Sampleable, f"generator '{self.generator}'", "Use generator: mutation.")
        if self.immigrants and (requirement := get_unmet_requirement(genome, Sampleable)):
            raise ValueError(f"immigrants need {requirement}. Use immigrants: 0.")
        super().check(config)

    def mutates_genomes(self) -> bool:
        return self.generator == "mutation" or self.edits > 0

    def get_pair_metrics(self, world: World, pair: Pair) -> dict[str, float]:
        record = world.get_state(LevelBuffer).records.get(pair.id)
        if record is None:
            return {}
        return {
            "regret": record.regret,
            **self.regret.get_metrics(record.score_state),
            "replay count": record.replay_count,
            "last played": record.last_played,
            "training return": record.training_return,
        }


def _get_priorities(records: dict[int, LevelRecord]) -> tuple[np.ndarray, np.ndarray]:
    """Return each level's regret, and the iteration in which it was last played."""
    levels = records.values()
    return np.array([level.regret for level in levels]), np.array([level.last_played for level in levels])
