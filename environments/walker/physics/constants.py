"""Box2D's tolerances (b2Settings.h), and the capacities of this engine's fixed-size buffers."""

import math

from environments.walker.task import MAX_LIMBS

LINEAR_SLOP = 0.005
ANGULAR_SLOP = math.radians(2)
POLYGON_RADIUS = 2 * LINEAR_SLOP
TOTAL_RADIUS = 2 * POLYGON_RADIUS
"""Two polygons are touching if their separation is at most this."""
AABB_EXTENSION = 0.1
AABB_MULTIPLIER = 2.0
MAX_LINEAR_CORRECTION = 0.2
MAX_ANGULAR_CORRECTION = math.radians(8)
MAX_TRANSLATION = 2.0
MAX_ROTATION = math.pi / 2
BAUMGARTE = 0.2
TOI_BAUMGARTE = 0.75
TOI_POSITION_ITERATIONS = 20
MAX_SUB_STEPS = 8
MAX_CONDITION_NUMBER = 1000.0
TIME_TO_SLEEP = 0.5
LINEAR_SLEEP_TOLERANCE = 0.01
ANGULAR_SLEEP_TOLERANCE = math.radians(2)

LARGE_FLOAT = 1e30

MAX_PARTS = MAX_LIMBS + 1
MAX_VERTICES = 5
MAX_CONTACTS = 32
"""The maximum number of fixtures that overlap one part's fat AABB."""
MAX_TOUCHING = 12
"""The maximum number of fixtures that touch one part."""
MAX_BOXES = 200
