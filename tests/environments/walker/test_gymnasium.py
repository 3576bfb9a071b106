import copy
import functools
import os
import pickle
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers
from numpy.testing import assert_allclose, assert_array_equal
from support import POINT, TINY, play_episodes, run_command

import poet
from environments.core.endings import OUT_OF_TIME, STALLED
from environments.walker.suite import COURSES

HARDCORE = "poet:poet/BipedalWalkerHardcore-v0"
BASIC, WALKER = "poet:poet/BipedalWalker-v0", "poet:poet/Walker-v0"
ENGINES = ("cpu", "box2d")
TWO_LIMBS = poet.WalkerGenome(body={"limbs": [{"id": "leg", "paired": True}]})
THIGH, SHIN = poet.Body().limbs
THIGH_SENSORS = poet.WalkerGenome(
    body={"limbs": [THIGH.replace(senses_ground=True), SHIN.replace(senses_ground=False)]}
)
MIXED_GENOMES = [
    "hardcore",
    poet.WalkerGenome(terrain={"roughness": 3, "seed": 4}, horizon=7),
    poet.WalkerGenome(body={"limbs": [THIGH, SHIN.replace(length=0.7, speed=4)]}),
]


def sample_actions(*shape):
    return np.random.default_rng(0).uniform(-1, 1, (*shape, 4)).astype(np.float32)


def assert_identical(actual, expected):
    assert data_equivalence(actual, expected, exact=True), (actual, expected)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["BipedalWalker-v0", "BipedalWalkerHardcore-v0", "Walker-v0"])
def test_env_passes_gymnasium_checker(name, engine):
    check_env(gymnasium.make(f"poet:poet/{name}", engine=engine).unwrapped)


def test_id_works_without_importing_poet():
    run_command("-c", f"import gymnasium; gymnasium.make('{HARDCORE}').reset()", prefix=[sys.executable])


def test_make_accepts_a_genome():
    assert gymnasium.make(WALKER, genome=TWO_LIMBS).action_space.shape == (2,)
    assert gymnasium.make_vec(WALKER, 3, genome=TWO_LIMBS).reset()[0].shape == (3, 20)


@pytest.mark.parametrize("engine", ENGINES)
def test_episode_does_not_depend_on_earlier_episodes(walker, engine):
    env = gymnasium.make(HARDCORE, engine=engine)

    def collect_rewards():
        observation, rewards = env.reset(seed=1)[0], []
        for _ in range(200):
            observation, reward, *_ = env.step(walker(observation))
            rewards.append(reward)
        return rewards

    assert collect_rewards() == collect_rewards()


def test_seeds_give_gymnasium_initial_states_across_resets():
    actual_envs, expected_envs = gymnasium.make_vec(HARDCORE, 3), gymnasium.make_vec("BipedalWalkerHardcore-v3", 3)
    assert type(actual_envs).__name__ == "WalkerVectorEnv"
    for seed in (5, [9, 2, 9], None):
        assert_allclose(actual_envs.reset(seed=seed)[0], expected_envs.reset(seed=seed)[0], atol=1e-4)
        assert_allclose(
            actual_envs._pool.get_course(1).vertices[:, 1], expected_envs.envs[1].unwrapped.terrain_y, atol=1e-5
        )


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        (HARDCORE, {"max_episode_steps": 3}),
        (HARDCORE, {}),
        (BASIC, {"horizon": 10}),
        (BASIC, {"max_episode_steps": -1}),
        (WALKER, {"horizon": 10, "max_episode_steps": 20}),
        (WALKER, {"horizon": 10, "max_episode_steps": -1}),
    ],
)
def test_native_vector_env_equals_sync_vector_env(mode, env_id, arguments):
    native = gymnasium.make_vec(env_id, 3, autoreset_mode=mode, **arguments)
    sync = gymnasium.make_vec(env_id, 3, "sync", {"autoreset_mode": mode}, **arguments)
    assert_identical(native.reset(seed=5), sync.reset(seed=5))
    assert native.np_random_seed == sync.np_random_seed == (5, 6, 7)
    ended_count = 0
    for actions in sample_actions(150, 3):
        result = native.step(actions)
        assert_identical(result, sync.step(actions))
        mask = result[2] | result[3]
        ended_count += mask.sum()
        if mode == AutoresetMode.DISABLED and mask.any():
            assert_identical(*(envs.reset(options={"reset_mask": mask}) for envs in (native, sync)))
    assert ended_count


def test_fall_at_the_time_limit_terminates_and_truncates():
    env = gymnasium.make(BASIC)
    env.reset(seed=0)
    fall_step = next(step for step in range(1, 500) if env.step(np.zeros(4, np.float32))[2])
    envs = gymnasium.make_vec(BASIC, 1, max_episode_steps=fall_step)
    envs.reset(seed=0)
    *_, last_result = (envs.step(np.zeros((1, 4))) for _ in range(fall_step))
    assert last_result[2].all() and last_result[3].all()


