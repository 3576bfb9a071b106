"""Validate and resolve the arguments that single and vector environments share: genomes, options and render modes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from environments.core.errors import UserError, format_suggestion
from environments.domain import get_domain
from environments.genome import Genome

RENDER_MODES = ["rgb_array"]


def find_domain_course(domain_name: str, reference: object) -> Genome:
    """Return the course of the domain `domain_name` that is named `reference`."""
    courses, name = get_domain(domain_name).get_courses(), str(reference).strip().lower()
    if name not in courses:
        raise UserError(f"There is no {domain_name} course {reference!r:.60}. {format_suggestion(name, courses)}")
    return courses[name]


@dataclass(frozen=True)
class GenomeResolver[G: Genome]:
    """Converts `genome` arguments to genomes of one domain. Its callables must be picklable."""

    domain_name: str
    find_genome: Callable[[Any], Genome] | None = None
    """Looks up a reference that is neither a genome nor a dictionary. By default, among the domain's courses."""
    horizon: int | None = None
    """Overrides the horizon of every resolved genome."""
    sample_genome: Callable[[np.random.Generator], G] | None = None
    """If given, the reference None means a newly sampled genome for each episode."""

    def resolve_genome(self, reference: object) -> G:
        """Resolve a genome, a dictionary of its settings or a name. Raise `UserError` for another domain's genome."""
        if isinstance(reference, Genome):
            genome = reference
        elif isinstance(reference, dict):
            genome = Genome.model_validate({"name": self.domain_name, **reference})
        elif self.find_genome:
            genome = self.find_genome(reference)
        else:
            genome = find_domain_course(self.domain_name, reference)
        if not isinstance(genome.get_domain(), type(get_domain(self.domain_name))):
            raise UserError(
                f"These environments require a {self.domain_name} genome, got a '{genome.name}' genome. "
                "Call its make_env()."
            )
        return cast(G, genome if self.horizon is None else genome.replace(horizon=self.horizon))

    def resolve_optional_genome(self, reference: object) -> G | None:
        """As `resolve_genome`, but return None if `reference` asks for sampled genomes."""
        return None if reference is None and self.sample_genome else self.resolve_genome(reference)

    def has_genome_option(self, options: Mapping[str, Any]) -> bool:
        """Return whether the reset `options` replace the genome. None does so only if genomes can be sampled."""
        return "genome" in options and (options["genome"] is not None or self.sample_genome is not None)


def validate_reset_options(options: Mapping[str, Any] | None, known_keys: Sequence[str]) -> Mapping[str, Any]:
    """Return `options` as a mapping. Raise `ValueError` if it has a key outside `known_keys`."""
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise ValueError(f"options must be a dictionary, got {type(options).__name__}")
    for key in options:
        if key not in known_keys:
            raise ValueError(f"Unknown reset option {key!r}. {format_suggestion(str(key), known_keys)}")
    return options


def validate_render_mode(render_mode: str | None) -> str | None:
    if render_mode not in (None, *RENDER_MODES):
        raise ValueError(f"render_mode must be None or one of {RENDER_MODES}, got {render_mode!r}")
    return render_mode
