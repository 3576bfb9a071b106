import json
import shutil
import tarfile

import pandas
import pytest
from small_recipes import RECIPES
from support import ROOT, create_small_learner

import poet

POINT = {"genome": "point", "stages.train.updates": 1, "stages.score": {"episodes": 1, "confirm": 0}}


def run_recipe(name, directory, iterations=2, **changes):
    preset, settings = RECIPES[name]
    settings = {**settings, "checkpoint_seconds": 0, **changes}
    return poet.run(preset, directory, iterations=iterations, set=settings, threads=1, quiet=True)


def fork_run(origin, directory, **options):
    return poet.run(out=directory, from_run=origin, threads=1, quiet=True, **options)


def read_files(directory):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.rglob("*") if path.is_file()}


def read_log(path):
    return pandas.read_csv(path).drop(columns="seconds", errors="ignore").to_csv()


@pytest.fixture(scope="module")
def origins(tmp_path_factory):
    directory = tmp_path_factory.mktemp("origins")
    for name in ("poet-mixed", "accel", "train-erl"):
        run_recipe(name, directory / name, 3)
    run_recipe("pbt", directory / "pbt", 3)
    return directory


@pytest.mark.parametrize("name", ["poet-mixed", "accel", "pbt", "train-erl"])
def test_unchanged_fork_equals_resumed_origin(name, origins, tmp_path):
    origin, fork = shutil.copytree(origins / name, tmp_path / "origin"), tmp_path / "fork"
    files, origin_status = read_files(origin), poet.status(origin)
    fork_run(origin, fork, iterations=3)
    assert read_files(origin) == files
    resumed = origin.rename(tmp_path / "resumed")

    expected, actual = (poet.resume(run, iterations=5, threads=1, quiet=True) for run in (resumed, fork))
    assert actual["digest"] == expected["digest"] != origin_status["digest"]
    assert expected["origin"] is None
    assert actual["origin"] == {"run": str(origin)} | {
        key: origin_status[key] for key in ("iteration", "env_steps", "digest")
    }
    for log_name in ("metrics.csv", "scores.csv"):
        assert read_log(fork / log_name) == read_log(resumed / log_name)
    assert (fork / "events.jsonl").read_text() == (resumed / "events.jsonl").read_text()


def test_fork_of_earlier_checkpoint_repeats_origin_unless_seed_differs(cli, tiny_run, tmp_path):
    assert f"Forked from {tiny_run} at iteration 6" in cli("run", "--from", f"{tiny_run}@6", "--out", "same")
    cli("run", "--from", f"{tiny_run}@6", "--out", "reseeded", "--seed", 1)
    digests = [json.loads(cli("status", run, "--json"))["digest"] for run in (tiny_run, "same", "reseeded")]
    assert digests[0] == digests[1] != digests[2]
    assert read_log(tmp_path / "same/metrics.csv") == read_log(tiny_run / "metrics.csv")


def test_learner_settings_reach_existing_agents_of_that_learner(origins, tmp_path):
    old_agents = poet.load_run(origins / "poet-mixed").agents
    assert {agent.learner.name for agent in old_agents.values()} == {"es", "ppo"}
    fork_run(origins / "poet-mixed", tmp_path / "fork", set=["learner.directions=3", "learner.shaping.horizon=20"])
    for agent_id, agent in poet.load_run(tmp_path / "fork").agents.items():
        expected = old_agents[agent_id].learner
        if expected.name == "es":
            expected = expected.replace(directions=3, shaping=expected.shaping.replace(horizon=20))
        assert agent.learner == expected


def test_negligible_learning_rate_freezes_forked_agent(origins, tmp_path):
    changes = {"learner.learning_rate": 1e-30}
    fork_run(origins / "accel", tmp_path / "frozen", iterations=5, set=changes)
    fork_run(origins / "accel", tmp_path / "learning", iterations=5)
    origin, frozen, learning = (
        poet.load_agent(run).weights for run in (origins / "accel", tmp_path / "frozen", tmp_path / "learning")
    )
    assert frozen == pytest.approx(origin, abs=1e-9)
    assert learning != pytest.approx(origin, abs=1e-9)


