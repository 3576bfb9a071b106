"""Estimate the parallel efficiency of `poet-cluster` at rank counts that are not available, from parts timed here.

python benchmarks/cluster.py [--ranks 64 128] [--sampled-calls 12] [--set KEY=VALUE]...

It runs each stage once, on a population that can already walk, and schedules each round's measured parts as the MPI
executor would. A stage's time is divided by its interval.
Only a sample of the training calls and of each batch's episodes is played.
The others repeat their times and results. The network's speed is assumed, in workload.py.
"""

import argparse
import heapq
import math
import pickle
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import yaml
from workload import BYTES_PER_SECOND, MESSAGE_SECONDS

import poet
from agents.rollouts.batch import PartialResult
from agents.rollouts.jobs import Call, CallResult
from agents.rollouts.registry import prepare_engine
from poet.executors.executor import BatchSpec, Executor

SAMPLED_RANKS = 4
POLL_SECONDS = 0.002
"""The executor's longest polling interval. A round waits for it twice, and so does each call."""
_FULL_RATE_EPISODES = 768


def time_call[T](function: Callable[[], T]) -> tuple[T, float]:
    start_time = time.process_time()
    return function(), time.process_time() - start_time


def copy_message(message: Any) -> tuple[Any, int, float]:
    """Return `message` as another rank receives it, its bytes, and the seconds to pickle and unpickle it."""
    data, dump_seconds = time_call(lambda: pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    copy, load_seconds = time_call(lambda: pickle.loads(data))
    return copy, len(data), dump_seconds + load_seconds


class EstimatingExecutor(Executor):
    """Adds up `seconds`, the estimated time of each kind of part on `rank_count` ranks, and `work_seconds`."""

    def __init__(self, rank_count: int, sampled_call_count: int) -> None:
        super().__init__("cpu")
        self.rank_count, self.sampled_call_count = rank_count, sampled_call_count
        self.seconds: dict[str, float] = Counter()
        self.work_seconds = self.round_seconds = self.byte_count = 0.0

    def _run_round(self, calls: list[Call], spec: BatchSpec | None) -> tuple[list[CallResult[object]], list[object]]:
        self.seconds["messages"] += 2 * POLL_SECONDS + self.rank_count * MESSAGE_SECONDS
        result, seconds = time_call(lambda: (self._run_calls(calls), self._play_batch(spec) if spec else []))
        self.round_seconds += seconds
        return result

    def _run_calls(self, calls: list[Call]) -> list[CallResult[object]]:
        """Rank 0 sends and receives one call at a time, and each goes to the first rank that is free."""
        samples = []
        for call in calls[: self.sampled_call_count]:
            call, sent_bytes, send_seconds = copy_message(call)
            result, seconds = time_call(lambda: self.run_call(call))
            result, received_bytes, receive_seconds = copy_message(result)
            byte_count = sent_bytes + received_bytes
            message_seconds = send_seconds + receive_seconds + byte_count / BYTES_PER_SECOND
            samples.append((result, seconds, byte_count, message_seconds))
        samples = [samples[index % len(samples)] for index in range(len(calls))]
        end_times, dispatch_time = [0.0] * self.rank_count, 0.0
        for _, seconds, byte_count, message_seconds in samples:
            dispatch_time = max(dispatch_time, end_times[0]) + message_seconds
            heapq.heapreplace(end_times, dispatch_time + 2 * POLL_SECONDS + seconds)
            self.work_seconds, self.byte_count = self.work_seconds + seconds, self.byte_count + byte_count
        self.seconds["training"] += max(end_times)
        return [result for result, *_ in samples]

    def _play_batch(self, spec: BatchSpec) -> list[object]:
        """Every rank unpacks the whole batch, and plays an equal share of its work units."""
        spec, byte_count, copy_seconds = copy_message(spec)
        batch, build_seconds = time_call(lambda: spec.build(self.engine))
        units = batch.split_work(self.rank_count)
        shares = [units[rank :: self.rank_count] for rank in range(self.rank_count)]
        busy_shares = [share for share in shares if len(share[0])]
        played = [time_call(lambda: batch.play(iter(share))[0]) for share in busy_shares[:SAMPLED_RANKS]]
        seconds = [seconds for _, seconds in played]
        self.seconds["unpacking"] += copy_seconds + build_seconds
        self.seconds["messages"] += byte_count * math.log2(self.rank_count) / BYTES_PER_SECOND
        self.seconds["messages"] += len(units) * MESSAGE_SECONDS
        self.seconds["episodes"] += np.mean(seconds) + np.std(seconds) * math.sqrt(2 * math.log(len(busy_shares)))
        self.byte_count += byte_count

        # One core would play the same episodes with full lanes. The episodes that were not played get these results.
        episodes = np.concatenate(units)
        (sample,), sample_seconds = time_call(lambda: batch.play(iter([episodes[:_FULL_RATE_EPISODES]])))
        self.work_seconds += sample_seconds * len(episodes) / len(sample.episodes)
        return [self._extend_sample(sample, episodes)]

    def _extend_sample(self, sample: PartialResult, episodes: np.ndarray) -> PartialResult:
        """Give each episode the result of the played one that is nearest in the batch, so usually of its request."""
        order = sample.episodes.argsort()
        sources = order[sample.episodes[order].searchsorted(episodes).clip(max=len(order) - 1)]
        return replace(sample, episodes=episodes, summaries=sample.summaries[sources])


def print_estimate(rank_count: int, sampled_call_count: int, settings: dict[str, Any]) -> None:
    config = poet.load_config("poet-cluster", {"stages.populate.agent": "generalist", **settings})
    world, total_seconds, work_seconds = poet.World(config).start_next_iteration(), 0.0, 0.0
    for label, stage in config.stages.items():
        executor = EstimatingExecutor(rank_count, sampled_call_count)
        _, seconds = time_call(lambda: executor.run(stage(world, poet.Key(config.seed).child(label))))
        if label != "populate":
            executor.seconds["rank 0 alone"] = seconds - executor.round_seconds
            total_seconds += sum(executor.seconds.values()) / stage.every
            work_seconds += executor.work_seconds / stage.every
            print(
                f"  {label}, every {stage.every}: one core {executor.work_seconds:.0f} s;",
                *(f"{name} {part_seconds:.2f} s," for name, part_seconds in executor.seconds.items()),
                f"{executor.byte_count / 1e6:.0f} MB of messages",
                flush=True,
            )
    print(f"{rank_count} ranks: estimated efficiency {work_seconds / rank_count / total_seconds:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ranks", type=int, nargs="+", default=[64])
    parser.add_argument("--sampled-calls", type=int, default=12)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    settings = {key: yaml.safe_load(value) for key, value in (text.split("=", 1) for text in arguments.set)}
    prepare_engine("walker", "cpu")
    for rank_count in arguments.ranks:
        print_estimate(rank_count, arguments.sampled_calls, settings)


if __name__ == "__main__":
    main()
