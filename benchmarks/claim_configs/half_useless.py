"""A point task with one mutation operator that makes a new task, and one that makes it impossible."""

from collections.abc import Callable

import gymnasium
import numpy as np

import poet


class HalfUseless(poet.Genome):
    name: str = "half-useless"
    horizon: int = 32
    mass: float = 1.0
    bearing: float = 0.0

    def operators(self) -> dict[str, Callable[[np.random.Generator], poet.Genome]]:
        return {
            "useful": lambda rng: self.replace(mass=rng.uniform(0.5, 2)),
            "useless": lambda rng: self.replace(bearing=rng.uniform(2.5, 3)),
        }

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env:
        return poet.Genome.get_member("point")(mass=self.mass, bearing=self.bearing).make_env(render_mode)
