"""Selectors choose pairs: those that train, those that become parents, and those that retire."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from environments.core.errors import UserError
from environments.core.settings import Component, Count
from poet.state.world import Pair, World

DEFAULT_TOURNAMENT_SIZE = 4


class Selector(Component):
    """Subclass this, set `name`, add fields for the settings, and write `rank_pairs`."""

    default_member: ClassVar[str] = "oldest"

    count: Count | None = None
    """The maximum number of pairs to select; null for no limit."""

    def rank_pairs(self, world: World, pairs: list[Pair], rng: np.random.Generator) -> list[Pair]:
        """Return any of `pairs`, highest priority first. `pairs` is not empty, and is ordered by admission."""
        raise NotImplementedError(f"{type(self).__name__} needs a rank_pairs(world, pairs, rng) method")

    def select_pairs(self, world: World, pairs: list[Pair], rng: np.random.Generator) -> list[Pair]:
        """Return the first `count` distinct pairs of the ranking."""
        if not pairs:
            return []
        pairs_by_id = {pair.id: pair for pair in pairs}
        ranked_ids = list(dict.fromkeys(pair.id for pair in self.rank_pairs(world, list(pairs), rng)))
        if unknown_ids := [pair_id for pair_id in ranked_ids if pair_id not in pairs_by_id]:
            raise UserError(f"Selector '{self.name}' returned pairs {unknown_ids}, which are not in its `pairs`.")
        return [pairs_by_id[pair_id] for pair_id in ranked_ids[: self.count]]


class OldestSelector(Selector):
    """In order of admission."""

    name: str = "oldest"

    def rank_pairs(self, world: World, pairs: list[Pair], rng: np.random.Generator) -> list[Pair]:
        return pairs


class NewestSelector(Selector):
    """In reverse order of admission."""

    name: str = "newest"

    def rank_pairs(self, world: World, pairs: list[Pair], rng: np.random.Generator) -> list[Pair]:
        return pairs[::-1]


class EasiestSelector(Selector):
    """Pairs that have reached their goal by ascending difficulty, and then the others in order of admission."""

    name: str = "easiest"

    def rank_pairs(self, world: World, pairs: list[Pair], rng: np.random.Generator) -> list[Pair]:
        return sorted(pairs, key=lambda pair: (0, pair.difficulty) if pair.has_reached_goal else (1, pair.id))


class HardestSelector(Selector):
    """By descending difficulty."""

    name: str = "hardest"

    def rank_pairs(self, world: World, pairs: list[Pair], rng: np.random.Generator) -> list[Pair]:
        return sorted(pairs, key=lambda pair: -pair.difficulty)


class MasteredSelector(Selector):
    """Mastered pairs by descending difficulty, newest first among equals. If none is mastered, as `best`."""

    name: str = "mastered"

    def rank_pairs(self, world: World, pairs: list[Pair], rng: np.random.Generator) -> list[Pair]:
        mastered = [pair for pair in pairs if pair.mastered is not None]
        return sorted(mastered, key=lambda pair: (-pair.difficulty, -pair.id)) or sort_by_score(pairs)


class FrontierSelector(Selector):
    """The solved pairs that have the largest value of some gene, hardest first. If none is solved, as `best`."""

    name: str = "frontier"

    def rank_pairs(self, world: World, pairs: list[Pair], rng: np.random.Generator) -> list[Pair]:
        return sorted(find_frontier(pairs), key=lambda pair: -pair.difficulty) or sort_by_score(pairs)


class SupersededSelector(Selector):
    """The solved pairs that `frontier` would not select. Those that await mastery come last, by ascending score."""

    name: str = "superseded"

    def rank_pairs(self, world: World, pairs: list[Pair], rng: np.random.Generator) -> list[Pair]:
        frontier = find_frontier(pairs)
        superseded = [pair for pair in pairs if pair.solved is not None and pair not in frontier]
        return sorted(superseded, key=lambda pair: -math.inf if pair.has_reached_goal else pair.score)


class BestScoreSelector(Selector):
    """By descending latest score."""

    name: str = "best"

    def rank_pairs(self, world: World, pairs: list[Pair], rng: np.random.Generator) -> list[Pair]:
        return sort_by_score(pairs)


class ProgressSelector(Selector):
    """By learning progress. A pair leads until it reaches its goal or stalls; stalled pairs then take turns.

    Of equally stalled pairs, those that are solved and not yet mastered come first, and then the hardest.
    """

    name: str = "progress"
    window: Count = 8
    """Scores without progress after which a pair drops one rank."""

    def rank_pairs(self, world: World, pairs: list[Pair], rng: np.random.Generator) -> list[Pair]:
        def get_priority(pair: Pair) -> tuple[bool, int, bool, float]:
            stall_rank = pair.stalled_score_count // self.window
            return pair.has_reached_goal, stall_rank, pair.solved is None, -pair.difficulty

        return sorted(pairs, key=get_priority)


class RandomSelector(Selector):
    """In uniformly random order."""

    name: str = "random"

    def rank_pairs(self, world: World, pairs: list[Pair], rng: np.random.Generator) -> list[Pair]:
        return [pairs[index] for index in rng.permutation(len(pairs))]


class TournamentSelector(Selector):
    """The best scorers of `count` tournaments, or of one if `count` is null. Entrants are drawn with replacement."""

    name: str = "tournament"
    size: Count | None = None
    """Entrants in each tournament. If null, `breed.tournament` in that stage, and 4 elsewhere."""

    def rank_pairs(self, world: World, pairs: list[Pair], rng: np.random.Generator) -> list[Pair]:
        entrant_indices = rng.integers(len(pairs), size=(self.count or 1, self.size or DEFAULT_TOURNAMENT_SIZE))
        return [sort_by_score([pairs[index] for index in indices])[0] for indices in entrant_indices]


def find_frontier(pairs: list[Pair]) -> list[Pair]:
    """Return, for each of `Genome.parameters`, the first solved pair to have its largest value, if they differ in it.

    Pairs whose genes cannot be compared with the first one's are all included.
    """
    solved = [pair for pair in pairs if pair.solved is not None]
    rows = {pair: row for pair in solved if (row := pair.genome.parameters()) is not None}
    comparable = [pair for pair, row in rows.items() if len(row) == len(next(iter(rows.values())))]
    columns = np.transpose([rows[pair] for pair in comparable])
    leaders = {comparable[column.argmax()] for column in columns if np.ptp(column)} or set(comparable)
    return [pair for pair in solved if pair in leaders or pair not in comparable]


def sort_by_score(pairs: list[Pair]) -> list[Pair]:
    """Return `pairs` by descending latest score, with ties by ascending id."""
    return sorted(pairs, key=lambda pair: (-pair.score, pair.id))


def select_hardest[T](items: list[T], count: int | None, get_difficulty: Callable[[T], float]) -> list[T]:
    """Return the hardest `count` items and any that tie with them, so genomes without a difficulty are all kept."""
    if count is None or not items:
        return items
    ranked = sorted(((get_difficulty(item), item) for item in items), key=lambda entry: -entry[0])
    cutoff, _ = ranked[:count][-1]
    return [item for difficulty, item in ranked if difficulty >= cutoff]
