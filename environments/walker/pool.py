"""The cpu engine as a `LanePool`: walkers that persist between calls from Python, each with its own genome."""

import copy
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from environments.genome import Layout
from environments.gymnasium.vector_env import NO_STEP_LIMIT
from environments.walker.bodies.body import Body
from environments.walker.course_loading import load_course
from environments.walker.physics.lane_step import LaneInputs, LaneOutputs, step_lanes
from environments.walker.physics.skeleton import get_skeleton
from environments.walker.physics.state import Ground, Skeleton, Walker
from environments.walker.physics.world import World
from environments.walker.task import FEATURE_COUNT
from environments.walker.terrains.course import Course

if TYPE_CHECKING:
    from environments.walker.genome import WalkerGenome


class _RowAllocator[Key: Hashable]:
    """Reference-counted rows of a table. Lanes with equal keys share a row, which keeps it in the processor's cache."""

    def __init__(self, lane_count: int) -> None:
        self.rows: dict[Key, int] = {}
        self.lane_keys: list[Key | None] = [None] * lane_count
        self._reference_counts = [0] * lane_count
        self._free_rows = list(reversed(range(lane_count)))

    def assign_row(self, lane: int, key: Key) -> tuple[int, bool]:
        """Release the row of `lane`. Return the row for `key`, and whether the caller must fill it."""
        previous_key, self.lane_keys[lane] = self.lane_keys[lane], key
        if previous_key is key:
            return self.rows[key], False
        if previous_key is not None:
            row = self.rows[previous_key]
            self._reference_counts[row] -= 1
            if not self._reference_counts[row]:
                self._free_rows.append(self.rows.pop(previous_key))
        if is_new := key not in self.rows:
            self.rows[key] = self._free_rows.pop()
        row = self.rows[key]
        self._reference_counts[row] += 1
        return row, is_new


class WalkerPool:
    """The kernel does not check bounds, so every genome must have the channel counts of `layout`."""

    def __init__(self, layout: Layout, lane_count: int, max_episode_steps: int = NO_STEP_LIMIT) -> None:
        self.layout, self.max_episode_steps = layout, max_episode_steps
        self._active_genomes: list[WalkerGenome | None] = [None] * lane_count
        self._grounds, self._skeletons = _RowAllocator[Course](lane_count), _RowAllocator[Body](lane_count)
        self._allocate_buffers()

    def _allocate_buffers(self) -> None:
        lane_count, layout = len(self._active_genomes), self.layout
        self.world: Any = World(Walker.array(lane_count), Skeleton.array(lane_count), Ground.array(lane_count))
        self.actions = np.zeros((lane_count, len(layout.actions)), np.float32)
        self.inputs = LaneInputs(
            self.actions, *(np.zeros(lane_count, dtype) for dtype in (np.int64, bool, np.int64, np.int64, np.float32))
        )
        self.outputs = LaneOutputs(
            np.zeros((lane_count, len(layout.observations)), np.float32),
            np.zeros((lane_count, FEATURE_COUNT), np.float32),
            *(np.zeros(lane_count, dtype) for dtype in (np.float64, np.int64, bool, bool, bool)),
        )
        self._all_lanes = np.arange(lane_count, dtype=np.uint32)

    def schedule_reset(
        self, lane: int, genome: "WalkerGenome", seed: int | None, rng: np.random.Generator | None
    ) -> None:
        """Make the next `advance_lanes` of `lane` start an episode of `genome`."""
        inputs = self.inputs
        course, inputs.pushes[lane] = genome.start(seed, rng)
        row, is_new = self._grounds.assign_row(lane, course)
        inputs.ground_indices[lane], inputs.reset_pending[lane] = row, True
        if is_new:
            load_course(course, self.world.grounds, row)
        if genome is not self._active_genomes[lane]:
            self._active_genomes[lane] = genome
            row, is_new = self._skeletons.assign_row(lane, genome.body)
            inputs.skeleton_indices[lane], inputs.horizons[lane] = row, genome.horizon
            if is_new:
                self.world.skeletons[row] = get_skeleton(genome.body)[0]

    def advance_lanes(self, lanes: np.ndarray | None = None, stall_timeout_steps: int = NO_STEP_LIMIT) -> int:
        """Step `lanes`, by default all, with `actions`. Return the number of episodes that ended."""
        order = self._all_lanes if lanes is None else lanes.astype(np.uint32)
        return step_lanes.unchecked(
            self.world, self.inputs, self.outputs, order, self.max_episode_steps, stall_timeout_steps
        )

    def get_course(self, lane: int) -> Course:
        course = self._grounds.lane_keys[lane]
        assert course, f"lane {lane} has not been started"
        return course

    def get_poses(self, lane: int) -> np.ndarray:
        """Return each part's centre of mass and angle, with shape (parts, 3)."""
        parts = self.world.walkers[lane]["parts"][: self.actions.shape[1] + 1]
        return np.column_stack([parts["x"], parts["y"], parts["angle"]])

    def __getstate__(self) -> dict[str, Any]:
        """Omit the ground and skeleton tables, which are mostly unused rows and can be rebuilt."""
        return {**vars(self), "world": self.world.walkers}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copy into new buffers: unpickled arrays may be read-only or lack the alignment that the kernel requires."""
        vars(self).update(state)
        self._allocate_buffers()
        buffers = self.world.walkers, *self.inputs, *self.outputs
        for buffer, saved in zip(buffers, (state["world"], *state["inputs"], *state["outputs"]), strict=True):
            buffer[:] = saved
        for course, row in self._grounds.rows.items():
            load_course(copy.deepcopy(course), self.world.grounds, row)
        for body, row in self._skeletons.rows.items():
            self.world.skeletons[row] = get_skeleton(body)[0]
