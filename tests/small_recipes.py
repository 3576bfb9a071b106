"""Every preset, scaled down to a second or two while still reaching each of its stages."""

from support import run_job

import poet
from poet.loop import iterate

_CONTEST = {"episodes": 1, "rescore": 0}
_ES = {"learner.directions": 2, "learner.network.hidden": [4]}
_PPO = {"network": {"hidden": [4]}, "critic_hidden": [4], "steps": 100, "minibatch": 50, "critic_warm_up": 0}
_SHORT = {"genome.horizon": 40, "stages.score.episodes": 1}
_POET = {
    **_SHORT,
    "stages.train": {"updates": 1, "env_steps": 0},
    "stages.transfer": {"every": 2, "margin": 0, "contest": _CONTEST},
    "stages.propose": {"every": 1, "threshold": -999, "children": 3},
    "stages.admit": {"criterion": [-999, 999], "max_unsolved": None, "contest": _CONTEST},
    "stages.retire.capacity": 3,
}
_PAPER = {**_POET, **_ES, "stages.admit.contest.tuner.directions": 2}
_LEVELS = {"genome.horizon": 40, "learner": _PPO, "stages.score.every": 2, "stages.curate.new_levels": 4}
_BUFFER = {**_LEVELS, "stages.curate.capacity": 6, "stages.curate.replay": 0.8}
_MAZE_LEARNER = {"learner": _PPO, "learner.lanes": 4, "learner.network.state_size": 4}
_SMALL_MAZE = {
    "genome.layout": ">..\n...\n..G",
    "genome.wall_count": 2,
    "genome.horizon": 40,
    "genome.solvable_only": False,
}
_MAZE_BUFFER = {**_BUFFER, **_MAZE_LEARNER, **_SMALL_MAZE, "stages.curate.immigrants": 2}
_SCOUT = {
    "interval": 2,
    "new_levels": 12,
    "edits": 4,
    "shortlist": 6,
    "episodes": 8,
    "keep": 4,
    "capacity": 6,
    "batch_levels": 8,
}
_BODY_SEARCH = {"population": 3, "children": 3, "immigrants": 1, "updates": 1, "warm_up_steps": 0, "search_steps": 2000}
_CODESIGN = {**_SHORT, "learner": _PPO, "learner.lanes": 2, "stages.codesign": _BODY_SEARCH, "stages.score.every": 1}
_OFF_POLICY = {"network": {"hidden": [4]}, "critic_hidden": [4], "steps": 40, "warm_up": 0, "critic_warm_up": 0}
_POPULATION = {**_SHORT, "learner": _OFF_POLICY, "stages.populate.pairs": 3, "stages.train.updates": 1}

RECIPES = {
    "poet": ("poet", {**_POET, "learner": _PPO}),
    "poet-hardest": ("poet-hardest", {**_POET, "learner": _PPO, "stages.admit.success_episodes": 0}),
    "poet-cluster": (
        "poet-cluster",
        {**_POET, "stages.admit.every": 1, "learner": _PPO, "learner.lanes": 2, "stages.populate.pairs": 3},
    ),
    "hardcore-gpu": (
        "hardcore-gpu",
        {**_SHORT, "learner": _PPO | {"device": "cpu", "lanes": 4}, "stages.train.updates": 1},
    ),
    "hardcore": ("hardcore", {**_SHORT, "learner": _PPO, "learner.lanes": 4, "stages.train.updates": 1}),
    "poet-es": ("poet-es", {**_POET, **_ES}),
    "poet-paper": ("poet-paper", _PAPER),
    "enhanced-poet": ("enhanced-poet", {**_POET, "learner": _PPO}),
    "enhanced-poet-paper": ("enhanced-poet-paper", _PAPER),
    "poet-ppo": ("poet-ppo", {**_POET, "learner": _PPO}),
    "poet-mixed": ("poet-mixed", {**_POET, **_ES, "other_learners": [{"name": "ppo", **_PPO}]}),
    "poet-full": ("poet-full", {**_POET, "learner": _PPO}),
    "poet-no-transfer": ("poet-no-transfer", {**_POET, "learner": _PPO, "stages.transfer": "off"}),
    "poet-from-scratch": ("poet-from-scratch", {**_SHORT, "learner": _PPO, "stages.train.updates": 1}),
    "poet-direct-path": (
        "poet-direct-path",
        {**_SHORT, "learner": _PPO, "stages.train.updates": 1, "stages.curriculum.threshold": -999},
    ),
    "poet-loss": (
        "poet-loss",
        {**_POET, "learner.network.hidden": [4], "learner.history": 64, "learner.episode_steps": 32},
    ),
    "dr": ("dr", _LEVELS),
    "maze-dr": ("maze-dr", {**_LEVELS, **_MAZE_LEARNER}),
    "maze-plr": ("maze-plr", _MAZE_BUFFER),
    "maze-accel": ("maze-accel", {**_MAZE_BUFFER, "stages.curate.edits": 3}),
    "maze-sfl": ("maze-sfl", {**_MAZE_LEARNER, **_SMALL_MAZE, "stages.scout": _SCOUT}),
    "maze-poet": ("maze-poet", {**_POET, **_MAZE_LEARNER}),
    "plr": ("plr", _BUFFER),
    "accel": ("accel", {**_BUFFER, "stages.curate.edits": 3, "stages.curate.immigrants": 2}),
    "accel-paper": ("accel-paper", {**_BUFFER, "stages.curate.edits": 3}),
    "adr": ("adr", {**_SHORT, "learner": _PPO, "stages.widen": {"threshold": -999, "episodes": 2, "inner_levels": 2}}),
    **{name: (name, _CODESIGN) for name in ("derl", "derl-niches")},
    "derl-pareto": ("derl-pareto", _CODESIGN | {"stages.codesign.search_steps": None}),
    "searl": ("searl", {**_POPULATION, "stages.exploit.growth.probability": 1}),
    "aac": ("aac", _POPULATION),
    "oht-es": ("oht-es", {**_SHORT, "learner": _OFF_POLICY, "stages.tune.directions": 1}),
    "derl-paper": (
        "derl-paper",
        {**_SHORT, "learner": _PPO, "stages.populate.pairs": 3, "stages.breed.children": 1, "stages.retire.capacity": 3}
        | {"stages.lifetime": {"env_steps": 300, "checks": 2, "episodes": 1}},
    ),
    "pbt": ("pbt", {**_SHORT, "learner": _PPO, "stages.populate.pairs": 3, "stages.train.updates": 1}),
    "epg": ("epg", {"stages.evolve-loss": {"directions": 3, "batch": 2, "rounds": 2, "guided_iterations": 2}}),
    "train": ("train", {**_SHORT, **_ES}),
    "train-erl": (
        "train",
        {
            **_SHORT,
            "stages.train.updates": 1,
            "learner": {"name": "erl", "network": {"hidden": [4]}, "search": {"size": 2}},
        }
        | {"learner.rl": {"critic_hidden": [4], "warm_up": 50, "capacity": 150, "batch": 8, "critic_warm_up": 2}},
    ),
}


def run_recipe(name, run_directory, iterations, changes=()):
    """Return the last world, as it is stored."""
    preset, settings = RECIPES[name]
    poet.run(preset, run_directory, iterations=iterations, set=settings | dict(changes), threads=1, quiet=True)
    return poet.load_run(run_directory, trust=True)


def iterate_recipe(name, iterations, changes=()):
    """Return the last world, without storing it."""
    preset, settings = RECIPES[name]
    world = poet.World(poet.load_config(preset, settings | dict(changes)))
    for _ in range(iterations):
        world = run_job(iterate(world))
    return world
