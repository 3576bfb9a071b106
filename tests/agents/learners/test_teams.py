"""Each way in which a team's members cooperate, against the same team without it."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from support import POINT, create_learner, create_random_policy, run_job, train_learner

import poet
from agents.learners.experience import count_transitions
from agents.learners.off_policy.mechanisms import measure_action_distance

KEY = poet.Key(0)


def measure_spread(state):
    pairs = itertools.combinations([member.policy for member in state.members], 2)
    return np.mean([measure_action_distance(*pair, state.members[0].replay, KEY) for pair in pairs])


def test_members_share_transitions_but_update_for_their_own_steps():
    state = train_learner(create_learner("team", copies=3), 1)
    assert [count_transitions(member.replay) for member in state.members] == [3 * 256] * 3
    assert [member.critic.adam.count for member in state.members] == [np.ceil(0.2 * 256)] * 3


def test_attraction_pulls_members_towards_the_best():
    def train_distance(attraction):
        learner = create_learner("p3s", attraction=attraction)
        learner = learner.replace(learners=[learner.learners[0].replace(actor_learning_rate=0.02, actor_delay=1)])
        state = train_learner(learner, 1)
        member, other = learner.build_members()[1], create_random_policy(POINT, hidden=(8,), activation="relu", scale=5)
        moved = member.with_policy(state.members[1], state.members[1].policy.with_weights(other.weights))
        state = replace(state, members=(state.members[0], moved), scores=np.array([1.0, 0]), attraction=1000.0)
        follower = train_learner(learner, 1, state=state).members[1]
        return measure_action_distance(follower.policy, state.members[0].policy, follower.replay, KEY)

    assert train_distance({}) < 0.2 * train_distance(None)


def test_repulsion_pushes_members_apart():
    spreads = [
        measure_spread(train_learner(create_learner("dvd", repulsion=each), 3)) for each in ({"weights": [20]}, None)
    ]
    assert spreads[0] > 2 * spreads[1]


def test_repulsion_counts_each_updates_outcome():
    assert train_learner(create_learner("dvd"), 3).outcome_counts.sum() == 2


def test_handover_goes_only_from_earlier_to_later_members():
    learner = create_learner("cspc")
    state = train_learner(learner, 2)
    weights = [policy.weights for policy in learner._get_policies(state)]

    def get_sources(scores, team=learner):
        policies = team._get_policies(team._hand_over_policies(replace(state, scores=np.array(scores)), KEY))
        return [[np.array_equal(policy.weights, each) for each in weights].index(True) for policy in policies]

    assert get_sources([50.0, 0, 0]) == [0, 0, 0]
    assert get_sources([0.0, 50, 0]) == [0, 1, 1]
    assert get_sources([0.0, 0, 50]) == get_sources([50.0, 0, 0], learner.replace(handover=None)) == [0, 1, 2]


def test_off_policy_member_learns_from_unlike_members_and_their_elite_episodes():
    with_elites, without = (train_learner(create_learner("cspc", elite_replay=each), 2) for each in ({}, None))
    assert count_transitions(without.members[0].replay) == 2 * (256 + 256 + 8 * 32)
    assert 0 < count_transitions(with_elites.elite_replay) <= 256 + 8 * 32
    assert not np.array_equal(with_elites.members[0].critic.weights, without.members[0].critic.weights)


def test_team_plays_the_policy_of_its_best_member():
    learner = create_learner("team")
    state = replace(
        run_job(learner.step(train_learner(learner, 1), [POINT], KEY), "gymnasium"), scores=np.array([0, 1])
    )
    assert learner.policy(state) is state.members[1].policy


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"copies": 1}, "at least two"),
        ({"learners": ["ppo"]}, "requires a td3 or sac"),
        ({"learners": [{"name": "td3", "lanes": 4}]}, "lanes"),
    ],
)
def test_unusable_team_is_refused(changes, message):
    with pytest.raises(poet.UserError, match=message):
        poet.load_config("train", {"learner": {"name": "p3s", **changes}})
