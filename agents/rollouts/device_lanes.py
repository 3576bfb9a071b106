"""Lanes that stay on a GPU between segments, and record into tensors there."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from agents.policy import Policy
from agents.rollouts.requests import Episodes
from environments.core.keys import Key

if TYPE_CHECKING:
    from torch import Tensor


class DeviceSegment(NamedTuple):
    """Each has shape (steps + 1, lanes, ...), and the first row repeats the last one of the previous segment.

    A row whose ending is `RUNNING` leads to the next. Any other is followed by the first row of a new episode.
    """

    observations: "Tensor"
    draws: "Tensor"
    """Undefined where the episode has ended."""
    features: "Tensor"
    """Of the step that led to the row."""
    endings: "Tensor"
    request_indices: "Tensor"


class DeviceLanes:
    """A lane whose episode ends starts a random one of the episodes of `requests`, with new action noise."""

    def __init__(self, requests: Sequence[Episodes], lane_count: int, step_count: int, key: Key) -> None:
        raise NotImplementedError

    def play_segment(self, policy: Policy) -> DeviceSegment:
        """`policy` replaces that of the requests, and has its shape. The next call overwrites the result."""
        raise NotImplementedError
