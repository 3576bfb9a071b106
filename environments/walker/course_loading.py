"""Write a course into a row of the fast engines' ground table."""

from typing import Any

from environments.walker.physics.ground import build_ground
from environments.walker.terrains.course import Course


def load_course(course: Course, grounds: Any, index: int) -> None:
    """Fill `grounds[index]`, a `Ground` record, with the geometry and the friction of `course`."""
    build_ground(course.vertices, course.boxes, grounds, index)
    if course.friction_scales is not None:
        fixtures = grounds["fixtures"][index, : len(course.friction_scales) + len(course.boxes)]
        fixtures["friction_scale"][fixtures["polygon"]["count"] == 2] = course.friction_scales
