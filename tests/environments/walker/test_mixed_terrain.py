"""The `mixed` terrain: its features, its mutation, passability, and agreement with Box2D."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import play_episodes

import poet
from environments.core.endings import FAILED, OUT_OF_TIME
from environments.walker.pool import WalkerPool
from environments.walker.rendering.scene import build_scenery
from environments.walker.task import CELL, CELLS, FINISH_X, GROUND_LEVEL
from environments.walker.terrains.course import Course, Terrain
from environments.walker.terrains.cppn import Cppn
from environments.walker.terrains.mixed import Mixed
from environments.walker.terrains.obstacles import Obstacles
from environments.walker.terrains.passability import is_passable

ALL_FEATURES = Mixed(
    roughness=1, relief=2, gap=(1, 2), stump=(0.5, 1), stair=(0.5, 1), stair_count=3, ceiling=(1, 2), slippery=(2, 3)
)


class ModifiedPad(Terrain):
    """Flat ground with one feature near the spawn point, where the engines have not yet diverged."""

    name: str = "modified-pad"
    friction_scale: float = 1.0
    clearance: float = 20.0

    def build(self, rng):
        course, bottom = Obstacles().build(rng), GROUND_LEVEL + self.clearance
        boxes = [(7.5, bottom, 9.5, bottom + 3)]
        return Course.build(*course.vertices.T.tolist(), boxes, friction_scales=np.full(199, self.friction_scale))


def play_fast_engine(genome, actions):
    pool, observations = WalkerPool(genome.layout(), 1), []
    pool.schedule_reset(0, genome, 0, None)
    pool.advance_lanes()
    for pool.actions[0] in actions:
        has_ended = pool.advance_lanes()
        observations.append(pool.outputs.observations[0].copy())
        if has_ended:
            break
    return np.array(observations)


def play_box2d(genome, policy, step_count):
    pytest.importorskip("Box2D")
    env, actions, observations = genome.make_reference_env(), [], []
    observation, _ = env.reset(seed=0)
    for _ in range(step_count):
        actions.append(policy(observation))
        observation, _, is_terminated, _, _ = env.step(actions[-1])
        observations.append(observation)
        if is_terminated:
            break
    return actions, np.array(observations)


@pytest.mark.parametrize("friction_scale", [0.3, 0.05])
def test_slippery_ground_matches_box2d(walker, friction_scale):
    genome = poet.WalkerGenome(terrain=ModifiedPad(friction_scale=friction_scale))
    actions, expected = play_box2d(genome, walker, 20)
    assert np.abs(play_fast_engine(genome, actions) - expected).max(1).mean() < 0.01
    assert np.abs(play_fast_engine(poet.WalkerGenome(), actions) - expected).max(1).mean() > 0.1


@pytest.mark.parametrize(("clearance", "expected_ending"), [(1.2, FAILED), (3, OUT_OF_TIME)])
def test_ceiling_stops_the_hull_as_in_box2d(walker, clearance, expected_ending):
    pytest.importorskip("Box2D")
    genome = poet.WalkerGenome(terrain=ModifiedPad(clearance=clearance), horizon=250)
    outcomes, expected = (play_episodes(genome, walker, 15, engine) for engine in ("cpu", "box2d"))
    assert np.median(outcomes.endings) == np.median(expected.endings) == expected_ending
    standard_error = np.sqrt((outcomes.returns.var() + expected.returns.var()) / 15)
    assert outcomes.returns.mean() == pytest.approx(expected.returns.mean(), abs=3 * standard_error)


def test_fused_loop_applies_slippery_ground(walker):
    plain, slippery = (poet.WalkerGenome(terrain=ModifiedPad(friction_scale=scale), horizon=150) for scale in (1, 0.02))
    assert play_episodes(slippery, walker, 4).returns.max() < play_episodes(plain, walker, 4).returns.min() - 5


def test_course_with_only_shared_genes_equals_that_of_obstacles():
    genes = {"roughness": 3, "gap": (1, 7), "stump": (0, 2), "stair": (1, 2), "stair_count": 3, "seed": 5}
    mixed, expected = Mixed(**genes).get_course(), Obstacles(**genes).get_course()
    assert_array_equal(mixed.vertices, expected.vertices)
    assert_array_equal(mixed.boxes, expected.boxes)


def test_features_have_the_sizes_of_their_genes():
    assert np.ptp(Mixed(relief=3).compute_profile()) == pytest.approx(3)
    assert np.ptp(Mixed(relief=3).get_course().vertices[:, 1]) == pytest.approx(3, abs=0.1)
    assert_allclose(Mixed(ceiling=(2, 2)).get_course().boxes[:, 1], GROUND_LEVEL + 4.5 * CELL, rtol=1e-6)
    course = Mixed(slippery=(3, 3)).get_course()
    assert set(course.friction_scales) == {0.25, 1}
    outlines = [outline for colour, outline in build_scenery(course) if colour == "slippery"]
    assert sum(np.ptp(outline[:, 0]) for outline in outlines) == pytest.approx(
        (course.friction_scales < 1).sum() * CELL
    )


def test_largest_valid_genes_build_courses():
    sizes = dict.fromkeys(("gap", "stump", "ceiling", "slippery"), (50, 50))
    for genes in ({"gap": (50, 50)}, {"stair": (10, 10), "stair_count": 9}, sizes):
        for seed in range(30):
            assert not is_passable(Mixed(roughness=50, relief=50, seed=seed, **genes).get_course()) or "stair" in genes


@pytest.mark.parametrize(
    ("gene", "passable_size", "impassable_size"), [("gap", 12, 20), ("stump", 7, 9), ("ceiling", 4, 5)]
)
def test_passability_depends_on_obstacle_size(gene, passable_size, impassable_size):
    assert is_passable(Mixed(**{gene: (passable_size,) * 2}).get_course())
    assert not is_passable(Mixed(**{gene: (impassable_size,) * 2}).get_course())


def test_passability_rejects_steep_hills_and_accepts_every_feature():
    assert not is_passable(Mixed(relief=20).get_course())
    assert all(is_passable(ALL_FEATURES.replace(seed=seed, stair_count=9).get_course()) for seed in range(20))


@pytest.mark.parametrize(("gene", "obstacles_limit"), [("gap", 10), ("stump", 5)])
def test_selection_grows_a_gene_past_the_limit_of_obstacles_and_stays_passable(gene, obstacles_limit):
    terrain, rng = Mixed(mutable=[gene]), np.random.default_rng(0)
    for _ in range(60):
        children = [terrain.mutate(rng) for _ in range(3)]
        terrain = max([terrain, *children], key=lambda child: (getattr(child, gene) or (0, 0))[1])
    low, high = getattr(terrain, gene)
    assert high > obstacles_limit
    assert low == pytest.approx(0.8 * high, abs=0.01)
    assert is_passable(terrain.get_course())


@pytest.mark.parametrize("gene", Mixed().mutable)
def test_difficulty_rises_with_each_gene(gene):
    terrains = [Mixed(**{gene: size if gene in Mixed.scalar_steps else (size, size)}) for size in (1, 2, 8)]
    assert 0 < terrains[0].difficulty().measure < terrains[1].difficulty().measure < terrains[2].difficulty().measure


@pytest.mark.parametrize(("width", "counted_depth"), [(1, CELL), (6, CELL), (7, 3)])
def test_narrow_notch_counts_as_one_cell_deep(width, counted_depth):
    class Notched(Mixed):
        def compute_profile(self):
            return np.where((np.arange(CELLS) >= 50) & (np.arange(CELLS) < 50 + width), -3.0, 0.0)

    assert Notched().difficulty().measure == pytest.approx(2 * counted_depth / FINISH_X / 0.5)


def compute_climbs_outside_stairs(course):
    """Return the total rise and drop of the ground before the finish, on the edges that touch no box."""
    xs, ys = course.vertices.T
    lefts, rights = course.boxes[:, 0] - 1e-3, course.boxes[:, 2] + 1e-3
    is_in_box = ((xs[:, None] > lefts) & (xs[:, None] < rights)).any(1)
    return np.abs(np.diff(ys))[~is_in_box[:-1] & (xs[1:] < FINISH_X + 1e-3)].sum()


@pytest.mark.parametrize("seed", range(4))
def test_difficulty_omits_the_relief_that_obstacles_replace(seed):
    stairs = {"stair": (1, 1), "stair_count": 4}
    mixed = Mixed(relief=6, seed=seed, **stairs)
    assert mixed.parameters()[1] == pytest.approx(compute_climbs_outside_stairs(mixed.get_course()) / FINISH_X / 0.5)
    cppn = Cppn(obstacles=Obstacles(**stairs), scale=20, seed=seed)
    assert cppn.difficulty().measure == pytest.approx(4 * compute_climbs_outside_stairs(cppn.get_course()) / FINISH_X)


def test_difficulty_omits_the_roughness_that_obstacles_replace():
    assert Mixed(roughness=6).parameters()[0] == 0.5
    # A flight of 4 steps sets 18 vertices, and 4 to 8 vertices of open ground follow it.
    assert 4 / 22 < (Mixed(roughness=12, stair=(1, 1), stair_count=4).parameters()[0]) ** 2 < 8 / 26


def test_difficulty_omits_the_relief_beyond_the_finish():
    class Wall(Mixed):
        def compute_profile(self):
            return np.where(np.arange(CELLS) * CELL > FINISH_X + CELL / 2, 9.0, 0.0)

    assert Wall().difficulty().measure == 0


def test_mutants_survive_serialisation_and_change_the_cppn():
    terrain, rng = ALL_FEATURES, np.random.default_rng(0)
    for _ in range(40):
        terrain = terrain.mutate(rng)
    assert terrain.links != ALL_FEATURES.links
    assert Terrain.model_validate(terrain.to_dict()) == terrain


@pytest.mark.parametrize("start", [Obstacles(), Mixed()], ids=lambda terrain: terrain.name)
@pytest.mark.parametrize("target", [ALL_FEATURES, Obstacles(gap=(1, 3), seed=2)], ids=lambda terrain: terrain.name)
def test_direct_path_reaches_either_kind_of_target(start, target):
    genome, rng = poet.WalkerGenome(terrain=start), np.random.default_rng(0)
    genes = genome.parse_target_genes(target.to_dict())
    for _ in range(50):
        genome = genome.step_towards(genes, 0.5, rng)
    assert genome.terrain == target


def test_only_operator_mutates_one_feature_and_removes_the_others():
    genome = poet.WalkerGenome(terrain=Mixed(roughness=2, relief=1, gap=(1, 2), stump=(1, 2)))
    kept, isolated = (genome.operators()[name](np.random.default_rng(0)).terrain for name in ("stump", "only stump"))
    assert isolated.stump == kept.stump != genome.terrain.stump
    assert (
        (isolated.roughness, isolated.relief, isolated.gap) == (0, 0, None) != (kept.roughness, kept.relief, kept.gap)
    )


@pytest.mark.parametrize("seed", range(4))
def test_stair_difficulty_counts_the_rises_of_the_course(seed):
    terrain = Mixed(stair=(2.4, 2.4), stair_count=3, seed=seed)
    lefts, _, rights, tops = terrain.get_course().boxes.T
    is_rise = np.isclose(lefts[1:], rights[:-1]) & (tops[1:] > tops[:-1] + 0.1) & (lefts[1:] < FINISH_X)
    assert terrain.difficulty().measure == pytest.approx((is_rise.sum() / 6) ** 0.5)
    with pytest.raises(ValueError, match="stair_count"):
        terrain.replace(stair_count=1)
