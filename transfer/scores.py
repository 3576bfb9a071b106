"""Scores: the true task return of a policy, averaged over starts."""

from collections.abc import Sequence

import numpy as np

from agents.policy import Policy
from agents.rollouts.jobs import Job, play_all
from agents.rollouts.requests import Episodes
from environments.core.keys import Key
from environments.genome import Genome
from transfer.remap import remap


def build_score_request(
    genome: Genome,
    policy: Policy,
    seeds: np.ndarray,
    stall_timeout_steps: int | None = None,
    sample: bool | None = None,
) -> Episodes:
    """Return the episodes of a score. If `sample` is None, the domain decides whether actions are sampled."""
    if sample is None:
        sample = genome.get_domain().scores_sampled_actions
    return Episodes(genome, remap(policy, genome.layout()), seeds, patience=stall_timeout_steps, sample=sample)


def compute_returns(
    pairs: Sequence[tuple[Policy, Genome]],
    episodes: int,
    key: Key,
    stall_timeout_steps: int | None = None,
    sample: bool | None = None,
) -> Job[np.ndarray]:
    """Return each policy's returns on its genome, with shape (pairs, episodes). All use the same episode seeds."""
    seeds = key.seeds(episodes)
    requests = (build_score_request(genome, policy, seeds, stall_timeout_steps, sample) for policy, genome in pairs)
    return np.array([outcomes.returns for outcomes in (yield from play_all(requests))]).reshape(-1, episodes)


def compute_score_matrix(
    policies: Sequence[Policy],
    genomes: Sequence[Genome],
    episodes: int,
    key: Key,
    stall_timeout_steps: int | None = None,
    sample: bool | None = None,
) -> Job[np.ndarray]:
    """Return scores with shape (policies, genomes)."""
    pairs = [(policy, genome) for policy in policies for genome in genomes]
    returns = yield from compute_returns(pairs, episodes, key, stall_timeout_steps, sample)
    return returns.mean(1).reshape(len(policies), len(genomes))
