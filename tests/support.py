"""What several test files need."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import poet
from agents.learners.hybrids.search import Generation
from agents.networks.mlp import Mlp
from agents.rollouts.registry import prepare_engine
from environments.core.settings import merge_settings
from poet.executors.executor import Executor

ROOT = Path(__file__).parent.parent
TINY = ROOT / "tests" / "data" / "tiny.yaml"
POET = [sys.executable, "-m", "poet"]
POINT = poet.Genome.model_validate("point")
POINT_LOSS = POINT.replace(objective={"name": "loss", "observations": 4, "actions": 2})
AVX2 = {**os.environ, "NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
on_x86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="names x86 features")


def run_job(job, engine="cpu"):
    if engine == "cuda":
        prepare_engine("walker", engine)
    return Executor(engine).run(job)


def play_episodes(genome, policy, seeds, engine="cpu", **options):
    seeds = np.arange(seeds) if isinstance(seeds, int) else np.array(seeds)
    return run_job(poet.play(poet.Episodes(genome, policy, seeds, **options)), engine)


def create_random_policy(genome, seed=0, scale=1.0, **architecture):
    policy = poet.Policy.create(Mlp(init="poet", **architecture), genome.layout(), poet.Key(seed))
    return policy.with_weights(scale * policy.weights)


def build_mpirun_prefix(ranks):
    launcher = shutil.which("mpirun", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    if launcher is None:
        pytest.skip("there is no mpirun: install the mpich extra")
    return [launcher, "-n", str(ranks)]


def run_command(*arguments, prefix=POET, code=0, **options):
    """Run a program to its end, and check its exit status."""
    result = subprocess.run([*prefix, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options)
    assert result.returncode == code, result.stdout + result.stderr
    return result


def read_run_events(run_directory):
    return [json.loads(line) for line in (run_directory / "events.jsonl").read_text().splitlines()]


def create_small_learner(name):
    """Settings under which a learner learns the point task within a second or two."""
    kind = poet.Learner.get_member(name)
    rl = {"critic_hidden": [16], "steps": 256}
    off_policy = {
        **rl,
        "warm_up": 100,
        "critic_warm_up": 20,
        "batch": 32,
        "updates_per_step": 0.2,
        "critic_learning_rate": 0.01,
        "discount": 0.9,
    }
    on_policy = {**rl, "minibatch": 64, "learning_rate": 0.01, "critic_warm_up": 1}
    settings = {"name": name, "network": {"hidden": [8]}}
    defaults = kind()
    if getattr(defaults, "rl", None):
        settings["rl"] = on_policy if defaults.rl.name == "ppo" else off_policy
        settings["rollouts"] = min(defaults.rollouts, 4)
    if hasattr(defaults, "search"):
        settings["search"] = {"size": 8}
    if getattr(defaults, "surrogate", None):
        settings["surrogate"] = {"after": 30, "pool": 2}
    if getattr(defaults, "gradient_members", None):
        settings["gradient_members"] = {"updates": 5, "batch": 32}
    if getattr(defaults, "diversity_members", None):
        settings["diversity_members"] = {"updates": 5, "batch": 32, "transitions": 256, "reference_states": 64}
    if hasattr(getattr(defaults, "search", None), "objectives"):
        objectives = [{"label": f"{weight} reward", "weights": {"reward": weight}} for weight in (1, 2)]
        settings["search"] |= {"objectives": objectives}
    if hasattr(defaults, "learners"):
        members = [{**create_small_learner(member.name), "network": {}} for member in defaults.learners]
        settings |= {"learners": members, "copies": min(defaults.copies, 2), "episodes": 1}
    if name == "zoac":
        settings |= {"critic_hidden": [16], "lanes": 4, "segment_steps": 8, "learning_rate": 0.01, "sigma": 0.2}
    elif hasattr(defaults, "critic_hidden"):
        settings |= on_policy if name == "ppo" else off_policy
    if hasattr(defaults, "directions"):
        settings["directions"] = 4
    if hasattr(defaults, "es"):
        settings |= {"es": {"directions": 4}, "centres": 2}
    if name == "epg":
        settings |= {"guide": 0.95, "history": 64, "episode_steps": 32, "learning_rate": 0.01}
    return settings


def create_learner(name, **changes):
    return poet.Learner.model_validate(merge_settings(create_small_learner(name), changes))


def train_learner(learner, update_count, genomes=(POINT,), state=None):
    key = poet.Key(0)
    state = state or learner.init(learner.create_policy(genomes[0].layout(), key), key)
    return run_job(learner.train(state, genomes, key.child(update_count), update_count), "gymnasium")


def tell_search(search, state, members, fitness, replaced_indices=(), behaviours=None, key=poet.Key(0)):  # noqa: B008
    generation = Generation(None, members, fitness, behaviours, [], replaced_indices=replaced_indices)
    return run_job(search.tell(state, generation, key), "gymnasium")


def get_torch_network(factory):
    return {"name": "torch", "factory": f"{ROOT / 'tests' / 'user_networks.py'}:{factory}"}


NETWORKS = {
    "mlp": {"name": "mlp", "hidden": [8]},
    "recurrent": {"name": "recurrent", "hidden": [8], "state_size": 5},
    "gated": {"name": "gated", "hidden": [8], "state_size": 5},
    "torch": get_torch_network("create_small"),
}


def create_policy(genome, network, seed=0, weight_std=0.3):
    """Return a policy whose outputs, unlike a new one's, are far from zero."""
    policy = poet.Policy.create(poet.Network.model_validate(network), genome.layout(), poet.Key(seed))
    return policy.with_weights(np.random.default_rng(seed).normal(0, weight_std, len(policy.weights)))
