"""The physics records: constant skeletons and grounds, and the walker state that persists between steps."""

from typing import Annotated

from environments.core.kernels.records import Index, Record
from environments.walker.physics.constants import MAX_BOXES, MAX_CONTACTS, MAX_PARTS, MAX_TOUCHING, MAX_VERTICES
from environments.walker.task import CELLS, MAX_LIMBS


class Polygon(Record):
    """A convex, anticlockwise polygon. Face i runs from vertex i to the next; an edge has two opposite faces.

    Entries from `count` on repeat the first, so a loop may ignore `count` and be unrolled.
    """

    x: Annotated[list[float], MAX_VERTICES]
    y: Annotated[list[float], MAX_VERTICES]
    normal_x: Annotated[list[float], MAX_VERTICES]
    normal_y: Annotated[list[float], MAX_VERTICES]
    count: int


class Aabb(Record):
    """An axis-aligned bounding box."""

    left: float
    right: float
    bottom: float
    top: float


class Fixture(Record):
    """A static edge or box of the ground (b2Fixture)."""

    aabb: Aabb
    polygon: Polygon
    proxy_id: int
    """The creation index, by which Box2D orders new contacts."""
    friction_scale: float
    """Multiplies the friction coefficient of its contacts. It is 1 except on slippery ground."""


class Ground(Record):
    first_fixture: Annotated[list[Index], CELLS]
    """For each cell, the index of the first fixture whose right side is not left of the cell."""
    fixtures: Annotated[list[Fixture], CELLS + MAX_BOXES]
    """Sorted by `aabb.left`, and terminated by a sentinel at x = infinity."""


class Shape(Record):
    """The constant properties of one part. Coordinates are relative to its centre of mass."""

    polygon: Polygon
    inverse_mass: float
    inverse_inertia: float
    friction: float
    origin_x: float
    origin_y: float
    spawn_x: float
    spawn_y: float
    spawn_angle: float


class Hinge(Record):
    """The definition of the revolute joint between limb i, which is part i + 1, and its parent part."""

    parent: Index
    parent_anchor_x: float
    parent_anchor_y: float
    child_anchor_x: float
    child_anchor_y: float
    reference_angle: float
    lower_angle: float
    upper_angle: float
    speed: float
    torque: float
    sensor_offset: float
    senses_ground: bool


class Skeleton(Record):
    limb_count: int
    topology: int
    """Equal for skeletons whose limbs have the same parents, which may share an island."""
    solve_order: Annotated[list[Index], MAX_LIMBS]
    shapes: Annotated[list[Shape], MAX_PARTS]
    hinges: Annotated[list[Hinge], MAX_LIMBS]


class Contact(Record):
    """A ground fixture that overlaps a part's fat AABB, and the manifold between the two (b2Contact).

    One shape provides the reference face, as a normal and a point in its local frame. The contact points are in the
    local frame of the other.
    """

    fixture: Index
    friction: float
    point_count: int
    face_on_part: bool
    normal_x: float
    normal_y: float
    face_x: float
    face_y: float
    point_x: Annotated[list[float], 2]
    point_y: Annotated[list[float], 2]
    normal_impulse: Annotated[list[float], 2]
    tangent_impulse: Annotated[list[float], 2]
    feature: Annotated[list[int], 2]


class Part(Record):
    """A dynamic rigid body (b2Body). Its sweep in the last step is from the `start_` pose to the current pose."""

    x: float
    y: float
    angle: float
    vx: float
    vy: float
    angular_velocity: float
    start_x: float
    start_y: float
    start_angle: float
    cos: float
    sin: float
    on_ground: bool
    """Gymnasium's foot flag: set when any contact begins, cleared when any ends."""
    has_touched: bool
    contact_count: int
    touching_count: int
    aabb: Aabb
    swept_aabb: Aabb
    fat_aabb: Aabb
    world_polygon: Polygon
    """The polygon in world coordinates, at the current pose."""


class Joint(Record):
    motor_speed: float
    torque: float
    impulse_x: float
    impulse_y: float
    motor_impulse: float
    angular_impulse: float
    """The sum of the motor's impulse and the limit's."""
    limit_sign: float
    """1 if the step began at the lower limit, -1 at the upper, 0 between."""


class PartContacts(Record):
    touching: Annotated[list[Index], MAX_TOUCHING]
    """The indices into `contact_list` of the contacts that have points, in Box2D's solver order."""
    contact_list: Annotated[list[Contact], MAX_CONTACTS]
    """Oldest first. Box2D visits them newest first."""


class Walker(Record):
    skeleton: Index
    ground: Index
    x: float
    y: float
    """The hull's origin, from which progress and the lidar are measured."""
    last_x: float
    last_tilt: float
    steps: int
    last_progress_x: float
    last_progress_step: int
    """The hull's x and the step count when the no-progress timeout was last reset."""
    sleep_time: float
    position_unsolved: bool
    """Position correction has not yet met Box2D's tolerances."""
    overflowed: bool
    joints: Annotated[list[Joint], MAX_LIMBS]
    parts: Annotated[list[Part], MAX_PARTS]
    contacts: Annotated[list[PartContacts], MAX_PARTS]