@pytest.mark.parametrize(("limit", "expected_truncated"), [(None, True), (-1, False)])
def test_vector_time_limit_defaults_to_that_of_the_id(limit, expected_truncated):
    genome = poet.WalkerGenome(horizon=5000)
    envs = gymnasium.make_vec(BASIC, 1, genome=genome, max_episode_steps=limit)
    envs.reset(seed=0)
    envs._pool.world.walkers["steps"] = 1599
    assert envs.step(np.zeros((1, 4)))[3].item() == expected_truncated


def test_engines_agree_on_step_results():
    fast, reference = (gymnasium.make(WALKER, engine=engine, horizon=5).unwrapped for engine in ENGINES)
    assert type(fast) is not type(reference)
    assert_allclose(fast.reset(seed=0)[0], reference.reset(seed=0)[0], atol=1e-4)
    for action in sample_actions(5):
        (*results, info), (*expected_results, expected_info) = fast.step(action), reference.step(action)
        for result, expected in zip(results, expected_results, strict=True):
            assert type(result) is type(expected)
            assert_allclose(result, expected, atol=2e-3)
        assert_allclose(info["features"], expected_info["features"], atol=2e-3)
        assert_allclose(fast.get_poses(), reference.get_poses(), atol=2e-3)
        assert info["ending"] == expected_info["ending"]
    assert info["ending"] == OUT_OF_TIME


@pytest.mark.parametrize("engine", ENGINES)
def test_stall_timeout_truncates(engine):
    env = gymnasium.make(WALKER, engine=engine).unwrapped
    env.stall_timeout_steps = 3
    env.reset(seed=0)
    results = [env.step(np.zeros(4)) for _ in range(3)]
    assert [result[3] for result in results] == [False, False, True]
    assert results[-1][4]["ending"] == STALLED


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))], ids=["copy", "pickle"])
@pytest.mark.parametrize("kind", [*ENGINES, "vector"])
def test_clone_continues_identically_mid_episode(kind, clone):
    if kind == "vector":
        env, actions = gymnasium.make_vec(WALKER, 3, genome=MIXED_GENOMES), sample_actions(120, 3)
    else:
        env, actions = gymnasium.make(HARDCORE, engine=kind), sample_actions(60)
    env = clone(env)
    env.reset(seed=3)
    for action in actions[:25]:
        env.step(action)
    duplicate = clone(clone(env))
    for action in actions[25:]:
        assert_identical(duplicate.step(action), env.step(action))
    assert_identical(*(instance.reset(options={"genome": "stairs"}) for instance in (duplicate, env)))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("action", [[0, np.nan, 0, 0], [0, 0, 0], np.zeros((1, 4)), 0.5, None])
def test_invalid_action_raises_and_leaves_the_episode_intact(engine, action):
    env, expected_env = (gymnasium.make(WALKER, engine=engine).unwrapped for _ in range(2))
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(np.zeros(4))
    env.reset(seed=0), expected_env.reset(seed=0)
    with pytest.raises(ValueError, match="action must have shape"):
        env.step(action)
    assert_identical(env.step(np.ones(4)), expected_env.step(np.ones(4)))


@pytest.mark.parametrize("engine", ENGINES)
def test_single_reset_takes_a_genome(engine):
    env = gymnasium.make(WALKER, engine=engine)
    env.reset()
    with pytest.raises(ValueError, match="Unknown reset option 'reset_mask'"):
        env.reset(options={"reset_mask": np.array([True])})
    with pytest.raises(ValueError, match="genome has 20 observations and 2 actions"):
        env.reset(options={"genome": TWO_LIMBS})
    for genome in MIXED_GENOMES:
        expected_env = gymnasium.make(WALKER, engine=engine, genome=genome)
        assert_identical(env.reset(seed=1, options={"genome": genome}), expected_env.reset(seed=1))
        for action in sample_actions(10):
            assert_identical(env.step(action), expected_env.step(action))
        assert_identical(env.reset(), expected_env.reset())


