"""Create the first pairs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Literal, cast

from pydantic import Field

from agents.learners.learner import Learner
from agents.policy import Policy
from agents.rollouts.jobs import Job, done
from environments.core.keys import Key
from environments.genome import Genome
from environments.genome_protocols import Embodied, check_protocol
from environments.objectives import EvolvedReward
from poet.stages.capabilities import ADDS_AGENTS, FOUNDS_POPULATION, Capability
from poet.stages.stage import Stage
from poet.state.world import Agent, World
from transfer.remap import remap

if TYPE_CHECKING:
    from poet.config.schema import Config

MAX_PAIRS = 10_000
Variation = Literal["none", "mutation", "body", "reward"]


def vary_genome(genome: Genome, variation: Variation, key: Key) -> Genome:
    if variation == "body":
        return cast(Embodied, genome).sample_body(key.rng())
    if variation == "reward":
        reward = genome.objective if isinstance(genome.objective, EvolvedReward) else EvolvedReward()
        return genome.replace(objective=reward.sample(key.rng(), genome.get_domain().reward_features))
    return genome.mutate(key.rng()) if variation == "mutation" else genome


def check_variation(genome: Genome, variation: Variation, advice: str) -> None:
    if variation == "body":
        check_protocol(genome, Embodied, "a random body", advice)
    if variation == "reward" and len(genome.get_domain().reward_features) < 2:
        raise ValueError(f"a random reward requires several reward features, and '{genome.name}' has one. {advice}")


def create_agent(learner: Learner, genome: Genome, key: Key, policy: Policy | None = None) -> Agent:
    """Return an agent that starts from `policy`, or else from new weights."""
    if policy:
        policy = remap(policy, genome.layout())
    else:
        policy = learner.create_policy(learner.network.get_layout(genome), key.child("weights"))
    return Agent(learner, learner.init(policy, key))


def choose_learner(world: World) -> Learner:
    """Return the config's learner that the fewest active agents use."""
    in_use = [agent.learner for agent in world.agents.values()]
    return min(world.config.learners, key=in_use.count)


class Populate(Stage):
    """Runs once, on an empty world."""

    name: str = "populate"
    provides: ClassVar[tuple[Capability, ...]] = (FOUNDS_POPULATION,)
    requires: ClassVar[tuple[Capability, ...]] = ()
    conflicts: ClassVar[tuple[Capability, ...]] = (FOUNDS_POPULATION,)
    pairs: int = Field(1, ge=1, le=MAX_PAIRS)
    variation: Variation = "none"
    """How the pairs differ from the config's genome: by a mutation, a random body or a random reward."""
    unvaried: int = Field(1, ge=0)
    """How many of them have the config's genome, whatever `variation` is."""
    agent: str | None = None
    """A stored agent to start from, named as for `poet evaluate`."""

    policy_loader: ClassVar[Callable[[str], Policy]]
    """Resolves `agent`. `poet.loading` injects it, because reading a stored run depends on the stages."""

    def load_policy(self) -> Policy | None:
        return Populate.policy_loader(self.agent) if self.agent else None

    def is_due(self, world: World) -> bool:
        return not world.pairs

    def __call__(self, world: World, key: Key) -> Job[None]:
        policy = self.load_policy()
        for index in range(self.pairs):
            genome = vary_genome(
                world.config.genome, "none" if index < self.unvaried else self.variation, key.child("genome", index)
            )
            pair = world.add(
                genome, None, create_agent(choose_learner(world), genome, key.child("agent", index), policy)
            )
            world.log("founded", pair=pair.id, genes=genome.genes())
        return done()

    def check(self, config: "Config") -> None:
        check_variation(config.genome, self.variation, "Use variation: mutation.")

    def get_capabilities(self) -> tuple[Capability, ...]:
        return (*self.provides, ADDS_AGENTS) if self.pairs > 1 else self.provides

    def mutates_genomes(self) -> bool:
        return self.variation == "mutation" and self.pairs > self.unvaried
