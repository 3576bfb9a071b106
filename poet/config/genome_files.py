"""Genome files: our own, in YAML, and the environment files of Uber's POET, which are JSON and so YAML too."""

from pathlib import Path
from typing import Any

from environments.core.errors import UserError
from environments.genome import Genome
from poet.config.checking import validate_settings
from poet.config.code_paths import relocate_code
from poet.config.yaml_files import read_mapping

_UBER_RANGES = {"pit_gap": "gap", "stump_height": "stump", "stair_height": "stair"}
_UBER_FIXED = {"stump_width": 1, "stump_float": 0, "stair_width": 4}


def read_genome(path: Path) -> Genome:
    data, origins = read_mapping(path)
    if isinstance(data.get("config"), dict):
        data = _convert_uber_genes(data["config"], data.get("seed", 0), path)
    return validate_settings(Genome, relocate_code(data, None, path), origins, str(path))


def _convert_uber_genes(genes: dict[str, Any], seed: object, path: Path) -> dict[str, Any]:
    """Uber's whole-number ranges exclude their upper end, so [1, 2] is always 1."""
    for name, fixed_value in _UBER_FIXED.items():
        if genes.get(name) not in (None, [], [fixed_value, fixed_value + 1]):
            raise UserError(f"{path}: {name} must be {[fixed_value, fixed_value + 1]}, got {genes[name]}.")
    terrain = {gene: genes.get(uber_name) or None for uber_name, gene in _UBER_RANGES.items()}
    steps = genes.get("stair_steps") or [1]
    count = steps[0] if isinstance(steps, list) else steps
    return {"terrain": {"roughness": genes.get("ground_roughness", 0), **terrain, "stair_count": count, "seed": seed}}
