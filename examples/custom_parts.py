"""A learner and a stage of your own.

poet run --set imports=examples/custom_parts.py --set learner=hill-climber --set "stages.forget={every: 50}"
"""

import numpy as np

import poet


@poet.stored
class Climb:
    policy: poet.Policy


class HillClimber(poet.Learner):
    """Try random changes from the same starts, and keep the best."""

    name: str = "hill-climber"
    tries: int = 32
    sigma: float = 0.05

    def init(self, policy, key):
        return Climb(policy)

    def step(self, state, genomes, key):
        changes = self.sigma * key.rng().standard_normal((self.tries, len(state.policy.weights)))
        policies = [state.policy, *(state.policy.with_weights(state.policy.weights + change) for change in changes)]
        played = yield from poet.play_all(poet.Episodes(genomes[0], policy, key.seeds(2)) for policy in policies)
        return Climb(policies[np.argmax([outcomes.fitness(genomes[0].objective).mean() for outcomes in played])])


class Forget(poet.Stage):
    """Shrink every agent's weights a little, which can restore its ability to learn."""

    name: str = "forget"
    keep: float = 0.95

    def __call__(self, world, key):
        for id, agent in world.agents.items():
            shrunk = agent.policy.with_weights(self.keep * agent.policy.weights)
            world.agents[id] = poet.Agent(agent.learner, agent.learner.init(shrunk, key.child(id)))
        return poet.done()
