"""Search over actions: as a target for a critic or an actor, as a policy, and as a planner."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support import POINT, create_learner, create_policy, play_episodes, run_job, train_learner

import poet
from agents.learners.off_policy.update import sample_minibatches
from agents.learners.trainable import CriticEnsemble
from agents.networks.action_search import ActionOptimiser
from environments.walker.suite import COURSES

KEY = poet.Key(0)


@pytest.mark.parametrize("to_array", [np.asarray, torch.tensor], ids=["numpy", "torch"])
@pytest.mark.parametrize("settings", [{"iterations": 1}, {"iterations": 3}, {"method": "pso", "iterations": 5}])
def test_optimiser_finds_the_higher_of_two_peaks(settings, to_array):
    def evaluate(actions):
        lower, higher = 1 - 5 * abs(actions[..., 0] + 0.5), 2 - 5 * abs(actions[..., 0] - 0.7)
        return (lower + higher + abs(lower - higher)) / 2

    optimiser = ActionOptimiser(samples=256, **settings)
    start, noise = to_array(np.full((3, 1), -0.5, np.float32)), to_array(optimiser.sample_noise(1, KEY))
    actions, values = optimiser.maximise_value(evaluate, start, noise)
    assert_allclose(actions, 0.7, atol=0.1)
    assert_allclose(values, evaluate(actions))


@pytest.fixture(scope="module")
def two_peak_state():
    """Q is -|x| + 4 max(x - 0.3, 0) for the first action x, so its gradient holds an actor at 0. Q(1) is highest."""
    state = train_learner(create_learner("td3", critic_hidden=[3]), 1)
    hidden, output = np.zeros((7, 3), np.float32), np.float32([-1, -1, 4, 0])
    hidden[4], hidden[6, 2] = (1, -1, 1), -0.3
    critic = replace(state.critic, weights=np.tile(np.append(hidden, output), 2))
    return replace(state, critic=critic, target_critic=critic.weights)


@pytest.mark.parametrize("name", ["cgp", "grac", "eas-rl", "sac-cepo"])
def test_search_moves_the_actor_off_a_local_maximum(name, two_peak_state):
    def train_first_action(action_search):
        settings = {"critic_learning_rate": 1e-9, "actor_learning_rate": 0.01, "actor_delay": 1, "critic_warm_up": 0}
        learner = create_learner(name, action_search=action_search, self_regularisation=None, **settings)
        policy = replace(two_peak_state.policy, log_std=np.float32([-5, -5]))
        state = run_job(learner.update(replace(two_peak_state, policy=policy, temperature=1e-6), 80, KEY))
        return state.policy.act(state.replay[0].array[:, :4])[:, 0].mean()

    assert train_first_action({"std": 1.5}) > 0.5 > 0.2 > abs(train_first_action(None))


def test_self_regularisation_limits_change_of_the_next_q_values():
    state = train_learner(create_learner("td3"), 2)

    def measure_change_per_step(self_regularisation):
        learner = create_learner("grac", action_search=None, self_regularisation=self_regularisation)
        batch = next(sample_minibatches(learner, state, 1, KEY))
        inputs = torch.cat(
            [
                batch.next_observations,
                state.policy.to_torch()(
                    batch.next_observations * torch.tensor(state.policy.std) + torch.tensor(state.policy.mean)
                ).detach(),
            ],
            1,
        )
        updated = run_job(learner.update(state, 1, KEY, train_actor=False))
        before, after = (CriticEnsemble(each.critic, each.critic.weights)(inputs) for each in (state, updated))
        return (after - before).abs().mean() / (updated.critic.adam.count - state.critic.adam.count)

    assert measure_change_per_step({"max_steps": 60, "loss_ratio": 0}) < 0.2 * measure_change_per_step(None)


def test_qt_opt_acts_by_its_critic_and_exports(tmp_path):
    state = train_learner(create_learner("qt-opt"), 3)
    policy, observations = state.policy, state.replay[0].array[:20, :4]
    critic, grid = CriticEnsemble(state.critic, state.critic.weights), np.random.default_rng(0).uniform(-1, 1, (200, 2))

    def predict_q_values(actions):
        inputs = np.hstack([policy.normalise(observations), np.broadcast_to(actions, (20, 2))])
        return critic.predict_value(torch.tensor(inputs, dtype=torch.float32)).numpy()

    beaten_share = np.mean([predict_q_values(policy(observations)) >= predict_q_values(row) for row in grid])
    assert beaten_share > 0.95
    assert_allclose(poet.load_agent(poet.export(policy, tmp_path / "a.json"))(observations), policy(observations))
    assert_allclose(policy.to_torch()(torch.tensor(observations)).detach(), policy(observations), atol=1e-4)


def test_qt_opt_adopts_a_search_policy_as_its_critic():
    learner, donor = create_learner("qt-opt"), create_policy(POINT, {"name": "q-search", "hidden": [5]})
    adopted = learner.adopt(train_learner(learner, 1), donor, KEY)
    assert np.array_equal(adopted.critic.weights[: len(donor.weights)], donor.weights)
    assert np.isfinite(play_episodes(POINT, train_learner(learner, 1, state=adopted).policy, 1, "gymnasium").returns)


@pytest.mark.parametrize("learner", ["ppo", "td3", "sac", "erl", "p3s", "zoac"])
def test_learner_that_needs_gradients_refuses_a_search_policy(learner):
    with pytest.raises(poet.UserError, match="'q-search' network"):
        poet.load_config("train", {"learner": {"name": learner, "network": {"name": "q-search"}}})


def test_planning_beats_its_prior_and_replays_in_the_environment():
    course = COURSES["basic"].replace(horizon=60)
    planned = poet.plan(course, "sprinter", seed=3, samples=24, iterations=2, segments=4)
    unplanned = poet.plan(course, "sprinter", seed=3, samples=1, elites=1, iterations=1, segments=1)
    assert unplanned["return"] == pytest.approx(poet.evaluate("sprinter", course, episodes=1, seed=3)["mean"], abs=0.5)
    assert planned["return"] > unplanned["return"] + 1
    env = gymnasium.make("poet/Walker-v0", genome=course)
    env.reset(seed=3)
    assert sum(env.step(action)[1] for action in planned["actions"]) == pytest.approx(planned["return"], abs=1e-3)


@pytest.mark.parametrize(
    ("course", "settings", "message"),
    [("maze-standard", {}, "continuous actions"), (POINT, {}, "cannot be copied"), ("flat", {"sample": 3}, "samples")],
)
def test_impossible_plan_is_refused(course, settings, message):
    with pytest.raises(poet.UserError, match=message):
        poet.plan(course, **settings)
