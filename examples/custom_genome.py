"""A genome in Python: CartPole with an evolving pole and motor.

python examples/custom_genome.py runs/pole 20
"""

import sys

import gymnasium

import poet


class Pole(poet.Genome):
    name: str = "pole"
    horizon: int = 200
    solved_return: float = 195
    length: float = 0.5
    force: float = 10.0

    def mutate(self, rng):
        return self.replace(length=self.length * rng.lognormal(0, 0.3), force=self.force * rng.lognormal(0, 0.3))

    def make_env(self, render_mode=None):
        env = gymnasium.make("CartPole-v1", render_mode=render_mode)
        cart = env.unwrapped
        cart.length, cart.polemass_length, cart.force_mag = self.length, cart.masspole * self.length, self.force
        return env


if __name__ == "__main__":
    poet.check(Pole())
    settings = {
        "genome": Pole(),
        "learner.directions": 8,
        "stages.train.updates": 2,
        "stages.admit.criterion": [20, 190],
    }
    poet.run("poet-es", out=sys.argv[1], iterations=int(sys.argv[2]), set=settings)
