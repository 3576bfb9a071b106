"""A user's domain with its own engine and no `make_env`, without a renderer and with a one-method renderer."""

from typing import ClassVar

import numpy as np

import poet
from environments.renderer import Renderer


class CorridorLanes(poet.Lanes):
    def __init__(self, lane_count):
        self.positions, self.lengths = np.zeros((2, lane_count))

    def reset(self, lanes, genomes, seeds):
        self.positions[lanes], self.lengths[lanes] = 0, [genome.length for genome in genomes]
        return self.positions[lanes, None]

    def step(self, lanes, actions):
        displacements = 1 + actions[:, 0] / 2
        self.positions[lanes] += displacements
        endings = np.where(self.positions[lanes] >= self.lengths[lanes], poet.Ending.FINISHED, poet.Ending.RUNNING)
        return self.positions[lanes, None], displacements, endings


class CorridorRenderer(Renderer):
    def draw_frame(self, genome, pose):
        frame = np.zeros((9, 41, 3), np.uint8)
        frame[:, : int(pose[0])] = 255
        return frame


class CorridorDomain(poet.Domain):
    name = "corridor"

    def create_lanes(self, engine, lane_count, stall_timeout_steps):
        return CorridorLanes(lane_count)


class RenderedCorridorDomain(CorridorDomain):
    name = "rendered-corridor"
    renderer = CorridorRenderer()


class Corridor(poet.Genome):
    domain_name: ClassVar[str] = "corridor"
    name: str = "corridor"
    length: int = 10
    label: str = "plain"
    solved_return: float = 10

    def mutate(self, rng):
        return self.replace(length=self.length + 1)

    def layout(self):
        return poet.Layout(("position",), ("speed",))


class RenderedCorridor(Corridor):
    domain_name: ClassVar[str] = "rendered-corridor"
    name: str = "rendered-corridor"
