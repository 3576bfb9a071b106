import json

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import poet
from environments.walker.suite import COURSES
from environments.walker.task import CELL, GROUND_LEVEL
from environments.walker.terrains.accel import Level
from environments.walker.terrains.cppn import MAX_RELIEF, MIN_RELIEF


@pytest.mark.parametrize(
    ("course", "gymnasium_id"), [("basic", "BipedalWalker-v3"), ("hardcore", "BipedalWalkerHardcore-v3")]
)
def test_seed_reproduces_gymnasium_course_and_initial_force(course, gymnasium_id):
    for seed in range(60):
        reference_env, env = gymnasium.make(gymnasium_id).unwrapped, COURSES[course].make_env()
        assert_allclose(env.reset(seed=seed)[0], reference_env.reset(seed=seed)[0], atol=1e-5)
        assert_allclose(env.course.vertices.T, [reference_env.terrain_x, reference_env.terrain_y], atol=1e-5)
        corners = [np.array(body.fixtures[0].shape.vertices) for body in reference_env.terrain]
        boxes = sorted([*points.min(0), *points.max(0)] for points in corners if len(points) == 4)
        assert_allclose(env.course.boxes, np.reshape(boxes, (-1, 4)), atol=1e-5)


def test_gap_width_matches_gene():
    boxes = poet.Obstacles(gap=(2.5, 2.5)).get_course().boxes
    assert_allclose(boxes[1::2, 0] - boxes[0::2, 2], 2.5 * CELL, atol=1e-4)
    assert_allclose(boxes[:, 3] - boxes[:, 1], 4 * CELL, atol=1e-4)


@pytest.mark.parametrize(("rules", "spacings"), [("poet", range(6, 11)), ("accel", range(10, 19))])
def test_stumps_are_spaced_as_in_each_paper(rules, spacings):
    lefts = [poet.Obstacles(stump=(2, 2), rules=rules, seed=seed).get_course().boxes[:, 0] for seed in range(40)]
    assert set(np.concatenate([np.diff(left) / CELL for left in lefts]).round().astype(int)) == set(spacings)


def test_held_out_stairs_have_at_most_four_steps_a_flight():
    lengths = set()
    for seed in range(30):
        boxes = COURSES["stairs"].terrain.get_course(seed).boxes
        lengths |= set(np.diff([-1, *np.flatnonzero(boxes[1:, 0] - boxes[:-1, 2] > 0.1), len(boxes) - 1]))
    assert lengths == {1, 2, 3, 4}


def test_boxes_too_thin_for_box2d_are_dropped():
    genome = poet.WalkerGenome(terrain={"stump": (0, 1e-6), "stair": (0, 0)})
    assert len(genome.terrain.get_course().boxes) == 0
    assert genome.make_env().reset(seed=0)[0].shape == (24,)


def test_mutation_uses_published_step_sizes():
    rng = np.random.default_rng(0)
    terrain = poet.Obstacles().mutate(rng)
    assert (terrain.gap, terrain.stump, terrain.stair) == ((0, 0.8), (0, 0.4), None)
    for _ in range(300):
        parent, terrain = terrain, terrain.mutate(rng)
        assert abs(terrain.roughness - parent.roughness) < 0.61
        for gene, step in (("gap", 0.4), ("stump", 0.2)):
            moves = np.abs(np.subtract(getattr(terrain, gene), getattr(parent, gene))).round(6)
            assert set(moves) in ({step}, {0, step})
            assert getattr(terrain, gene)[1] >= 2 * step


def test_difficulty_level_counts_only_built_obstacles():
    assert poet.Obstacles(stump=(0, 2.4), gap=(0, 6)).difficulty().level == 0
    assert poet.Obstacles(stump=(2.4, 2.4)).difficulty().level == 1
    assert poet.Obstacles(stump=(2.4, 2.4), gap=(6, 6), roughness=4.5).difficulty().level == 3


def test_excess_in_one_feature_counts_for_less_than_progress_in_another():
    def get_difficulty(**genes):
        return poet.Obstacles(**genes).difficulty().measure

    assert get_difficulty(roughness=4.5) < get_difficulty(roughness=9) < get_difficulty(roughness=4.5, stump=(0.6, 0.6))


def test_cppns_grow_and_keep_their_relief_in_bounds():
    def build_lineage():
        rng, terrains = np.random.default_rng(1), [poet.Cppn(add_node=0.3)]
        for _ in range(60):
            terrains.append(terrains[-1].mutate(rng))
        return terrains

    terrains = build_lineage()
    assert terrains == build_lineage()
    assert max(len(terrain.nodes) for terrain in terrains) > 4
    for terrain in terrains:
        assert MIN_RELIEF - 1e-6 <= np.ptp(terrain.compute_profile()) <= MAX_RELIEF + 1e-6
        heights = terrain.get_course().vertices[:, 1] - GROUND_LEVEL
        treads = np.append(False, np.diff(heights) == 0)
        assert_allclose(heights[~treads], terrain.compute_profile()[~treads], atol=1e-4)


def test_cppn_builds_and_mutates_obstacles():
    terrain = poet.Cppn(obstacles={"stump": (1, 1)}).mutate(np.random.default_rng(0))
    assert len(terrain.get_course().boxes) > 5
    assert terrain.obstacles.gap == (0, 0.8)


def test_a_cppn_with_a_loop_is_refused():
    links = [{"source": 1, "target": 0, "weight": 1}, {"source": 0, "target": 1, "weight": 1}]
    with pytest.raises(ValueError, match="loop"):
        poet.Cppn(nodes=[{"id": 0}, {"id": 1}], links=links)


@pytest.mark.parametrize(("source", "target", "undefined_id"), [(7, 0, 7), (-1, 7, 7), (0, -1, -1)])
def test_cppn_link_to_undefined_node_is_refused(source, target, undefined_id):
    with pytest.raises(ValueError, match=rf"links\[0\] references undefined node id {undefined_id}"):
        poet.Cppn(links=[{"source": source, "target": target, "weight": 1}])


def test_accel_level_disables_obstacles_below_minimum_size():
    genes = Level(values=(1, 0.7, 0.1, 3, 1, 0.1, 0.1, 4.6)).to_obstacles()
    assert (genes.gap, genes.stump, genes.stair, genes.stair_count) == (None, (1, 3), None, 5)


@pytest.mark.parametrize("preset", ["poet", "poet-full", "enhanced-poet", "accel", "epg"])
def test_genomes_round_trip_through_files(preset, tmp_path):
    genome = poet.genome(poet.load_config(preset).genome, tmp_path / "genome.yaml", mutate=12, seed=3)
    assert poet.genome(tmp_path / "genome.yaml") == genome
    for suffix, start in ((".svg", b"<svg"), (".png", b"\x89PNG")):
        assert poet.save_genome(genome, tmp_path / f"picture{suffix}").read_bytes().startswith(start)


def test_uber_environment_files_are_read(tmp_path):
    genes = {
        "name": "r",
        "ground_roughness": 1.2,
        "pit_gap": [0, 0.8],
        "stump_width": [1, 2],
        "stump_height": [0.2, 0.6],
    }
    empty = {"stump_float": [0, 1], "stair_height": [], "stair_width": [], "stair_steps": []}
    (tmp_path / "env.json").write_text(json.dumps({"config": genes | empty, "seed": 7}))
    expected = poet.Obstacles(roughness=1.2, gap=(0, 0.8), stump=(0.2, 0.6), seed=7)
    assert_array_equal(poet.genome(tmp_path / "env.json").terrain.get_course().vertices, expected.get_course().vertices)
