"""The fused `cuda` engine: the same physics and policy source, with one walker per thread and one launch per batch."""

import threading
from collections.abc import Iterator

import numba
import numpy as np

from agents.networks.kernels.acting import Perceptron
from agents.rollouts.batch import PartialResult
from agents.rollouts.registry import get_process_gpu
from agents.rollouts.walker.cuda_world import FLOATS, INPUT_TYPES, advance_episode, allocate_walker, get_device_noise
from agents.rollouts.walker.episode import Episode, Summary, Tables, begin_episode
from agents.rollouts.walker.grounds import GroundPool
from agents.rollouts.walker.packed import PackedBatch
from environments.core.kernels.gpu import WARP_SIZE, cuda, cuda_kernel
from environments.walker.physics.ground import build_ground
from environments.walker.physics.state import Ground, Skeleton
from environments.walker.physics.world import World

WARPS_PER_PROCESSOR = 5
"""With more warps per multiprocessor, the walkers' state exceeds the GPU's caches."""


@cuda_kernel(*INPUT_TYPES, Summary.get_array_type(), FLOATS, numba.uint32[::1], numba.uint32[::1])
def run_cuda_episodes(
    skeletons: list[Skeleton],
    grounds: list[Ground],
    episodes: list[Episode],
    networks: list[Perceptron],
    parameters: np.ndarray,
    noise: np.ndarray,
    summaries: list[Summary],
    traces: np.ndarray,
    queue: np.ndarray,
    claimed_count: np.ndarray,
) -> None:
    """Each thread starts at its own index in `queue`, then claims further indices by incrementing `claimed_count`."""
    world = World(allocate_walker(), skeletons, grounds)
    tables = Tables(networks, parameters, noise, traces)
    queue_index, is_running = cuda.grid(1), False
    while cuda.any_sync(0xFFFFFFFF, queue_index < len(queue)):  # Also reconverges the warp.
        if queue_index < len(queue):
            episode, summary = episodes[queue[queue_index]], summaries[queue[queue_index]]
            if not is_running:
                begin_episode(world, 0, episode, summary)
            is_running = advance_episode(world, tables, episode, summary)
            if not is_running:
                queue_index = cuda.gridsize(1) + cuda.atomic.add(claimed_count, 0, 1)


class CudaBatch(PackedBatch):
    capacity = 2**31
    max_shared_grounds = 16_384
    _launch_lock = threading.Lock()

    @classmethod
    def prepare(cls) -> None:
        get_process_gpu().load_kernel(run_cuda_episodes)
        build_ground.load()

    def play(self, work_units: Iterator[np.ndarray]) -> list[PartialResult]:
        pool, completed_units = self.shared_pool or GroundPool(self.max_shared_grounds), []
        for work_unit in filter(len, work_units):  # With more ranks than episodes, some units are empty.
            launch_size = len(work_unit) if self.shared_pool else self.max_shared_grounds
            for start in range(0, len(work_unit), launch_size):
                queue = work_unit[start : start + launch_size]
                if pool is not self.shared_pool:
                    pool.release_slots()
                self.build_courses(queue, pool)
                with self._launch_lock:
                    self._launch_kernel(queue, pool)
            completed_units.append(work_unit)
        return [self.collect_results(completed_units)]

    def _launch_kernel(self, work_unit: np.ndarray, pool: GroundPool) -> None:
        gpu, grounds = get_process_gpu(), pool.grounds[: self.episodes["ground"][work_unit].max() + 1]
        inputs = map(gpu.upload_array, (self.skeletons, grounds, self.episodes, self.networks, self.parameters))
        summaries, traces = gpu.upload_array(self.summaries), gpu.allocate_like(self.traces)
        # Sorted, so that a warp's threads share a policy and a course.
        queue = gpu.upload_array(np.sort(work_unit).astype(np.uint32))
        arguments = *inputs, get_device_noise(gpu), summaries, traces, queue, gpu.upload_array(np.zeros(1, np.uint32))
        thread_count = min(len(work_unit), WARP_SIZE * WARPS_PER_PROCESSOR * gpu.processor_count)
        gpu.launch_kernel(run_cuda_episodes, thread_count, gpu.select_block_size(thread_count), *arguments)
        self.summaries[work_unit] = gpu.download_array(summaries)[work_unit]
        for episode in work_unit[self.episodes["trace_width"][work_unit] > 0]:
            trace_slice = self.get_trace_slice(episode)
            self.traces[trace_slice] = gpu.download_array(traces, trace_slice)
