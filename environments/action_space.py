"""Map a policy's normalised actions to members of an environment's action space."""

import functools
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from environments.core.stored import stored_as

if TYPE_CHECKING:
    from gymnasium import spaces


class ActionScaling(NamedTuple):
    """The float64 terms of `clip(centre + radius * action, minimum, maximum)`."""

    centre: np.ndarray
    radius: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray


@stored_as("ActionSpace")
class ActionSpace:
    """A bounded `Box` or a `Discrete` space. The inclusive bounds `low` and `high` have its shape and dtype."""

    low: np.ndarray
    high: np.ndarray
    discrete: bool = False

    @classmethod
    def from_gymnasium(cls, space: "spaces.Space") -> Self:
        from gymnasium import spaces

        if isinstance(space, spaces.Discrete):
            low = int(space.start)
            return cls(np.array(low, space.dtype), np.array(low + int(space.n) - 1, space.dtype), discrete=True)
        assert isinstance(space, spaces.Box)
        return cls(np.array(space.low, space.dtype), np.array(space.high, space.dtype))

    @classmethod
    def create_normalised(cls, channel_count: int, discrete: bool) -> Self:
        """Return the space for which `scale_actions` is the identity."""
        if discrete:
            return cls(np.array(0), np.array(channel_count - 1), discrete=True)
        return cls(np.full(channel_count, -1, np.float32), np.ones(channel_count, np.float32))

    @property
    def channel_count(self) -> int:
        """The length of `Layout.actions` for this space."""
        return int(self.high) - int(self.low) + 1 if self.discrete else self.low.size

    @property
    def is_integer(self) -> bool:
        return self.low.dtype.kind != "f"

    @functools.cached_property
    def scaling(self) -> ActionScaling:
        low, high = self.low.astype(float), self.high.astype(float)
        minimum, maximum = low, high
        if self.is_integer:  # float64 may round a bound beyond 2**53 outwards.
            minimum = np.where(np.abs(low) >= 2**53, np.nextafter(low, high), low)
            maximum = np.where(np.abs(high) >= 2**53, np.nextafter(high, low), high)
        return ActionScaling(high / 2 + low / 2, high / 2 - low / 2, minimum, maximum)  # Halved first: no overflow.

    def scale_actions(self, actions: np.ndarray) -> np.ndarray:
        """Return the members for `actions`: indices if discrete, otherwise (..., channel_count) values in [-1, 1]."""
        if self.discrete:
            return (int(self.low) + actions).astype(self.low.dtype)
        centre, radius, minimum, maximum = self.scaling
        values = centre + radius * actions.reshape(actions.shape[:-1] + self.low.shape)
        return np.asarray((np.rint(values) if self.is_integer else values).clip(minimum, maximum), self.low.dtype)

    def normalise_actions(self, members: np.ndarray) -> np.ndarray:
        """Invert `scale_actions`, in float64."""
        if self.discrete:
            return members.astype(np.int64) - int(self.low)
        centre, radius, _, _ = self.scaling
        actions = (members - centre) / np.where(radius > 0, radius, 1)
        return actions.reshape(*actions.shape[: actions.ndim - self.low.ndim], -1)
