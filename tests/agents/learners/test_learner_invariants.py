"""Learners compare fitness within one environment and scale, apply their settings, and restore process state."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support import (
    POINT,
    POINT_LOSS,
    create_learner,
    create_random_policy,
    play_episodes,
    run_command,
    run_job,
    tell_search,
    train_learner,
)

import poet
from agents.learners.hybrids.search import Search
from agents.learners.off_policy import update as off_policy
from agents.learners.trainable import CriticEnsemble, normalise_to_tensor
from environments.core.settings import merge_settings
from environments.evolved_loss import CONTEXT_SIZE, MEMORY_SIZE
from poet.storage.migrations import upgrade_config

KEY = poet.Key(0)
HEAVY_POINT = POINT.replace(mass=4)
"""Its highest return is about half of POINT's."""


def count_env_steps(learner, state, genomes):
    return run_job(poet.metered(learner.step(state, genomes, KEY)), "gymnasium").env_steps


def create_donor(**architecture):
    policy = create_random_policy(POINT, **architecture)
    return replace(policy, mean=np.float32([0.3, -0.2, 0.1, 0.05]), std=np.float32([0.5, 2, 0.3, 1.5]))


@pytest.mark.parametrize("novelty", [None, {}], ids=["plain", "novelty"])
def test_archive_holds_returns_on_current_environment(novelty):
    learner = create_learner("map-elites", novelty=novelty, search={"bounds": [-1, 1]})
    state = train_learner(learner, 6)
    assert state.search.fitness.max() > 60
    state = train_learner(learner, 1, [HEAVY_POINT], state)
    policies = map(state.template.with_weights, state.search.solutions)
    seeds = KEY.child(1).child(0).seeds(1)  # Those of the last update.
    expected_returns = [play_episodes(HEAVY_POINT, policy, seeds, "gymnasium").returns.item() for policy in policies]
    assert_allclose(state.search.fitness, expected_returns, atol=1e-3)


def test_archive_is_reevaluated_only_when_genomes_or_shaping_change():
    learner, genomes = create_learner("map-elites"), [POINT, HEAVY_POINT]
    state = train_learner(learner, 3, genomes)
    member_count, elite_count = learner.search.size, len(state.search.fitness)
    assert count_env_steps(learner, state, genomes) == 2 * 32 * member_count
    assert count_env_steps(learner, state, [POINT]) == 32 * (member_count + elite_count)
    random_genomes = [POINT.mutate(KEY.child(index).rng()) for index in range(20)]
    assert count_env_steps(learner, state, random_genomes) == 32 * (member_count + elite_count)
    truncating_learner = create_learner("map-elites", shaping={"horizon": 10})
    assert count_env_steps(truncating_learner, state, genomes) == 2 * 10 * (member_count + elite_count)


def test_novelty_changes_map_elites_parent_selection():
    archives = [train_learner(create_learner("map-elites", novelty=value), 3).search for value in (None, {"weight": 1})]
    assert not np.array_equal(archives[0].solutions, archives[1].solutions)


def test_nsra_es_reevaluates_best_policy_on_new_environment():
    learner = create_learner("nsra-es")
    state = train_learner(learner, 20)
    assert state.best_fitness > 60
    state = train_learner(learner, 1, [HEAVY_POINT], state)
    assert state.best_fitness == pytest.approx(
        play_episodes(HEAVY_POINT, state.policy, 8, "gymnasium").returns.mean(), abs=5
    )


def test_portfolio_resets_values_on_new_environment():
    learner = create_learner("cerl")
    state = train_learner(learner, 2)
    assert state.allocation.rollouts.sum() == 8
    assert train_learner(learner, 1, [HEAVY_POINT], state).allocation.rollouts.sum() == 4