def test_each_environment_runs_its_own_genome(tmp_path):
    poet.save_genome(COURSES["stump"].replace(horizon=9), tmp_path / "genome.yaml")
    genomes = [*MIXED_GENOMES, tmp_path / "genome.yaml", "flat", "flat"]
    native = gymnasium.make_vec(WALKER, 6, genome=genomes, render_mode="rgb_array")
    sync = SyncVectorEnv(
        [functools.partial(gymnasium.make, WALKER, genome=genome, render_mode="rgb_array") for genome in genomes]
    )
    assert_identical(native.reset(seed=0), sync.reset(seed=0))
    rng = np.random.default_rng(0)
    for step, actions in enumerate(sample_actions(200, 6)):
        assert_identical(native.step(actions), sync.step(actions))
        if step % 11 == 0:
            mask, replacements = rng.random(6) < 0.5, [genomes[index] for index in rng.integers(6, size=6)]
            observations, _ = native.reset(options={"reset_mask": mask, "genome": replacements})
            for index in np.flatnonzero(mask):
                expected, _ = sync.reset(options={"reset_mask": np.arange(6) == index, "genome": replacements[index]})
                assert_array_equal(observations[index], expected[index])
    assert native.genomes == sync.get_attr("genome")
    assert_identical(native.render(), sync.render())
    assert_identical(*(envs.reset(options={"genome": "stairs"}) for envs in (native, sync)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"mask": np.array([True, False])}}, "Unknown reset option 'mask'"),
        ({"options": {"reset_mask": [0, 1]}}, "dtype bool"),
        ({"options": {"genome": ["stairs"]}}, r"num_envs \(2\) entries, got 1"),
        ({"options": {"genome": ["stairs", TWO_LIMBS]}}, r"genome\[1\] has 20 observations and 2 actions"),
        ({"options": {"genome": THIGH_SENSORS}}, "contact sensors"),
        ({"options": {"genome": ["stairs", "stiars"]}}, "Did you mean 'stairs'"),
        ({"options": {"genome": ["stairs", None]}}, "got NoneType"),
        ({"options": {"genome": POINT}}, "require a walker genome"),
        ({"options": {"genome": "stairs"}, "seed": [1, -1]}, "Seed must be"),
    ],
)
def test_invalid_vector_reset_raises_and_changes_nothing(arguments, message):
    envs, expected_envs = (gymnasium.make_vec(WALKER, 2) for _ in range(2))
    envs.reset(seed=0), expected_envs.reset(seed=0)
    with pytest.raises((ValueError, poet.UserError, gymnasium.error.Error), match=message):
        envs.reset(**{"seed": 7, **arguments})
    assert_identical(envs.step(np.ones((2, 4))), expected_envs.step(np.ones((2, 4))))
    assert_identical(envs.reset(), expected_envs.reset())
    assert envs.genomes == expected_envs.genomes


def test_make_vec_rejects_genomes_with_different_spaces():
    with pytest.raises(ValueError, match=r"genome\[1\] has 20 observations"):
        gymnasium.make_vec(WALKER, 2, genome=["flat", TWO_LIMBS])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_box2d_memory_is_constant_over_resets():
    program = f"""
import gymnasium
for _ in range(3):
    for _ in range(100):
        gymnasium.make("{HARDCORE}", engine="box2d").reset()
    print(open("/proc/self/statm").read().split()[1])
"""
    _, early_pages, late_pages = map(int, run_command("-c", program, prefix=[sys.executable]).stdout.split())
    assert (late_pages - early_pages) * os.sysconf("SC_PAGE_SIZE") < 100 * 3000


def test_only_the_box2d_engine_requires_box2d(tmp_path):
    program = f"""
import sys
sys.modules["Box2D"] = None
import gymnasium, pytest, poet
env = gymnasium.make("{HARDCORE}", render_mode="rgb_array")
env.reset(), env.step(env.action_space.sample()), env.render()
poet.check("poet")
poet.run("{TINY}", "cpu-run", iterations=1, quiet=True)
poet.gallery("cpu-run")
for request_box2d in (
    lambda: gymnasium.make("{HARDCORE}", engine="box2d"),
    lambda: poet.run("{TINY}", "box2d-run", engine="box2d"),
    lambda: poet.evaluate("champion", engine="box2d"),
):
    with pytest.raises(poet.UserError, match=r"\\AEngine 'box2d'.*pip install --no-build-isolation box2d-py\\Z"):
        request_box2d()
"""
    run_command("-c", program, prefix=[sys.executable], cwd=tmp_path)
    assert not (tmp_path / "box2d-run").exists()


def test_vector_env_equals_cpu_engine(walker):
    outcomes = play_episodes(COURSES["hardcore"], walker, 200, horizon=60, record="transitions")
    envs = gymnasium.make_vec(HARDCORE, 200)
    envs.reset(seed=0)
    for step in range(60):
        observations = envs.step(np.array([trajectory.actions[step] for trajectory in outcomes.recordings]))[0]
    assert_array_equal(observations, [trajectory.observations[-1] for trajectory in outcomes.recordings])
    assert observations in envs.observation_space


def test_vector_wrappers_and_rendering():
    envs = gymnasium.make_vec(HARDCORE, 4, render_mode="rgb_array")
    envs = wrappers.RecordEpisodeStatistics(
        wrappers.NormalizeReward(wrappers.NormalizeObservation(wrappers.ClipAction(envs)))
    )
    envs.reset(seed=0)
    episode_count = sum(envs.step(np.zeros((4, 4)))[4].get("_episode", np.zeros(1)).sum() for _ in range(300))
    assert episode_count >= 4
    assert [frame.shape for frame in envs.render()] == [(304, 720, 3)] * 4


@pytest.mark.parametrize("actions", [np.zeros((2, 3)), np.zeros(4), np.full((2, 4), np.nan)])
def test_invalid_vector_actions_raise(actions):
    envs = gymnasium.make_vec(HARDCORE, 2)
    envs.reset()
    with pytest.raises(ValueError, match="actions must have shape"):
        envs.step(actions)
