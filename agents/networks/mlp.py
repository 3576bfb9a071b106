"""The multilayer perceptron."""

from typing import TYPE_CHECKING

from agents.networks.arrays import Array
from agents.networks.layered import LayeredNetwork
from agents.networks.layers import Sizes, apply_layers, split_layers
from agents.networks.network import Sequences, Shape

if TYPE_CHECKING:
    from torch import Tensor


class Mlp(LayeredNetwork):
    """A multilayer perceptron, which has no memory."""

    name: str = "mlp"

    def get_perceptron_sizes(self, shape: Shape) -> tuple[Sizes]:
        return ((shape.input_count, *self.hidden, shape.output_count),)

    def forward_step(self, weights: Array, shape: Shape, inputs: Array, state: Array) -> tuple[Array, Array]:
        return apply_layers(split_layers(weights, *self.get_perceptron_sizes(shape)), self.activation, inputs), state

    def forward_sequence(
        self, weights: "Tensor", shape: Shape, inputs: "Tensor", sequences: Sequences | None = None
    ) -> "Tensor":
        from agents.networks.kernels.perceptrons import get_perceptrons

        return get_perceptrons(*self.get_perceptron_sizes(shape), self.activation)(weights, inputs)
