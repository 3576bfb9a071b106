"""One digest, however the work is spread and however often it is stopped."""

import json

import numpy as np
import pytest
from support import POET, TINY, build_mpirun_prefix, run_command, run_job

import poet
from agents.rollouts.jobs import Call
from agents.rollouts.walker.work_units import split_episodes
from environments.core.stored import Chunk
from poet.executors.chunk_cache import OwnerCache, WorkerCache


def test_threads(tiny_run, tmp_path):
    assert poet.run(TINY, tmp_path, threads=2, quiet=True)["digest"] == poet.status(tiny_run)["digest"]


@pytest.mark.parametrize(
    ("ranks", "resuming_ranks"),
    [(2, 3), pytest.param(3, 2, marks=pytest.mark.full), pytest.param(1, 7, marks=pytest.mark.full)],
)
def test_ranks_and_resuming_with_others(tiny_run, tmp_path, ranks, resuming_ranks):
    run_command("run", TINY, "--out", tmp_path, "--iterations", 4, prefix=[*build_mpirun_prefix(ranks), *POET])
    run_command("resume", tmp_path, "--iterations", 8, prefix=[*build_mpirun_prefix(resuming_ranks), *POET])
    assert poet.status(tmp_path)["digest"] == poet.status(tiny_run)["digest"]
    assert (tmp_path / "events.jsonl").read_text() == (tiny_run / "events.jsonl").read_text()


@pytest.mark.parametrize("pairs", [1, 3])
def test_threads_within_ranks(pairs, tmp_path):
    """The network is large enough for the shards' gradients to be separate calls."""
    learner = {"name": "ppo", "network": {"hidden": [128, 128]}, "lanes": 6, "shards": 3, "steps": 3000, "epochs": 1}
    settings = {"learner": learner | {"minibatch": 3000, "critic_warm_up": 0}, "genome.horizon": 50}
    settings |= {"stages.populate.pairs": pairs, "stages.train.updates": 1, "stages.score.episodes": 400}
    options = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    arguments = "run", "train", *options, "--iterations=2", "--threads=2", "--out", tmp_path / "ranks"
    assert "4 workers" in run_command(*arguments, prefix=[*build_mpirun_prefix(2), *POET]).stderr
    expected = poet.run("train", tmp_path / "alone", iterations=2, set=settings, threads=1, quiet=True)
    assert poet.status(tmp_path / "ranks")["digest"] == expected["digest"]


def test_transitions_of_a_population_stay_on_their_ranks():
    config = poet.load_config("poet-cluster", {"stages.populate.pairs": 2})
    world = poet.World(config, iteration=1)
    run_job(config.stages["populate"](world, poet.Key(0)))
    assert [type(request) for request in next(config.stages["train"](world, poet.Key(0)))] == [Call, Call]


def test_ranks_that_request_more_work_units_agree():
    arguments = "evaluate", "sprinter", "--on", "stump", "--episodes", 700, "--json"
    alone, ranks = (
        run_command(*arguments, prefix=prefix).stdout for prefix in (POET, [*build_mpirun_prefix(2), *POET])
    )
    assert alone.partition("steps_per_second")[0] == ranks.partition("steps_per_second")[0]


def test_different_seed_changes_digest(tiny_run, tmp_path):
    assert poet.run(TINY, tmp_path, seed=1, quiet=True)["digest"] != poet.status(tiny_run)["digest"]


@pytest.mark.parametrize("limits", [(192, 16), (1, 1)])
def test_work_units_cover_every_episode_once(limits):
    for episodes in (0, 1, 2, 7, 385, 5000):
        for workers in (1, 3, 64):
            work_units = split_episodes(episodes, workers, *limits)
            assert sorted(np.concatenate(work_units)) == list(range(episodes))
            assert len(work_units) >= workers


def test_chunk_is_sent_once_and_evicted_with_its_owner():
    owner, worker, chunk = OwnerCache(2), WorkerCache(), Chunk.from_array(np.arange(10_000))
    first, second = owner.pack_call([chunk], 1), owner.pack_call([chunk], 1)
    assert len(second[1]) < 200 < len(first[1])
    worker.unpack_call(*first)
    result = worker.pack_result(worker.unpack_call(*second))
    assert len(result) < 200
    assert owner.unpack_result(result, 1)[0] is chunk
    del chunk
    worker.unpack_call(*owner.pack_call([], 1))
    assert not worker.chunks
