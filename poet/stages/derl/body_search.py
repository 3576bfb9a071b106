"""The state of `codesign`: its populations of bodies, and a summary of each generation."""

from dataclasses import field

import numpy as np

from environments.core.stored import stored_as


@stored_as("BodyRecord")
class BodyRecord:
    depth: int
    """The number of its ancestors that were selected."""
    features: np.ndarray
    """The mean reward features of its latest episodes."""


@stored_as("BodySearch")
class BodySearch:
    """Each dictionary but `records` is by niche."""

    populations: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Pair ids, best first."""
    records: dict[int, BodyRecord] = field(default_factory=dict)
    """By the id of each living pair."""
    history: dict[str, np.ndarray] = field(default_factory=dict)
    """A row for each generation: the best and the median fitness of its survivors."""
    scored_count: int = 0
    """New bodies that have been scored."""
    champions: dict[str, int] = field(default_factory=dict)
    """The pairs that are being fine-tuned, once the search has ended."""
