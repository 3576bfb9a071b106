"""Record one episode, and write it as a GIF or an MP4."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from agents.external_policy import ExternalPolicy
from agents.policy import Policy
from agents.rollouts.jobs import Job, play
from agents.rollouts.requests import Episodes
from environments.genome import Genome
from environments.renderer import RecordedEpisode, Renderer
from poet.outputs.markers import format_marker

_MAX_GIF_FRAME_RATE, _MAX_MP4_FRAME_RATE = 25, 50
_MAX_GIF_FRAMES = 2500
"""Pillow holds all frames of a GIF in memory."""
_FINAL_FRAME_MILLISECONDS = 1000
"""How long a GIF shows the end of the episode before it loops."""


@dataclass(frozen=True, eq=False)
class Recording:
    genome: Genome
    seed: int
    is_sampled: bool
    score: float
    steps: int
    ending: str
    is_success: bool
    final_reward: float | None
    episode: RecordedEpisode | None
    """None if the episode ended in a fault."""

    @functools.cached_property
    def renderer(self) -> Renderer | None:
        return self.genome.get_domain().get_renderer(self.genome)

    def get_steps_per_second(self) -> float:
        return (self.renderer or Renderer()).get_steps_per_second(self.genome)

    def select_steps(self, stride: int) -> list[int]:
        """Return evenly spaced steps at most `stride` apart, with the first and the last."""
        last_step = self.steps if self.episode else 0
        return np.linspace(0, last_step, math.ceil(last_step / stride) + 1).round().astype(int).tolist()

    def draw_frames(self, steps: Sequence[int]) -> Iterator[Image.Image]:
        assert self.renderer is not None
        if self.episode is None:
            return iter([self.renderer.draw_picture(self.genome, self.seed)])
        return self.renderer.draw_frames(self.episode, steps)


def record(policy: Policy | ExternalPolicy, genome: Genome, seed: int, sample: bool = False) -> Job[Recording]:
    """Record the episode that the engine scores for `seed`."""
    outcomes = yield from play(Episodes(genome, policy, np.array([seed]), sample=sample, record="poses"))
    episode = final_reward = None
    for trajectory in outcomes.recordings:
        actions = trajectory.actions.argmax(1) if genome.layout().discrete else trajectory.actions
        poses = trajectory.observations if trajectory.poses is None else trajectory.poses
        episode = RecordedEpisode(genome, seed, actions, poses)
        final_reward = float(trajectory.features[-1] @ outcomes.domain.true_weights)
    return Recording(
        genome,
        seed,
        sample,
        float(outcomes.returns[0]),
        int(outcomes.steps[0]),
        outcomes.domain.ending_names[outcomes.endings[0]],
        bool(genome.successes(outcomes.returns, outcomes.endings)[0]),
        final_reward,
        episode,
    )


def write_gif(film: Recording, path: Path) -> None:
    rate = film.get_steps_per_second()
    stride = max(round(rate / _MAX_GIF_FRAME_RATE), math.ceil(film.steps / _MAX_GIF_FRAMES), 1)
    steps = film.select_steps(stride)
    # One palette, from frames across the episode, prevents flicker and is far faster than one for each frame.
    samples = film.draw_frames(film.select_steps(film.steps // 8 + 1))
    pixels = np.vstack([np.asarray(frame)[::2, ::2] for frame in samples])
    palette = Image.fromarray(pixels).quantize(64, Image.Quantize.MAXCOVERAGE)
    frames = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in film.draw_frames(steps))
    next(frames).save(
        path,
        "GIF",
        save_all=True,
        append_images=frames,
        duration=[1000 * stride / rate] * (len(steps) - 1) + [_FINAL_FRAME_MILLISECONDS],
        loop=0,
        optimize=False,
        comment=format_marker("replay"),
    )


def write_mp4(film: Recording, path: Path) -> None:
    import imageio_ffmpeg

    rate = film.get_steps_per_second()
    stride = max(round(rate / _MAX_MP4_FRAME_RATE), 1)
    frames = film.draw_frames(film.select_steps(stride))
    first_frame = next(frames)
    writer = imageio_ffmpeg.write_frames(
        str(path.resolve()),
        first_frame.size,
        fps=rate / stride,
        quality=7,
        macro_block_size=2,
        output_params=["-metadata", f"comment={format_marker('replay')}"],
    )
    writer.send(None)
    for frame in itertools.chain([first_frame], frames):
        writer.send(frame.tobytes())
    writer.close()
