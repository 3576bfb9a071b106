"""POET's rules for novelty, admission, transfer and retirement, on cases with known results."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import read_run_events, run_job
from target_world import EPISODES_PLAYED, KEY, Target, build_world, get_action, run_stage

import poet
from agents.learners.behaviour import compute_nearest_distances
from environments.genome import Difficulty
from poet.stages.coevolution.novelty import Novelty, PataEc, compute_pata_ec
from poet.stages.selectors import select_hardest
from poet.state.proposals import Candidate, CandidateQueue, MutationStatistics


def test_novelty_is_the_mean_distance_to_the_nearest():
    known = np.array([[0.0, 0], [3, 4], [30, 40]])
    assert_allclose(compute_nearest_distances(np.zeros((1, 2)), known, 2), [2.5])
    assert_allclose(compute_nearest_distances(np.zeros((1, 2)), known, 5), [55 / 3])


def test_pata_ec_clips_ranks_and_shares_ties():
    scores = np.array([[-90.0, 100], [10, 400], [200, 310]])
    assert_allclose(compute_pata_ec(scores, (50, 300)), [[-0.25, -0.25, 0.5], [-0.5, 0.25, 0.25]])
    assert_allclose(compute_pata_ec(np.array([[70.0, 200]]), (50, 300)), [[0], [0]])


def test_pata_ec_works_with_an_empty_archive_and_scores_retired_agents_once():
    world, candidates = build_world((-1, -1), (1, 1)), [Target(target=0.9), Target(target=0)]

    def measure_novelty():
        EPISODES_PLAYED.clear()
        return run_job(PataEc(k=1).measure(world, candidates, (50, 300), KEY), "gymnasium")

    assert_allclose(measure_novelty(), [0, 0.5**0.5])  # The first ranks agents as pair 1 does; the second ties them.
    world.retire(world.pairs[0])
    assert_allclose(measure_novelty(), [0, 0.5**0.5])
    assert len(EPISODES_PLAYED) == 8
    assert_allclose(measure_novelty(), [0, 0.5**0.5])
    assert len(EPISODES_PLAYED) == 6


def admit_targets(world, *targets, **settings):
    candidates = tuple(Candidate(Target(target=target), world.active_ids[0], "") for target in targets)
    world.set_state(CandidateQueue(candidates))
    run_stage(world, "admit", **{"criterion": (150, 280), **settings})


def test_admission_takes_the_most_novel_child_within_the_criterion_with_its_best_agent():
    world = build_world((-1, -1), (0.1, 0.1))
    admit_targets(world, -0.9, -0.5, 0.4, 0.9)  # To the parent's agent these are worth 290, 250, 160 and 110.
    assert [pair.genome.target for pair in world.get_active_pairs()] == [-1, 0.1, 0.4]
    assert get_action(world, 2) == 0.1


def test_admit_skips_a_candidate_that_is_too_easy_for_another_agent():
    world = build_world((-1, -1), (0.1, 0.4))
    admit_targets(world, 0.4, -0.5)
    assert world.pairs[2].genome.target == -0.5


@pytest.mark.parametrize(
    ("archived_action", "annecs"), [(None, 1), (-1, 1), (0.5, 0)], ids=["empty archive", "no help", "too easy"]
)
def test_annecs_counts_a_child_once_if_it_was_new_to_every_agent_and_is_solved(archived_action, annecs):
    world = build_world((0, 0), *([] if archived_action is None else [(0.9, archived_action)]))
    for pair in world.get_active_pairs()[1:]:
        world.retire(pair)
    admit_targets(world, 0.5)
    assert world.get_summary()["annecs"] == 0
    for _ in range(2):
        run_stage(world, "score")
    assert (world.get_summary()["solved"], world.get_summary()["annecs"]) == (2, annecs)


@pytest.mark.parametrize(("require_novel", "expected_target"), [(False, 0.9), (True, 0.5)])
def test_require_novel_skips_a_child_that_is_too_easy_for_a_retired_agent(require_novel, expected_target):
    world = build_world((0, 0), (0, 0.9))
    world.retire(world.pairs[1])
    admit_targets(world, 0.5, 0.9, require_novel=require_novel)
    assert (world.pairs[2].genome.target, world.pairs[2].novel) == (expected_target, require_novel)


def test_confirmation_rejects_false_positive_solve():
    def is_solved(confirm):
        world = build_world((0, 0))
        world.update(world.pairs[0], genome=Target(failure_probability=0.7))
        for world.iteration in range(40):
            run_stage(world, "score", confirm=confirm, episodes=8)
        return world.pairs[0].solved is not None

    assert is_solved(0)
    assert not is_solved(100)


def test_success_rate_is_not_biased_by_selecting_the_best_policy():
    world = build_world(*[(0, 0)] * 40)
    assert world.pairs[0].to_status_row()["success_rate"] is None
    for pair in world.get_active_pairs():
        world.update(pair, genome=Target(failure_probability=0.7))
    for world.iteration in range(30):
        run_stage(world, "score", confirm=0, episodes=8)
    pairs = world.get_active_pairs()
    assert np.mean([pair.best_score for pair in pairs]) / 300 > 0.55
    assert np.mean([pair.to_status_row()["success_rate"] for pair in pairs]) == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize(("keep_best", "expected_rate"), [(True, 1), (False, 0)])
def test_success_rate_describes_the_policy_that_the_pair_plays(keep_best, expected_rate):
    world = build_world((1, 1), (1, -1))
    run_stage(world, "score", keep_best=keep_best)
    assert [pair.success_rate for pair in world.get_active_pairs()] == [1, 0]
    world.agents[0] = world.agents[1]
    run_stage(world, "score", keep_best=keep_best)
    assert world.pairs[0].success_rate == expected_rate


@pytest.mark.parametrize(
    ("score", "expected"), [(0, 0), (0.123456, 0.12346), (-1.234567e-7, -1.2346e-7), (1234567.891, 1234567.89)]
)
def test_status_row_keeps_significant_digits_at_any_scale(score, expected):
    world = build_world((0, 0))
    assert world.update(world.pairs[0], scores=(score,)).to_status_row()["score"] == expected
    assert world.get_summary()["best_score"] == expected


def test_transfers_apply_together_and_only_if_strictly_better():
    world = build_world((1, -1), (-1, 1), (0, 0), (0, 0))
    run_stage(world, "transfer", contest={"finalists": 0})
    assert [get_action(world, id) for id in range(4)] == [1, -1, 0, 0]
    assert [(event["pair"], event["source"]) for event in world.events] == [(0, 1), (1, 0)]


def test_a_two_stage_transfer_must_beat_the_best_recent_score_and_installs_the_tuned_agent():
    for recent, kinds in (((100, 290, 100), []), ((100, 200, 100), ["tuned"])):
        world = build_world((1, -1), (0.5, 0.5))
        world.update(world.pairs[0], scores=recent)
        run_stage(world, "transfer", contest={"two_stage": True})
        assert [event["kind"] for event in world.events] == kinds


def test_ties_for_hardest_are_all_kept():
    assert select_hardest([1, -3, 2, 3, -2], 3, abs) == [-3, 3, 2, -2]
    assert select_hardest([4, 5, 6], 1, lambda item: 0) == [4, 5, 6]
    assert select_hardest([], 1, abs) == []


def test_a_shortlist_keeps_the_hardest_children_for_novelty_to_rank(monkeypatch):
    monkeypatch.setattr(Target, "difficulty", lambda self: Difficulty(0, self.target))
    for shortlist, target in ((None, -0.9), (2, 0.5)):
        world = build_world((0, 0))
        admit_targets(world, -0.9, 0.3, 0.5, 5, shortlist=shortlist)  # The last is too hard for the criterion.
        assert world.pairs[1].genome.target == target


def test_only_the_hardest_train_and_any_pair_whose_agent_changed_is_scored(monkeypatch):
    monkeypatch.setattr(Target, "difficulty", lambda self: Difficulty(0, self.target))
    world = build_world((-1, 0.9), (1, -1), (0, 0), (0.5, 0.5))
    run_stage(world, "train", hardest=1)
    assert [agent.state.age for agent in world.agents.values()] == [0, 1, 0, 0]
    run_stage(world, "transfer", contest={"finalists": 0})
    run_stage(world, "score")
    assert [event["pair"] for event in world.events if event["event"] == "scored"] == [0, 1]


def test_the_best_scorer_among_the_others_can_train_too(monkeypatch):
    monkeypatch.setattr(Target, "difficulty", lambda self: Difficulty(0, self.target))
    world = build_world((-1, 0.9), (1, 1), (0, 0.1), (0.5, 0))
    run_stage(world, "train", hardest=1, likeliest=1)
    assert [agent.state.age for agent in world.agents.values()] == [0, 1, 1, 0]


@pytest.mark.parametrize("inherit", [False, True])
def test_inherit_copies_donor_learner_state(inherit):
    world, contest = build_world((1, -1), (-1, 1)), {"finalists": 0, "inherit": inherit}
    for id, agent in world.agents.items():
        world.agents[id] = replace(agent, state=replace(agent.state, age=10 + id))
    run_stage(world, "transfer", contest=contest)
    admit_targets(world, 0.5, contest=contest)
    assert [agent.state.age for agent in world.agents.values()] == ([11, 10, 11] if inherit else [0, 0, 0])


def test_propose_mutates_parents_above_threshold_without_duplicates():
    world = build_world((0, 0), (1, -1))
    run_stage(world, "propose", children=300)
    targets = [child.genome.target for child in world.get_state(CandidateQueue).candidates]
    assert {child.parent for child in world.get_state(CandidateQueue).candidates} == {0}
    assert len(set(targets) - {0, 1}) == len(targets) > 100


@pytest.mark.parametrize("choice", ["bandit", "q-learning"])
def test_learned_operator_choice_drops_a_useless_operator(choice, monkeypatch):
    operators = {
        "useful": lambda rng: Target(target=rng.uniform(0.5, 1)),
        "useless": lambda rng: Target(target=5 + rng.random()),
    }
    monkeypatch.setattr(Target, "operators", lambda self: operators)
    world = build_world((0, 0))
    for world.iteration in range(1, 40):
        run_stage(world, "propose", children=2, mutation={"name": choice})
        run_stage(
            world,
            "admit",
            criterion=(150, 300),
            parent_only=True,
            count=2,
            contest={"finalists": 0, "episodes": 1, "rescore": 0},
        )
    attempt_counts = world.get_state(MutationStatistics).attempt_counts
    assert attempt_counts["useless x1"] < 0.3 * attempt_counts["useful x1"]


def test_retirement_keeps_the_pair_and_its_policy():
    world = build_world((0, 0.1), (0, 0.2), (0, 0.3))
    run_stage(world, "retire", capacity=2)
    assert (world.active_ids, list(world.agents), get_action(world, 0)) == ([1, 2], [1, 2], 0.1)


def test_the_direct_path_arrives():
    terrain, target, rng = (
        poet.Obstacles(),
        poet.Obstacles(roughness=2, gap=(1, 3), stump=(0.5, 0.5), seed=4),
        KEY.rng(),
    )
    for _ in range(60):
        before, terrain = terrain, terrain.step_towards(target, 0.5, rng)
        assert np.abs(terrain.parameters() - before.parameters()).max() < 0.61
    assert terrain == target


def test_a_tiny_run_admits_transfers_and_retires(tiny_run):
    assert {"admitted", "transfer", "retired"} <= {event["event"] for event in read_run_events(tiny_run)}


class NearestToZero(Novelty):
    name: str = "nearest-to-zero"

    def measure(self, world, candidates, bounds, key):
        return poet.done([-abs(genome.target) for genome in candidates])


def test_registered_novelty_ranks_candidates():
    for novelty, expected_target in (("parameters", 0.9), ("nearest-to-zero", 0.3)):
        world = build_world((0, 0))
        admit_targets(world, 0.5, 0.9, 0.3, novelty=novelty)
        assert world.pairs[1].genome.target == expected_target
