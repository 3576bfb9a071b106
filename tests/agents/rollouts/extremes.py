"""Throw extreme terrains, bodies and weights at the cpu engine. A test runs this with bounds checking on."""

import sys
from collections import Counter

import numpy as np

import poet
from agents.networks.mlp import Mlp
from environments.walker.bodies.mutation import sample_body
from environments.walker.domain import WalkerDomain
from poet.executors.executor import Executor


def build_extreme_request(seed):
    rng = np.random.default_rng(seed)

    def span(most):
        return sorted(rng.choice([0, 1e-7, 0.03, most / 2, most], 2).tolist())

    terrain = poet.Obstacles(
        roughness=rng.choice([0, 10]), gap=span(10), stump=span(5), stair=span(5), stair_count=9, seed=None
    )
    if rng.random() < 0.3:
        terrain = poet.Cppn(obstacles=terrain, add_node=0.5, seed=None)
        for _ in range(15):
            terrain = terrain.mutate(rng)
    body = sample_body(rng).replace(hull_density=rng.choice([2.5, 7.5]), limb_density=rng.choice([0.5, 1.5]))
    genome = poet.WalkerGenome(terrain=terrain, body=body if rng.random() < 0.7 else poet.Body())
    hidden = tuple(rng.choice([1, 5, 48, 512], rng.integers(0, 4)).tolist())
    network = Mlp(hidden=hidden, activation=rng.choice(["tanh", "relu"]), head=rng.choice(["squashed", "gaussian"]))
    policy = poet.Policy.create(network, genome.layout(), poet.Key(seed))
    policy = policy.with_weights(policy.weights * rng.choice([1, 30, 1e15, 1e37]))
    if genome.body == poet.Body():
        policy = poet.load_agent("sprinter")  # It gets as far as the obstacles.
    return poet.Episodes(genome, policy, np.arange(8), horizon=400, sample=True, jitter=0.3, record="poses")


results = Executor("cpu").run(poet.play_all(map(build_extreme_request, range(int(sys.argv[1])))))
assert all(np.isfinite(outcomes.returns).all() for outcomes in results)
assert all(np.isfinite(trajectory.observations).all() for outcomes in results for trajectory in outcomes.recordings)
counts = Counter(ending for outcomes in results for ending in outcomes.endings)
print(", ".join(f"{name} {counts[ending]}" for ending, name in enumerate(WalkerDomain.ending_names)))
