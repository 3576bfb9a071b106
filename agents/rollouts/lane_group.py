"""One step of the batched loop: an actor chooses actions for a domain's lanes, and the results are validated."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agents.rollouts.actors import Actor, get_action_streams
from environments.core.endings import OUT_OF_TIME, OVERFLOWED, RUNNING, UNSTABLE
from environments.core.errors import UserError
from environments.genome import Genome, make_episode_error


class StepResult(NamedTuple):
    """A row for each lane that was stepped."""

    draws: np.ndarray
    actions: np.ndarray
    observations: np.ndarray
    features: np.ndarray
    endings: np.ndarray


class LaneGroup:
    """A domain's `Lanes`, with each lane's genome, seed, step count and latest observation."""

    def __init__(self, genome: Genome, engine: str, lane_count: int, stall_timeout_steps: int | None) -> None:
        domain, self.layout = genome.get_domain(), genome.layout()
        self.engine = domain.create_lanes(engine, lane_count, stall_timeout_steps)
        self.feature_count = len(domain.reward_features)
        self.genomes = [genome] * lane_count
        self.seeds, self.step_counts, self.step_limits = np.zeros((3, lane_count), np.int64)
        self.observations = np.zeros((lane_count, len(self.layout.observations)), np.float32)
        self.streams = np.zeros(lane_count, np.uint32)

    def reset(
        self, lanes: np.ndarray, genomes: Sequence[Genome], seeds: np.ndarray, step_limits: Sequence[int]
    ) -> None:
        for lane, genome in zip(lanes.tolist(), genomes, strict=True):
            self.genomes[lane] = genome
        self.seeds[lanes], self.streams[lanes] = seeds, get_action_streams(seeds)
        self.step_counts[lanes], self.step_limits[lanes] = 0, step_limits
        observations = self._convert_result(self.engine.reset(lanes, genomes, seeds), "observations", lanes)
        self._check_finite(lanes, observations)
        self.observations[lanes] = observations

    def step(self, lanes: np.ndarray, actor: Actor) -> StepResult:
        """An episode whose draw is NaN ends `UNSTABLE`, as finite weights can still overflow."""
        draws, actions = actor.select_actions(
            lanes, self.observations[lanes], self.streams[lanes], self.step_counts[lanes]
        )
        if not np.isnan(draws).any():
            return StepResult(draws, actions, *self.apply_actions(lanes, actions))
        observations, features, endings = self.apply_actions(lanes, np.nan_to_num(actions))
        return StepResult(draws, actions, observations, features, np.where(np.isnan(draws).any(1), UNSTABLE, endings))

    def apply_actions(self, lanes: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the observations, features and endings, with the step limits applied."""
        observations, features, endings = self.engine.step(lanes, actions)
        observations = self._convert_result(observations, "observations", lanes)
        features, endings = self._convert_result(features, "features", lanes), np.array(endings, np.int32)
        if endings.shape != lanes.shape or endings.view(np.uint32).max() > OVERFLOWED:
            raise UserError(f"{type(self.engine).__name__} must return one poet.Ending for each lane, got {endings}.")
        step_counts = self.step_counts[lanes] = self.step_counts[lanes] + 1
        if not np.isfinite(observations.sum() + features.sum()):
            is_valid = endings < UNSTABLE
            self._check_finite(lanes[is_valid], np.hstack([observations, features])[is_valid])
        endings[(step_counts >= self.step_limits[lanes]) & (endings == RUNNING)] = OUT_OF_TIME
        self.observations[lanes] = observations
        return observations, features, endings

    def _convert_result(self, values: np.ndarray, name: str, lanes: np.ndarray) -> np.ndarray:
        """Return a float32 copy, since an engine may reuse its buffers."""
        width = self.feature_count if name == "features" else len(self.layout.observations)
        values = np.array(values, np.float32)
        if values.shape != (len(lanes), width) and (values.shape != lanes.shape or width > 1):
            raise UserError(
                f"{type(self.engine).__name__} returned {name} of shape {values.shape}; expected {(len(lanes), width)}."
            )
        return values.reshape(len(lanes), width)

    def _check_finite(self, lanes: np.ndarray, values: np.ndarray) -> None:
        for lane in lanes[~np.isfinite(values).all(1)].tolist():
            cause = f"The observation or reward at step {self.step_counts[lane]} is NaN or infinite."
            raise make_episode_error(self.genomes[lane], int(self.seeds[lane]), cause)

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        """Return `actions` as they are recorded: float32, and one-hot if discrete."""
        if self.layout.discrete:
            return (actions[..., None] == np.arange(len(self.layout.actions))).astype(np.float32)
        return actions.astype(np.float32, copy=False)
