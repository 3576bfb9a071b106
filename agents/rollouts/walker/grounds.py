"""A fixed number of ground slots, which episodes on the same course share."""

import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from environments.walker.course_loading import load_course
from environments.walker.physics.state import Ground
from environments.walker.terrains.course import Course


class GroundPool:
    """`capacity` slots of about 52 KB each. `get_slot` is thread-safe."""

    def __init__(self, capacity: int) -> None:
        self.grounds: Any = np.empty(capacity, Ground.dtype)
        self._entries: dict[Hashable, tuple[int, float]] = {}
        self._free_slots = list(reversed(range(capacity)))
        self._lock = threading.Lock()

    @property
    def free_count(self) -> int:
        return len(self._free_slots)

    def get_slot(
        self, key: Hashable, build_start: Callable[[int], tuple[Course, float]], seed: int
    ) -> tuple[int, float]:
        """Return the slot and the push for `key`, calling `build_start(seed)` if the pool does not hold it."""
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                course, push = build_start(seed)
                entry = self._entries[key] = self._free_slots.pop(), push
                load_course(course, self.grounds, entry[0])
            return entry

    def release_slots(self, kept_slots: Iterable[int] = ()) -> None:
        """Free every slot except `kept_slots`."""
        kept_slot_set = set(kept_slots)
        self._entries = {key: entry for key, entry in self._entries.items() if entry[0] in kept_slot_set}
        self._free_slots = [slot for slot in reversed(range(len(self.grounds))) if slot not in kept_slot_set]
