"""Each search's own mechanism, against the same search with that mechanism switched off."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import POINT, create_learner, create_random_policy, run_job, tell_search, train_learner

import poet
from agents.learners.hybrids.search import Generation, Search
from agents.pareto import ParetoObjective, compute_crowded_order, compute_hypervolume
from environments.walker.suite import COURSES

KEY = poet.Key(0)
POLICY = create_random_policy(POINT, hidden=(16,))
SLOPE = np.ones(len(POLICY.weights), np.float32) / len(POLICY.weights) ** 0.5


def run_search(settings, compute_fitness, generation_count, compute_behaviours=lambda members: None):
    search = Search.model_validate(settings)
    state = search.start(POLICY, KEY)
    for index in range(generation_count):
        members = search.ask(state, KEY.child(index))
        arguments = members, compute_fitness(members), (), compute_behaviours(members), KEY.child("tell", index)
        state = tell_search(search, state, *arguments)
    return search, state


def climb_slope(members):
    return members @ SLOPE


def get_recipe_search(name, **changes):
    return poet.Learner.model_validate({"name": name, "search": changes}).search.to_dict()


def test_sges_concentrates_samples_along_past_gradients():
    def measure_spread_along_slope(**changes):
        search, state = run_search(get_recipe_search("sges", **changes), climb_slope, 12)
        return climb_slope(search.ask(state, KEY)).std(), state.extra.share

    guided, unguided = measure_spread_along_slope(), measure_spread_along_slope(gradient_count=100)
    assert guided[0] > 1.5 * unguided[0]
    assert guided[1] > unguided[1] == 0.5


def test_guided_es_samples_along_the_critics_gradient():
    learner = create_learner("guided-es", search={"size": 32})
    state = train_learner(learner, 3).search
    gradient = state.extra.gradients[-1] / np.linalg.norm(state.extra.gradients[-1])
    spreads = [(learner.search.replace(subspace_sigma=s).ask(state, KEY) @ gradient).std() for s in (0.3, 0)]
    assert spreads[0] > 3 * spreads[1]


def test_tres_moves_further_with_more_epochs_until_it_is_clipped():
    def measure_step(**changes):
        return climb_slope(run_search(get_recipe_search("tres", **changes), climb_slope, 1)[1].best - POLICY.weights)

    assert measure_step() > 2 * measure_step(epochs=1) > 0
    assert measure_step() > 1.5 * measure_step(clip=0.05)


def test_zoac_credits_steps_by_the_critic():
    def train_weights(**changes):
        return train_learner(create_learner("zoac", **changes), 2).policy.weights

    assert np.array_equal(train_weights(), train_weights())
    assert not np.array_equal(train_weights(), train_weights(critic_learning_rate=1e-9))


def test_cma_mega_branches_along_the_gradients_of_the_behaviours():
    def compute_behaviours(members):
        return 0.5 + 0.2 * (members - POLICY.weights)[:, :2]

    def count_cells(**changes):
        settings = get_recipe_search("cma-mega", sigma=0.01, **changes)
        return len(run_search(settings, climb_slope, 10, compute_behaviours)[1].fitness)

    assert count_cells() > 3 * count_cells(coefficient_sigma=1e-6)


def test_cma_mega_can_take_the_return_gradient_from_a_critic():
    def train_jacobian(source):
        rl = {"name": "td3", "warm_up": 0, "steps": 1, "batch": 8, "updates_per_step": 0.02}
        learner = create_learner("cma-mega", search={"return_gradient": source}, rl=rl)
        return train_learner(learner, 3).search.emitter.jacobian

    from_samples, from_critic = train_jacobian("samples"), train_jacobian("critic")
    assert np.array_equal(from_samples[1:], from_critic[1:])
    assert not np.allclose(from_samples[0], from_critic[0])


def test_gradient_members_of_an_archive_are_not_mutated_too():
    learner = create_learner(
        "pga-me", gradient_members={"learning_rate": 1e-12}, inject_every=None, search={"sigma": 0.5}
    )
    state = train_learner(learner, 3)
    members, _ = run_job(learner._propose_members(state, KEY), "gymnasium")
    distances = np.abs(members[:, None] - state.search.solutions).max(2).min(1)
    assert (distances < 1e-6).tolist() == [False] * 4 + [True] * 4


def test_qd_pg_steps_lead_away_from_visited_states():
    def count_cells(diversity_members):
        search = {"bounds": [-1, 1], "spread": 0.001, "sigma": 0.001}
        learner = create_learner("qd-pg", search=search, gradient_members=None, diversity_members=diversity_members)
        return len(train_learner(learner, 8).search.fitness)

    assert count_cells({"learning_rate": 0.01}) > 2 * count_cells(None)


@pytest.mark.parametrize("name", ["de", "pso"])
def test_trial_search_never_loses_its_best_and_descends_a_sphere(name):
    def compute_fitness(members):
        return -((members - POLICY.weights - 0.05) ** 2).sum(1)

    early, late = (run_search(get_recipe_search(name), compute_fitness, count)[1] for count in (2, 60))
    assert (late.fitness >= early.fitness).all()
    assert compute_fitness(late.best[None]) > compute_fitness(early.best[None])


@pytest.mark.parametrize(
    ("name", "moves", "useless_text"),
    [
        ("rl-de", {"strategies": ["current-to-best"], "scales": [0.5, 1e-9], "crossover_rates": [0.9]}, "1e-09"),
        ("rl-pso", {"inertias": [0], "cognitive": [0], "social": [2, 0]}, "0.0 0.0 0.0"),
    ],
)
def test_q_learning_drops_a_useless_move(name, moves, useless_text):
    def measure_useless_share(**changes):
        _, state = run_search(get_recipe_search(name, size=64, **moves, **changes), climb_slope, 6)
        return np.mean([useless_text in move for move in state.moves])

    assert measure_useless_share() < 0.2 < measure_useless_share(control=None)


def test_crowded_order_and_hypervolume_of_a_known_front():
    values = np.array([[1.0, 1], [4, 1], [2, 3], [1, 4], [2.1, 2.9], [0.5, 0.5]])
    assert compute_crowded_order(values).tolist() == [1, 3, 4, 2, 0, 5]
    objectives = [ParetoObjective(label=label, weights={"reward": 1}) for label in "ab"]
    assert compute_hypervolume(objectives, values) == pytest.approx(4 + 2 * 2 + 1 + 0.1 * 1.9)


def test_nsga2_keeps_a_member_that_is_best_only_in_energy():
    features, members = np.zeros((4, 10)), np.arange(4, dtype=np.float32)[:, None] + 0 * POLICY.weights
    features[:, :2] = [[90, 30], [80, 31], [70, 32], [5, 1]]
    generation = Generation(
        POLICY, members, features[:, 0] - features[:, 1], None, [], features=features, genome=COURSES["flat"]
    )
    for name, expected_elites in (("nsga2", {0, 3}), ("ga", {0, 1})):
        search = Search.model_validate({"name": name, "size": 4, "elites": 0.5})
        assert set(run_job(search.tell(search.start(POLICY, KEY), generation, KEY)).members[:2, 0]) == expected_elites


def test_mopderl_has_a_learner_for_each_objective_and_plots_its_front(tmp_path):
    learner = {"name": "mopderl", "search": {"size": 4, "crossover": "neurons"}, "network": {"hidden": [4]}}
    settings = {"learner": learner, "genome.horizon": 30, "stages.train.updates": 1, "stages.score.episodes": 1}
    poet.run("train", tmp_path / "run", iterations=1, set=settings, quiet=True)
    world = poet.load_run(tmp_path / "run")
    weights = [state.feature_weights[:4] for state in world.agents[0].state.learners]
    assert_allclose(weights, [[1, 0, 0, -0.1], [0, -1, 0, 0]])
    assert world.pairs[0].notes["front size"] >= 1
    assert [path.name for path in poet.figures(tmp_path / "run", tmp_path, format="svg")] == ["front.svg"]
    assert "energy saved" in (tmp_path / "front.svg").read_text()


def test_x_ddpg_injects_several_learners_with_separate_buffers():
    def get_replay_sizes(name):
        learner = create_learner(name)
        state = train_learner(learner, 1)
        assert len(run_job(learner._propose_members(state, KEY), "gymnasium")[1]) == len(state.learners)
        return [sum(len(chunk.array) for chunk in each.replay) for each in state.learners]

    assert (get_replay_sizes("x-ddpg"), get_replay_sizes("erl")) == ([32] * 3, [9 * 32])


def test_spderl_skips_evaluations_that_pderl_makes():
    def count_steps(name):
        changes = {"surrogate": {"share": 1}} if name == "spderl" else {}
        learner = create_learner(name, search={"size": 2}, **changes)
        state = replace(train_learner(create_learner("erl", search={"size": 2}), 4), generation=1)
        return run_job(poet.metered(learner.step(state, [POINT], KEY)), "gymnasium").env_steps

    assert count_steps("spderl") == 0 < count_steps("pderl")


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        ({"name": "de", "novelty": {}}, "selects by measured returns only"),
        ({"name": "guided-es", "rl": None}, "requires a critic"),
        ({"name": "cerl", "rl_count": 2}, "no effect beside a portfolio"),
        ({"name": "qd-pg", "gradient_members": {"share": 0.8}}, "must be <= 1"),
        (
            {"name": "nsga2", "search": {"objectives": [{"label": "a", "weights": {"sped": 1}}] * 2}},
            "'a' has an unknown",
        ),
    ],
)
def test_unusable_combination_is_refused(learner, message):
    with pytest.raises(poet.UserError, match=message):
        poet.load_config("train", {"learner": learner})
