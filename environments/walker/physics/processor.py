"""`step_walkers` on a CPU: walkers in SIMD lanes, with the solver's scratch space on the stack."""

import numba
import numpy as np

from environments.core.kernels.dialect import kernel
from environments.core.kernels.processor import REGISTER_WIDTH
from environments.core.kernels.records import StackAllocator, make_stack_allocator
from environments.core.kernels.vectors import Vector
from environments.walker.physics.constants import MAX_PARTS
from environments.walker.physics.contact_solver import ContactConstraint
from environments.walker.physics.island import MAX_SLOTS, Island, IslandLayout, SolverStatus
from environments.walker.physics.joint_solver import JointConstraint
from environments.walker.physics.motion import SolverBody
from environments.walker.physics.state import Ground, Skeleton, Walker
from environments.walker.physics.world import World, step_walkers
from environments.walker.task import MAX_LIMBS

POOL_SIZE = 192
"""The number of walkers per call. A larger pool gives more uniform islands; a smaller one fits the cache."""
WORLD_TYPE = numba.types.NamedTuple([record_type.get_array_type() for record_type in (Walker, Skeleton, Ground)], World)


def _make_island_allocators(register_count: int) -> tuple[StackAllocator, ...]:
    lengths = (SolverStatus, 1), (SolverBody, MAX_PARTS), (JointConstraint, MAX_LIMBS), (ContactConstraint, MAX_SLOTS)
    return tuple(
        make_stack_allocator(record_type, length, Vector(register_count, REGISTER_WIDTH))
        for record_type, length in lengths
    )


# The joint solver is one long dependency chain. Three registers hide its latency; four cause spills.
_allocate_status, _allocate_bodies, _allocate_joints, _allocate_contacts = _make_island_allocators(3)
_allocate_narrow_status, _allocate_narrow_bodies, _allocate_narrow_joints, _allocate_narrow_contacts = (
    _make_island_allocators(1)
)
_allocate_layout, _allocate_sort_keys = make_stack_allocator(IslandLayout, 1), make_stack_allocator(np.int64, POOL_SIZE)


@kernel
def step_pool(world: World, order: np.ndarray) -> None:
    """Step the walkers indexed by `order`, of which there are at most `POOL_SIZE`."""
    layout = _allocate_layout()[0]
    wide = Island(layout, _allocate_status()[0], _allocate_bodies(), _allocate_joints(), _allocate_contacts())
    narrow = Island(
        layout,
        _allocate_narrow_status()[0],
        _allocate_narrow_bodies(),
        _allocate_narrow_joints(),
        _allocate_narrow_contacts(),
    )
    step_walkers(world, (wide, narrow), order, _allocate_sort_keys())
