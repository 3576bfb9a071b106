"""Play `Rollout` requests. A worker keeps the lanes that it has played, and replays any that it does not have."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from agents.rollouts.batch import Batch, check_genomes
from agents.rollouts.lane_group import LaneGroup
from agents.rollouts.registry import select_stepper_type
from agents.rollouts.segment_recorder import SegmentRecorder
from agents.rollouts.segments import OpenEpisodes, Rollout, Segment
from environments.core.endings import RUNNING
from environments.genome import Genome


class _CacheEntry(NamedTuple):
    group: LaneGroup
    actions: np.ndarray

    def matches_episodes(self, episodes: OpenEpisodes) -> bool:
        has_same_actions = self.actions is episodes.actions or np.array_equal(self.actions, episodes.actions)
        return has_same_actions and tuple(self.group.genomes) == episodes.genomes


_SPARE_CACHE_ENTRIES = 2
_cached_groups: dict[Hashable, _CacheEntry] = {}
_cache_lock = threading.Lock()


class SegmentBatch(Batch[Rollout, tuple[int, Segment], Segment]):
    """Request i always goes to worker i modulo the worker count, which is the one that is likely to have its lanes."""

    splits_without_cost = True

    def __init__(self, requests: list[Rollout], engine: str) -> None:
        domain = requests[0].genomes[0].get_domain()
        engine = domain.engines[0] if engine in domain.fused_engines else engine  # Those have no lanes.
        super().__init__(requests, engine)
        for request in requests:
            request.policy.check()
            if request.open_episodes:
                check_genomes([request.open_episodes.genomes[0]], request.policy, engine)
        self.uses_threads = domain.releases_gil and engine == "cpu"

    def split_work(self, worker_count: int) -> list[np.ndarray]:
        return [np.arange(worker, len(self.requests), worker_count) for worker in range(worker_count)]

    def play(self, work_units: Iterator[np.ndarray]) -> list[tuple[int, Segment]]:
        return [(index, self._play_rollout(self.requests[index])) for unit in work_units for index in unit.tolist()]

    @classmethod
    def collect(cls, requests: list[Rollout], parts: list[tuple[int, Segment]]) -> list[Segment]:
        return [segment for _, segment in sorted(parts, key=lambda part: part[0])]

    def _play_rollout(self, request: Rollout) -> Segment:
        previous, first_state = request.open_episodes, request.policy.network.init_state()
        check_genomes(request.genomes, request.policy, self.engine)
        queue = _EpisodeQueue(request)
        if previous:
            group = self._restore_lanes(request, previous)
        else:
            group = LaneGroup(request.genomes[0], self.engine, request.lane_count, request.patience)
            queue.start_episodes(group, np.arange(request.lane_count))
        stepper = select_stepper_type(request, self.engine)(request, group)
        if previous:
            stepper.states[:] = previous.network_states

        recorder, step = SegmentRecorder(request, stepper), 0
        while step < request.step_count:
            step = stepper.play_steps(step)
            if len(ended := stepper.buffers.endings[:, step - 1].nonzero()[0]):
                recorder.end_trajectories(ended, step)
                queue.start_episodes(group, ended)
                stepper.states[ended] = first_state
        segment = recorder.build_segment()
        self._cache_lanes(request, segment.open_episodes, group)
        return segment

    def _get_cache_key(self, request: Rollout, episodes: OpenEpisodes) -> Hashable:
        """Hashing all actions would take 3% of training, so `_restore_lanes` compares the rest."""
        arrays = episodes.seeds, episodes.step_counts, episodes.actions[-request.lane_count :]
        return self.engine, request.horizon, request.patience, *(array.tobytes() for array in arrays)

    def _cache_lanes(self, request: Rollout, episodes: OpenEpisodes, group: LaneGroup) -> None:
        key = self._get_cache_key(request, episodes)
        with _cache_lock:
            if replaced := _cached_groups.pop(key, None):
                replaced.group.engine.close()
            _cached_groups[key] = _CacheEntry(group, episodes.actions)
            # Each thread may be running a job of its own, with as many rollouts as this batch.
            while len(_cached_groups) > len(self.requests) * threading.active_count() + _SPARE_CACHE_ENTRIES:
                _cached_groups.pop(next(iter(_cached_groups))).group.engine.close()

    def _restore_lanes(self, request: Rollout, episodes: OpenEpisodes) -> LaneGroup:
        """Replayed steps are not counted in `env_steps`, which must not depend on where the lanes were."""
        key = self._get_cache_key(request, episodes)
        with _cache_lock:
            if (entry := _cached_groups.get(key)) and entry.matches_episodes(episodes):
                return _cached_groups.pop(key).group
        check_genomes(episodes.genomes, request.policy, self.engine)
        group = LaneGroup(episodes.genomes[0], self.engine, request.lane_count, request.patience)
        step_limits = _get_step_limits(request, episodes.genomes)
        group.reset(np.arange(request.lane_count), episodes.genomes, episodes.seeds, step_limits)
        first_rows, is_open = episodes.step_counts.cumsum() - episodes.step_counts, np.ones(request.lane_count, bool)
        for step in range(episodes.step_counts.max()):
            if len(lanes := np.flatnonzero(is_open & (step < episodes.step_counts))):
                _, _, endings = group.apply_actions(lanes, episodes.actions[first_rows[lanes] + step])
                is_open[lanes] = endings == RUNNING
        if len(lanes := np.flatnonzero(~is_open)):  # Only an environment that is not deterministic ends early.
            genomes = [episodes.genomes[lane] for lane in lanes]
            group.reset(lanes, genomes, episodes.seeds[lanes], _get_step_limits(request, genomes))
        return group


def _get_step_limits(request: Rollout, genomes: Sequence[Genome]) -> list[int]:
    return [min(request.horizon or genome.horizon, genome.horizon) for genome in genomes]


class _EpisodeQueue:
    """The genomes and seeds of a rollout's new episodes, in the order in which they start."""

    def __init__(self, request: Rollout) -> None:
        self._request, self._started_count, self._seeds = request, 0, np.empty(0, np.int64)

    def start_episodes(self, group: LaneGroup, lanes: np.ndarray) -> None:
        request, start = self._request, self._started_count
        stop = self._started_count = start + len(lanes)
        if stop > len(self._seeds):  # A longer draw from the same key starts with the shorter one.
            self._seeds = request.key.seeds(2 * stop + 256)
        genomes = [request.genomes[index % len(request.genomes)] for index in range(start, stop)]
        group.reset(lanes, genomes, self._seeds[start:stop], _get_step_limits(request, genomes))
