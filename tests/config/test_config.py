"""Config parsing, layering and validation."""

import math

import pytest

import poet
from environments.walker.suite import COURSES

CLEAN = "env_steps: 1000000\nlearner:\n  name: es\n  directions: 1000\n  weight_decay: 0.001\n  optimiser: sgd\n"
FACTORY = (
    "genome:\n  name: factory\n  factory: Pendulum-v1\n  ranges: {g: {low: 2, high: 20, start: 5}}\n"
    "  solved_return: -200\n"
)


def load_text(tmp_path, text, *overrides):
    path = tmp_path / "my runs é" / "config.yaml"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return poet.load_config(path, overrides)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.001", "1e-3").replace("1000000", "1e6"),
        CLEAN.replace("1000000", "1_000_000").replace(": 1000", ": 01000"),
        CLEAN.replace("1000000", '"1e6"').replace("0.001", "'0.001'").replace(": 1000", ': "1000"'),
        CLEAN.upper(),
        CLEAN.replace("weight_decay", "Weight-Decay"),
        "# é\n---\n" + CLEAN.replace("\n", "  # why\n\n"),
        "env_steps: 1e6\nlearner:\n  <<: &es {name: es, directions: 5, optimiser: sgd}\n"
        "  directions: 1000\n  weight_decay: .001",
    ],
    ids=range(10),
)
def test_equivalent_encodings_and_spellings_load_equal(text, tmp_path):
    assert load_text(tmp_path, text) == load_text(tmp_path, CLEAN)


