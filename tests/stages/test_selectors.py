"""Built-in and registered selectors, in each stage that takes one."""

import numpy as np
import pytest
from support import run_job
from target_world import KEY, Target, build_world, run_stage

import poet
from environments.genome import Difficulty
from poet.stages.selectors import Selector
from poet.state.proposals import CandidateQueue


class ByTarget(Selector):
    name: str = "by-target"

    def rank_pairs(self, world, pairs, rng):
        return sorted(pairs, key=lambda pair: -pair.genome.target)


def test_registered_selector_chooses_who_trains_breeds_and_retires():
    world, selector = build_world((0, 0), (0.9, 0.8), (0.5, 0.5)), {"name": "by-target", "count": 1}
    run_stage(world, "train", selection=selector)
    assert [agent.state.age for agent in world.agents.values()] == [0, 1, 0]
    run_stage(world, "propose", selection=selector)
    assert {child.parent for child in world.get_state(CandidateQueue).candidates} == {1}
    run_stage(world, "breed", selection="by-target", children=3)
    assert [pair.parent for pair in world.get_active_pairs()[3:]] == [1, 1, 1]

    world = build_world((0, 0), (0.9, 0.8), (0.5, 0.5))
    run_stage(world, "retire", order=selector, capacity=1)
    assert [event["pair"] for event in world.events] == [1, 0]  # The oldest follows the one that was selected.


@pytest.mark.parametrize(
    ("name", "expected_ids"), [("oldest", [0, 1]), ("newest", [2, 1]), ("hardest", [1, 2]), ("best", [2, 0])]
)
def test_built_in_selectors_rank_pairs(name, expected_ids, monkeypatch):
    monkeypatch.setattr(Target, "difficulty", lambda self: Difficulty(0, self.target))
    world = build_world((0, 0.1), (0.9, 0), (0.5, 0.5))
    selected = Selector.model_validate({"name": name, "count": 2}).select_pairs(
        world, world.get_active_pairs(), KEY.rng()
    )
    assert [pair.id for pair in selected] == expected_ids


def test_tournament_setting_controls_selection_pressure():
    def get_parent_ids(tournament):
        world = build_world((0, 0.5), (0, 0), (0, 0.9))
        run_stage(world, "breed", tournament=tournament, children=30)
        return {pair.parent for pair in world.get_active_pairs()[3:]}

    assert (get_parent_ids(1), get_parent_ids(100)) == ({0, 1, 2}, {1})


def test_selector_cannot_return_a_pair_that_it_was_not_given(monkeypatch):
    monkeypatch.setattr(ByTarget, "rank_pairs", lambda self, world, pairs, rng: list(world.pairs.values()))
    world = build_world((0, 0), (0, 0))
    world.retire(world.pairs[0])
    with pytest.raises(poet.UserError, match=r"'by-target' returned pairs \[0\]"):
        run_stage(world, "train", selection="by-target")


class TwoGenes(Target):
    name: str = "two-genes"

    def parameters(self):
        return np.array([self.target, self.failure_probability])


def build_frontier_world(*pairs):
    """Pairs given as (first gene, second gene, whether it is solved)."""
    world = build_world(*[(0, 0)] * len(pairs))
    for pair, (first, second, is_solved) in zip(world.get_active_pairs(), pairs, strict=True):
        world.update(pair, genome=TwoGenes(target=first, failure_probability=second), solved=0 if is_solved else None)
    return world


@pytest.mark.parametrize(("name", "expected_ids"), [("frontier", {1, 2}), ("superseded", {0, 4})])
def test_frontier_is_the_solved_leader_in_each_gene(name, expected_ids):
    world = build_frontier_world((0, 0, True), (0.5, 0, True), (0, 0.5, True), (0.9, 0.9, False), (0.4, 0.4, True))
    selected = Selector.model_validate(name).select_pairs(world, world.get_active_pairs(), KEY.rng())
    assert {pair.id for pair in selected} == expected_ids


def test_frontier_novelty_prefers_a_new_record_unless_that_gene_has_stalled():
    candidates = [
        TwoGenes(target=0.7),
        TwoGenes(failure_probability=0.6),
        TwoGenes(target=0.5, failure_probability=0.5),
    ]
    solved = (0.5, 0, True), (0, 0.5, True)

    def rank_candidates(name, *pairs):
        job = poet.Novelty.model_validate(name).measure(build_frontier_world(*pairs), candidates, (0, 1), KEY)
        return np.argsort(-run_job(job)).tolist()

    assert rank_candidates("frontier", *solved) == [0, 1, 2]
    assert rank_candidates("frontier", *solved, (0.6, 0, False)) == [1, 0, 2]
