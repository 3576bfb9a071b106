"""Each kernel agrees with its network's reference `forward_step`, and users' modules are checked."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support import NETWORKS, POINT, create_policy, get_torch_network, play_episodes, run_job

import poet
from agents.learners.epg.update import compute_log_density
from agents.networks.network import Sequences
from agents.networks.noise import draw_positions
from environments.walker.suite import COURSES
from transfer.remap import remap

FLAT = COURSES["flat"]
VARIANTS = NETWORKS | {
    "deep recurrent": {
        "name": "recurrent",
        "hidden": [7, 67],
        "state_size": 33,
        "activation": "relu",
        "head": "gaussian",
    },
    "linear recurrent": {"name": "recurrent", "hidden": [], "state_size": 512, "head": "clipped"},
    "deep gated": {"name": "gated", "hidden": [7, 67], "state_size": 33, "activation": "relu", "head": "gaussian"},
    "linear gated": {"name": "gated", "hidden": [], "state_size": 200, "head": "clipped"},
    "branching torch": get_torch_network("Branching"),
}


def run_policy(policy, observations):
    actions, state = [], None
    for observation in observations:
        action, state = policy.step(observation, state)
        actions.append(action)
    return np.array(actions)


@pytest.mark.parametrize("genome", [FLAT, POINT], ids=["walker", "gymnasium"])
@pytest.mark.parametrize("network", VARIANTS)
def test_engine_acts_as_the_perturbed_policy_does(network, genome):
    policy = create_policy(genome, VARIANTS[network], weight_std=0.1)
    policy = policy.with_normaliser(policy.mean + 0.3, 0.5 * policy.std)
    positions, scales = draw_positions(poet.Key(0), 3), np.float32([0, 0.05, -0.05])
    engine = genome.get_domain().engines[0]
    outcomes = play_episodes(
        genome, policy, 3, engine, horizon=8, record="transitions", noise_positions=positions, noise_scales=scales
    )
    for trajectory, position, scale in zip(outcomes.recordings, positions, scales, strict=True):
        perturbed = policy.with_weights(policy.weights + scale * policy.get_noise(position))
        assert_allclose(trajectory.actions, run_policy(perturbed, trajectory.observations[:-1]), atol=2e-4)
    assert np.abs(trajectory.actions - run_policy(policy, trajectory.observations[:-1])).max() > 0.01


@pytest.mark.parametrize("network", VARIANTS)
def test_training_pass_matches_reference_outputs_and_gradients(network):
    policy, rng = create_policy(POINT, VARIANTS[network], weight_std=0.1), np.random.default_rng(0)
    lengths, network = np.array([1, 70, 5]), policy.network
    sequences = Sequences(lengths, rng.uniform(-1, 1, (3, network.get_state_size())).astype(np.float32))
    inputs, weights = (
        torch.tensor(rng.normal(size=(76, 4)), dtype=torch.float32),
        torch.tensor(policy.weights, requires_grad=True),
    )
    expected = []
    for sequence, state in zip(inputs.split(lengths.tolist()), torch.tensor(sequences.initial_states), strict=True):
        for row in sequence:
            output, state = network.forward_step(weights, policy.shape, row, state)
            expected.append(output)
    results = network.forward_sequence(weights, policy.shape, inputs, sequences), torch.stack(expected)
    assert_allclose(*(outputs.detach() for outputs in results), atol=1e-4)
    assert_allclose(
        *(torch.autograd.grad(outputs.sin().sum(), weights)[0] for outputs in results), atol=3e-3, rtol=1e-3
    )


@pytest.mark.parametrize("network", NETWORKS)
def test_torch_module_and_agent_file_act_as_the_policy_does(network, tmp_path):
    policy, observations = create_policy(POINT, NETWORKS[network]), np.random.default_rng(0).normal(size=(6, 4))
    expected = run_policy(policy, observations)
    assert_array_equal(
        run_policy(poet.load_agent(poet.export(policy, tmp_path / "a.json"), trust=True), observations), expected
    )
    module, state = policy.to_torch(), None
    for observation, action in zip(torch.tensor(observations, dtype=torch.float32), expected, strict=True):
        result, state = module(observation, state) if policy.network.get_state_size() else (module(observation), None)
        assert_allclose(result.detach(), action, atol=1e-5)


def test_recurrent_policy_without_its_state_is_refused():
    with pytest.raises(poet.UserError, match=r"policy.step\(observation, state\)"):
        create_policy(POINT, NETWORKS["recurrent"])(np.zeros(4))


@pytest.mark.parametrize("network", ["mlp", "recurrent", "deep recurrent", "deep gated"])
def test_remapping_and_renormalising_keep_the_actions(network):
    policy, rng = create_policy(FLAT, VARIANTS[network], weight_std=0.1), np.random.default_rng(0)
    observations, old = rng.normal(size=(6, 24)), policy.layout
    expected = run_policy(policy, observations)
    renormalised = policy.with_normaliser(rng.normal(size=24), rng.uniform(0.5, 2, 24))
    assert_allclose(run_policy(renormalised, observations), expected, atol=1e-4)
    remapped = remap(renormalised, poet.Layout(("new", *old.observations[::-1]), ("new", *old.actions[::-1]))).check()
    actions = run_policy(remapped, np.column_stack([rng.normal(size=6), observations[:, ::-1]]))
    assert_allclose(actions, np.column_stack([np.zeros(6), expected[:, ::-1]]), atol=1e-4)


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        ("create_wrong_output", r"must map shape \(3, 24\) to \(3, 4\), but returned shape \(3, 7\)"),
        ("create_wrong_input", r"must map shape \(3, 24\) to \(3, 4\), but raised .*3x24 and 25x4"),
        ("create_lstm", "returned a tuple"),
        ("create_no_module", "must be a torch.nn.Module"),
        ("Noisy", "must be deterministic"),
        ("missing", "has no function 'missing'"),
    ],
)
def test_unusable_module_is_refused_before_any_write(factory, message, tmp_path):
    with pytest.raises(poet.UserError, match=message):
        poet.run("train", tmp_path / "run", iterations=1, set={"learner.network": get_torch_network(factory)})
    assert not (tmp_path / "run").exists()


def test_module_initialisation_follows_the_key_and_leaves_the_global_generator():
    network, generator_state = poet.Network.model_validate(NETWORKS["torch"]), torch.get_rng_state()
    first, again, other = (poet.Policy.create(network, POINT.layout(), poet.Key(seed)).weights for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(torch.get_rng_state(), generator_state)


def test_gaussian_log_density_matches_torch():
    mean, draws = torch.randn(2, 50, 3, generator=torch.Generator().manual_seed(0))
    log_std = torch.tensor([-1.0, 0, 0.5])
    expected = torch.distributions.Normal(mean, log_std.exp()).log_prob(draws).sum(1)
    assert (compute_log_density(draws, mean, log_std) - expected).std() < 1e-5


def test_sampled_discrete_actions_follow_the_softmax():
    genome = poet.MazeGenome(horizon=1)
    policy = create_policy(genome, NETWORKS["mlp"], weight_std=0.6)
    trajectories = play_episodes(genome, policy, 4000, sample=True, record="transitions").recordings
    expected = torch.tensor(policy.outputs(trajectories[0].observations[0])).softmax(0)
    assert_allclose(np.mean([trajectory.actions[0] for trajectory in trajectories], 0), expected, atol=0.025)


class Recall(poet.Genome):
    """The first observation shows a bit, and the reward at the fourth step is for repeating it."""

    domain_name = "recall"
    name: str = "recall"
    horizon: int = 4

    def layout(self):
        return poet.Layout(("bit",), ("zero", "one"), discrete=True)


class RecallLanes(poet.Lanes):
    def __init__(self, lane_count):
        self.bits, self.step_counts = np.zeros((2, lane_count), int)

    def reset(self, lanes, genomes, seeds):
        self.bits[lanes], self.step_counts[lanes] = seeds % 2, 0
        return 2.0 * self.bits[lanes] - 1

    def step(self, lanes, actions):
        self.step_counts[lanes] += 1
        is_last = self.step_counts[lanes] == 4
        return np.zeros(len(lanes)), is_last * (actions == self.bits[lanes]), is_last * poet.Ending.FINISHED


class RecallDomain(poet.Domain):
    name = "recall"

    def create_lanes(self, engine, lane_count, stall_timeout_steps):
        return RecallLanes(lane_count)


@pytest.mark.parametrize(
    ("network", "settings", "expected"),
    [
        ("mlp", {"name": "ppo", "steps": 640, "learning_rate": 0.01}, 0.5),
        ("recurrent", {"name": "ppo", "steps": 640, "learning_rate": 0.01}, 1),
        ("recurrent", {"name": "ppo", "steps": 640, "learning_rate": 0.01, "lanes": 32}, 1),
        ("recurrent", {"name": "es", "directions": 256, "sigma": 0.3, "learning_rate": 0.1}, 1),
    ],
)
def test_memory_task_needs_recurrent_network(network, settings, expected):
    learner, key = poet.Learner.model_validate(settings | {"network": NETWORKS[network]}), poet.Key(0)
    state = run_job(
        learner.train(learner.init(learner.create_policy(Recall().layout(), key), key), [Recall()], key, 60)
    )
    assert play_episodes(Recall(), learner.policy(state), 10).returns.mean() == expected
