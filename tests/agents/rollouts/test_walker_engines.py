"""Whole episodes: the engines agree with Box2D, and an episode depends on nothing but itself."""

import os
import pkgutil
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from gpus import has_gpu, requires_gpu
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import mannwhitneyu
from small_recipes import RECIPES
from support import (
    AVX2,
    POET,
    POINT,
    build_mpirun_prefix,
    create_random_policy,
    on_x86,
    play_episodes,
    run_command,
    run_job,
)

import poet
from agents.networks.noise import draw_positions
from agents.rollouts.registry import load_batch_type
from environments.core import endings
from environments.walker import task
from environments.walker.bodies.mutation import sample_body
from environments.walker.suite import COURSES

FAST = ["cpu", pytest.param("cuda", marks=requires_gpu)]


@pytest.mark.parametrize("engine", FAST)
@pytest.mark.parametrize("course", ["basic", "hardcore"])
def test_first_observations_match_box2d(walker, engine, course):
    ours, theirs = (
        play_episodes(COURSES[course], walker, 20, name, horizon=10, record="transitions") for name in (engine, "box2d")
    )
    errors = [
        np.abs(a.observations - b.observations).max(1) for a, b in zip(ours.recordings, theirs.recordings, strict=True)
    ]
    assert np.median(errors, 0).max() < 1e-3
    assert np.median(np.abs(ours.returns - theirs.returns)) < 1e-3


MAX_MEDIAN_ERROR = 2e-3


def measure_early_return_error(policy, genome, engine, episode_count):
    """Return the median difference from Box2D over 50 steps, before chaos amplifies rounding errors."""
    ours, theirs = (
        play_episodes(genome, policy, episode_count, name, horizon=50).returns for name in (engine, "box2d")
    )
    return np.median(np.abs(ours - theirs))


def measure_contact_errors(engine, body_count):
    """Return each random body's largest observation error, up to 15 steps after it first touches the ground."""
    errors, limb_counts = [], set()
    for seed in range(body_count):
        genome = COURSES["flat"].replace(body=sample_body(np.random.default_rng(seed)))
        policy = create_random_policy(genome, seed)
        ours, theirs = (
            play_episodes(genome, policy, 1, name, horizon=60, record="transitions").recordings[0]
            for name in (engine, "box2d")
        )
        contact_steps = np.flatnonzero(theirs.features[:, [task.CONTACT, task.FALL]].any(1))
        end = contact_steps[0] + 16
        ours, theirs = ours.observations[:end], theirs.observations[:end]
        errors.append(np.abs(ours - theirs).max() if ours.shape == theirs.shape else np.inf)
        limb_counts.add(len(genome.body.get_segments()))
    assert len(limb_counts) >= 6
    return np.array(errors)


@pytest.mark.parametrize("engine", FAST)
@pytest.mark.parametrize("course", ["basic", "hardcore"])
@pytest.mark.parametrize("episodes", [16, pytest.param(200, marks=pytest.mark.full)])
def test_returns_match_box2d_in_distribution(walker, engine, course, episodes):
    """Whole episodes get a rank test, because one fall inflates the variance enough for any two means to agree."""
    assert measure_early_return_error(walker, COURSES[course], engine, episodes) < MAX_MEDIAN_ERROR
    ours, theirs = (play_episodes(COURSES[course], walker, episodes, name).returns for name in (engine, "box2d"))
    assert mannwhitneyu(ours, theirs).pvalue > 0.002


@pytest.mark.parametrize("engine", FAST)
@pytest.mark.parametrize("count", [30, pytest.param(200, marks=pytest.mark.full)])
def test_random_bodies_match_box2d_after_touching_ground(engine, count):
    errors = measure_contact_errors(engine, count)
    assert np.median(errors) < MAX_MEDIAN_ERROR
    assert np.mean(errors < 0.05) >= 0.7


@pytest.mark.parametrize("friction_factor", [0.8, 1.2])
def test_box2d_comparisons_detect_wrong_ground_friction(walker, friction_factor, monkeypatch):
    play_episodes(
        COURSES["flat"], walker, 1, horizon=1
    )  # The fast engine reads the constant on import, so it keeps it.
    monkeypatch.setattr(task, "GROUND_FRICTION", friction_factor * task.GROUND_FRICTION)
    for course in ("basic", "hardcore"):
        assert measure_early_return_error(walker, COURSES[course], "cpu", 16) > MAX_MEDIAN_ERROR
    assert np.median(measure_contact_errors("cpu", 30)) > MAX_MEDIAN_ERROR


