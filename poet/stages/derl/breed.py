"""DERL's reproduction: each child mutates the genome of a selected active pair."""

from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from agents.rollouts.jobs import Job, done
from environments.core.keys import Key
from environments.core.settings import Count
from poet.stages.capabilities import ADDS_AGENTS, Capability
from poet.stages.populate import check_variation, choose_learner, create_agent, vary_genome
from poet.stages.selectors import DEFAULT_TOURNAMENT_SIZE, RandomSelector, Selector, TournamentSelector
from poet.stages.stage import Stage
from poet.state.world import World

if TYPE_CHECKING:
    from poet.config.schema import Config


class Breed(Stage):
    name: str = "breed"
    provides: ClassVar[tuple[Capability, ...]] = (ADDS_AGENTS,)
    children: int = Field(8, ge=1, le=10_000)
    tournament: Count = DEFAULT_TOURNAMENT_SIZE
    """The tournament size."""
    selection: Selector = TournamentSelector()
    """Its first choice among the scored pairs is a child's parent. `random` is the random-search control: every child
    is a new random body, with no parent."""
    inherit: bool = False
    """Whether a child starts from its parent's policy. That speeds evolution, but voids "steps to learn"."""

    def __call__(self, world: World, key: Key) -> Job[None]:
        scored_pairs, selector = [pair for pair in world.get_active_pairs() if pair.scores], self.selection
        if isinstance(selector, TournamentSelector) and selector.size is None:
            selector = selector.replace(size=self.tournament)
        for index in range(self.children if scored_pairs else 0):
            rng = key.child(index).rng()
            if self._is_random_search():
                parent, genome = None, vary_genome(world.config.genome, "body", key.child(index))
            elif selected := selector.select_pairs(world, scored_pairs, rng):
                parent, genome = selected[0], selected[0].genome.mutate(rng)
            else:
                continue
            policy = world.get_policy(parent) if parent and self.inherit else None
            agent = create_agent(choose_learner(world), genome, key.child(index, "agent"), policy)
            world.log_admission(world.add(genome, parent.id if parent else None, agent), genes=genome.genes())
        return done()

    def _is_random_search(self) -> bool:
        return isinstance(self.selection, RandomSelector)

    def check_new_run(self, config: "Config") -> None:
        if self._is_random_search():
            check_variation(config.genome, "body", "Use selection: tournament.")

    def mutates_genomes(self) -> bool:
        return not self._is_random_search()
