"""Maintain each part's contact list from its fat AABB (b2BroadPhase). The list's order is the solver's order."""

from environments.core.kernels.dialect import inline, kernel
from environments.core.kernels.vectors import select_max, select_min
from environments.walker.physics.constants import (
    AABB_EXTENSION,
    AABB_MULTIPLIER,
    LARGE_FLOAT,
    MAX_CONTACTS,
    POLYGON_RADIUS,
)
from environments.walker.physics.geometry import (
    compute_aabb,
    compute_aabb_separation,
    compute_rotation,
    transform_polygon,
)
from environments.walker.physics.ground import find_first_fixture
from environments.walker.physics.state import Contact, Fixture, Ground, Part, Shape

_PADDING = POLYGON_RADIUS + AABB_EXTENSION


@inline
def overlaps_fat_aabb(part: Part, fixture: Fixture) -> bool:
    return compute_aabb_separation(part.fat_aabb, fixture.aabb) <= _PADDING


@kernel
def synchronise_transform(part: Part, shape: Shape) -> None:
    """Recompute the rotation, `world_polygon` and `aabb` of `part` from its pose."""
    part.cos, part.sin = compute_rotation(part.angle)
    transform_polygon(shape.polygon, part.x, part.y, part.cos, part.sin, part.world_polygon)
    compute_aabb(part.world_polygon, part.aabb)


@inline
def synchronise_proxy(part: Part, shape: Shape, contact_list: list[Contact], ground: Ground) -> bool:
    """Update the transform, AABBs and `contact_list` of a `part` that has moved. Return False on overflow."""
    aabb, swept_aabb, fat_aabb = part.aabb, part.swept_aabb, part.fat_aabb
    left, right, bottom, top = aabb.left, aabb.right, aabb.bottom, aabb.top
    synchronise_transform(part, shape)
    swept_aabb.left, swept_aabb.right = select_min(left, aabb.left), select_max(right, aabb.right)
    swept_aabb.bottom, swept_aabb.top = select_min(bottom, aabb.bottom), select_max(top, aabb.top)
    horizontal_margin = select_min(swept_aabb.left - fat_aabb.left, fat_aabb.right - swept_aabb.right)
    if (
        select_min(horizontal_margin, select_min(swept_aabb.bottom - fat_aabb.bottom, fat_aabb.top - swept_aabb.top))
        >= POLYGON_RADIUS
    ):
        return True
    return _update_fat_aabb(part, contact_list, ground)


@kernel
def _update_fat_aabb(part: Part, contact_list: list[Contact], ground: Ground) -> bool:
    """Recompute the fat AABB and add a contact for each newly overlapping fixture. Return False on overflow."""
    swept_aabb, fat_aabb = part.swept_aabb, part.fat_aabb
    displacement_x, displacement_y = (
        AABB_MULTIPLIER * (part.x - part.start_x),
        AABB_MULTIPLIER * (part.y - part.start_y),
    )
    fat_aabb.left = swept_aabb.left - _PADDING + select_min(displacement_x, 0.0)
    fat_aabb.right = swept_aabb.right + _PADDING + select_max(displacement_x, 0.0)
    fat_aabb.bottom = swept_aabb.bottom - _PADDING + select_min(displacement_y, 0.0)
    fat_aabb.top = swept_aabb.top + _PADDING + select_max(displacement_y, 0.0)

    existing_count = part.contact_count
    fixture = find_first_fixture(ground, fat_aabb.left - _PADDING)
    max_x = select_min(fat_aabb.right + _PADDING, LARGE_FLOAT)
    while ground.fixtures[fixture].aabb.left <= max_x:
        if overlaps_fat_aabb(part, ground.fixtures[fixture]):
            exists = False
            for i in range(existing_count):
                exists |= contact_list[i].fixture == fixture
            if not exists:
                if part.contact_count == MAX_CONTACTS:
                    return False
                _add_contact(part, contact_list, existing_count, ground, fixture)
        fixture += 1
    return True


@inline
def _add_contact(part: Part, contact_list: list[Contact], existing_count: int, ground: Ground, fixture: int) -> None:
    """Insert `fixture` into `contact_list`, keeping the entries from `existing_count` on sorted by `proxy_id`."""
    index = part.contact_count
    part.contact_count += 1
    contact_list[index].point_count = 0
    while (
        index > existing_count
        and ground.fixtures[contact_list[index - 1].fixture].proxy_id > ground.fixtures[fixture].proxy_id
    ):
        contact_list[index].fixture = contact_list[index - 1].fixture
        index -= 1
    contact_list[index].fixture = fixture
