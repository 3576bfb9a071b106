"""Raster and SVG drawings of mazes."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import ImageColor

from environments.maze.engine import replay_actions
from environments.maze.genome import MazeGenome
from environments.maze.layouts import make_room
from environments.maze.rendering import PALETTE, draw_episode, draw_picture, draw_svg
from environments.maze.suite import COURSES


def find_cells(image, name):
    """Return a mask of the cells, border included, whose centre has the colour `name`. Cells are 10 pixels wide."""
    return (np.asarray(image)[5::10, 5::10] == ImageColor.getrgb(PALETTE[name])).all(axis=2)


@pytest.mark.parametrize(("character", "top", "left"), [(">", 3, 5), ("v", 5, 3), ("<", 3, 1), ("^", 1, 3)])
def test_picture_shades_exactly_the_view(character, top, left):
    rows = ["G........#", *["." * 10] * 3, f"....{character}.....", *["." * 10] * 4]
    picture = draw_picture(MazeGenome(layout=rows), cell_size=10)
    assert np.argwhere(find_cells(picture, "agent")).tolist() == [[5, 5]]
    assert np.argwhere(find_cells(picture, "goal")).tolist() == [[1, 1]]
    assert np.argwhere(find_cells(picture, "wall")[1:-1, 1:-1]).tolist() == [[0, 9]]
    is_unshaded = find_cells(picture, "floor") | find_cells(picture, "wall") | find_cells(picture, "goal")
    assert not is_unshaded[top : top + 5, left : left + 5].any() and (~is_unshaded).sum() == 25


def test_episode_frames_follow_poses():
    genome = MazeGenome(layout=make_room(4, 3))
    poses = replay_actions(genome, [2, 2, 1, 2])
    frames = list(draw_episode(genome, poses, cell_size=10))
    assert [np.argwhere(find_cells(frame, "agent")).tolist() for frame in frames] == [
        [[y + 1, x + 1]] for x, y, _ in poses
    ]
    with pytest.raises(ValueError, match=r"pose \(4, 0, 0\) is invalid in a 4 x 3 maze"):
        list(draw_episode(genome, [(4, 0, 0)]))


def test_render_matches_picture_after_reset():
    env = COURSES["maze-standard"].make_env("rgb_array")
    env.reset()
    np.testing.assert_array_equal(env.render(), draw_picture(COURSES["maze-standard"]))


def test_svg_has_the_layout_walls():
    genome = MazeGenome(layout=make_room(17, 9)).sample(np.random.default_rng(0))
    svg = ElementTree.fromstring(draw_svg(genome))
    walls = np.zeros((11, 19), bool)
    for rectangle in re.findall(r"M(\d+) (\d+)H(\d+)V(\d+)", svg.find("*[@class='wall']").get("d")):
        left, top, right, bottom = map(int, rectangle)
        walls[top:bottom, left:right] = True
    expected_walls = [[cell == "#" for cell in row] for row in genome.layout_text.split()]
    assert svg.get("viewBox") == "0 0 19 11"
    np.testing.assert_array_equal(walls, np.pad(expected_walls, 1, constant_values=True))
