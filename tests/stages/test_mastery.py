"""The confirming tests for "solved" and "mastered", and the stages' use of a pair's goal."""

from dataclasses import replace

import numpy as np
import pytest
from small_recipes import RECIPES, iterate_recipe
from support import run_job
from target_world import EPISODES_PLAYED, KEY, Target, build_world, get_action, run_stage

import poet
from agents.rollouts.jobs import done
from environments.genome import Difficulty
from poet.loop import iterate
from poet.metrics.runs import read_runs
from poet.stages.confirmation import FALSE_POSITIVE_PROBABILITY
from poet.stages.score import Score
from poet.stages.selectors import ProgressSelector
from poet.state.proposals import Candidate, CandidateQueue


def score_repeatedly(monkeypatch, success_probability, pair_count, iteration_count):
    """Return the pairs and the episodes per pair and iteration, with binomial draws in place of an environment."""
    rng, episode_counts = np.random.default_rng(0), []

    def evaluate_policy(self, policy, genome, episodes, key):
        episode_counts.append(episodes)
        success_rate = rng.binomial(episodes, success_probability) / episodes
        return done((300 * success_rate, success_rate))

    monkeypatch.setattr(Score, "_evaluate_policy", evaluate_policy)
    world = build_world(*[(0, 0)] * pair_count)
    for world.iteration in range(iteration_count):
        run_stage(world, "score")
    return world.get_active_pairs(), sum(episode_counts) / (pair_count * iteration_count)


@pytest.mark.parametrize(("milestone", "success_probability"), [("solved", 0.5), ("mastered", 0.9)])
def test_false_positive_rate_is_bounded_under_repeated_testing(monkeypatch, milestone, success_probability):
    pairs, _ = score_repeatedly(monkeypatch, success_probability, 300, 60)
    assert np.mean([getattr(pair, milestone) is not None for pair in pairs]) <= FALSE_POSITIVE_PROBABILITY
    assert np.median([getattr(pair, f"{milestone}_test_count") for pair in pairs]) > 20


@pytest.mark.parametrize(("milestone", "success_probability"), [("solved", 0.72), ("mastered", 0.975)])
def test_policy_above_the_threshold_is_confirmed_within_three_scores(monkeypatch, milestone, success_probability):
    pairs, _ = score_repeatedly(monkeypatch, success_probability, 100, 3)
    assert np.mean([getattr(pair, milestone) is not None for pair in pairs]) >= 0.95


def test_policy_below_the_threshold_is_rejected_in_few_episodes(monkeypatch):
    _, episode_count = score_repeatedly(monkeypatch, 0.42, 50, 30)
    assert episode_count < 35


@pytest.mark.parametrize(("solved", "mastered", "is_applied"), [(None, None, False), (0, None, True), (0, 0, False)])
def test_mastery_settings_apply_between_solving_and_mastering(solved, mastered, is_applied):
    frozen = {"stages.train.mastery_settings": {"ppo": {"learning_rate": 1e-12}}, "stages.train.solved_every": 1}
    world = iterate_recipe("poet-from-scratch", 1, frozen)
    world.update(world.pairs[0], solved=solved, mastered=mastered)
    trained = run_job(iterate(world)).agents[0]
    assert np.allclose(trained.policy.weights, world.agents[0].policy.weights, atol=1e-8) == is_applied
    assert trained.learner == world.config.learner


@pytest.mark.parametrize("changes", [{"ppo": {"entrpy": 0}}, {"pop": {}}, {"ppo": {"network": "gated"}}])
def test_invalid_mastery_settings_are_refused(changes):
    with pytest.raises(poet.UserError, match="mastery_settings"):
        poet.load_config("poet", {"stages.train.mastery_settings": changes})


def test_only_a_course_that_would_set_a_record_needs_mastery_and_only_until_it_stalls():
    world = build_world(*[(0, 0)] * 4)
    changes = {"mastered": 0}, {"difficulty": 0.05}, {"difficulty": 0.2}, {"difficulty": 0.2, "stalled_score_count": 3}
    for pair, change in zip(world.get_active_pairs(), changes, strict=True):
        world.update(pair, **{"solved": 0, "difficulty": 0.0} | change)
    for settings, expected in (
        ({}, [True] * 4),
        ({"mastery_gain": 0.1, "mastery_timeout": 3}, [True, False, True, False]),
    ):
        world.request_scores([])
        run_stage(world, "score", mastery_level=0, **settings)
        assert [pair.needs_mastery for pair in world.get_active_pairs()] == expected


