"""A recipe either runs, or is refused before it starts with an error that names the settings."""

from typing import ClassVar

import pytest
from small_recipes import RECIPES
from support import ROOT, run_job

import poet
from environments.walker.bodies.mutation import sample_body
from poet.config.schema import check_new_run
from poet.loop import iterate
from poet.stages.capabilities import RETIRES_PAIRS, Capability

CONTEST = {"episodes": 1, "rescore": 0}
SMALL_STAGES = {
    "populate": {},
    "train": {},
    "score": {"episodes": 1, "confirm": 0},
    "transfer": {"contest": CONTEST},
    "propose": {"threshold": -999, "children": 2},
    "admit": {"criterion": [-999, 999], "contest": CONTEST, "novelty": "pata-ec"},
    "retire": {"capacity": 1},
    "curriculum": {"threshold": -999, "target": {"roughness": 2}},
    "curate": {"capacity": 3, "new_levels": 2, "replay": 1, "regret": "learnability"},
    "scout": {"new_levels": 2, "episodes": 2, "batch_levels": 2},
    "widen": {"threshold": -999, "episodes": 1, "inner_levels": 1},
    "lifetime": {"env_steps": 1, "checks": 1, "episodes": 1},
    "breed": {"children": 1},
    "exploit": {},
    "codesign": {"children": 1, "immigrants": 1, "warm_up_steps": 0},
    "share-replay": {},
    "tune": {"settings": ["shaping.fall_penalty"], "directions": 1},
    "evolve-loss": {"directions": 1, "rounds": 1},
}
QUICK_RECIPES = ("accel", "adr", "dr", "derl-paper", "epg", "poet-direct-path")
PENDULUM = {
    "name": "factory",
    "factory": "Pendulum-v1",
    "ranges": {"g": {"low": 2, "high": 20, "start": 5}},
    "solved_return": -200,
}


def test_small_stages_cover_every_built_in_stage():
    members = poet.Stage.get_members()
    assert set(SMALL_STAGES) == {name for name in members if members[name].__module__.startswith("poet.")}


@pytest.mark.parametrize(
    "recipe", [name if name in QUICK_RECIPES else pytest.param(name, marks=pytest.mark.full) for name in RECIPES]
)
@pytest.mark.parametrize("stage", SMALL_STAGES)
def test_preset_with_an_added_stage_runs_or_is_refused(recipe, stage):
    base_config = poet.load_config(*RECIPES[recipe])
    try:
        config = poet.load_config(base_config, {"stages.added": {"name": stage, **SMALL_STAGES[stage]}})
        check_new_run(config)
    except poet.UserError as error:
        assert "stages.added" in str(error)
        return
    world = poet.World(config)
    for _ in range(3):
        world = run_job(iterate(world), config.engine_name)
        assert world.get_summary()["active"] == len(world.get_active_pairs()) > 0
        assert all(world.get_policy(pair) for pair in world.pairs.values())
    assert "added" in world.env_steps_by_stage
    has_report = any(stage.name in ("lifetime", "codesign") for stage in config.stages.values())
    assert bool(world.get_report()) == has_report


@pytest.mark.parametrize(("preset", "label"), [("accel", "curate"), ("dr", "curate"), ("adr", "widen")])
@pytest.mark.parametrize("stage", ["breed", "exploit", "lifetime", "transfer", "train", "retire"])
def test_generalist_conflicts_with_population_stages(preset, label, stage):
    with pytest.raises(poet.UserError, match=rf"stages\.{stage}: .* conflicts with stages\.{label}"):
        poet.load_config(preset, {f"stages.{stage}": {}})


def test_exploit_remaps_the_policy_when_the_body_mutates(monkeypatch):
    monkeypatch.setattr(poet.WalkerGenome, "mutate", lambda self, rng: self.replace(body=sample_body(rng)))
    preset, settings = RECIPES["pbt"]
    world = poet.World(poet.load_config(preset, {**settings, "genome.evolve": ["body"]}))
    for _ in range(3):
        world = run_job(iterate(world))
    assert len({pair.genome.layout() for pair in world.pairs.values()}) > 1
    assert all(world.get_policy(pair).layout == pair.genome.layout() for pair in world.pairs.values())


def test_generalist_conflicts_with_several_founders():
    with pytest.raises(poet.UserError, match=r"stages\.populate: adds more agents"):
        poet.load_config("plr", {"stages.populate.pairs": 2})


def test_user_stage_declarations_are_checked():
    class Prune(poet.Stage):
        name: str = "prune"
        provides: ClassVar[tuple] = (RETIRES_PAIRS,)

    class Summarise(poet.Stage):
        name: str = "summarise"
        requires: ClassVar[tuple] = (Capability("records videos"),)

    poet.load_config("train", {"stages.prune": {}})
    with pytest.raises(poet.UserError, match="retires pairs, which conflicts"):
        poet.load_config("epg", {"stages.prune": {}})
    with pytest.raises(poet.UserError, match="records videos"):
        poet.load_config("train", {"stages.summarise": {}})


def test_missing_requirement_names_the_stage_that_provides_it():
    with pytest.raises(poet.UserError, match=r"stages\.admit: needs a 'propose' stage before it"):
        poet.load_config("poet", {"stages.propose": "off"})


@pytest.mark.parametrize(
    ("preset", "settings", "expected_message"),
    [
        ("poet", {"genome": PENDULUM}, r"stages\.propose\.threshold .* stages\.admit\.criterion .* is -200"),
        ("poet", {"genome": {**PENDULUM, "solved_return": 70}}, r"^stages\.propose\.threshold \S+ \S+ 100\) cannot"),
        ("adr", {"stages.widen.threshold": 500}, r"stages\.widen\.threshold"),
        ("poet-direct-path", {"stages.curriculum.threshold": 500}, r"stages\.curriculum\.threshold"),
        (
            "train",
            {"genome": "point", "stages.breed.selection": "random"},
            r"a random body requires a genome with sample_body\(\)",
        ),
    ],
)
def test_new_run_that_cannot_progress_is_refused(preset, settings, expected_message):
    config = poet.load_config(preset, settings)  # A stored run with these settings still opens.
    with pytest.raises(poet.UserError, match=expected_message):
        check_new_run(config)


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        *((preset, {}) for preset in poet.presets()),
        (ROOT / "examples" / "lunar_lander.yaml", {}),
        ("poet", {"stages.propose.threshold": 300}),
        ("poet", {"genome": PENDULUM, "stages.propose.threshold": -300, "stages.admit.criterion": [-900, -150]}),
    ],
)
def test_reachable_thresholds_are_accepted(source, settings):
    check_new_run(poet.load_config(source, settings))
