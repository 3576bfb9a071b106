"""Population-based training and the analysis of lineages."""

import pytest
from target_world import build_world, get_action, run_stage

import poet
from poet.stages.derl.lifetime import Lifetime, LifetimeRecord, LifetimeTable


def test_pbt_replaces_the_worst_by_a_varied_copy_of_the_best():
    world = build_world((0, 0.9), (0, 0), (0, 0.5), (0, 0.4))
    run_stage(world, "exploit", settings=["sigma.start"])
    assert (world.active_ids, world.pairs[4].parent, get_action(world, 4)) == ([1, 2, 3, 4], 1, 0)
    assert round(world.agents[4].learner.sigma.start / world.config.learner.sigma.start, 6) in (0.8, 1.2)


@pytest.mark.parametrize(("weight", "parent", "replaced"), [(1, 1, 0), (-1, 0, 1)])
def test_pbt_ranks_by_the_weighted_features_of_fitness(weight, parent, replaced):
    world = build_world((0, 0.9), (0, 0), (0, 0.5), (0, 0.4))
    run_stage(world, "exploit", fitness={"reward": weight})
    assert world.pairs[4].parent == parent and replaced not in world.active_ids


def test_unknown_fitness_feature_is_refused():
    with pytest.raises(poet.UserError, match=r"stages.exploit: fitness has an unknown feature 'progres'.*progress"):
        poet.load_config("pbt", {"stages.exploit.fitness.progres": 1})


def test_lineage_analysis():
    world = build_world(*[(0, 0)] * 3)
    records = {}
    for pair, (parent, curve) in zip(
        world.get_active_pairs(), [(None, (0, 0)), (None, (10, 40)), (1, (35, 45))], strict=True
    ):
        records[pair.id] = LifetimeRecord(tuple(zip((100, 200), curve, strict=True)), bool(parent), 2.0)
        world.update(pair, parent=parent, scores=(curve[1],))
    world.update(world.pairs[2], scores=(45, 50))  # The report uses the latest score, as tournaments do.
    world.set_state(LifetimeTable(records))
    rows = Lifetime().get_report(world)  # The criterion is 30.
    assert [(row["fitness"], row["steps to learn"], row["stable share"]) for row in rows] == [
        (20, 200, 0),
        (50, 100, 1),
    ]
