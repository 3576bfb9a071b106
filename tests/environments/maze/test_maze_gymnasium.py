"""The maze's single and vector Gymnasium environments."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

from environments.core.errors import UserError
from environments.maze.genome import MazeGenome
from environments.maze.suite import COURSES
from environments.point.genome import PointGenome

MAZE = "poet:poet/Maze-v0"
SMALL_MAZES = {"width": 3, "height": 2, "wall_count": 1, "horizon": 12}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("genome", [None, "maze-labyrinth", {"layout": ">..G"}])
def test_env_checker_accepts_environment(genome):
    check_env(gymnasium.make(MAZE, genome=genome, render_mode="rgb_array").unwrapped)


def test_policy_layout_matches_spaces():
    env, layout = MazeGenome().make_env(), MazeGenome().layout()
    assert (len(set(layout.observations)), len(layout.actions), layout.discrete) == (79, env.action_space.n, True)
    channels = dict(zip(layout.observations, MazeGenome(layout=["G.", ".^"]).make_env().reset()[0], strict=True))
    assert (channels["view 1 3 object"], channels["heading north"]) == (np.float32(0.8), 1)


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("max_episode_steps", [None, 7, -1])
def test_vector_env_matches_sync_vector_env(mode, max_episode_steps):
    options = {**SMALL_MAZES, "max_episode_steps": max_episode_steps, "render_mode": "rgb_array"}
    native = gymnasium.make_vec(MAZE, 4, autoreset_mode=mode, **options)
    reference = gymnasium.make_vec(MAZE, 4, "sync", {"autoreset_mode": mode}, **options)
    rng, ending_counts = np.random.default_rng(0), np.zeros(2)
    for seed in (3, [9, None, 9, 1]):
        assert data_equivalence(native.reset(seed=seed), reference.reset(seed=seed), exact=True)
        assert native.np_random_seed == reference.np_random_seed
        for step in range(100):
            actions = rng.choice([0, 1, 2, 2, 5], 4)
            results = native.step(actions)
            assert data_equivalence(results, reference.step(actions), exact=True)
            ending_counts += results[2].sum(), results[3].sum()
            mask = (results[2] | results[3]) & (mode == AutoresetMode.DISABLED) | (rng.random(4) < 0.02)
            if mask.any():
                expected = reference.reset(options={"reset_mask": mask})
                assert data_equivalence(native.reset(options={"reset_mask": mask}), expected, exact=True)
            if step == 50:
                native = pickle.loads(pickle.dumps(native))
    assert ending_counts.min() >= 10
    np.testing.assert_array_equal(native.render(), reference.render())


def test_each_episode_has_a_new_maze_unless_genome_is_set():
    env = gymnasium.make(MAZE).unwrapped
    genomes = []
    for seed in (0, None, None, 0):
        env.reset(seed=seed)
        genomes.append(env.genome)
    assert len(set(genomes)) == 3 and genomes[0] == genomes[3]
    env.reset(options={"genome": "maze-standard"})
    env = pickle.loads(pickle.dumps(env))
    env.reset()
    assert env.genome == COURSES["maze-standard"]
    env.reset(seed=0, options={"genome": None})
    assert env.genome == genomes[0]


def test_vector_env_takes_one_genome_per_environment():
    near_goal, far_goal = MazeGenome(layout=">G"), MazeGenome(layout=">..G", horizon=1)
    env = gymnasium.make_vec(MAZE, 2, genome=[near_goal, far_goal])
    env.reset()
    assert [flags.tolist() for flags in env.step([2, 2])[2:4]] == [[True, False], [False, True]]
    env.reset(options={"genome": near_goal, "reset_mask": np.array([False, True])})
    assert env.genomes == (near_goal, near_goal)
    env.reset(options={"genome": [far_goal, far_goal], "reset_mask": np.array([True, False])})
    env.reset()
    assert env.genomes == (far_goal, near_goal)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"genom": None}}, "Unknown reset option 'genom'. Did you mean 'genome'"),
        ({"options": {"genome": [None] * 3}}, r"num_envs \(2\) entries, got 3"),
        ({"options": {"genome": PointGenome()}}, "got a 'point' genome"),
        ({"options": {"genome": "maze-labirinth"}}, "Did you mean 'maze-labyrinth'"),
        ({"options": {"reset_mask": np.array([1, 1])}}, "dtype bool"),
        ({"options": {"reset_mask": np.array([True, False])}}, "first reset"),
        ({"seed": [1]}, r"num_envs \(2\) entries, got 1"),
    ],
)
def test_invalid_reset_arguments_raise(arguments, message):
    with pytest.raises((ValueError, UserError), match=message):
        gymnasium.make_vec(MAZE, 2).reset(**arguments)


def test_step_requires_running_episode_and_valid_action():
    vector_env = gymnasium.make_vec(MAZE, 1, genome={"layout": ">G"}, autoreset_mode=AutoresetMode.DISABLED)
    for env, batch_shape in ((gymnasium.make(MAZE, genome={"layout": ">G"}).unwrapped, ()), (vector_env, (1,))):
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(np.full(batch_shape, 2))
        env.reset()
        for action in (np.full(batch_shape, 7), np.full(batch_shape, 1.5), [2, 2]):
            with pytest.raises(ValueError, match="action"):
                env.step(action)
        assert env.step(np.full(batch_shape, 2))[1] == pytest.approx(1 - 0.9 / 250)
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(np.full(batch_shape, 2))


@pytest.mark.parametrize("env_id", [MAZE, "poet:poet/Walker-v0"])
def test_human_render_mode_opens_a_window(env_id, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    with pytest.warns(UserWarning, match="HumanRendering"):
        env = gymnasium.make(env_id, render_mode="human")
    with env:
        env.reset(seed=0)
        env.step(env.action_space.sample())
        assert env.window.get_size() == env.unwrapped.render().shape[1::-1]


def test_genome_env_samples_with_its_own_settings():
    env = MazeGenome(layout=[">..", "..G"], horizon=9, wall_count=1).make_env()
    env.reset(seed=0, options={"genome": None})
    assert (env.genome.size, env.genome.horizon, env.genome.genes()["walls"]) == ((3, 2), 9, 1)
    with pytest.raises(UserError, match="Did you mean 'maze-standard'"):
        env.reset(options={"genome": "maze-standart"})
