"""Random and mutated rewards."""

import numpy as np

import poet
from environments.objectives import EvolvedReward
from poet.stages.populate import vary_genome

FEATURES = {"progress": 1.0, "fall": -1.0, "spin": 0.0}


def test_log_step_rescales_a_small_weight_and_keeps_its_sign():
    parent = EvolvedReward(weights={"progress": 1, "fall": -0.05}, step=1e-6, log_step=1)
    weights = np.array(
        [parent.mutate(np.random.default_rng(seed), FEATURES).get_weights(FEATURES) for seed in range(200)]
    )
    ratios = -weights[:, 1] / weights[:, 0]
    assert 0 < ratios.min() < 0.015 and ratios.max() > 0.15 and not weights[:, 2].any()


def test_random_founders_keep_the_mutation_settings_of_the_config():
    genome = poet.WalkerGenome(objective={"name": "reward", "step": 0.7, "log_step": 0.3})
    objective = vary_genome(genome, "reward", poet.Key(0)).objective
    assert (objective.step, objective.log_step) == (0.7, 0.3) and objective.weights
