"""The fused inner loop of a `Rollout` on the walker's `cpu` engine. The policy acts on all lanes as one batch."""

from typing import NamedTuple, cast

import numba
import numpy as np

from agents.networks.kernels.batches import PERCEPTRON_TYPE, BatchPerceptron, create_batch_perceptron, predict_rows
from agents.networks.mlp import Mlp
from agents.networks.noise import get_noise_table
from agents.rollouts.lane_group import LaneGroup
from agents.rollouts.segment_steps import BUFFERS_TYPE, SegmentBuffers, SegmentStepper
from agents.rollouts.segments import Rollout
from agents.rollouts.walker.episode import HEADS, Episode, get_step_position, select_action
from environments.core.endings import OUT_OF_TIME, RUNNING, UNSTABLE
from environments.core.kernels.cache import entry_point
from environments.core.kernels.prefetch import prefetch_element
from environments.gymnasium.vector_env import NO_STEP_LIMIT
from environments.walker.cpu_lanes import CpuLanes
from environments.walker.physics.lane_step import INPUTS_TYPE, OUTPUTS_TYPE, LaneInputs, LaneOutputs, advance_lanes
from environments.walker.physics.processor import WORLD_TYPE
from environments.walker.physics.world import World
from environments.walker.task import FEATURE_COUNT


class LaneTables(NamedTuple):
    """The arrays up to `step_limits` have a row for each lane."""

    order: np.ndarray
    streams: np.ndarray
    step_counts: np.ndarray
    step_limits: np.ndarray
    step_outputs: np.ndarray
    """Scratch space for the network's outputs in one step."""
    outputs: np.ndarray
    action_std: np.ndarray
    noise: np.ndarray


_FLOATS, _STEPS, _INTEGERS = numba.float32[::1], numba.float32[:, :, ::1], numba.int64[::1]
_INDICES = numba.uint32[::1]
_TABLES_TYPE = numba.types.NamedTuple(
    [_INDICES, _INDICES, _INTEGERS, _INTEGERS, numba.float32[:, ::1], _STEPS, _FLOATS, _FLOATS], LaneTables
)


@entry_point(
    *(WORLD_TYPE, INPUTS_TYPE, OUTPUTS_TYPE, PERCEPTRON_TYPE, Episode.get_array_type(), _TABLES_TYPE, BUFFERS_TYPE),
    numba.int64,
)
def run_segment_steps(
    world: World,
    inputs: LaneInputs,
    results: LaneOutputs,
    network: BatchPerceptron,
    options: list[Episode],
    tables: LaneTables,
    buffers: SegmentBuffers,
    first_step: int,
) -> int:
    """Implement `SegmentStepper.play_steps`. `options[0]` has the head, exploration and timeout of every lane."""
    lane_count, step_count = buffers.endings.shape
    for step in range(first_step, step_count):
        for lane in range(lane_count):
            prefetch_element(tables.noise, get_step_position(tables.streams[lane], tables.step_counts[lane]))
        predict_rows(network, results.observations, tables.step_outputs)
        for lane in range(lane_count):
            for channel in range(buffers.observations.shape[2]):
                buffers.observations[lane, step, channel] = results.observations[lane, channel] + 0.0
            outputs = tables.step_outputs[lane]
            for channel in range(len(outputs)):
                tables.outputs[lane, step, channel] = outputs[channel]
            noise = tables.noise[get_step_position(tables.streams[lane], tables.step_counts[lane]) :]
            buffers.endings[lane, step] = RUNNING
            for limb in range(len(tables.action_std)):
                draw, action = select_action(options[0], outputs, tables.action_std, noise, limb)
                if action != action:  # Finite weights can still overflow.
                    buffers.endings[lane, step], action = UNSTABLE, 0.0
                inputs.actions[lane, limb] = buffers.actions[lane, step, limb] = action
                buffers.draws[lane, step, limb] = draw

        advance_lanes(world, inputs, results, tables.order, NO_STEP_LIMIT, options[0].stall_timeout_steps)
        has_ended = False
        for lane in range(lane_count):
            for feature in range(FEATURE_COUNT):
                buffers.features[lane, step, feature] = results.features[lane, feature] + 0.0
            tables.step_counts[lane] += 1
            ending = max(buffers.endings[lane, step], results.endings[lane])
            if ending == RUNNING and tables.step_counts[lane] >= tables.step_limits[lane]:
                ending = OUT_OF_TIME
            buffers.endings[lane, step] = ending
            has_ended |= ending != RUNNING
        if has_ended:
            return step + 1
    return step_count


class WalkerStepper(SegmentStepper):
    def __init__(self, request: Rollout, group: LaneGroup) -> None:
        super().__init__(request, group)
        policy, self._pool = request.policy, cast(CpuLanes, group.engine).pool
        (sizes,) = (network := cast(Mlp, policy.network)).get_perceptron_sizes(policy.shape)
        options = Episode.array(1)
        options["head"], options["sample"], options["jitter"] = HEADS.index(policy.head), request.sample, request.jitter
        options["stall_timeout_steps"] = request.patience or NO_STEP_LIMIT
        self.outputs = np.empty((request.lane_count, request.step_count, sizes[-1]), np.float32)
        tables = LaneTables(
            *(np.arange(request.lane_count, dtype=np.uint32), group.streams, group.step_counts, group.step_limits),
            step_outputs=np.empty((request.lane_count, sizes[-1]), np.float32),
            outputs=self.outputs,
            action_std=np.exp(policy.log_std),
            noise=get_noise_table(),
        )
        perceptron = create_batch_perceptron(sizes, network.activation, policy.weights, policy.normaliser)
        self._arguments = self._pool.world, self._pool.inputs, self._pool.outputs, perceptron, options, tables

    def play_steps(self, step: int) -> int:
        next_step: int = run_segment_steps.unchecked(*self._arguments, self.buffers, step)
        np.add(self._pool.outputs.observations, 0, out=self.group.observations)
        return next_step
