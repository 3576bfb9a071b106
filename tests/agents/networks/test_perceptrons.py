import sys

import numpy as np
import pytest
import torch
from support import AVX2, on_x86, run_command

from agents.networks.kernels.passes import BLOCK
from agents.networks.kernels.perceptrons import Perceptrons
from agents.networks.layers import split_layers


def layer_by_layer(weights, inputs, sizes, activation):
    for depth, layer in enumerate(split_layers(weights, sizes)):
        inputs = (getattr(torch, activation)(inputs) if depth else inputs) @ layer[:-1] + layer[-1]
    return inputs


@pytest.mark.parametrize("seed", range(24))
def test_outputs_and_gradients_match_torch(seed):
    rng = np.random.default_rng(seed)
    sizes, activation = tuple(rng.integers(1, 20, rng.integers(2, 6)).tolist()), ("tanh", "relu")[seed % 2]
    networks, copies = Perceptrons(sizes, activation), seed % 3 + 1
    batch, shared = (1, BLOCK - 1, BLOCK, 2 * BLOCK + 1)[seed // 6], rng.random() < 0.5

    def random(*shape):
        return torch.tensor(rng.normal(0, 0.5, shape), dtype=torch.float32, requires_grad=True)

    weights, inputs = random(copies, networks.weight_count), random(*[copies] * (not shared), batch, sizes[0])
    each = zip(weights, inputs.expand(copies, -1, -1), strict=True)
    expected = torch.stack([layer_by_layer(*copy, sizes, activation) for copy in each])
    outputs, blame = networks(weights, inputs), random(*expected.shape)
    both = torch.autograd.grad(expected, (weights, inputs), blame)
    alone = (
        *torch.autograd.grad(networks(weights, inputs.detach()), weights, blame),
        *torch.autograd.grad(networks(weights.detach(), inputs), inputs, blame),
    )
    found = outputs, torch.autograd.grad(outputs, (weights, inputs), blame), alone
    torch.testing.assert_close(found, (expected, both, both), atol=2e-4, rtol=1e-3)


@pytest.mark.full
@on_x86
def test_outputs_and_gradients_match_torch_with_avx2():
    test = f"{__file__}::test_outputs_and_gradients_match_torch"
    assert "24 passed" in run_command("-m", "pytest", test, prefix=[sys.executable], env=AVX2).stdout


@pytest.mark.parametrize(("weights", "inputs"), [((7,), (5, 3)), ((8,), (5, 4)), ((2, 8), (3, 5, 3))])
def test_mismatched_shapes_are_rejected(weights, inputs):
    with pytest.raises(ValueError, match="do not fit"):
        Perceptrons((3, 2), "tanh")(torch.zeros(weights), torch.zeros(inputs))
