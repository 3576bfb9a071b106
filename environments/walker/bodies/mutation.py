"""DERL's mutations (Gupta et al., 2021) in two dimensions: grow, delete, or resample one trait."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from pydantic import ValidationError

from environments.walker.bodies.body import HULL, HULL_SITES, LIMB_SITES, Body, Limb

Rng = np.random.Generator

_MAX_ATTEMPTS = 50
_TRAITS: dict[str, list[object]] = {
    "length": [0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6],
    "width": [0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 1.75],
    "rest_angle": [round(math.radians(degrees), 4) for degrees in (-90, -45, 0, 45, 90)],
    "joint_range": [(-0.8, 1.1), (-1.6, -0.1), (0.1, 1.6), (-0.5, 0.5), (-1.0, 1.0), (-1.0, 0.5), (-1.6, 0.5)],
    "strength": [0.5, 0.75, 1.0, 1.25, 1.5],
    "speed": [3.0, 4.0, 5.0, 6.0, 8.0],
}


def _choose_item[T](choices: Sequence[T], rng: Rng) -> T:
    return choices[int(rng.integers(len(choices)))]


def _sample_site(parent: str, rng: Rng) -> str:
    return str(_choose_item(HULL_SITES if parent == HULL else LIMB_SITES, rng))


def _sample_limb(parent: str, rng: Rng) -> Limb:
    traits = {trait: _choose_item(choices, rng) for trait, choices in _TRAITS.items()}
    id = f"limb-{rng.integers(16**6):06x}"
    return Limb(id=id, parent=parent, site=_sample_site(parent, rng), paired=bool(rng.random() < 0.5), **traits)


def _add_limb(body: Body, rng: Rng) -> Body:
    parent = _choose_item([HULL, *(limb.id for limb in body.limbs)], rng)
    return body.replace(limbs=[*body.limbs, _sample_limb(parent, rng)])


def _delete_limb(body: Body, rng: Rng) -> Body:
    leaf = _choose_item([limb for limb in body.limbs if not any(body.get_children(limb.id))], rng)
    return body.replace(limbs=[limb for limb in body.limbs if limb is not leaf])


def _resample_density(body: Body, rng: Rng) -> Body:
    factors = [0.5, 0.75, 1.0, 1.25, 1.5]
    return body.replace(hull_density=5 * _choose_item(factors, rng), limb_density=_choose_item(factors, rng))


def _make_resampling_operator(*traits: str, all_limbs_probability: float = 0.0) -> Callable[[Body, Rng], Body]:
    def resample_trait(body: Body, rng: Rng) -> Body:
        chosen = body.limbs if rng.random() < all_limbs_probability else [_choose_item(body.limbs, rng)]
        trait = _choose_item(traits, rng)

        def resample_limb(limb: Limb) -> Limb:
            value = _sample_site(limb.parent, rng) if trait == "site" else _choose_item(_TRAITS[trait], rng)
            return limb.replace(**{trait: value})

        return body.replace(limbs=[resample_limb(limb) if limb in chosen else limb for limb in body.limbs])

    return resample_trait


OPERATORS: dict[str, Callable[[Body, Rng], Body]] = {
    "grow": _add_limb,
    "delete": _delete_limb,
    "size": _make_resampling_operator("length", "width"),
    "density": _resample_density,
    "attachment": _make_resampling_operator("site", "rest_angle"),
    "motor": _make_resampling_operator("strength", "speed", all_limbs_probability=0.5),
    "joint_range": _make_resampling_operator("joint_range", all_limbs_probability=0.5),
}


def apply_operator(body: Body, name: str, rng: Rng) -> Body:
    """Return a different valid body, or `body` if operator `name` yields none in `_MAX_ATTEMPTS` attempts."""
    for _ in range(_MAX_ATTEMPTS):
        try:
            child = OPERATORS[name](body, rng)
        except ValidationError:
            continue
        if child != body:
            return child
    return body


def mutate_body(body: Body, rng: Rng) -> Body:
    child = body
    while child == body:
        child = apply_operator(body, _choose_item(list(OPERATORS), rng), rng)
    return child


def sample_body(rng: Rng) -> Body:
    """Return a pair of random limbs, with more added up to a random segment count of 2 to 8."""
    body = Body(limbs=[_sample_limb(HULL, rng).replace(paired=True, width=1.0)])
    segment_count = rng.integers(2, 9)
    while len(body.get_segments()) < segment_count and (grown := apply_operator(body, "grow", rng)) != body:
        body = grown
    return apply_operator(body, "density", rng)
