"""Recipes on genomes other than the walker: the maze, and a user's genome with the optional methods."""

import numpy as np
import pytest
from small_recipes import RECIPES
from support import run_job

import poet
from environments.genome_protocols import GeneRange
from environments.point.genome import PointGenome
from poet.commands.preflight import check_runnable
from poet.loop import iterate

KEY = poet.Key(0)


def load_recipe(name, genome, changes=()):
    preset, settings = RECIPES[name]
    return poet.load_config(preset, {"genome": genome} | settings | dict(changes))


def run_iterations(config, iteration_count):
    check_runnable(config)
    world = poet.World(config)
    for _ in range(iteration_count):
        world = run_job(iterate(world), config.engine_name)
    return world


@pytest.mark.parametrize("network", ["mlp", "recurrent"])
@pytest.mark.parametrize("name", ["poet", "poet-es", "enhanced-poet", "dr", "plr", "accel", "accel-paper", "train"])
def test_preset_trains_on_a_maze(name, network):
    config = load_recipe(name, "maze", {"learner.network": {"name": network, "hidden": [4]}})
    world = run_iterations(config, 5)
    assert {pair.genome.name for pair in world.pairs.values()} == {"maze"}
    assert (len({pair.genome for pair in world.pairs.values()}) > 1) == (name not in ("dr", "train"))
    initial_weights = config.learner.create_policy(
        config.genome.layout(), poet.Key(config.seed).child(1, "populate").child("agent", 0).child("weights")
    ).weights
    assert not np.array_equal(world.get_policy(world.pairs[0]).weights, initial_weights)
    assert 0 <= world.pairs[0].success_rate <= 1


@pytest.mark.parametrize(("generator", "has_walls"), [("easy", False), ("full", True)])
def test_maze_generators_use_the_genome_methods(generator, has_walls):
    levels = run_iterations(load_recipe("plr", "maze", {"stages.curate.generator": generator}), 1).get_active_pairs()
    assert [pair.genome.genes()["walls"] > 0 for pair in levels[1:]] == [has_walls] * 4


@pytest.mark.parametrize(
    ("domain_default", "setting", "expected"),
    [(True, None, True), (False, None, False), (True, False, False), (False, True, True)],
)
def test_scores_sample_actions_by_setting_or_domain_default(domain_default, setting, expected, monkeypatch):
    monkeypatch.setattr(type(poet.MazeGenome().get_domain()), "scores_sampled_actions", domain_default)
    changes = {"stages.populate.pairs": 2, "stages.score.sample": setting, "stages.transfer.contest.sample": setting}
    config = load_recipe("poet", "maze", changes)
    world = run_iterations(config, 1)
    world.request_scores(world.get_active_pairs())
    for pair in world.get_active_pairs():
        world.update(pair, solved=None, mastered=None, trained=1)
    for label in ("score", "transfer"):
        assert {request.sample for request in next(config.stages[label](world, KEY))} == {expected}


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("adr", r"stages\.widen: .* get_gene_ranges\(\), .* which 'maze' lacks"),
        ("derl-paper", r"stages\.lifetime: .* compute_cost_of_work\(\), which 'maze' lacks"),
        ("poet-direct-path", r"stages\.curriculum: .* step_towards\(\), which 'maze' lacks"),
        ("pbt", r"stages\.exploit: fitness has an unknown feature 'progress'"),
    ],
)
def test_stage_names_the_methods_that_a_genome_lacks(name, expected_message):
    with pytest.raises(poet.UserError, match=expected_message):
        load_recipe(name, "maze")


def test_random_rewards_require_several_features():
    with pytest.raises(poet.UserError, match=r"stages\.populate: a random reward requires several reward features"):
        poet.load_config("train", {"genome": "maze", "stages.populate.variation": "reward"})


@pytest.mark.parametrize(
    ("preset", "settings", "expected_message"),
    [
        ("dr", {"genome": "flat"}, "generator 'full' requires genome.terrain.name 'level', got 'obstacles'"),
        ("adr", {"genome": "basic"}, "'widen' requires genome.terrain.name 'obstacles', got 'stock'"),
        ("poet-direct-path", {"stages.curriculum.target": "extreme"}, "target requires .* got 'extreme'"),
        ("poet-direct-path", {"stages.curriculum.target": "stmp"}, r"^--set stages\.curriculum\.target: .* 'stmp'"),
        ("poet-direct-path", {"stages.curriculum.target.gapp": 1}, r"target\.gapp: unknown key"),
        ("poet-direct-path", {"stages.curriculum.target.gap": [3, 1]}, r"target\.gap: .*swap"),
    ],
)
def test_unsupported_walker_terrain_is_refused(preset, settings, expected_message):
    with pytest.raises(poet.UserError, match=expected_message):
        poet.load_config(preset, settings)


@pytest.mark.parametrize(
    "target", ["stump", poet.genome("stump").terrain, {"stump": [2, 2], "rules": "accel", "seed": None}]
)
def test_direct_path_target_is_a_course_a_terrain_or_genes(target):
    config = poet.load_config("train", {"genome": "flat", "stages.path": {"name": "curriculum", "target": target}})
    assert config.stages["path"].target == poet.genome("stump").terrain.to_dict()


class ExtendedPoint(PointGenome):
    """Its mass is the only gene, and also its body."""

    name: str = "extended-point"

    def get_gene_ranges(self):
        return {"mass": GeneRange(step=1, max_size=2)}

    def build_edge_level(self, gene, size):
        return self.replace(**{gene: size})

    def sample_inner_level(self, sizes, rng):
        return self.replace(**{gene: rng.uniform(0.25, size) for gene, size in sizes})

    def get_target_genes(self):
        return {"mass": self.mass}

    def parse_target_genes(self, genes):
        return self.replace(**genes).get_target_genes()

    def step_towards(self, genes, probability, rng):
        return self.replace(mass=min(self.mass + 1, genes["mass"]))

    def sample_body(self, rng):
        return self.replace(mass=3)

    def compute_cost_of_work(self, feature_totals):
        return 10 * self.mass


@pytest.mark.parametrize(
    ("name", "changes", "expected_masses"),
    [
        ("adr", {"stages.widen.episodes": 1}, [1, 0.5, 1, 1.5, 2]),
        ("poet-direct-path", {"stages.curriculum.target": ExtendedPoint(mass=2.5)}, [1, 2, 2.5]),
    ],
)
def test_user_genome_follows_its_own_steps(name, changes, expected_masses):
    world = run_iterations(load_recipe(name, ExtendedPoint(), changes), 5)
    assert [pair.genome.mass for pair in world.pairs.values()] == expected_masses


def test_user_genome_has_bodies_and_lifetimes():
    world = run_iterations(load_recipe("derl-paper", ExtendedPoint(), {"stages.populate.variation": "body"}), 1)
    assert [world.get_pair_metrics(pair)["cost of work"] for pair in world.pairs.values()] == [10, 30, 30]
