"""The domain of any genome that has `make_env`."""

from typing import ClassVar

from environments.action_space import ActionSpace
from environments.domain import Domain, Lanes
from environments.genome import Genome, get_spaces
from environments.renderer import Renderer


class GymnasiumDomain(Domain):
    name: ClassVar[str] = "gymnasium"
    engines: ClassVar[tuple[str, ...]] = ("gymnasium", "box2d")
    """Two names for one engine."""
    ending_names: ClassVar[tuple[str, ...]] = tuple(
        name.replace("finished", "terminated") for name in Domain.ending_names
    )
    """Gymnasium does not say whether a terminal state is a success or a failure."""
    min_lanes: ClassVar[int] = 4
    max_lanes: ClassVar[int] = 16

    def create_lanes(self, engine: str, lane_count: int, stall_timeout_steps: int | None) -> Lanes:
        from environments.gymnasium.lanes import GymnasiumLanes

        return GymnasiumLanes()

    def get_renderer(self, genome: Genome) -> Renderer | None:
        from environments.gymnasium.rendering import create_env_renderer

        if self.renderer or type(genome).make_env is Genome.make_env:
            return self.renderer
        return create_env_renderer(genome)

    def get_action_space(self, genome: Genome) -> ActionSpace:
        return ActionSpace.from_gymnasium(get_spaces(genome)[1])
