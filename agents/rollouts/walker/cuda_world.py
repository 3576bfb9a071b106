"""`step_walkers` on a GPU: one walker per thread, with its state and the solver's scratch space in local memory."""

import functools
from typing import Any

import numba
import numpy as np

from agents.networks.kernels.acting import Perceptron
from agents.networks.noise import get_noise_table
from agents.rollouts.walker.episode import Episode, Summary, Tables, finish_episode_step
from environments.core.kernels.dialect import inline
from environments.core.kernels.gpu import Gpu
from environments.core.kernels.records import make_stack_allocator
from environments.core.kernels.vectors import make_constant_vector
from environments.walker.physics.constants import MAX_PARTS
from environments.walker.physics.contact_solver import ContactConstraint
from environments.walker.physics.island import MAX_SLOTS, Island, IslandLayout, SolverStatus
from environments.walker.physics.joint_solver import JointConstraint
from environments.walker.physics.motion import SolverBody
from environments.walker.physics.state import Ground, Skeleton, Walker
from environments.walker.physics.world import World, step_walkers
from environments.walker.task import MAX_LIMBS

FLOATS = numba.float32[::1]
INPUT_TYPES = (*(each.get_array_type() for each in (Skeleton, Ground, Episode, Perceptron)), FLOATS, FLOATS)
"""The first arguments of a kernel: skeletons, grounds, episodes, networks, their parameters, and the noise table."""

allocate_walker = make_stack_allocator(Walker, 1)
_make_zero_tile = make_constant_vector([0.0] * 4, 5)
_allocate_layout, _allocate_status = make_stack_allocator(IslandLayout, 1), make_stack_allocator(SolverStatus, 1)
_allocate_bodies, _allocate_joints = (
    make_stack_allocator(SolverBody, MAX_PARTS),
    make_stack_allocator(JointConstraint, MAX_LIMBS),
)
_allocate_contacts = make_stack_allocator(ContactConstraint, MAX_SLOTS)
_allocate_order, _allocate_sort_keys = make_stack_allocator(np.uint32, 1), make_stack_allocator(np.int64, 1)


@inline
def advance_episode(world: World, tables: Tables, episode: Episode, summary: Summary) -> bool:
    """Step the one walker of `world`, and choose its next action. Return False if the episode ended."""
    island = Island(
        _allocate_layout()[0], _allocate_status()[0], _allocate_bodies(), _allocate_joints(), _allocate_contacts()
    )
    order = _allocate_order()
    order[0] = 0
    step_walkers(world, (island, island), order, _allocate_sort_keys())
    return finish_episode_step(world, 0, tables, episode, summary, _make_zero_tile())


@functools.cache
def get_device_noise(gpu: Gpu) -> Any:
    return gpu.upload_array(get_noise_table())
