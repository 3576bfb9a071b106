"""Every preset runs, gives one digest across ranks and a resume, and has a gallery."""

import json
import sys
from typing import ClassVar

import numpy as np
import pytest
from small_recipes import RECIPES
from support import build_mpirun_prefix, create_small_learner, run_command, run_job

import poet
from poet.loop import iterate


def test_every_preset_has_a_small_recipe():
    assert set(poet.presets()) == {preset for preset, _ in RECIPES.values()}


@pytest.fixture(scope="module")
def mpi_run_directory(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("ranks")
    script = """
import json, sys, poet
for name, (preset, settings) in json.loads(sys.argv[2]).items():
    poet.run(preset, f"{sys.argv[1]}/{name}", iterations=3, set=settings, quiet=True)
"""
    run_command("-c", script, run_directory, json.dumps(RECIPES), prefix=[*build_mpirun_prefix(2), sys.executable])
    return run_directory


@pytest.mark.parametrize("name", RECIPES)
def test_digest_is_independent_of_ranks_and_resume(name, mpi_run_directory, tmp_path):
    preset, settings = RECIPES[name]
    uninterrupted = poet.run(preset, tmp_path, iterations=5, set=settings, threads=1, quiet=True)
    assert (
        poet.resume(mpi_run_directory / name, iterations=5, threads=2, quiet=True)["digest"] == uninterrupted["digest"]
    )
    has_one_pair = name.startswith(("hardcore", "train")) or name in (
        "dr",
        "maze-dr",
        "epg",
        "oht-es",
        "poet-from-scratch",
    )
    assert uninterrupted["admitted"] > 0 or has_one_pair
    assert poet.gallery(tmp_path).stat().st_size > 20_000
    assert np.isfinite(poet.evaluate(tmp_path, episodes=1)["mean"])


@pytest.mark.parametrize("name", poet.presets())
def test_printed_preset_loads_as_the_same_config(name, tmp_path):
    (tmp_path / f"{name}.yaml").write_text(poet.presets(name))
    assert poet.load_config(tmp_path / f"{name}.yaml") == poet.load_config(name)


def test_loop_runs_due_stages_in_order_whatever_their_labels():
    class RecordCall(poet.Stage):
        name: str = "record-call"
        requires: ClassVar[tuple] = ()

        def __call__(self, world, key):
            world.memory["calls"] = [*world.memory.get("calls", []), (world.iteration, self.every)]
            return poet.done()

    # The labels are those of built-in stages, in an order that no preset has.
    stages = {"score": RecordCall(every=2), "populate": RecordCall(every=3), "train": RecordCall()}
    world = poet.World(poet.load_config("train").replace(stages=stages))
    for _ in range(3):
        world = run_job(iterate(world))
    assert world.memory == {"calls": [(1, 1), (2, 2), (2, 1), (3, 3), (3, 1)]}
    assert (world.pairs, world.states, world.events) == ({}, {}, [])


@pytest.mark.parametrize(
    ("preset", "changes"), [("accel", {}), ("accel-paper", {}), ("accel", {"learner": create_small_learner("td3")})]
)
def test_a_level_buffer_stays_within_capacity_and_edits_its_levels(preset, changes, tmp_path):
    poet.run(preset, tmp_path, iterations=12, set=RECIPES[preset][1] | changes, quiet=True)
    world = poet.load_run(tmp_path)
    assert (len(world.pairs), list(world.agents)) == (7, [0])
    assert world.admitted_count > 6
    assert any(pair.parent is not None for pair in world.pairs.values())


def test_robust_plr_learns_only_from_replayed_levels(tmp_path):
    for train_on_new, updates in ((False, 0), (True, 3)):
        settings = {**RECIPES["plr"][1], "stages.curate.replay": 0, "stages.curate.train_on_new": train_on_new}
        poet.run("plr", tmp_path / str(updates), iterations=3, set=settings, quiet=True)
        assert poet.load_run(tmp_path / str(updates)).agents[0].state.updates == updates


@pytest.mark.parametrize("immigrants", [0, 4])
def test_immigrants_add_levels_outside_the_easy_region(immigrants, tmp_path):
    settings = {**RECIPES["accel"][1], "stages.curate": {"replay": 1, "edits": 0, "immigrants": immigrants}}
    poet.run("accel", tmp_path, iterations=6, set=settings, quiet=True)
    widest = max(max(pair.genome.terrain.values[1:3]) for pair in poet.load_run(tmp_path).get_active_pairs())
    assert (widest > 0.8) == bool(immigrants)


@pytest.mark.parametrize("train_on_new", [False, True])
def test_mutants_are_learned_from_only_with_train_on_new(train_on_new, tmp_path):
    def get_weights_after_replay(terrain_edits):
        settings = {**RECIPES["accel"][1], "genome.horizon": 400, "genome.terrain.edits": terrain_edits}
        settings |= {"stages.curate": {"capacity": 4, "replay": 1, "train_on_new": train_on_new}}
        run_directory = tmp_path / str(terrain_edits)
        poet.run("accel", run_directory, iterations=2, set=settings, quiet=True)
        return poet.load_run(run_directory).agents[0].policy.weights

    assert np.array_equal(get_weights_after_replay(1), get_weights_after_replay(100)) != train_on_new


def test_edge_widens_at_threshold_up_to_max_size(tmp_path):
    for threshold, sizes in ((300, [6.0, 2.0]), (-999, [10.0, 5.0])):
        settings = {"genome.terrain.mutable": ["roughness", "stump"], **RECIPES["adr"][1]}
        settings["stages.widen"] = {"threshold": threshold, "episodes": 1, "stride": 10}
        poet.run("adr", tmp_path / str(threshold), iterations=4, set=settings, quiet=True)
        rough, stumps = (
            pair.genome.terrain for pair in poet.load_run(tmp_path / str(threshold)).get_active_pairs()[1:]
        )
        assert [rough.roughness, stumps.stump[0]] == sizes
        assert (rough.stump, stumps.roughness, stumps.seed) == (None, 0, None)


def test_fresh_courses_are_half_of_the_training_episodes():
    config = poet.load_config(
        "poet", {**RECIPES["poet"][1], "learner.shaping.normalise": False, "stages.train.fresh_courses": True}
    )
    world = poet.World(config, iteration=1)
    run_job(config.stages["populate"](world, poet.Key(0)))
    requests = next(config.stages["train"](world, poet.Key(0)))
    assert [[genome.terrain.seed for genome in request.genomes] for request in requests] == [[0, None], [None, 0]]


def test_a_child_with_a_mutated_loss_trains_with_it(tmp_path):
    settings = {"genome.evolve": ["objective"], "stages.transfer": "off", "stages.retire.capacity": 10}
    poet.run("poet-loss", tmp_path, iterations=2, set=RECIPES["poet-loss"][1] | settings, quiet=True)
    world = poet.load_run(tmp_path)
    parent, child, agent = world.pairs[0], world.pairs[1], world.agents[1]
    assert child.genome.objective != parent.genome.objective
    assert agent.state.adam.count > 0
    own, other = (
        run_job(agent.learner.step(agent.state, [pair.genome], poet.Key(0))).learned for pair in (child, parent)
    )
    assert not np.array_equal(own, other)


def test_a_saved_loss_trains_a_new_agent_on_a_new_task(tmp_path):
    poet.run("epg", tmp_path / "meta", iterations=1, set=RECIPES["epg"][1], quiet=True)
    saved = poet.genome(tmp_path / "meta", tmp_path / "loss.yaml")
    assert saved.objective.weights is not None

    def train_agent(name, changes):
        learner = poet.load_config("epg").learner
        settings = {"genome": str(tmp_path / "loss.yaml"), "genome.mass": 3, "learner": learner, **changes}
        poet.run("train", tmp_path / name, iterations=1, set=settings, quiet=True)
        return poet.load_run(tmp_path / name)

    world = train_agent("saved", {})
    assert (world.pairs[0].genome.mass, world.pairs[0].genome.objective) == (3, saved.objective)
    weights = world.agents[0].policy.weights
    assert np.array_equal(weights, train_agent("repeat", {}).agents[0].policy.weights)
    unevolved = train_agent("unevolved", {"genome.objective.weights": None})
    assert not np.array_equal(weights, unevolved.agents[0].policy.weights)


@pytest.mark.parametrize("parent_only", [True, False])
def test_without_transfer_children_keep_their_parents_agents(parent_only, tmp_path):
    """The founders have different policies, so without `parent_only` the best one is every child's donor."""
    settings = {**RECIPES["poet-no-transfer"][1], "stages.populate.pairs": 4, "stages.retire.capacity": 20}
    settings |= {"stages.propose.selection": {"name": "oldest", "count": None}, "stages.propose.children": 12}
    settings |= {"stages.admit.count": 6, "stages.admit.success_episodes": 0, "stages.admit.shortlist": None}
    if not parent_only:
        settings["stages.admit.parent_only"] = False
    settings["stages.train.selection.count"] = None
    poet.run("poet-no-transfer", tmp_path, iterations=1, set=settings, quiet=True)
    world = poet.load_run(tmp_path)
    children = world.get_active_pairs()[4:]
    assert len({child.parent for child in children}) > 1
    has_parent_policy = [
        np.array_equal(world.get_policy(child).weights, world.agents[child.parent].policy.weights) for child in children
    ]
    assert all(has_parent_policy) == parent_only
    assert "transfer" not in poet.load_config("poet-no-transfer").stages
