"""From transitions to PPO's training data: values, advantages, and the log densities that chose the actions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agents.learners.experience import compute_advantages, compute_discounted_sums
from agents.learners.ppo.gradients import Model, PerceptronModel, concatenate_ranges, create_actor_model
from agents.learners.ppo.losses import compute_log_densities
from agents.networks.critic import Critic
from agents.networks.network import Sequences
from agents.networks.normaliser import Moments
from agents.policy import Policy
from agents.rollouts.jobs import Job, call, gather
from agents.rollouts.transitions import Transitions

if TYPE_CHECKING:
    from agents.learners.ppo.learner import Ppo, PpoState


@dataclass(frozen=True, eq=False)
class Shard:
    """Part of a batch, with a row for each step. On a GPU, the arrays are tensors."""

    observations: np.ndarray
    critic_inputs: np.ndarray
    """The observation, and then a recurrent network's state after reading it."""
    draws: np.ndarray
    log_densities: np.ndarray
    windows: Sequences | None
    """For a recurrent network: the runs of rows that gradients flow through."""
    values: np.ndarray


class RolloutBatch(NamedTuple):
    """Given this, the actor and the critic learn independently."""

    shards: list[Shard]
    advantages: list[np.ndarray]
    returns: Moments
    """Of discounted returns, including this batch's."""
    actor: Model
    critic: Model


class _Evaluation(NamedTuple):
    shard: Shard
    final_values: np.ndarray
    rewards: np.ndarray
    returns: Moments


def create_critic_model(critic: Critic, policy: Policy) -> Model:
    return PerceptronModel(critic.sizes, critic.activation, policy.normaliser)


def get_reward_scale(returns: Moments) -> float:
    return float(returns.to_normaliser(0.01).std)


def build_rollout_batch(ppo: "Ppo", state: "PpoState", experience: Sequence[Transitions]) -> Job[RolloutBatch]:
    evaluations = yield from gather(call(_evaluate_transitions, ppo, state, part) for part in experience)
    returns, *others = [*filter(None, [state.returns]), *(evaluation.returns for evaluation in evaluations)]
    returns = sum(others, returns)
    reward_scale = get_reward_scale(returns)
    advantages = [
        compute_advantages(
            *(rewards / reward_scale, shard.values, np.where(part.is_terminal, 0, final_values), part.lengths),
            discount=ppo.discount,
            trace_decay=ppo.trace_decay,
        )
        for part, (shard, final_values, rewards, _) in zip(experience, evaluations, strict=True)
    ]
    models = create_actor_model(state.policy), create_critic_model(state.critic, state.policy)
    return RolloutBatch([evaluation.shard for evaluation in evaluations], advantages, returns, *models)


def _evaluate_transitions(ppo: "Ppo", state: "PpoState", transitions: Transitions) -> _Evaluation:
    policy, lengths, observations = state.policy, transitions.lengths, transitions.observations
    actor, critic = create_actor_model(policy), create_critic_model(state.critic, policy)
    inputs, final_inputs, sequences, windows = observations, transitions.final_observations, None, None
    if policy.network.get_state_size():
        sequences = Sequences(lengths, transitions.initial_states)
        if (states := transitions.states) is None:
            states = actor.compute_states(policy.weights, observations, sequences)
        final_steps = Sequences(np.ones_like(lengths), states[lengths.cumsum() - 1])
        final_states = actor.compute_states(policy.weights, final_inputs, final_steps)
        inputs, final_inputs = np.hstack([inputs, states]), np.hstack([final_inputs, final_states])
        windows = _split_windows(sequences, states, ppo.sequence_length)
    values, final_values = (critic.compute_outputs(state.critic.weights, x, None)[:, 0] for x in (inputs, final_inputs))

    if (outputs := transitions.outputs) is None:
        outputs = actor.compute_outputs(policy.weights, observations, sequences)
    log_densities = compute_log_densities(policy.head, transitions.draws, outputs, policy.log_std)
    rewards = ppo.get_shaping(state.updates).compute_step_rewards(transitions)
    returns = Moments.from_samples(compute_discounted_sums(rewards, lengths, ppo.discount))
    shard = Shard(observations, inputs, transitions.draws, log_densities, windows, values)
    return _Evaluation(shard, final_values, rewards, returns)


def _split_windows(sequences: Sequences, states: np.ndarray, max_length: int) -> Sequences:
    """Split each sequence into windows. Each starts from the state that the policy had there."""
    lengths = sequences.lengths
    window_counts = -(-lengths // max_length)
    owners = np.arange(len(lengths)).repeat(window_counts)
    offsets = max_length * concatenate_ranges(0 * window_counts, window_counts)
    first_rows = (lengths.cumsum() - lengths)[owners] + offsets
    initial_states = np.where(offsets[:, None] > 0, states[first_rows - 1], sequences.initial_states[owners])
    return Sequences(np.minimum(lengths[owners] - offsets, max_length), initial_states)
