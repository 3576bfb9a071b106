"""The interface through which a curriculum steps a learner and observes the episodes that it played."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from agents.learners.learner import Learner
from agents.learners.shaping import Shaping
from agents.rollouts.jobs import Job
from agents.rollouts.segments import Segment
from agents.rollouts.transitions import Transitions
from environments.core.endings import RUNNING, UNSTABLE
from environments.core.keys import Key
from environments.genome import Genome


class CriticEstimates(NamedTuple):
    """One entry for each recorded step of an episode, in the critic's own reward scale."""

    values: np.ndarray
    advantages: np.ndarray
    reward_scale: float = 1.0
    """Converts both to the units of returns."""


@dataclass(frozen=True, eq=False)
class EpisodeRecord:
    """A training episode: its actions were sampled, and the learner's horizon and timeout applied."""

    true_return: float
    shaped_return: float
    """Under the genome's objective and the learner's shaping."""
    success: bool
    """By `Genome.successes`."""
    step_count: int
    values: np.ndarray | None = None
    advantages: np.ndarray | None = None
    """As in `CriticEstimates`, from before the update. Both are None unless they were requested."""
    reward_scale: float = 1.0
    """Multiplies `values` and `advantages` into the units of `shaped_return`."""


class RecordedStep(NamedTuple):
    state: Any
    episodes: list[list[EpisodeRecord]]
    """For each requested genome, the episodes that ended on that genome object. There may be none.

    With lanes, an episode may have started in an earlier step, so it counts for every requested genome that equals
    its own. Its `values` and `advantages` cover only its part in this step.
    """
    earlier_episodes: Mapping[Genome, list[EpisodeRecord]] = {}
    """With lanes: the episodes that ended on genomes which only earlier steps requested."""
    open_genomes: Sequence[Genome] = ()
    """With lanes: those whose episodes continue in the next step."""


@runtime_checkable
class RecordingLearner(Protocol):
    """The records describe the episodes that ended in a step."""

    def has_state_critic(self) -> bool:
        """Return whether records can include values and advantages."""

    def get_batch_size(self, state: Any, genome: Genome) -> int:
        """Return how many genomes like `genome` fill one update."""

    def step_with_records(
        self,
        state: Any,
        genomes: Sequence[Genome],
        key: Key,
        *,
        learn: bool = True,
        fill_batch: bool = False,
        include_estimates: bool = False,
    ) -> Job[RecordedStep]:
        """Play each of `genomes` once, or with `fill_batch` cycle through them until one update's batch is full.

        Only `fill_batch` uses the learner's lanes. If `learn` is false, the returned state is `state`.
        """


def get_recording_learner(learner: Learner) -> RecordingLearner:
    """Raise a ValueError if `learner` cannot record its episodes."""
    if not isinstance(learner, RecordingLearner):
        raise ValueError(
            f"learner '{learner.name}' does not record training episodes. Use learner.name: ppo, td3 or sac"
        )
    return learner


def build_episode_records(
    genomes: Sequence[Genome],
    experience: Sequence[Transitions],
    segments: Sequence[Segment],
    shaping: Shaping,
    estimates: Sequence[CriticEstimates] | None,
) -> RecordedStep:
    """Return a step without its `state`. `experience` came from `segments`, which is empty for whole episodes."""
    if segments:
        is_kept = np.concatenate([segment.transitions.endings < UNSTABLE for segment in segments])
        lengths = np.concatenate([segment.episode_lengths for segment in segments])[is_kept]
        feature_sums = list(np.concatenate([segment.feature_sums for segment in segments])[is_kept])
    else:
        lengths = np.array([length for part in experience for length in part.lengths])
        feature_sums = [sums for part in experience for sums in part.sum_features()]
    entries = [entry for part in experience for entry in zip(part.genomes, part.endings.tolist(), strict=True)]

    get_key: Callable[[Genome], Hashable] = (lambda genome: genome) if segments else id
    records = defaultdict(list)
    for index, (genome, ending) in enumerate(entries):
        if ending != RUNNING:
            true_return = float((feature_sums[index] * genome.get_domain().true_weights).sum())
            shaped_return = float((feature_sums[index] * shaping.get_feature_weights(genome)).sum())
            success = bool(genome.successes(np.array([true_return]), np.array([ending]))[0])
            estimate = estimates[index] if estimates else ()
            record = EpisodeRecord(true_return, shaped_return, success, int(lengths[index]), *estimate)
            records[get_key(genome)].append(record)
    episodes = [records[get_key(genome)] for genome in genomes]
    if not segments:
        return RecordedStep(None, episodes)
    requested, open_genomes = set(genomes), [genome for part in segments for genome in part.open_episodes.genomes]
    earlier = {key: ended for key, ended in records.items() if isinstance(key, Genome) and key not in requested}
    return RecordedStep(None, episodes, earlier, open_genomes)
