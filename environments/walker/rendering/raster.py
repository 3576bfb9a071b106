"""Courses and walkers as pixels, with no display."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

from environments.renderer import Shape
from environments.walker.bodies.body import Body
from environments.walker.rendering.scene import (
    PALETTE,
    build_scenery,
    build_walker_shapes,
    compute_bounds,
    compute_camera_heights,
    get_spawn_poses,
)
from environments.walker.terrains.course import Course

FRAME_SIZE = 720, 304
_PIXELS_PER_METRE = 38
FRAME_METRES_HIGH = FRAME_SIZE[1] / _PIXELS_PER_METRE
_OVERSAMPLING = 2
"""Pillow's polygons have hard edges."""


def _paint_shapes(shapes: Iterable[Shape], left: float, top: float, scale: float, size: tuple[int, int]) -> Image.Image:
    picture = Image.new("RGB", (size[0] * _OVERSAMPLING, size[1] * _OVERSAMPLING), PALETTE["sky"])
    pen, scale = ImageDraw.Draw(picture), scale * _OVERSAMPLING
    for colour, vertices in shapes:
        pixels = (vertices - (left, top)) * (scale, -scale)
        if pixels[:, 0].max() > 0 and pixels[:, 0].min() < picture.width:
            pen.polygon(pixels.ravel().tolist(), PALETTE[colour])
    return picture.reduce(_OVERSAMPLING)


def draw_course_picture(course: Course, body: Body, width: int = 1860) -> Image.Image:
    left, bottom, right, top = compute_bounds(course)
    scale = width / (right - left)
    return _paint_shapes(
        (*build_scenery(course), *build_walker_shapes(body, get_spawn_poses(body))),
        left,
        top,
        scale,
        (width, round((top - bottom) * scale)),
    )


class Camera:
    """Follows a walker along a course."""

    def __init__(self, course: Course, body: Body) -> None:
        self.body, self.scenery, self.xs = body, list(build_scenery(course)), course.vertices[:, 0]
        self.heights = compute_camera_heights(course, FRAME_METRES_HIGH)

    def draw_frame(self, poses: np.ndarray) -> np.ndarray:
        x, width = float(poses[0, 0]), FRAME_SIZE[0]
        left = min(max(x - 0.35 * width / _PIXELS_PER_METRE, 0), self.xs[-1] - width / _PIXELS_PER_METRE)
        top = float(np.interp(x, self.xs, self.heights)) + FRAME_METRES_HIGH / 2
        return np.asarray(
            _paint_shapes(
                (*self.scenery, *build_walker_shapes(self.body, poses)), left, top, _PIXELS_PER_METRE, FRAME_SIZE
            )
        )
