"""The benchmark's level generator and edits, as functions of canonical layout text."""

from collections.abc import Iterable

import numpy as np

from environments.core.errors import UserError
from environments.maze.paths import compute_shortest_path
from environments.maze.rules import AGENT_CHARACTERS, FLOOR, GOAL, WALL

EDIT_KINDS = NO_OP, FLIP_WALL, MOVE_GOAL = range(3)
_MAX_ATTEMPTS = 100_000


def sample_layout(width: int, height: int, wall_count: int, rng: np.random.Generator, min_path: int = 0) -> str:
    """Draw layouts until one has a shortest path of at least `min_path` moves. With 0, it may be unsolvable."""
    for _ in range(_MAX_ATTEMPTS):
        text = _draw_layout(width, height, wall_count, rng)
        if not min_path or (compute_shortest_path(text) or 0) >= min_path:
            return text
    raise UserError(
        f"None of {_MAX_ATTEMPTS:,} mazes of {width} x {height} cells with wall_count {wall_count} had a path of at "
        f"least min_path ({min_path}) moves. Lower min_path, or change wall_count."
    )


def _draw_layout(width: int, height: int, wall_count: int, rng: np.random.Generator) -> str:
    """Draw `wall_count` wall cells with replacement, then the agent, its heading and the goal uniformly."""
    text = bytearray(b"." * width + b"\n") * height
    cells = np.frombuffer(text, np.uint8)
    # One call to `random` is several times faster than separate calls to `integers`.
    uniforms = rng.random(wall_count + 3)
    agent_uniform, heading_uniform, goal_uniform = uniforms[:3].tolist()
    walls = (uniforms[3:] * (width * height)).astype(np.intp)
    cells[walls + walls // width] = WALL
    while text.count(FLOOR) < 2:  # The agent and the goal need a cell each.
        cells[_select_cell(cells, WALL, rng.random())] = FLOOR
    agent_character = AGENT_CHARACTERS[int(heading_uniform * len(AGENT_CHARACTERS))]
    text[_select_cell(cells, FLOOR, agent_uniform)] = ord(agent_character)
    text[_select_cell(cells, FLOOR, goal_uniform)] = GOAL
    return text.decode()


def sample_edit_kinds(edit_count: int, rng: np.random.Generator) -> list[int]:
    return [int(uniform * len(EDIT_KINDS)) for uniform in rng.random(edit_count).tolist()]


def apply_edits(layout_text: str, edit_kinds: Iterable[int], rng: np.random.Generator) -> str:
    """Apply the edits in order, each to a uniformly drawn eligible cell. An edit with no eligible cell is a no-op."""
    text = bytearray(layout_text, "ascii")
    cells = np.frombuffer(text, np.uint8)
    has_editable_cell = FLOOR in text or WALL in text
    for kind in edit_kinds:
        if kind == FLIP_WALL and has_editable_cell:
            while text[index := int(rng.random() * len(text))] not in (FLOOR, WALL):
                pass
            text[index] = FLOOR if text[index] == WALL else WALL
        elif kind == MOVE_GOAL and FLOOR in text:
            index = _select_cell(cells, FLOOR, rng.random())
            text[text.index(GOAL)], text[index] = FLOOR, GOAL
    return text.decode()


def _select_cell(cells: np.ndarray, character: int, uniform: float) -> int:
    """Map `uniform`, in [0, 1), to the index of one of the cells that hold `character`."""
    indices = (cells == character).nonzero()[0]
    return indices.item(int(uniform * len(indices)))
