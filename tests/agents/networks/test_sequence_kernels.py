"""The `gated` network's kernels and the `lstm` network agree with torch."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support import create_policy, play_episodes

import poet
from agents.networks.kernels.passes import BLOCK
from agents.networks.kernels.sequences import SequencePass, create_cell, create_schedule
from agents.networks.network import Sequences
from agents.networks.noise import draw_positions
from environments.maze.genome import MazeGenome

MAZE = MazeGenome(horizon=6)
LSTM = {"name": "lstm", "units": 6, "filters": 4}


def create_sequences(lengths, state_size, rng):
    return Sequences(np.array(lengths), rng.uniform(-1, 1, (len(lengths), state_size)).astype(np.float32))


@pytest.mark.parametrize("lengths", [[1], [3, 40, 1], np.arange(300) % 11 + 1], ids=["one row", "few", "many"])
@pytest.mark.parametrize(("hidden", "activation"), [([], "tanh"), ([37], "relu"), ([9, 70], "tanh")])
def test_gated_kernels_match_autograd(hidden, activation, lengths):
    rng, network = np.random.default_rng(0), {"name": "gated", "hidden": hidden, "state_size": 5}
    policy = create_policy(MAZE, network | {"activation": activation}, weight_std=0.15)
    policy = policy.with_normaliser(rng.normal(size=79), rng.uniform(0.5, 2, 79))
    sequences, observations = create_sequences(lengths, 5, rng), rng.standard_normal((2000, 79), np.float32)
    rows = rng.permutation(2000)[: sum(lengths)]
    cell = create_cell(policy.network, policy.shape, policy.weights, policy.normaliser)
    sequence_pass = SequencePass(cell, observations, rows, sequences)
    states, outputs = sequence_pass.compute_states(), sequence_pass.compute_outputs(keep_tapes=True)

    weights = torch.tensor(policy.weights, requires_grad=True)
    arguments = weights, policy.shape, torch.tensor(policy.normalise(observations[rows])), sequences
    expected = policy.network.forward_sequence(*arguments)
    assert_allclose(outputs, expected.detach(), atol=1e-4)
    assert_allclose(states, policy.network.compute_states(*arguments).detach(), atol=1e-4)
    (expected_gradient,) = torch.autograd.grad(expected.sin().sum(), weights)
    tolerance = 1e-4 * expected_gradient.abs().max()
    assert_allclose(sequence_pass.compute_gradient(np.cos(outputs)), expected_gradient, atol=tolerance)


def test_schedule_plays_each_row_once_and_fills_the_lanes():
    lengths = np.random.default_rng(0).integers(1, 17, 1000)
    positions, starts = create_schedule(lengths)
    assert sorted(positions[positions >= 0]) == list(range(lengths.sum()))
    assert sorted(starts[starts >= 0]) == list(range(1000))
    assert len(positions) <= lengths.sum() // BLOCK + 2


def test_lstm_matches_torch_layers():
    policy, rng = create_policy(MAZE, LSTM, weight_std=0.3), np.random.default_rng(0)
    convolution, embedding, gates, hidden, output = map(torch.tensor, policy.split_layers())
    inputs, sequences = torch.tensor(rng.standard_normal((9, 79), np.float32)), create_sequences([2, 7], 12, rng)
    images, filters = inputs[:, :75].view(9, 5, 5, 3), convolution[:-1].view(3, 3, 3, 4)
    maps = torch.conv2d(images.permute(0, 3, 1, 2), filters.permute(3, 2, 0, 1), convolution[-1]).relu()
    features = torch.cat([maps.permute(0, 2, 3, 1).flatten(1), inputs[:, 75:] @ embedding[:-1] + embedding[-1]], 1)
    candidate, input_gate, forget_gate, output_gate = gates.split(6, 1)
    gates, core = torch.cat([input_gate, forget_gate, candidate, output_gate], 1), torch.nn.LSTM(41, 6)
    parameters = gates[6:-1].T, gates[:6].T, gates[-1], torch.zeros(24)
    core.load_state_dict(dict(zip(core.state_dict(), parameters, strict=True)))
    parts = zip(features.split([2, 7]), torch.tensor(sequences.initial_states), strict=True)
    states = torch.cat([core(part, tuple(state.view(2, 1, 6)))[0] for part, state in parts]).detach()
    expected = (states @ hidden[:-1] + hidden[-1]).relu() @ output[:-1] + output[-1]
    outputs = policy.network.forward_sequence(torch.tensor(policy.weights), policy.shape, inputs, sequences)
    assert_allclose(outputs, expected, atol=1e-5)


def test_perturbed_lstm_carries_its_state():
    policy, positions = create_policy(MAZE, LSTM, weight_std=0.3), draw_positions(poet.Key(0), 1)
    options = {"record": "transitions", "noise_positions": positions, "noise_scales": np.float32([0.5])}
    (trajectory,) = play_episodes(MAZE, policy, 1, "cpu", **options).recordings
    perturbed, state = policy.with_weights(policy.weights + 0.5 * policy.get_noise(positions[0])), np.zeros(12)
    for observation, draws in zip(trajectory.observations, trajectory.draws, strict=False):
        outputs, state = perturbed.forward(observation, state)
        assert_allclose(draws, outputs, atol=1e-4)


def test_published_student_trains_and_needs_an_image(tmp_path):
    settings = {"learner.network": LSTM, "learner.steps": 64, "learner.lanes": 4, "stages.score": "off"}
    poet.run("maze-dr", tmp_path / "run", iterations=2, set=settings, quiet=True)
    assert not poet.load_agent(tmp_path / "run").is_untrained
    with pytest.raises(poet.UserError, match=r"network\.image"):
        poet.run("train", tmp_path / "walker", iterations=1, set={"learner.network": "lstm"})
    assert not (tmp_path / "walker").exists()
