"""Draw mazes and episodes, as raster images and as SVG. Geometry is in cells, including a one-cell border."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
from PIL import Image, ImageDraw

from environments.genome import Genome
from environments.maze.layouts import find_goal, find_start
from environments.maze.rules import HEADING_VECTORS, VIEW_DEPTH, VIEW_HALF_WIDTH
from environments.renderer import RecordedEpisode, Renderer, Scene

if TYPE_CHECKING:
    from environments.maze.genome import MazeGenome

type Pose = Sequence[int] | np.ndarray
"""The agent's (x, y, heading)."""
type Rectangle = tuple[int, int, int, int]
"""(left, top, right, bottom)."""

FRAMES_PER_SECOND = 10
PALETTE = {
    "floor": "#eef3f6",
    "wall": "#4a5560",
    "goal": "#3f9d5a",
    "agent": "#d1495b",
    "view": "#f2b134",
    "trail": "#3d5a98",
}
_VIEW_OPACITY = 0.3
_DEFAULT_IMAGE_SIDE = 480
_SUPERSAMPLING = 4
_AGENT_TRIANGLE = ((0.4, 0.0), (-0.32, 0.36), (-0.32, -0.36))
"""Vertices as (forward, right) offsets from the cell's centre."""


def _find_wall_runs(genome: "MazeGenome") -> Iterator[Rectangle]:
    """Yield each horizontal run of wall cells."""
    border_row = "#" * genome.size[0]
    for y, row in enumerate([border_row, *genome.layout_text.splitlines(), border_row]):
        for run in re.finditer("#+", f"#{row}#"):
            yield run.start(), y, run.end(), y + 1


def _compute_view_rectangle(pose: Pose) -> Rectangle:
    x, y, heading = map(int, pose)
    forward_x, forward_y = HEADING_VECTORS[heading]
    centre_x = x + 1 + forward_x * (VIEW_DEPTH - VIEW_HALF_WIDTH)
    centre_y = y + 1 + forward_y * (VIEW_DEPTH - VIEW_HALF_WIDTH)
    radius = VIEW_HALF_WIDTH
    return centre_x - radius, centre_y - radius, centre_x + radius + 1, centre_y + radius + 1


def _compute_agent_triangle(heading: int) -> list[tuple[float, float]]:
    """Return the vertices relative to the top left corner of the agent's cell."""
    x, y = HEADING_VECTORS[heading]
    return [(0.5 + forward * x - right * y, 0.5 + forward * y + right * x) for forward, right in _AGENT_TRIANGLE]


