"""Build a user's torch module, check it, and call it as a pure function of a flat weight vector."""

import functools
import math
import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.networks.arrays import Array
from agents.networks.network import MAX_WEIGHTS, Shape
from agents.networks.torch_threads import limit_current_thread
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.user_code import import_user_function

_PROBE_BATCH_SIZE = 3
_global_rng_lock = threading.Lock()


def _split_last_axis(weights: Any, shapes: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    parameters, start = {}, 0
    for name, shape in shapes.items():
        stop = start + math.prod(shape)
        parameters[name] = weights[..., start:stop].reshape((*weights.shape[:-1], *shape))
        start = stop
    return parameters


class FunctionalModule:
    """Trainable parameters are the weights. Buffers and frozen parameters are constants, built from a fixed seed."""

    def __init__(self, factory: str, shape: Shape) -> None:
        self._factory, self._shape = factory, shape
        self._module = self._build_module(0)
        self._parameter_shapes: dict[str, tuple[int, ...]] = {
            name: tuple(value.shape) for name, value in _get_trainable(self._module).items()
        }
        self.weight_count = sum(map(math.prod, self._parameter_shapes.values()))
        if not 0 < self.weight_count <= MAX_WEIGHTS:
            raise UserError(
                f"{self._describe_call()} has {self.weight_count:,} trainable weights; expected 1 to {MAX_WEIGHTS:,}."
            )

    def _describe_call(self) -> str:
        return f"The network {self._factory}({self._shape.input_count}, {self._shape.output_count})"

    def _build_module(self, seed: int) -> nn.Module:
        """Modules draw their initial weights from torch's global generator, which is restored afterwards."""
        function = import_user_function(self._factory)
        with _global_rng_lock, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            try:
                module = function(*self._shape)
            except Exception as error:
                raise UserError(f"{self._describe_call()} raised {type(error).__name__}: {error}") from error
            if not isinstance(module, nn.Module):
                raise UserError(f"{self._describe_call()} must be a torch.nn.Module, got {type(module).__name__}.")
            module.to("cpu", torch.float32).eval()
            self._check_forward(module)  # This also materialises lazy parameters.
        return module

    def _check_forward(self, module: nn.Module) -> None:
        inputs, expected = torch.randn(_PROBE_BATCH_SIZE, self._shape.input_count), self._shape.output_count
        contract = f"{self._describe_call()} must map shape {tuple(inputs.shape)} to {(len(inputs), expected)}"
        try:
            with torch.no_grad():
                outputs, repeated = module(inputs.clone()), module(inputs.clone())
        except Exception as error:
            raise UserError(f"{contract}, but raised {type(error).__name__}: {error}") from error
        if not isinstance(outputs, Tensor):
            raise UserError(f"{contract}, but returned a {type(outputs).__name__}.")
        if outputs.shape != (len(inputs), expected):
            raise UserError(f"{contract}, but returned shape {tuple(outputs.shape)}.")
        if not torch.equal(outputs, repeated):
            raise UserError(
                f"{self._describe_call()} gave two different outputs for one input. It must be deterministic and "
                "stateless in evaluation mode. For memory, use network.name: recurrent."
            )

    def draw_weights(self, key: Key) -> np.ndarray:
        parameters = _get_trainable(self._build_module(key.value % 2**63)).values()
        return torch.cat([parameter.detach().reshape(-1) for parameter in parameters]).numpy()

    def split_weights(self, weights: Array) -> dict[str, Array]:
        """Return a view of `weights` for each parameter. Leading axes are kept."""
        return _split_last_axis(weights, self._parameter_shapes)

    def forward(self, weights: Array, inputs: Array) -> Array:
        if isinstance(weights, np.ndarray):
            limit_current_thread()
            with torch.no_grad():
                return self.forward(torch.tensor(weights), torch.tensor(inputs)).numpy()
        return torch.func.functional_call(self._module, self.split_weights(weights), inputs)

    def forward_population(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        limit_current_thread()
        with torch.no_grad():
            return torch.vmap(self.forward)(torch.tensor(weights), torch.tensor(inputs)[:, None])[:, 0].numpy()

    @functools.cached_property
    def supports_vmap(self) -> bool:
        """`torch.vmap` rejects data-dependent control flow, and some operators."""
        weights, inputs = (np.ones((2, count), np.float32) for count in (self.weight_count, self._shape.input_count))
        try:
            self.forward_population(weights, inputs)
        except RuntimeError:
            return False
        return True


def _get_trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}


class _ThreadCache(threading.local):
    def __init__(self) -> None:
        self.get_module = functools.lru_cache(maxsize=32)(FunctionalModule)


_thread_cache = _ThreadCache()


def get_functional_module(factory: str, shape: Shape) -> FunctionalModule:
    """Each thread has its own, because `functional_call` swaps a module's parameters while it runs."""
    return _thread_cache.get_module(factory, shape)
