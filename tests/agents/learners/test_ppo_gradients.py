"""PPO's kernels give the gradients that torch's autograd gives for the textbook losses."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import poet
from agents.learners.optimiser import Optimiser
from agents.learners.ppo.gradients import PerceptronModel, Selection, TorchModel, create_actor_model
from agents.learners.ppo.losses import compute_log_densities, create_loss
from agents.networks.kernels.orthogonalisation import orthogonalise_matrix
from agents.networks.layers import apply_layers, count_weights, split_layers
from agents.networks.mlp import Mlp
from agents.networks.normaliser import Normaliser
from agents.optimisation import Adam
from environments.genome import Layout

ROW_COUNT, CLIP, ENTROPY_COEFFICIENT, BOUND_COEFFICIENT = 700, 0.2, 0.3, 0.7


def sample_floats(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def create_distribution(head, outputs, log_std):
    if head == "discrete":
        return torch.distributions.Categorical(logits=outputs)
    if head == "gaussian":
        outputs, log_std = outputs[:, :3], outputs[:, 3:].clip(-5, 1)
    return torch.distributions.Independent(torch.distributions.Normal(outputs, log_std.exp()), 1)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("head", ["clipped", "gaussian", "discrete"])
@pytest.mark.parametrize("create_model", [create_actor_model, TorchModel])
def test_policy_gradient_and_statistics_match_autograd(create_model, head, activation):
    rng = np.random.default_rng(0)
    layout = Layout(tuple("abcde"), tuple("xyz"), head == "discrete")
    network = Mlp(hidden=(37, 70), activation=activation, head="clipped" if head == "discrete" else head)
    policy = poet.Policy.create(network, layout, poet.Key(0))
    normaliser = {"mean": sample_floats(rng, 5), "std": np.exp(sample_floats(rng, 5) / 4)}
    weights, log_std = 0.15 * sample_floats(rng, len(policy.weights)), sample_floats(rng, 3) / 4
    network.split_layers(weights, policy.shape)[-1][-1, :2] = 1.1, -1.1  # Some means then exceed the bound.
    policy = poet.Policy(**vars(policy) | normaliser | {"weights": weights, "log_std": log_std})
    observations, advantages = sample_floats(rng, ROW_COUNT, 5), sample_floats(rng, ROW_COUNT)
    model, rows = create_model(policy), rng.permutation(ROW_COUNT)[:601]
    outputs = model.compute_outputs(weights, observations, None)
    draws = outputs[:, :3] + sample_floats(rng, ROW_COUNT, 3) / 2
    log_ratio_offsets = 0.3 * sample_floats(rng, ROW_COUNT)
    old_log_densities = compute_log_densities(head, draws, outputs, log_std) - log_ratio_offsets

    loss = create_loss(
        head, draws, log_std, old_log_densities, advantages, CLIP, ENTROPY_COEFFICIENT, BOUND_COEFFICIENT
    )
    gradient = model.create_gradient_function(weights, observations, loss)(Selection(rows, None))

    parameters = [torch.tensor(values, requires_grad=True) for values in (weights, log_std)]
    inputs = torch.tensor(policy.normalise(observations[rows]))
    distribution = create_distribution(
        head, network.forward_step(parameters[0], policy.shape, inputs, None)[0], parameters[1]
    )
    log_densities = distribution.log_prob(torch.tensor(draws[rows].argmax(1) if head == "discrete" else draws[rows]))
    log_ratio = log_densities - log_densities.detach() + torch.tensor(log_ratio_offsets[rows])
    ratio, advantage = log_ratio.exp(), torch.tensor(advantages[rows])
    surrogate = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage).sum()
    entropy = distribution.entropy().sum()
    objective = -surrogate - ENTROPY_COEFFICIENT * entropy
    if head != "discrete":
        excess = (distribution.mean.abs() - 1.1).relu()
        assert excess.any()
        objective += BOUND_COEFFICIENT * excess.square().sum() / 2
    expected = torch.autograd.grad(objective, parameters, materialize_grads=True)
    assert_allclose(gradient, expected[0], atol=2e-4 * expected[0].abs().max())
    assert_allclose(loss.log_std_gradient, expected[1], rtol=1e-3)
    statistics = -surrogate, entropy, (ratio - 1 - log_ratio).sum(), ((ratio - 1).abs() > CLIP).sum()
    assert_allclose(loss.statistics, [value.item() for value in statistics], rtol=1e-3)


def test_value_gradient_matches_autograd():
    rng, sizes = np.random.default_rng(1), (6, 20, 9, 1)
    weights, inputs, targets = (sample_floats(rng, *shape) for shape in [[count_weights(sizes)], [300, 6], [300, 1]])
    model = PerceptronModel(sizes, "tanh", Normaliser(np.zeros(4, np.float32), np.ones(4, np.float32)))
    loss = create_loss("value", targets, np.empty(0, np.float32))
    gradient = model.create_gradient_function(weights, inputs, loss)(Selection(np.arange(300), None))

    parameters = torch.tensor(weights, requires_grad=True)
    values = apply_layers(split_layers(parameters, sizes), "tanh", torch.tensor(inputs))
    expected = 0.5 * torch.nn.functional.mse_loss(values, torch.tensor(targets), reduction="sum")
    assert_allclose(gradient, torch.autograd.grad(expected, parameters)[0], atol=0.02)
    assert loss.statistics[0] == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (24, 128), (130, 70), (64, 64)])
def test_orthogonalisation_keeps_singular_vectors_and_evens_singular_values(shape):
    rng, rank = np.random.default_rng(2), min(shape)
    left, right = (np.linalg.qr(rng.standard_normal((size, rank)))[0] for size in shape)
    matrix = ((left * np.geomspace(1e-3, 5e-5, rank)) @ right.T).astype(np.float32)
    in_singular_basis = left.T @ orthogonalise_matrix(matrix) @ right
    assert_allclose(in_singular_basis, np.diag(in_singular_basis.diagonal()), atol=1e-3)
    assert_allclose(in_singular_basis.diagonal(), 0.95, atol=0.3)


def test_muon_orthogonalises_only_the_given_matrices():
    gradient = sample_floats(np.random.default_rng(3), 50)
    adam, muon = (
        Optimiser(np.zeros(50, np.float32), Adam.create(50), split)
        for split in (None, lambda values: [values[:48].reshape(12, 4)])
    )
    for optimiser in (adam, muon):
        optimiser.apply_gradient(gradient.copy(), 0.1)
    assert_allclose(adam.parameters, -0.1 * np.sign(gradient), rtol=1e-3)
    assert_allclose(muon.parameters[48:], adam.parameters[48:])
    step = muon.parameters[:48].reshape(12, 4)
    assert_allclose(np.linalg.svd(step, compute_uv=False) / (0.1 * 0.2 * 12**0.5), 0.95, atol=0.3)
    assert step.ravel() @ gradient[:48] < 0
