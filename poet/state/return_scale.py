"""The scale of an environment's returns, which sets the precision that scores are shown with."""

from environments.genome import Genome


def get_return_scale(genome: Genome) -> float:
    """Return the order of magnitude of a good return on `genome`."""
    return genome.get_domain().return_scale or abs(genome.solved_return) or 1.0