@pytest.mark.parametrize("engine", FAST)
@pytest.mark.parametrize(
    "architecture",
    [
        {"hidden": ()},
        {"hidden": (7, 51, 3), "activation": "relu", "head": "clipped"},
        {"hidden": (512, 17), "head": "gaussian"},
    ],
    ids=str,
)
def test_kernel_actions_match_numpy_policy(engine, architecture):
    genome = COURSES["flat"].replace(body={"limbs": [{"id": name} for name in "abc"]})
    policy = create_random_policy(genome, **architecture)
    policy = policy.with_normaliser(policy.mean + 0.3, policy.std * 0.5)
    noise = {"noise_positions": draw_positions(poet.Key(0), 3), "noise_scales": np.array([0, 0.05, -0.05], np.float32)}
    for exploration in ({}, {"sample": True, "jitter": 0.1}):
        ours, theirs = (
            play_episodes(genome, policy, 3, name, horizon=3, record="transitions", **noise, **exploration)
            for name in (engine, "box2d")
        )
        for one, other in zip(ours.recordings, theirs.recordings, strict=True):
            assert_allclose(one.draws, other.draws, atol=2e-3)
            assert_allclose(one.actions, other.actions, atol=2e-3)
    assert not np.allclose(ours.recordings[0].actions[0], policy(ours.recordings[0].observations[0]), atol=0.01)


@pytest.mark.parametrize("engine", FAST)
def test_episode_is_independent_of_batch(walker, engine):
    bodies = [COURSES["hardcore"].replace(body=sample_body(np.random.default_rng(seed))) for seed in range(6)]
    requests = [poet.Episodes(genome, create_random_policy(genome), np.arange(30), horizon=80) for genome in bodies]
    requests.insert(
        3, poet.Episodes(COURSES["hardcore"], walker, np.arange(60), horizon=300, sample=True, record="poses")
    )
    together = run_job(poet.play_all(requests), engine)
    for request, outcomes in zip(requests, together, strict=True):
        alone = run_job(poet.play(replace(request, seeds=request.seeds[7:8])), engine)
        assert alone.summaries.tobytes() == outcomes.summaries[7:8].tobytes()
        if alone.recordings:
            assert alone.recordings[0].observations.tobytes() == outcomes.recordings[7].observations.tobytes()


@pytest.mark.parametrize("engine", FAST)
def test_recycling_ground_slots_changes_no_result(walker, engine, monkeypatch):
    hardcore = COURSES["hardcore"]
    fixed = hardcore.replace(terrain=hardcore.terrain.replace(seed=3))
    genomes = [hardcore, fixed, fixed.replace(same_push=True), hardcore.replace(same_push=True), hardcore]
    requests = [poet.Episodes(genome, walker, np.arange(400), horizon=150 + 20 * i) for i, genome in enumerate(genomes)]
    expected = run_job(poet.play_all(requests), engine)
    monkeypatch.setattr(
        load_batch_type(f"agents.rollouts.walker.{engine}:{engine.title()}Batch"), "max_shared_grounds", 300
    )
    for outcomes, expected_outcomes in zip(run_job(poet.play_all(requests), engine), expected, strict=True):
        assert outcomes.summaries.tobytes() == expected_outcomes.summaries.tobytes()


@pytest.mark.full
@on_x86
def test_results_do_not_depend_on_vector_width(tmp_path):
    arguments = "evaluate", "sprinter", "--on", "hardcore", "--episodes", "60", "--json"
    native, other = (run_command(*arguments, env=env).stdout.partition('"steps_per_second"')[0] for env in (None, AVX2))
    assert native == other


def test_features_add_up_to_the_return(walker):
    outcomes = play_episodes(COURSES["hardcore"], walker, 20, record="transitions")
    assert_allclose(outcomes.fitness(COURSES["hardcore"].objective), outcomes.returns, atol=0.01)
    assert_allclose(
        [trajectory.features.sum(0) @ task.TRUE_WEIGHTS for trajectory in outcomes.recordings],
        outcomes.returns,
        atol=0.01,
    )


