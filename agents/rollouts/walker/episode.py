"""The per-episode kernel code: reset, and after each physics step the reward, the trace and the next action."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from agents.networks import noise
from agents.networks.distributions import DISTRIBUTIONS, MAX_LOG_STD, MIN_LOG_STD
from agents.networks.kernels.acting import MAX_TILE, Perceptron, evaluate_perceptron, tanh
from agents.networks.layers import MAX_WIDTH
from environments.core.endings import FAULT_RETURN, RUNNING, UNSTABLE
from environments.core.kernels.arithmetic import clamp
from environments.core.kernels.dialect import inline, kernel
from environments.core.kernels.records import Index, Record, make_stack_allocator
from environments.core.kernels.vectors import Real
from environments.walker.physics.world import (
    World,
    compute_reward_and_termination,
    reset_walker,
    set_motor,
    write_observation,
)
from environments.walker.task import FEATURE_COUNT

get_step_position = inline(noise.get_step_position)
_allocate_activations = make_stack_allocator(np.float32, 2 * (MAX_WIDTH + MAX_TILE))
_allocate_features = make_stack_allocator(np.float32, FEATURE_COUNT)
HEADS = tuple(DISTRIBUTIONS)
_CLIPPED, _GAUSSIAN = HEADS.index("clipped"), HEADS.index("gaussian")


class Episode(Record):
    network: Index
    head: int
    action_std: Index
    """The offset of `exp(log_std)` in the parameters."""
    skeleton: Index
    ground: Index
    push: float
    horizon: int
    stall_timeout_steps: int
    noise_position: Index
    noise_scale: float
    sample: bool
    jitter: float
    action_stream: Index
    trace_start: Index
    trace_width: int
    """0 if not recorded. A row is the features of the step before, an observation, actions, draws and any poses."""
    trace_stride: int
    """The distance between the rows of consecutive steps."""
    traces_poses: bool


class Summary(Record):
    score: float
    steps: int
    ending: int
    features: Annotated[list[float], FEATURE_COUNT]


class Tables(NamedTuple):
    networks: list[Perceptron]
    parameters: np.ndarray
    noise: np.ndarray
    traces: np.ndarray


@inline
def begin_episode(world: World, lane: int, episode: Episode, summary: Summary) -> None:
    reset_walker(world, lane, episode.skeleton, episode.ground, episode.push)
    _reset_summary(summary, 0.0)


@inline
def _reset_summary(summary: Summary, score: float) -> None:
    summary.score = score
    for i in range(FEATURE_COUNT):
        summary.features[i] = 0.0


@kernel
def finish_episode_step(
    world: World, lane: int, tables: Tables, episode: Episode, summary: Summary, tile: Real
) -> bool:
    """Update `summary` and the trace after a physics step, and set the motors. Return False if the episode ended."""
    walker, network = world.walkers[lane], tables.networks[episode.network]
    features, values = _allocate_features(), _allocate_activations()
    reward, ending = compute_reward_and_termination(world, lane, episode.horizon, episode.stall_timeout_steps, features)
    summary.steps, summary.ending = walker.steps, ending
    if ending >= UNSTABLE:
        _reset_summary(summary, FAULT_RETURN)
        return False
    if walker.steps:
        summary.score += reward
        for i in range(FEATURE_COUNT):
            summary.features[i] += features[i]

    write_observation(world, lane, values)
    skeleton, observation_count = world.skeletons[walker.skeleton], network.sizes[0]
    row = episode.trace_start + walker.steps * episode.trace_stride
    action_offset, action_count = row + FEATURE_COUNT + observation_count, skeleton.limb_count
    if episode.trace_width:
        for i in range(FEATURE_COUNT):
            _write_trace(tables, row + i, features[i])
        for i in range(observation_count):
            _write_trace(tables, row + FEATURE_COUNT + i, values[i])
        for part_index in range(action_count + 1 if episode.traces_poses else 0):
            part, offset = walker.parts[part_index], action_offset + 2 * action_count + 3 * part_index
            tables.traces[offset], tables.traces[offset + 1], tables.traces[offset + 2] = part.x, part.y, part.angle
    if ending != RUNNING:
        return False

    perturbation = tables.noise[episode.noise_position :]
    outputs = values[evaluate_perceptron(network, tables.parameters, perturbation, episode.noise_scale, tile, values) :]
    action_noise = tables.noise[get_step_position(episode.action_stream, walker.steps) :]
    action_std = tables.parameters[episode.action_std : episode.action_std + action_count]
    for limb in range(action_count):
        draw, action = select_action(episode, outputs, action_std, action_noise, limb)
        if action != action:  # Finite weights can still overflow.
            summary.ending = UNSTABLE
            _reset_summary(summary, FAULT_RETURN)
            return False
        set_motor(walker.joints[limb], skeleton.hinges[limb], action)
        if episode.trace_width:
            _write_trace(tables, action_offset + limb, action)
            _write_trace(tables, action_offset + action_count + limb, draw)
    return True


@inline
def select_action(
    episode: Episode, outputs: np.ndarray, action_std: np.ndarray, action_noise: np.ndarray, limb: int
) -> tuple[float, float]:
    """Return the draw and the action of `limb`, given the network's `outputs`."""
    draw, action_count = outputs[limb], len(action_std)
    if episode.sample:
        std = action_std[limb]
        if episode.head == _GAUSSIAN:
            std = math.exp(clamp(outputs[action_count + limb], MIN_LOG_STD, MAX_LOG_STD))
        draw += std * action_noise[limb]
    action = clamp(draw, -1.0, 1.0) if episode.head == _CLIPPED else tanh(draw)
    if episode.jitter:
        action = clamp(action + episode.jitter * action_noise[action_count + limb], -1.0, 1.0)
    return draw, action


@inline
def _write_trace(tables: Tables, offset: int, value: float) -> None:
    # The sign of a zero is the one thing that can depend on other lanes. Adding zero makes it positive.
    tables.traces[offset] = value + 0.0
