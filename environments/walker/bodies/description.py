"""A body as fixed slots of limbs and their traits, so that one controller can read and drive any body."""

import functools

import numpy as np

from environments.genome import Layout
from environments.genome_protocols import BodyDescription
from environments.walker.bodies.body import Body, Segment
from environments.walker.task import LIDAR_RAYS, MAX_LIMBS

_SENSORS = ("angle", "speed", "contact")
_TRAITS = ("present", "length", "width", "rest", "low", "high", "strength", "top_speed", "depth", "site", "unpaired")
_SITE_POSITIONS = {"rear": -1.0, "centre": 0.0, "front": 1.0, "middle": -1.0, "tip": 0.0}
_SLOTS = [f"body.slot{index}" for index in range(MAX_LIMBS)]
_LAYOUT = Layout(
    (
        *("hull.angle", "hull.spin", "hull.vx", "hull.vy", *(f"lidar.{ray}" for ray in range(LIDAR_RAYS))),
        *(f"{slot}.{sensor}" for slot in _SLOTS for sensor in _SENSORS),
        *(f"{slot}.{trait}" for slot in _SLOTS for trait in _TRAITS),
        *("body.hull_density", "body.limb_density"),
    ),
    tuple(_SLOTS),
)
_CHANNEL_INDICES = {name: index for index, name in enumerate(_LAYOUT.observations)}


def _assign_slots(body: Body, segments: list[Segment]) -> dict[str, int]:
    """Return each segment's slot, by name. The oldest limbs take the first slots, so most mutations move none.

    The two sides of a pair take the same place in each half of the slots, and unpaired limbs fill from the end.
    """
    ages, half = {limb.id: index for index, limb in enumerate(body.limbs)}, MAX_LIMBS // 2
    ordered = sorted(segments, key=lambda segment: ages[segment.limb.id])
    slots = {
        segment.name: first_slot + index
        for side, first_slot in ((-1, 0), (1, half))
        for index, segment in enumerate(segment for segment in ordered if segment.side == side)
    }
    free_slots = [
        slot for index in reversed(range(half)) for slot in (index, half + index) if slot not in slots.values()
    ]
    return slots | dict(zip((segment.name for segment in ordered if not segment.side), free_slots, strict=False))


def _get_traits(segment: Segment) -> tuple[float, ...]:
    """In the order of `_TRAITS`."""
    limb = segment.limb
    sizes = limb.length - 1, limb.width - 1, limb.rest_angle, *limb.joint_range, limb.strength - 1, (limb.speed - 5) / 3
    return 1.0, *sizes, segment.depth - 1, _SITE_POSITIONS[limb.site], float(not segment.side)


@functools.lru_cache(maxsize=1024)
def describe_body(body: Body) -> BodyDescription:
    segments, constants = body.get_segments(), np.zeros(len(_CHANNEL_INDICES), np.float32)
    slots, indices = _assign_slots(body, segments), dict(_CHANNEL_INDICES)
    for segment in segments:
        slot = _SLOTS[slots[segment.name]]
        indices |= {f"{segment.name}.{sensor}": _CHANNEL_INDICES[f"{slot}.{sensor}"] for sensor in _SENSORS}
        first_trait = _CHANNEL_INDICES[f"{slot}.{_TRAITS[0]}"]
        constants[first_trait : first_trait + len(_TRAITS)] = _get_traits(segment)
    constants[-2:] = body.hull_density / 5 - 1, body.limb_density - 1
    observation_indices = [indices[name] for name in body.get_observation_names()]
    return BodyDescription(_LAYOUT, observation_indices, [slots[segment.name] for segment in segments], constants)
