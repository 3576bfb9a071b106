"""Gymnasium's two courses. Draws are made in its order, so that a seed gives the course it gives there."""

import numpy as np

from environments.core.settings import Seed
from environments.walker.task import CELL, CELLS, GROUND_LEVEL, PAD_CELLS
from environments.walker.terrains.course import Box, Course, Terrain

_CLOUD_DRAWS = 110
_STUMP, _STAIRS, _PIT = 1, 2, 3


class Stock(Terrain):
    """BipedalWalker-v3's terrain, or BipedalWalkerHardcore-v3's."""

    name: str = "stock"
    seed: Seed | None = None
    hardcore: bool = False

    def genes(self) -> dict[str, object]:
        return {"terrain": "hardcore" if self.hardcore else "basic"}

    def build(self, rng: np.random.Generator) -> Course:
        ys: list[float] = []
        boxes: list[Box] = []
        y, slope, remaining_cells = GROUND_LEVEL, 0.0, PAD_CELLS
        while True:
            if ys:
                ys.append(y)
                remaining_cells -= 1
            for _ in range(min(remaining_cells, CELLS - len(ys))):
                slope = 0.8 * slope + 0.01 * ((y < GROUND_LEVEL) - (y > GROUND_LEVEL))
                if len(ys) > PAD_CELLS:
                    slope += (2 * rng.random() - 1) / 30
                y += slope
                ys.append(y)
                remaining_cells -= 1
            if remaining_cells:
                break
            remaining_cells = int(rng.integers(5, 10))
            kind = rng.integers(1, 4) if self.hardcore else None
            if len(ys) == CELLS:
                break
            if kind:
                ys += _add_obstacle(int(kind), len(ys) * CELL, y, boxes, rng)
                if len(ys) > CELLS:
                    break
                y, remaining_cells = ys[-1], int(rng.integers(5, 10))
                if len(ys) == CELLS:
                    break
        rng.random(_CLOUD_DRAWS)
        return Course.build([i * CELL for i in range(CELLS)], ys[:CELLS], boxes)


def _add_obstacle(kind: int, x: float, y: float, boxes: list[Box], rng: np.random.Generator) -> list[float]:
    """Add an obstacle's boxes; return the heights of the ground beneath it."""
    if kind == _STUMP:
        side = int(rng.integers(1, 3))
        boxes.append((x, y, x + side * CELL, y + side * CELL))
        return [y] * side
    if kind == _PIT:
        width, floor = int(rng.integers(3, 5)), y - 4 * CELL
        boxes += [(left, floor, left + CELL, y) for left in (x, x + width * CELL)]
        return [y, *[floor] * width, y]
    direction = 1 if rng.random() > 0.5 else -1
    steps = int(rng.integers(3, 5))
    for step in range(steps):
        top = y + step * direction * CELL
        boxes.append((x + 4 * step * CELL, top - CELL, x + 4 * (step + 1) * CELL, top))
    return [y] + [y + (cell - direction) / 4 * direction * CELL for cell in range(1, 4 * steps)]
