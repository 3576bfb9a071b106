"""Test each family of learners' main claim: its arms get equal steps, and the table gives 95% intervals over seeds.

python benchmarks/families.py FAMILY... [--arms NAME...] [--seeds 0-4] [--out runs/families] [--iterations N]

claim_configs/families.yaml defines the families. Each arm is a sweep, so a stopped command continues.
"""

import argparse
import contextlib
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from claims import CONFIG_DIRECTORY, Experiment, format_estimate

import poet
from environments.core.settings import merge_settings

FAMILIES = yaml.safe_load((CONFIG_DIRECTORY / "families.yaml").read_bytes())


def measure_arm(experiment: Experiment, family: dict[str, Any], arm: str) -> tuple[list[float], float]:
    """Return each seed's score, and the mean seconds of a run."""
    settings = {"minutes": None, "held_out": "off"} | merge_settings(family["arms"][arm], family["settings"])
    with contextlib.chdir(CONFIG_DIRECTORY):  # For `imports`.
        runs = experiment.run_sweep(settings.pop("extends", "base.yaml"), arm, set=settings)
    if metric := family.get("metric"):
        scores = [poet.load_run(run, trust=True).pairs[0].notes[metric] for run in runs]
    else:
        scores = [poet.evaluate(run, episodes=50, threads=1, trust=True)["mean"] for run in runs]
    return scores, float(np.mean([poet.status(run)["seconds"] for run in runs]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="+", choices=FAMILIES)
    parser.add_argument("--arms", nargs="+")
    parser.add_argument("--seeds", default="0-4")
    parser.add_argument("--out", type=Path, default=Path("runs/families"))
    parser.add_argument("--iterations", type=int, help="Replaces every budget, for a smoke test.")
    arguments = parser.parse_args()
    for name in arguments.families:
        experiment = Experiment(arguments.out.resolve() / name, arguments.seeds, 1, arguments.iterations)
        for arm in FAMILIES[name]["arms"]:
            if arm in (arguments.arms or [arm]):
                scores, seconds = measure_arm(experiment, FAMILIES[name], arm)
                print(f"{name}, {arm}: {format_estimate(scores)}, {seconds:.1f} s a run", flush=True)


if __name__ == "__main__":
    main()
