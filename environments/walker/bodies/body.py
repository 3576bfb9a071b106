"""A body is Gymnasium's hull with a tree of motorised limbs. The default is exactly its biped."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from environments.core.settings import Settings
from environments.walker.task import LIDAR_RAYS, MAX_LIMBS

HULL = "hull"
HULL_SITES, LIMB_SITES = ("rear", "centre", "front"), ("middle", "tip")
MIN_LIMBS, MAX_DEPTH = 2, 3
MIN_JOINT_RANGE = 0.2

# Limits, so that selection cannot favour size alone. The biped has area 3.6, reach 2 and strength 4.
MAX_AREA, MAX_REACH, MAX_STRENGTH = 5.4, 2.6, 6.0

Size = Annotated[float, Field(ge=0.25, le=1.75)]
Angle = Annotated[float, Field(ge=-2, le=2)]


class Limb(Settings):
    """Sizes and strength are multiples of the biped's thigh. Angles are radians, anticlockwise."""

    id: str = Field(pattern=r"^[\w-]{1,32}$")
    """Heritable. A policy's channels are named after it."""
    parent: str = HULL
    site: Literal["rear", "centre", "front", "middle", "tip"] = "centre"
    """Where it joins: the hull's rear, centre or front, or a limb's middle or tip."""
    paired: bool = False
    """Makes a left and a right copy, each with its whole subtree."""
    length: Size = 1.0
    width: Size = 1.0
    rest_angle: Angle = 0.0
    """From straight down on the hull, or from the parent limb's direction."""
    joint_range: tuple[Angle, Angle] = (-0.8, 1.1)
    """Limits on the angle from rest."""
    strength: float = Field(1.0, ge=0.5, le=1.5)
    speed: float = Field(4.0, ge=2, le=8)
    """Radians per second."""
    senses_ground: bool = True
    sensor_offset: Angle = 0.0
    """Added to the angle that the policy reads."""


BIPED = (
    Limb(id="thigh", paired=True, senses_ground=False),
    Limb(id="shin", parent="thigh", site="tip", width=0.8, joint_range=(-1.6, -0.1), speed=6, sensor_offset=1),
)


class Segment(NamedTuple):
    """One physical copy of a limb."""

    limb: Limb
    name: str
    parent: int
    """0 for the hull, i + 1 for segment i."""
    side: int
    """-1 or 1 within a pair, otherwise 0."""
    depth: int
    reach: float
    """The length of the chain from the hull to its tip."""


class Body(Settings):
    limbs: tuple[Limb, ...] = Field(BIPED, max_length=MAX_LIMBS)
    hull_density: float = Field(5.0, ge=2.5, le=7.5)
    limb_density: float = Field(1.0, ge=0.5, le=1.5)

    def get_segments(self) -> list[Segment]:
        """Return the limbs with pairs expanded, depth first: the order of a policy's channels."""
        segments: list[Segment] = []

        def append_segments(parent_id: str, parent: int, side: int, depth: int, reach: float) -> None:
            for limb in self.get_children(parent_id):
                start = reach - segments[parent - 1].limb.length / 2 if limb.site == "middle" else reach
                for own_side in (-1, 1) if limb.paired and not side else (side,):
                    name = limb.id + ("", ".right", ".left")[own_side]
                    segments.append(Segment(limb, name, parent, own_side, depth, start + limb.length))
                    append_segments(limb.id, len(segments), own_side, depth + 1, start + limb.length)

        append_segments(HULL, 0, 0, 1, 0.0)
        return segments

    def get_children(self, parent_id: str) -> Iterator[Limb]:
        return (limb for limb in self.limbs if limb.parent == parent_id)

    def get_observation_names(self) -> tuple[str, ...]:
        names = ["hull.angle", "hull.spin", "hull.vx", "hull.vy"]
        for segment in self.get_segments():
            sensors = ("angle", "speed", "contact") if segment.limb.senses_ground else ("angle", "speed")
            names += [f"{segment.name}.{sensor}" for sensor in sensors]
        return (*names, *(f"lidar.{ray}" for ray in range(LIDAR_RAYS)))

    @model_validator(mode="after")
    def _check_tree(self) -> Self:
        ids = [HULL]
        for limb in self.limbs:
            if limb.id in ids:
                raise ValueError(f"limb '{limb.id}' has an id that is already taken")
            ids.append(limb.id)
        for limb in self.limbs:
            sites = HULL_SITES if limb.parent == HULL else LIMB_SITES
            if limb.parent not in ids:
                raise ValueError(f"limb '{limb.id}' is disconnected: there is no limb '{limb.parent}'")
            if limb.site not in sites:
                raise ValueError(f"limb '{limb.id}' must join '{limb.parent}' at one of: {', '.join(sites)}")
            if limb.joint_range[1] - limb.joint_range[0] < MIN_JOINT_RANGE:
                raise ValueError(f"limb '{limb.id}' needs a joint_range [low, high] at least {MIN_JOINT_RANGE} wide")
        return self._check_limits(self.get_segments())

    def _check_limits(self, segments: list[Segment]) -> Self:
        for limb in self.limbs:
            if all(segment.limb is not limb for segment in segments):
                raise ValueError(f"limb '{limb.id}' is in a cycle that never reaches the hull")
        area = strength = 0.0
        for count, (limb, _, _, _, depth, reach) in enumerate(segments, 1):
            area, strength = area + limb.length * limb.width, strength + limb.strength
            for measure, value, limit in (
                ("limb count", count, MAX_LIMBS),
                ("depth", depth, MAX_DEPTH),
                ("reach", reach, MAX_REACH),
                ("area", area, MAX_AREA),
                ("strength", strength, MAX_STRENGTH),
            ):
                if value > limit + 1e-9:
                    raise ValueError(f"limb '{limb.id}' takes the body's {measure} to {value:g}, above {limit}")
        if len(segments) < MIN_LIMBS:
            raise ValueError(f"a body needs at least {MIN_LIMBS} limbs, counting a pair as two")
        return self
