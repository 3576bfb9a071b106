"""Play whole episodes on any domain's `Lanes`, with any policy, which acts on the whole batch between steps."""

import contextlib
from collections import defaultdict
from collections.abc import Hashable, Iterator

import numpy as np

from agents.external_policy import ExternalPolicy
from agents.policy import Policy
from agents.rollouts.actors import Actor, ExternalActor, LanePolicies, create_actor, get_actor_key
from agents.rollouts.batch import EpisodeBatch, PartialResult, summarise_recording
from agents.rollouts.lane_group import LaneGroup, StepResult
from agents.rollouts.requests import Episodes, Trajectory, get_summary_dtype
from environments.core.endings import FAULT_RETURN, RUNNING, UNSTABLE

_MIN_BLOCK_COUNT = 8
"""A group of episodes is split into at least this many blocks, if they then keep the domain's `min_lanes`."""


class LaneBatch(EpisodeBatch):
    """A work unit is a block: episodes that are played together, in lockstep.

    Blocks depend on the requests and never on the worker count, so neither do the rounding errors of a torch module.
    """

    def __init__(self, requests: list[Episodes], engine: str) -> None:
        super().__init__(requests, engine)
        self.uses_threads = requests[0].genome.get_domain().releases_gil and engine == "cpu"
        self.uses_threads &= all(type(request.policy) is Policy for request in requests)

    def split_work(self, worker_count: int) -> list[np.ndarray]:
        groups: dict[Hashable, list[np.ndarray]] = defaultdict(list)
        for request, start in zip(self.requests, self.starts, strict=False):
            options = request.patience, request.sample, request.jitter, request.record
            key = request.policy.layout, get_actor_key(request.policy), options
            groups[key].append(start + np.arange(len(request.seeds)))
        domain, blocks = self.requests[0].genome.get_domain(), []
        for episodes in map(np.concatenate, groups.values()):
            block_count = min(_MIN_BLOCK_COUNT, max(len(episodes) // domain.min_lanes, 1))
            blocks += np.array_split(episodes, max(block_count, -(-len(episodes) // domain.max_lanes)))
        return blocks + [np.empty(0, np.int64)] * (worker_count - len(blocks))

    def play(self, work_units: Iterator[np.ndarray]) -> list[PartialResult]:
        return [self.play_block(block) for block in work_units if len(block)]

    def create_lane_group(self, located: list[tuple[Episodes, int]]) -> LaneGroup:
        first = located[0][0]
        return LaneGroup(first.genome, self.engine, len(located), first.patience)

    def play_block(self, episodes: np.ndarray) -> PartialResult:
        located = self.locate_episodes(episodes)
        first, actor, group = located[0][0], _create_actor(located), self.create_lane_group(located)
        summaries = np.zeros(len(episodes), get_summary_dtype(group.feature_count))
        feature_totals, endings = np.zeros((len(episodes), group.feature_count)), summaries["ending"]
        with contextlib.closing(group.engine):
            lanes = start_episodes(group, located)
            recorder = None if first.record == "nothing" else _Recorder(group, first.record == "poses")
            while len(lanes):
                result = group.step(lanes, actor)
                feature_totals[lanes] += result.features
                if recorder:
                    recorder.add_step(lanes, result)
                if result.endings.any():
                    endings[lanes] = result.endings
                    lanes = lanes[result.endings == RUNNING]

        is_fault = endings >= UNSTABLE
        feature_totals[is_fault] = 0
        returns = (feature_totals * first.genome.get_domain().true_weights).sum(1)
        summaries["score"] = np.where(is_fault, FAULT_RETURN, returns)
        summaries["steps"], summaries["features"] = group.step_counts, feature_totals
        recordings = {
            int(episodes[lane]): summarise_recording(first, trajectory)
            for lane, trajectory in enumerate(recorder.split_trajectories(endings) if recorder else ())
            if not is_fault[lane]
        }
        return PartialResult(episodes, summaries, recordings)


def start_episodes(group: LaneGroup, located: list[tuple[Episodes, int]]) -> np.ndarray:
    """Reset one lane for each request and episode index. Return the lanes."""
    lanes, seeds = np.arange(len(located)), np.array([request.seeds[index] for request, index in located])
    group.reset(lanes, [request.genome for request, _ in located], seeds, [each.step_limit for each, _ in located])
    return lanes


def _create_actor(located: list[tuple[Episodes, int]]) -> Actor:
    first = located[0][0]
    if isinstance(first.policy, ExternalPolicy):
        return ExternalActor(first.policy, len(located))
    policies = [request.policy for request, _ in located if isinstance(request.policy, Policy)]
    positions, scales = np.zeros(len(located), np.int64), np.zeros(len(located), np.float32)
    for lane, (request, index) in enumerate(located):
        if request.noise_positions is not None and request.noise_scales is not None:
            positions[lane], scales[lane] = request.noise_positions[index], request.noise_scales[index]
    return create_actor(LanePolicies(policies, positions, scales, first.sample, first.jitter))


class _Recorder:
    """Collects steps in order of time, and then sorts them by lane."""

    def __init__(self, group: LaneGroup, records_poses: bool) -> None:
        self._group, self._lanes = group, [np.arange(len(group.seeds))]
        self._observations, self._steps = [group.observations.copy()], list[StepResult]()
        poses = group.engine.get_poses(self._lanes[0]) if records_poses else None
        self._poses = None if poses is None else [np.array(poses)]

    def add_step(self, lanes: np.ndarray, result: StepResult) -> None:
        self._lanes.append(lanes)
        self._observations.append(result.observations)
        self._steps.append(result)
        if self._poses:
            self._poses.append(np.array(self._group.engine.get_poses(lanes)))

    def split_trajectories(self, endings: np.ndarray) -> list[Trajectory]:
        def split_by_lane(rows: list[np.ndarray], lanes: list[np.ndarray]) -> list[np.ndarray]:
            row_lanes = np.concatenate(lanes)
            ordered = np.concatenate(rows)[np.argsort(row_lanes, kind="stable")]
            return np.split(ordered, np.bincount(row_lanes).cumsum()[:-1])

        step_lanes = self._lanes[1:]
        columns = (
            split_by_lane(self._observations, self._lanes),
            split_by_lane([self._group.encode_actions(step.actions) for step in self._steps], step_lanes),
            split_by_lane([step.draws.astype(np.float32, copy=False) for step in self._steps], step_lanes),
            split_by_lane([step.features for step in self._steps], step_lanes),
            endings.tolist(),
            split_by_lane(self._poses, self._lanes) if self._poses else [None] * len(endings),
        )
        return list(map(Trajectory, *columns))