class MazeRenderer:
    """Draws frames of one maze. `cell_size` is in pixels. Its default is even, as video encoders require."""

    def __init__(self, genome: "MazeGenome", cell_size: int | None = None) -> None:
        self._width, self._height = genome.size
        if cell_size is None:
            cell_size = max(4, _DEFAULT_IMAGE_SIDE // (max(genome.size) + 2) // 2 * 2)
        if cell_size < 1:
            raise ValueError(f"cell_size must be >= 1, got {cell_size}")
        self.cell_size = cell_size
        image_size = (self._width + 2) * cell_size, (self._height + 2) * cell_size
        self._background = Image.new("RGB", image_size, PALETTE["floor"])
        for run in _find_wall_runs(genome):
            self._background.paste(PALETTE["wall"], self._scale_rectangle(run))
        x, y = find_goal(genome.layout_text)
        self._goal_box = self._scale_rectangle((x + 1, y + 1, x + 2, y + 2))

    def draw_frame(self, pose: Pose, trail: Sequence[Pose] = ()) -> np.ndarray:
        """Return an RGB array of the agent at `pose`, with its view shaded and a line through the `trail` poses."""
        x, y, heading = map(int, pose)
        if not (0 <= x < self._width and 0 <= y < self._height and 0 <= heading < len(HEADING_VECTORS)):
            raise ValueError(f"pose {x, y, heading} is invalid in a {self._width} x {self._height} maze")
        image, size = self._background.copy(), self.cell_size
        view_box = left, top, right, bottom = self._scale_rectangle(_compute_view_rectangle(pose))
        image.paste(PALETTE["view"], view_box, Image.new("L", (right - left, bottom - top), round(255 * _VIEW_OPACITY)))
        image.paste(PALETTE["goal"], self._goal_box)
        if len(trail) > 1:
            centres = (np.asarray(trail)[:, :2] + 1.5) * size - 0.5
            ImageDraw.Draw(image).line(centres.ravel().tolist(), PALETTE["trail"], max(1, size // 12))
        mask = Image.new("L", (size * _SUPERSAMPLING, size * _SUPERSAMPLING))
        ImageDraw.Draw(mask).polygon(
            [(u * mask.width, v * mask.width) for u, v in _compute_agent_triangle(heading)], 255
        )
        image.paste(PALETTE["agent"], self._scale_rectangle((x + 1, y + 1, x + 2, y + 2)), mask.reduce(_SUPERSAMPLING))
        return np.array(image)

    def _scale_rectangle(self, rectangle: Rectangle) -> Rectangle:
        left, top, right, bottom = (coordinate * self.cell_size for coordinate in rectangle)
        return left, top, right, bottom


def draw_picture(genome: "MazeGenome", cell_size: int | None = None) -> Image.Image:
    """Return a still image of the maze in its initial state."""
    return Image.fromarray(MazeRenderer(genome, cell_size).draw_frame(find_start(genome.layout_text)))


def draw_episode(genome: "MazeGenome", poses: Iterable[Pose], cell_size: int | None = None) -> Iterator[np.ndarray]:
    """Yield one RGB frame per (x, y, heading) pose, each with the path so far."""
    renderer = MazeRenderer(genome, cell_size)
    trail: list[Pose] = []
    for pose in poses:
        trail.append(tuple(pose))
        yield renderer.draw_frame(pose, trail)


def draw_svg(genome: "MazeGenome") -> str:
    """Return the maze in its initial state. Each element's class is its `PALETTE` key, so a page can restyle it."""
    width, height = (side + 2 for side in genome.size)
    pose = x, y, heading = find_start(genome.layout_text)
    goal_x, goal_y = find_goal(genome.layout_text)

    def format_path(name: str, rectangles: Iterable[Rectangle], attributes: str = "") -> str:
        data = "".join(f"M{left} {top}H{right}V{bottom}H{left}z" for left, top, right, bottom in rectangles)
        return f'<path class="{name}" fill="{PALETTE[name]}"{attributes} shape-rendering="crispEdges" d="{data}"/>'

    left, top, right, bottom = _compute_view_rectangle(pose)
    clipped_view = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
    points = " ".join(f"{x + 1 + u:g},{y + 1 + v:g}" for u, v in _compute_agent_triangle(heading))
    elements = (
        format_path("floor", [(0, 0, width, height)]),
        format_path("wall", _find_wall_runs(genome)),
        format_path("view", [clipped_view], f' fill-opacity="{_VIEW_OPACITY}"'),
        format_path("goal", [(goal_x + 1, goal_y + 1, goal_x + 2, goal_y + 2)]),
        f'<polygon class="agent" fill="{PALETTE["agent"]}" points="{points}"/>',
    )
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">{"".join(elements)}</svg>'


class MazeEpisodeRenderer(Renderer):
    """The maze domain's `Renderer`. A frame shows the agent's view and its path so far."""

    def get_steps_per_second(self, genome: Genome) -> float:
        return FRAMES_PER_SECOND

    def draw_frames(self, episode: RecordedEpisode, steps: Sequence[int]) -> Iterator[Image.Image]:
        renderer, poses = (
            MazeRenderer(cast("MazeGenome", episode.genome).get_instance(episode.seed)),
            list(episode.poses),
        )
        return (Image.fromarray(renderer.draw_frame(poses[step], poses[: step + 1])) for step in steps)

    def draw_picture(self, genome: Genome, seed: int) -> Image.Image:
        return draw_picture(cast("MazeGenome", genome).get_instance(seed))

    def draw_svg(self, genome: Genome, seed: int) -> str:
        return draw_svg(cast("MazeGenome", genome).get_instance(seed))

    def build_scene(self, episode: RecordedEpisode) -> Scene:
        """A scene's y axis points up, so y coordinates and angles are negated."""

        def to_polygon(left: float, top: float, right: float, bottom: float) -> np.ndarray:
            return np.array([(left, -top), (right, -top), (right, -bottom), (left, -bottom)])

        genome = cast("MazeGenome", episode.genome).get_instance(episode.seed)
        (width, height), (goal_x, goal_y) = genome.size, find_goal(genome.layout_text)
        goal = to_polygon(goal_x + 1, goal_y + 1, goal_x + 2, goal_y + 2)
        view = to_polygon(*np.subtract(_compute_view_rectangle((0, 0, 0)), 1.5))
        return Scene(
            {**PALETTE, "view": f"{PALETTE['view']}{round(255 * _VIEW_OPACITY):02x}"},
            "floor",
            (0, -height - 2, width + 2, 0),
            [*(("wall", to_polygon(*run)) for run in _find_wall_runs(genome)), ("goal", goal)],
            [(0, ("view", view)), (0, ("agent", np.array(_AGENT_TRIANGLE)))],
            ((episode.poses + (1.5, 1.5, 0)) * (1, -1, -np.pi / 2))[:, None],
            is_continuous=False,
            trail="trail",
        )
