"""Courses with a maze for each seed, and the suites and protocols that use them."""

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from support import create_policy

import poet
from environments.maze.genome import MazeGenome
from environments.maze.layouts import find_goal, find_start
from environments.maze.rendering import draw_picture
from environments.maze.suite import COURSES, SUITES

FAMILY_NAMES = [name for name, genome in COURSES.items() if genome.family]


def get_walls(genome):
    return np.array([list(row) for row in genome.layout_text.split()]) == "#"


@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_each_seed_gives_a_valid_solvable_maze(name):
    course = COURSES[name]
    mazes = [course.get_instance(seed) for seed in range(12)]
    assert len(set(mazes)) > 4
    for maze in mazes:
        assert maze == MazeGenome(**maze.to_dict()) and maze.family is None
        assert maze.size == (course.family.side,) * 2 and maze.horizon == course.horizon
        assert maze.compute_shortest_path() >= course.family.min_path


def test_dcd_suite_has_the_published_step_limits():
    assert sorted(COURSES[name].horizon for name in SUITES["maze-dcd"]) == [250, *[450] * 8, 484, 882, 882]


@pytest.mark.parametrize(("name", "count"), [("maze-small-corridor", 10), ("maze-large-corridor", 16)])
def test_corridor_goal_is_in_any_dead_end(name, count):
    assert len({find_goal(COURSES[name].get_instance(seed).layout_text) for seed in range(200)}) == count


@pytest.mark.parametrize("seed", range(5))
def test_families_have_their_published_structure(seed):
    perfect = COURSES["maze-perfect-medium"].get_instance(seed)
    is_free = ~get_walls(perfect)
    assert ndimage.label(is_free)[1] == 1 and is_free.sum() == 100 + 99  # A spanning tree of 10 x 10 cells.
    assert {*find_start(perfect.layout_text)[:2], *find_goal(perfect.layout_text)} <= {0, 18}
    assert get_walls(COURSES["maze-four-rooms"].get_instance(seed)).sum() == 2 * 17 - 1 - 4
    walls = get_walls(COURSES["maze-crossing"].get_instance(seed))
    assert sum((walls.sum(axis) == 8).sum() for axis in range(2)) == 5


def test_gymnasium_plays_and_draws_the_maze_of_the_seed():
    course, options = COURSES["maze-crossing"], {"genome": "maze-crossing", "render_mode": "rgb_array"}
    env, envs = gymnasium.make("poet/Maze-v0", **options), gymnasium.make_vec("poet/Maze-v0", 2, **options)
    assert_array_equal(env.reset(seed=4)[0], envs.reset(seed=3)[0][1])
    for frame in (env.render(), envs.render()[1], course.get_domain().get_renderer(course).draw_picture(course, 4)):
        assert_array_equal(frame, draw_picture(course.get_instance(4)))
    assert len({env.reset()[0].tobytes() for _ in range(20)}) > 1


def test_impossible_family_is_refused():
    with pytest.raises(ValueError, match="must be odd"):
        MazeGenome(family={"kind": "perfect", "side": 12})


def test_worst_case_scores_the_levels_that_the_agent_fails():
    def move_forward(observations):
        return np.full(len(observations), 2)

    def evaluate(worst_case):
        course = MazeGenome(family={"side": 5, "worst_case": worst_case}, wall_count=0, horizon=5)
        return poet.evaluate(move_forward, course, episodes=200, threads=1)["solved_rate"]

    solved_rate = evaluate(None)
    assert 0.02 < solved_rate < 0.3
    assert evaluate({"levels": 200, "fraction": 1, "episodes": 1}) == solved_rate
    assert evaluate({"levels": 200, "fraction": 0.7, "episodes": 1}) == 0


def test_worst_case_score_is_not_that_of_the_ranking_episodes():
    family = {"side": 5, "worst_case": {"levels": 400, "fraction": 0.1, "episodes": 1}}
    course = MazeGenome(family=family, wall_count=0, horizon=100)
    policy = create_policy(course, {"name": "gated", "hidden": [4], "state_size": 2})
    assert poet.evaluate(policy, course, episodes=200, threads=1)["solved_rate"] > 0.05  # Each failed when ranked.


@pytest.mark.parametrize("kind", ["winding", "lines"])
def test_hill_climbed_mazes_reach_their_minimum_path_or_are_refused(kind):
    genome = poet.MazeGenome(family={"kind": kind, "side": 8, "min_path": 25}, wall_count=20)
    assert min(genome.get_instance(seed).compute_shortest_path() for seed in range(3)) >= 25
    with pytest.raises(poet.UserError, match=r"family.min_path \(30\)"):
        poet.MazeGenome(family={"kind": kind, "side": 5, "min_path": 30}, wall_count=5).get_instance(0)
