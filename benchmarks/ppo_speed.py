"""Whole runs of PPO presets: against another version on one core, and on two threads against two separate runs.

python benchmarks/ppo_speed.py [PRESET]... [--steps 10e6] [--baseline CHECKOUT] [--no-threads]

Rates are by the clock, so the machine must be idle and have two cores. They exclude start-up and the first iteration.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from workload import RunMeasurement, measure_run


def measure_preset(preset: str, steps: float, threads: int, checkout: Path | None = None) -> RunMeasurement:
    with tempfile.TemporaryDirectory() as directory:
        config = Path(directory, "config.yaml")  # Version 0.1 has no --steps.
        config.write_text(f"extends: {preset}\nenv_steps: {steps:.0f}\n")
        return measure_run([str(config), f"--threads={threads}"], checkout=checkout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("presets", nargs="*", metavar="PRESET", default=["dr", "poet"])
    parser.add_argument("--steps", type=float, default=10e6)
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT", help="Of the version to compare with.")
    parser.add_argument("--no-threads", action="store_true", help="Skip the comparison of threads.")
    arguments = parser.parse_args()
    for preset in arguments.presets:
        if arguments.baseline:
            with ThreadPoolExecutor(2) as pool:
                ours, baseline = pool.map(
                    lambda checkout: measure_preset(preset, arguments.steps, 1, checkout), [None, arguments.baseline]
                )
            print(
                f"{preset}, one thread: {ours.rate:,.0f} steps/s, {ours.rate / baseline.rate:.2f}x",
                f"the baseline's {baseline.rate:,.0f}",
                flush=True,
            )
        if not arguments.no_threads:
            with ThreadPoolExecutor(2) as pool:
                first, second = pool.map(lambda _: measure_preset(preset, arguments.steps, 1), range(2))
            threaded, separate_rate = measure_preset(preset, arguments.steps, 2), first.rate + second.rate
            print(
                f"{preset}, two threads: {threaded.rate:,.0f} steps/s, {threaded.rate / separate_rate:.0%}",
                f"of two runs' {separate_rate:,.0f}; {threaded.megabytes:.0f} MB;",
                f"digests {first.digest} and {threaded.digest}",
                flush=True,
            )


if __name__ == "__main__":
    main()
