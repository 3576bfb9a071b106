"""The walker's Gymnasium spaces."""

import functools
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from environments.genome import Layout
from environments.gymnasium.arguments import RENDER_MODES
from environments.walker.task import STEP_SECONDS

RENDER_METADATA: dict[str, Any] = {"render_modes": RENDER_MODES, "render_fps": round(1 / STEP_SECONDS)}
_OBSERVATION_BOUND = 1e4
"""Above this speed, an episode ends as unstable. Gymnasium's tighter bounds are exceeded in practice."""


def make_observation_space(layout: Layout) -> Box:
    is_unit = np.array(_get_unit_interval_mask(layout))
    low, high = np.where(is_unit, 0, -_OBSERVATION_BOUND), np.where(is_unit, 1, _OBSERVATION_BOUND)
    return Box(low.astype(np.float32), high.astype(np.float32))


def make_action_space(layout: Layout) -> Box:
    return Box(-1.0, 1.0, (len(layout.actions),), np.float32)


def check_same_spaces(layout: Layout, expected: Layout, argument_name: str) -> None:
    """Raise `ValueError` unless `layout` gives the same spaces as `expected`."""

    if (len(layout.observations), len(layout.actions)) != (len(expected.observations), len(expected.actions)):
        raise ValueError(
            f"{argument_name} has {len(layout.observations)} observations and {len(layout.actions)} actions, but the "
            f"environment's spaces have {len(expected.observations)} and {len(expected.actions)}"
        )
    if _get_unit_interval_mask(layout) != _get_unit_interval_mask(expected):
        raise ValueError(
            f"{argument_name} has another observation space: its ground contact sensors are on different limbs"
        )


@functools.lru_cache(maxsize=1024)
def _get_unit_interval_mask(layout: Layout) -> tuple[bool, ...]:
    return tuple(name.startswith("lidar") or name.endswith("contact") for name in layout.observations)
