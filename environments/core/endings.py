"""How an episode ends, in any domain."""

from enum import IntEnum


class Ending(IntEnum):
    RUNNING = 0
    FINISHED = 1
    """A terminal state that is no failure, or any terminal state where the domain makes no distinction."""
    FAILED = 2
    """A terminal failure, such as a fall."""
    OUT_OF_TIME = 3
    STALLED = 4
    """Truncated by the no-progress timeout."""
    UNSTABLE = 5
    """A fault: the state or an action is not finite."""
    OVERFLOWED = 6
    """A fault: the state does not fit the engine's buffers."""


RUNNING, FINISHED, FAILED, OUT_OF_TIME, STALLED, UNSTABLE, OVERFLOWED = map(int, Ending)
"""As plain integers, for kernels. An ending of at least `UNSTABLE` is a fault."""
FAULT_RETURN = -1000.0
"""The return of an episode that ends in a fault."""
