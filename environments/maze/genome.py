"""A maze as a genome: its layout, and the settings of its generator and edits."""

import bisect
from collections.abc import Callable, Generator, Hashable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from environments.core.errors import format_suggestion
from environments.core.settings import make_validation_error, normalise_key
from environments.genome import MAX_HORIZON, Difficulty, Genome, Layout
from environments.genome_protocols import WorstCase
from environments.maze import generation, layouts, paths
from environments.maze.families import MazeFamily, generate_family_layout
from environments.maze.rules import ACTIONS, OBSERVATION_CHANNELS

if TYPE_CHECKING:
    import gymnasium

DEFAULT_SIDE = 13
_MAX_EDIT_ATTEMPTS = 20
_POLICY_LAYOUT = Layout(OBSERVATION_CHANNELS, ACTIONS, discrete=True)
_DIFFICULTY_THRESHOLDS = (20, 40, 60)
"""The minimum shortest path, in moves, of difficulty levels 1, 2 and 3."""


class MazeGenome(Genome):
    """A grid maze with a 5 x 5 egocentric view and a reward for reaching the goal."""

    model_config = ConfigDict(validate_by_name=True)

    domain_name: ClassVar[str] = "maze"

    name: str = "maze"
    horizon: int = Field(250, ge=1, le=MAX_HORIZON)
    """The step limit, which also scales the reward."""
    solved_return: float = Field(0.1, gt=0, le=1)
    """The minimum return of a successful episode. At 0.1, every episode that reaches the goal is a success."""
    layout_text: str = Field(default=layouts.make_room(DEFAULT_SIDE, DEFAULT_SIDE), alias="layout")
    """The cells, without the border: `#` wall, `.` floor, `G` goal, and one of `>v<^` for the agent."""
    wall_count: int = Field(60, ge=0, le=10**6)
    """The number of wall cells that the generator draws, with replacement."""
    edit_count: int = Field(5, ge=1, le=10_000)
    """The number of edits in one mutation."""
    mutation: Literal["random", "lengthen"] = "random"
    """`random` is the benchmark's. With `lengthen`, an edit may also move the agent, and is undone if it shortens or
    blocks the shortest path."""
    solvable_only: bool = False
    """Redraw a sampled or mutated maze whose goal is unreachable. The benchmark's generator does not."""
    family: MazeFamily | None = None
    """If set, each episode's seed draws a maze of this family in place of `layout`."""

    @model_validator(mode="before")
    @classmethod
    def _parse_layout_key(cls, data: Any) -> Any:
        """Move the key `layout`, which is also the name of a `Genome` method, to the field `layout_text`."""
        if not isinstance(data, dict):
            return data
        known_keys = [field.alias or name for name, field in cls.model_fields.items()]
        fields = {}
        for key, value in data.items():
            if normalise_key(key) not in known_keys:
                raise make_validation_error(
                    str(key), f"unknown key. {format_suggestion(normalise_key(key), known_keys)}"
                )
            if normalise_key(key) != "layout":
                fields[key] = value
            elif "layout_text" in fields:
                raise make_validation_error(str(key), "given twice. Keep one.")
            else:
                try:
                    fields["layout_text"] = layouts.parse_layout(value)
                except layouts.LayoutError as error:
                    raise make_validation_error(str(key), str(error), error.item_index) from None
        return fields

    def __iter__(self) -> Generator[tuple[str, Any]]:
        """Yield fields under their file keys, which `to_dict` and `replace` then use."""
        for name, value in super().__iter__():
            yield "layout" if name == "layout_text" else name, value

    def __hash__(self) -> int:
        return hash(self.identity())

    @property
    def size(self) -> tuple[int, int]:
        """(width, height), without the border."""
        return layouts.get_size(self.layout_text)

    def compute_shortest_path(self) -> int | None:
        """Return the minimum number of forward moves to the goal, or None if it is unreachable."""
        return paths.compute_shortest_path(self.layout_text)

    def get_instance(self, seed: int) -> Self:
        """Return the fixed maze of the episode with `seed`."""
        if self.family is None:
            return self
        return self._replace_layout(generate_family_layout(self.family, self.wall_count, int(seed)))

    def get_worst_case(self) -> WorstCase | None:
        return self.family.worst_case if self.family else None

    def sample(self, rng: np.random.Generator) -> Self:
        """Return a random maze with this size and these settings."""
        return self._replace_layout(generation.sample_layout(*self.size, self.wall_count, rng, int(self.solvable_only)))

    def sample_easy(self, rng: np.random.Generator) -> Self:
        """Return a room without walls, with a random agent, heading and goal."""
        return self._replace_layout(generation.sample_layout(*self.size, 0, rng))

    def mutate(self, rng: np.random.Generator) -> Self:
        """Apply `edit_count` edits. A `random` one is a no-op, a wall flip or a goal move, with equal probability."""
        if self.mutation == "lengthen":
            return self._draw_mutant(lambda: paths.lengthen_path(self.layout_text, self.edit_count, rng))
        return self._apply_edits(generation.sample_edit_kinds(self.edit_count, rng), rng)

    def flip_walls(self, rng: np.random.Generator) -> Self:
        return self._apply_edits([generation.FLIP_WALL] * self.edit_count, rng)

    def move_goal(self, rng: np.random.Generator) -> Self:
        return self._apply_edits([generation.MOVE_GOAL], rng)

    def operators(self) -> dict[str, Callable[[np.random.Generator], Self]]:
        return {"flip_walls": self.flip_walls, "move_goal": self.move_goal}

    def _apply_edits(self, edit_kinds: list[int], rng: np.random.Generator) -> Self:
        return self._draw_mutant(lambda: generation.apply_edits(self.layout_text, edit_kinds, rng))

    def _draw_mutant(self, draw_layout: Callable[[], str]) -> Self:
        for _ in range(_MAX_EDIT_ATTEMPTS):
            text = draw_layout()
            if not self.solvable_only or paths.compute_shortest_path(text):
                return self._replace_layout(text)
        return self._replace_layout(self.layout_text)

    def _replace_layout(self, canonical_text: str) -> Self:
        """Skip validation, which costs more than generating the layout."""
        return self.model_copy(update={"layout_text": canonical_text, "family": None})

    def genes(self) -> dict[str, object]:
        """`shortest_path` is 0 if the goal is unreachable."""
        if self.family:
            return {"family": self.family.kind, "side": self.family.side}
        return {"walls": self.layout_text.count("#"), "shortest_path": self.compute_shortest_path() or 0}

    def parameters(self) -> np.ndarray:
        """Return the wall density, then the path length and the Manhattan distance to the goal over width + height."""
        text, (width, height) = self.layout_text, self.size
        (x, y, _), (goal_x, goal_y) = layouts.find_start(text), layouts.find_goal(text)
        distances = self.compute_shortest_path() or 0, abs(goal_x - x) + abs(goal_y - y)
        return np.array([text.count("#") / (width * height), *(distance / (width + height) for distance in distances)])

    def difficulty(self) -> Difficulty:
        """The measure is the shortest path. It is 0 if the goal is unreachable, below that of any solvable maze."""
        move_count = self.compute_shortest_path() or 0
        return Difficulty(bisect.bisect_right(_DIFFICULTY_THRESHOLDS, move_count), float(move_count))

    def identity(self) -> Hashable:
        return (self.family, self.wall_count, self.horizon) if self.family else (self.layout_text, self.horizon)

    def layout(self) -> Layout:
        return _POLICY_LAYOUT

    def get_observation_scale(self) -> float:
        return 1.0

    def make_env(self, render_mode: str | None = None) -> "gymnasium.Env":
        from environments.gymnasium.arguments import GenomeResolver
        from environments.maze.gymnasium_envs import MazeEnv

        return MazeEnv(self, GenomeResolver("maze", sample_genome=self.sample), render_mode)
