"""How training episodes differ from scored ones. These save steps; no score is ever measured with them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from agents.networks.normaliser import Moments
from agents.policy import Policy
from agents.rollouts.jobs import Job, play
from agents.rollouts.requests import Episodes, Outcomes, Trajectory
from agents.rollouts.transitions import Transitions
from environments.core.keys import Key
from environments.core.settings import Count, NonNegative, Positive, Settings
from environments.genome import Genome

_CALIBRATION_EPISODES = 8
_PRIOR_COUNT = 5000.0
"""How many observations a policy's present normaliser counts for, so that an adopted one is not lost."""
_UNMEASURED_STD = 1.0
"""The std of a constant channel, whose unit cannot be measured."""
_FLOAT32_RESOLUTION = 2.0**-22
"""Relative differences up to this are rounding errors of float32."""


class Shaping(Settings):
    horizon: Count | None = None
    """The maximum number of steps in a training episode."""
    patience: Count | None = 80
    """No-progress timeout, in environment steps: an episode that does not advance for this long is truncated,
    where the domain measures progress."""
    fall_penalty: NonNegative = 0.1
    """Multiplies the fall penalty in training rewards. At 1, standing still is a local optimum."""
    effort_penalty: NonNegative = 1.0
    """Multiplies the `effort` feature in training rewards. For the walker, that is the torque penalty."""
    normalise: bool = True
    """Keep observations near zero mean and unit variance."""
    least_std: Positive = 0.1
    """Minimum standard deviation of the normaliser, which limits the gain on a channel that has barely varied.

    It is a fraction of the range that the channel covered in calibration. For the walker it is absolute.
    """
    delayed: bool = False
    """Give the whole return as the reward of the last step: a test of credit assignment."""

    def get_episode_limits(self) -> dict[str, Any]:
        return {"horizon": self.horizon, "patience": self.patience}

    def get_feature_weights(self, genome: Genome) -> np.ndarray:
        domain = genome.get_domain()
        factors = {"effort": self.effort_penalty, domain.failure_feature: self.fall_penalty}
        scales = [factors.get(name, 1.0) for name in domain.reward_features]
        return genome.objective.get_weights(domain.reward_features) * np.array(scales)

    def fitness(self, outcomes: Outcomes, genome: Genome) -> np.ndarray:
        return outcomes.fitness(self.get_feature_weights(genome))

    def get_paid_features(self, trajectory: Trajectory) -> np.ndarray:
        if not self.delayed:
            return trajectory.features
        return np.vstack([np.zeros_like(trajectory.features[:-1]), trajectory.features.sum(0)])

    def compute_rewards(self, trajectory: Trajectory, genome: Genome) -> np.ndarray:
        return (self.get_paid_features(trajectory) * self.get_feature_weights(genome)).sum(1).astype(np.float32)

    def compute_step_rewards(self, transitions: Transitions) -> np.ndarray:
        """Return the reward of each row of `transitions`."""
        genomes = {id(genome.objective): genome for genome in transitions.genomes}
        weights = {key: self.get_feature_weights(genome).astype(np.float32) for key, genome in genomes.items()}
        if len(weights) == 1:
            rewards = np.einsum("ij,j->i", transitions.features, *weights.values())
        else:
            rows = np.array([weights[id(genome.objective)] for genome in transitions.genomes])
            rewards = np.einsum("ij,ij->i", transitions.features, rows.repeat(transitions.lengths, 0))
        if self.delayed:
            returns, rewards = np.add.reduceat(rewards, transitions.first_rows), np.zeros_like(rewards)
            rewards[transitions.lengths.cumsum() - 1] = returns
        return rewards

    def calibrate_normaliser(self, policy: Policy, genome: Genome, key: Key) -> Job[Policy]:
        """Fit a normaliser to `genome` if `policy` has none. A trained policy keeps its actions.

        An untrained policy keeps its weights instead, so that its function of the normalised observations, and so
        all later learning, does not depend on the offset or unit of a channel. The weights of a constant channel
        start at zero.
        """
        if not self.normalise or policy.is_normalised:
            return policy
        if (scale := genome.get_observation_scale()) is not None:
            request = Episodes(genome, policy, key.seeds(4), sample=True, record="moments", **self.get_episode_limits())
            recordings = (yield from play(request)).recordings
            if (
                recordings
                and policy.is_untrained
                and not policy.network.split_input_layers(policy.weights, policy.shape)
            ):
                mean, std = sum(recordings[1:], recordings[0]).to_normaliser(self.least_std * scale)
                return replace(policy, mean=mean.astype(np.float32), std=std.astype(np.float32))
            return self.update_normaliser(policy, None, recordings, scale)[0]

        actor = policy
        if policy.is_untrained:  # Zero weights give random actions that do not depend on the raw observations.
            actor = replace(policy, weights=np.zeros_like(policy.weights), log_std=np.zeros_like(policy.log_std))
        seeds = key.seeds(_CALIBRATION_EPISODES)
        outcomes = yield from play(
            Episodes(genome, actor, seeds, sample=True, record="transitions", **self.get_episode_limits())
        )
        if not outcomes.recordings:
            return policy
        mean, std = self._fit_normaliser(np.vstack([trajectory.observations for trajectory in outcomes.recordings]))
        if not policy.is_untrained:
            return policy.with_normaliser(mean, std)
        weights = policy.weights.copy()
        for layer in policy.network.split_input_layers(weights, policy.shape):
            layer[: len(std)][std == _UNMEASURED_STD] = 0
        return replace(policy, weights=weights, mean=mean, std=std)

    def calibrate_constant_channels(self, policy: Policy, experience: Sequence[Transitions]) -> Policy:
        """Measure the unit of each channel that was constant until `experience`.

        Its weights are still zero, and critics have seen only zeros from it, so no action or value changes.
        """
        layers = policy.network.split_input_layers(policy.weights, policy.shape)
        is_unmeasured = (policy.std == _UNMEASURED_STD) & bool(layers)
        for layer in layers:
            is_unmeasured &= ~layer[: len(policy.std)].any(1)
        if not (self.normalise and is_unmeasured.any()):
            return policy
        observations = [rows for part in experience for rows in (part.observations, part.final_observations)]
        _, std = self._fit_normaliser(np.vstack([policy.mean, *observations]))
        std = np.where(is_unmeasured, std, policy.std)
        return policy if np.array_equal(std, policy.std) else replace(policy, std=std)

    def refit_normaliser(self, policy: Policy, observations: np.ndarray, genome: Genome) -> Policy:
        """Fit the normaliser to `observations` alone, except in its constant channels. No action changes.

        For a genome without an observation scale, `least_std` is a fraction of the channel's present std.
        """
        if not self.normalise:
            return policy
        min_std = self.least_std * (genome.get_observation_scale() or policy.std)
        mean, std = Moments.from_samples(observations).to_normaliser(min_std)
        is_varying = np.ptp(observations, axis=0) > 0
        return policy.with_normaliser(np.where(is_varying, mean, policy.mean), np.where(is_varying, std, policy.std))

    def _fit_normaliser(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the float32 mean and std of each channel."""
        values = observations.astype(float)
        mean, value_range = values.mean(0), np.ptp(values, axis=0)
        resolution = np.maximum(_FLOAT32_RESOLUTION * np.abs(mean), 1e-30)
        std = np.maximum(values.std(0), self.least_std * value_range)
        return mean.astype(np.float32), np.where(value_range > resolution, std, _UNMEASURED_STD).astype(np.float32)

    def update_normaliser(
        self, policy: Policy, moments: Moments | None, new: list[Moments], observation_scale: float | None = None
    ) -> tuple[Policy, Moments | None]:
        """Add the `new` observations to `moments` and refit the normaliser. The policy's actions do not change.

        `observation_scale` is the genome's. With None, `policy` must come from `calibrate_normaliser`.
        """
        if not (self.normalise and new):
            return policy, moments
        if moments is None:
            mean = policy.mean.astype(float)
            count = _PRIOR_COUNT if policy.is_normalised or observation_scale is None else 0.0
            moments = Moments(count, count * mean, count * (mean * mean + policy.std.astype(float) ** 2))
        moments = sum(new, moments)
        if observation_scale is not None:
            return policy.with_normaliser(*moments.to_normaliser(self.least_std * observation_scale)), moments
        # The prior keeps the variance positive, so the minimum only has to exceed the rounding error.
        mean, std = moments.to_normaliser(np.maximum(_FLOAT32_RESOLUTION * np.abs(policy.mean.astype(float)), 1e-30))
        return policy.with_normaliser(mean.astype(np.float32), std.astype(np.float32)), moments
