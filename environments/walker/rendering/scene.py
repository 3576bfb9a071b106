"""What there is to draw, as filled polygons in metres, and its colours."""

import functools
from collections.abc import Iterator

import numpy as np

from environments.renderer import Shape
from environments.walker.bodies.assembly import assemble, compute_mass_properties, rotate_points
from environments.walker.bodies.body import Body
from environments.walker.task import FINISH_X
from environments.walker.terrains.course import Course

PALETTE = {
    "sky": "#eef3f6",
    "ground": "#7d9b76",
    "obstacle": "#4a5560",
    "slippery": "#8fd3ee",
    "flag": "#d1495b",
    "hull": "#3d5a98",
    "near": "#e8963a",
    "far": "#b0682a",
    "lidar": "#d1495b",
}
_LIMB_COLOURS = {-1: "far", 0: "near", 1: "near"}
_SKY_ABOVE, _GROUND_BELOW = 4.0, 1.0
_SLIPPERY_DEPTH = 0.25


def compute_bounds(course: Course) -> tuple[float, float, float, float]:
    """Left, bottom, right and top of a picture of the whole course."""
    heights = course.vertices[:, 1]
    return 0.0, float(heights.min()) - _GROUND_BELOW, float(course.vertices[-1, 0]), float(heights.max()) + _SKY_ABOVE


def build_scenery(course: Course, depth: float = 20.0) -> Iterator[Shape]:
    vertices = course.vertices.astype(float)
    floor = vertices[:, 1].min() - depth
    yield "ground", np.vstack([vertices, (vertices[-1, 0], floor), (vertices[0, 0], floor)])
    if course.friction_scales is not None:
        boundaries = np.flatnonzero(np.diff(course.friction_scales < 1, prepend=False, append=False))
        for first, last in boundaries.reshape(-1, 2):
            surface = vertices[first : last + 1]
            yield "slippery", np.vstack([surface, surface[::-1] - (0, _SLIPPERY_DEPTH)])
    for left, bottom, right, top in course.boxes.tolist():
        yield "obstacle", np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
    foot = FINISH_X, np.interp(FINISH_X, *vertices.T)
    yield "flag", foot + np.array([(0, 0), (0, 2.2), (1.0, 1.85), (0.08, 1.5), (0.08, 0)])


@functools.lru_cache(maxsize=64)
def build_part_shapes(body: Body) -> list[tuple[int, Shape]]:
    """Each part's index and its shape around its centre of mass, from back to front."""
    parts = assemble(body).parts
    order = sorted(range(len(parts)), key=lambda i: parts[i].side + 0.5 * bool(i))
    return [
        (i, (_LIMB_COLOURS[parts[i].side] if i else "hull", parts[i].vertices - compute_mass_properties(parts[i])[1]))
        for i in order
    ]


def build_walker_shapes(body: Body, poses: np.ndarray) -> Iterator[Shape]:
    for part, (colour, outline) in build_part_shapes(body):
        yield colour, poses[part, :2] + rotate_points(outline, float(poses[part, 2]))


def get_spawn_poses(body: Body) -> np.ndarray:
    return np.array(
        [
            (*part.position + rotate_points(compute_mass_properties(part)[1], part.angle), part.angle)
            for part in assemble(body).parts
        ]
    )


def get_lidar_origin(body: Body) -> np.ndarray:
    """From the hull's centre of mass."""
    return -compute_mass_properties(assemble(body).parts[0])[1]


def compute_camera_heights(course: Course, view_height: float) -> np.ndarray:
    """Return the y of the centre of the view at each vertex, which follows a moving average of the ground."""
    window = np.hanning(31)
    heights = np.pad(course.vertices[:, 1], len(window) // 2, "edge")
    return np.convolve(heights, window / window.sum(), "valid") + 0.15 * view_height
