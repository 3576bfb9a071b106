"""Split a round's episodes into work units. Every worker computes the same list, so only unit indices are sent."""

import math

import numpy as np


def split_episodes(episode_count: int, worker_count: int, capacity: int, min_unit_size: int) -> list[np.ndarray]:
    """Return arrays of episode indices: one initial unit per worker, then units of decreasing size."""
    # Permuted so that each unit mixes all requests. Antithetic pairs stay adjacent, since they read the same noise.
    pair_count = -(-episode_count // 2)
    stride = next(
        step for step in range(int(0.618 * pair_count) + 1, 2 * pair_count + 3) if math.gcd(step, pair_count) == 1
    )
    order = (2 * (np.arange(pair_count) * stride % max(pair_count, 1))[:, None] + np.arange(2)).ravel()
    order = order[order < episode_count]

    initial_count = min(episode_count, worker_count * capacity)
    boundaries = [initial_count * worker // worker_count for worker in range(worker_count + 1)]
    while boundaries[-1] < episode_count:
        boundaries.append(
            boundaries[-1]
            + max(min_unit_size, min((episode_count - boundaries[-1]) // (4 * worker_count), 16 * min_unit_size))
        )
    return [order[start:stop] for start, stop in zip(boundaries, boundaries[1:], strict=False)]
