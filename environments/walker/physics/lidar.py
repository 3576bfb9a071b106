"""The walker's lidar: a vectorised ray cast of all rays against the ground."""

import numpy as np

from environments.core.kernels.dialect import kernel
from environments.core.kernels.vectors import extract_lane, make_constant_vector, select_min, where
from environments.walker.physics.constants import LARGE_FLOAT
from environments.walker.physics.geometry import get_next_vertex
from environments.walker.physics.ground import find_first_fixture
from environments.walker.physics.state import Ground
from environments.walker.task import LIDAR_RANGE, LIDAR_RAYS, LIDAR_TIPS

_PADDED_TIPS = (LIDAR_TIPS * 2)[:16]  # Padded to whole registers, which is faster.
_get_rays_x = make_constant_vector([x for x, _ in _PADDED_TIPS])
_get_rays_y = make_constant_vector([y for _, y in _PADDED_TIPS])


@kernel
def cast_lidar(ground: Ground, x: float, y: float, observation: np.ndarray, first_channel: int) -> None:
    """Write each ray's hit fraction from (`x`, `y`), or 1 for a miss, to `observation[first_channel:]`."""
    rays_x, rays_y = _get_rays_x(), _get_rays_y()
    min_fractions = 1.0 + 0.0 * rays_x
    fixture, max_x = find_first_fixture(ground, x), select_min(x + LIDAR_RANGE, LARGE_FLOAT)
    while ground.fixtures[fixture].aabb.left <= max_x:
        polygon = ground.fixtures[fixture].polygon
        # Rays point down and forwards, so they can only enter a box by its top or its left side.
        for face in range(1, 3 if polygon.count > 2 else 2):
            end = get_next_vertex(polygon, face)
            start_x, start_y = polygon.x[face] - x, polygon.y[face] - y
            end_x, end_y = polygon.x[end] - x, polygon.y[end] - y
            # Adjacent edges compute the same side for their shared vertex, so the intersection test is watertight.
            start_side, end_side = start_x * rays_y - start_y * rays_x, end_x * rays_y - end_y * rays_x
            edge_x, edge_y = end_x - start_x, end_y - start_y
            fraction = (start_x * edge_y - start_y * edge_x) / (start_side - end_side)
            # Separate selects, since combining masks that span two registers is slow.
            fraction = where(start_side * end_side <= 0.0, where(fraction >= 0.0, fraction, 1.0), 1.0)
            min_fractions = select_min(fraction, min_fractions)
        fixture += 1
    for ray in range(LIDAR_RAYS):
        observation[first_channel + ray] = extract_lane(min_fractions, ray)
