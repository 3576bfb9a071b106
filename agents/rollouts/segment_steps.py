"""The inner loop of a `Rollout`: choose actions, step the lanes and record. A domain may fuse it into a kernel."""

from typing import NamedTuple

import numba
import numpy as np

from agents.rollouts.actors import LanePolicies, create_actor
from agents.rollouts.lane_group import LaneGroup
from agents.rollouts.segments import Rollout


class SegmentBuffers(NamedTuple):
    """Each has shape (lanes, steps, channels), and `endings` (lanes, steps)."""

    observations: np.ndarray
    actions: np.ndarray
    draws: np.ndarray
    features: np.ndarray
    endings: np.ndarray


BUFFERS_TYPE = numba.types.NamedTuple([*[numba.float32[:, :, ::1]] * 4, numba.int32[:, ::1]], SegmentBuffers)


class SegmentStepper:
    """Fills `buffers` from the lanes of `group`. The caller restarts the lanes whose episodes end."""

    states: np.ndarray
    """(lanes, state_size): each lane's carried network state."""
    outputs: np.ndarray | None = None
    """(lanes, steps, outputs): the network's outputs, if they are recorded. A learner then need not compute them."""
    step_states: np.ndarray | None = None
    """(lanes, steps, state_size): the carried state after each step, if it is recorded."""

    def __init__(self, request: Rollout, group: LaneGroup) -> None:
        self.group, shape = group, (request.lane_count, request.step_count)
        observation_count, action_count = len(group.layout.observations), len(group.layout.actions)
        widths = observation_count, action_count, action_count, group.feature_count
        self.buffers = SegmentBuffers._make(
            [*(np.empty((*shape, width), np.float32) for width in widths), np.empty(shape, np.int32)]
        )
        self.states = request.policy.network.init_state(request.lane_count)

    def play_steps(self, step: int) -> int:
        """Play from `step` on, at most through the first step that ends an episode. Return the next step."""
        raise NotImplementedError


class BatchedStepper(SegmentStepper):
    """Any policy on any domain, one step for each call."""

    def __init__(self, request: Rollout, group: LaneGroup) -> None:
        super().__init__(request, group)
        self._lanes, scales = np.arange(request.lane_count), np.zeros(request.lane_count, np.float32)
        policies = [request.policy] * request.lane_count
        self._actor = create_actor(LanePolicies(policies, 0 * self._lanes, scales, request.sample, request.jitter))
        self.states = self._actor.states

    def play_steps(self, step: int) -> int:
        buffers = self.buffers
        buffers.observations[:, step] = self.group.observations
        result = self.group.step(self._lanes, self._actor)
        buffers.actions[:, step], buffers.draws[:, step] = self.group.encode_actions(result.actions), result.draws
        buffers.features[:, step], buffers.endings[:, step] = result.features, result.endings
        return step + 1
