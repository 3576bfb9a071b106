"""PPO with `device: cuda` against the processor's PPO and engine. Without a GPU, its kernels are emulated."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gpus import EmulatedGpu, has_gpu, requires_gpu
from numpy.testing import assert_allclose, assert_array_equal
from support import POINT, run_job

import poet
from agents.learners.ppo.batch import build_rollout_batch
from agents.learners.ppo.gradients import Selection, create_actor_model
from agents.learners.ppo.losses import create_loss
from agents.networks.distributions import DISTRIBUTIONS
from agents.rollouts.device_lanes import DeviceSegment
from agents.rollouts.lane_group import LaneGroup
from agents.rollouts.registry import get_process_gpu, load_device_lanes_type
from agents.rollouts.requests import Trajectory
from agents.rollouts.transitions import Transitions
from environments.core.endings import FAILED, FINISHED, OUT_OF_TIME, RUNNING, STALLED, UNSTABLE
from environments.walker.suite import COURSES
from environments.walker.task import FEATURE_COUNT

KEY = poet.Key(0)
LEARNER = {"name": "ppo", "device": "cuda", "lanes": 32, "steps": 512, "minibatch": 128, "critic_warm_up": 0}
SETTINGS = {"learner": LEARNER, "genome": {"name": "walker", "horizon": 48}, "stages.train.updates": 3}
compiles_physics = (lambda test: test) if has_gpu() else pytest.mark.full


@pytest.fixture
def gpu(monkeypatch):
    pytest.importorskip("numba_cuda", reason="the cuda extra is not installed")
    if not has_gpu():
        emulator = EmulatedGpu()
        monkeypatch.setattr("environments.core.kernels.gpu.get_gpu", lambda rank_on_host: emulator)
        monkeypatch.setattr("agents.learners.ppo.cuda_training.check_gpu", lambda: None)
    return get_process_gpu()


def create_state(learner, genome):
    policy = learner.create_policy(genome.layout(), KEY)
    weights = policy.weights + KEY.rng().normal(0, 0.1, len(policy.weights)).astype(np.float32)
    policy = replace(policy, weights=weights, mean=policy.mean + 0.2, std=policy.std * 0.7)
    return learner.init(policy, KEY)


@compiles_physics
def test_segments_replay_on_the_cpu_engine(gpu):
    genomes = [COURSES["flat"].replace(terrain={"roughness": 3, "seed": seed}, same_push=True) for seed in (1, 2)]
    first = create_state(poet.Learner.model_validate(LEARNER), genomes[0]).policy
    second = replace(first, weights=-first.weights, log_std=first.log_std - 1)
    options = {"sample": True, "record": "transitions", "horizon": 70}
    requests = [poet.Episodes(genome, first, np.arange(3), **options) for genome in genomes]
    lanes = load_device_lanes_type(genomes[0], first)(requests, 12, 80, KEY)
    segments = []
    for policy in (first, second):
        segment = DeviceSegment(*(each.cpu().numpy().copy() for each in lanes.play_segment(policy)))
        segments.append(segment)
        is_running = segment.endings[1:] == RUNNING
        means = create_actor_model(policy).compute_outputs(policy.weights, segment.observations[1:][is_running], None)
        noise = (segment.draws[1:][is_running] - means) / np.exp(policy.log_std)
        assert abs(noise.mean()) < 0.1 and abs(noise.std() - 1) < 0.1
    for earlier, later in zip(*segments, strict=True):
        assert_array_equal(earlier[-1], later[0])

    rows = DeviceSegment(*(np.concatenate([earlier, later[1:]]) for earlier, later in zip(*segments, strict=True)))
    assert {FAILED, OUT_OF_TIME} <= set(rows.endings[1:].ravel()) and set(rows.request_indices.ravel()) == {0, 1}
    assert len(np.unique(rows.draws[1], axis=0)) == 12
    group, only_lane = LaneGroup(genomes[0], "cpu", 1, None), np.zeros(1, int)
    for observations, draws, features, endings, indices in zip(*(each.swapaxes(0, 1) for each in rows), strict=True):
        for row in range(1, len(endings)):
            if endings[row - 1] == RUNNING:
                _, expected_features, expected_endings = group.apply_actions(only_lane, draws[row - 1].clip(-1, 1))
                assert_array_equal(features[row], expected_features[0])
                assert endings[row] == expected_endings[0]
            else:
                group.reset(only_lane, [genomes[indices[row]]], only_lane, [70])
            assert_array_equal(observations[row], group.observations[0])


def convert_to_transitions(segment, genomes):
    """Return the steps of `segment` lane by lane, and the (step, lane) of each."""
    entries, positions = [], []
    for lane, endings in enumerate(segment.endings.T):
        steps = np.flatnonzero((endings[:-1] == RUNNING) & (endings[1:] < UNSTABLE))
        positions += [(step, lane) for step in steps]
        for run in filter(len, np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1)):
            observations, draws = segment.observations[run[0] : run[-1] + 2, lane], segment.draws[run, lane]
            trajectory = Trajectory(observations, draws, draws, segment.features[run + 1, lane], endings[run[-1] + 1])
            entries.append((trajectory, genomes[segment.request_indices[run[0], lane]]))
    return Transitions.from_trajectories(entries, np.empty(0, np.float32)), positions


def test_batch_matches_the_processors(gpu):
    from agents.learners.ppo.cuda_training import BatchBuilder

    rng, shape = KEY.rng(), (21, 9)
    genomes = [COURSES["flat"], COURSES["flat"].replace(objective={"name": "reward", "weights": {"progress": 3}})]
    ppo = poet.Learner.model_validate(LEARNER)
    state, builder = create_state(ppo, genomes[0]), BatchBuilder(ppo, genomes)
    segment = DeviceSegment(
        *(rng.standard_normal((*shape, width), np.float32) for width in (24, 4, FEATURE_COUNT)),
        rng.choice([RUNNING] * 20 + [FINISHED, FAILED, OUT_OF_TIME, STALLED, UNSTABLE], shape),
        np.tile(np.arange(shape[1]) % 2, (shape[0], 1)),
    )
    tensors = DeviceSegment(*(torch.tensor(each, device=gpu.torch_device) for each in segment))
    transitions, positions = convert_to_transitions(segment, genomes)
    order = np.lexsort(np.transpose(positions)[::-1])
    batch, expected = builder.build_batch(state, tensors), run_job(build_rollout_batch(ppo, state, [transitions]))
    assert_allclose(batch.advantages[0].cpu(), expected.advantages[0][order], atol=1e-4)
    for name in ("draws", "log_densities", "values"):
        assert_allclose(getattr(batch.shards[0], name).cpu(), getattr(expected.shards[0], name)[order], 1e-4, 1e-4)
    assert_allclose(*(list(vars(each.returns).values()) for each in (batch, expected)), rtol=1e-4)
    assert builder.mean_trajectory_length == pytest.approx(transitions.lengths.mean())

    # Reversed in time, the first row is the last one of the segment before, so it keeps that policy's densities.
    tensors = DeviceSegment(*(each.flip(0) for each in tensors))._replace(endings=0 * tensors.endings)
    changed = replace(state, policy=state.policy.with_weights(-state.policy.weights))
    carried = builder.build_batch(changed, tensors).shards[0].log_densities.cpu()
    old, new = (BatchBuilder(ppo, genomes).build_batch(each, tensors).shards[0] for each in (state, changed))
    assert_allclose(carried, torch.cat([old.log_densities[:9], new.log_densities[9:]]).cpu(), rtol=1e-4)
    assert builder.build_batch(state, tensors._replace(endings=tensors.endings + FAILED)) is None


@pytest.mark.parametrize("kind", [*(head for head in DISTRIBUTIONS if head != "discrete"), "value"])
def test_gradients_match_the_processors(gpu, kind):
    from agents.learners.ppo.cuda_model import CudaModel
    from agents.learners.ppo.gradients import PerceptronModel
    from agents.networks.layers import count_weights
    from agents.networks.normaliser import Normaliser

    rng, width = KEY.rng(), 1 if kind == "value" else 3
    sizes = (5, 9, 7, 2 * width if kind == "gaussian" else width)
    weights, log_std = 0.3 * rng.standard_normal(count_weights(sizes), np.float32), rng.random(3, np.float32)
    arrays = [rng.standard_normal(shape, np.float32) for shape in ((200, 5), (200, width), 200, 200)]
    arrays[2] -= 3
    arrays.append(rng.permutation(200)[:150])
    normaliser, results = Normaliser(np.zeros(5, np.float32), np.ones(5, np.float32)), []
    for model, (inputs, targets, *columns, rows) in (
        (PerceptronModel(sizes, "relu", normaliser), arrays),
        (CudaModel(sizes, "relu"), [torch.tensor(each, device=gpu.torch_device) for each in arrays]),
    ):
        options = (log_std[:0],) if kind == "value" else (log_std, *columns, 0.2, 0.01, 0.5)
        loss, current_weights = create_loss(kind, targets, *options), 0 * weights
        compute_gradient = model.create_gradient_function(current_weights, inputs, loss)
        compute_gradient(Selection(rows, None))
        current_weights[:] = weights
        loss.reset_totals(0.5 * options[0])
        results.append(
            np.concatenate([compute_gradient(Selection(rows, None)), loss.log_std_gradient, loss.statistics])
        )
    assert_allclose(*results, rtol=1e-3, atol=1e-3)


@compiles_physics
def test_run_counts_its_steps_and_resumes_to_the_same_digest(gpu, tmp_path):
    whole = poet.run("train", tmp_path / "whole", iterations=2, set=SETTINGS, threads=1, quiet=True)
    poet.run("train", tmp_path / "parts", iterations=1, set=SETTINGS, threads=2, quiet=True)
    assert poet.resume(tmp_path / "parts", iterations=2, quiet=True)["digest"] == whole["digest"]
    world = poet.load_run(tmp_path / "whole")
    (agent,) = world.agents.values()
    assert agent.state.updates == 6
    result = run_job(poet.metered(agent.learner.train(agent.state, [world.config.genome], KEY, 3)))
    assert 3 * 512 - 3 * 32 <= result.env_steps <= 3 * 512 - 32  # The step that starts an episode does not count.
    result = run_job(poet.metered(agent.learner.train(agent.state, [world.config.genome], KEY, 1, env_steps=3 * 512)))
    assert 3 * 512 <= result.env_steps < 4 * 512


@compiles_physics
def test_renormalising_fits_the_segment_and_keeps_actions(gpu):
    ppo, genome = poet.Learner.model_validate(LEARNER), COURSES["flat"].replace(horizon=48)
    fixed, renormalised, processors = (
        run_job(each.train(create_state(each, genome), [genome], KEY, 3)).policy
        for each in (ppo, ppo.replace(renormalise_at=(3,)), ppo.replace(renormalise_at=(3,), device="cpu"))
    )
    assert np.abs(renormalised.mean - processors.mean).mean() < 0.3 * np.abs(fixed.mean - processors.mean).mean()
    observations = KEY.rng().random((9, 24), np.float32)
    outputs = [
        create_actor_model(each).compute_outputs(each.weights, observations, None) for each in (fixed, renormalised)
    ]
    assert_allclose(*outputs, atol=1e-3)


@requires_gpu
def test_agent_learns_to_walk(tmp_path):
    learner = LEARNER | {"lanes": 1024, "steps": 32768, "minibatch": 4096, "epochs": 2, "optimiser": "muon"}
    settings = {"learner": learner | {"shaping": {"horizon": 800}}, "stages.train.updates": 200}
    poet.run("train", tmp_path, iterations=1, set=settings, quiet=True)
    assert poet.evaluate(tmp_path, episodes=50)["mean"] > 200


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stages.train.updates": 2}, "updates of at least 3, got 2"),
        ({"learner.lanes": None}, "needs learner.lanes"),
        ({"learner.network.name": "recurrent"}, "network.name: mlp"),
        ({"genome": POINT.to_dict()}, "needs the walker"),
    ],
)
def test_unsupported_settings_are_refused(changes, message):
    with pytest.raises(poet.UserError, match=message):
        poet.load_config("train", SETTINGS | changes)


def test_single_updates_are_refused_and_short_calls_match_the_processor():
    ppo, genomes = poet.Learner.model_validate(LEARNER), [COURSES["flat"]]
    state = create_state(ppo, genomes[0])
    with pytest.raises(poet.UserError, match="'train' stage"):
        run_job(ppo.step(state, genomes, KEY))
    short, expected = (run_job(each.train(state, genomes, KEY, 2)) for each in (ppo, ppo.replace(device="cpu")))
    assert_array_equal(short.policy.weights, expected.policy.weights)


@pytest.mark.skipif(has_gpu(), reason="there is a GPU")
def test_run_without_a_gpu_is_refused_before_it_writes(tmp_path):
    with pytest.raises(poet.UserError, match="cuda engine needs"):
        poet.run("train", tmp_path / "run", iterations=1, set=SETTINGS, quiet=True)
    assert not (tmp_path / "run").exists()
