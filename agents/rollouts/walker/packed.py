"""A batch of episodes, packed into the record arrays that the fused kernels read and write."""

from collections.abc import Hashable
from typing import Any, NamedTuple, cast

import numpy as np

from agents.networks.kernels.acting import pack_perceptrons
from agents.networks.layers import Activation, Sizes
from agents.networks.mlp import Mlp
from agents.networks.normaliser import Moments, Normaliser
from agents.policy import Policy
from agents.rollouts.actors import get_action_streams
from agents.rollouts.batch import EpisodeBatch, PartialResult, summarise_recording
from agents.rollouts.requests import Episodes, Trajectory, get_summary_dtype
from agents.rollouts.walker.episode import HEADS, Episode, Summary
from agents.rollouts.walker.grounds import GroundPool
from agents.rollouts.walker.work_units import split_episodes
from environments.core.endings import UNSTABLE
from environments.core.errors import UserError
from environments.core.overrides import find_overrides
from environments.walker.genome import WalkerGenome
from environments.walker.physics.skeleton import get_skeleton
from environments.walker.physics.state import Skeleton
from environments.walker.task import FEATURE_COUNT
from environments.walker.terrains.course import compute_push

_NOT_BUILT = 2**32 - 1
_MAX_TRACE_FLOATS = 2**32 - 1


class PackedPolicies(NamedTuple):
    networks: Any
    parameters: np.ndarray
    std_offsets: list[int]
    """Of each policy's `exp(log_std)` in `parameters`."""


def pack_policies(policies: list[Policy]) -> PackedPolicies:
    networks, parameters = pack_perceptrons([_describe_perceptron(policy) for policy in policies])
    std_offsets = np.cumsum([len(parameters), *(len(policy.log_std) for policy in policies)]).tolist()
    parameters = np.concatenate([parameters, *(np.exp(policy.log_std) for policy in policies)])
    return PackedPolicies(networks, parameters, std_offsets)