def test_gradient_members_apply_saturation_penalty():
    td3_state = train_learner(create_learner("td3"), 3)
    saturated = td3_state.policy.with_weights(4 * create_random_policy(POINT, hidden=(8,), scale=5).weights)
    observations = td3_state.replay[-1].array[:, :4]

    def measure_output_magnitude(penalty):
        mechanism = {"share": 1, "updates": 100, "learning_rate": 0.02}
        learner = create_learner("cem-rl", rl={"saturation_penalty": penalty}, gradient_members=mechanism)
        job = learner.gradient_members.improve_members(saturated.weights[None], saturated, learner.rl, td3_state, KEY)
        return np.abs(saturated.with_weights(run_job(job, "gymnasium")[0]).outputs(observations)).mean()

    assert measure_output_magnitude(100) < 0.5 * measure_output_magnitude(0)


@pytest.mark.parametrize("name", ["winners-es", "ars"])
def test_gradient_estimate_excludes_injected_member(name):
    search = Search.model_validate({"name": name, "size": 8})
    state = search.start(create_random_policy(POINT), KEY)

    def get_centre(injected_offset, injected_fitness):
        members = search.ask(state, KEY)
        members[-1] += injected_offset
        return tell_search(search, state, members, np.append(np.arange(7.0), injected_fitness), (7,)).best, members

    assert np.array_equal(get_centre(100, 5.5)[0], get_centre(-100, -1)[0])
    assert not np.array_equal(get_centre(100, 5.5)[0], state.best)
    centre, members = get_centre(100, 10)
    assert np.array_equal(centre, members[-1])


def test_winners_es_gradient_excludes_crossed_members():
    search = Search.model_validate({"name": "winners-es", "size": 10})
    state = search.start(create_random_policy(POINT), KEY)
    adam, sizes, _ = state.extra

    def get_centre(winner_offset):
        with_winners = replace(state, extra=(adam, sizes, [state.best + winner_offset] * 4))
        return tell_search(search, with_winners, search.ask(with_winners, KEY), np.arange(10.0)).best

    assert np.array_equal(get_centre(100), get_centre(-100))


def test_hybrid_reports_injected_member_to_search():
    learner = create_learner("esac")
    assert run_job(learner._propose_members(train_learner(learner, 1), KEY), "gymnasium")[1] == (7,)


def test_cma_es_limits_step_of_injected_member():
    search = Search.model_validate({"name": "cma-es", "size": 8})
    state = search.start(create_random_policy(POINT, hidden=(4,)), KEY)
    members = search.ask(state, KEY)
    members[-1] += 100
    assert np.abs(tell_search(search, state, members, np.arange(8.0), (7,)).best - state.best).max() < 0.5


@pytest.mark.parametrize("reward_scale", [1e-3, 1e3])
@pytest.mark.parametrize(("skew", "expected_sigma"), [(1, 0.04), (-1, 0.01)])
def test_winners_es_sigma_adapts_in_both_directions_within_bounds(skew, expected_sigma, reward_scale):
    search = Search.model_validate({"name": "winners-es", "size": 8, "winners": 0, "max_sigma_change": 0.002})
    state, fitness = search.start(create_random_policy(POINT), KEY), skew * reward_scale * np.eye(8)[0]
    for _ in range(40):
        state = tell_search(search, state, search.ask(state, KEY), fitness)
    assert state.std == pytest.approx(expected_sigma)


def test_cem_rl_takes_target_actions_from_gradient_members(monkeypatch):
    learner, target_actors = create_learner("cem-rl"), []
    state, update_td3 = train_learner(learner, 2), off_policy.update_td3

    def record_target_actor(td3, td3_state, *arguments):
        target_actors.append(td3_state.target_actor)
        return update_td3(td3, td3_state, *arguments)

    monkeypatch.setattr(off_policy, "update_td3", record_target_actor)
    members, _ = run_job(learner._propose_members(state, KEY), "gymnasium")
    updated = run_job(learner.step(state, [POINT], KEY), "gymnasium")
    assert np.array_equal(target_actors, members[4:])
    assert updated.learners[0].critic.adam.count - state.learners[0].critic.adam.count == np.ceil(0.2 * 8 * 32)


