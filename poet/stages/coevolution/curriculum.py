"""The POET paper's direct-path control: one lineage, stepping straight towards a chosen environment."""

from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from pydantic import ValidationError, field_validator

from agents.rollouts.jobs import Job, done
from environments.core.keys import Key
from environments.core.settings import Fraction, Settings
from environments.genome import Genome
from environments.genome_protocols import Interpolable, check_protocol
from poet.stages.capabilities import ADDS_AGENTS, RETIRES_PAIRS, SCORES_PAIRS, Capability
from poet.stages.populate import create_agent
from poet.stages.stage import Stage
from poet.stages.validation import describe_first_error
from poet.state.world import World

if TYPE_CHECKING:
    from poet.config.schema import Config


class Curriculum(Stage):
    """The config's genome is the start. The last step has the target's own course."""

    name: str = "curriculum"
    provides: ClassVar[tuple[Capability, ...]] = (ADDS_AGENTS, RETIRES_PAIRS)
    requires: ClassVar[tuple[Capability, ...]] = (SCORES_PAIRS,)
    course_settings: ClassVar[tuple[str, ...]] = ("target",)
    target: dict[str, Any]
    """The final genes (for the walker, those of an `obstacles` terrain), or a COURSE such as DIR:PAIR."""
    threshold: float = 200.0
    """The score at which the agent moves to the next environment."""
    chance: Fraction = 0.5
    """The probability that each gene moves in one step."""
    inherit: bool = False
    """The agent keeps its critic, optimiser state and schedules on each new environment, as with `contest.inherit`."""

    @field_validator("target", mode="before")
    @classmethod
    def _extract_genes(cls, target: object) -> object:
        if isinstance(target, Genome):
            check_protocol(target, Interpolable, "a direct path's target")
            return cast(Interpolable, target).get_target_genes()
        return target.to_dict() if isinstance(target, Settings) else target

    def __call__(self, world: World, key: Key) -> Job[None]:
        pair = world.get_active_pairs()[-1]
        if pair.score >= self.threshold:
            genome = cast(Interpolable, pair.genome).step_towards(self.target, self.chance, key.rng())
            if genome != pair.genome:
                agent = world.agents[pair.agent]
                if not self.inherit or genome.layout() != pair.genome.layout():
                    agent = create_agent(agent.learner, genome, key, agent.policy)
                world.log_admission(world.add(genome, pair.id, agent), genes=genome.genes())
                world.retire(pair)
        return done()

    def check(self, config: "Config") -> None:
        check_protocol(config.genome, Interpolable, "stage 'curriculum'")
        try:
            self.fill_defaults(config.genome)
        except ValidationError as error:
            raise ValueError(describe_first_error(error, "target")) from None

    def fill_defaults(self, genome: Genome) -> Self:
        return self.replace(target=cast(Interpolable, genome).parse_target_genes(self.target))

    def get_score_thresholds(self) -> dict[str, float]:
        return {"threshold": self.threshold}
