"""Evolve bodies under one shared controller, as LOKI does, so that scoring a body needs no lifetime of learning."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic import Field, ValidationError

from agents.pareto import (
    ParetoObjectives,
    check_objectives,
    compute_crowded_order,
    compute_hypervolume,
    compute_objective_values,
    compute_pareto_ranks,
    plot_fronts,
)
from agents.plots import Plot
from agents.rollouts.jobs import Job, gather, play_all
from agents.rollouts.requests import Outcomes
from agents.specialisation import specialise_policy
from environments.core.keys import Key
from environments.core.settings import Count, Steps, merge_settings
from environments.genome import Genome
from poet.stages.derl.body_search import BodyRecord, BodySearch
from poet.stages.generalist.shared_agent import GENERALIST_ID, GeneralistStage
from poet.stages.populate import create_agent
from poet.stages.validation import describe_first_error
from poet.state.rounding import round_score
from poet.state.world import Agent, Pair, World
from transfer.scores import build_score_request

if TYPE_CHECKING:
    from poet.config.schema import Config

_DEFAULT_NICHE = "bodies"
_FINAL_EPISODES = 16
_MAX_IMMIGRANT_MUTATIONS = 8


class _Candidate(NamedTuple):
    genome: Genome
    pair_id: int | None = None
    """None for a new body."""
    parent_id: int | None = None


def sample_mutant(genome: Genome, max_mutation_count: int, rng: np.random.Generator) -> Genome:
    for _ in range(rng.integers(1, max_mutation_count + 1)):
        genome = genome.mutate(rng)
    return genome


class Codesign(GeneralistStage):
    """An iteration breeds children, trains the controller on them and their parents, and keeps the best scorers.

    After `search_steps`, each niche's best body gets a copy of the controller, which then trains on it alone.
    """

    name: str = "codesign"
    niches: dict[str, dict[str, Any]] = Field({}, max_length=32)
    """By name, changes to the config's genome, such as its terrain. Each niche has its own population."""
    population: int = Field(16, ge=1, le=1000)
    children: int = Field(40, ge=0, le=10_000)
    immigrants: int = Field(8, ge=0, le=10_000)
    """New bodies that are several mutations from the config's. They keep the controller general."""
    tournament: Count = 2
    updates: Count = 4
    """Learner steps in each iteration."""
    episodes: Count = 2
    """To score each body."""
    warm_up_steps: Steps = 1_000_000
    """Until then there are only immigrants and no selection, which would favour bodies that need no skill."""
    search_steps: Steps | None = 6_000_000
    """The run's environment steps at which fine-tuning starts; null for never."""
    objectives: ParetoObjectives | None = None
    """If set, bodies are selected by Pareto rank and crowding over these, and not by return."""

    def __call__(self, world: World, key: Key) -> Job[None]:
        search, niches = world.get_state(BodySearch), self._build_niches(world.config.genome)
        if search.populations and self.search_steps is not None and world.env_steps >= self.search_steps:
            if not search.champions:
                yield from self._select_champions(world, key.child("champions"))
            champions = [world.pairs[pair_id] for pair_id in world.get_state(BodySearch).champions.values()]
            yield from gather(
                self._train_agent(world, pair.id, [pair.genome], key.child(pair.id)) for pair in champions
            )
            world.request_scores(champions)
            return
        candidates = {name: self._propose_bodies(world, name, root, key.child(name)) for name, root in niches.items()}
        genomes = [candidate.genome for group in candidates.values() for candidate in group]
        yield from self._train_agent(world, GENERALIST_ID, genomes, key.child("train"))
        if world.env_steps >= self.warm_up_steps:
            results = yield from gather(
                _play_bodies(world, [each.genome for each in group], key.seeds(self.episodes))
                for group in candidates.values()
            )
            for (name, group), outcomes in zip(candidates.items(), results, strict=True):
                self._select_survivors(world, name, group, outcomes)
        world.request_scores([])

    def _build_niches(self, genome: Genome) -> dict[str, Genome]:
        niches = self.niches.items()
        return {name: type(genome)(**merge_settings(genome.to_dict(), each)) for name, each in niches} or {
            _DEFAULT_NICHE: genome
        }

    def _propose_bodies(self, world: World, niche: str, root: Genome, key: Key) -> list[_Candidate]:
        """Return the niche's population and its new bodies, all distinct."""
        rng, pair_ids = key.rng(), world.get_state(BodySearch).populations.get(niche, ())
        parents = [world.pairs[pair_id] for pair_id in pair_ids if pair_id in world.pairs]
        candidates = [_Candidate(pair.genome, pair.id) for pair in parents] or [_Candidate(root)]
        for _ in range(self.children if parents else 0):
            parent = parents[rng.integers(len(parents), size=self.tournament).min()]
            candidates.append(_Candidate(parent.genome.mutate(rng), None, parent.id))
        for _ in range(self.immigrants + (0 if parents else self.children)):
            candidates.append(_Candidate(sample_mutant(root, _MAX_IMMIGRANT_MUTATIONS, rng)))
        return list({candidate.genome.identity(): candidate for candidate in reversed(candidates)}.values())[::-1]

    def _train_agent(self, world: World, agent_id: int, genomes: Sequence[Genome], key: Key) -> Job[None]:
        """A batch has at least one episode on each of `genomes`."""
        learner, state = world.agents[agent_id].learner, world.agents[agent_id].state
        world.agents[agent_id] = Agent(learner, (yield from learner.train(state, genomes, key, self.updates)))

    def _select_survivors(
        self, world: World, niche: str, candidates: list[_Candidate], results: list[Outcomes]
    ) -> None:
        search, fitness = world.get_state(BodySearch), np.array([outcomes.returns.mean() for outcomes in results])
        features = np.array([outcomes.summaries["features"].mean(0) for outcomes in results])
        order = np.argsort(-fitness, kind="stable")
        if self.objectives:
            order = compute_crowded_order(compute_objective_values(self.objectives, world.config.genome, features))
        records, population, survivors = dict(search.records), [], order[: self.population].tolist()
        for index in survivors:
            genome, pair_id, parent_id = candidates[index]
            if pair_id is None:
                pair_id = world.add(genome, parent_id, GENERALIST_ID).id
                depth = 0 if parent_id is None else search.records[parent_id].depth + 1
                world.admitted_count += 1
            else:
                depth = records[pair_id].depth
            records[pair_id] = BodyRecord(depth, features[index])
            world.update(world.pairs[pair_id], scores=(float(fitness[index]),), best_score=float(fitness[index]))
            population.append(pair_id)
        for pair_id in {candidate.pair_id for candidate in candidates if candidate.pair_id} - set(population):
            world.delete_pair(pair_id)
            del records[pair_id]
        summary = fitness[survivors].max(), np.median(fitness[survivors])
        history = np.vstack([search.history.get(niche, np.empty((0, 2))), summary])
        scored_count = search.scored_count + sum(candidate.pair_id is None for candidate in candidates)
        populations = search.populations | {niche: tuple(population)}
        world.set_state(BodySearch(populations, records, search.history | {niche: history}, scored_count))

    def _select_champions(self, world: World, key: Key) -> Job[None]:
        """Score each population again, because its last scores chose it."""
        search, champions, shared = world.get_state(BodySearch), {}, world.agents[GENERALIST_ID]
        for niche, pair_ids in search.populations.items():
            pairs = [world.pairs[pair_id] for pair_id in pair_ids]
            results = yield from _play_bodies(world, [pair.genome for pair in pairs], key.seeds(_FINAL_EPISODES))
            scores = [float(outcomes.returns.mean()) for outcomes in results]
            for pair, score in zip(pairs, scores, strict=True):
                world.update(pair, scores=(score,), best_score=None)
            best = pairs[int(np.argmax(scores))]
            agent = create_agent(
                shared.learner, best.genome, key.child(niche), specialise_policy(shared.policy, best.genome)
            )
            champion = world.add(best.genome, best.id, agent, best_score=max(scores), best_policy=agent.policy)
            world.log_admission(champion, niche=niche, score=round_score(max(scores)), genes=best.genome.genes())
            champions[niche] = champion.id
        world.set_state(replace(search, champions=champions))

    def check(self, config: "Config") -> None:
        if not config.learner.network.drives_any_body:
            raise ValueError(f"requires learner.network.name: body, got '{config.learner.network.name}'.")
        if not config.genome.can_change_layout():
            raise ValueError("requires a genome whose body mutates. For the walker, set genome.evolve: [body].")
        try:
            self._build_niches(config.genome)
        except ValidationError as error:
            raise ValueError(f"niches: {describe_first_error(error)}") from None
        check_objectives(self.objectives or (), config.genome)

    def mutates_genomes(self) -> bool:
        return True

    def get_pair_metrics(self, world: World, pair: Pair) -> dict[str, float]:
        record = world.get_state(BodySearch).records.get(pair.id)
        return {"fitness": pair.score, "depth": record.depth} if record else {}

    def _compute_fronts(self, world: World) -> dict[str, np.ndarray]:
        """Return the objective values of each niche's nondominated bodies."""
        search, fronts = world.get_state(BodySearch), {}
        for niche, pair_ids in search.populations.items() if self.objectives else ():
            features = np.array([search.records[pair_id].features for pair_id in pair_ids])
            values = compute_objective_values(self.objectives or (), world.config.genome, features)
            fronts[niche] = values[compute_pareto_ranks(values) == 0]
        return fronts

    def get_report(self, world: World) -> list[dict[str, Any]]:
        search, fronts, rows = world.get_state(BodySearch), self._compute_fronts(world), []
        for niche, history in search.history.items():
            best = max((world.pairs[pair_id] for pair_id in search.populations[niche]), key=lambda pair: pair.score)
            row = {
                "niche": niche,
                "generations": len(history),
                "best pair": best.id,
                "fitness": round_score(best.score),
            }
            row |= {"depth": search.records[best.id].depth, "champion": search.champions.get(niche)}
            if self.objectives:
                hypervolume = round(compute_hypervolume(self.objectives, fronts[niche]), 1)
                row |= {"front size": len(fronts[niche]), "hypervolume": hypervolume}
            rows.append(row)
        return rows

    def get_plots(self, world: World) -> list[Plot]:
        series = {
            f"{niche}, {statistic}": list(enumerate(column.tolist(), 1))
            for niche, history in world.get_state(BodySearch).history.items()
            for statistic, column in zip(("best", "median"), history.T, strict=True)
        }
        fronts = plot_fronts(self.objectives, self._compute_fronts(world)) if self.objectives else ()
        return [Plot("fitness", "Generation", "Fitness", series), *fronts] if series else []


def _play_bodies(world: World, genomes: Sequence[Genome], seeds: np.ndarray) -> Job[list[Outcomes]]:
    agent = world.agents[GENERALIST_ID]
    return play_all(build_score_request(genome, agent.policy, seeds) for genome in genomes)
