"""Encode a recorded episode as JSON for the page's player."""

import base64
import math
import zlib
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from environments.renderer import Scene, encode_data_url
from poet.viewing.recordings import Recording

_POSE_SCALE = 200
"""Poses are stored as integers, with this many to the unit of length or the radian."""
_MAX_FRAME_SIZE = 360, 360
_MAX_PNG_COLOURS = 64


def build_film_data(film: Recording, max_frames: int, pose_stride: int = 1) -> dict[str, object]:
    """Return the outcome, with a `scene` if the renderer has one, or else up to `max_frames` `frames`."""
    data: dict[str, object] = {
        "seed": film.seed,
        "isSampled": film.is_sampled,
        "score": film.score,
        "steps": film.steps,
        "ending": film.ending,
        "isSuccess": film.is_success,
        "finalReward": film.final_reward,
        "seconds": film.steps / film.get_steps_per_second(),
    }
    if film.renderer is None:
        return data
    if film.episode and (scene := film.renderer.build_scene(film.episode)):
        return data | {"scene": _encode_scene(scene, film.select_steps(pose_stride if scene.is_continuous else 1))}
    frames = film.draw_frames(film.select_steps(max(math.ceil(film.steps / (max_frames - 1)), 1)))
    return data | {"frames": [_encode_frame(frame) for frame in frames]}


def compress_bytes(content: bytes) -> str:
    """Return the text that `decompressBytes` in page/compression.js decodes."""
    return base64.b64encode(zlib.compress(content)).decode()


def _encode_frame(frame: Image.Image) -> str:
    """JPEG would blur a frame that is drawn with one pixel for each cell of a grid."""
    if max(frame.size) > max(_MAX_FRAME_SIZE):
        return encode_data_url(ImageOps.contain(frame, _MAX_FRAME_SIZE), "jpeg")
    return encode_data_url(frame, "png" if frame.getcolors(_MAX_PNG_COLOURS) else "jpeg")


def _encode_scene(scene: Scene, steps: Sequence[int]) -> dict[str, object]:
    def to_list(values: np.ndarray, decimals: int = 2) -> object:
        return np.asarray(values, float).round(decimals).tolist()

    tracks = (scene.poses[steps].reshape(len(steps), -1).T * _POSE_SCALE).round().astype(np.int64)
    return {
        "palette": dict(scene.palette),
        "background": scene.background,
        "bounds": to_list(np.array(scene.bounds)),
        "shapes": [(colour, to_list(vertices)) for colour, vertices in scene.shapes],
        "parts": [(body, colour, to_list(vertices, 3)) for body, (colour, vertices) in scene.parts],
        "isContinuous": scene.is_continuous,
        "trail": scene.trail,
        "camera": scene.camera and {"height": scene.camera[0], "centres": to_list(scene.camera[1])},
        "rays": scene.rays
        and {"origin": to_list(scene.rays[0], 3), "tips": to_list(scene.rays[1]), "obstacles": scene.rays[2]},
        "poseCount": len(steps),
        "poseScale": _POSE_SCALE,
        "poseDeltas": compress_bytes(np.diff(tracks, prepend=0).astype("<i4").tobytes()),
    }
