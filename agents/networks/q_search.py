"""A policy with no actor: it searches for the action that maximises a Q-function (Kalashnikov et al., 2018)."""

import functools
from collections.abc import Sequence
from typing import ClassVar, Literal, cast

import numpy as np

from agents.networks.action_search import ActionOptimiser
from agents.networks.arrays import Array, get_namespace
from agents.networks.layered import LayeredNetwork
from agents.networks.layers import Activation, Hidden, Sizes, apply_layers, split_layers
from agents.networks.network import Network, Shape
from environments.core.keys import Key


class QSearch(LayeredNetwork):
    """Its weights are those of a Q-function. The search's noise is fixed, so that its actions are deterministic."""

    name: str = "q-search"
    supports_remapping: ClassVar[bool] = False
    is_differentiable: ClassVar[bool] = False
    has_row_kernel: ClassVar[bool] = False

    head: Literal["squashed", "clipped", "gaussian"] = "clipped"
    hidden: Hidden = (64, 64)
    """The widths of the Q-function's hidden layers."""
    activation: Activation = "relu"
    search: ActionOptimiser = ActionOptimiser(samples=32, elites=4)

    def get_perceptron_sizes(self, shape: Shape) -> tuple[Sizes]:
        return ((shape.input_count + shape.output_count, *self.hidden, 1),)

    def forward_step(self, weights: Array, shape: Shape, inputs: Array, state: Array) -> tuple[Array, Array]:
        xp, rows = get_namespace(inputs), inputs.reshape(-1, shape.input_count)
        first, *others = split_layers(weights, *self.get_perceptron_sizes(shape))
        state_terms = (rows @ first[: shape.input_count] + first[-1])[:, None]

        def evaluate(actions: Array) -> Array:
            values = (state_terms + actions @ first[shape.input_count : -1]).reshape(-1, first.shape[1])
            return cast(Array, apply_layers(others, self.activation, values, is_hidden=True).reshape(len(rows), -1))

        noise = xp.asarray(_get_fixed_noise(self.search, shape.output_count), dtype=rows.dtype)
        start = xp.zeros((len(rows), shape.output_count), dtype=rows.dtype)
        actions, _ = self.search.maximise_value(evaluate, start, noise)
        return cast(Array, actions.reshape(*inputs.shape[:-1], shape.output_count)), state

    def remap_weights(
        self, weights: np.ndarray, shape: Shape, input_sources: Sequence[int], output_sources: Sequence[int]
    ) -> np.ndarray:
        return Network.remap_weights(self, weights, shape, input_sources, output_sources)


@functools.lru_cache(maxsize=16)
def _get_fixed_noise(search: ActionOptimiser, action_count: int) -> np.ndarray:
    return search.sample_noise(action_count, Key(0).child("q-search"))
