"""Behaviour descriptors: a vector for each episode, for novelty search and quality-diversity archives."""

import numpy as np
from pydantic import Field

from agents.networks.normaliser import Moments
from agents.rollouts.requests import Outcomes, Trajectory
from environments.core.errors import format_suggestion
from environments.core.settings import Settings
from environments.genome import Layout

_DISTANCE_BLOCK_ROWS = 1024


def compute_nearest_distances(candidates: np.ndarray, archive: np.ndarray, k: int) -> np.ndarray:
    """Return each candidate's mean distance to its `k` nearest rows of `archive`, or to all if there are fewer."""
    from scipy.spatial.distance import cdist  # Takes 0.2 s to import, and plain ES does not need it.

    distances = np.empty(len(candidates))
    for start in range(0, len(candidates), _DISTANCE_BLOCK_ROWS):
        block = slice(start, start + _DISTANCE_BLOCK_ROWS)
        distances[block] = np.sort(cdist(candidates[block], archive))[:, :k].mean(1)
    return distances


class Behaviour(Settings):
    """A behaviour descriptor: the mean of some observation channels over an episode."""

    channels: tuple[str, ...] = Field((), max_length=4)
    """By default a walker's first two foot contacts, or else the first two observations."""

    def get_channel_indices(self, layout: Layout) -> list[int]:
        for name in self.channels:
            if name not in layout.observations:
                raise ValueError(
                    f"behaviour.channels names unknown observation '{name}'. "
                    f"{format_suggestion(name, layout.observations)}"
                )
        contacts = [name for name in layout.observations if name.endswith(".contact")]
        return [layout.observations.index(name) for name in self.channels or [*contacts, *layout.observations][:2]]

    def compute_descriptors(self, outcomes: Outcomes, layout: Layout) -> np.ndarray:
        """Return shape (episodes, channels) from the recordings. The descriptor of a faulty episode is zero."""
        indices = self.get_channel_indices(layout)
        descriptors = np.zeros((len(outcomes.summaries), len(indices)))
        for episode, recording in zip(np.flatnonzero(~outcomes.faults), outcomes.recordings, strict=True):
            moments = Moments.from_samples(recording.observations) if isinstance(recording, Trajectory) else recording
            descriptors[episode] = moments.total[indices] / moments.count
        return descriptors
