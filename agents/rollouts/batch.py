"""A batch is the requests of one round that one kind of loop plays. Several workers share it out as work units."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from agents.external_policy import ExternalPolicy
from agents.networks.noise import ALIGNMENT, POSITIONS
from agents.networks.normaliser import Moments
from agents.policy import Policy
from agents.rollouts.requests import Episodes, Outcomes, Trajectory, get_summary_dtype
from environments.core.errors import UserError
from environments.domain import select_engine
from environments.genome import Genome


class Batch[Request, Part, Result]:
    """Every worker builds the same batch from the same requests, so only the indices of work units are sent."""

    uses_threads = False
    """Whether several threads of one process may call `play` at once."""
    splits_without_cost = False
    """Whether one worker plays the units of `split_work(n)` in turn as fast as those of `split_work(1)`."""

    def __init__(self, requests: list[Request], engine: str) -> None:
        self.requests, self.engine = requests, engine

    @classmethod
    def prepare(cls) -> None:
        """Compile or load whatever the loop needs."""

    def split_work(self, worker_count: int) -> list[np.ndarray]:
        """Return at least `worker_count` work units. Worker i starts with unit i, and idle workers take the rest."""
        raise NotImplementedError

    def play(self, work_units: Iterator[np.ndarray]) -> list[Part]:
        """Play each work unit, taking the next only when there is capacity for it."""
        raise NotImplementedError

    @classmethod
    def collect(cls, requests: list[Request], parts: list[Part]) -> list[Result]:
        """Return the result of each request, from all workers' parts in any order."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class PartialResult:
    """Some episodes of a batch, which are numbered through all its requests in turn."""

    episodes: np.ndarray
    summaries: np.ndarray
    recordings: dict[int, Moments | Trajectory]


class EpisodeBatch(Batch[Episodes, PartialResult, Outcomes]):
    """All requests have one domain."""

    def __init__(self, requests: list[Episodes], engine: str) -> None:
        super().__init__(requests, engine)
        self.starts = _get_first_episodes(requests)
        for request in requests:
            check_genomes([request.genome], request.policy, engine)
            positions = request.noise_positions
            if positions is not None and ((positions < 0) | (positions >= POSITIONS) | (positions % ALIGNMENT)).any():
                raise ValueError("noise_positions must come from agents.networks.noise.draw_positions")
        for policy in {id(request.policy): request.policy for request in requests}.values():
            if isinstance(policy, Policy):
                policy.check()

    def locate_episodes(self, episodes: np.ndarray) -> list[tuple[Episodes, int]]:
        """Return the request that each of `episodes` belongs to, and its index in that request."""
        indices = self.starts.searchsorted(episodes, "right") - 1
        offsets = (episodes - self.starts[indices]).tolist()
        return [(self.requests[index], offset) for index, offset in zip(indices.tolist(), offsets, strict=True)]

    @classmethod
    def collect(cls, requests: list[Episodes], parts: list[PartialResult]) -> list[Outcomes]:
        starts, domain = _get_first_episodes(requests).tolist(), requests[0].genome.get_domain()
        summaries, recordings = np.zeros(starts[-1], get_summary_dtype(len(domain.reward_features))), {}
        for part in parts:
            summaries[part.episodes] = part.summaries
            recordings.update(part.recordings)
        outcomes = []
        for request, (start, stop) in zip(requests, itertools.pairwise(starts), strict=True):
            recorded = range(start, stop) if request.record != "nothing" else ()
            outcomes.append(
                Outcomes(summaries[start:stop], [recordings[i] for i in recorded if i in recordings], domain)
            )
        return outcomes


def check_genomes(genomes: Sequence[Genome], policy: Policy | ExternalPolicy, engine: str) -> None:
    for genome in {type(genome): genome for genome in genomes}.values():
        select_engine(genome, engine)
    drives_any_body = isinstance(policy, Policy) and policy.network.drives_any_body
    if not drives_any_body and any(genome.layout() != policy.layout for genome in genomes):
        raise UserError("The policy's channels are not the environment's. Remap it first.")


def _get_first_episodes(requests: list[Episodes]) -> np.ndarray:
    return np.cumsum([0, *(len(request.seeds) for request in requests)])


def summarise_recording(request: Episodes, trajectory: Trajectory) -> Moments | Trajectory:
    return Moments.from_samples(trajectory.observations) if request.record == "moments" else trajectory
