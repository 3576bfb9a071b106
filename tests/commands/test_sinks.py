import shutil
import sys
from typing import ClassVar

import numpy as np
import pandas
import pytest
from small_recipes import RECIPES
from support import TINY, run_command
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import poet

SETTINGS = {"sinks": ["tensorboard"], "held_out": {"every_steps": 1, "episodes": 1}, "checkpoint_seconds": 0}


class RecordingSink(poet.Sink):
    name: str = "recording"
    failing_method: str = ""
    calls: ClassVar[list] = []

    def record_call(self, method, *arguments):
        self.calls.append((method, *arguments))
        if method == self.failing_method:
            raise ConnectionError("tracker is offline")

    def open(self, run_directory, config, env_steps):
        self._connection = object()
        self.record_call("open", env_steps)

    def write_scalars(self, scalars, env_steps):
        self.record_call("write_scalars", env_steps)

    def flush(self):
        self.record_call("flush")

    def close(self):
        self.record_call("close")


def read_series(run):
    """Return the (step, value) points of each tag, as stored, without TensorBoard's removal of repeated steps."""
    series = {}
    for path in sorted((run / "tensorboard").iterdir()):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                series.setdefault(value.tag, []).append((event.step, value.simple_value))
    return series


def run_accel(directory, **changes):
    preset, settings = RECIPES["accel"]
    return poet.run(preset, directory, iterations=6, set=settings | changes, threads=1, quiet=True)


@pytest.fixture(scope="module")
def logged_run(tmp_path_factory):
    run_accel(directory := tmp_path_factory.mktemp("logged"), **SETTINGS)
    return directory


def test_sink_leaves_digest_unchanged(logged_run, tmp_path):
    assert run_accel(tmp_path)["digest"] == poet.status(logged_run)["digest"]


def test_event_files_match_logs_and_state(logged_run):
    series, world = read_series(logged_run), poet.load_run(logged_run)
    metrics, held_out = (pandas.read_csv(logged_run / name) for name in ("metrics.csv", "held_out.csv"))
    assert series["run/admitted"] == list(zip(metrics["env_steps"], metrics["admitted"], strict=True))
    means = held_out.groupby("env_steps")["mean"].mean()
    assert np.array(series["held_out/mean"]) == pytest.approx(np.array(list(means.items())))
    assert series["held_out_mean/stump"][-1][1] == pytest.approx(held_out.query("course == 'stump'")["mean"].iloc[-1])

    diagnostics = world.agents[0].state.diagnostics
    assert {"entropy", "explained_variance"} <= set(diagnostics)
    assert {name: series[f"learner/ppo/{name}"][-1][1] for name in diagnostics} == pytest.approx(diagnostics)
    roughness = [pair.genome.genes()["roughness"] for pair in world.get_active_pairs() if pair.id]
    assert series["genes/roughness/mean"][-1] == pytest.approx((world.env_steps, np.mean(roughness)))
    assert {"genes/gap_high/max", "curriculum/regret/mean"} <= set(series)


@pytest.mark.parametrize("incomplete_record", [b"", b"\x40\0\0", bytes(40)], ids=["none", "short", "zeros"])
def test_resume_after_kill_neither_repeats_nor_loses_steps(incomplete_record, logged_run, tmp_path):
    run = shutil.copytree(logged_run, tmp_path / "run")
    for path in sorted(run.glob("checkpoints/*.zip"))[3:]:
        path.unlink()
    poet.resume(run, iterations=4, threads=1, quiet=True)
    with max((run / "tensorboard").iterdir()).open("ab") as file:
        file.write(incomplete_record)
    poet.resume(run, iterations=6, threads=1, quiet=True)
    actual, expected = read_series(run), read_series(logged_run)
    assert [step for step, _ in actual.pop("run/seconds")] == [step for step, _ in expected.pop("run/seconds")]
    assert actual == expected


def test_user_sink_receives_each_iteration_across_a_resume(tmp_path):
    RecordingSink.calls.clear()
    poet.run(TINY, tmp_path, iterations=1, set=["sinks=recording"], quiet=True)
    poet.resume(tmp_path, iterations=2, quiet=True)
    first, second = pandas.read_csv(tmp_path / "metrics.csv")["env_steps"]
    assert [call for call in RecordingSink.calls if call != ("flush",)] == [
        *(("open", 0), ("write_scalars", first), ("close",)),
        *(("open", first), ("write_scalars", second), ("close",)),
    ]
    # Another process does not define the class.
    run_command("export", tmp_path, "--out", tmp_path / "agent.json")


@pytest.mark.parametrize("method", ["open", "write_scalars", "flush", "close"])
def test_failing_sink_is_reported_once_and_run_continues(method, tiny_run, tmp_path, caplog):
    sinks = [{"name": "recording", "failing_method": method}, "tensorboard"]
    assert poet.run(TINY, tmp_path, set={"sinks": sinks}, quiet=True)["digest"] == poet.status(tiny_run)["digest"]
    assert caplog.text.count("tracker is offline") == 1
    assert len(read_series(tmp_path)["run/active"]) == 8


def test_missing_library_is_refused_but_stored_run_opens(logged_run, tmp_path, monkeypatch):
    run = shutil.copytree(logged_run, tmp_path / "run")
    for name in [name for name in sys.modules if name.partition(".")[0] == "tensorboard"]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(poet.UserError, match=r"\[tensorboard\]"):
        run_accel(tmp_path / "new", sinks="tensorboard")
    assert not (tmp_path / "new").exists()
    with pytest.raises(poet.UserError, match=r"\[tensorboard\]"):
        poet.resume(run)
    assert poet.evaluate(run, episodes=1)["episodes"] == 1

    config_path = run / "config.yaml"
    config_path.write_text(config_path.read_text().replace("sinks:\n- {name: tensorboard}", "sinks: []"))
    assert poet.resume(run, iterations=7, quiet=True)["iteration"] == 7


def test_tensorboard_does_not_import_torch(tmp_path):
    script = (
        "import sys, poet; poet.run(*sys.argv[1:], iterations=1, set=['sinks=[tensorboard]']);"
        "assert 'torch' not in sys.modules"
    )
    run_command("-c", script, TINY, tmp_path, prefix=[sys.executable])
    assert read_series(tmp_path)["run/iteration"][0][1] == 1
