"""Each hybrid mechanism has its intended effect when enabled, and none when disabled."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import POINT, create_learner, create_random_policy, play_episodes, run_job

import poet
from agents.learners.experience import build_replay_chunks, count_transitions
from agents.learners.hybrids import member_updates as members, variation
from agents.learners.hybrids.mechanisms import Allocation, Portfolio
from agents.learners.hybrids.search import Generation, Search
from agents.learners.shaping import Shaping

KEY = poet.Key(0)


def run_on_gymnasium(job):
    return run_job(job, "gymnasium")


def train_learner(name, steps, genome=POINT, **changes):
    learner = create_learner(name, **changes)
    return learner, run_on_gymnasium(
        learner.train(learner.init(learner.create_policy(genome.layout(), KEY), KEY), [genome], KEY, steps)
    )


@pytest.fixture(scope="module")
def td3_state():
    """A TD3 state whose critic is trained on POINT."""
    return train_learner("td3", 8)[1]


def estimate_q_value(td3_state, weights):
    return members.estimate_fitness(
        td3_state.policy, np.atleast_2d(weights), td3_state.critic, td3_state.replay, 256, KEY
    ).mean()


def test_injection_puts_the_actor_in_the_population():
    for every, expected in ((1, True), (None, False)):
        learner, state = train_learner("erl", 3, inject_every=every)
        assert (
            any(
                np.array_equal(row, state.learners[0].policy.weights)
                for row in run_on_gymnasium(learner._propose_members(state, KEY))[0]
            )
            == expected
        )


@pytest.mark.parametrize(
    ("name", "mechanism"),
    [("cem-rl", {"gradient_members": {"updates": 30, "learning_rate": 0.01}}), ("pgps", {"surrogate": {"pool": 10}})],
    ids=["gradient steps", "prefilter"],
)
def test_critic_mechanisms_raise_q_value_of_proposed_members(name, mechanism, td3_state):
    def estimate_members(**changes):
        learner = create_learner(name, **changes)
        state = replace(
            learner.init(td3_state.policy.with_weights(0.1 * td3_state.policy.weights), KEY), learners=(td3_state,)
        )
        return estimate_q_value(td3_state, run_on_gymnasium(learner._propose_members(state, KEY))[0])

    assert estimate_members(**mechanism) > estimate_members(**dict.fromkeys(mechanism))


def test_surrogate_generations_cost_no_steps():
    generation_counts = [
        train_learner("sc-erl", 12, surrogate=surrogate)[1].generation for surrogate in ({"after": 30}, None)
    ]
    assert generation_counts[0] < generation_counts[1] == 12


def test_portfolio_upper_bounds_match_cerl_formula():
    allocation = Allocation(np.array([10.0, 19.9]), np.array([1, 3]))
    bounds = np.array([0.9 * np.log(4) ** 0.5, 0.99 + 0.9 * (np.log(4) / 3) ** 0.5])
    portfolio = Portfolio(discounts=(0.9, 0.99))
    assert_allclose(portfolio.compute_probabilities(allocation), bounds / bounds.sum())
    assert_allclose(portfolio.record_returns(allocation, [[20.0], []]).values, [12, 19.9])


def test_portfolio_allocates_rollouts_to_highest_return_learner():
    learner, state = train_learner("cerl", 1, portfolio={"discounts": [0.5, 0.9], "exploration": 0}, rollouts=6)
    assert [rl_learner.discount for rl_learner in learner.build_rl_learners()] == [0.5, 0.9]
    state = replace(state, allocation=Allocation(np.array([0.0, 500]), np.array([1, 1])))
    assert run_on_gymnasium(learner.step(state, [POINT], KEY)).allocation.rollouts.tolist() == [1, 7]


def test_follow_soft_update_is_proportional_to_rate():
    def get_actor_change(rate):
        frozen_actor = {"critic_warm_up": 100}
        learner, state = train_learner("supe-rl", 1, follow={"rate": rate}, rl=frozen_actor)
        return state.learners[0].policy.weights - state.template.weights

    assert not get_actor_change(0).any()
    assert get_actor_change(1).any()
    assert_allclose(get_actor_change(0.3), 0.3 * get_actor_change(1), atol=1e-6)


def test_replay_is_shared_filtered_or_private():
    sizes = [
        count_transitions(train_learner("erl", 1, replay=routing)[1].learners[0].replay)
        for routing in ("shared", "filtered", "private")
    ]
    assert sizes == [32 * (8 + 1), 32 * (4 + 1), 32]


def test_imitation_reduces_actor_distance_from_best_member(td3_state):
    def measure_teacher_distance(imitation):
        learner = create_learner("pgps", imitation=imitation)
        state = replace(learner.init(td3_state.policy, KEY), learners=(td3_state,), imitation_weight=500.0)
        rollouts = run_on_gymnasium(learner.rl.collect_episodes(td3_state, [POINT], KEY))
        teacher = td3_state.policy.with_weights(-td3_state.policy.weights)
        generation = Generation(
            td3_state.policy,
            np.array([teacher.weights] * 2),
            np.full(2, 1000.0),
            np.empty(0),
            [td3_state.replay[:1]] * 2,
            None,
        )
        actor = (
            run_on_gymnasium(learner._update_rl_learners(state, generation, [rollouts], POINT, KEY)).learners[0].policy
        )
        observations = td3_state.replay[-1].array[:, :4]
        return np.abs(actor(observations) - teacher(observations)).mean()

    assert measure_teacher_distance({}) < 0.5 * measure_teacher_distance(None)


def create_member(policy):
    return variation.Member(
        policy,
        build_replay_chunks(play_episodes(POINT, policy, 8, "gymnasium", record="transitions").recordings, Shaping()),
    )


def test_distillation_imitates_parent_with_higher_q_value(td3_state):
    good, bad = (
        td3_state.policy,
        td3_state.policy.with_weights(0.1 * np.random.default_rng(0).normal(size=len(td3_state.policy.weights))),
    )
    child = run_on_gymnasium(
        variation.cross_by_distillation(create_member(bad), create_member(good), td3_state.critic, KEY)
    )
    assert estimate_q_value(td3_state, child.policy.weights) > estimate_q_value(td3_state, bad.weights)
    generation = Generation(
        good,
        np.array([good.weights] + [bad.weights] * 7),
        -np.arange(8.0),
        np.empty(0),
        [create_member(good).replay] * 8,
        (td3_state.critic,),
    )
    for crossover, creates_new_weights in (("distillation", True), ("none", False)):
        search = Search.model_validate(
            {"name": "ga", "size": 8, "crossover": crossover, "mutation_chance": 0, "tournament": 1}
        )
        children = run_on_gymnasium(search.tell(search.start(good, KEY), generation, KEY)).members
        assert (~np.isin(children, [good.weights, bad.weights])).any() == creates_new_weights


def test_proximal_mutation_changes_actions_less_than_gaussian(td3_state):
    parent = create_member(td3_state.policy)
    observations = parent.replay[0].array[:, :4]

    def create_children(mutation, strength):
        genes = {"crossover": "none", "mutation": mutation, "mutation_strength": strength}
        search, parents = Search.model_validate({"name": "ga", "size": 20, **genes}), [td3_state.policy.weights] * 20
        generation = Generation(
            td3_state.policy, np.array(parents), np.zeros(20), np.empty(0), [parent.replay] * 20, None
        )
        return run_on_gymnasium(search.tell(search.start(td3_state.policy, KEY), generation, KEY)).members

    def measure_action_change(members):
        return np.mean(
            [
                np.abs(td3_state.policy.with_weights(child)(observations) - td3_state.policy(observations))
                for child in members
            ]
        )

    proximal = create_children("proximal", 0.05)
    equal_norm_gaussian = create_children("gaussian", float((proximal - td3_state.policy.weights).std()))
    assert 0 < measure_action_change(proximal) < 0.5 * measure_action_change(equal_norm_gaussian)


def test_neuron_crossover_takes_each_neuron_from_one_parent():
    policy = create_random_policy(POINT, hidden=(12,))
    child = variation.cross_neurons(
        np.zeros_like(policy.weights), np.ones_like(policy.weights), policy.network, policy.shape, KEY
    )
    assert set(policy.with_weights(child).split_layers()[0].mean(0)) == {0, 1}


def test_cgp_differs_from_td3_only_by_action_search():
    assert not np.array_equal(
        train_learner("cgp", 2)[1].policy.weights, train_learner("cgp", 2, action_search=None)[1].policy.weights
    )
    assert np.array_equal(
        train_learner("cgp", 2, action_search=None)[1].policy.weights,
        train_learner("td3", 2, target_noise=0)[1].policy.weights,
    )


def test_novelty_bonus_increases_behaviour_variance():
    def measure_behaviour_spread(weight):
        return train_learner("ga", 15, novelty={"weight": weight, "k": 3})[1].novelty_archive[-40:].std(0).sum()

    assert measure_behaviour_spread(1) > measure_behaviour_spread(0)


def test_nsra_es_lowers_reward_weight_on_stagnation():
    deceptive_task = POINT.replace(trap=True)
    assert train_learner("nsra-es", 25, deceptive_task, patience=1)[1].reward_weight < 1
    assert train_learner("nsra-es", 25, deceptive_task, patience=1, adaptation=0)[1].reward_weight == 1


def test_archive_keeps_highest_fitness_per_cell():
    policy, search = create_random_policy(POINT), Search.model_validate({"name": "map-elites", "cells": 2, "floor": 0})
    behaviours = np.array([[0.1, 0.1], [0.2, 0.2], [0.9, 0.1]])
    generation = Generation(
        policy, np.arange(3.0)[:, None] * policy.weights, np.array([1.0, 5, 2]), behaviours, [], None
    )
    state = run_on_gymnasium(search.tell(search.start(policy, KEY), generation, KEY))
    assert search.report(state) == {"cells": 2, "qd score": 7}
    assert_allclose(state.best, policy.weights)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        ({"name": "cem", "gradient_members": {}}, "gradient_members: requires a critic"),
        ({"name": "pderl", "rl": "ppo"}, "search: requires a critic"),
        ({"name": "ga", "inject_every": 1}, "inject_every: requires rl"),
        ({"name": "erl", "follow": {}}, "follow: requires a search with a centre"),
        ({"name": "cem", "portfolio": {}}, "portfolio: requires rl"),
        ({"name": "erl", "surrogate": {}}, "surrogate: requires a search with a centre"),
        ({"name": "pga-me", "surrogate": {"use": "generations"}}, "surrogate: use: generations runs no episodes"),
        ({"name": "cerl", "search": {"size": 4}}, r"inject_every: requires search.size \(4\)"),
        ({"name": "esac", "imitation": {}}, "imitation: requires rl set to td3"),
        ({"name": "cem-rl", "imitation": {}}, "imitation: requires rollouts"),
        ({"name": "esac", "rollouts": 0}, "rollouts: must be > 0"),
        ({"name": "erl", "rl": "es"}, "does not fit here"),
    ],
)
def test_unmet_mechanism_requirement_is_rejected(learner, message):
    with pytest.raises(poet.UserError, match=message):
        poet.load_config("train", {"learner": learner})
