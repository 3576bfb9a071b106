"""Typed stage state in the world."""

import pytest
from target_world import build_world

import poet


def test_state_is_keyed_by_stored_class_and_isolated_between_iterations():
    @poet.stored
    class CallCount:
        value: int = 0

    world = build_world((0, 0))
    next_world = world.start_next_iteration()
    next_world.set_state(CallCount(3))
    assert (world.get_state(CallCount).value, next_world.get_state(CallCount).value) == (0, 3)
    with pytest.raises(TypeError, match=r"poet\.stored"):
        world.set_state({})
