"""The speed-up of ES under mpirun, and an estimate of it at rank counts that are not available.

python benchmarks/scaling.py [--ranks 1 2] [--pairs 8] [--estimate 256 1024]
"""

import argparse
import contextlib
import json
import math
import pickle
import time

import numpy as np
from workload import BYTES_PER_SECOND, MESSAGE_SECONDS, RunMeasurement, build_population_settings, measure_run

import poet
from agents.rollouts.batch import PartialResult
from agents.rollouts.registry import prepare_engine
from agents.rollouts.walker.cpu import CpuBatch
from poet.executors.executor import Executor
from poet.loop import iterate

EPISODES = 512
SAMPLED_RANKS = 16


def measure_speed(ranks: int, agent: str, pairs: int) -> RunMeasurement:
    settings = build_population_settings(agent, pairs, EPISODES, 1)
    options = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    return measure_run(["train", "--iterations=3", *options], ["mpirun", "-n", str(ranks)])


def count_steps(parts: list[PartialResult]) -> int:
    return sum(part.summaries["steps"].sum() for part in parts)


def print_estimate(ranks: int, agent: str, pairs: int) -> None:
    """Time the parts of one ES update on this core, and sum them into an estimate for `ranks` ranks."""
    settings = build_population_settings(agent, pairs, EPISODES, 1)
    prepare_engine("walker", "cpu")
    initial_world = poet.World(
        poet.load_config("train", {**settings, "stages.train": "off", "stages.score.episodes": 1})
    )
    world = Executor("cpu").run(iterate(initial_world))
    job = poet.load_config("train", settings).stages["train"](world, poet.Key(0))
    clock = time.process_time

    start_time = clock()
    requests = next(job)
    message = pickle.dumps(requests, pickle.HIGHEST_PROTOCOL)
    serial_seconds, start_time = clock() - start_time, clock()
    batch = CpuBatch(pickle.loads(message), "cpu")
    work_units = batch.split_work(ranks)
    unpack_seconds = clock() - start_time

    rank_results, play_seconds = [], []
    for rank in range(SAMPLED_RANKS):
        start_time = clock()
        rank_results.append(batch.play(iter(work_units[rank::ranks])))
        play_seconds.append(clock() - start_time)
    start_time = clock()
    full_batch = batch.play(
        iter([np.concatenate([part.episodes for rank_result in rank_results for part in rank_result])[:2048]])
    )
    ideal_seconds = (
        (clock() - start_time)
        / count_steps(full_batch)
        * np.mean([count_steps(rank_result) for rank_result in rank_results])
    )

    replies = [pickle.dumps(rank_result) for rank_result in rank_results] * (ranks // SAMPLED_RANKS)
    start_time = clock()
    outcomes = CpuBatch.collect(requests, [part for reply in replies for part in pickle.loads(reply)])
    with contextlib.suppress(StopIteration):
        job.send(outcomes)
    serial_seconds += clock() - start_time
    network_seconds = (len(message) * math.log2(ranks) + sum(map(len, replies))) / BYTES_PER_SECOND + (
        len(work_units) + ranks
    ) * MESSAGE_SECONDS
    slowest_seconds = np.mean(play_seconds) + np.std(play_seconds, ddof=1) * math.sqrt(2 * math.log(ranks))
    total_seconds = serial_seconds + unpack_seconds + network_seconds + slowest_seconds
    print(
        f"{ranks} ranks, {pairs} pairs: rank 0 alone {1e3 * serial_seconds:.0f} ms,",
        f"unpacking {1e3 * unpack_seconds:.0f} ms, {len(message) / 1e6:.2f} MB out and",
        f"{sum(map(len, replies)) / 1e6:.2f} MB back ({1e3 * network_seconds:.0f} ms),",
        f"slowest rank {1e3 * slowest_seconds:.0f} ms, ideal {1e3 * ideal_seconds:.0f} ms:",
        f"estimated efficiency {ideal_seconds / total_seconds:.0%}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ranks", type=int, nargs="*", default=[1, 2])
    parser.add_argument("--estimate", type=int, nargs="*", default=[])
    parser.add_argument("--pairs", type=int, default=8)
    parser.add_argument("--agent", default="sprinter")
    arguments = parser.parse_args()
    rates = []
    for ranks in arguments.ranks:
        rate, digest, megabytes = measure_speed(ranks, arguments.agent, arguments.pairs)
        rates.append(rate)
        print(
            f"{ranks} ranks: {rate:,.0f} steps/s, {rate / rates[0]:.2f}x, {megabytes:.0f} MB a rank, digest {digest}",
            flush=True,
        )
    for ranks in arguments.estimate:
        print_estimate(ranks, arguments.agent, arguments.pairs)


if __name__ == "__main__":
    main()
