"""How a domain draws its environments and episodes. Pillow is imported only when something is drawn."""

import base64
import contextlib
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from environments.core.errors import UserError

if TYPE_CHECKING:
    from PIL.Image import Image

    from environments.genome import Genome

type Shape = tuple[str, np.ndarray]
"""A filled polygon: the name of its colour in a palette, and its (x, y) vertices."""


@dataclass(frozen=True, eq=False)
class RecordedEpisode:
    """The T steps of an episode."""

    genome: "Genome"
    seed: int
    actions: np.ndarray
    """(T, ...): as `Lanes.step` takes them."""
    poses: np.ndarray
    """(T + 1, ...): what `Lanes.get_poses` returned, or the observations if that was None."""


@dataclass(frozen=True, eq=False)
class Scene:
    """An episode as polygons, which a page animates at any resolution. The y axis points up."""

    palette: Mapping[str, str]
    """CSS colours by name."""
    background: str
    bounds: tuple[float, float, float, float]
    """(left, bottom, right, top)."""
    shapes: Sequence[Shape]
    """The polygons that do not move, from back to front."""
    parts: Sequence[tuple[int, Shape]]
    """The polygons that move, from back to front: the index of each one's body, and its shape in that body's frame."""
    poses: np.ndarray
    """(T + 1, bodies, 3): the x, y and angle of each body."""
    is_continuous: bool = True
    """Whether poses may be subsampled and interpolated."""
    trail: str | None = None
    """The colour of a line along the path of body 0, if one is drawn."""
    camera: tuple[float, np.ndarray] | None = None
    """To follow body 0: the view's height, and its centre's y at evenly spaced x. If None, `bounds` is in view."""
    rays: tuple[np.ndarray, np.ndarray, Sequence[str]] | None = None
    """A lidar: its origin in the frame of body 0, each ray's offset, and the colours of the shapes that stop rays."""


class Renderer:
    """Subclass this, write `draw_frame`, and set an instance as a domain's `renderer`. The rest has defaults."""

    def draw_frame(self, genome: "Genome", pose: np.ndarray) -> "Image | np.ndarray":
        """Return an image, or a uint8 RGB array, of one state. All frames of an episode must have one size.

        `pose` is a row of `Lanes.get_poses`, or the observation if the engine has no poses.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a draw_frame(genome, pose) method")

    def get_steps_per_second(self, genome: "Genome") -> float:
        """Return the rate at which an episode plays in real time."""
        return 30.0

    def draw_frames(self, episode: RecordedEpisode, steps: Sequence[int]) -> "Iterator[Image]":
        """Yield an RGB image of the state after each of `steps`, which ascend from 0."""
        return (to_image(self.draw_frame(episode.genome, episode.poses[step])) for step in steps)

    def draw_picture(self, genome: "Genome", seed: int) -> "Image":
        """Return a still image of the environment, by default the first frame of the episode of `seed`."""
        domain, lane = genome.get_domain(), np.zeros(1, np.int64)
        with contextlib.closing(domain.create_lanes(domain.get_engines(genome)[0], 1, None)) as lanes:
            observations = lanes.reset(lane, [genome], np.array([seed]))
            poses = lanes.get_poses(lane)
            first_poses = np.array(observations, np.float32).reshape(1, -1) if poses is None else poses
            return to_image(self.draw_frame(genome, first_poses[0]))

    def draw_svg(self, genome: "Genome", seed: int) -> str:
        """Return the environment as an SVG document, by default one that embeds `draw_picture`."""
        picture = self.draw_picture(genome, seed)
        image = f'<image width="{picture.width}" height="{picture.height}" href="{encode_data_url(picture, "png")}"/>'
        return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {picture.width} {picture.height}">{image}</svg>'

    def draw_body_svg(self, genome: "Genome") -> str | None:
        """Return the agent's body as an SVG document, if `genome` has genes for it."""
        return None

    def build_body_shapes(self, genome: "Genome") -> list[Shape]:
        """Return the agent's body as (CSS colour, vertices) polygons, from back to front, if it has genes."""
        return []

    def build_scene(self, episode: RecordedEpisode) -> Scene | None:
        """Return `episode` as polygons. With None, a page plays a sample of `draw_frames`."""
        return None


def to_image(frame: "Image | np.ndarray") -> "Image":
    from PIL import Image

    if isinstance(frame, Image.Image):
        return frame.convert("RGB")
    array = np.asarray(frame)
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise UserError(
            "A frame must be a Pillow image or a uint8 array of shape (height, width, 3), "
            f"got {array.dtype} of shape {array.shape}."
        )
    return Image.fromarray(array).convert("RGB")


def encode_data_url(picture: "Image", image_format: str) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, image_format)
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"
