"""The kernels of `paths`. `cells` holds the bytes of canonical layout text, whose rows are `stride` long."""

import numba
import numpy as np

from environments.core.kernels.cache import entry_point
from environments.core.kernels.dialect import kernel
from environments.maze.rules import FLOOR, WALL

_MOVE_AGENT_PROBABILITY = _MOVE_GOAL_PROBABILITY = 0.1
"""The other edits flip a cell."""
_NEWLINE = ord("\n")
_CELLS, _SCRATCH = numba.uint8[::1], numba.int32[:, ::1]


@kernel
def _search_path(cells: np.ndarray, stride: int, start: int, goal: int, scratch: np.ndarray) -> int:
    """Return the moves from `start` to `goal` by breadth-first search, or 0 if there is no path.

    Newlines are impassable, so rows do not wrap. `is_open` has `stride` zeros before and after the cells.
    """
    is_open, queue = scratch[0], scratch[1]
    for index in range(len(cells)):
        is_open[stride + index] = (cells[index] != WALL) & (cells[index] != _NEWLINE)
    queue[0], is_open[stride + start] = stride + start, 0
    head, tail, move_count = 0, 1, 0
    while head < tail:
        frontier_stop, move_count = tail, move_count + 1
        for position in range(head, frontier_stop):
            cell = queue[position]
            for neighbour in (cell - 1, cell + 1, cell - stride, cell + stride):
                queue[tail] = neighbour
                tail += is_open[neighbour]
                is_open[neighbour] = 0
        if not is_open[stride + goal]:
            return move_count
        head = frontier_stop
    return 0


@entry_point(_CELLS, numba.int64, numba.int64, numba.int64, _SCRATCH)
def measure_maze_path(cells: np.ndarray, stride: int, start: int, goal: int, scratch: np.ndarray) -> int:
    return _search_path(cells, stride, start, goal, scratch)


@entry_point(_CELLS, numba.int64, numba.int64, numba.int64, _SCRATCH, numba.float64[:, ::1])
def lengthen_maze_path(
    cells: np.ndarray, stride: int, start: int, goal: int, scratch: np.ndarray, uniforms: np.ndarray
) -> tuple[int, int]:
    """Try one edit of `cells` for each row of `uniforms`: (cell, kind). Return the new `start` and `goal`."""
    cells[start] = cells[goal] = FLOOR
    move_count, width = _search_path(cells, stride, start, goal, scratch), stride - 1
    for row in range(len(uniforms)):
        index, kind = int(uniforms[row][0] * (len(cells) // stride * width)), uniforms[row][1]
        index += index // width
        old_cell, new_start, new_goal = cells[index], start, goal
        if index in (start, goal):
            continue
        if kind >= _MOVE_AGENT_PROBABILITY + _MOVE_GOAL_PROBABILITY:
            cells[index] = FLOOR if old_cell == WALL else WALL
        elif old_cell == WALL:
            continue
        elif kind < _MOVE_AGENT_PROBABILITY:
            new_start = index
        else:
            new_goal = index
        new_count = _search_path(cells, stride, new_start, new_goal, scratch)
        if new_count >= move_count:
            move_count, start, goal = new_count, new_start, new_goal
        else:
            cells[index] = old_cell
    return start, goal