def test_deadline_retires_unsolved_pairs_however_they_progress():
    world = build_world(*[(0, 0)] * 3)
    world.iteration = 6
    world.update(world.pairs[1], parent=0, improved=6)
    world.update(world.pairs[2], parent=0, improved=6, solved=2, needs_mastery=True)
    run_stage(world, "retire", deadline=6)
    assert world.active_ids == [0, 1, 2]
    run_stage(world, "retire", deadline=5)
    assert world.active_ids == [2]


@pytest.mark.parametrize("unsolved_timeout", [None, 2])
def test_unsolvable_founder_blocks_the_search_only_until_the_timeout(unsolved_timeout, tmp_path):
    settings = RECIPES["poet"][1] | {"stages.admit.max_unsolved": 1, "stages.retire.deadline": 2}
    settings["stages.admit.unsolved_timeout"] = unsolved_timeout
    poet.run("poet", tmp_path, iterations=8, set=settings, quiet=True)
    world = poet.load_run(tmp_path)
    assert [pair.admitted for pair in world.pairs.values()] == ([1, 4, 7] if unsolved_timeout else [1])
    assert world.active_ids == [max(world.pairs)]


def test_one_confirmation_solves_and_masters_and_the_success_rate_has_its_own_starts():
    world = build_world((0, 0))
    EPISODES_PLAYED.clear()
    run_stage(world, "score")
    assert [event["event"] for event in world.events] == ["scored", "solved", "mastered"]
    assert len(EPISODES_PLAYED) == 16 + 100 + 100
    assert world.pairs[0].to_status_row()["mastered"]


def test_without_confirmation_one_episode_solves_and_nothing_is_mastered():
    world = build_world((0, 0))
    run_stage(world, "score", episodes=1, confirm=0, mastery_level=0)
    assert (world.pairs[0].solved, world.pairs[0].mastered, world.pairs[0].has_reached_goal) == (1, None, True)


@pytest.mark.parametrize(("failure_probability", "expected_action"), [(0, 0), (0.15, 0.65)])
def test_mastered_policy_is_replaced_only_by_one_that_passes_the_same_test(failure_probability, expected_action):
    world = build_world((0, 0.65), (0, 0))
    run_stage(world, "score")
    world.agents[0] = world.agents[1]
    world.update(world.pairs[0], genome=Target(failure_probability=failure_probability))
    for world.iteration in range(2, 12):
        run_stage(world, "score")
    assert world.pairs[0].best_policy.weights[1] == pytest.approx(expected_action)


@pytest.fixture
def solved_world(monkeypatch):
    """Pair 0 is mastered, and pair 1 is harder and only solved."""
    monkeypatch.setattr(Target, "difficulty", lambda self: Difficulty(int(self.target > 0), self.target))
    world = build_world((0, 0), (0.5, 0.5))
    world.update(world.pairs[1], parent=0, genome=Target(target=0.5, failure_probability=0.2))
    return world


@pytest.mark.parametrize(("mastery_level", "is_open"), [(None, False), (0, True), (1, True), (2, False)])
def test_mastery_level_keeps_a_solved_pair_open(solved_world, mastery_level, is_open):
    world = solved_world
    run_stage(world, "score", mastery_level=mastery_level)
    assert [(pair.solved, pair.mastered) for pair in world.get_active_pairs()] == [(1, 1), (1, None)]
    assert world.get_foremost_pair().id == (0 if mastery_level == 0 else 1)

    world.set_state(CandidateQueue((Candidate(Target(target=-0.9), 0, ""),)))
    run_stage(world, "admit", max_unsolved=1)
    assert len(world.pairs) == 3  # A solved pair never blocks admission.
    world.iteration += 3
    run_stage(world, "retire", give_up_after=3)
    assert (world.pairs[1].retired is not None) == is_open


def test_progress_selector_keeps_one_pair_until_it_stalls():
    world = build_world(*[(0, 0)] * 4)
    world.update(world.pairs[0], solved=1, difficulty=9)
    world.update(world.pairs[1], solved=1, needs_mastery=True)
    world.update(world.pairs[3], difficulty=1)
    selected_ids = []
    for _ in range(8):
        (pair,) = ProgressSelector(count=1, window=2).select_pairs(world, world.get_active_pairs(), KEY.rng())
        world.update(pair, stalled_score_count=pair.stalled_score_count + 1)
        selected_ids.append(pair.id)
    assert selected_ids == [1, 1, 3, 3, 2, 2, 1, 1]


@pytest.mark.parametrize(("action_step", "is_stalled"), [(0, True), (0.03, False)])
def test_slow_rise_below_the_best_score_counts_as_progress(action_step, is_stalled):
    world = build_world((1, -1))
    world.update(world.pairs[0], best_score=220.0)
    agent = world.agents[0]
    for world.iteration in range(20):
        policy = agent.policy.with_weights([0, -1 + action_step * world.iteration])
        world.agents[0] = replace(agent, state=agent.learner.init(policy, KEY))
        run_stage(world, "score", episodes=1)
    assert (world.pairs[0].stalled_score_count > 2) == is_stalled


