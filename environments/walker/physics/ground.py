"""Convert a course to the sorted, indexed fixtures that the collision phases query."""

import numba
import numpy as np

from environments.core.kernels.cache import entry_point
from environments.core.kernels.dialect import inline, kernel
from environments.core.kernels.vectors import select_max, select_min, sqrt
from environments.walker.physics.constants import MAX_VERTICES
from environments.walker.physics.geometry import compute_aabb, get_next_vertex
from environments.walker.physics.state import Fixture, Ground
from environments.walker.task import CELL, CELLS

_LAST_CELL = float(CELLS - 1)


@inline
def find_first_fixture(ground: Ground, x: float) -> int:
    """Return an index below which all fixtures lie left of `x`. It is in bounds for any `x`, including NaN."""
    return int(ground.first_fixture[int(select_min(select_max(x / CELL, 0.0), _LAST_CELL))])


@kernel
def _finalise_fixture(fixture: Fixture, vertex_count: int, proxy_id: int) -> None:
    """Compute the normals, padding entries and AABB of `fixture` from its first `vertex_count` vertices."""
    polygon = fixture.polygon
    fixture.proxy_id, polygon.count, fixture.friction_scale = proxy_id, vertex_count, 1.0
    for i in range(MAX_VERTICES):
        start = i if i < vertex_count else 0
        end = get_next_vertex(polygon, start)
        dx, dy = polygon.x[end] - polygon.x[start], polygon.y[end] - polygon.y[start]
        length = sqrt(dx * dx + dy * dy)
        polygon.x[i], polygon.y[i] = polygon.x[start], polygon.y[start]
        polygon.normal_x[i], polygon.normal_y[i] = dy / length, -dx / length
    compute_aabb(polygon, fixture.aabb)


@entry_point(numba.float32[:, ::1], numba.float32[:, ::1], Ground.get_array_type(), numba.int64)
def build_ground(vertices: np.ndarray, boxes: np.ndarray, grounds: list[Ground], index: int) -> None:
    """Fill `grounds[index]` from `vertices` (CELLS, 2) and `boxes` (box count, 4), both sorted by x."""
    ground = grounds[index]
    fixture_count = CELLS - 1 + len(boxes)
    edge = box = 0
    for fixture_index in range(fixture_count):
        fixture = ground.fixtures[fixture_index]
        x, y = fixture.polygon.x, fixture.polygon.y
        if box < len(boxes) and (edge == CELLS - 1 or boxes[box, 0] <= vertices[edge, 0]):
            x[0], x[1], x[2], x[3] = boxes[box, 2], boxes[box, 2], boxes[box, 0], boxes[box, 0]
            y[0], y[1], y[2], y[3] = boxes[box, 1], boxes[box, 3], boxes[box, 3], boxes[box, 1]
            vertex_count, proxy_id = 4, box
            box += 1
        else:
            x[0], y[0], x[1], y[1] = vertices[edge, 0], vertices[edge, 1], vertices[edge + 1, 0], vertices[edge + 1, 1]
            vertex_count, proxy_id = 2, len(boxes) + edge
            edge += 1
        _finalise_fixture(fixture, vertex_count, proxy_id)
    ground.fixtures[fixture_count].aabb.left = ground.fixtures[fixture_count].aabb.right = np.inf

    fixture_index = 0
    for cell in range(CELLS):
        while ground.fixtures[fixture_index].aabb.right < np.float32(cell) * CELL - 0.001:
            fixture_index += 1
        ground.first_fixture[cell] = fixture_index
