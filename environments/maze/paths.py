"""Shortest paths of canonical layout text, and the edits that never shorten them.

The kernels are imported on first use, because every command imports the genome and Numba's import is slow.
"""

import numpy as np

from environments.maze.layouts import find_agent_index
from environments.maze.rules import AGENT_CHARACTERS, GOAL


def _build_arguments(text: str) -> tuple[np.ndarray, int, int, int, np.ndarray]:
    cells, stride = np.frombuffer(bytearray(text, "ascii"), np.uint8), text.index("\n") + 1
    return cells, stride, find_agent_index(text), text.index("G"), np.zeros((2, len(text) + 2 * stride), np.int32)


def compute_shortest_path(text: str) -> int | None:
    """Return the minimum number of forward moves to the goal, or None if it is unreachable."""
    from environments.maze.path_kernels import measure_maze_path

    return measure_maze_path.unchecked(*_build_arguments(text)) or None


def lengthen_path(text: str, edit_count: int, rng: np.random.Generator) -> str:
    """Try `edit_count` random edits, and undo each that shortens or blocks the shortest path.

    The agent then gets a random heading, and swaps cells with the goal with probability 0.5.
    """
    from environments.maze.path_kernels import lengthen_maze_path

    cells, *arguments = _build_arguments(text)
    uniforms = rng.random((edit_count + 1, 2))
    start, goal = lengthen_maze_path.unchecked(cells, *arguments, uniforms[1:])
    swap_uniform, heading_uniform = uniforms[0].tolist()
    if swap_uniform < 0.5:
        start, goal = goal, start
    cells[start], cells[goal] = ord(AGENT_CHARACTERS[int(heading_uniform * len(AGENT_CHARACTERS))]), GOAL
    return cells.tobytes().decode()