@pytest.mark.parametrize("engine", ["cpu", "box2d"])
def test_stalled_walker_is_truncated_but_not_terminal(walker, engine):
    wall = COURSES["flat"].replace(terrain={"stump": (5, 5)})
    outcomes = play_episodes(wall, walker.with_weights(0 * walker.weights), 1, engine, patience=5, record="transitions")
    assert (outcomes.endings[0], outcomes.steps[0]) == (endings.STALLED, 5)
    assert not outcomes.recordings[0].terminal


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_weights_that_are_not_finite_are_refused(walker, bad):
    with pytest.raises(poet.UserError, match="NaN or infinity"):
        play_episodes(COURSES["flat"], walker.with_weights(np.append(walker.weights[1:], bad)), 1)


def test_overflowing_policy_is_a_fault_with_lowest_fitness():
    outcomes = play_episodes(COURSES["flat"], create_random_policy(COURSES["flat"], scale=1e30, activation="relu"), 2)
    assert_array_equal(outcomes.endings, endings.UNSTABLE)
    assert_array_equal(outcomes.returns, endings.FAULT_RETURN)
    assert (outcomes.fitness(-np.ones(task.FEATURE_COUNT)) <= endings.FAULT_RETURN).all()


def test_contact_buffer_overflow_is_reported(walker):
    class Rubble(poet.Terrain):
        name: str = "rubble"

        def build(self, rng):
            boxes = [(4 + i / 50, 3, 4.015 + i / 50, 3.4) for i in range(100)]
            return poet.Course.build(
                [i * task.CELL for i in range(task.CELLS)], [task.GROUND_LEVEL] * task.CELLS, boxes
            )

    outcomes = play_episodes(poet.WalkerGenome(terrain=Rubble()), walker, 1)
    assert outcomes.endings[0] == endings.OVERFLOWED


def test_cpu_engine_rejects_gymnasium_genome():
    with pytest.raises(poet.UserError, match="has no engine 'cpu'"):
        play_episodes(POINT, create_random_policy(POINT), 1)


@pytest.mark.full  # It compiles the engine again, with bounds checks.
def test_extreme_inputs_stay_in_bounds():
    script = os.path.join(os.path.dirname(__file__), "extremes.py")
    result = run_command(script, 400, prefix=[sys.executable], env={**os.environ, "NUMBA_BOUNDSCHECK": "1"})
    assert "overflowed 0" in result.stdout


@pytest.mark.parametrize(
    "path",
    [
        "agents.rollouts.walker.cuda:run_cuda_episodes",
        pytest.param("agents.rollouts.walker.cuda_lanes:run_cuda_segment", marks=pytest.mark.full),
        "agents.learners.ppo.cuda_model:differentiate_cuda_loss",
        "agents.learners.ppo.cuda_model:write_cuda_log_densities",
    ],
)
def test_cuda_kernel_compiles_in_single_precision(monkeypatch, path):
    pytest.importorskip("numba_cuda", reason="the cuda extra is not installed")
    from numba import cuda

    # Compiling a device function asks the present GPU for its generation, even when told which to target.
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    kernel = pkgutil.resolve_name(path)
    ptx, _ = cuda.compile_ptx(kernel.function, kernel.signature, cc=(9, 0))
    assert "fma.rn.f32" in ptx
    assert ".f64" not in ptx


@pytest.mark.skipif(has_gpu(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_an_error():
    with pytest.raises(poet.UserError, match="cuda engine needs"):
        poet.evaluate("sprinter", engine="cuda")


@requires_gpu
@pytest.mark.parametrize("name", ["poet-full", "poet-es"])
def test_cuda_digest_is_independent_of_resume_and_rank_count(name, tmp_path):
    preset, settings = RECIPES[name]
    whole = poet.run(preset, tmp_path / "whole", iterations=4, set=settings, engine="cuda", quiet=True)
    poet.run(preset, tmp_path / "parts", iterations=2, set=settings, engine="cuda", threads=1, quiet=True)
    run_command("resume", tmp_path / "parts", "--iterations", 4, prefix=[*build_mpirun_prefix(2), *POET])
    assert poet.status(tmp_path / "parts")["digest"] == whole["digest"]
