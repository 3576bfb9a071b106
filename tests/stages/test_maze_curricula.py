"""Scouting, MaxMC, level buffers on lanes, and comparing the runs on a suite."""

import numpy as np
import pytest
import yaml
from small_recipes import RECIPES
from support import run_job

import poet
from agents.learners.recorded_step import EpisodeRecord
from poet.loop import iterate
from poet.stages.generalist.level_scores import MaxMonteCarlo
from poet.state.level_buffer import LevelBuffer


def iterate_recipe(name, count, changes=()):
    world = poet.World(poet.load_config(name, RECIPES[name][1] | dict(changes)))
    return [world := run_job(iterate(world)) for _ in range(count)]


@pytest.mark.parametrize("shortlist", [None, 6])
def test_scout_keeps_the_newest_levels_that_are_sometimes_solved(shortlist):
    worlds = iterate_recipe("maze-sfl", 12, {"stages.scout.shortlist": shortlist, "stages.scout.episodes": 4})
    records = worlds[-1].get_state(LevelBuffer).records
    assert worlds[-1].active_ids == [0, *records] == [0, *range(worlds[-1].next_id - 6, worlds[-1].next_id)]
    assert worlds[-1].admitted_count > 6
    assert {record.regret for record in records.values()} <= {0.25, 0.25 * 0.75}
    assert any(pair.parent for world in worlds for pair in world.pairs.values())


@pytest.mark.parametrize("mutate_replays", [False, True])
def test_replayed_levels_are_stored_ones_or_their_mutants(mutate_replays):
    *_, previous, world = iterate_recipe(
        "maze-sfl", 13, {"stages.scout.replay": 1, "stages.scout.mutate_replays": mutate_replays}
    )
    stored = {pair.genome for pair in previous.get_active_pairs()[1:]}
    played = [
        genome
        for episodes in world.agents[0].state.open_episodes
        for genome, step_count in zip(episodes.genomes, episodes.step_counts, strict=True)
        if step_count < 25  # The episode began in the last update.
    ]
    assert played and set(played).issubset(stored) != mutate_replays


def test_scouting_steps_are_counted():
    changes = {"genome.horizon": 1, "stages.scout.shortlist": None, "stages.scout.episodes": 5}
    first, second = iterate_recipe("maze-sfl", 2, changes)
    assert second.env_steps_by_stage["scout"] - first.env_steps_by_stage["scout"] == 100 + 12 * 5


def test_scout_continues_when_no_level_is_solved():
    changes = {"genome.horizon": 1, "genome.layout": ">" + "." * 200 + "G", "stages.scout.new_levels": 1}
    assert iterate_recipe("maze-sfl", 2, changes)[-1].active_ids == [0]


def test_max_mc_is_the_best_return_less_the_mean_value():
    episodes = [EpisodeRecord(0, value, True, 2, np.float32([1, 3]), None, 0.1) for value in (0.5, 0.7)]
    for previous, expected in ((None, (0.5, 0.7)), (0.6, (0.5, 0.7)), (0.9, (0.7, 0.9))):
        assert MaxMonteCarlo().compute_regret(None, episodes, previous) == pytest.approx(expected)


def test_level_is_rated_when_its_episode_ends_in_a_later_update():
    # Each of 4 lanes has 25 steps in an update, and almost no episode in so long a corridor ends before step 40.
    changes = {"genome.layout": ">" + "." * 250 + "G", "genome.wall_count": 50, "stages.curate.capacity": 50}
    first, second = iterate_recipe("maze-plr", 2, changes)
    unrated = {genome for genome, _ in first.get_state(LevelBuffer).unrated}
    assert first.active_ids == [0] and len(unrated) == 4
    assert {pair.genome for pair in second.get_active_pairs()[1:]} == unrated


def test_compare_scores_the_latest_agents_on_another_suite(tmp_path):
    suite, settings = tmp_path / "small.yaml", RECIPES["maze-dr"][1]
    courses = {"near": {"name": "maze", "layout": ">.G", "horizon": 30}, "far": {"name": "maze", "layout": ">...G"}}
    suite.write_text(yaml.safe_dump({"courses": courses}))
    runs = [tmp_path / f"seed-{seed}" for seed in range(2)]
    for seed, run in enumerate(runs):
        poet.run("maze-dr", run, iterations=2, set=settings | {"seed": seed}, threads=1, quiet=True)
    (row,) = poet.compare(runs, tmp_path / "figure.png", on=suite, episodes=20)
    expected = np.mean([poet.evaluate(run, suite, episodes=20)["solved_rate"] for run in runs])
    assert row["held_out"]["suite"] == "small" and row["held_out"]["solved_rate"] == pytest.approx(expected)

    with pytest.raises(poet.UserError, match="must be a suite"):
        poet.compare(runs, on="maze-labyrinth")
    poet.resume(runs[0], iterations=6, quiet=True)
    with pytest.raises(poet.UserError, match="equal length"):
        poet.compare(runs, on=suite)


def test_maze_poet_solves_its_first_room_in_two_iterations(tmp_path):
    poet.run("maze-poet", tmp_path, iterations=2, quiet=True)
    assert poet.load_run(tmp_path).pairs[0].solved is not None
