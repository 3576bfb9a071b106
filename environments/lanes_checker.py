"""Check a domain's `Lanes` against its contract: shapes, finiteness, determinism and independence of lanes."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from environments.core.endings import RUNNING, UNSTABLE, Ending
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.domain import Lanes
from environments.genome import Genome

_LANE_COUNT, _STEP_COUNT = 5, 50
_TOLERANCE = 1e-4
"""Vectorised arithmetic may round differently in a batch of another size."""


class _Episode(NamedTuple):
    """Its actions are drawn from `seed`, so they are the same in every schedule."""

    lane: int
    genome: Genome
    seed: int
    first_step: int = 0
    """The step of the schedule at which its lane is reset."""


def find_lanes_problems(genome: Genome, neighbours: Sequence[Genome], engine: str) -> Iterator[str]:
    """Yield a message for each violation. `neighbours` are genomes with the layout of `genome`, for the other lanes."""
    seed, *other_seeds = Key(0).seeds(_LANE_COUNT).tolist()
    first, second, third, fourth = ([*neighbours, genome] * 4)[:4]
    for episode_seed in (0, seed):  # An evaluation seed and a training seed.
        episode = _Episode(0, genome, episode_seed)
        name, expected = _run_schedule([episode], engine, 0)
        if not np.array_equal(_run_schedule([episode], engine, 0)[1], expected):
            yield (
                f"{name} gives different episodes for the same seed and actions. "
                "Draw only from generators that reset() creates from `seeds`."
            )
            return
    batch = [
        _Episode(3, first, other_seeds[0]),
        episode,
        _Episode(1, second, other_seeds[1]),
        _Episode(2, third, other_seeds[2], first_step=1),
        _Episode(1, fourth, other_seeds[3], first_step=3),
    ]
    schedules = {
        f"its lane: lane {_LANE_COUNT - 1} differs from lane 0. Index per-lane state by `lanes`, and seed it from "
        "`seeds` only": ([episode._replace(lane=_LANE_COUNT - 1)], 0),
        "the previous episode in its lane. reset() must reinitialise all of a lane's state": (
            [_Episode(0, first, other_seeds[0]), episode._replace(first_step=_STEP_COUNT)],
            1,
        ),
        "the other lanes. Give each lane its own state, genome and generator, change only the given `lanes`, and "
        "return rows in their order": (batch, 1),
    }
    for cause, (schedule, index) in schedules.items():
        actual = _run_schedule(schedule, engine, index)[1]
        if actual.shape != expected.shape or not np.allclose(actual, expected, _TOLERANCE, _TOLERANCE):
            yield f"An episode of {name} depends on {cause}."


def _run_schedule(schedule: Sequence[_Episode], engine: str, index: int) -> tuple[str, np.ndarray]:
    """Run `schedule` on new lanes. Return their class name, and all values that `schedule[index]` produced."""
    domain, layout = schedule[0].genome.get_domain(), schedule[0].genome.layout()
    lanes = domain.create_lanes(engine, _LANE_COUNT, None)
    if not isinstance(lanes, Lanes):
        raise UserError(f"{type(domain).__name__}.create_lanes() must return a poet.Lanes, got {type(lanes).__name__}.")
    name, observation_count = type(lanes).__name__, len(layout.observations)
    rngs = {episode: np.random.default_rng(episode.seed) for episode in schedule}
    records: dict[_Episode, list[np.ndarray]] = {episode: [] for episode in schedule}
    running: dict[int, _Episode] = {}
    with contextlib.closing(lanes):
        for step in range(max(episode.first_step for episode in schedule) + _STEP_COUNT):
            if starting := [episode for episode in schedule if episode.first_step == step]:
                result = lanes.reset(
                    np.array([episode.lane for episode in starting], np.int64),
                    [episode.genome for episode in starting],
                    np.array([episode.seed for episode in starting], np.int64),
                )
                observations = _validate_rows(result, f"{name}.reset()", "observations", starting, observation_count)
                for episode, observation in zip(starting, observations, strict=True):
                    _check_finite(observation, f"{name}.reset()", "observation", episode, 0)
                    records[episode].append(observation)
                    running[episode.lane] = episode
            if not (episodes := list(running.values())):
                continue
            action_count = len(layout.actions)
            if layout.discrete:
                actions = np.array([rngs[episode].integers(action_count) for episode in episodes])
            else:
                actions = np.array([rngs[episode].uniform(-1, 1, action_count) for episode in episodes], np.float32)
            source = f"{name}.step()"
            observations, features, endings = _validate_step(
                lanes.step(np.array(list(running), np.int64), actions), source, episodes
            )
            for episode, observation, feature_row, ending in zip(
                episodes, observations, features, endings, strict=True
            ):
                step_count = step - episode.first_step + 1
                if ending < UNSTABLE:  # The values of a fault are discarded.
                    _check_finite(observation, source, "observation", episode, step_count)
                    _check_finite(feature_row, source, "reward feature", episode, step_count)
                    records[episode] += [observation, feature_row]
                records[episode].append(np.array([ending]))
                if ending != RUNNING or step_count >= min(_STEP_COUNT, episode.genome.horizon):
                    del running[episode.lane]
    return name, np.concatenate(records[schedule[index]])


def _validate_step(
    result: object, source: str, episodes: Sequence[_Episode]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if not isinstance(result, tuple | list) or len(result) != 3:
        actual = f"{len(result)} values" if isinstance(result, tuple | list) else type(result).__name__
        raise UserError(f"{source} must return (observations, features, endings), got {actual}.")
    genome, endings = episodes[0].genome, np.array(result[2])
    if endings.shape != (len(episodes),) or not np.isin(endings, list(Ending)).all():
        raise UserError(f"{source} must return one poet.Ending for each of {len(episodes)} lanes, got {endings}.")
    return (
        _validate_rows(result[0], source, "observations", episodes, len(genome.layout().observations)),
        _validate_rows(result[1], source, "features", episodes, len(genome.get_domain().reward_features)),
        endings,
    )


def _validate_rows(values: ArrayLike, source: str, name: str, episodes: Sequence[_Episode], width: int) -> np.ndarray:
    """Return a float32 copy of `values` with shape (len(episodes), width). With `width` 1, they may be 1-D."""
    array, shape = np.array(values, np.float32), (len(episodes), width)
    if array.shape != shape and (array.shape != shape[:1] or width > 1):
        columns = "layout().observations" if name == "observations" else "the domain's reward_features"
        raise UserError(
            f"{source} returned {name} of shape {array.shape}, expected {shape}: "
            f"a row for each of `lanes` and a column for each of {columns}."
        )
    return array.reshape(shape)


def _check_finite(values: np.ndarray, source: str, name: str, episode: _Episode, step_count: int) -> None:
    if len(indices := np.flatnonzero(~np.isfinite(values))):
        raise UserError(
            f"{source} returned a NaN or infinite {name} (index {indices[0]}) at step {step_count} "
            f"with seed {episode.seed}."
        )
