"""A body in metres: rigid parts where they spawn, and the hinges between them. Every engine starts from this."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from environments.walker.bodies.body import Body, Segment
from environments.walker.task import GROUND_LEVEL, START_X

HULL_VERTICES = np.array([(34, -8), (34, 1), (6, 9), (-30, 9), (-30, -8)]) / 30
LIMB_WIDTH, LIMB_LENGTH, MOTOR_TORQUE = 8 / 30, 34 / 30, 80.0
HULL_FRICTION, LIMB_FRICTION = 0.1, 0.2
_HULL_SITES = {"rear": (-22 / 30, -8 / 30), "centre": (0.0, -8 / 30), "front": (26 / 30, -8 / 30)}
_SPLAY = 0.05
"""The two sides of a pair start this far either side of rest."""
_CLEARANCE = 0.1
_LIMIT_MARGIN = 0.01
"""A joint starts this far inside its range. Exactly on a limit, rounding would decide whether the limit acts."""


@dataclass(frozen=True, eq=False)
class RigidPart:
    vertices: np.ndarray
    """Anticlockwise, around the part's origin."""
    density: float
    friction: float
    side: int
    position: np.ndarray
    angle: float


@dataclass(frozen=True)
class Hinge:
    parent: int
    parent_anchor: tuple[float, float]
    child_anchor: tuple[float, float]
    reference_angle: float
    lower_angle: float
    upper_angle: float
    speed: float
    torque: float
    sensor_offset: float
    senses_ground: bool


@dataclass(frozen=True, eq=False)
class Assembly:
    """Part 0 is the hull; hinge i holds part i + 1."""

    parts: list[RigidPart]
    hinges: list[Hinge]

    @property
    def limb_count(self) -> int:
        return len(self.hinges)


def rotate_points(points: np.ndarray | tuple[float, float], angle: float) -> np.ndarray:
    """Return `points` rotated anticlockwise about the origin by `angle`, in radians."""
    x, y = np.asarray(points).T
    return np.stack([math.cos(angle) * x - math.sin(angle) * y, math.sin(angle) * x + math.cos(angle) * y], -1)


@functools.lru_cache(maxsize=1024)
def assemble(body: Body) -> Assembly:
    segments = body.get_segments()
    parts = [RigidPart(HULL_VERTICES, body.hull_density, HULL_FRICTION, 0, np.array([START_X, 0.0]), 0.0)]
    hinges = [_build_hinge(segment, segments) for segment in segments]
    for segment, hinge in zip(segments, hinges, strict=True):
        parent, limb = parts[segment.parent], segment.limb
        joint_angle = min(max(0.0, hinge.lower_angle + _LIMIT_MARGIN), hinge.upper_angle - _LIMIT_MARGIN)
        angle = parent.angle + hinge.reference_angle + joint_angle
        position = (
            parent.position
            + rotate_points(hinge.parent_anchor, parent.angle)
            - rotate_points(hinge.child_anchor, angle)
        )
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (limb.width * LIMB_WIDTH, limb.length * LIMB_LENGTH)
        parts.append(RigidPart(corners / 2, body.limb_density, LIMB_FRICTION, segment.side, position, angle))
    if body == Body():
        return Assembly(_apply_gymnasium_spawn_poses(parts), hinges)
    min_y = min((part.position + rotate_points(part.vertices, part.angle))[:, 1].min() for part in parts)
    offset = np.array([0, GROUND_LEVEL + _CLEARANCE - min_y])
    return Assembly([replace(part, position=part.position + offset) for part in parts], hinges)


def _build_hinge(segment: Segment, segments: list[Segment]) -> Hinge:
    limb, parent = segment.limb, segments[segment.parent - 1] if segment.parent else None
    if parent is None:
        anchor = _HULL_SITES[limb.site]
    else:
        anchor = 0.0, -parent.limb.length * LIMB_LENGTH / 2 if limb.site == "tip" else 0.0
    splay = 0.0 if parent and parent.side else segment.side * _SPLAY
    return Hinge(
        segment.parent,
        anchor,
        (0.0, limb.length * LIMB_LENGTH / 2),
        limb.rest_angle + splay,
        *limb.joint_range,
        limb.speed,
        limb.strength * MOTOR_TORQUE,
        limb.sensor_offset,
        limb.senses_ground,
    )


def _apply_gymnasium_spawn_poses(parts: list[RigidPart]) -> list[RigidPart]:
    """Gymnasium spawns the legs 0.5 m from their joint anchors. Published scores depend on that."""
    hull_y = GROUND_LEVEL + 2 * LIMB_LENGTH
    thigh_y, shin_y = hull_y - LIMB_LENGTH / 2 + 8 / 30, hull_y - LIMB_LENGTH * 3 / 2 + 8 / 30
    heights = hull_y, thigh_y, shin_y, thigh_y, shin_y
    return [
        replace(part, position=np.array([START_X, y]), angle=part.side * _SPLAY)
        for part, y in zip(parts, heights, strict=True)
    ]


def compute_mass_properties(part: RigidPart) -> tuple[float, np.ndarray, float]:
    """Return the mass, the centre of mass, and the moment of inertia about that centre."""
    start, end = part.vertices, np.roll(part.vertices, -1, 0)
    triangle_masses = part.density * (start[:, 0] * end[:, 1] - start[:, 1] * end[:, 0]) / 2
    mass = triangle_masses.sum()
    centre = (triangle_masses[:, None] * (start + end)).sum(0) / (3 * mass)
    about_origin = (triangle_masses * (start * start + start * end + end * end).sum(1)).sum() / 6
    return float(mass), centre, float(about_origin - mass * (centre * centre).sum())
