"""Every domain x network x learner trains, transfers, checkpoints, exports, evaluates and replays, or is refused."""

import itertools
import json
import sys

import numpy as np
import pytest
from small_recipes import RECIPES
from support import NETWORKS, ROOT, build_mpirun_prefix, run_command

import poet

GENOMES = {
    "walker": {"name": "walker", "horizon": 20},
    "maze": {"name": "maze", "horizon": 20, "layout": "....\n.>G.\n...."},
    "gymnasium": {"name": "point", "horizon": 10},
    "user": {"name": "dock", "horizon": 10},
}
_RL = {"critic_hidden": [4], "steps": 60, "critic_warm_up": 0}
_OFF_POLICY = {**_RL, "warm_up": 10, "batch": 8}
LEARNERS = {
    "es": {"name": "es", "directions": 2},
    "ga": {"name": "ga", "search": {"size": 4, "mutation": "sparse", "mutation_strength": 0.5}},
    "ppo": {"name": "ppo", **_RL, "minibatch": 20, "sequence_length": 6},
    "ppo-lanes": {"name": "ppo", **_RL, "minibatch": 20, "lanes": 5},
    "td3": {"name": "td3", **_OFF_POLICY},
    "sac-lanes": {"name": "sac", **_OFF_POLICY, "lanes": 3},
}
CONTEST = {"episodes": 1, "rescore": 0, "finalists": 1}
STAGES = {
    "populate": {"pairs": 2, "variation": "mutation"},
    "train": {"updates": 2},
    "score": {"episodes": 1, "confirm": 0},
    "transfer": {"contest": CONTEST},
    "propose": {"threshold": -999, "children": 2},
    "admit": {"criterion": [-999, 999], "contest": CONTEST},
}


def create_config(domain, network, learner):
    imports = [str(ROOT / "examples" / "custom_domain.py")] * (domain == "user")
    learner = LEARNERS[learner] | {"network": NETWORKS[network]}
    return {"imports": imports, "genome": GENOMES[domain], "learner": learner, "stages": STAGES}


def get_refusal(domain, network, learner):
    if LEARNERS[learner]["name"] in ("td3", "sac"):
        is_recurrent = "state_size" in NETWORKS[network]
        return "continuous actions" if domain == "maze" else f"'{network}' network" if is_recurrent else None
    return None


@pytest.mark.parametrize(("domain", "network", "learner"), list(itertools.product(GENOMES, NETWORKS, LEARNERS)))
def test_combination_works_or_is_refused(domain, network, learner, tmp_path):
    config, run = create_config(domain, network, learner), tmp_path / "run"
    if refusal := get_refusal(domain, network, learner):
        with pytest.raises(poet.UserError, match=refusal):
            poet.run(config, run, iterations=1)
        assert not run.exists()
        return

    uninterrupted = poet.run(config, tmp_path / "uninterrupted", iterations=2, threads=1, quiet=True)
    poet.run(config, run, iterations=1, threads=2, quiet=True)
    earlier = poet.load_run(run, trust=True).agents[0].policy
    assert poet.resume(run, iterations=2, threads=2, trust=True, quiet=True)["digest"] == uninterrupted["digest"]
    world = poet.load_run(run, trust=True)
    assert {agent.policy.network.name for agent in world.agents.values()} == {network}
    assert len(world.pairs) > 2
    assert learner == "ga" or not np.array_equal(world.agents[0].policy.weights, earlier.weights)

    exported, options = poet.export(run, tmp_path / "agent.json", trust=True), {"sample": True, "trust": True}
    returns = poet.evaluate(run, episodes=1, seed=3, **options)["returns"]
    assert poet.evaluate(exported, episodes=1, seed=3, **options)["returns"] == returns
    if learner == "ppo":
        replayed = poet.replay(run, out=tmp_path / "replay.html", seed=3, **options)
        assert replayed["return"] == pytest.approx(returns[0], abs=1e-4)


def test_digest_is_independent_of_rank_count_and_resume(tmp_path):
    preset, settings = RECIPES["maze-dr"]
    three_shards = {"learner.shards": 3}
    runs = {
        "maze-dr": (preset, settings | three_shards),
        "recurrent walker": (create_config("walker", "recurrent", "ppo-lanes"), three_shards),
        "recurrent walker es": (create_config("walker", "recurrent", "es"), {"learner.directions": 40}),
        "module": (create_config("walker", "torch", "ppo"), {}),
        "module es": (create_config("gymnasium", "torch", "es"), {"learner.directions": 10}),
        "user domain": (create_config("user", "mlp", "sac-lanes"), {}),
    }
    script = """
import json, sys, poet
for name, (config, settings) in json.loads(sys.argv[2]).items():
    poet.run(config, f"{sys.argv[1]}/{name}", iterations=2, set=settings, quiet=True)
"""
    run_command("-c", script, tmp_path, json.dumps(runs), prefix=[*build_mpirun_prefix(3), sys.executable])
    for name, (config, settings) in runs.items():
        expected = poet.run(config, tmp_path / f"{name} alone", iterations=3, set=settings, threads=1, quiet=True)
        assert poet.resume(tmp_path / name, iterations=3, trust=True, quiet=True)["digest"] == expected["digest"], name


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner.network": NETWORKS["torch"], "genome.evolve": ["body"], "stages.admit": "off"}, "evolving body"),
        ({"learner.network": "recurrent", "other_learners": ["td3"]}, "cannot train a 'recurrent' network"),
        ({"learner.network": "recurrent", "engine": "cuda"}, "cuda engine needs network.name: mlp"),
        ({"learner": {"name": "erl", "rl": {"lanes": 4}}}, "rl.lanes must be null"),
        ({"learner": {"name": "pderl", "network": "recurrent"}}, "recurrent"),
    ],
)
def test_combination_that_is_not_built_is_refused(settings, message):
    with pytest.raises(poet.UserError, match=message):
        poet.load_config("poet", settings)


def test_changing_network_keeps_default_head():
    assert poet.load_config("poet", ["learner.network.name=recurrent"]).learner.network.head == "clipped"
    assert (
        poet.load_config("train", {"learner": {"name": "sac", "network": NETWORKS["torch"]}}).learner.network.head
        == "gaussian"
    )


def test_example_domain_is_learned(tmp_path):
    assert len((ROOT / "examples" / "custom_domain.py").read_text().splitlines()) < 100
    status = poet.run(ROOT / "examples" / "custom_domain.yaml", tmp_path, iterations=6, quiet=True)
    assert status["solved"] >= 1
    assert status["admitted"] >= 1
    assert list(poet.evaluate(tmp_path, "docking-suite", episodes=2, trust=True)["courses"]) == [
        "uphill",
        "downhill",
        "far",
    ]


def test_example_network_learns(tmp_path):
    network = {"name": "torch", "factory": f"{ROOT / 'examples' / 'custom_network.py'}:Residual"}
    settings = {"genome": "point", "learner": {"name": "ppo", "network": network, "steps": 512, "minibatch": 128}}
    poet.run("train", tmp_path, iterations=4, set=settings, quiet=True)
    assert poet.evaluate(tmp_path, episodes=4, trust=True)["mean"] > 50
    with pytest.raises(poet.UserError, match="--trust"):
        poet.load_agent(poet.export(tmp_path, tmp_path / "agent.json", trust=True))
