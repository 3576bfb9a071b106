"""The walker's `Renderer`, which draws the poses that an engine recorded."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
from PIL import Image

from environments.genome import Genome
from environments.renderer import RecordedEpisode, Renderer, Scene, Shape
from environments.walker.rendering.raster import FRAME_METRES_HIGH, Camera, draw_course_picture
from environments.walker.rendering.scene import (
    PALETTE,
    build_part_shapes,
    build_scenery,
    build_walker_shapes,
    compute_bounds,
    compute_camera_heights,
    get_lidar_origin,
    get_spawn_poses,
)
from environments.walker.rendering.svg import draw_body_svg, draw_course_svg
from environments.walker.task import LIDAR_TIPS, STEP_SECONDS

if TYPE_CHECKING:
    from environments.walker.genome import WalkerGenome


class WalkerRenderer(Renderer):
    def get_steps_per_second(self, genome: Genome) -> float:
        return 1 / STEP_SECONDS

    def draw_frames(self, episode: RecordedEpisode, steps: Sequence[int]) -> Iterator[Image.Image]:
        genome = cast("WalkerGenome", episode.genome)
        camera = Camera(genome.terrain.get_course(episode.seed), genome.body)
        return (Image.fromarray(camera.draw_frame(episode.poses[step])) for step in steps)

    def draw_picture(self, genome: Genome, seed: int) -> Image.Image:
        genome = cast("WalkerGenome", genome)
        return draw_course_picture(genome.terrain.get_course(seed), genome.body)

    def draw_svg(self, genome: Genome, seed: int) -> str:
        genome = cast("WalkerGenome", genome)
        return draw_course_svg(genome.terrain.get_course(seed), genome.body)

    def draw_body_svg(self, genome: Genome) -> str | None:
        genome = cast("WalkerGenome", genome)
        return draw_body_svg(genome.body) if "limbs" in genome.genes() else None

    def build_body_shapes(self, genome: Genome) -> list[Shape]:
        body = cast("WalkerGenome", genome).body
        return [(PALETTE[colour], vertices) for colour, vertices in build_walker_shapes(body, get_spawn_poses(body))]

    def build_scene(self, episode: RecordedEpisode) -> Scene:
        genome = cast("WalkerGenome", episode.genome)
        course = genome.terrain.get_course(episode.seed)
        return Scene(
            PALETTE,
            "sky",
            compute_bounds(course),
            list(build_scenery(course)),
            build_part_shapes(genome.body),
            episode.poses,
            camera=(FRAME_METRES_HIGH, compute_camera_heights(course, FRAME_METRES_HIGH)[::4]),
            rays=(get_lidar_origin(genome.body), np.array(LIDAR_TIPS), ("ground", "obstacle")),
        )
