"""The compiled batch engine, which is the only implementation of the maze's dynamics and observation."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numba
import numpy as np

from environments.core.endings import FINISHED, OUT_OF_TIME, RUNNING
from environments.core.kernels.cache import entry_point
from environments.core.kernels.dialect import inline
from environments.core.kernels.vectors import Real
from environments.domain import Lanes
from environments.maze.rules import (
    ACTION_COUNT,
    AGENT_CHARACTERS,
    CELL_ENCODINGS,
    FLOOR,
    GOAL,
    HEADING_OFFSET,
    HEADING_VECTORS,
    MOVE_FORWARD,
    OBSERVATION_SIZE,
    TIME_PENALTY,
    TURN_LEFT,
    TURN_RIGHT,
    VIEW_DEPTH,
    VIEW_HALF_WIDTH,
    VIEW_SIZE,
    WALL,
)

if TYPE_CHECKING:
    from environments.maze.genome import MazeGenome


_PADDING = VIEW_DEPTH
"""The thickness of the wall around each grid, which keeps every view in bounds."""

# Columns of the state table. _POSITION indexes the lane's padded grid, whose rows are _STRIDE cells long.
_STATE_COLUMNS = _POSITION, _HEADING, _STRIDE, _STEP_COUNT, _HORIZON, _IS_RUNNING = range(6)

_HEADING_X, _HEADING_Y = np.array(HEADING_VECTORS).T.copy()
_AGENT_BYTES = np.array(list(AGENT_CHARACTERS.encode()))
_OBJECT_CHANNEL, _COLOUR_CHANNEL = (
    np.array([CELL_ENCODINGS.get(byte, CELL_ENCODINGS[FLOOR])[channel] for byte in range(256)], np.float32)
    for channel in range(2)
)

_INDICES, _INTEGER_TABLE = numba.int64[::1], numba.int64[:, ::1]
_GRIDS, _OBSERVATIONS = numba.uint8[:, ::1], numba.float32[:, ::1]


@inline
def _get_forward_offset(heading: int, stride: int) -> int:
    return _HEADING_X[heading & 3] + stride * _HEADING_Y[heading & 3]


@inline
def write_observation(grid: np.ndarray, state: np.ndarray, observation: np.ndarray) -> None:
    """The state channel of each cell is not written, so it must already be zero."""
    heading, stride = state[_HEADING], state[_STRIDE]
    forward, right = _get_forward_offset(heading, stride), _get_forward_offset(heading + 1, stride)
    far_left = state[_POSITION] + VIEW_DEPTH * forward - VIEW_HALF_WIDTH * right
    for column in range(VIEW_SIZE):
        for row in range(VIEW_SIZE):
            cell, channel = grid[far_left + column * right - row * forward], 3 * (column * VIEW_SIZE + row)
            observation[channel] = _OBJECT_CHANNEL[cell]
            observation[channel + 1] = _COLOUR_CHANNEL[cell]
    for other in range(4):
        observation[HEADING_OFFSET + other] = 1.0 if other == heading else 0.0


@inline
def step_maze(grid: np.ndarray, state: np.ndarray, action: int) -> tuple[float, int]:
    """Apply `action` to one lane, and return the reward and the ending."""
    target = state[_POSITION] + (action == MOVE_FORWARD) * _get_forward_offset(state[_HEADING], state[_STRIDE])
    cell = grid[target]
    # The goal blocks movement, as in the benchmark, so the terminal observation shows it one cell ahead.
    state[_POSITION] = target if cell == FLOOR else state[_POSITION]
    state[_HEADING] = (state[_HEADING] + (action == TURN_RIGHT) - (action == TURN_LEFT)) & 3
    state[_STEP_COUNT] += 1
    reward: Real = np.float32(0)
    ending = RUNNING
    if cell == GOAL:
        elapsed_fraction = np.float32(state[_STEP_COUNT]) / np.float32(state[_HORIZON])
        reward, ending = 1.0 - TIME_PENALTY * elapsed_fraction, FINISHED
    elif state[_STEP_COUNT] >= state[_HORIZON]:
        ending = OUT_OF_TIME
    state[_IS_RUNNING] = ending == RUNNING
    return reward, ending


@entry_point(_INDICES, numba.uint8[::1])
def find_invalid_lane(lanes: np.ndarray, is_seen: np.ndarray) -> int:
    """Return the index of the first of `lanes` that is out of range or repeated, or -1. `is_seen` is all zeros."""
    for index in range(len(lanes)):
        if not 0 <= lanes[index] < len(is_seen) or is_seen[lanes[index]]:
            return index
        is_seen[lanes[index]] = 1
    return -1


@entry_point(_GRIDS, _INTEGER_TABLE, _INDICES, numba.uint8[::1], _INTEGER_TABLE, _OBSERVATIONS)
def reset_mazes(
    grids: np.ndarray,
    states: np.ndarray,
    lanes: np.ndarray,
    texts: np.ndarray,
    headers: np.ndarray,
    observations: np.ndarray,
) -> None:
    """Load the concatenated layout `texts`. Each row of `headers` is (width, height, horizon)."""
    text_offset = 0
    for index in range(len(lanes)):
        grid, state, header = grids[lanes[index]], states[lanes[index]], headers[index]
        width, height, stride = header[0], header[1], header[0] + 2 * _PADDING
        origin = _PADDING * stride + _PADDING
        for position in range(stride * (height + 2 * _PADDING)):
            grid[position] = WALL
        state[_POSITION], state[_HEADING], state[_STRIDE] = origin, 0, stride
        state[_STEP_COUNT], state[_HORIZON], state[_IS_RUNNING] = 0, header[2], 1
        for y in range(height):
            for x in range(width):
                cell, position = texts[text_offset + x], origin + y * stride + x
                grid[position] = cell
                for heading in range(4):
                    if cell == _AGENT_BYTES[heading]:
                        state[_POSITION], state[_HEADING], grid[position] = position, heading, FLOOR
            text_offset += width + 1
        write_observation(grid, state, observations[index])


@entry_point(_GRIDS, _INTEGER_TABLE, _INDICES, _INDICES, _OBSERVATIONS, numba.float32[::1], numba.int32[::1])
def step_mazes(
    grids: np.ndarray,
    states: np.ndarray,
    lanes: np.ndarray,
    actions: np.ndarray,
    observations: np.ndarray,
    rewards: np.ndarray,
    endings: np.ndarray,
) -> int:
    """Step all `lanes` and return -1, or step none and return the index of an invalid action or an idle lane."""
    for index in range(len(lanes)):
        if not (0 <= actions[index] < ACTION_COUNT and states[lanes[index]][_IS_RUNNING]):
            return index
    for index in range(len(lanes)):
        grid, state = grids[lanes[index]], states[lanes[index]]
        rewards[index], endings[index] = step_maze(grid, state, actions[index])
        write_observation(grid, state, observations[index])
    return -1


def _to_index_vector(values: np.ndarray, name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1 or (array.dtype.kind not in "iu" and array.size):
        raise ValueError(f"{name} must be a 1-D integer array, got shape {array.shape} and dtype {array.dtype}")
    return array.astype(np.int64)  # The copy is contiguous and writable, as the kernels' signatures require.


class MazeLanes(Lanes):
    """`lane_count` independent episodes, each with its own maze, size and horizon. There is no autoreset.

    Results are newly allocated and follow the order of `lanes`. A call that raises changes no lane.
    """

    def __init__(self, lane_count: int) -> None:
        if lane_count < 1:
            raise ValueError(f"lane_count must be >= 1, got {lane_count}")
        self.lane_count = lane_count
        self.grids = np.zeros((lane_count, 0), np.uint8)
        self.states = np.zeros((lane_count, len(_STATE_COLUMNS)), np.int64)

    def reset(self, lanes: np.ndarray, genomes: Sequence["MazeGenome"], seeds: np.ndarray) -> np.ndarray:  # type: ignore[override]
        """Start an episode in each of `lanes` and return the observations. Only a `family` reads its seed."""
        lanes = self._validate_lanes(lanes)
        if not len(lanes) == len(genomes) == len(seeds):
            raise ValueError(
                f"lanes, genomes and seeds must have equal lengths, got {len(lanes)}, {len(genomes)} and {len(seeds)}"
            )
        for index, genome in enumerate(genomes):
            if not hasattr(genome, "layout_text"):
                raise TypeError(f"genomes[{index}] must be a MazeGenome, got {type(genome).__name__}")
        genomes = [genome.get_instance(seed) for genome, seed in zip(genomes, seeds, strict=True)]
        headers = np.array([(*genome.size, genome.horizon) for genome in genomes], np.int64).reshape(-1, 3)
        texts = np.frombuffer(bytearray("".join([genome.layout_text for genome in genomes]), "ascii"), np.uint8)
        self._reserve_cells((headers[:, :2] + 2 * _PADDING).prod(axis=1).max(initial=0))
        observations = np.zeros((len(lanes), OBSERVATION_SIZE), np.float32)
        reset_mazes(self.grids, self.states, lanes, texts, headers, observations)
        return observations

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Apply `actions[i]` to `lanes[i]` and return (observations, rewards, endings)."""
        lanes, actions = self._validate_lanes(lanes), _to_index_vector(actions, "actions")
        count = len(lanes)
        if len(actions) != count:
            raise ValueError(f"lanes and actions must have equal lengths, got {count} and {len(actions)}")
        observations = np.zeros((count, OBSERVATION_SIZE), np.float32)
        rewards, endings = np.empty(count, np.float32), np.empty(count, np.int32)
        index = step_mazes(self.grids, self.states, lanes, actions, observations, rewards, endings)
        if index < 0:
            return observations, rewards, endings
        if not 0 <= actions[index] < ACTION_COUNT:
            raise ValueError(f"actions[{index}] must be from 0 to {ACTION_COUNT - 1}, got {actions[index]}")
        raise ValueError(f"lane {lanes[index]} has no running episode; reset it before stepping")

    def get_poses(self, lanes: np.ndarray) -> np.ndarray:
        """Return the agent's (x, y, heading) in each of `lanes`, with shape (len(lanes), 3)."""
        lanes = self._validate_lanes(lanes)
        states = self.states[lanes]
        if not states[:, _STRIDE].all():
            raise ValueError(f"lane {lanes[states[:, _STRIDE].argmin()]} has never been reset")
        y, x = np.divmod(states[:, _POSITION], states[:, _STRIDE])
        return np.column_stack([x - _PADDING, y - _PADDING, states[:, _HEADING]])

    def _validate_lanes(self, lanes: np.ndarray) -> np.ndarray:
        lanes = _to_index_vector(lanes, "lanes")
        if (index := find_invalid_lane(lanes, np.zeros(self.lane_count, np.uint8))) >= 0:
            raise ValueError(
                f"lanes must be distinct and from 0 to {self.lane_count - 1}, got lanes[{index}] = {lanes[index]}"
            )
        return lanes

    def _reserve_cells(self, cell_count: int) -> None:
        if (missing_count := cell_count - self.grids.shape[1]) > 0:
            self.grids = np.pad(self.grids, ((0, 0), (0, missing_count)))


def replay_actions(genome: "MazeGenome", actions: Iterable[int]) -> np.ndarray:
    """Return the agent's (x, y, heading) at the start and after each action, until the episode ends."""
    engine, lanes = MazeLanes(1), np.zeros(1, np.int64)
    engine.reset(lanes, [genome], np.zeros(1, np.int64))
    poses = [engine.get_poses(lanes)]
    for action in actions:
        _, _, endings = engine.step(lanes, np.array([action]))
        poses.append(engine.get_poses(lanes))
        if endings[0] != RUNNING:
            break
    return np.concatenate(poses)
