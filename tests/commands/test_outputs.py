"""Commands replace their own earlier output, and no other file."""

import functools
import shutil

import numpy as np
import pandas
import pytest
from matplotlib.figure import Figure
from PIL import Image

import poet
from environments.walker.suite import COURSES
from poet.outputs.files import check_output_path, open_output, save_csv, save_figure
from poet.viewing.pictures import draw_picture, draw_svg


def write_plot(path):
    figure = Figure()
    figure.subplots()
    save_figure(figure, path, "comparison")


write_agent, write_genome = functools.partial(poet.export, "sprinter"), functools.partial(poet.genome, "flat")
write_replay = functools.partial(poet.replay, "sprinter", COURSES["flat"].replace(horizon=6))
WRITERS = [
    ("agent.json", write_agent),
    *((f"genome.{suffix}", write_genome) for suffix in ("yaml", "svg", "png")),
    *((f"replay.{suffix}", write_replay) for suffix in ("gif", "mp4", "html")),
    *((f"plot.{suffix}", write_plot) for suffix in ("png", "svg", "pdf")),
    ("table.csv", lambda path: save_csv([{"mean": 1}], path, "comparison")),
]


def assert_refused(write, path, message="is not overwritten"):
    content = path.read_bytes()
    with pytest.raises(poet.UserError, match=message):
        write(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(("name", "write"), WRITERS, ids=[name for name, _ in WRITERS])
def test_output_replaces_only_own_output(name, write, tmp_path):
    path = tmp_path / name
    write(path)
    first_inode = path.stat().st_ino
    write(path)
    assert path.stat().st_ino != first_inode
    assert list(tmp_path.iterdir()) == [path]
    path.write_text("seed: 3 # POET genome, POET replay, POET comparison\n")
    assert_refused(write, path)


def test_valid_user_files_and_other_kinds_are_refused(tmp_path):
    Image.new("RGB", (720, 304)).save(tmp_path / "user.gif")
    assert_refused(write_replay, tmp_path / "user.gif")
    for suffix in ("png", "svg", "pdf"):
        Figure((11, 6)).savefig(tmp_path / f"user.{suffix}", dpi=150)
        assert_refused(write_plot, tmp_path / f"user.{suffix}")
    write_plot(tmp_path / "plot.png")
    assert_refused(write_genome, tmp_path / "plot.png")
    write_genome(tmp_path / "genome.yaml")
    assert_refused(write_agent, tmp_path / "genome.yaml")
    with (tmp_path / "genome.yaml").open("a") as file:
        file.write("# The user's note.\n")
    assert_refused(write_genome, tmp_path / "genome.yaml")
    with pytest.raises(poet.UserError, match="is not overwritten"):
        write_genome(tmp_path / "missing" / ".." / "genome.yaml")


def test_marker_identifies_replay_of_any_size(tmp_path, monkeypatch):
    monkeypatch.setattr("poet.outputs.unmarked.is_unmarked_output", lambda *_: False)
    for suffix in ("gif", "mp4", "html"):
        write_replay(tmp_path / f"replay.{suffix}")
        assert check_output_path(tmp_path / f"replay.{suffix}", "replay").exists()


def test_unmarked_genome_images_are_replaced(tmp_path):
    draw_picture(COURSES["stairs"]).save(tmp_path / "genome.png")
    (tmp_path / "genome.svg").write_text(draw_svg(COURSES["stairs"]))
    for path in (tmp_path / "genome.png", tmp_path / "genome.svg"):
        write_genome(path)
        assert b"POET genome" in path.read_bytes()


def test_run_files_are_refused(tiny_run, tmp_path):
    run_directory = shutil.copytree(tiny_run, tmp_path / "run")
    (tmp_path / "link.yaml").symlink_to(run_directory / "config.yaml")
    (tmp_path / "linked").symlink_to(run_directory / "chunks")
    names = ["config.yaml", "scores.csv", "held_out.csv", "checkpoints/000000099.zip", "chunks/new/agent.json"]
    for path in [*(run_directory / name for name in names), tmp_path / "link.yaml", tmp_path / "linked/agent.json"]:
        with pytest.raises(poet.UserError, match="belongs to the run"):
            write_agent(path)
    assert write_agent(run_directory / "agent.json").exists()


def test_failed_write_keeps_previous_output(tmp_path):
    path = write_agent(tmp_path / "agent.json")
    with pytest.raises(poet.UserError, match="No space"), open_output(path, "agent") as temporary_path:
        temporary_path.write_text("partial")
        raise OSError(28, "No space left on device")
    assert np.array_equal(poet.load_agent(path).weights, poet.load_agent("sprinter").weights)
    assert list(tmp_path.iterdir()) == [path]


def test_csv_keeps_formulas_as_text(tmp_path):
    save_csv([{"config": "=1+1", "mean": -2.5}], tmp_path / "table.csv", "comparison")
    assert pandas.read_csv(tmp_path / "table.csv").loc[0, ["config", "mean"]].tolist() == ["'=1+1", -2.5]
