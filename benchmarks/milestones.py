"""When runs solved and mastered their courses, and whether the agents do so in Box2D on unused starts.

python benchmarks/milestones.py DIR... [--min-class N] [--hardest N] [--episodes N] [--threads N]

A DIR is a run or a sweep. A run's foremost course is always checked.
"""

import argparse
from pathlib import Path

import poet
from poet.metrics.runs import Run, read_runs
from poet.stages.confirmation import MASTERED_TEST, SOLVED_TEST
from poet.storage.logs import METRICS, read_table

THRESHOLDS = {"solved": SOLVED_TEST.threshold, "mastered": MASTERED_TEST.threshold}


def check_run(run: Run, arguments: argparse.Namespace) -> list[tuple[str, bool]]:
    """Print the run's milestones. Return whether each holds in Box2D."""
    world = poet.load_run(run.directory)
    rows = {row["iteration"]: row for row in read_table(run.directory, METRICS, world.iteration)}
    summary, foremost = world.get_status_summary(), world.get_foremost_pair()
    print(
        f"{run.directory}: {summary['solved']} solved and {summary['mastered']} mastered courses",
        f"in {world.env_steps / 1e6:.0f}M steps. The foremost pair is {foremost.id}.",
    )
    pairs = [pair for pair in world.pairs.values() if pair.solved is not None and pair.level >= arguments.min_class]
    pairs = sorted(pairs, key=lambda pair: (-pair.level, -pair.difficulty))[: arguments.hardest]
    results = []
    for pair_id in sorted({foremost.id, *(pair.id for pair in pairs)}):
        pair, agent = world.pairs[pair_id], f"{run.directory}:{pair_id}"
        scores = poet.evaluate(agent, engine="box2d", episodes=arguments.episodes, threads=arguments.threads)
        print(f"  pair {pair.id}, class {pair.level}, difficulty {pair.difficulty:.2f}: {pair.genome.describe()}")
        for milestone, threshold in THRESHOLDS.items():
            if (iteration := getattr(pair, milestone)) is not None:
                row = rows[iteration]
                results.append((milestone, scores["solved_rate"] >= threshold))
                print(f"    {milestone} at {row['env_steps'] / 1e6:.0f}M steps, {row['seconds'] / 60:.1f} minutes")
        own_rate = "" if pair.success_rate is None else f", and {pair.success_rate:.0%} in the run"
        print(
            f"    succeeds in {scores['solved_rate']:.0%} of {arguments.episodes} starts in Box2D{own_rate}", flush=True
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path, metavar="DIR")
    parser.add_argument("--min-class", type=int, default=0, help="skip courses below this difficulty class")
    parser.add_argument("--hardest", type=int, help="check only this many of each run's hardest solved courses")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    results = [result for run in read_runs(arguments.directories) for result in check_run(run, arguments)]
    for milestone in THRESHOLDS:
        verdicts = [has_passed for name, has_passed in results if name == milestone]
        print(f"{sum(verdicts)} of {len(verdicts)} checked courses that were called {milestone} pass in Box2D")


if __name__ == "__main__":
    main()
