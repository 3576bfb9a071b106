"""The time in a part's sweep at which its distance to a fixture first falls to `LINEAR_SLOP` (b2TimeOfImpact)."""

from environments.core.kernels.arithmetic import clamp
from environments.core.kernels.dialect import inline, kernel
from environments.core.kernels.records import make_stack_allocator
from environments.core.kernels.vectors import Real, extract_lane, min_lanes, sqrt, where
from environments.walker.physics.constants import LARGE_FLOAT, LINEAR_SLOP
from environments.walker.physics.geometry import (
    compute_aabb_separation,
    compute_face_separation,
    compute_rotation,
    find_first_lane,
    find_max_separation,
    get_next_vertex,
    load_lanes,
    rotate_vector,
    transform_polygon,
)
from environments.walker.physics.state import Fixture, Part, Polygon

_TARGET = LINEAR_SLOP
_TOLERANCE = 0.25 * LINEAR_SLOP
_MIN_SEPARATION, _MAX_SEPARATION = _TARGET - _TOLERANCE, _TARGET + _TOLERANCE
_NO_FACE = -1
_allocate_polygon = make_stack_allocator(Polygon, 1)

Axis = tuple[int, float, float]
"""(face, x, y): a face index of the part, or `_NO_FACE` and a constant direction from ground to part."""


@inline
def interpolate_pose(part: Part, time: float) -> tuple[float, float, float]:
    return (
        part.start_x + time * (part.x - part.start_x),
        part.start_y + time * (part.y - part.start_y),
        part.start_angle + time * (part.angle - part.start_angle),
    )


@inline
def may_collide(part: Part, fixture: Fixture) -> bool:
    """Return False if `fixture` is outside the swept AABB, or is an edge that lies below the final pose."""
    if compute_aabb_separation(part.swept_aabb, fixture.aabb) > 4.0 * _MAX_SEPARATION:  # The margin covers rotation.
        return False
    return (
        fixture.polygon.count > 2 or compute_face_separation(fixture.polygon, 1, part.world_polygon) <= _MAX_SEPARATION
    )


@kernel
def compute_time_of_impact(part: Part, shape: Polygon, ground: Polygon) -> float:
    """Return the fraction of the sweep, by conservative advancement, or 1 for a miss or an initial overlap."""
    world_polygon = _allocate_polygon()[0]
    t1 = 0.0
    for _ in range(20):
        x, y, angle = interpolate_pose(part, t1)
        cos, sin = compute_rotation(angle)
        transform_polygon(shape, x, y, cos, sin, world_polygon)
        if (
            find_max_separation(ground, world_polygon)[0] <= 0.0
            and find_max_separation(world_polygon, ground)[0] <= 0.0
        ):
            return 1.0
        distance, axis = _find_closest_features(world_polygon, ground)
        if distance < _MAX_SEPARATION:
            return t1

        end = 1.0
        for _ in range(16):
            separations = _compute_separations(part, shape, ground, axis, end)
            separation2 = min_lanes(separations)
            if separation2 > _MAX_SEPARATION:
                return 1.0
            if separation2 > _MIN_SEPARATION:
                t1 = end
                break
            vertex = find_first_lane(separations <= separation2)
            separation1 = extract_lane(_compute_separations(part, shape, ground, axis, t1), vertex)
            if separation1 <= _MAX_SEPARATION:
                return t1 if separation1 >= _MIN_SEPARATION else 1.0

            # Find the root of separation - _TARGET, alternating bisection and the secant rule.
            low, high = t1, end
            for root_iteration in range(50):
                fraction = (_TARGET - separation1) / (separation2 - separation1) if root_iteration & 1 else 0.5
                time = low + fraction * (high - low)
                separation = extract_lane(_compute_separations(part, shape, ground, axis, time), vertex)
                if _MIN_SEPARATION < separation < _MAX_SEPARATION:
                    end = time
                    break
                if separation > _TARGET:
                    low, separation1 = time, separation
                else:
                    high, separation2 = time, separation
    return 1.0


