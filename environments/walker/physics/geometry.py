"""Rotations, polygons and axis-aligned bounding boxes. A polygon's vertices or faces are the lanes of a vector."""

import math

from environments.core.kernels.dialect import inline
from environments.core.kernels.vectors import (
    Condition,
    Real,
    load_vector,
    make_constant_vector,
    max_lanes,
    min_lanes,
    negate_if_odd,
    select_max,
    select_min,
    store_vector,
    where,
)
from environments.walker.physics.constants import MAX_VERTICES
from environments.walker.physics.state import Aabb, Polygon

_PI_HIGH = 3.140625
_PI_LOW = math.pi - _PI_HIGH
_HALF_TURNS_PER_RADIAN = 1 / math.pi
_ROUNDING_OFFSET = 1.5 * 2**23
"""Adding this rounds a float32 to an integer, which is then in the lowest bits of the mantissa."""
_get_vertex_indices = make_constant_vector([float(index) for index in range(MAX_VERTICES)])
_LAST_VERTEX = float(MAX_VERTICES - 1)


@inline
def compute_rotation(angle: Real) -> tuple[Real, Real]:
    """Return (cos, sin) of `angle` to float32 precision, by polynomials fitted on [-pi/2, pi/2]."""
    shifted = angle * _HALF_TURNS_PER_RADIAN + _ROUNDING_OFFSET
    half_turns = shifted - _ROUNDING_OFFSET
    remainder = angle - half_turns * _PI_HIGH - half_turns * _PI_LOW
    square = remainder * remainder
    sin = 1.0 + square * (
        -0.166666571 + square * (0.00833301729 + square * (-0.000198066151 + square * 2.60005455e-06))
    )
    cos = 1.0 + square * (-0.499999323 + square * (0.0416639894 + square * (-0.00138559271 + square * 2.31943844e-05)))
    return negate_if_odd(cos, shifted), negate_if_odd(remainder, shifted) * sin


@inline
def rotate_vector(cos: Real, sin: Real, x: Real, y: Real) -> tuple[Real, Real]:
    return cos * x - sin * y, sin * x + cos * y


@inline
def load_lanes(values: list[float]) -> Real:
    """Return one of the arrays of a `Polygon` as a vector."""
    return load_vector(_get_vertex_indices(), values, 0)


@inline
def find_first_lane(condition: Condition) -> int:
    """Return the first vertex or face for which `condition` holds. If there is none, the result is still in bounds."""
    return int(min_lanes(where(condition, _get_vertex_indices(), _LAST_VERTEX)))


@inline
def transform_polygon(shape: Polygon, x: float, y: float, cos: float, sin: float, transformed: Polygon) -> None:
    """Write `shape`, rotated by (`cos`, `sin`) and translated by (`x`, `y`), into `transformed`."""
    local_x, local_y = load_lanes(shape.x), load_lanes(shape.y)
    normal_x, normal_y = rotate_vector(cos, sin, load_lanes(shape.normal_x), load_lanes(shape.normal_y))
    transformed.count = shape.count
    store_vector(transformed.x, 0, x + cos * local_x - sin * local_y)
    store_vector(transformed.y, 0, y + sin * local_x + cos * local_y)
    store_vector(transformed.normal_x, 0, normal_x)
    store_vector(transformed.normal_y, 0, normal_y)


@inline
def get_next_vertex(polygon: Polygon, vertex: int) -> int:
    return vertex + 1 if vertex + 1 < polygon.count else 0


@inline
def compute_face_separation(polygon: Polygon, face: int, other: Polygon) -> float:
    """Return the minimum signed distance of the vertices of `other` from `face` of `polygon`."""
    x, y, normal_x, normal_y = polygon.x[face], polygon.y[face], polygon.normal_x[face], polygon.normal_y[face]
    return min_lanes((load_lanes(other.x) - x) * normal_x + (load_lanes(other.y) - y) * normal_y)


@inline
def find_max_separation(polygon: Polygon, other: Polygon) -> tuple[float, int]:
    """Return the maximum separation of `other` over the faces of `polygon`, and that face's index."""
    x, y = load_lanes(polygon.x), load_lanes(polygon.y)
    normal_x, normal_y = load_lanes(polygon.normal_x), load_lanes(polygon.normal_y)
    separations = (other.x[0] - x) * normal_x + (other.y[0] - y) * normal_y
    for i in range(1, MAX_VERTICES):
        separations = select_min(separations, (other.x[i] - x) * normal_x + (other.y[i] - y) * normal_y)
    max_separation = max_lanes(separations)
    return max_separation, find_first_lane(separations >= max_separation)


@inline
def compute_aabb(polygon: Polygon, aabb: Aabb) -> None:
    left, right, bottom, top = polygon.x[0], polygon.x[0], polygon.y[0], polygon.y[0]
    for i in range(1, MAX_VERTICES):
        left, right = select_min(left, polygon.x[i]), select_max(right, polygon.x[i])
        bottom, top = select_min(bottom, polygon.y[i]), select_max(top, polygon.y[i])
    aabb.left, aabb.right, aabb.bottom, aabb.top = left, right, bottom, top


@inline
def compute_aabb_separation(first: Aabb, other: Aabb) -> float:
    """Return the larger of the horizontal and vertical separations, which is negative if the AABBs overlap."""
    horizontal = select_max(first.left - other.right, other.left - first.right)
    return select_max(horizontal, select_max(first.bottom - other.top, other.bottom - first.top))
