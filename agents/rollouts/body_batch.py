"""Play a `body` network's episodes as those of plain perceptrons, on whichever loop plays those."""

import pkgutil
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from agents.policy import Policy
from agents.rollouts.batch import EpisodeBatch, PartialResult, summarise_recording
from agents.rollouts.registry import select_batch_type
from agents.rollouts.requests import Episodes, Trajectory
from agents.specialisation import get_description, specialise_policy
from environments.genome_protocols import BodyDescription


class BodyBatch(EpisodeBatch):
    """Recordings are in the network's shared channels."""

    def __init__(self, requests: list[Episodes], engine: str) -> None:
        super().__init__(requests, engine)
        specialised = [part for request in requests for part in _specialise_request(request)]
        self._batch: EpisodeBatch = pkgutil.resolve_name(select_batch_type(specialised[0], engine)[0])(
            specialised, engine
        )
        self.uses_threads, self.splits_without_cost = self._batch.uses_threads, self._batch.splits_without_cost

    def split_work(self, worker_count: int) -> list[np.ndarray]:
        return self._batch.split_work(worker_count)

    def play(self, work_units: Iterator[np.ndarray]) -> list[PartialResult]:
        parts = self._batch.play(work_units)
        for part in parts:
            located = self.locate_episodes(np.fromiter(part.recordings, np.int64))
            for (episode, trajectory), (request, _) in zip(part.recordings.items(), located, strict=True):
                description = get_description(cast(Policy, request.policy), request.genome)
                generalised = _generalise_trajectory(cast(Trajectory, trajectory), description)
                part.recordings[episode] = summarise_recording(request, generalised)
        return parts


def _specialise_request(request: Episodes) -> Iterator[Episodes]:
    """Yield requests for the same episodes in the same order. Noise is in the shared weights, so it is added first."""
    policy, genome = cast(Policy, request.policy), request.genome
    record = "transitions" if request.record == "moments" else request.record
    plain = replace(request, record=record, noise_positions=None, noise_scales=None)
    if request.noise_positions is None or request.noise_scales is None:
        yield replace(plain, policy=specialise_policy(policy, genome))
        return
    for seed, position, scale in zip(request.seeds, request.noise_positions, request.noise_scales, strict=True):
        perturbed = policy.with_weights(policy.weights + scale * policy.get_noise(position))
        yield replace(plain, policy=specialise_policy(perturbed, genome), seeds=seed)


def _generalise_trajectory(trajectory: Trajectory, description: BodyDescription) -> Trajectory:
    """Return `trajectory` in the shared channels. An empty slot's actions are 0, and its draws are NaN."""
    observations = np.tile(description.constants, (len(trajectory.observations), 1))
    observations[:, description.observation_indices] = trajectory.observations
    shape = len(trajectory.actions), len(description.layout.actions)
    actions, draws = np.zeros(shape, np.float32), np.full(shape, np.nan, np.float32)
    actions[:, description.action_indices], draws[:, description.action_indices] = trajectory.actions, trajectory.draws
    return replace(trajectory, observations=observations, actions=actions, draws=draws)
