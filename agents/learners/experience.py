"""Recorded episodes as RL data: advantages for on-policy updates, and replay buffers for off-policy ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numba
import numpy as np

from agents.learners.shaping import Shaping
from agents.rollouts.jobs import Job
from agents.rollouts.requests import Episodes, Trajectory
from agents.rollouts.segments import Rollout
from environments.core.kernels.cache import entry_point
from environments.core.stored import Chunk
from environments.genome import Genome

Experience = list[tuple[Trajectory, Genome]]

Replay = tuple[Chunk, ...]
"""A replay buffer, oldest chunk first. A row holds the observation, the action, the next observation, a non-terminal
flag, and the reward features, so that a changed objective relabels stored transitions."""


# scipy.signal.lfilter takes 0.7 s to import, and cannot restart at the boundaries of trajectories.
@entry_point(numba.float32[::1], numba.int64[::1], numba.float32)
def accumulate_backwards(values: np.ndarray, lengths: np.ndarray, decay: float) -> None:
    start = 0
    for length in lengths:
        for index in range(start + length - 2, start - 1, -1):
            values[index] += decay * values[index + 1]
        start += length


def compute_discounted_sums(values: np.ndarray, lengths: np.ndarray, decay: float) -> np.ndarray:
    """`values` holds consecutive trajectories of these `lengths`."""
    if lengths.sum() != len(values):  # The kernel checks no bounds.
        raise ValueError(f"lengths add up to {lengths.sum()}, but there are {len(values)} values")
    sums = values.astype(np.float32)
    accumulate_backwards(sums, lengths, decay)
    return sums


def compute_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    final_values: np.ndarray,
    lengths: np.ndarray,
    discount: float,
    trace_decay: float,
) -> np.ndarray:
    """Return GAE for consecutive trajectories of these `lengths`. A terminal one's entry in `final_values` is 0."""
    next_values = np.roll(values, -1)
    next_values[lengths.cumsum() - 1] = final_values
    return compute_discounted_sums(rewards + discount * next_values - values, lengths, discount * trace_decay)


def compute_positive_value_loss(advantage: np.ndarray) -> float:
    """Return PLR's estimate of regret: the mean of the advantages clipped below at 0."""
    return float(np.maximum(advantage, 0).mean())


def build_replay_chunks(trajectories: Sequence[Trajectory], shaping: Shaping) -> Replay:
    def build_rows(trajectory: Trajectory) -> np.ndarray:
        non_terminal = np.ones((len(trajectory.actions), 1), np.float32)
        non_terminal[-1] = not trajectory.terminal
        observations = trajectory.observations
        return np.hstack(
            [
                observations[:-1],
                trajectory.actions,
                observations[1:],
                non_terminal,
                shaping.get_paid_features(trajectory),
            ]
        )

    return (
        (Chunk.from_array(np.vstack([build_rows(trajectory) for trajectory in trajectories])),) if trajectories else ()
    )


def join_chunks(replay: Replay) -> Replay:
    """Return the same transitions as one chunk. Sampling takes time in proportion to a buffer's number of chunks."""
    return (Chunk.from_array(np.vstack([chunk.array for chunk in replay])),) if len(replay) > 1 else replay


def count_transitions(replay: Replay) -> int:
    return sum(len(chunk.array) for chunk in replay)


def trim_replay(replay: Replay, capacity: int) -> Replay:
    """Return the shortest suffix of `replay` that holds at least `capacity` transitions."""
    cumulative_sizes = np.cumsum([len(chunk.array) for chunk in reversed(replay)])
    return replay[-1 - int(np.searchsorted(cumulative_sizes, capacity)) :]


def merge_replays(replays: Sequence[Replay]) -> Replay:
    """Return each distinct chunk once, oldest first. Its age is the most transitions that follow it in any buffer."""
    chunks, ages = {}, dict[str, int]()
    for replay in replays:
        age = 0
        for chunk in reversed(replay):
            chunks[chunk.digest], ages[chunk.digest] = chunk, max(age, ages.get(chunk.digest, 0))
            age += len(chunk.array)
    return tuple(chunks[digest] for digest in sorted(chunks, key=lambda digest: -ages[digest]))


def sample_rows(replay: Replay, count: int, column_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the first `column_count` columns of `count` random transitions."""
    starts = np.cumsum([0, *(len(chunk.array) for chunk in replay)])
    indices = np.sort(rng.integers(starts[-1], size=count))
    indices_by_chunk = np.split(indices, np.searchsorted(indices, starts[1:-1]))
    parts = zip(replay, indices_by_chunk, starts, strict=False)
    rows = np.vstack([chunk.array[chunk_indices - start, :column_count] for chunk, chunk_indices, start in parts])
    return rows[rng.permutation(count)]


def record_experience[T](job: Job[T]) -> Job[tuple[T, Experience]]:
    """Return the result of `job`, and the transitions of the episodes and segments that it requests."""
    experience: Experience = []
    results: Any = None
    while True:
        try:
            requests = job.send(results)
        except StopIteration as finished:
            return finished.value, experience
        requests = [
            replace(request, record="transitions")
            if isinstance(request, Episodes) and request.record == "nothing"
            else request
            for request in requests
        ]
        results = yield requests
        for request, result in zip(requests, results, strict=True):
            if isinstance(request, Rollout):
                experience += result.transitions.drop_faults().split_trajectories()
            elif isinstance(request, Episodes) and request.record == "transitions":
                experience += [(trajectory, request.genome) for trajectory in result.recordings]