ALIAS_EXPANSION = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nminutes: 2\nSeed: 3", "line 3: 'seed' is repeated; it first appears on line 1"),
        ("seed: 1\nminutes: 1:30", "line 2: minutes: should be a valid number, not '1:30'"),
        ("iterations: on", "line 1: iterations: should be a valid integer, not 'on'"),
        ("iterations: true", "line 1: iterations: expected a number"),
        ("iterations: 1,000", "not '1,000'"),
        ("iterations: 2.5", "line 1: iterations: should be a valid integer"),
        ("minutes: .nan", "line 1: minutes"),
        ("learner:\n\tname: es", "line 2: a tab"),
        ("learner:\n  epocs: 3", "line 2: learner.epocs: unknown key. Did you mean 'epochs'"),
        ("learner: pppo", "line 1: learner.name: unknown learner 'pppo'. Did you mean 'ppo'"),
        ("stages:\n  transfr: {}", "line 2: stages.transfr.name: unknown stage 'transfr'. Did you mean 'transfer'"),
        ("genome: hardcor", "Did you mean 'hardcore'"),
        ("genome:\n  terrain:\n    gap: [3, 1]", "line 3: genome.terrain.gap: a range is"),
        ("learner: {network: {hidden: [100000]}}", "less than or equal to 512"),
        ("stages: {populate: {pairs: 1e9}}", "less than or equal to 10000"),
        ("stages: {propose: off}", "needs a 'propose' stage before it"),
        ("genome: {terrain: cppn}", "Use novelty: pata-ec"),
        ("extends: accel\nlearner: es", "regret needs a critic"),
        ("extends: dr\nlearner: {fall_penalty_ramp: [9, 3]}", "a later update"),
        ("extends: dr\nlearner: {effort_penalty_ramp: [3, 3]}", "effort_penalty_ramp is"),
        ("extends: plr\nlearner: sac", "or regret: learnability"),
        ("stages: {curate: {immigrants: 1}}\nextends: poet", "immigrants need"),
        ("extends: adr\nlearner: es", "Use learner.name: ppo, td3 or sac"),
        ("extends: adr\ngenome: basic", "requires genome.terrain.name 'obstacles'"),
        ("extends: adr\nstages: {curate: {}}", "conflicts with stages.curate"),
        ("genome: point\nengine: cpu", "line 2: engine: A 'point' genome has no engine"),
        ("learner: epg", "needs an evolved loss"),
        ("extends: config.yaml", "in a loop"),
        ("title:\xa0a\nseed: 1", "non-breaking space"),
        ("", "is empty"),
        ("seed: 1\nextends:", "line 2: extends is empty"),
        ("seed: 1\nextends: ''", "line 2: extends is empty"),
        ("seed: 1\nextends: missing.yaml", "line 2: extends: There is no preset or file 'missing.yaml'"),
        ("seed: !!bool maybe", "line 1: 'maybe' is not a valid !!bool"),
        ("seed: !!int x", "line 1: 'x' is not a valid !!int"),
        ("seed: !!float ''", "line 1: '' is not a valid !!float"),
        ("seed: !!int [1]", "line 1: expected a scalar"),
        ("seed: !!timestamp x", "line 1: could not determine a constructor"),
        ('seed: 1\ntitle: "\\UFFFFFFFF"', "line 2: "),
        (f"{FACTORY}  arguments:\n    wind: no", "line 7: genome.arguments.wind: no is ambiguous. Write false"),
        (f"{FACTORY}  arguments: {{a: {{b: [On]}}}}", "line 6: genome.arguments.a.b: On is ambiguous. Write true"),
        (f"{FACTORY}  arguments: {{wind: None}}", "None is ambiguous. Write null"),
        ("- 1", "is not a mapping"),
        ("title: caf\xe9".encode("latin-1"), "Save it as UTF-8"),
        ("seed: !!python/object/apply:os.getpid []", "line 1: could not determine a constructor"),
        (ALIAS_EXPANSION, "once aliases are expanded"),
        ("a: &a [*a]", "once aliases are expanded"),
        ("a: " + "[" * 5000, "nested more than 30 deep"),
        ("#" * 1_000_001, "over the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_config_reports_cause(text, message, tmp_path):
    with pytest.raises(poet.UserError) as raised:
        load_text(tmp_path, text)
    assert message in str(raised.value)


def test_factory_arguments_follow_yaml_1_2(tmp_path):
    text = f"{FACTORY}  arguments: {{a: 'no', b: false, c: 0x10, d: -.inf, e: 1e3, on: 010}}"
    assert load_text(tmp_path, text).genome.arguments == {
        "a": "no",
        "b": False,
        "c": 16,
        "d": -math.inf,
        "e": 1e3,
        "on": 10,
    }
    with pytest.raises(poet.UserError, match="off is ambiguous"):
        load_text(tmp_path, text, "genome.arguments.wind=off")


def test_check_applies_the_rules_of_a_run(tmp_path):
    poet.check({"extends": "train", "genome": COURSES["hardcore"]})
    with pytest.raises(poet.UserError, match="no run, agent file or shipped agent"):
        poet.check({"extends": "train", "stages": {"populate": {"agent": "missing"}}})
    with pytest.raises(poet.UserError, match="stages.propose.threshold"):
        poet.check(load_text(tmp_path, FACTORY))


def test_overrides():
    config = poet.load_config(
        "poet-paper",
        [
            "learner.steps=1e3",
            "learner.name=PPO",
            "stages.transfer=off",
            "genome=basic",
            "genome.horizon=9",
            "stages.admit=off",
        ],
    )
    assert (config.learner.name, config.learner.steps, "transfer" in config.stages) == ("ppo", 1000, False)
    assert config.genome == COURSES["basic"].replace(horizon=9)
    with pytest.raises(poet.UserError, match="--set learner.sigma: learner.sigma.start: should be greater than 0"):
        poet.load_config("poet-es", ["learner.sigma=-1"])


def test_nested_override_keeps_sibling_settings():
    learner = poet.load_config(
        "train", ["learner.name=erl", "learner.rl.batch=8", "learner.network.activation=relu"]
    ).learner
    assert (learner.rl.name, learner.rl.batch, learner.network.hidden) == ("ddpg", 8, (64, 64))


def test_run_config_round_trips(tiny_run):
    assert poet.load_config(tiny_run / "config.yaml") == poet.load_run(tiny_run).config


@pytest.mark.parametrize("title", ["1e3", "010", "on", "null", "a: b", "1_0"])
def test_written_config_preserves_strings(title, tmp_path):
    poet.run("train", tmp_path, iterations=0, set={"title": title}, quiet=True)
    assert poet.load_config(tmp_path / "config.yaml").title == title
