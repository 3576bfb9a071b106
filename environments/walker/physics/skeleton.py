"""Convert a `Body` to the `Skeleton` record that the kernels read."""

import functools
import math

import numpy as np

from environments.walker.bodies.assembly import Assembly, assemble, compute_mass_properties, rotate_points
from environments.walker.bodies.body import Body
from environments.walker.physics.constants import MAX_VERTICES
from environments.walker.physics.state import Skeleton
from environments.walker.task import GROUND_FRICTION

_COPIED_HINGE_FIELDS = "parent reference_angle lower_angle upper_angle speed torque sensor_offset senses_ground".split()


@functools.lru_cache(maxsize=1024)
def get_skeleton(body: Body) -> np.ndarray:
    """Return a `Skeleton` array of length 1 for `body`. The result is cached and must not be modified."""
    assembly, skeletons = assemble(body), Skeleton.array(1)
    skeleton, centres = skeletons[0], []
    skeleton["limb_count"] = assembly.limb_count
    skeleton["topology"] = functools.reduce(lambda code, hinge: 8 * code + hinge.parent, assembly.hinges, 1)
    skeleton["solve_order"][: assembly.limb_count] = _compute_solve_order(assembly)
    for shape, part in zip(skeleton["shapes"], assembly.parts, strict=False):
        mass, centre, inertia = compute_mass_properties(part)
        centres.append(centre)
        _fill_polygon(shape["polygon"], part.vertices - centre)
        shape["inverse_mass"], shape["inverse_inertia"] = 1 / mass, 1 / inertia
        shape["friction"] = math.sqrt(GROUND_FRICTION * part.friction)
        shape["origin_x"], shape["origin_y"] = -centre
        shape["spawn_x"], shape["spawn_y"] = part.position + rotate_points(centre, part.angle)
        shape["spawn_angle"] = part.angle
    for record, hinge, child_centre in zip(skeleton["hinges"], assembly.hinges, centres[1:], strict=False):
        record["parent_anchor_x"], record["parent_anchor_y"] = hinge.parent_anchor - centres[hinge.parent]
        record["child_anchor_x"], record["child_anchor_y"] = hinge.child_anchor - child_centre
        for field in _COPIED_HINGE_FIELDS:
            record[field] = getattr(hinge, field)
    return skeletons


def _fill_polygon(polygon: np.ndarray, vertices: np.ndarray) -> None:
    edges = np.roll(vertices, -1, 0) - vertices
    edges /= np.linalg.norm(edges, axis=1, keepdims=True)
    rows = [i if i < len(vertices) else 0 for i in range(MAX_VERTICES)]
    polygon["x"], polygon["y"] = vertices[rows].T
    polygon["normal_x"], polygon["normal_y"] = edges[rows, 1], -edges[rows, 0]
    polygon["count"] = len(vertices)


def _compute_solve_order(assembly: Assembly) -> list[int]:
    """Return Box2D's joint order: a depth-first search from the newest part, visiting the newest joint first."""
    order: list[int] = []
    stack = [assembly.limb_count]
    while stack:
        part = stack.pop()
        for limb, hinge in reversed(list(enumerate(assembly.hinges))):
            if limb not in order and part in (hinge.parent, limb + 1):
                order.append(limb)
                stack.append(limb + 1 if part == hinge.parent else hinge.parent)
    return order
