"""Choose the actions of many lanes at once. Each lane has its own policy, perturbation, state and action noise."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from agents.external_policy import ExternalPolicy
from agents.networks.kernels.rows import RowKernel
from agents.networks.layered import LayeredNetwork
from agents.networks.noise import get_noise_table, get_step_position
from agents.policy import Policy
from environments.core.errors import UserError
from environments.core.keys import mix_bits


@dataclass(frozen=True, eq=False)
class LanePolicies:
    """Lane i has `policies[i]`, with `noise_scales[i] * policy.get_noise(noise_positions[i])` added to its weights."""

    policies: Sequence[Policy]
    noise_positions: np.ndarray
    noise_scales: np.ndarray
    sample: bool
    jitter: float

    def get_perturbed_policy(self, lane: int) -> Policy:
        policy, scale = self.policies[lane], self.noise_scales[lane]
        return (
            policy.with_weights(policy.weights + scale * policy.get_noise(self.noise_positions[lane]))
            if scale
            else policy
        )


def get_action_streams(seeds: np.ndarray) -> np.ndarray:
    """Return the 32-bit stream of action noise of each episode."""
    if len(seeds) < 8:  # NumPy's overhead would dominate.
        return np.array([mix_bits(mix_bits(int(seed))) >> 32 for seed in seeds], np.uint32)
    return (mix_bits(mix_bits(np.asarray(seeds, np.uint64))) >> 32).astype(np.uint32)


def get_actor_key(policy: Policy | ExternalPolicy) -> Hashable:
    """Policies with equal keys and layouts can share an `Actor`."""
    if isinstance(policy, Policy) and _has_kernel(policy):
        return policy.head, policy.network.get_state_size()
    return id(policy)


def _has_kernel(policy: Policy) -> bool:
    return policy.network.has_row_kernel and not policy.find_overridden_methods()


class Actor:
    states: np.ndarray
    """(lanes, state_size): each lane's carried state, which `select_actions` advances."""

    def select_actions(
        self, lanes: np.ndarray, observations: np.ndarray, streams: np.ndarray, step_counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the draws and the normalised actions. `streams` and `step_counts` select the action noise."""
        raise NotImplementedError


class ExternalActor(Actor):
    def __init__(self, policy: ExternalPolicy, lane_count: int) -> None:
        self._policy, self.states = policy, np.zeros((lane_count, 0), np.float32)

    def select_actions(
        self, lanes: np.ndarray, observations: np.ndarray, streams: np.ndarray, step_counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        actions, layout = self._policy.select_actions(observations), self._policy.layout
        return np.eye(len(layout.actions), dtype=np.float32)[actions] if layout.discrete else actions, actions


class _PolicyActor(Actor):
    def __init__(self, spec: LanePolicies) -> None:
        self._spec, self._first = spec, spec.policies[0]
        self._action_count = len(self._first.layout.actions)
        self._jitter = 0.0 if self._first.layout.discrete else spec.jitter
        self._noise_offsets = np.arange(self._action_count * (2 if self._jitter else 1))
        self.states = self._first.network.init_state(len(spec.policies))

    def select_actions(
        self, lanes: np.ndarray, observations: np.ndarray, streams: np.ndarray, step_counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        draw_noise = noise = None
        if self._spec.sample or self._jitter:
            noise = get_noise_table()[
                get_step_position(streams.astype(np.int64), step_counts)[:, None] + self._noise_offsets
            ]
            draw_noise = noise[:, : self._action_count] if self._spec.sample else None
        draws, actions = self._draw_actions(lanes, observations, draw_noise)
        if noise is not None and self._jitter:
            actions = (actions + self._jitter * noise[:, self._action_count :]).clip(-1, 1)
        return draws, actions

    def _draw_actions(
        self, lanes: np.ndarray, observations: np.ndarray, noise: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError


class NetworkActor(_PolicyActor):
    """With a kernel, a lane's result does not depend on the others. Otherwise all lanes have one policy."""

    def __init__(self, spec: LanePolicies) -> None:
        super().__init__(spec)
        self._log_stds = np.array([policy.log_std for policy in spec.policies])
        self._kernel, self._population = None, None
        if _has_kernel(self._first):
            indices = {policy: index for index, policy in enumerate(dict.fromkeys(spec.policies))}
            networks = [(cast(LayeredNetwork, each.network), each.weights, each.normaliser) for each in indices]
            lane_indices = np.array([indices[policy] for policy in spec.policies])
            self._kernel = RowKernel(networks, self._first.shape, lane_indices, spec.noise_positions, spec.noise_scales)
        elif spec.noise_scales.any():
            self._population = np.array([spec.get_perturbed_policy(lane).weights for lane in range(len(spec.policies))])

    def _compute_outputs(self, lanes: np.ndarray, observations: np.ndarray) -> np.ndarray:
        policy = self._first
        if self._kernel:
            return self._kernel.forward(lanes, observations, self.states)
        if self._population is not None:
            inputs = policy.normalise(observations)
            if not policy.network.get_state_size():
                return policy.network.forward_population(self._population[lanes], policy.shape, inputs)
            outputs = np.empty((len(lanes), policy.shape.output_count), np.float32)
            for row, lane in enumerate(lanes.tolist()):
                arguments = self._population[lane], policy.shape, inputs[row], self.states[lane]
                outputs[row], self.states[lane] = policy.network.forward_step(*arguments)
            return outputs
        outputs, self.states[lanes] = policy.forward(observations, self.states[lanes])
        return outputs

    def _draw_actions(
        self, lanes: np.ndarray, observations: np.ndarray, noise: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        distribution = self._first.distribution
        draws, log_std = distribution.get_parameters(self._compute_outputs(lanes, observations), self._log_stds[lanes])
        if noise is not None:
            draws = distribution.sample_draws(draws, log_std, noise)
        return draws, distribution.to_actions(draws)


class SubclassActor(_PolicyActor):
    """Calls the methods that a subclass of `Policy` overrides, with one observation at a time."""

    def __init__(self, spec: LanePolicies) -> None:
        super().__init__(spec)
        self._policies = [spec.get_perturbed_policy(lane) for lane in range(len(spec.policies))]
        self._overrides_act = bool({"act", "__call__"} & set(self._first.find_overridden_methods()))
        if self._overrides_act and (spec.sample or spec.jitter):
            raise UserError(
                f"{type(self._first).__name__} overrides Policy.act or Policy.__call__, which are deterministic, so "
                "its actions cannot be sampled. Override Policy.outputs or Policy.draw instead."
            )

    def _draw_actions(
        self, lanes: np.ndarray, observations: np.ndarray, noise: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        draws, actions = [], []
        for row, (lane, observation) in enumerate(zip(lanes.tolist(), observations, strict=True)):
            policy = self._policies[lane]
            draws.append(policy.draw(observation, None if noise is None else noise[row]))
            if not self._overrides_act:
                actions.append(policy.draw_to_action(draws[-1]))
            elif policy.action_space:
                actions.append(policy.action_space.normalise_actions(np.asarray(policy(observation))))
            else:
                actions.append(policy(observation))
        return np.array(draws), np.array(actions)


def create_actor(spec: LanePolicies) -> Actor:
    return SubclassActor(spec) if spec.policies[0].find_overridden_methods() else NetworkActor(spec)
