"""The examples, and what the checker says about environments that would not work."""

import base64
import random
import re
import sys
import zlib

import gymnasium
import numpy as np
import pytest
from support import POET, POINT, ROOT, build_mpirun_prefix, play_episodes, run_command, run_job

import poet

EXAMPLES = ROOT / "examples"
QUICK = [
    "genome.horizon=60",
    "stages.train.updates=1",
    "stages.score={episodes: 1, confirm: 0}",
    "stages.propose={threshold: -9999, children: 2}",
    "stages.admit={criterion: [-9999, 9999], max_unsolved: 4, contest: {episodes: 1, rescore: 0}}",
    "stages.transfer.contest={episodes: 1, rescore: 0}",
]


def test_lander_example_supports_mpi_resume_replay_and_gallery(tmp_path):
    config, settings = EXAMPLES / "lunar_lander.yaml", [*QUICK, "learner.steps=100"]
    poet.check(config)
    uninterrupted = poet.run(config, tmp_path / "uninterrupted", iterations=3, set=settings, threads=1, quiet=True)
    options = [part for setting in settings for part in ("--set", setting)]
    run_command(
        "run", config, "--out", tmp_path / "run", "--iterations", 2, *options, prefix=[*build_mpirun_prefix(2), *POET]
    )
    assert poet.resume(tmp_path / "run", iterations=3, trust=True, quiet=True)["digest"] == uninterrupted["digest"]
    assert (
        len({pair.genome.genes()["gravity"] for pair in poet.load_run(tmp_path / "run", trust=True).pairs.values()}) > 1
    )
    assert poet.replay(tmp_path / "run", out=tmp_path / "film.gif", trust=True)["steps"] > 10
    media = re.search(r'"media":"(.*?)"', poet.gallery(tmp_path / "run", trust=True).read_text())[1]
    assert b"data:image/jpeg" in zlib.decompress(base64.b64decode(media))


def test_custom_genome_example_runs_as_script_and_from_config(tmp_path):
    run_command(EXAMPLES / "custom_genome.py", tmp_path / "script", 2, prefix=[sys.executable])
    assert poet.status(tmp_path / "script")["iteration"] == 2
    assert "unknown genome 'pole'" in run_command("resume", tmp_path / "script", code=2).stderr

    settings = [f"imports=[{EXAMPLES / 'custom_genome.py'}, {EXAMPLES / 'custom_parts.py'}]", "genome=pole", *QUICK]
    status = poet.run(
        "poet",
        tmp_path / "config",
        iterations=3,
        set=[*settings, "learner=hill-climber", "stages.forget={}"],
        quiet=True,
    )
    assert status["admitted"] > 0
    run_command("resume", tmp_path / "config", "--iterations", 4, "--trust")


def test_ppo_learns_discrete_actions():
    genome = poet.FactoryGenome(
        factory="CartPole-v1",
        ranges={"max_episode_steps": {"low": 50, "high": 500, "start": 200, "integer": True}},
        solved_return=190,
    )
    ppo = poet.Learner.get_member("ppo")(steps=1000, minibatch=128, learning_rate=0.005, network={"hidden": [16]})
    state = ppo.init(ppo.create_policy(genome.layout(), poet.Key(0)), poet.Key(0))
    state = run_job(ppo.train(state, [genome], poet.Key(0), 12), "gymnasium")
    assert play_episodes(genome, state.policy, 5, "gymnasium").returns.mean() > 120
    with pytest.raises(poet.UserError, match="needs continuous actions"):
        poet.load_config("train", {"genome": genome, "learner": "sac"})


class Flawed(poet.Genome):
    name: str = "flawed"
    flaw: str = ""
    size: float = 1.0

    def mutate(self, rng):
        return (
            self
            if self.flaw == "immutable"
            else self.replace(size=random.random() if self.flaw == "unseeded genes" else rng.random())
        )

    def make_env(self, render_mode=None):
        env, wrappers = POINT.make_env(), gymnasium.wrappers
        if self.flaw == "raises":
            raise KeyError("no such level")
        if self.flaw == "unseeded":
            env = wrappers.TransformReward(env, lambda _: random.random())
        if self.flaw == "nan":
            env = wrappers.TransformReward(env, lambda _: np.nan)
        spaces = {
            "tuple": gymnasium.spaces.MultiDiscrete([2, 2]),
            "unbounded": gymnasium.spaces.Box(-np.inf, np.inf, (2,)),
        }
        env.action_space = spaces.get(self.flaw, env.action_space)
        return env


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ("immutable", "never changes anything"),
        ("unseeded genes", "Draw only from the `rng`"),
        ("unseeded", "same seed and actions give different episodes"),
        ("nan", "NaN"),
        ("raises", "no such level"),
        ("tuple", "use Box or Discrete"),
        ("unbounded", "Give it finite limits"),
    ],
)
def test_checker_reports_defect(flaw, message):
    poet.check(Flawed())
    with pytest.raises(poet.UserError, match=message):
        poet.check(Flawed(flaw=flaw))


class LimitedSeeds(poet.Genome):
    name: str = "limited-seeds"
    seed_limit: int = 2**32

    def make_env(self, render_mode=None):
        seed_limit = self.seed_limit

        class CheckSeed(gymnasium.Wrapper):
            def reset(self, *, seed=None, options=None):
                if seed >= seed_limit:
                    raise ValueError("seed is out of range")
                return super().reset(seed=seed, options=options)

        return CheckSeed(POINT.make_env())


def test_checker_uses_training_seeds():
    poet.check({"extends": "train", "genome": LimitedSeeds()})
    with pytest.raises(poet.UserError, match="seed is out of range"):
        poet.check({"extends": "train", "genome": LimitedSeeds(seed_limit=2**31)})
