"""Whether ANNECS keeps growing, and whether the courses that it counts were too easy for an earlier agent.

python benchmarks/annecs.py DIR [--audit-every N] [--threads N]

DIR is a run or a sweep of a POET preset. Admission judges a course's novelty from few episodes. The audit repeats that
test for every Nth counted course, with more episodes and on other starts.
"""

import argparse
from pathlib import Path

import numpy as np
from claims import format_estimate

import poet
from agents.rollouts.jobs import Job, gather
from poet.executors.launch import launch
from poet.metrics.runs import Run, read_runs
from poet.stages.coevolution.admit import Admit
from poet.state.world import Pair, World
from poet.storage.logs import METRICS, read_table
from transfer.scores import compute_score_matrix

AUDIT_ROUNDS = ((None, 3), (5, 12), (1, 32))
"""How many of the best agents enter each round, and the episodes that each plays."""


def score_earlier_agents(world: World, pair: Pair, admit: Admit) -> Job[float]:
    """Return the best earlier agent's score on `pair`, leaving out pairs that were mastered after its admission."""
    earlier = [other for other in world.pairs.values() if other.id < pair.id and (other.mastered or 0) <= pair.admitted]
    policies = [world.get_best_policy(other) for other in earlier]
    for agent_count, episodes in AUDIT_ROUNDS:
        key = poet.Key(pair.id).child("audit", episodes)
        scores = yield from compute_score_matrix(
            policies[:agent_count], [pair.genome], episodes, key, admit.contest.patience, admit.contest.sample
        )
        policies = [policies[index] for index in np.argsort(-scores[:, 0])]
    return float(scores.max(initial=-np.inf))


def report_run(run: Run, arguments: argparse.Namespace) -> float:
    """Print the run's figures. Return the second half's gain in ANNECS, as a percentage of the first half's."""
    world = poet.load_run(run.directory)
    admit = next(stage for stage in world.config.stages.values() if isinstance(stage, Admit))
    engine = world.config.genome.domain_name, world.config.engine_name, world.config.imports
    rows = read_table(run.directory, METRICS, world.iteration)
    midpoint = max((row["iteration"] for row in rows if row["env_steps"] <= world.env_steps / 2), default=0)
    halves: tuple[list[Pair], list[Pair]] = [], []
    for pair in world.pairs.values():
        if pair.novel and pair.solved is not None:
            halves[pair.solved > midpoint].append(pair)
    print(f"{run.directory}, {world.env_steps / 1e6:.0f}M steps")
    for name, pairs in zip(("first", "second"), halves, strict=True):
        job = gather([score_earlier_agents(world, pair, admit) for pair in pairs[:: arguments.audit_every]])
        scores = np.array(launch(lambda start, job=job: start(*engine).run(job), arguments.threads))
        novel_count = (scores <= admit.criterion[1]).sum()
        print(f"  {name} half: ANNECS gains {len(pairs)}; {novel_count} of {len(scores)} pass the audit", flush=True)
    return 100 * len(halves[1]) / max(len(halves[0]), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--audit-every", type=int, default=1)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    percentages = [report_run(run, arguments) for run in read_runs([arguments.directory])]
    print(f"The second half's gain, in percent of the first half's: {format_estimate(percentages)}")


if __name__ == "__main__":
    main()
