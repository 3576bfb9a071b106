"""Each script in benchmarks/, at the smallest size that reaches all of its code."""

import os
import re
import sys
from pathlib import Path

import pytest
import yaml
from support import ROOT, TINY, build_mpirun_prefix, run_command

import poet

pytestmark = pytest.mark.full
FAMILIES = yaml.safe_load((ROOT / "benchmarks" / "claim_configs" / "families.yaml").read_bytes())
CLAIM_OUTPUTS = {
    "erl": "Held-out suite",
    "nsra-es": "Held-out suite",
    "cerl": "share at 0.99",
    "proximal": "gaussian of equal length",
    "operators": "q-learning: ",
    "derl": "best of as many lifetimes",
    "rewards": "own-reward-one-agent: ",
    "epg": "steps of meta-training",
}


def run_script(name, *arguments, **options):
    return run_command(ROOT / "benchmarks" / name, *arguments, prefix=[sys.executable], **options).stdout


@pytest.mark.parametrize(("claim", "expected_text"), CLAIM_OUTPUTS.items())
def test_claim_prints_its_measurements(tmp_path, claim, expected_text):
    if claim == "derl":
        pytest.importorskip("Box2D")
    assert expected_text in run_script("claims.py", claim, "--seeds=1", "--iterations=1", "--out", tmp_path)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_arm_of_family_runs(tmp_path, family):
    output = run_script("families.py", family, "--seeds=0", "--iterations=1", "--out", tmp_path)
    assert output.count(" s a run") == len(FAMILIES[family]["arms"])


def test_body_benchmarks_print_their_measurements(tmp_path):
    pytest.importorskip("Box2D")
    options = "--seeds=0", "--steps=1.2e6", "--lifetime=1e4", "--bodies=3", "--out", tmp_path
    assert "biped, on box2d" in run_script("bodies.py", "champion", *options)
    assert "Spearman" in run_script("bodies.py", "ranking", *options)
    assert "slopes: " in run_script("bodies.py", "niches", *options)


def test_box2d_benchmarks_print_their_measurements(tiny_run):
    pytest.importorskip("Box2D")
    assert "box2d against gymnasium" in run_script("fidelity.py", "sprinter", "--episodes=2")
    assert "ppo: median inf" not in run_script("learning.py", "ppo", "--target=-999", "--seeds=1")
    assert "starts in Box2D" in run_script("milestones.py", tiny_run.parent, "--episodes=2")


def test_annecs_halves_sum_to_the_runs_total(tmp_path):
    settings = {"genome.terrain.mutable": ["roughness"], "genome.horizon": 2000, "stages.admit.criterion": [0, 400]}
    status = poet.run(TINY, tmp_path, set=settings, quiet=True)
    gains = re.findall(r"ANNECS gains (\d+)", run_script("annecs.py", tmp_path))
    assert sum(map(int, gains)) == status["annecs"] > 0


def test_scaling_prints_a_measurement_and_an_estimate():
    build_mpirun_prefix(1)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    output = run_script("scaling.py", "--ranks=1", "--pairs=1", "--estimate=16", env=env)
    assert "1.00x" in output and "estimated efficiency" in output


def test_maze_benchmark_prints_a_rate_for_each_student():
    assert run_script("maze.py", "--updates=1").count("steps a processor second") == 3


def test_ppo_benchmarks_print_their_measurements():
    assert "16-16, ours" in run_script("ppo_peers.py", "stable_baselines3", "--widths=16", "--updates=1")
    output = run_script("ppo_speed.py", "dr", "--steps=1e5", "--baseline", ROOT)
    assert "the baseline's" in output and "of two runs" in output
    small = "stages.populate.pairs=3", "stages.train.updates=24", "stages.propose.children=4"
    output = run_script("cluster.py", "--ranks=2", "--sampled-calls=1", *(f"--set={text}" for text in small))
    assert "estimated efficiency" in output
