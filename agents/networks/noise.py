"""One table of Gaussian noise, the same in every process and on every GPU.

A perturbation of a policy, or a step's exploration noise, is a slice of it. So noise is named by
a position, never stored or sent, and a kernel adds it to the weights as it reads them.
"""

import functools
from typing import Any

import numpy as np

from environments.core.keys import Key

POSITIONS = 2**21
MAX_SLICE = 2**20
ALIGNMENT = 4
"""Rows of weights and their noise start on multiples of this, which a GPU reads in one access."""


@functools.cache
def get_noise_table() -> np.ndarray:
    return Key(0).child("noise table").rng().standard_normal(POSITIONS + MAX_SLICE, np.float32)


def convert_normal_to_gumbel(noise: Any) -> Any:
    from scipy.special import log_ndtr

    return -np.log(-log_ndtr(noise))


@functools.cache
def get_gumbel_table() -> np.ndarray:
    """Return the noise table as a discrete head uses it."""
    return convert_normal_to_gumbel(get_noise_table())


def draw_positions(key: Key, count: int) -> np.ndarray:
    return key.seeds(count) % (POSITIONS // ALIGNMENT) * ALIGNMENT


def get_step_position(stream: Any, step: Any) -> Any:
    """Return where one step's action noise starts, for an episode's 32-bit stream. Takes integers or int64 arrays."""
    word = 0xFFFFFFFF
    mixed = (stream + step * 0x9E3779B1) & word
    mixed = (mixed ^ mixed >> 16) * 0x45D9F3B & word
    mixed = (mixed ^ mixed >> 16) * 0x45D9F3B & word
    return (mixed ^ mixed >> 16) % POSITIONS