@pytest.mark.parametrize("name", ["td3", "sac", "erl", "cem-rl"])
def test_adoption_keeps_replay_and_q_function(name):
    learner, donor = create_learner(name), create_donor(hidden=(5,))
    state = train_learner(learner, 3)
    adopted = learner.adopt(state, donor, KEY)
    transitions = getattr(state, "learners", [state])[0].replay[-1].array

    def predict_q_values(state):
        rl_state = getattr(state, "learners", [state])[0]
        inputs = torch.cat(
            [normalise_to_tensor(rl_state.policy, transitions[:, :4]), torch.tensor(transitions[:, 4:6])], 1
        )
        return [
            CriticEnsemble(rl_state.critic, weights)(inputs)
            for weights in (rl_state.critic.weights, rl_state.target_critic)
        ]

    assert_allclose(predict_q_values(adopted), predict_q_values(state), atol=1e-3)
    before, after = (getattr(s, "learners", [s])[0] for s in (state, train_learner(learner, 1, state=adopted)))
    assert after.replay[: len(before.replay)] == before.replay
    assert after.critic.adam.count > before.critic.adam.count


def test_adoption_restarts_critic_warm_up():
    learner, donor = create_learner("td3", critic_warm_up=60), create_donor(hidden=(8,))
    adopted = learner.adopt(train_learner(learner, 3), donor, KEY)
    assert np.array_equal(train_learner(learner, 1, state=adopted).policy.weights, donor.weights)
    assert not np.array_equal(train_learner(learner, 2, state=adopted).policy.weights, donor.weights)


@pytest.mark.parametrize("normalise", [True, False])
def test_epg_applies_normalise(normalise):
    learner = create_learner("epg", shaping={"normalise": normalise})
    assert learner.policy(train_learner(learner, 1, [POINT_LOSS])).is_normalised == normalise


def test_epg_gradient_flows_through_the_distribution_only_if_asked():
    objective = POINT_LOSS.objective
    vector, shapes = objective.get_vector().copy(), objective.get_layer_shapes()
    layers = [
        part.reshape(shape)
        for part, shape in zip(np.split(vector, np.cumsum(np.prod(shapes, 1))), shapes, strict=False)
    ]
    layers[0][:], layers[3][4 + 3 * 2 + 2] = 0, 0  # The loss then ignores the log density.
    learner = create_learner("epg", guide=0)
    for inputs, is_trained in (("density", False), ("distribution", True)):
        genome = POINT_LOSS.replace(objective=objective.with_vector(vector).replace(gradient_inputs=inputs))
        assert learner.policy(train_learner(learner, 1, [genome])).is_untrained != is_trained


def test_context_gain_equals_scaling_the_weights_of_the_shared_inputs():
    objective, learner = POINT_LOSS.objective, create_learner("epg", guide=0)
    vector, shapes = objective.get_vector().copy(), objective.get_layer_shapes()
    head = np.split(vector, np.cumsum(np.prod(shapes, 1)))[3].reshape(shapes[3])
    head[-1 - MEMORY_SIZE - CONTEXT_SIZE : -1] *= 0.25
    with_gain, rescaled, original = (
        learner.policy(train_learner(learner, 2, [POINT_LOSS.replace(objective=loss)])).weights
        for loss in (objective.replace(context_gain=0.25), objective.with_vector(vector), objective)
    )
    assert np.array_equal(with_gain, rescaled) and not np.array_equal(with_gain, original)


def test_point_mutates_within_its_max_bearing():
    bearings = [POINT.replace(max_bearing=0.5).mutate(KEY.child(index).rng()).bearing for index in range(50)]
    assert -0.5 <= min(bearings) < -0.3 and 0.3 < max(bearings) <= 0.5


def test_epg_applies_horizon():
    learner = create_learner("epg", shaping={"horizon": 5})
    assert count_env_steps(learner, train_learner(learner, 1, [POINT_LOSS]), [POINT_LOSS]) == 5


def test_epg_trains_log_std_outputs_of_gaussian_head():
    learner = create_learner("epg", network={"head": "gaussian"})
    policy = learner.policy(train_learner(learner, 2, [POINT_LOSS]))
    assert (policy.split_layers()[-1][-1, 2:] != learner.network.log_std).all()


