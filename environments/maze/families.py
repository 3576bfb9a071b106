"""Courses with a different maze for each episode seed. They are for evaluation: no training level comes from them."""

import functools
import itertools
from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.settings import Settings
from environments.genome_protocols import WorstCase
from environments.maze.generation import sample_layout
from environments.maze.layouts import MAX_SIDE
from environments.maze.paths import compute_shortest_path, lengthen_path
from environments.maze.rules import AGENT_CHARACTERS, FLOOR, GOAL, WALL

_CROSSING_WALL_COUNT = 5
_MAX_RESTARTS, _STEPS_PER_RESTART = 40, 5000
_MAX_LINE_LENGTH, _WALL_LINE_PROBABILITY = 10, 0.4
type _Cell = tuple[int, int]
"""(y, x)."""


class MazeFamily(Settings):
    kind: Literal["random", "winding", "lines", "corridor", "four-rooms", "crossing", "perfect"] = "random"
    """`random` is the training generator, restricted by `min_path`. `winding` edits such a maze at random until its
    path is that long, and `lines` does so by drawing straight lines of wall and floor. The others are the
    benchmark's test families."""
    side: int = Field(13, ge=5, le=MAX_SIDE)
    """The width and height. It must be odd for the benchmark's test families."""
    min_path: int = Field(1, ge=1)
    """For `random`, `winding` and `lines`: the minimum shortest path, in moves."""
    worst_case: WorstCase | None = None
    """Score an agent only on the mazes of this family that it solves least often."""

    @model_validator(mode="after")
    def _check_side(self) -> Self:
        if self.kind in _GENERATORS and self.side % 2 == 0:
            raise ValueError(f"side ({self.side}) must be odd for kind '{self.kind}'")
        return self


@functools.lru_cache(maxsize=16_384)
def generate_family_layout(family: MazeFamily, wall_count: int, seed: int) -> str:
    rng = Key(seed).child("maze family").rng()
    if family.kind in _GENERATORS:
        return _GENERATORS[family.kind](family.side, rng)
    if family.kind in _MUTATIONS:
        return _climb_to_min_path(family, wall_count, rng)
    return sample_layout(family.side, family.side, wall_count, rng, family.min_path)


def _climb_to_min_path(family: MazeFamily, wall_count: int, rng: np.random.Generator) -> str:
    """Hill-climb on the shortest path, from random mazes."""
    for _ in range(_MAX_RESTARTS):
        text, move_count = sample_layout(family.side, family.side, wall_count, rng, 1), 1
        for _ in range(_STEPS_PER_RESTART):
            mutant = _MUTATIONS[family.kind](text, rng)
            if (mutant_count := compute_shortest_path(mutant) or 0) >= family.min_path:
                return mutant
            if mutant_count >= move_count:
                text, move_count = mutant, mutant_count
    raise UserError(f"Random edits did not reach a path of family.min_path ({family.min_path}) moves. Lower it.")


def _draw_random_line(text: str, rng: np.random.Generator) -> str:
    """Overwrite part of a row or column of a square maze with wall or floor, except for the agent and the goal."""
    cells, side = bytearray(text, "ascii"), text.index("\n")
    axis_uniform, line_uniform, length_uniform, offset_uniform, wall_uniform = rng.random(5).tolist()
    along, across = (1, side + 1) if axis_uniform < 0.5 else (side + 1, 1)
    origin, length = int(line_uniform * side) * across, 2 + int(length_uniform * (_MAX_LINE_LENGTH - 1))
    stop = 1 + int(offset_uniform * (side + length - 1))
    for index in range(origin + max(stop - length, 0) * along, origin + min(stop, side) * along, along):
        if cells[index] in (WALL, FLOOR):
            cells[index] = WALL if wall_uniform < _WALL_LINE_PROBABILITY else FLOOR
    return cells.decode()


def _format_layout(is_wall: np.ndarray, agent: _Cell, goal: _Cell, heading: int = 0) -> str:
    cells = np.where(is_wall, WALL, FLOOR).astype(np.uint8)
    cells[agent], cells[goal] = ord(AGENT_CHARACTERS[heading]), GOAL
    return "".join(row.tobytes().decode() + "\n" for row in cells)


def _generate_corridor(side: int, rng: np.random.Generator) -> str:
    """Two facing rows of dead ends, with the goal at the far end of one."""
    is_wall, middle = np.zeros((side, side), bool), side // 2
    is_wall[1:-1, 1::2] = is_wall[middle, 1:-1] = True
    goal = middle + int(rng.choice([-1, 1])), int(rng.choice(range(2, side - 1, 2)))
    return _format_layout(is_wall, (middle, 0), goal)


def _generate_four_rooms(side: int, rng: np.random.Generator) -> str:
    is_wall, middle = np.zeros((side, side), bool), side // 2
    is_wall[middle] = is_wall[:, middle] = True
    agent, goal = map(tuple, rng.choice(np.argwhere(~is_wall), 2, replace=False))
    door_xs, door_ys = rng.integers(middle, size=(2, 2)) + [0, middle + 1]
    is_wall[middle, door_xs] = is_wall[door_ys, middle] = False
    return _format_layout(is_wall, agent, goal, int(rng.integers(4)))


def _generate_crossing(side: int, rng: np.random.Generator) -> str:
    """Walls that span the grid, each with one gap. The gaps lie on a path from the top left to the bottom right."""
    lines = rng.permutation(list(itertools.product(range(2), range(1, side, 2))))[:_CROSSING_WALL_COUNT]
    bounds = [[-1, *sorted(lines[lines[:, 0] == axis, 1]), side] for axis in range(2)]
    is_wall, room = np.zeros((side, side), bool), [0, 0]
    is_wall[bounds[0][1:-1]] = is_wall[:, bounds[1][1:-1]] = True
    for axis in rng.permutation(lines[:, 0]).tolist():
        room[axis] += 1
        low, high = bounds[1 - axis][room[1 - axis] :][:2]
        is_wall.swapaxes(0, axis)[bounds[axis][room[axis]], rng.integers(low + 1, high)] = False
    return _format_layout(is_wall, (0, 0), (side - 1, side - 1))


def _generate_perfect_maze(side: int, rng: np.random.Generator) -> str:
    """A random spanning tree by Kruskal's algorithm, with the agent and the goal in different corners."""
    from scipy.cluster.hierarchy import DisjointSet

    is_wall, trees = np.ones((side, side), bool), DisjointSet(itertools.product(range(0, side, 2), repeat=2))
    is_wall[::2, ::2] = False
    for y, x in rng.permutation(np.argwhere(np.indices((side, side)).sum(0) % 2)).tolist():
        is_wall[y, x] = not trees.merge((y - y % 2, x - x % 2), (y + y % 2, x + x % 2))
    agent, goal = map(tuple, rng.choice(list(itertools.product((0, side - 1), repeat=2)), 2, replace=False))
    return _format_layout(is_wall, agent, goal)


_MUTATIONS: dict[str, Callable[[str, np.random.Generator], str]] = {
    "winding": lambda text, rng: lengthen_path(text, 10, rng),
    "lines": _draw_random_line,
}
_GENERATORS: dict[str, Callable[[int, np.random.Generator], str]] = {
    "corridor": _generate_corridor,
    "four-rooms": _generate_four_rooms,
    "crossing": _generate_crossing,
    "perfect": _generate_perfect_maze,
}
