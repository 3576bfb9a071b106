"""A user's learner and stage, whose stored classes have the names of two built-in ones."""

import numpy as np

import poet


@poet.stored
class Population:
    policy: poet.Policy
    step_count: int


@poet.stored
class Centre:
    values: np.ndarray


class Shrinker(poet.Learner):
    name: str = "shrinker"

    def init(self, policy, key):
        return Population(policy, 0)

    def step(self, state, genomes, key):
        return poet.done(Population(state.policy.with_weights(0.5 * state.policy.weights), state.step_count + 1))


class Remember(poet.Stage):
    name: str = "remember"

    def __call__(self, world, key):
        world.memory["centre"] = Centre(np.arange(world.iteration))
        world.memory["text"] = {"iterations": (world.iteration, "so far")}
        return poet.done()


SETTINGS = {"genome": "point", "learner": "shrinker", "stages.train.updates": 1, "stages.remember": {}}
