"""What the speed benchmarks share: a population that can already walk, and the measurement of a whole run."""

import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

BYTES_PER_SECOND, MESSAGE_SECONDS = 1e9, 20e-6
"""Assumed of a cluster's network: a 10 Gb/s link, and rank 0's cost of handling one small message."""
_PEAK_MEMORY_PROGRAM = """
import atexit, os, resource, poet.cli
atexit.register(lambda: os.write(1, b"peak %d\\n" % resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
poet.cli.main()
"""


class RunMeasurement(NamedTuple):
    rate: float
    """Steps per second after the first iteration."""
    digest: str
    megabytes: float
    """The peak memory of the largest process."""


def measure_run(arguments: Sequence[str], launcher: Sequence[str] = (), checkout: Path | None = None) -> RunMeasurement:
    """Run `poet run` with `arguments`, from `checkout` if it is given."""
    with tempfile.TemporaryDirectory() as directory:
        command = [*launcher, sys.executable, "-c", _PEAK_MEMORY_PROGRAM, "run", *arguments, f"--out={directory}"]
        output = subprocess.check_output(command, text=True, cwd=checkout, stderr=subprocess.DEVNULL)
        first, *_, last = csv.DictReader(Path(directory, "metrics.csv").read_text().splitlines())
        steps, seconds = (float(last[name]) - float(first[name]) for name in ("env_steps", "seconds"))
        status = subprocess.check_output([sys.executable, "-m", "poet", "status", directory, "--json"], cwd=checkout)
    peak_kilobytes = max(int(text.split()[0]) for text in output.split("peak")[1:])
    return RunMeasurement(steps / seconds, json.loads(status)["digest"][:12], peak_kilobytes / 1024)


def build_population_settings(agent: str, pairs: int, episodes: int, updates: int) -> dict[str, Any]:
    """Return overrides of `train` for `pairs` pairs on different courses, with `episodes` episodes per update."""
    return {
        "genome": {"name": "walker", "terrain": {"name": "obstacles", "roughness": 1, "seed": 0}},
        "learner": {"directions": episodes // 2, "sigma": 0.02, "learning_rate": 0.002},
        "stages.populate": {"pairs": pairs, "variation": "mutation", "agent": agent},
        "stages.train.updates": updates,
        "stages.score.confirm": 0,
    }
