"""The base of stages that train one agent on many levels."""

from typing import TYPE_CHECKING, ClassVar

from poet.stages.capabilities import ADDS_AGENTS, RETIRES_PAIRS, TRAINS_FIRST_AGENT, UPDATES_PAIR_AGENTS, Capability
from poet.stages.stage import Stage

if TYPE_CHECKING:
    from poet.config.schema import Config

GENERALIST_ID = 0
"""The id of the first pair and of its agent, which every level shares."""


class GeneralistStage(Stage):
    """A stage that trains pair 0's agent on levels. It must be the only stage that trains, adds or retires pairs."""

    provides: ClassVar[tuple[Capability, ...]] = (TRAINS_FIRST_AGENT,)
    conflicts: ClassVar[tuple[Capability, ...]] = (TRAINS_FIRST_AGENT, ADDS_AGENTS, UPDATES_PAIR_AGENTS, RETIRES_PAIRS)

    def check(self, config: "Config") -> None:
        if config.genome.can_change_layout() and not config.learner.network.drives_any_body:
            raise ValueError(
                "a generalist has one body, but this genome's mutations change its observations and actions. "
                "For the walker, remove 'body' from genome.evolve, or set learner.network.name: body."
            )
