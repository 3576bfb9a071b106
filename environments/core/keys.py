"""Random streams keyed by purpose, so that they never depend on ranks, threads or the order of calls."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

HELD_OUT_SEEDS = 2**32
"""Episode seeds below this are the user's. Training never draws them, so evaluation is always on unseen starts."""
HELD_OUT_ENV_SEEDS = 2**31
"""The same limit for environments that take 32-bit seeds: `to_env_seed` maps training seeds to at least this."""


@dataclass(frozen=True, slots=True)
class Key:
    value: int

    def child(self, *purpose: str | int) -> "Key":
        """Return the independent key that is derived from this one and `purpose`."""
        text = "/".join(map(str, (self.value, *purpose)))
        return Key(int.from_bytes(hashlib.blake2b(text.encode(), digest_size=16).digest(), "little"))

    def rng(self) -> np.random.Generator:
        return np.random.Generator(np.random.Philox(key=self.value))

    def seeds(self, count: int) -> np.ndarray:
        """Return `count` int64 episode seeds, each at least `HELD_OUT_SEEDS`."""
        words = np.frombuffer(hashlib.shake_128(str(self.value).encode()).digest(8 * count), "<u8")
        return (words >> 2).astype(np.int64) + HELD_OUT_SEEDS


def to_env_seed(episode_seed: int) -> int:
    """Return the seed for `env.reset`, below 2**32 as `np.random.RandomState` requires.

    A user's seed is unchanged. A training seed is mapped into [2**31, 2**32).
    """
    return episode_seed if episode_seed < HELD_OUT_SEEDS else HELD_OUT_ENV_SEEDS + episode_seed % HELD_OUT_ENV_SEEDS


def mix_bits(value: Any) -> Any:
    """Return the SplitMix64 hash of `value`, which is an integer or a uint64 array."""
    mask = 2**64 - 1
    value = (value + 0x9E3779B97F4A7C15) & mask
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & mask
    value = (value ^ value >> 27) * 0x94D049BB133111EB & mask
    return value ^ value >> 31
