"""`compare` on copies of a real run, with edited summaries and known logs."""

import csv
import io
import json
import shutil
import sys
import tarfile
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from rich.console import Console
from scipy import stats
from support import ROOT, run_command

import poet
from poet.metrics.report import format_comparison

SETTINGS = {"genome": "point", "learner.directions": 2, "stages.score": {"episodes": 1, "confirm": 0}}
SETTINGS |= {"stages.train.updates": 1}


@pytest.fixture(scope="module")
def real_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("real") / "run"
    poet.run("train", directory, iterations=4, set=SETTINGS, threads=1, quiet=True)
    return directory


def edit_checkpoints(directory, edit_documents):
    for path in (directory / "checkpoints").glob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        config, status = json.loads(members["config.json"]), json.loads(members["status.json"])
        edit_documents(config, status)
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in (
                members | {"config.json": json.dumps(config), "status.json": json.dumps(status)}
            ).items():
                archive.writestr(name, content)


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def make_run(real_run, tmp_path):
    """Return a factory of runs whose metrics are linear in steps. `returns` are the courses' values at step 1000."""

    def create_run(name, seed=0, steps=1000, returns=None, suite="suite", is_finished=True, learner=(), **settings):
        directory = shutil.copytree(real_run, tmp_path / name)
        metrics = []
        for iteration in range(1, 5):
            env_steps = steps * iteration // 4
            counts = dict.fromkeys(("admitted", "solved", "annecs", "hardest_solved"), 0)
            progress = {"iteration": iteration, "env_steps": env_steps, "seconds": env_steps / 10}
            metrics.append(progress | counts | {"best_score": env_steps / 100 + seed})
        write_csv(directory / "metrics.csv", metrics)
        if returns:
            settings = {"held_out": {"suite": suite, "every_steps": seed + 1, "sample": False}} | settings
            rows = [
                {"iteration": iteration, "env_steps": steps * iteration // 4, "seconds": steps * iteration / 40}
                | {"course": course, "mean": value * steps * iteration / 4000, "solved_rate": seed % 2, "pair": 0}
                for iteration in (0, 1, 4)
                for course, value in returns.items()
            ]
            write_csv(directory / "held_out.csv", rows)

        def edit_documents(config, status):
            config.update(seed=seed, iterations=4 if is_finished else 400, **settings)
            config["learner"].update(learner)
            if status["iteration"] == 4:
                status.update(metrics[-1])

        edit_checkpoints(directory, edit_documents)
        return directory

    return create_run


def render_report(rows):
    console = Console(file=io.StringIO(), width=160)
    for item in format_comparison(rows):
        console.print(item) if not isinstance(item, str) else console.file.write(item + "\n")
    return console.file.getvalue()


def test_real_runs_are_compared_at_the_shorter_budget(real_run, tmp_path):
    poet.run("train", tmp_path / "long", seed=1, iterations=12, set=SETTINGS, threads=1, quiet=True)
    short_status = poet.run("train", tmp_path / "short", seed=1, iterations=4, set=SETTINGS, threads=1, quiet=True)
    assert short_status["env_steps"] == poet.status(real_run)["env_steps"]
    (row,) = poet.compare([real_run, tmp_path / "long"])
    assert (row["seeds"], row["env_steps"]["mean"], row["held_out"]) == ([0, 1], short_status["env_steps"], None)
    scores = poet.status(real_run)["best_score"], short_status["best_score"]
    assert row["best_score"]["mean"] == pytest.approx(np.mean(scores))
    assert row["best_score"]["stderr"] == pytest.approx(stats.sem(scores))
    assert row["best_score"]["interval"] == pytest.approx(stats.ttest_1samp(scores, 0).confidence_interval())


def test_training_intervals_are_printed_and_saved(make_run, tmp_path):
    runs = [make_run(f"seed-{seed}", seed) for seed in range(3)]
    rows = poet.compare(runs, tmp_path / "table.csv")
    lower, upper = stats.ttest_1samp([10, 11, 12], 0).confidence_interval()
    assert f"11.00 [{lower:.2f}, {upper:.2f}]" in render_report(rows)
    with (tmp_path / "table.csv").open(encoding="utf-8-sig") as file:
        record = next(record for record in csv.DictReader(file) if record["metric"] == "best_score")
    assert (float(record["lower"]), float(record["upper"])) == pytest.approx((lower, upper))


def test_interval_of_a_count_is_not_negative(make_run):
    runs = [make_run(f"seed-{seed}", seed) for seed in range(2)]
    edit_checkpoints(runs[0], lambda config, status: status.update(mastered=1))
    (row,) = poet.compare(runs)
    assert row["mastered"]["interval"] == pytest.approx([0, stats.ttest_1samp([1, 0], 0).confidence_interval().high])


def test_ignored_settings_do_not_separate_groups(make_run, tmp_path):
    for seed in range(2):
        make_run(f"seed-{seed}", seed, learner={"directions": 2 + seed, "sigma": 1 + seed})
    assert len(poet.compare(tmp_path, ignore="learner.directions")) == 2
    for ignore in ("Learner", ["learner.directions", "learner.sigma"]):
        assert [row["seeds"] for row in poet.compare(tmp_path, ignore=ignore)] == [[0, 1]]
    with pytest.raises(poet.UserError, match=r"Did you mean 'learner\.directions'"):
        poet.compare(tmp_path, ignore="learner.direction")
    with pytest.raises(poet.UserError, match="'title' is not a setting"):
        poet.compare(tmp_path, ignore="title")


def test_repeated_seed_counts_once(make_run, tmp_path, caplog):
    original = make_run("original", returns={"a": 1})
    shutil.copytree(original, tmp_path / "copy")
    (tmp_path / "link").symlink_to(original)
    shorter = make_run("shorter", steps=600, returns={"a": 5})
    (row,) = poet.compare([shorter, original, tmp_path / "copy", tmp_path / "link", original / ".." / "original"])
    assert (row["seeds"], row["runs"], row["env_steps"]["mean"]) == ([0], [str(original)], 1000)
    assert (row["best_score"]["stderr"], row["held_out"]["interval"], row["held_out"]["mean"]) == (None, None, 1)
    assert caplog.text.count("count as one sample") == 2


def test_held_out_scores_are_interpolated_to_the_common_budget(make_run, tmp_path):
    for seed in range(4):
        make_run(f"a/seed-{seed}", seed, 1000 + 400 * seed, {"x": seed, "y": 10 * seed}, title="a")
    make_run("b", 0, 4000, {"y": 10, "x": -1}, title="b")
    first, second = poet.compare(tmp_path)
    held_out = first["held_out"]
    assert (held_out["env_steps"], first["best_score"]["mean"], second["best_score"]["mean"]) == (1000, 11.5, 10)
    assert (held_out["mean"], held_out["iqm"], held_out["solved_rate"]) == pytest.approx((8.25, 4, 0.5))
    assert held_out["interval"][0] < held_out["stratified_interval"][0] < 4 < held_out["interval"][1]
    assert (held_out["courses"]["y"]["mean"], second["held_out"]["courses"]["y"]["mean"]) == pytest.approx((15, 10))
    assert held_out["probability_of_improvement"] == {"b": {"probability": (1 + 2.5 / 4) / 2, "interval": None}}
    assert json.loads(json.dumps([first, second], allow_nan=False)) == poet.compare(tmp_path)


@pytest.mark.parametrize(("steps", "expected_seeds"), [(40, [0]), (800, [0, 1, 2])])
def test_unfinished_runs_set_the_budget_unless_far_shorter(make_run, tmp_path, caplog, steps, expected_seeds):
    make_run("seed-0")
    for seed in (1, 2):
        make_run(f"seed-{seed}", seed, steps, is_finished=False)
    (row,) = poet.compare([tmp_path])
    assert (row["seeds"], row["env_steps"]["mean"]) == (expected_seeds, 1000 if steps == 40 else 800)
    assert str(tmp_path / "seed-2") in caplog.text


def test_steps_selects_the_budget(make_run, tmp_path):
    make_run("short", 0, 400), make_run("long", 1)
    (row,) = poet.compare([tmp_path], steps=600)
    assert (row["seeds"], row["best_score"]["mean"]) == ([1], 7)
    with pytest.raises(poet.UserError, match="1,000"):
        poet.compare([tmp_path], steps=1001)


def test_sweep_reports_empty_and_corrupt_runs(make_run, tmp_path, caplog):
    make_run("sweep/a/seed-0")
    for path in (make_run("sweep/a/seed-1", 1) / "checkpoints").iterdir():
        path.write_bytes(b"corrupt")
    make_run("sweep/a/seed-2", 2, steps=0)
    (tmp_path / "sweep/a/seed-3").mkdir()
    (tmp_path / "sweep/sweep.json").write_text("{}")
    (tmp_path / "sweep/a/cycle").symlink_to(tmp_path / "sweep/a")
    for directories in ([tmp_path / "sweep"], list((tmp_path / "sweep").iterdir())):
        assert [row["seeds"] for row in poet.compare(directories)] == [[0]]
    assert all(f"seed-{seed}" in caplog.text for seed in (1, 2, 3))
    (tmp_path / "empty").mkdir()
    for name in ("missing", "empty", "sweep/a/seed-1", "sweep/a/seed-3"):
        with pytest.raises(poet.UserError, match=name):
            poet.compare([tmp_path / name], tmp_path / "plot.png")
    assert not (tmp_path / "plot.png").exists()


@pytest.mark.parametrize(
    "difference",
    [{"suite": "other"}, {"returns": {"y": 100}}, {"held_out": {"suite": "suite", "sample": True}}],
    ids=["name", "courses", "sample"],
)
def test_different_suites_are_not_pooled_or_ranked(make_run, tmp_path, difference):
    for seed in (0, 1):
        make_run(f"a{seed}", seed, returns={"x": 1}, title="a")
    make_run("a2", 2, title="a", sinks=["tensorboard"])
    make_run("a3", 3, **{"returns": {"x": 100}, "title": "a"} | difference)
    make_run("b", **{"returns": {"x": 100}, "title": "b"} | difference)
    make_run("c", returns={"x": 2}, title="c")
    first, second, _ = rows = poet.compare([tmp_path])
    assert (first["seeds"], first["held_out"]["seeds"], first["held_out"]["mean"]) == ([0, 1, 2, 3], [0, 1], 1)
    assert list(first["held_out"]["probability_of_improvement"]) == ["c"]
    assert [summary["seeds"] for summary in first["other_held_out"]] == [[3]]
    assert second["held_out"]["probability_of_improvement"]["a"]["probability"] == 0.5
    assert render_report(rows).count("Held-out suite") == 2


def test_user_suites_are_labelled_by_name_and_pooled_by_definition(make_run, tmp_path):
    for seed, course in enumerate(("flat", "flat", "stump")):
        make_run(f"seed-{seed}", seed, returns={"x": 1}, suite={"name": "mine", "courses": {"x": course}})
    (row,) = poet.compare(tmp_path)
    summaries = [row["held_out"], *row["other_held_out"]]
    assert [(summary["suite"], summary["seeds"]) for summary in summaries] == [("mine", [0, 1]), ("mine (2)", [2])]


def test_incomplete_evaluation_lowers_the_held_out_budget(make_run):
    path = make_run("run", returns={"x": 4, "y": 8}) / "held_out.csv"
    path.write_text("\n".join(path.read_text().splitlines()[:-1]) + "\n")
    (row,) = poet.compare([path.parent])
    assert (row["env_steps"]["mean"], row["held_out"]["env_steps"], row["held_out"]["mean"]) == (1000, 250, 1.5)


def test_labels_name_the_differing_settings(make_run, tmp_path):
    grid = [(directions, optimiser) for directions in (2, 10) for optimiser in ("adam", "sgd")]
    for directions, optimiser in grid:
        make_run(f"{directions}-{optimiser}", learner={"directions": directions, "optimiser": optimiser}, title="a")
    make_run("other", title="b")
    expected = [f"a, learner.directions={directions}, learner.optimiser={optimiser}" for directions, optimiser in grid]
    assert [row["config"] for row in poet.compare([tmp_path])] == [*expected, "b"]


def test_stage_order_is_part_of_the_recipe(make_run, tmp_path):
    make_run("first")
    edit_checkpoints(
        make_run("second", 1), lambda config, _: config.update(stages=dict(reversed(config["stages"].items())))
    )
    assert [row["seeds"] for row in poet.compare([tmp_path])] == [[0], [1]]


def test_forks_are_pooled_only_with_forks_from_a_similar_step(make_run, tmp_path, caplog):
    make_run("scratch", 0)
    for seed, (iteration, env_steps) in enumerate([(1, 250), (1, 300), (2, 260), (3, 750), (3, 750)]):
        origin = {"run": "origin", "iteration": iteration, "env_steps": env_steps, "digest": str(env_steps)}
        edit_checkpoints(make_run(f"fork-{seed}", seed), lambda _, status, origin=origin: status.update(origin=origin))
    assert {row["config"]: row["seeds"] for row in poet.compare(tmp_path, steps=700)} == {
        "train, forked_at=250": [0, 1, 2],
        "train, forked_at=750": [3, 4],
        "train": [0],
    }
    assert [("forked_at=750" in message) for message in caplog.messages] == [True, True]


def test_missing_setting_groups_only_with_its_default(make_run, tmp_path):
    edit_checkpoints(make_run("older"), lambda config, _: config["learner"].pop("optimiser"))
    default = make_run("default", 1, learner={"optimiser": poet.Learner.get_member("es")().optimiser})
    changed = make_run("changed", 2, learner={"optimiser": "sgd"})
    assert [row["seeds"] for row in poet.compare([tmp_path / "older", default])] == [[0, 1]]
    assert [row["seeds"] for row in poet.compare([tmp_path / "older", changed])] == [[0], [2]]


def test_user_component_gets_the_defaults_of_its_base_class(make_run, tmp_path):
    edit_checkpoints(make_run("older", learner={"name": "custom"}), lambda config, _: config["learner"].pop("shaping"))
    make_run("newer", 1, learner={"name": "custom", "shaping": poet.Learner.model_fields["shaping"].default.to_dict()})
    assert [row["seeds"] for row in poet.compare([tmp_path])] == [[0, 1]]


def test_format_1_runs_group_with_current_runs_of_their_recipes(tmp_path):
    with tarfile.open(ROOT / "tests/data/format-1.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    shutil.rmtree(tmp_path / "old/user-parts")  # Loading it requires its learner and stage classes.
    old_runs = sorted((tmp_path / "old").iterdir())
    for directory in old_runs:
        current_config = poet.load_run(directory, trust=True).config.to_dict() | {"seed": 1}
        copy = shutil.copytree(directory, tmp_path / "new" / directory.name)
        edit_checkpoints(copy, lambda config, _, current_config=current_config: config.update(current_config))
    assert [row["seeds"] for row in poet.compare([tmp_path])] == [[0, 1]] * len(old_runs)


def test_user_text_stays_text_in_every_output(make_run, tmp_path):
    title, course = "=1+1 [bold]$\\x$ <b>", "@SUM(A1) [/red]"
    for seed in range(3):
        make_run(f"runs/a{seed}", seed, returns={course: 0.125 + seed / 100}, title=title)
        make_run(f"runs/b{seed}", seed, returns={course: -0.5}, title="_b\x1b[2J")
    for suffix in ("png", "pdf", "svg", "csv", "csv"):
        rows = poet.compare([tmp_path / "runs"], tmp_path / f"out.{suffix}")
    report = render_report(rows)
    assert title in report and course in report and "\x1b" not in report and "0.135 [0.110, 0.160]" in report
    svg_text = "".join(ElementTree.parse(tmp_path / "out.svg").getroot().itertext())
    assert all(text in svg_text for text in (title, course, "_b", "Probability of improvement"))
    assert b"/FontFile2" in (tmp_path / "out.pdf").read_bytes() and Image.open(tmp_path / "out.png").width > 1000
    records = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert not any(record[key].startswith(("=", "@")) for record in records for key in record)
    means = [
        float(record["value"]) for record in records if (record["course"], record["metric"]) == (f"'{course}", "mean")
    ]
    assert means == pytest.approx([0.135, -0.5])


def test_existing_file_is_not_overwritten(real_run, tmp_path):
    (tmp_path / "results.csv").write_text("a,b\n")
    for path in (tmp_path / "results.csv", real_run / "metrics.csv"):
        content = path.read_bytes()
        with pytest.raises(poet.UserError, match=path.name):
            poet.compare([real_run], path)
        assert path.read_bytes() == content


def test_many_groups_import_no_numba_torch_or_user_code(make_run, tmp_path):
    (tmp_path / "plugin.py").write_text("open('imported', 'w')")
    for index in range(12):
        make_run(f"runs/{index}", returns={"x": index}, learner={"directions": index + 1}, imports=["plugin.py"])
    script = "import sys, poet; poet.compare(['runs'], 'out.svg'); assert not {'numba', 'torch'} & set(sys.modules)"
    run_command("-c", script, prefix=[sys.executable], cwd=tmp_path)
    assert "12: train, learner.directions=12" in (tmp_path / "out.svg").read_text()
    edit_checkpoints(tmp_path / "runs/0", lambda config, _: config["learner"].pop("optimiser"))
    run_command("compare", "runs", cwd=tmp_path)
    assert not (tmp_path / "imported").exists()
