"""A necessary condition for finishing a course, from its geometry alone."""

import math

import numpy as np

from environments.walker.bodies.assembly import LIMB_FRICTION
from environments.walker.task import CELL, FINISH_X, GROUND_FRICTION
from environments.walker.terrains.course import Course

MAX_CLIMB = 8 * CELL
"""Metres. The longest leg that a body may have is 6.3 cells, and the biped's is 4.9."""
MIN_CLEARANCE = 2 * CELL
"""Metres. The hull is 1.2 cells high, and must touch neither the ground nor a ceiling."""
_MAX_STATIC_SLOPE = math.sqrt(GROUND_FRICTION * LIMB_FRICTION)
_SAMPLE_XS = np.arange(CELL / 4, FINISH_X, CELL / 2)


def is_passable(course: Course) -> bool:
    """Return False if a ceiling is below `MIN_CLEARANCE`, or a rise exceeds a limb's friction limit by `MAX_CLIMB`.

    The far wall of a pit counts as a rise.
    """
    ground = np.interp(_SAMPLE_XS, *course.vertices.T)
    surface = ground.copy()
    for left, bottom, right, top in course.boxes.tolist():
        span = slice(*np.searchsorted(_SAMPLE_XS, (left, right)))
        clearance = (bottom - ground[span]).min(initial=math.inf)
        if clearance <= 0.01:
            surface[span] = np.maximum(surface[span], top)
        elif clearance < MIN_CLEARANCE:
            return False
    excess_heights = surface - _MAX_STATIC_SLOPE * _SAMPLE_XS
    return bool((excess_heights - np.minimum.accumulate(excess_heights)).max() <= MAX_CLIMB)
