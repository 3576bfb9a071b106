"""Contract tests, parametrised over every registered learner."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import (
    POINT,
    POINT_LOSS,
    build_mpirun_prefix,
    create_random_policy,
    create_small_learner,
    play_episodes,
    run_command,
    run_job,
)

import poet
from agents.learners.shaping import Shaping
from environments.walker.suite import COURSES

NAMES = [
    name for name, learner_type in poet.Learner.get_members().items() if learner_type.__module__.startswith("agents.")
]
CORE = ["es", "ppo", "td3", "epg", "cerl", "pderl"]


def mark_full_unless_core(names):
    return [name if name in CORE else pytest.param(name, marks=pytest.mark.full) for name in names]


def get_task(name):
    return POINT_LOSS if name == "epg" else POINT


def build_run_settings(name):
    scoring = {"stages.train.updates": 2, "stages.score": {"episodes": 1, "confirm": 0}, "stages.populate.pairs": 2}
    return {"genome": get_task(name).to_dict(), "learner": create_small_learner(name), **scoring}


@pytest.mark.parametrize(
    "name", mark_full_unless_core(name for name in NAMES if name != "ns-es")
)  # NS-ES ignores reward.
def test_learner_improves_return_on_point_task(name):
    learner, genome, key = poet.Learner.model_validate(create_small_learner(name)), get_task(name), poet.Key(1)
    state = learner.init(learner.create_policy(genome.layout(), key), key)
    initial_return = play_episodes(genome, learner.policy(state), 4, "gymnasium").returns.mean()
    for attempt in range(12):
        state = run_job(learner.train(state, [genome], key.child(attempt), 1, 1500), "gymnasium")
        if play_episodes(genome, learner.policy(state), 4, "gymnasium").returns.mean() > max(initial_return + 30, 60):
            return
    pytest.fail(f"{name} did not reach the return threshold")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("head", [pytest.param("clipped", marks=pytest.mark.full), "gaussian"])
def test_learner_preserves_and_trains_adopted_policy(name, head):
    learner, genome, key = poet.Learner.model_validate(create_small_learner(name)), get_task(name), poet.Key(0)
    donor = create_random_policy(genome, hidden=(5, 3), head=head, scale=3)
    donor = replace(donor, mean=np.float32([0.3, -0.2, 0.1, 0.05]), std=np.float32([0.5, 2, 0.3, 1.5]))
    observations = np.random.default_rng(0).normal(size=(9, 4))
    incumbent = learner.init(learner.create_policy(genome.layout(), key), key)
    incumbent = run_job(learner.train(incumbent, [genome], key, 1), "gymnasium")
    for state in (learner.init(donor, key), learner.adopt(incumbent, donor, key)):
        assert_allclose(learner.policy(state)(observations), donor(observations), atol=1e-6)

    # Training must change the actions, and not merely the normaliser, while keeping the donor's architecture.
    for update in range(20):
        state = run_job(learner.step(state, [genome], key.child("adopted", update)), "gymnasium")
        # NS-ES ignores reward, so its highest-return policy may remain the donor while its centres move.
        policy = (state.centres[0].policy if name == "ns-es" else learner.policy(state)).check()
        assert (policy.network, policy.head) == (donor.network, donor.head)
        if not np.allclose(policy(observations), donor(observations), atol=1e-3):
            return
    pytest.fail(f"{name} did not change the adopted policy in 20 updates")


@pytest.mark.parametrize("names", [CORE, pytest.param(NAMES, marks=pytest.mark.full)], ids=["core", "all"])
def test_digest_is_independent_of_rank_count_and_resume(names, tmp_path):
    script = """
import json, sys, poet
for name, settings in json.loads(sys.argv[2]).items():
    poet.run("train", f"{sys.argv[1]}/{name}", iterations=2, set=settings, quiet=True)
"""
    run_command(
        "-c",
        script,
        tmp_path,
        json.dumps({name: build_run_settings(name) for name in names}),
        prefix=[*build_mpirun_prefix(3), sys.executable],
    )
    for name in names:
        uninterrupted = poet.run(
            "train",
            tmp_path / f"{name} uninterrupted",
            iterations=3,
            set=build_run_settings(name),
            threads=1,
            quiet=True,
        )
        assert poet.resume(tmp_path / name, iterations=3, threads=2, quiet=True)["digest"] == uninterrupted["digest"], (
            name
        )


@pytest.mark.parametrize("name", mark_full_unless_core(NAMES))
def test_digest_is_independent_of_thread_count_and_resume(name, tmp_path):
    uninterrupted = poet.run(
        "train", tmp_path / "uninterrupted", iterations=2, set=build_run_settings(name), threads=1, quiet=True
    )
    poet.run("train", tmp_path / "resumed", iterations=1, set=build_run_settings(name), threads=2, quiet=True)
    assert poet.resume(tmp_path / "resumed", iterations=2, threads=3, quiet=True)["digest"] == uninterrupted["digest"]


@pytest.mark.parametrize("name", ["fall_penalty", "effort_penalty"])
@pytest.mark.parametrize(("update", "penalty_fraction"), [(0, 0.5), (15, 0.75), (99, 1)])
def test_ramped_penalty_equals_constant_penalty_at_same_fraction(name, update, penalty_fraction):
    def get_weights_after_step(**settings):
        learner = poet.Learner.model_validate({"name": "ppo", "steps": 2000, "critic_warm_up": 0, **settings})
        genome, key = COURSES["flat"], poet.Key(0)
        state = learner.init(learner.create_policy(genome.layout(), key), key)
        return run_job(learner.step(replace(state, updates=update), [genome], key)).policy.weights

    ramped = get_weights_after_step(shaping={name: 0.5}, **{f"{name}_ramp": (10, 20)})
    assert np.array_equal(ramped, get_weights_after_step(shaping={name: penalty_fraction}))
    assert not np.array_equal(ramped, get_weights_after_step(shaping={name: 0}))


def test_penalties_scale_only_their_own_features():
    genome, shaping = COURSES["flat"], Shaping(fall_penalty=5, effort_penalty=3)
    true_weights = genome.get_domain().reward_features
    weights = dict(zip(true_weights, shaping.get_feature_weights(genome), strict=True))
    assert weights == {**true_weights, "fall": -5, "effort": -3}


@pytest.mark.parametrize("name", ["ppo", "td3", "sac"])
def test_critic_warm_up_leaves_adopted_actor_unchanged(name, walker):
    def get_weights_after_step(**settings):
        learner = poet.Learner.model_validate(
            {"name": name, "steps": 600, **settings, **({} if name == "ppo" else {"warm_up": 0})}
        )
        return run_job(learner.step(learner.init(walker, poet.Key(0)), [COURSES["flat"]], poet.Key(0))).policy.weights

    assert np.array_equal(get_weights_after_step(), walker.weights)
    assert not np.array_equal(get_weights_after_step(critic_warm_up=0), walker.weights)
