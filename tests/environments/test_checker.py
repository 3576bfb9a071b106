"""`poet.check` on a user's domain, which has `Lanes` and `layout()` but no `make_env`."""

import numpy as np
import pytest

import poet
from environments.core.endings import Ending
from environments.domain import Domain, Lanes
from environments.genome import Layout


class DriftLanes(Lanes):
    def __init__(self, lane_count):
        self.positions, self.gains, self.rngs = np.zeros((lane_count, 2)), np.zeros((lane_count, 1)), {}

    def reset(self, lanes, genomes, seeds):
        self.defect = defect = genomes[0].defect
        for lane, genome, seed in zip(lanes, genomes, seeds, strict=True):
            self.rngs[lane] = np.random.default_rng({"unseeded": None, "lane seed": seed + lane}.get(defect, seed))
            self.gains[slice(None) if defect == "shared genome" else lane] = genome.gain
        if defect != "stale state":
            self.positions[lanes] = 0
        return self.positions if defect == "all rows" else self.positions[lanes]

    def step(self, lanes, actions):
        if self.defect == "raises":
            raise KeyError("no such cell")
        rngs = [self.rngs[lanes[-1] if self.defect == "shared generator" else lane] for lane in lanes]
        self.positions[lanes] += self.gains[lanes] * actions + [rng.normal(size=2) for rng in rngs]
        observations = self.positions[np.sort(lanes) if self.defect == "sorted rows" else lanes]
        rewards, endings = observations[:, 0], np.zeros(len(lanes), int)
        return {
            "nan": (observations, rewards * np.nan, endings),
            "fault": (observations * np.nan, rewards, endings + Ending.UNSTABLE),
            "two features": (observations, observations, endings),
            "invalid ending": (observations, rewards, endings + 9),
            "no endings": (observations, rewards),
        }.get(self.defect, (observations, rewards, endings))


class DriftDomain(Domain):
    name = "checked-drift"

    def create_lanes(self, engine, lane_count, stall_timeout_steps):
        return DriftLanes(lane_count)


class DriftWithoutLayout(poet.Genome):
    domain_name = "checked-drift"
    name: str = "checked-drift-without-layout"
    defect: str = ""
    gain: float = 1.0

    def mutate(self, rng):
        return self.replace(gain=rng.random())


class Drift(DriftWithoutLayout):
    name: str = "checked-drift"

    def layout(self):
        return Layout(("x", "x" if self.defect == "repeated name" else "y"), ("dx", "dy"))


@pytest.mark.parametrize("genome", [Drift(), Drift(defect="fault"), Drift(horizon=1), poet.Genome.get_member("maze")()])
def test_valid_domain_passes(genome):
    poet.check(genome)


@pytest.mark.parametrize(
    ("defect", "message"),
    [
        ("unseeded", "DriftLanes gives different episodes for the same seed"),
        ("lane seed", "depends on its lane"),
        ("stale state", "depends on the previous episode"),
        ("shared genome", "depends on the other lanes"),
        ("shared generator", "depends on the other lanes"),
        ("sorted rows", "depends on the other lanes"),
        ("all rows", r"reset\(\) returned observations of shape \(5, 2\), expected \(1, 2\)"),
        ("two features", r"step\(\) returned features of shape \(1, 2\), expected \(1, 1\)"),
        ("nan", r"NaN or infinite reward feature \(index 0\) at step 1"),
        ("invalid ending", r"one poet.Ending for each of 1 lanes, got \[9\]"),
        ("no endings", r"must return \(observations, features, endings\), got 2 values"),
        ("raises", r"KeyError: 'no such cell' \(in step, test_checker.py, line \d+\)"),
        ("repeated name", r"layout\(\).observations must be .* distinct names"),
    ],
)
def test_defect_is_reported_as_the_only_problem(defect, message):
    with pytest.raises(poet.UserError, match=message) as error:
        poet.check(Drift(defect=defect))
    assert str(error.value).count("\n- ") == 1


def test_missing_layout_is_reported():
    with pytest.raises(poet.UserError, match=r"needs a layout\(\) method"):
        poet.check(DriftWithoutLayout())
