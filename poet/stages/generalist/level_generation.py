"""How `curate` draws new levels."""

from typing import Literal, cast

import numpy as np

from environments.genome import Genome
from environments.genome_protocols import EasySampleable, Sampleable

GeneratorName = Literal["mutation", "easy", "full"]


def generate_level(genome: Genome, generator: GeneratorName, rng: np.random.Generator) -> Genome:
    """Return a new genome object. For a genome with no easy region of its own, `easy` is one mutation."""
    if generator == "full":
        level = cast(Sampleable, genome).sample(rng)
    elif generator == "easy" and isinstance(genome, EasySampleable):
        level = genome.sample_easy(rng)
    else:
        level = genome.mutate(rng)
    return level.model_copy() if level is genome else level  # Episode records are grouped by object identity.