def test_pbt_values_are_kept_unless_their_key_is_set(origins, tmp_path):
    origin = poet.load_run(origins / "pbt")
    clip = origin.config.learner.clip
    assert {agent.learner.clip for agent in origin.agents.values()} != {clip}
    fork_run(origins / "pbt", tmp_path / "fork", set={"learner.clip": clip, "learner.epochs": 1})
    fork = poet.load_run(tmp_path / "fork")
    for agent_id, agent in fork.agents.items():
        assert agent.learner == origin.agents[agent_id].learner.replace(clip=clip, epochs=1)
        assert fork.pairs[agent_id].notes.get("clip", clip) == clip


@pytest.mark.parametrize(
    ("name", "setting", "key"),
    [
        ("pbt", "learner.network.hidden=[8]", "learner.network.hidden"),
        ("pbt", "learner.critic_hidden=[8]", "learner.critic_hidden"),
        ("pbt", "learner.shaping.normalise=false", "learner.shaping.normalise"),
        ("pbt", "stages.populate.pairs=5", "stages.populate.pairs"),
        ("pbt", "genome.horizon=50", "genome.horizon"),
        ("poet-mixed", "learner.name=ppo", "learner.name"),
        ("poet-mixed", "other_learners=[]", "other_learners"),
        ("accel", "stages.curate.capacity=2", "stages.curate.capacity"),
        ("accel", "stages.curate.regret=critic", "stages.curate.regret.name"),
        ("accel", "stages={curate: off, train: {}}", "stages.curate"),
        ("train-erl", "learner.rl.critics=3", "learner.rl.critics"),
        ("train-erl", "learner.search.spread=0.5", "learner.search.spread"),
    ],
)
def test_inapplicable_setting_is_refused_by_name(name, setting, key, origins, tmp_path):
    with pytest.raises(poet.UserError, match=f"{key} cannot change in a fork"):
        fork_run(origins / name, tmp_path / "fork", set=[setting])
    assert not (tmp_path / "fork").exists()


def test_genome_change_reaches_new_levels(origins, tmp_path):
    fork_run(origins / "accel", tmp_path / "fork", iterations=8, set={"genome.horizon": 30})
    assert {pair.genome.horizon for pair in poet.load_run(tmp_path / "fork").pairs.values()} == {30, 40}


def test_invalid_fork_arguments_exit_2(cli, tiny_run, tmp_path):
    for arguments, message in [
        (("poet", "--from", tiny_run), "no PRESET or FILE"),
        (("--from", "missing"), "no directory missing"),
        (("--from", f"{tiny_run}@99"), "no checkpoint of iteration 99"),
        (("--from", tiny_run, "--out", tiny_run / "fork"), "is inside"),
    ]:
        assert message in cli("run", *arguments, code=2)
    assert not list(tmp_path.iterdir())


def test_checkpoint_with_pruned_replay_is_refused(tmp_path):
    settings = {**POINT, "checkpoint_seconds": 0, "learner": create_small_learner("sac") | {"capacity": 300}}
    poet.run("train", tmp_path / "origin", iterations=6, set=settings, threads=1, quiet=True)
    with pytest.raises(poet.UserError, match="can be forked at: 4, 5, 6"):
        fork_run(f"{tmp_path}/origin@1", tmp_path / "fork")


def test_held_out_rows_carry_over_only_for_the_same_suite(tmp_path):
    run_recipe("train", tmp_path / "origin", held_out={"every_steps": 1, "episodes": 1})
    fork_run(tmp_path / "origin", tmp_path / "same", iterations=3, set={"learner.directions": 3})
    fork_run(tmp_path / "origin", tmp_path / "sampled", iterations=3, set={"held_out.sample": True})
    assert pandas.read_csv(tmp_path / "same/held_out.csv")["iteration"].unique().tolist() == [1, 2, 3]
    assert pandas.read_csv(tmp_path / "sampled/held_out.csv")["iteration"].unique().tolist() == [2, 3]
    origin_row, fork_row = poet.compare([tmp_path / "origin", tmp_path / "same"])
    assert fork_row["held_out"]["mean"] == origin_row["held_out"]["mean"]


@pytest.mark.parametrize("name", ["poet", "accel", "sac"])
def test_format_1_run_forks(name, tmp_path):
    with tarfile.open(ROOT / "tests/data/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, [member for member in archive if member.name.split("/")[0] == name], filter="data")
    files = read_files(tmp_path / name)
    digest = fork_run(tmp_path / name, tmp_path / "fork", iterations=4)["digest"]
    assert read_files(tmp_path / name) == files
    assert poet.resume(tmp_path / name, iterations=4, threads=1, quiet=True)["digest"] == digest
