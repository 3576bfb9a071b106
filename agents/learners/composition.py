"""Support for learners that contain other learners, or that store fitness values between steps."""

import hashlib
import json

from agents.learners.learner import Learner
from environments.core.settings import Settings, make_validation_error


def check_nested_learner(outer: Learner, nested: Learner, field_name: str) -> None:
    """Reject a `network` or `shaping` setting of the nested learner that the outer learner's would override."""
    for section in ("network", "shaping"):
        default, effective = type(nested).model_fields[section].default.to_dict(), getattr(outer, section).to_dict()
        for key, value in getattr(nested, section).to_dict().items():
            if value not in (default.get(key), effective.get(key)):
                raise make_validation_error(
                    field_name,
                    f"{section}.{key} ({value}) has no effect here, because '{outer.name}' uses its own {section}. "
                    f"Set learner.{section}.{key} instead.",
                )


def hash_fitness_context(*settings: Settings) -> str:
    """Return a digest of the genomes and settings that define a fitness value.

    Two fitness values are comparable only if their digests are equal.
    """
    text = json.dumps([item.to_dict() for item in settings], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
