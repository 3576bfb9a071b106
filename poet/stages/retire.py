"""Move pairs to the archive, to keep the population within its capacity."""

import math
from typing import ClassVar

from pydantic import Field

from agents.rollouts.jobs import Job, done
from environments.core.keys import Key
from environments.core.settings import Count
from poet.stages.capabilities import RETIRES_PAIRS, Capability
from poet.stages.populate import MAX_PAIRS
from poet.stages.selectors import OldestSelector, Selector
from poet.stages.stage import Stage
from poet.state.world import World


class Retire(Stage):
    name: str = "retire"
    provides: ClassVar[tuple[Capability, ...]] = (RETIRES_PAIRS,)
    capacity: int = Field(20, ge=1, le=MAX_PAIRS)
    order: Selector = OldestSelector()
    """Which pairs retire first. If it selects too few, the oldest of the others follow."""
    give_up_after: Count | None = None
    """An unsolved child retires after this many iterations without progress."""
    deadline: Count | None = None
    """A pair that is not solved this many iterations after its admission retires, unless it is the last one."""

    def __call__(self, world: World, key: Key) -> Job[None]:
        for pair in world.get_active_pairs():
            is_stalled = pair.parent is not None and world.iteration - pair.improved >= (self.give_up_after or math.inf)
            is_overdue = pair.solved is None and world.iteration - pair.admitted >= (self.deadline or math.inf)
            if (is_stalled or is_overdue) and not pair.has_reached_goal and len(world.active_ids) > 1:
                world.retire(pair)
        pairs = world.get_active_pairs()
        if len(pairs) > self.capacity:
            selected = self.order.select_pairs(world, pairs, key.child("selection").rng())
            for pair in list(dict.fromkeys(selected + pairs))[: len(pairs) - self.capacity]:
                world.retire(pair)
        return done()