def test_rl_steps_sets_update_interval_in_off_policy_hybrid():
    learner = create_learner("erl", rl={"steps": 500})  # A generation has 9 episodes of 32 steps.
    counts = [train_learner(learner, count).learners[0].critic.adam.count for count in (1, 2)]
    assert counts == [0, np.ceil(0.2 * 2 * 9 * 32)]


def test_rl_steps_sets_batch_size_in_on_policy_hybrid():
    learners = [create_learner("supe-rl", rl={"steps": steps}) for steps in (320, 640)]
    env_steps = [count_env_steps(learner, train_learner(learner, 1), [POINT]) for learner in learners]
    assert env_steps[1] - env_steps[0] == 320


@pytest.mark.parametrize("name", ["spawn", "ars", "ga", "cma-es"])
def test_search_applies_settings_changed_after_start(name):
    state = train_learner(create_learner("hybrid", search={"name": name, "size": 8}), 2)
    learner = create_learner("hybrid", search={"name": name, "size": 12, **({} if name == "ga" else {"sigma": 0.5})})
    assert count_env_steps(learner, state, [POINT]) == 12 * 32
    if name != "ga":
        assert (learner.search.ask(state.search, KEY) - state.search.best).std() == pytest.approx(0.5, rel=0.2)


INVALID_SETTINGS = [
    ("map-elites", {"search": {"bounds": [1, 1]}}, "low < high"),
    ("map-elites", {"search": {"bounds": [1, 0]}}, "low < high"),
    ("erl", {"rl": {"shaping": {"patience": 7}}}, "Set learner.shaping.patience"),
    ("erl", {"rl": {"network": {"hidden": [7]}}}, "Set learner.network.hidden"),
    ("nsra-es", {"es": {"network": {"hidden": [7]}}}, "Set learner.network.hidden"),
    ("nsra-es", {"es": {"shaping": {"normalise": False}}}, "Set learner.shaping.normalise"),
    ("cem", {"rollouts": 3}, "rollouts: requires rl"),
    ("supe-rl", {"replay": "filtered"}, "replay: requires a replay buffer"),
    ("cem", {"behaviour": {"channels": ["hull.angle"]}}, "behaviour: requires novelty"),
]


@pytest.mark.parametrize(("name", "changes", "message"), INVALID_SETTINGS)
def test_ineffective_setting_is_rejected_but_migrated_from_format_1(name, changes, message):
    with pytest.raises(poet.UserError, match=message):
        poet.load_config("train", {"learner": {"name": name, **changes}})
    learner, tuner = (merge_settings(poet.Learner.model_validate(name).to_dict(), changes) for _ in range(2))
    config = poet.load_config("poet-es").to_dict()
    config["learner"], config["stages"]["transfer"]["contest"]["tuner"] = learner, tuner
    upgrade_config(config, 1)
    assert poet.Learner.model_validate(learner) == poet.Learner.model_validate(tuner)


def test_run_preserves_torch_thread_count_and_digest(tmp_path):
    script = """
import sys, torch, poet
from concurrent.futures import ThreadPoolExecutor
settings = {"genome": "point", "learner.name": "ppo", "learner.steps": 256, "learner.critic_warm_up": 0,
            "learner.network.hidden": [256, 256], "stages.train.updates": 1, "stages.score.confirm": 0}
digests = set()
for count in (3, 1, 2):
    torch.set_num_threads(count)
    digests.add(poet.run("train", f"{sys.argv[1]}/{count}", iterations=1, set=settings, quiet=True)["digest"])
    assert torch.get_num_threads() == count
    assert ThreadPoolExecutor(1).submit(torch.get_num_threads).result() == count
assert len(digests) == 1
"""
    run_command("-c", script, tmp_path, prefix=[sys.executable])


def test_update_thread_uses_one_torch_thread():
    torch.set_num_threads(2)
    train_learner(create_learner("td3"), 1)
    assert torch.get_num_threads() == 1
