"""The base of every domain's single Gymnasium environment: seeding, reset options and rendering."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from environments.genome import Genome
from environments.gymnasium.arguments import GenomeResolver, validate_render_mode, validate_reset_options

type StepResult = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


class GenomeEnv[G: Genome](gymnasium.Env, ABC):
    """With `genome` None, `genome_resolver` samples a genome for each episode.

    A subclass sets the spaces and implements `step`, which must not run while `_reset_needed` is set.
    """

    genome: G
    """The genome of the current episode. A sampled genome is set by `reset`."""

    def __init__(self, genome: G | None, genome_resolver: GenomeResolver[G], render_mode: str | None) -> None:
        self.genome_resolver, self.render_mode = genome_resolver, validate_render_mode(render_mode)
        self._has_reset, self._reset_needed = False, True
        self._set_genome(genome)

    def _set_genome(self, genome: G | None) -> None:
        self._samples_genomes = genome is None
        if genome is not None:
            self.genome = genome

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options["genome"]` replaces the genome for this episode and later ones."""
        options, resolver = validate_reset_options(options, ("genome",)), self.genome_resolver
        has_genome_option = resolver.has_genome_option(options)
        genome = resolver.resolve_optional_genome(options["genome"]) if has_genome_option else None
        if genome is not None:
            self._check_spaces(genome, "genome")
        super().reset(seed=seed)
        if has_genome_option:
            self._set_genome(genome)
        if self._samples_genomes and resolver.sample_genome:
            self.genome = resolver.sample_genome(self.np_random)
        observation = self._start_episode(seed)
        self._has_reset, self._reset_needed = True, False
        return observation, {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if not self._has_reset:
            raise gymnasium.error.ResetNeeded("call reset() before render()")
        return self._render_frame()

    def _check_spaces(self, genome: G, argument_name: str) -> None:
        """Raise `ValueError` if `genome` has other spaces than this environment. By default, all are equal."""

    @abstractmethod
    def _start_episode(self, seed: int | None) -> np.ndarray:
        """Start an episode of `genome` and return its first observation."""

    @abstractmethod
    def _render_frame(self) -> np.ndarray:
        """Return the current state as a uint8 array with shape (height, width, 3)."""
