"""A whole course, or a body, as SVG."""

from collections.abc import Iterable

from environments.renderer import Shape
from environments.walker.bodies.body import Body
from environments.walker.rendering.scene import (
    PALETTE,
    build_scenery,
    build_walker_shapes,
    compute_bounds,
    get_spawn_poses,
)
from environments.walker.task import GROUND_LEVEL, START_X
from environments.walker.terrains.course import Course

_UNITS_PER_METRE = 50


def _format_svg(shapes: Iterable[Shape], left: float, bottom: float, right: float, top: float) -> str:
    """Each polygon's class is its name in the palette, so that a page can restyle it."""
    width, height = round((right - left) * _UNITS_PER_METRE), round((top - bottom) * _UNITS_PER_METRE)
    elements = [f'<rect class="sky" fill="{PALETTE["sky"]}" width="{width}" height="{height}"/>']
    for colour, vertices in shapes:
        points = ((vertices - (left, top)) * (_UNITS_PER_METRE, -_UNITS_PER_METRE)).round().astype(int).ravel().tolist()
        elements.append(f'<polygon class="{colour}" fill="{PALETTE[colour]}" points="{" ".join(map(str, points))}"/>')
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">{"".join(elements)}</svg>'


def draw_course_svg(course: Course, body: Body) -> str:
    return _format_svg(
        (*build_scenery(course, depth=1), *build_walker_shapes(body, get_spawn_poses(body))), *compute_bounds(course)
    )


def draw_body_svg(body: Body) -> str:
    """All bodies are drawn to one scale."""
    return _format_svg(
        build_walker_shapes(body, get_spawn_poses(body)),
        START_X - 2.6,
        GROUND_LEVEL - 0.1,
        START_X + 2.6,
        GROUND_LEVEL + 3.9,
    )
