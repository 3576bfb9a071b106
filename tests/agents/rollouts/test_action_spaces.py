"""Actions and seeds are valid for any conforming Gymnasium environment."""

import json

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from numpy.testing import assert_allclose, assert_array_equal
from support import create_random_policy, play_episodes

import poet
from environments.action_space import ActionSpace
from environments.core import endings
from environments.core.keys import HELD_OUT_ENV_SEEDS
from environments.walker.suite import COURSES
from poet.storage.agent_files import write_agent

FLOAT64_MAX, INT64 = np.finfo(float).max, np.iinfo(np.int64)
SPACES = [
    Box(0.1, 0.3, (1,)),
    Box(0.1, 0.3, (2, 3), np.float64),
    Box(-2, 2, ()),
    Box(5, 5, (2,)),
    Box(-60000, 60000, (2,), np.float16),
    Box(100, 200, (1,), np.uint8),
    Box(-100, 100, (1,), np.int8),
    Box(0, 1, (3,), np.bool_),
    Box(-3.4e38, 3.4e38, (1,)),
    Box(-FLOAT64_MAX, FLOAT64_MAX, (1,), np.float64),
    Box(INT64.min, INT64.max, (2,), np.int64),
    Discrete(3, start=-1),
    Discrete(200, start=-100, dtype=np.int16),
]


class StrictEnv(gymnasium.Env):
    """Rejects actions outside its space and seeds beyond 32 bits. Its first observation holds the seed's top bit."""

    observation_space = Box(-np.inf, np.inf, (3,))

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        self.rng = np.random.RandomState(seed)
        return np.float32([seed >= HELD_OUT_ENV_SEEDS, *self.rng.normal(size=2)]), {}

    def step(self, action):
        assert action in self.action_space
        reward = float(np.sin(np.arcsinh(np.asarray(action, float))).sum())
        return self.rng.normal(size=3).astype(np.float32), reward, False, False, {}


class StrictGenome(poet.Genome):
    name: str = "strict-spaces"
    space_index: int = 0
    horizon: int = 10

    def make_env(self, render_mode=None):
        return StrictEnv(SPACES[self.space_index])


@pytest.mark.parametrize(
    ("space", "action", "expected"),
    [
        (Box(0.1, 0.3, (1,)), -1, np.float32(0.1)),
        (Box(100, 200, (1,), np.uint8), -1, 100),
        (Box(100, 200, (1,), np.uint8), 0, 150),
        (Box(100, 200, (1,), np.uint8), 1, 200),
        (Box(-100, 100, (1,), np.int8), 1, 100),
        (Box(0, 3, (1,), np.int64), 0.99, 3),
        (Box(-3.4e38, 3.4e38, (1,)), 1, np.float32(3.4e38)),
        (Box(-1, 1, (1,)), 1e-20, np.float32(1e-20)),
    ],
)
def test_scaled_action_has_expected_value(space, action, expected):
    assert ActionSpace.from_gymnasium(space).scale_actions(np.float32([action])).tolist() == [expected]


@pytest.mark.parametrize("space_index", range(len(SPACES)), ids=lambda index: str(SPACES[index]))
def test_loaded_agent_acts_in_space_and_scores_as_evaluate(space_index, tmp_path):
    genome, path = StrictGenome(space_index=space_index), tmp_path / "agent.json"
    write_agent(create_random_policy(genome, scale=8, head="clipped"), genome, path)
    policy, env = poet.load_agent(path), genome.make_env()
    module, observation, total_reward = policy.to_torch(), env.reset(seed=0)[0], 0.0
    for _ in range(genome.horizon):
        action, torch_action = policy(observation), module(torch.tensor(observation)).detach().numpy()
        assert torch_action in env.action_space
        assert_allclose(torch_action.astype(float) / 2, np.asarray(action, float) / 2, rtol=2e-3)
        observation, reward, *_ = env.step(action)
        total_reward += reward
    returns = poet.evaluate(path, episodes=2)["returns"]
    assert returns[0] == pytest.approx(total_reward, abs=1e-3)
    assert poet.evaluate(policy, on=genome, episodes=2)["returns"] == returns
    assert policy(np.zeros((4, 3))).shape == module(torch.zeros(4, 3)).shape == (4, *env.action_space.shape)


def test_file_without_action_space_gives_normalised_actions_until_exported_again(tmp_path):
    genome, path = StrictGenome(), tmp_path / "agent.json"
    policy, observation = create_random_policy(genome), np.ones(3)
    write_agent(policy, genome, path)
    document = json.loads(path.read_text())
    del document["action_space"]
    path.write_text(json.dumps(document))
    assert_array_equal(poet.load_agent(path)(observation), policy(observation))
    assert poet.load_agent(poet.export(path, tmp_path / "new.json"))(observation) in SPACES[0]


@pytest.mark.parametrize(
    "change", [{"dtype": "object"}, {"low": [1.0]}, {"high": [np.inf]}, {"low": [0, 0], "high": [1, 1]}], ids=str
)
def test_invalid_action_space_in_file_is_rejected(change, tmp_path):
    path = tmp_path / "agent.json"
    write_agent(create_random_policy(StrictGenome()), StrictGenome(), path)
    document = json.loads(path.read_text())
    document["action_space"] |= change
    path.write_text(json.dumps(document))
    with pytest.raises(poet.UserError, match="action_space"):
        poet.load_agent(path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nan_action_is_a_fault_and_never_reaches_environment():
    policy = create_random_policy(StrictGenome(), scale=1e30, activation="relu")
    assert_array_equal(play_episodes(StrictGenome(), policy, 2, "gymnasium").endings, endings.UNSTABLE)


def test_training_seeds_fit_32_bits_and_differ_from_evaluation_seeds():
    genome = StrictGenome(horizon=1)
    for seeds, expected_top_bit in ((poet.Key(0).seeds(50), 1), ([0, 1, HELD_OUT_ENV_SEEDS - 1], 0)):
        outcomes = play_episodes(genome, create_random_policy(genome), seeds, "gymnasium", record="transitions")
        starts = np.array([trajectory.observations[0] for trajectory in outcomes.recordings])
        assert_array_equal(starts[:, 0], expected_top_bit)
        assert len(np.unique(starts, axis=0)) == len(seeds)


def test_walker_starts_alike_on_both_engines_for_training_seeds(walker):
    fast, reference = (
        play_episodes(
            COURSES["basic"], walker, poet.Key(0).seeds(3), engine, horizon=1, record="transitions"
        ).recordings
        for engine in ("cpu", "box2d")
    )
    assert_allclose([one.observations[0] for one in fast], [one.observations[0] for one in reference], atol=1e-4)
