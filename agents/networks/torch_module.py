"""A user's `torch.nn.Module` as a network. Torch is imported only when one is used."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import field_validator

from agents.networks.arrays import Array
from agents.networks.network import Network, Shape
from environments.core.keys import Key
from environments.core.user_code import require_trust

if TYPE_CHECKING:
    from agents.networks.functional_module import FunctionalModule


class TorchNetwork(Network):
    """A stateless module that maps (batch, inputs) to (batch, outputs). It always runs in evaluation mode."""

    name: str = "torch"
    factory: str
    """`file.py:function` or `module:function`. It is called with the numbers of inputs and outputs."""

    @field_validator("factory")
    @classmethod
    def _check_factory(cls, factory: str) -> str:
        source, _, function = factory.rpartition(":")
        if not (source and function.isidentifier()):
            raise ValueError(f"expected file.py:function or module:function, got {factory!r}")
        require_trust(factory)
        return factory

    def _get_module(self, shape: Shape) -> "FunctionalModule":
        from agents.networks.functional_module import get_functional_module

        return get_functional_module(self.factory, shape)

    def init_weights(self, shape: Shape, key: Key) -> np.ndarray:
        return self._get_module(shape).draw_weights(key)

    def get_noise_offsets(self, shape: Shape) -> np.ndarray:
        return np.arange(self._get_module(shape).weight_count)

    def forward_step(self, weights: Array, shape: Shape, inputs: Array, state: Array) -> tuple[Array, Array]:
        outputs = self._get_module(shape).forward(weights, inputs.reshape(-1, shape.input_count))
        return outputs.reshape(*inputs.shape[:-1], shape.output_count), state

    def forward_population(self, weights: np.ndarray, shape: Shape, inputs: np.ndarray) -> np.ndarray:
        module = self._get_module(shape)
        if module.supports_vmap:
            return module.forward_population(weights, inputs)
        return super().forward_population(weights, shape, inputs)

    def split_layers(self, weights: np.ndarray, shape: Shape) -> list[np.ndarray]:
        parameters = self._get_module(shape).split_weights(weights).values()
        return [parameter.reshape(len(parameter) if parameter.ndim else 1, -1).T for parameter in parameters]

    def split_matrices(self, weights: np.ndarray, shape: Shape) -> list[np.ndarray]:
        return [layer for layer in self.split_layers(weights, shape) if len(layer) > 1]
