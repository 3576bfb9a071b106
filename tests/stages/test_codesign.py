"""The `body` network drives any body as its specialised perceptron does, and `codesign` evolves bodies with it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_recipes import run_recipe
from support import play_episodes, run_job

import poet
from agents.networks.noise import draw_positions
from agents.pareto import compute_objective_values
from agents.specialisation import specialise_policy
from environments.walker.suite import COURSES
from poet.stages.derl.body_search import BodySearch

KEY = poet.Key(0)
BIPED = COURSES["flat"].replace(horizon=12)
BODIES = [BIPED, *(BIPED.sample_body(KEY.child(index).rng()) for index in range(12))]


def create_body_policy(**architecture):
    network = poet.Network.model_validate({"name": "body", **architecture})
    policy = poet.Policy.create(network, network.get_layout(BIPED), KEY)
    policy = policy.with_weights(KEY.rng().normal(0, 0.1, len(policy.weights)))
    return policy.with_normaliser(policy.mean + 0.2, 0.5 * policy.std)


def test_each_limb_has_its_own_slot_and_distinct_bodies_have_distinct_traits():
    descriptions = [genome.describe_body() for genome in BODIES]
    for genome, description in zip(BODIES, descriptions, strict=True):
        assert len(set(description.action_indices)) == len(genome.layout().actions)
        assert len(set(description.observation_indices)) == len(genome.layout().observations)
    assert len({description.constants.tobytes() for description in descriptions}) == len(BODIES)


@pytest.mark.parametrize("architecture", [{"hidden": [6, 5]}, {"hidden": [], "head": "gaussian"}])
def test_engine_acts_as_the_shared_network_does_on_every_body(architecture):
    policy, positions, scales = create_body_policy(**architecture), draw_positions(KEY, 2), np.float32([0, 0.05])
    for genome in BODIES:
        options = {"record": "transitions", "noise_positions": positions, "noise_scales": scales}
        trajectories, slots = (
            play_episodes(genome, policy, 2, **options).recordings,
            genome.describe_body().action_indices,
        )
        for trajectory, position, scale in zip(trajectories, positions, scales, strict=True):
            perturbed = policy.with_weights(policy.weights + scale * policy.get_noise(position))
            assert_allclose(trajectory.actions[:, slots], perturbed(trajectory.observations[:-1])[:, slots], atol=2e-4)
        assert_array_equal(*(play_episodes(genome, p, 2).returns for p in (policy, specialise_policy(policy, genome))))


def test_ppo_leaves_the_outputs_of_empty_slots_unchanged():
    learner, policy = (
        poet.Learner.model_validate({"name": "ppo", "steps": 100, "critic_warm_up": 0, "entropy": 0.1}),
        create_body_policy(hidden=[6]),
    )
    trained = run_job(learner.step(learner.init(policy, KEY), [BIPED], KEY)).policy
    is_changed = (trained.split_layers()[-1] != policy.split_layers()[-1]).any(0)
    assert np.flatnonzero(is_changed).tolist() == sorted(BIPED.describe_body().action_indices)
    assert_array_equal(trained.log_std != policy.log_std, is_changed)


@pytest.mark.parametrize("learner", [{"name": "es", "directions": 2}, {"name": "map-elites", "search": {"size": 3}}])
def test_search_trains_a_body_network_that_exports_and_replays(learner, tmp_path):
    settings = {"genome": BODIES[1], "learner": learner | {"network": {"name": "body", "hidden": [4]}}}
    poet.run("train", tmp_path / "run", iterations=1, set=settings, quiet=True)
    exported = poet.export(tmp_path / "run", tmp_path / "agent.json")
    returns = poet.evaluate(tmp_path / "run", episodes=1)["returns"]
    assert poet.evaluate(exported, episodes=1)["returns"] == returns
    assert poet.evaluate(poet.load_agent(exported), BODIES[1], episodes=1)["returns"] == returns
    assert poet.load_agent(exported).layout == BODIES[1].layout()
    assert poet.replay(exported, out=tmp_path / "replay.html")["return"] == pytest.approx(returns[0], abs=1e-4)
    assert np.isfinite(poet.evaluate(exported, BODIES[2], episodes=1)["mean"])
    with pytest.raises(poet.UserError, match="cannot drive a 'maze'"):
        poet.evaluate(exported, "maze-standard", episodes=1)


def test_search_keeps_the_best_bodies_and_then_fine_tunes_one_for_each_niche(tmp_path):
    world = run_recipe("derl-niches", tmp_path / "run", 3, {"stages.codesign.search_steps": 2500})
    search = world.get_state(BodySearch)
    assert list(search.champions) == ["flat", "obstacles", "slopes"]
    for niche, champion_id in search.champions.items():
        champion, population = world.pairs[champion_id], [world.pairs[id] for id in search.populations[niche]]
        assert champion.parent == max(population, key=lambda pair: pair.score).id
        assert world.get_policy(champion).layout == champion.genome.layout()
    assert world.get_foremost_pair().id in search.champions.values()
    assert len({world.pairs[id].genome.terrain for id in search.champions.values()}) == 3


def test_selection_raises_fitness_under_a_fixed_controller(tmp_path):
    changes = {"learner.learning_rate": 1e-12, "stages.codesign.search_steps": None, "stages.codesign.children": 8}
    history = run_recipe("derl", tmp_path, 6, changes).get_state(BodySearch).history["bodies"]
    assert history[-1, 1] > history[0, 1] + 1


def test_pareto_selection_keeps_the_most_frugal_body(tmp_path):
    def get_best_values(changes):
        changes |= {"stages.codesign.immigrants": 30}
        world = run_recipe("derl-pareto", tmp_path / str(len(changes)), 1, changes)
        features = np.array([record.features for record in world.get_state(BodySearch).records.values()])
        objectives = poet.load_config("derl-pareto").stages["codesign"].objectives
        return compute_objective_values(objectives, BIPED, features).max(0)

    assert get_best_values({})[1] > get_best_values({"stages.codesign.objectives": None})[1]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("derl-pareto", ["fitness", "front", "bodies"]), ("derl-paper", ["fitness", "steps-to-learn", "bodies"])],
)
def test_figures_are_written_and_replace_only_their_own_files(name, expected, tmp_path):
    run_recipe(name, tmp_path / "run", 2)
    assert [path.stem for path in poet.figures(tmp_path / "run", tmp_path / "out", format="svg")] == expected
    (tmp_path / "out" / "bodies.svg").write_text("<svg/>")
    with pytest.raises(poet.UserError, match="bodies.svg already exists"):
        poet.figures(tmp_path / "run", tmp_path / "out", format="svg")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner.network.name": "mlp"}, "requires learner.network.name: body"),
        ({"genome.evolve": ["terrain"]}, "whose body mutates"),
        ({"stages.codesign.niches": {"a": {"terrain": {"rufness": 1}}}}, "niches: terrain.rufness"),
        ({"learner": {"name": "td3", "network": {"name": "body"}}}, "cannot train a 'body' network"),
    ],
)
def test_unusable_search_is_refused(settings, message):
    with pytest.raises(poet.UserError, match=message):
        poet.load_config("derl", settings)


def test_fork_cannot_change_the_niches(tmp_path):
    run_recipe("derl-niches", tmp_path / "run", 1)
    with pytest.raises(poet.UserError, match="niches.flat.terrain.roughness cannot change"):
        poet.run(
            out=tmp_path / "fork", from_run=tmp_path / "run", set=["stages.codesign.niches.flat.terrain.roughness=1"]
        )
