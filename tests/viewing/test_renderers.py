"""Pictures and films of every kind of domain and agent, and the files that a gallery may replace."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence
from small_recipes import RECIPES

import poet
from environments.maze.genome import MazeGenome
from environments.maze.rendering import PALETTE

CORRIDOR_MODULE = str(Path(__file__).with_name("corridor.py"))


def read_page_data(path):
    return json.loads(re.search(r'id="data" type="application/json">(.*?)</script>', path.read_text())[1])


def read_frames(path):
    with Image.open(path) as image:
        return [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)]


def run_script(source, directory):
    """In a subprocess, so that the corridor's classes are not registered in other tests."""
    prelude = f"""
import poet, pytest
stages = dict(populate=dict(pairs=2), score=dict(episodes=1, confirm=1))
def run_corridor(name):
    config = dict(imports=[{CORRIDOR_MODULE!r}], genome=dict(name=name), learner=dict(name="es"), stages=stages)
    poet.run(config, name, iterations=1, quiet=True)
    poet.gallery(name, images=f"{{name}}-images", trust=True)
    poet.replay(name, out=f"{{name}}.html", trust=True)
"""
    subprocess.run([sys.executable, "-c", prelude + source], cwd=directory, check=True)


def test_user_domain_gets_pages_without_a_renderer_and_films_with_one(tmp_path):
    source = """
run_corridor("corridor")
with pytest.raises(poet.UserError, match="'corridor' has no renderer"):
    poet.replay("corridor", out="refused.gif", trust=True)
run_corridor("rendered-corridor")
for suffix in ("gif", "mp4"):
    poet.replay("rendered-corridor", out=f"film.{suffix}", trust=True)
"""
    run_script(source, tmp_path)
    assert not (tmp_path / "refused.gif").exists()
    assert {path.suffix for path in (tmp_path / "corridor-images").iterdir()} == {".yaml"}
    assert {path.suffix for path in (tmp_path / "rendered-corridor-images").iterdir()} == {".yaml", ".png", ".svg"}
    assert "frames" not in read_page_data(tmp_path / "corridor.html")
    film = read_page_data(tmp_path / "rendered-corridor.html")
    assert len(film["frames"]) == film["steps"] + 1
    frames = read_frames(tmp_path / "film.gif")
    assert [np.count_nonzero(frames[index][0, :, 0]) for index in (0, -1)] == [0, int(film["score"])]
    assert (tmp_path / "film.mp4").stat().st_size
    assert "--trust" in (tmp_path / "corridor" / "gallery.html").read_text()


def test_maze_film_of_a_callable_follows_the_agent(tmp_path):
    def move_forward(observations):
        return np.full(len(observations), 2)

    maze = MazeGenome(layout=[">..G"])
    assert poet.replay(move_forward, maze, tmp_path / "film.gif")["steps"] == 3
    frames = read_frames(tmp_path / "film.gif")
    centres = [frame[frame.shape[0] // 2, :: frame.shape[1] // 12][3:10:2].astype(int) for frame in frames]
    assert [np.abs(row - ImageColor.getrgb(PALETTE["agent"])).sum(1).argmin() for row in centres] == [0, 1, 2]
    for name in ("film.mp4", "film.html"):
        assert poet.replay(move_forward, maze, tmp_path / name)["ending"] == "finished"
    assert read_page_data(tmp_path / "film.html")["scene"]["poseCount"] == 4


@pytest.mark.parametrize("network", ["mlp", "recurrent", "torch"])
def test_replay_of_each_network_is_the_scored_episode(network, tmp_path):
    factory = {"factory": "torch.nn:Linear"} if network == "torch" else {}
    config = {
        "extends": "train",
        "genome": {"name": "point"},
        "learner": {"name": "es", "network": {"name": network, **factory}},
        "stages": {"train": "off"},
    }
    poet.run(config, tmp_path / "run", iterations=1, quiet=True)
    result = poet.replay(tmp_path / "run", out=tmp_path / "film.gif", seed=3, trust=True)
    assert result["return"] == poet.evaluate(tmp_path / "run", episodes=1, seed=3, trust=True)["mean"]
    assert ("--trust" in json.dumps(read_page_data(poet.gallery(tmp_path / "run", trust=True)))) == bool(factory)


def test_maze_gallery_has_images(tmp_path):
    poet.run("maze-dr", tmp_path / "run", iterations=1, set=RECIPES["maze-dr"][1], quiet=True)
    poet.gallery(tmp_path / "run", images=tmp_path / "images")
    assert 'class="wall"' in (tmp_path / "images" / "pair-0000.svg").read_text()


def test_images_are_complete_and_replaceable(tiny_run, tmp_path):
    for _ in range(2):
        poet.gallery(tiny_run, tmp_path / "page.html", images=tmp_path / "images")
    pairs = poet.load_run(tiny_run).pairs
    assert len(list((tmp_path / "images").iterdir())) == 3 * len(pairs) + 1
    assert poet.genome(tmp_path / "images" / "pair-0003.yaml") == pairs[3].genome


@pytest.mark.parametrize("name", ["page.html", "pair-0002.yaml", "pair-0003.png", "pair-0001.svg", "contact-sheet.png"])
def test_gallery_refuses_a_user_file_before_any_write(name, tiny_run, tmp_path):
    (tmp_path / name).write_text("notes")
    with pytest.raises(poet.UserError, match="is not overwritten"):
        poet.gallery(tiny_run, tmp_path / "page.html", images=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["notes"]


def test_gallery_does_not_replace_a_replay(tiny_run, tmp_path):
    poet.replay(tiny_run, out=tmp_path / "page.html")
    with pytest.raises(poet.UserError, match="not a POET gallery"):
        poet.gallery(tiny_run, tmp_path / "page.html")


@pytest.mark.parametrize("entry", ["backups", "tensorboard"])
def test_run_subdirectories_are_refused(entry, tiny_run):
    with pytest.raises(poet.UserError, match="belongs to the run"):
        poet.gallery(tiny_run, tiny_run / entry / "page.html")
