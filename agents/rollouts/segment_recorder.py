"""Divide a stepper's buffers into trajectories, and record the episodes that remain open."""

import numpy as np

from agents.rollouts.segment_steps import SegmentStepper
from agents.rollouts.segments import OpenEpisodes, Rollout, Segment
from agents.rollouts.transitions import Transitions
from environments.core.endings import RUNNING
from environments.genome import Genome


class SegmentRecorder:
    def __init__(self, request: Rollout, stepper: SegmentStepper) -> None:
        self._request, self._stepper, self._lane_states = request, stepper, stepper.states.copy()
        self._stop_rows: list[np.ndarray] = []
        self._final_observations: list[np.ndarray] = []
        self._episode_lengths: list[np.ndarray] = []
        self._genomes: list[Genome] = []

    def end_trajectories(self, lanes: np.ndarray, step: int) -> None:
        """Record that the trajectories of `lanes` stop before `step`. The lanes must not have restarted yet."""
        group = self._stepper.group
        self._stop_rows.append(lanes * self._request.step_count + step)
        self._final_observations.append(group.observations[lanes])
        self._episode_lengths.append(group.step_counts[lanes])
        self._genomes += [group.genomes[lane] for lane in lanes.tolist()]

    def build_segment(self) -> Segment:
        request, stepper, group = self._request, self._stepper, self._stepper.group
        buffers, previous, row_count = stepper.buffers, request.open_episodes, request.lane_count * request.step_count
        open_lanes = np.flatnonzero(buffers.endings[:, -1] == RUNNING)
        self.end_trajectories(open_lanes, request.step_count)
        order = (stop_rows := np.concatenate(self._stop_rows)).argsort()
        stop_rows = stop_rows[order]
        lengths = np.diff(stop_rows, prepend=0)
        is_first_in_lane = (stop_rows - lengths) % request.step_count == 0
        initial_states = request.policy.network.init_state(len(order))
        initial_states[is_first_in_lane] = self._lane_states
        observations, actions, draws, features = (values.reshape(row_count, -1) for values in buffers[:4])
        transitions = Transitions(
            *(observations, actions, draws, features),
            lengths=lengths,
            endings=buffers.endings.ravel()[stop_rows - 1],
            final_observations=np.concatenate(self._final_observations)[order],
            initial_states=initial_states,
            genomes=[self._genomes[index] for index in order.tolist()],
            outputs=None if stepper.outputs is None else stepper.outputs.reshape(row_count, -1),
            states=None if stepper.step_states is None else stepper.step_states.reshape(row_count, -1),
        )

        feature_sums, open_sums = transitions.sum_features(), np.zeros((request.lane_count, group.feature_count))
        if previous and previous.feature_sums is not None:
            feature_sums[is_first_in_lane] += previous.feature_sums
        open_sums[open_lanes] = feature_sums[transitions.endings == RUNNING]
        actions = buffers.actions.argmax(-1) if group.layout.discrete else buffers.actions
        history = _extend_history(previous, actions, group.step_counts)
        open_episodes = OpenEpisodes(
            tuple(group.genomes), group.seeds.copy(), group.step_counts.copy(), history, stepper.states, open_sums
        )
        return Segment(transitions, np.concatenate(self._episode_lengths)[order], feature_sums, open_episodes)


def _extend_history(previous: OpenEpisodes | None, actions: np.ndarray, step_counts: np.ndarray) -> np.ndarray:
    """Return the actions of each lane's open episode, given a segment's (lanes, steps, ...) `actions`."""
    step_count, parts = actions.shape[1], []
    earlier_stops = previous.step_counts.cumsum().tolist() if previous else []
    for lane, count in enumerate(step_counts.tolist()):
        if previous and count > step_count:
            parts.append(previous.actions[earlier_stops[lane] - (count - step_count) : earlier_stops[lane]])
        parts.append(actions[lane, max(step_count - count, 0) :])
    return np.concatenate(parts)
