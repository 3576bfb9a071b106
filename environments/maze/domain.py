"""The maze as a domain."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from environments.domain import Domain, Lanes
from environments.genome import Genome
from environments.renderer import Renderer


class MazeDomain(Domain):
    name: ClassVar[str] = "maze"
    return_scale: ClassVar[float] = 1.0
    max_return: ClassVar[float] = 1.0
    min_lanes: ClassVar[int] = 256
    max_lanes: ClassVar[int] = 2048
    releases_gil: ClassVar[bool] = True
    scores_sampled_actions: ClassVar[bool] = True

    def create_lanes(self, engine: str, lane_count: int, stall_timeout_steps: int | None) -> Lanes:
        from environments.maze.engine import MazeLanes

        return MazeLanes(lane_count)

    def get_renderer(self, genome: Genome) -> Renderer:
        from environments.maze.rendering import MazeEpisodeRenderer

        return self.renderer or MazeEpisodeRenderer()

    def get_courses(self) -> Mapping[str, Genome]:
        from environments.maze.suite import COURSES  # Building a genome needs its domain to be defined.

        return COURSES

    def get_suites(self) -> Mapping[str, Sequence[str]]:
        from environments.maze.suite import SUITES

        return SUITES