class PackedBatch(EpisodeBatch):
    capacity: int
    """The number of episodes that one worker runs concurrently."""
    min_unit_size = 1
    """The minimum number of episodes in a work unit."""
    max_shared_grounds = 2048
    """The maximum course count of `shared_pool`. Above it, that is None and each `play` call has its own pool."""

    def __init__(self, requests: list[Episodes], engine: str, *, allocates_traces: bool = True) -> None:
        super().__init__(requests, engine)
        genomes = [cast(WalkerGenome, request.genome) for request in requests]
        policies = list(dict.fromkeys(cast(Policy, request.policy) for request in requests))
        self.networks, self.parameters, std_offsets = pack_policies(policies)
        self._policy_fields: dict[object, dict[str, int]] = {
            policy: {"network": index, "head": HEADS.index(policy.head), "action_std": std_offsets[index]}
            for index, policy in enumerate(policies)
        }
        self._skeleton_indices = {body: i for i, body in enumerate(dict.fromkeys(genome.body for genome in genomes))}
        self.skeletons: Any = np.frombuffer(
            bytearray().join(get_skeleton(body).data for body in self._skeleton_indices), Skeleton.dtype
        )

        course_ids: dict[Hashable, int] = {}
        self._course_ids = [course_ids.setdefault(_get_course_key(genome), len(course_ids)) for genome in genomes]
        course_count = self._count_courses()
        self.shared_pool = GroundPool(course_count) if course_count <= self.max_shared_grounds else None

        self.episodes = Episode.array(self.starts[-1])
        for index, request in enumerate(requests):
            episodes = self.episodes[self.starts[index] : self.starts[index + 1]]
            self._fill_episodes(request, genomes[index], self._course_ids[index], episodes)
        self.episodes["action_stream"] = get_action_streams(np.concatenate([request.seeds for request in requests]))
        self.summaries = Summary.array(len(self.episodes))
        self.traces = np.empty(0, np.float32)
        if allocates_traces:
            self._allocate_traces()

    def _allocate_traces(self) -> None:
        trace_ends = np.cumsum(self.episodes["trace_width"] * (self.episodes["horizon"].astype(int) + 1))
        if trace_ends[-1] > _MAX_TRACE_FLOATS:
            raise UserError(
                f"One round of episodes may record at most 16 GB, got {trace_ends[-1] / 2**28:.1f} GB. "
                "Use fewer pairs or episodes."
            )
        self.episodes["trace_start"][1:] = trace_ends[:-1]
        self.traces = np.empty(max(trace_ends[-1], 1), np.float32)

    def _count_courses(self) -> int:
        """Return the number of distinct courses, or any number above `max_shared_grounds`."""
        keys: set[Hashable] = set()
        for request, course_id in zip(self.requests, self._course_ids, strict=True):
            if _has_fixed_course(cast(WalkerGenome, request.genome)):
                keys.add(course_id)
            else:
                seeds = np.unique(request.seeds)[: self.max_shared_grounds + 1]
                keys.update((course_id, seed) for seed in seeds.tolist())
            if len(keys) > self.max_shared_grounds:
                break
        return len(keys)

    def _fill_episodes(self, request: Episodes, genome: WalkerGenome, course_id: int, episodes: np.ndarray) -> None:
        observations, actions = len(request.policy.layout.observations), len(request.policy.layout.actions)
        poses = 3 * (actions + 1) if request.record == "poses" else 0
        trace_width = 0 if request.record == "nothing" else FEATURE_COUNT + observations + 2 * actions + poses
        is_fixed, slot, push = _has_fixed_course(genome), _NOT_BUILT, 0.0
        if is_fixed and self.shared_pool:
            slot, push = self.shared_pool.get_slot(course_id, genome.start, 0)
        shared_fields = {
            **self._policy_fields[request.policy],
            "skeleton": self._skeleton_indices[genome.body],
            "ground": slot,
            "push": push,
            "horizon": request.step_limit,
            "stall_timeout_steps": request.patience or request.step_limit,
            "sample": request.sample,
            "jitter": request.jitter,
            "trace_width": trace_width,
            "trace_stride": trace_width,
            "traces_poses": poses > 0,
        }
        episodes[:] = tuple(shared_fields.get(field, 0) for field in Episode.__annotations__)
        if is_fixed and not genome.same_push:
            episodes["push"] = compute_push(np.asarray(request.seeds, np.uint64))
        if request.noise_positions is not None:
            episodes["noise_position"], episodes["noise_scale"] = request.noise_positions, request.noise_scales

    def split_work(self, worker_count: int) -> list[np.ndarray]:
        return split_episodes(self.starts[-1], worker_count, self.capacity, self.min_unit_size)

    def build_courses(self, work_unit: np.ndarray, pool: GroundPool) -> None:
        """Assign a slot of `pool` to each episode of `work_unit`. Only the process that runs a course builds it."""
        for episode in work_unit[self.episodes["ground"][work_unit] == _NOT_BUILT].tolist():
            request_index = int(np.searchsorted(self.starts, episode, "right")) - 1
            request, course_id = self.requests[request_index], self._course_ids[request_index]
            genome = cast(WalkerGenome, request.genome)
            seed, is_fixed = int(request.seeds[episode - self.starts[request_index]]), _has_fixed_course(genome)
            slot, push = pool.get_slot(course_id if is_fixed else (course_id, seed), genome.start, seed)
            self.episodes["ground"][episode] = slot
            if genome.same_push or not is_fixed:
                self.episodes["push"][episode] = push

    def collect_results(self, work_units: list[np.ndarray]) -> PartialResult:
        episodes = np.concatenate([np.empty(0, int), *work_units])
        summaries = self.summaries[episodes].astype(get_summary_dtype(FEATURE_COUNT))
        recorded = episodes[(self.episodes["trace_width"][episodes] > 0) & (summaries["ending"] < UNSTABLE)]
        located = zip(recorded.tolist(), self.locate_episodes(recorded), strict=True)
        recordings = {episode: self._read_recording(episode, request) for episode, (request, _) in located}
        return PartialResult(episodes, summaries, recordings)

    def get_trace_slice(self, episode: int) -> slice:
        start, width = int(self.episodes["trace_start"][episode]), int(self.episodes["trace_width"][episode])
        return slice(start, start + width * (int(self.summaries["steps"][episode]) + 1))

    def _read_recording(self, episode: int, request: Episodes) -> Moments | Trajectory:
        summary = self.summaries[episode]
        row_count = int(summary["steps"]) + 1
        trace = self.traces[self.get_trace_slice(episode)].reshape(row_count, -1)
        layout = request.policy.layout
        boundaries = np.cumsum([FEATURE_COUNT, len(layout.observations), len(layout.actions), len(layout.actions)])
        features, observations, actions, draws, pose_values = (
            column.copy() for column in np.split(trace, boundaries, axis=1)
        )
        poses = pose_values.reshape(row_count, -1, 3) if pose_values.size else None
        trajectory = Trajectory(observations, actions[:-1], draws[:-1], features[1:], int(summary["ending"]), poses)
        return summarise_recording(request, trajectory)


def _describe_perceptron(policy: Policy) -> tuple[Sizes, Activation, np.ndarray, Normaliser]:
    assert isinstance(policy.network, Mlp)
    return (
        *policy.network.get_perceptron_sizes(policy.shape),
        policy.network.activation,
        policy.weights,
        policy.normaliser,
    )


def _has_fixed_course(genome: WalkerGenome) -> bool:
    """Return whether every episode of the walker `genome` has the same course."""
    return genome.terrain.seed is not None and not find_overrides(genome, WalkerGenome, ["start"])


def _get_course_key(genome: WalkerGenome) -> Hashable:
    """Return a key that is equal for genomes whose `start` gives the same course and push for each seed."""
    return id(genome) if find_overrides(genome, WalkerGenome, ["start"]) else (genome.terrain, genome.same_push)