@pytest.mark.parametrize(("success_episodes", "expected_target"), [(0, 0.9), (4, 0.1)])
def test_admission_can_require_one_success(success_episodes, expected_target):
    world = build_world((0, 0))
    world.set_state(CandidateQueue(tuple(Candidate(Target(target=target), 0, "") for target in (0.9, 0.1))))
    run_stage(world, "admit", success_episodes=success_episodes, contest={"finalists": 0})
    assert world.pairs[1].genome.target == expected_target


@pytest.mark.parametrize(("admit_nearest", "expected_targets"), [(False, [0]), (True, [0, 0.5])])
def test_nearest_child_is_admitted_when_none_meets_the_criterion(admit_nearest, expected_targets):
    world = build_world((0, 0))
    world.set_state(CandidateQueue(tuple(Candidate(Target(target=target), 0, "") for target in (0.9, 0.5, 0.1))))
    run_stage(world, "admit", criterion=[255, 260], admit_nearest=admit_nearest, contest={"finalists": 0})
    assert [pair.genome.target for pair in world.pairs.values()] == expected_targets
    assert not any(pair.novel for pair in world.pairs.values())


def test_foremost_mastered_pair_has_the_highest_measure_whatever_its_class():
    world = build_world((0, 0), (0, 0))
    for pair, level, difficulty in zip(world.get_active_pairs(), (1, 0), (1.0, 1.5), strict=True):
        world.update(pair, solved=0, mastered=0, needs_mastery=True, level=level, difficulty=difficulty)
    assert world.get_foremost_pair().id == 1


def test_mastery_takes_turns_with_unsolved_pairs():
    world = build_world((0, 0), (0, 0))
    world.update(world.pairs[0], solved=0, needs_mastery=True)
    for world.iteration in range(1, 7):
        run_stage(world, "train", mastery_every=3)
    assert [agent.state.age for agent in world.agents.values()] == [2, 4]


def test_lucky_score_of_a_retired_agent_does_not_deny_novelty():
    """In the contest's first episode, only the retired agent exceeds the criterion."""
    world = build_world((0, 0.9), (0, 0))
    world.retire(world.pairs[1])
    world.set_state(CandidateQueue((Candidate(Target(failure_probability=0.3), 0, ""),)))
    novel_by_rescore = {}
    for rescore in (0, 100):
        copies = [replace(world.start_next_iteration(), iteration=iteration) for iteration in range(10)]
        for copy in copies:
            run_stage(copy, "admit", criterion=(0, 270), contest={"episodes": 1, "finalists": 0, "rescore": rescore})
        novel_by_rescore[rescore] = [copy.pairs[2].novel for copy in copies]
    assert all(novel_by_rescore[100])
    assert not all(novel_by_rescore[0])


def test_only_recently_trained_agents_are_donors():
    world = build_world((1, -1), (-1, 1))
    world.iteration = 4
    world.update(world.pairs[0], trained=2)
    world.update(world.pairs[1], trained=3)
    run_stage(world, "transfer", every=2, trained_donors_only=True, contest={"finalists": 0})
    assert [get_action(world, id) for id in range(2)] == [1, 1]


def test_status_and_compare_count_mastered_pairs(tmp_path):
    settings = {"genome": Target(solved_return=0), "learner.directions": 2, "stages.populate.pairs": 2}
    status = poet.run("train", tmp_path, iterations=3, set=settings | {"stages.score.every": 2}, quiet=True)
    assert (status["mastered"], [pair["mastered"] for pair in status["pairs"]]) == (2, [True, True])
    assert read_runs([tmp_path])[0].metrics["mastered"].values.tolist() == [0, 0, 2, 2, 2]
    assert poet.compare(tmp_path)[0]["mastered"]["mean"] == 2


def test_only_mastered_pairs_are_parents_once_there_is_one(solved_world):
    def get_parent_ids():
        run_stage(solved_world, "propose", selection="mastered", children=40)
        return {child.parent for child in solved_world.get_state(CandidateQueue).candidates}

    assert get_parent_ids() == {0, 1}
    solved_world.update(solved_world.pairs[0], mastered=1)
    assert get_parent_ids() == {0}


@pytest.mark.parametrize(("max_unsolved", "has_candidates"), [(1, False), (2, True)])
def test_propose_is_skipped_while_admit_has_no_free_slot(max_unsolved, has_candidates):
    world = build_world((0, 0), **{"stages.admit.max_unsolved": max_unsolved})
    run_job(world.config.stages["propose"](world, KEY))
    assert bool(world.get_state(CandidateQueue).candidates) == has_candidates
