"""Learning does not depend on the offset or unit of an observation channel."""

import json

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import POINT, create_small_learner, play_episodes, run_job

import poet
from agents.learners.shaping import Shaping
from agents.networks.layers import apply_layers, split_layers
from agents.networks.mlp import Mlp
from environments.walker.suite import COURSES

TRANSFORMS = [(1000.0, 1.0), (1e5, 1.0), (0.0, 1000.0), (0.0, 0.001)]


class AffineGenome(poet.Genome):
    """The point task or CartPole, with observations `unit * x + offset` and one more channel that is constant."""

    name: str = "affine-observations"
    cart_pole: bool = False
    constant: float = 1.0
    offset: float = 0.0
    unit: float = 1.0
    horizon: int = 32

    def make_env(self, render_mode=None):
        env = gymnasium.make("CartPole-v1") if self.cart_pole else POINT.make_env()
        return gymnasium.wrappers.TransformObservation(
            env,
            lambda observation: np.append(observation, self.constant) * self.unit + self.offset,
            gymnasium.spaces.Box(-np.inf, np.inf, (5,), np.float64),
        )


def train_policy(settings, genome, update_count, seed=0):
    learner, key = poet.Learner.model_validate(settings), poet.Key(seed)
    state = learner.init(learner.create_policy(genome.layout(), key.child("weights")), key)
    return learner.policy(run_job(learner.train(state, [genome], key, update_count), "gymnasium"))


def calibrate_policy(policy, genome, engine="gymnasium"):
    return run_job(Shaping().calibrate_normaliser(policy, genome, poet.Key(1)), engine)


@pytest.mark.parametrize("name", ["es", "ppo", "td3", "sac", "nsra-es", "erl"])
def test_training_is_invariant_to_observation_unit(name):
    """Scaling by a power of two is exact in floating point, so the runs must agree."""
    genomes = [AffineGenome(unit=unit) for unit in (1.0, 2.0**10, 2.0**-10)]
    reference, *scaled = (train_policy(create_small_learner(name), genome, 2) for genome in genomes)
    assert not reference.is_untrained
    for policy, genome in zip(scaled, genomes[1:], strict=True):
        expected_returns = play_episodes(genomes[0], reference, 3, "gymnasium").returns
        assert_allclose(play_episodes(genome, policy, 3, "gymnasium").returns, expected_returns, atol=1e-3)


def test_renormalised_training_is_invariant_to_observation_unit():
    learner = poet.Learner.model_validate(create_small_learner("ppo")).replace(renormalise_at=(3,))
    reference, scaled = (train_policy(learner, AffineGenome(unit=unit), 5) for unit in (1.0, 2.0**10))
    assert_allclose(scaled.weights, reference.weights, atol=1e-4)
    assert_allclose(scaled.std[:4], 2.0**10 * reference.std[:4], rtol=1e-4)


@pytest.mark.parametrize("network", ["mlp", "gated"])
def test_renormalising_keeps_actions_and_values(network):
    def train_state(renormalise_at):
        learner = poet.Learner.model_validate(create_small_learner("ppo")).replace(
            network=network, renormalise_at=renormalise_at
        )
        state = learner.init(learner.create_policy(COURSES["basic"].layout(), poet.Key(0)), poet.Key(0))
        return run_job(learner.train(state, [COURSES["basic"]], poet.Key(0), 3))

    def compute_outputs(state):
        policy, inputs = state.policy, state.policy.normalise(np.random.default_rng(0).random((9, 24), np.float32))
        outputs, states = policy.network.forward_step(
            policy.weights, policy.shape, inputs, policy.network.init_state(9)
        )
        critic_layers = split_layers(state.critic.weights, state.critic.sizes)
        return np.hstack([outputs, apply_layers(critic_layers, state.critic.activation, np.hstack([inputs, states]))])

    fixed, renormalised = train_state(()), train_state((3,))
    assert not np.allclose(fixed.policy.mean, renormalised.policy.mean)
    assert_allclose(compute_outputs(renormalised), compute_outputs(fixed), atol=1e-4)


@pytest.mark.parametrize("name", ["ppo", "td3"])
def test_channel_that_varies_only_after_calibration_is_invariant_to_unit(name):
    def train_weights(unit):
        learner, key = poet.Learner.model_validate(create_small_learner(name)), poet.Key(0)
        genomes = [AffineGenome(unit=unit, constant=constant) for constant in (1.0, 3.0)]
        state = learner.init(learner.create_policy(genomes[0].layout(), key), key)
        return run_job(learner.train(state, genomes, key, 3), "gymnasium").policy.split_layers()[0]

    expected_weights = train_weights(1.0)
    assert expected_weights[4].any()
    assert_allclose(train_weights(2.0**10), expected_weights, atol=1e-5)


@pytest.mark.parametrize(("offset", "unit"), TRANSFORMS)
def test_untrained_policy_keeps_weights_and_gets_equivariant_normaliser(offset, unit):
    policy = poet.Policy.create(Mlp(), AffineGenome().layout(), poet.Key(0))
    reference = calibrate_policy(policy, AffineGenome())
    calibrated = calibrate_policy(policy, AffineGenome(offset=offset, unit=unit))
    policy.split_layers()[0][4] = 0
    assert_array_equal(calibrated.weights, policy.weights)
    assert_allclose((calibrated.mean - offset) / unit, reference.mean, atol=0.01)
    assert_allclose(calibrated.std[:4] / unit, reference.std[:4], rtol=0.02)
    assert calibrated.std[4] == 1


@pytest.mark.parametrize(
    "settings", [{"name": "es", "directions": 16}, {"name": "ppo", "steps": 1024, "minibatch": 128}]
)
@pytest.mark.parametrize(
    ("offset", "unit"), [TRANSFORMS[0], *(pytest.param(*pair, marks=pytest.mark.full) for pair in TRANSFORMS[1:])]
)
def test_cart_pole_is_learned_under_affine_observations(settings, offset, unit):
    genome = AffineGenome(cart_pole=True, horizon=100, offset=offset, unit=unit)
    assert play_episodes(genome, train_policy(settings, genome, 10), 10, "gymnasium").returns.mean() > 75


@pytest.mark.parametrize("offset", [0.0, 1000.0])
def test_trained_policy_keeps_actions(offset):
    genome = AffineGenome(offset=offset)
    policy = poet.Policy.create(Mlp(), genome.layout(), poet.Key(0))
    policy = policy.with_weights(policy.weights / (1 + offset) * 2)
    calibrated = calibrate_policy(policy, genome)
    observations = offset + np.random.default_rng(0).normal(size=(8, 5))
    assert calibrated.is_normalised
    assert_allclose(calibrated(observations), policy(observations), atol=1e-5)


def test_imported_weight_list_keeps_actions(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "estool.json"
    path.write_text(json.dumps([rng.normal(0, 0.1, 2804).tolist(), 0]))
    policy, observations = poet.load_agent(path), rng.normal(size=(8, 24))
    calibrated = calibrate_policy(policy, COURSES["flat"], "cpu")
    assert calibrated.is_normalised
    assert_allclose(calibrated(observations), policy(observations), atol=1e-5)
