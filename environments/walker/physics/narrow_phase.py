"""Contact manifolds between a part and a ground fixture (b2CollidePolygons and b2EPCollider)."""

from environments.core.kernels.dialect import inline, kernel
from environments.core.kernels.records import copy_record
from environments.core.kernels.vectors import min_lanes
from environments.walker.physics.broad_phase import overlaps_fat_aabb
from environments.walker.physics.constants import MAX_TOUCHING, TOTAL_RADIUS
from environments.walker.physics.geometry import (
    compute_aabb_separation,
    compute_face_separation,
    find_first_lane,
    find_max_separation,
    get_next_vertex,
    load_lanes,
    rotate_vector,
)
from environments.walker.physics.state import Contact, Fixture, Ground, Part, PartContacts, Polygon, Shape

ClipVertex = tuple[float, float, int]
"""(x, y, feature id). The id encodes the originating face and vertex, and is stable between steps."""

_VERTEX, _CLIPPED, _FLIPPED = 8, 64, 128


@kernel
def update_contacts(part: Part, shape: Shape, contacts: PartContacts, ground: Ground) -> bool:
    """Remove contacts outside the fat AABB, update the others and fill `touching`. Return False on overflow."""
    contact_list, touching_count = contacts.contact_list, 0
    for i in range(part.contact_count - 1, -1, -1):
        contact = contact_list[i]
        fixture = ground.fixtures[contact.fixture]
        if overlaps_fat_aabb(part, fixture):
            update_contact(contact, fixture, part, shape)
            touching_count += contact.point_count > 0
        else:
            if contact.point_count:
                part.on_ground = False
            part.contact_count -= 1
            for index in range(i, part.contact_count):
                copy_record(contact_list[index + 1], contact_list[index])

    part.touching_count = min(touching_count, MAX_TOUCHING)
    i = part.contact_count - 1
    for k in range(part.touching_count):
        while not contact_list[i].point_count:
            i -= 1
        contacts.touching[k] = i
        i -= 1
    return touching_count <= MAX_TOUCHING


@inline
def update_contact(contact: Contact, fixture: Fixture, part: Part, shape: Shape) -> None:
    """Recompute the manifold of `contact`, and update the flags of `part` if touching begins or ends."""
    was_touching = contact.point_count > 0
    if (
        compute_aabb_separation(part.aabb, fixture.aabb) > 2.0 * TOTAL_RADIUS
    ):  # The factor 2 covers the diagonal at a corner.
        contact.point_count = 0
    else:
        contact.point_count = _compute_manifold(contact, fixture.polygon, part, shape)
        contact.friction = shape.friction * fixture.friction_scale
    if was_touching != (contact.point_count > 0):
        part.on_ground, part.has_touched = not was_touching, True


@kernel
def _compute_manifold(contact: Contact, ground: Polygon, part: Part, shape: Shape) -> int:
    """Write the manifold into `contact`, keeping the impulses of matching features. Return the point count."""
    world_polygon, is_edge = part.world_polygon, ground.count == 2
    if is_edge:
        side = (part.x - ground.x[0]) * ground.normal_x[0] + (part.y - ground.y[0]) * ground.normal_y[0]
        ground_face = 0 if side >= 0.0 else 1
        ground_separation = compute_face_separation(ground, ground_face, world_polygon)
    else:
        ground_separation, ground_face = find_max_separation(ground, world_polygon)
    if ground_separation > TOTAL_RADIUS:
        return 0
    part_separation, part_face = find_max_separation(world_polygon, ground)
    if part_separation > TOTAL_RADIUS:
        return 0

    # Hysteresis prevents the reference face from alternating between two nearly parallel faces.
    on_part = part_separation > 0.98 * ground_separation + 0.001
    reference, face, incident = (world_polygon, part_face, ground) if on_part else (ground, ground_face, world_polygon)
    face_end = get_next_vertex(reference, face)
    normal_x, normal_y = reference.normal_x[face], reference.normal_y[face]
    face_x, face_y = reference.x[face], reference.y[face]

    if is_edge and on_part:  # Box2D gives both ends of an edge the same feature.
        first, second = (ground.x[0], ground.y[0], _VERTEX * face), (ground.x[1], ground.y[1], _VERTEX * face)
        feature_flags = _FLIPPED + _CLIPPED
    else:
        start = _find_incident_face(incident, normal_x, normal_y)
        end, face_number = get_next_vertex(incident, start), 0 if is_edge else face
        first = incident.x[start], incident.y[start], face_number + _VERTEX * start
        second = incident.x[end], incident.y[end], face_number + _VERTEX * end
        feature_flags = _FLIPPED if on_part else 0
    side_offset = 0.0 if is_edge else TOTAL_RADIUS
    overlaps, first, second = _clip_segment_to_line(first, second, reference, face, normal_y, -normal_x, side_offset)
    if overlaps:
        overlaps, first, second = _clip_segment_to_line(
            first, second, reference, face_end, -normal_y, normal_x, side_offset
        )
    if not overlaps:
        return 0

    contact.face_on_part = on_part
    local_polygon = shape.polygon if on_part else ground
    contact.normal_x, contact.normal_y = local_polygon.normal_x[face], local_polygon.normal_y[face]
    contact.face_x, contact.face_y = local_polygon.x[face], local_polygon.y[face]
    old_features = (
        contact.feature[0] if contact.point_count > 0 else -1,
        contact.feature[1] if contact.point_count > 1 else -1,
    )
    old_normal = contact.normal_impulse[0], contact.normal_impulse[1], 0.0
    old_tangent = contact.tangent_impulse[0], contact.tangent_impulse[1], 0.0
    count = 0
    for x, y, feature in (first, second):
        if (x - face_x) * normal_x + (y - face_y) * normal_y <= TOTAL_RADIUS:
            if not on_part:
                x, y = rotate_vector(part.cos, -part.sin, x - part.x, y - part.y)
            feature |= feature_flags
            match = 0 if feature == old_features[0] else 1 if feature == old_features[1] else 2
            contact.point_x[count], contact.point_y[count], contact.feature[count] = x, y, feature
            contact.normal_impulse[count], contact.tangent_impulse[count] = old_normal[match], old_tangent[match]
            count += 1
    return count


@inline
def _find_incident_face(polygon: Polygon, normal_x: float, normal_y: float) -> int:
    dots = normal_x * load_lanes(polygon.normal_x) + normal_y * load_lanes(polygon.normal_y)
    return find_first_lane(dots <= min_lanes(dots))


@inline
def _clip_segment_to_line(
    first: ClipVertex,
    second: ClipVertex,
    polygon: Polygon,
    vertex: int,
    normal_x: float,
    normal_y: float,
    side_offset: float,
) -> tuple[bool, ClipVertex, ClipVertex]:
    """Clip a segment to the half-plane through `vertex` with the given outward normal. Return (overlaps, ends)."""
    x, y = polygon.x[vertex], polygon.y[vertex]
    first_distance = (first[0] - x) * normal_x + (first[1] - y) * normal_y - side_offset
    second_distance = (second[0] - x) * normal_x + (second[1] - y) * normal_y - side_offset
    if not first_distance * second_distance < 0.0:
        return first_distance <= 0.0 and second_distance <= 0.0, first, second
    fraction = first_distance / (first_distance - second_distance)
    feature = _CLIPPED + vertex + first[2] % _CLIPPED // _VERTEX * _VERTEX
    intersection = first[0] + fraction * (second[0] - first[0]), first[1] + fraction * (second[1] - first[1]), feature
    return True, first if first_distance <= 0.0 else second, intersection
