"""A one-step environment with a known return, and worlds of it for testing stages."""

from typing import Any

import gymnasium
import numpy as np
from support import run_job

import poet
from poet.stages.populate import create_agent

KEY = poet.Key(0)
EPISODES_PLAYED = []


class Target(poet.Genome):
    """One step, worth 300 less 100 times the distance from the action to the target."""

    name: str = "target"
    target: float = 0.0
    failure_probability: float = 0.0

    def mutate(self, rng):
        return self.replace(target=round(rng.uniform(-1, 1), 2))

    def make_env(self, render_mode=None):
        return TargetEnv(self)


class TargetEnv(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,), np.float32)

    def __init__(self, genome):
        self.genome = genome

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        EPISODES_PLAYED.append(self.genome.target)
        has_failed = self.np_random.random() < self.genome.failure_probability
        return (
            np.zeros(1, np.float32),
            0 if has_failed else 300 - 100 * abs(float(action[0]) - self.genome.target),
            True,
            False,
            {},
        )


def build_world(*pairs: tuple[float, float], **settings: Any):
    """Pairs given as (target, the agent's action)."""
    learner = {"network": {"hidden": [], "head": "clipped"}, "directions": 2, "learning_rate": 1e-9}
    world = poet.World(poet.load_config("poet-es", {"genome": Target(), "learner": learner, **settings}), iteration=1)
    for target, action in pairs:
        genome = Target(target=target)
        policy = world.config.learner.create_policy(genome.layout(), KEY).with_weights([0, action])
        world.add(
            genome,
            None,
            create_agent(world.config.learner, genome, KEY, policy),
            scores=(300 - 100 * abs(action - target),),
        )
    return world


def run_stage(world, name, **settings):
    run_job(poet.Stage.model_validate({"name": name, **settings})(world, KEY.child(world.iteration)), "gymnasium")


def get_action(world, id):
    return round(float(world.get_policy(world.pairs[id]).weights[1]), 3)
