"""What `propose` passes to `admit`, and the counts that `admit` passes back to the mutation choice."""

from dataclasses import field, replace
from typing import Self

from environments.core.stored import stored_as
from environments.genome import Genome


@stored_as("Candidate")
class Candidate:
    genome: Genome
    parent: int
    mutation: str
    """The name of the move that made it."""


@stored_as("CandidateQueue")
class CandidateQueue:
    """The latest proposals, until `admit` consumes them."""

    candidates: tuple[Candidate, ...] = ()


@stored_as("MutationStatistics")
class MutationStatistics:
    """Totals for the whole run, by move name."""

    attempt_counts: dict[str, int] = field(default_factory=dict)
    admission_counts: dict[str, int] = field(default_factory=dict)

    def add_attempt(self, move: str) -> Self:
        return replace(self, attempt_counts=_increment_count(self.attempt_counts, move))

    def add_admission(self, move: str) -> Self:
        return replace(self, admission_counts=_increment_count(self.admission_counts, move))


def _increment_count(counts: dict[str, int], move: str) -> dict[str, int]:
    return {**counts, move: counts.get(move, 0) + 1}
