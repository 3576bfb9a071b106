"""What stages do to the world. Stages declare these, and a config is valid only if the declarations fit together."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Capability:
    """Something that a stage provides, requires of an earlier stage, or cannot run beside."""

    description: str
    """Completes "a stage that ..." in error messages."""


FOUNDS_POPULATION = Capability("creates the first pairs")
SCORES_PAIRS = Capability("scores pairs")
PROPOSES_CANDIDATES = Capability("proposes candidate environments")
ADDS_AGENTS = Capability("adds more agents")
UPDATES_PAIR_AGENTS = Capability("trains or replaces each pair's own agent")
RETIRES_PAIRS = Capability("retires pairs")
TRAINS_FIRST_AGENT = Capability("trains pair 0's agent on environments of its own choice")
