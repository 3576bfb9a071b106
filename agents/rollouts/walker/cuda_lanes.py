"""`DeviceLanes` for the walker: one launch plays a whole segment, with the policy inside the kernel."""

from collections.abc import Sequence

import numba
import numpy as np
import torch

from agents.networks.kernels.acting import Perceptron
from agents.policy import Policy
from agents.rollouts.device_lanes import DeviceLanes, DeviceSegment
from agents.rollouts.registry import get_process_gpu
from agents.rollouts.requests import Episodes
from agents.rollouts.walker.cuda import CudaBatch
from agents.rollouts.walker.cuda_world import FLOATS, INPUT_TYPES, advance_episode, allocate_walker, get_device_noise
from agents.rollouts.walker.episode import Episode, Summary, Tables, begin_episode
from agents.rollouts.walker.packed import pack_policies
from environments.core.endings import OUT_OF_TIME, RUNNING
from environments.core.kernels.gpu import cuda, cuda_kernel
from environments.core.kernels.records import Record, copy_record
from environments.core.keys import Key
from environments.walker.physics.state import Ground, Skeleton, Walker
from environments.walker.physics.world import World
from environments.walker.task import FEATURE_COUNT


class Lane(Record):
    walker: Walker
    episode: Episode
    summary: Summary
    episode_index: int


_INTEGERS = numba.int32[:, ::1]


@cuda_kernel(*INPUT_TYPES, Lane.get_array_type(), numba.int64[:, ::1], FLOATS, _INTEGERS, _INTEGERS)
def run_cuda_segment(
    skeletons: list[Skeleton],
    grounds: list[Ground],
    episodes: list[Episode],
    networks: list[Perceptron],
    parameters: np.ndarray,
    noise: np.ndarray,
    lanes: list[Lane],
    random_words: np.ndarray,
    traces: np.ndarray,
    endings: np.ndarray,
    episode_indices: np.ndarray,
) -> None:
    """Fill all rows but the first. If an episode starts, `random_words[step, lane]` chooses it and its noise."""
    index = cuda.grid(1)
    if index >= len(lanes):
        return
    lane, world = lanes[index], World(allocate_walker(), skeletons, grounds)
    tables = Tables(networks, parameters, noise, traces)
    copy_record(lane.walker, world.walkers[0])
    for step in range(1, len(endings)):
        cuda.syncwarp()
        if lane.summary.ending != RUNNING:
            lane.episode_index = (random_words[step, index] >> 32) % len(episodes)
            copy_record(episodes[lane.episode_index], lane.episode)
            lane.episode.action_stream, lane.episode.trace_stride = random_words[step, index] & 0xFFFFFFFF, 0
            begin_episode(world, 0, lane.episode, lane.summary)
        lane.episode.trace_start = (step * len(lanes) + index) * lane.episode.trace_width
        advance_episode(world, tables, lane.episode, lane.summary)
        endings[step, index], episode_indices[step, index] = lane.summary.ending, lane.episode_index
    copy_record(world.walkers[0], lane.walker)


class CudaLanes(DeviceLanes):
    """`requests` must record transitions, and have one policy and at most `CudaBatch.max_shared_grounds` courses."""

    def __init__(self, requests: Sequence[Episodes], lane_count: int, step_count: int, key: Key) -> None:
        batch, gpu = CudaBatch(list(requests), "cuda", allocates_traces=False), get_process_gpu()
        assert batch.shared_pool
        batch.build_courses(np.arange(len(batch.episodes)), batch.shared_pool)
        lanes = Lane.array(lane_count)
        lanes["summary"]["ending"] = OUT_OF_TIME
        tables = batch.skeletons, batch.shared_pool.grounds, batch.episodes, batch.networks
        self._gpu, self._tables, self._lanes = gpu, tuple(map(gpu.upload_array, tables)), gpu.upload_array(lanes)

        device, shape, layout = gpu.torch_device, (step_count + 1, lane_count), requests[0].policy.layout
        self._generator = torch.Generator(device).manual_seed(int(key.seeds(1)[0]))
        self._widths = [FEATURE_COUNT, len(layout.observations), len(layout.actions), len(layout.actions)]
        self._traces = torch.zeros((*shape, sum(self._widths)), dtype=torch.float32, device=device)
        self._endings = torch.full(shape, OUT_OF_TIME, dtype=torch.int32, device=device)
        self._episode_indices = torch.zeros_like(self._endings)
        self._request_indices = torch.tensor(np.arange(len(requests)).repeat(np.diff(batch.starts)), device=device)

    def play_segment(self, policy: Policy) -> DeviceSegment:
        gpu, lane_count, device = self._gpu, self._endings.shape[1], self._endings.device
        for rows in (self._traces, self._endings, self._episode_indices):
            rows[0] = rows[-1]
        random_words = torch.randint(2**62, self._endings.shape, generator=self._generator, device=device)
        parameters = torch.tensor(pack_policies([policy]).parameters, device=device)
        inputs = *self._tables, parameters, get_device_noise(gpu), self._lanes, random_words
        outputs = self._traces.view(-1), self._endings, self._episode_indices
        gpu.launch_kernel(run_cuda_segment, lane_count, gpu.select_block_size(lane_count), *inputs, *outputs)
        features, observations, _, draws = self._traces.split(self._widths, -1)
        return DeviceSegment(observations, draws, features, self._endings, self._request_indices[self._episode_indices])
