"""Action distributions, which turn a network's outputs into actions. Each method takes arrays or tensors.

A *draw* is a sample before it is bounded.
"""

from typing import Literal

from agents.networks.arrays import Array, get_namespace
from agents.networks.noise import convert_normal_to_gumbel

type Head = Literal["squashed", "clipped", "gaussian", "discrete"]
MIN_LOG_STD, MAX_LOG_STD = -5.0, 1.0


class SquashedGaussian:
    """The tanh of a Gaussian draw, whose `log_std` does not depend on the observation."""

    outputs_per_action = 1

    def get_parameters(self, outputs: Array, log_std: Array) -> tuple[Array, Array]:
        """Return the mean (or logits) and the log standard deviation, given the policy's own `log_std`."""
        return outputs, log_std

    def sample_draws(self, mean: Array, log_std: Array, noise: Array) -> Array:
        """`noise` is standard normal, with the shape of `mean`."""
        return mean + get_namespace(mean).exp(log_std) * noise

    def to_actions(self, draws: Array) -> Array:
        """Return actions in [-1, 1], or indices for a discrete head."""
        return get_namespace(draws).tanh(draws)


class ClippedGaussian(SquashedGaussian):
    def to_actions(self, draws: Array) -> Array:
        return draws.clip(-1, 1)


class StateDependentGaussian(SquashedGaussian):
    """The second half of the outputs is `log_std`."""

    outputs_per_action = 2

    def get_parameters(self, outputs: Array, log_std: Array) -> tuple[Array, Array]:
        action_count = outputs.shape[-1] // 2
        return outputs[..., :action_count], outputs[..., action_count:].clip(MIN_LOG_STD, MAX_LOG_STD)


class Categorical(SquashedGaussian):
    """A draw is the logits plus Gumbel noise, so that its largest entry is a sample of their softmax."""

    def sample_draws(self, mean: Array, log_std: Array, noise: Array) -> Array:
        return mean + convert_normal_to_gumbel(noise)

    def to_actions(self, draws: Array) -> Array:
        return draws.argmax(-1)


type Distribution = SquashedGaussian
DISTRIBUTIONS: dict[Head, Distribution] = {
    "squashed": SquashedGaussian(),
    "clipped": ClippedGaussian(),
    "gaussian": StateDependentGaussian(),
    "discrete": Categorical(),
}