@inline
def _find_closest_features(world_polygon: Polygon, ground: Polygon) -> tuple[float, Axis]:
    """Return the distance between two disjoint polygons, and their separating axis."""
    ground_distance_squared, dx, dy, _ = _find_closest_vertex(ground, world_polygon)
    part_distance_squared, _, _, face = _find_closest_vertex(world_polygon, ground)
    scale = 1.0 / sqrt(ground_distance_squared)
    if face != _NO_FACE and part_distance_squared < ground_distance_squared:
        return sqrt(part_distance_squared), (face, 0.0, 0.0)
    return sqrt(ground_distance_squared), (_NO_FACE, dx * scale, dy * scale)


@inline
def _find_closest_vertex(polygon: Polygon, other: Polygon) -> tuple[float, float, float, int]:
    """Return the squared distance and (x, y) offset to the closest vertex of `other`, and the face or `_NO_FACE`."""
    other_x, other_y = load_lanes(other.x), load_lanes(other.y)
    best_x = best_y = best_faces = 0.0 * other_x
    min_squares = best_x + LARGE_FLOAT
    for face in range(polygon.count if polygon.count > 2 else 1):
        end = get_next_vertex(polygon, face)
        edge_x, edge_y = polygon.x[end] - polygon.x[face], polygon.y[end] - polygon.y[face]
        scale = 1.0 / (edge_x * edge_x + edge_y * edge_y)
        x, y = other_x - polygon.x[face], other_y - polygon.y[face]
        fraction = clamp((x * edge_x + y * edge_y) * scale, 0.0, 1.0)
        x, y = x - fraction * edge_x, y - fraction * edge_y
        squares = x * x + y * y
        is_closer, faces = squares < min_squares, where((fraction > 0.0) & (fraction < 1.0), face, _NO_FACE)
        min_squares, best_faces = where(is_closer, squares, min_squares), where(is_closer, faces, best_faces)
        best_x, best_y = where(is_closer, x, best_x), where(is_closer, y, best_y)
    min_square = min_lanes(min_squares)
    vertex = find_first_lane(min_squares <= min_square)
    return min_square, extract_lane(best_x, vertex), extract_lane(best_y, vertex), int(extract_lane(best_faces, vertex))


@inline
def _compute_separating_line(
    part: Part, shape: Polygon, ground: Polygon, axis: Axis, time: float
) -> tuple[float, float, float]:
    """Return the line (a, b, c) at `time`. The separation of the other shape's vertex (x, y) is ax + by + c."""
    face, axis_x, axis_y = axis
    x, y, angle = interpolate_pose(part, time)
    cos, sin = compute_rotation(angle)
    if face == _NO_FACE:
        centre_separation = min_lanes((x - load_lanes(ground.x)) * axis_x + (y - load_lanes(ground.y)) * axis_y)
        local_x, local_y = rotate_vector(cos, -sin, axis_x, axis_y)
        return local_x, local_y, centre_separation
    # Relative to the ground's first vertex: float32 world coordinates are too imprecise for `_TOLERANCE`.
    normal_x, normal_y = rotate_vector(cos, sin, shape.normal_x[face], shape.normal_y[face])
    face_offset = shape.x[face] * shape.normal_x[face] + shape.y[face] * shape.normal_y[face]
    return normal_x, normal_y, (ground.x[0] - x) * normal_x + (ground.y[0] - y) * normal_y - face_offset


@inline
def _compute_separations(part: Part, shape: Polygon, ground: Polygon, axis: Axis, time: float) -> Real:
    """Return the separation along `axis` at `time` of each vertex of the shape that does not have the axis."""
    a, b, c = _compute_separating_line(part, shape, ground, axis, time)
    if axis[0] == _NO_FACE:
        x, y = load_lanes(shape.x), load_lanes(shape.y)
    else:
        x, y = load_lanes(ground.x) - ground.x[0], load_lanes(ground.y) - ground.y[0]
    return c + a * x + b * y
