"""A domain with its own batched engine: a cart that must stop at the origin, on an evolving slope.

poet run examples/custom_domain.yaml --out runs/docking
poet evaluate runs/docking --on docking-suite --trust
"""

import numpy as np

import poet

STEP_SECONDS = 0.1


class Dock(poet.Genome):
    domain_name = "docking"

    name: str = "dock"
    horizon: int = 60
    solved_return: float = 60
    slope: float = 0.0
    distance: float = 1.0

    def mutate(self, rng):
        slope = float(np.clip(self.slope + rng.normal(0, 0.2), -0.9, 0.9))
        return self.replace(slope=round(slope, 2), distance=round(self.distance * rng.lognormal(0, 0.3), 2))

    def difficulty(self):
        return poet.Difficulty(0, abs(self.slope) + self.distance)

    def layout(self):
        return poet.Layout(observations=("position", "velocity", "slope"), actions=("thrust",))


class DockLanes(poet.Lanes):
    """A row of `state` is one lane's position, velocity and slope, which is also its observation."""

    def __init__(self, lane_count):
        self.state = np.zeros((lane_count, 3))

    def reset(self, lanes, genomes, seeds):
        for lane, genome, seed in zip(lanes, genomes, seeds, strict=True):
            self.state[lane] = -genome.distance * np.random.default_rng(seed).uniform(0.5, 1), 0, genome.slope
        return self.state[lanes]

    def step(self, lanes, actions):
        position, velocity, slope = self.state[lanes].T
        thrust = actions[:, 0]
        velocity = velocity + STEP_SECONDS * (thrust - slope)
        next_position = position + STEP_SECONDS * velocity
        self.state[lanes] = np.column_stack([next_position, velocity, slope])

        is_docked = (np.abs(next_position) < 0.1) & (np.abs(velocity) < 0.3)
        features = np.column_stack([np.abs(position) - np.abs(next_position), thrust**2, is_docked])
        endings = np.where(is_docked, poet.Ending.FINISHED, poet.Ending.RUNNING)
        return self.state[lanes], features, endings


class Docking(poet.Domain):
    name = "docking"
    reward_features = {"approach": 10.0, "fuel": -0.5, "docked": 100.0}

    def create_lanes(self, engine, lane_count, stall_timeout_steps):
        return DockLanes(lane_count)

    def get_courses(self):
        return {"uphill": Dock(slope=0.5), "downhill": Dock(slope=-0.5), "far": Dock(distance=3)}

    def get_suites(self):
        return {"docking-suite": list(self.get_courses())}
