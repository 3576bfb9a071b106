"""Draw an episode by replaying its actions in an environment that renders itself."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from environments.core.endings import RUNNING
from environments.genome import Genome
from environments.gymnasium.lanes import GymnasiumLanes
from environments.renderer import RecordedEpisode, Renderer, to_image


class GymnasiumRenderer(Renderer):
    def __init__(self, steps_per_second: float) -> None:
        self._steps_per_second = steps_per_second

    def get_steps_per_second(self, genome: Genome) -> float:
        return self._steps_per_second

    def draw_picture(self, genome: Genome, seed: int) -> Image.Image:
        with contextlib.closing(genome.make_env("rgb_array")) as env:
            env.reset(seed=seed)
            return to_image(np.asarray(env.render()))

    def draw_frames(self, episode: RecordedEpisode, steps: Sequence[int]) -> Iterator[Image.Image]:
        lane, step_count, ending = np.zeros(1, np.int64), 0, RUNNING
        with contextlib.closing(GymnasiumLanes("rgb_array")) as lanes:
            lanes.reset(lane, [episode.genome], np.array([episode.seed]))
            for step in steps:
                while step_count < step and ending == RUNNING:
                    ending = lanes.step(lane, episode.actions[step_count : step_count + 1])[2][0]
                    step_count += 1
                yield to_image(np.asarray(lanes.open_envs[0].env.render()))


def create_env_renderer(genome: Genome) -> GymnasiumRenderer | None:
    """Return None unless `genome.make_env()` has the render mode `rgb_array`."""
    genome.layout()  # Raises UserError if the environment cannot be made.
    with contextlib.closing(genome.make_env()) as env:
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            return None
        return GymnasiumRenderer(env.metadata.get("render_fps") or 30)
