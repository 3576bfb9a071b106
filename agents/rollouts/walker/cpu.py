"""The fused `cpu` engine. Each thread has a pool of lanes, and reuses a lane as soon as its episode ends."""

import threading
from collections.abc import Iterator

import numba
import numpy as np

from agents.networks.kernels.acting import Perceptron
from agents.networks.noise import get_noise_table
from agents.rollouts.batch import PartialResult
from agents.rollouts.walker.episode import Episode, Summary, Tables, begin_episode, finish_episode_step
from agents.rollouts.walker.grounds import GroundPool
from agents.rollouts.walker.packed import PackedBatch
from environments.core.kernels.cache import entry_point
from environments.core.kernels.processor import REGISTER_WIDTH
from environments.core.kernels.vectors import make_constant_vector
from environments.walker.physics.ground import build_ground
from environments.walker.physics.processor import POOL_SIZE, WORLD_TYPE, step_pool
from environments.walker.physics.state import Walker
from environments.walker.physics.world import World

_make_zero_tile = make_constant_vector([0.0] * REGISTER_WIDTH, 5)
_FLOATS, _INDICES = numba.float32[::1], numba.uint32[::1]
_TABLES = numba.types.NamedTuple([Perceptron.get_array_type(), _FLOATS, _FLOATS, _FLOATS], Tables)
_thread_state = threading.local()
_MAX_QUEUE_LENGTH = 256
_RECYCLED_GROUNDS = POOL_SIZE + 2 * _MAX_QUEUE_LENGTH
"""The slot count of one thread's ground pool: enough for the active lanes and the next queue."""


@entry_point(
    WORLD_TYPE, _TABLES, Episode.get_array_type(), Summary.get_array_type(), _INDICES, _INDICES, numba.int64, _INDICES
)
def run_cpu_episodes(
    world: World,
    tables: Tables,
    episodes: list[Episode],
    summaries: list[Summary],
    lanes: np.ndarray,
    lane_episodes: np.ndarray,
    active_count: int,
    queue: np.ndarray,
) -> int:
    """Step until every episode of `queue` has started or, if `queue` is empty, until every lane has ended.

    `lanes[:active_count]` are in use, and lane i runs episode `lane_episodes[i]`. Return the new `active_count`.
    """
    started_count = 0
    while True:
        while active_count < len(lanes) and started_count < len(queue):
            lane_episodes[lanes[active_count]] = queue[started_count]
            begin_episode(world, lanes[active_count], episodes[queue[started_count]], summaries[queue[started_count]])
            active_count, started_count = active_count + 1, started_count + 1
        if active_count < (len(lanes) if len(queue) else 1):
            return active_count
        step_pool(world, lanes[:active_count])
        for i in range(active_count - 1, -1, -1):
            episode = lane_episodes[lanes[i]]
            if not finish_episode_step(
                world, lanes[i], tables, episodes[episode], summaries[episode], _make_zero_tile()
            ):
                active_count -= 1
                lanes[i], lanes[active_count] = lanes[active_count], lanes[i]


class CpuBatch(PackedBatch):
    capacity, min_unit_size = POOL_SIZE, 16
    uses_threads = True

    @classmethod
    def prepare(cls) -> None:
        build_ground.load()
        run_cpu_episodes.load()
        get_noise_table()

    def play(self, work_units: Iterator[np.ndarray]) -> list[PartialResult]:
        if not hasattr(_thread_state, "walkers"):
            _thread_state.walkers = Walker.array(POOL_SIZE)
        pool = self.shared_pool or GroundPool(_RECYCLED_GROUNDS)
        world = World(_thread_state.walkers, self.skeletons, pool.grounds)
        tables = Tables(self.networks, self.parameters, get_noise_table(), self.traces), self.episodes, self.summaries
        lanes, lane_episodes = np.arange(POOL_SIZE, dtype=np.uint32), np.zeros(POOL_SIZE, np.uint32)
        active_count, completed_units = 0, []
        for work_unit in work_units:
            for start in range(0, len(work_unit), _MAX_QUEUE_LENGTH):
                queue = work_unit[start : start + _MAX_QUEUE_LENGTH]
                if pool is not self.shared_pool and pool.free_count < len(queue):
                    pool.release_slots(kept_slots=self.episodes["ground"][lane_episodes[lanes[:active_count]]].tolist())
                self.build_courses(queue, pool)
                active_count = run_cpu_episodes(
                    world, *tables, lanes, lane_episodes, active_count, queue.astype(np.uint32)
                )
            completed_units.append(work_unit)
        run_cpu_episodes(world, *tables, lanes, lane_episodes, active_count, np.empty(0, np.uint32))
        return [self.collect_results(completed_units)]
