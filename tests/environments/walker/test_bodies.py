import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import POINT, create_random_policy

import poet
from environments.walker.bodies.assembly import assemble, rotate_points
from environments.walker.bodies.body import BIPED
from environments.walker.bodies.mutation import OPERATORS, apply_operator, mutate_body, sample_body
from environments.walker.task import GROUND_LEVEL
from transfer.remap import remap


def test_mutated_bodies_spawn_assembled_and_clear_of_the_ground():
    rng, body, counts = np.random.default_rng(0), poet.Body(), set()
    for _ in range(300):
        parent, body = body, mutate_body(body, rng)
        assert body != parent
        counts.add(len(body.get_segments()))
        parts, hinges = assemble(body).parts, assemble(body).hinges
        assert (
            min((part.position + rotate_points(part.vertices, part.angle))[:, 1].min() for part in parts) > GROUND_LEVEL
        )
        for hinge, child in zip(hinges, parts[1:], strict=True):
            parent_part = parts[hinge.parent]
            pivot = parent_part.position + rotate_points(hinge.parent_anchor, parent_part.angle)
            assert_allclose(child.position + rotate_points(hinge.child_anchor, child.angle), pivot, atol=1e-9)
    assert counts <= set(range(2, 9))
    assert len(counts) > 3


@pytest.mark.parametrize("operator", OPERATORS)
def test_every_operator_changes_the_biped(operator):
    assert apply_operator(poet.Body(), operator, np.random.default_rng(0)) != poet.Body()


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ([{"id": "tail", "parent": "spine", "site": "tip"}], "'tail' is disconnected"),
        ([{"id": "a", "parent": "b", "site": "tip"}, {"id": "b", "parent": "a", "site": "tip"}], "'a' is in a cycle"),
        ([{"id": "tail", "joint_range": (0.3, 0.3)}], "'tail' needs a joint_range"),
        ([{"id": "tail", "length": 0}], "'tail'"),
        ([{"id": "foot", "parent": "shin", "site": "tip"}], "'foot' takes the body's reach to 3"),
        ([{"id": "tail", "length": 1.75, "width": 1.75}], "'tail' takes the body's area"),
        ([{"id": "arm", "paired": True, "strength": 1.5, "width": 0.25}], "'arm' takes the body's strength"),
        ([{"id": "shin"}], "'shin' has an id that is already taken"),
    ],
)
def test_invalid_body_error_names_the_limb(extra, message):
    with pytest.raises(poet.UserError, match=message):
        poet.load_config("poet", {"genome.body.limbs": [*BIPED, *extra]})


@pytest.mark.parametrize("head", ["squashed", "gaussian"])
def test_remap_keeps_shared_channels_and_zeroes_new_ones(head):
    biped = poet.WalkerGenome()
    tailed = biped.replace(body={"limbs": [{"id": "tail", "length": 0.5}, *BIPED]})
    policy = create_random_policy(biped, head=head)
    remapped, observation = remap(policy, tailed.layout()).check(), np.random.default_rng(0).normal(size=27)
    shared = [tailed.layout().observations.index(name) for name in biped.layout().observations]
    assert_allclose(remapped(observation), [0, *policy(observation[shared])], atol=1e-6)
    assert_array_equal(remap(remapped, biped.layout()).weights, policy.weights)


def test_a_policy_cannot_move_to_an_unrelated_environment():
    with pytest.raises(poet.UserError, match="another kind of environment"):
        remap(create_random_policy(POINT), poet.WalkerGenome().layout())


def test_random_bodies_have_every_limb_count():
    assert {len(sample_body(np.random.default_rng(seed)).get_segments()) for seed in range(60)} == set(range(2, 9))
