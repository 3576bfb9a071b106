"""Evolved bodies against the biped, and the shared controller against learning from scratch.

python benchmarks/bodies.py champion|ranking|niches [--seeds 0-4] [--steps N] [--gpu] [--out runs/bodies]

champion  `derl`'s champion, and the biped with the same steps and learner, in Box2D. With --gpu, both
          learn there in larger batches, and only the search runs on the processor.
ranking   The bodies that `derl`'s search scores in a minute, and how its controller ranks 30 of them.
niches    What each of `derl-niches`' champions learns from scratch on held-out tasks, in --lifetime steps.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from claims import Experiment, format_estimate, transpose_rows
from scipy.stats import spearmanr

import poet
from poet.executors.executor import Executor
from poet.stages.derl.body_search import BodySearch
from poet.stages.derl.codesign import sample_mutant
from poet.storage.logs import METRICS, read_table

HELD_OUT_TERRAINS = {
    "stairs": {"name": "obstacles", "stair": [0.8, 1.2], "stair_count": 3, "seed": None},
    "slippery": {"name": "mixed", "slippery": [3, 6], "roughness": 3, "seed": None},
}
RANKED_BODY_COUNT, MAX_MUTATION_COUNT = 30, 4
GPU_LEARNER = {
    "device": "cuda",
    "lanes": 8192,
    "steps": 262_144,
    "minibatch": 16_384,
    "learning_rate": {"start": 3e-3, "decay": 0.996, "end": 1e-4},
}
GPU_UPDATES = 32


def get_plain_learner(config: poet.Config) -> dict:
    learner = config.learner.to_dict()
    return learner | {"network": learner["network"] | {"name": "mlp"}}


def score_lifetime(config: poet.Config, genome: poet.Genome, steps: int, key: poet.Key) -> float:
    """Return the score of a new perceptron after `steps` on `genome`, with batches that suit a short life."""
    learner = poet.Learner.model_validate(get_plain_learner(config) | {"steps": 6144, "lanes": 96, "minibatch": 768})
    state = learner.init(learner.create_policy(genome.layout(), key), key)
    state = Executor("cpu").run(learner.train(state, [genome], key, 1, steps))
    return poet.evaluate(state.policy, genome, episodes=32, threads=1)["mean"]


def run_search(experiment: Experiment, steps: int | None = None) -> list[str]:
    """Return runs of `derl` that stop before its champion is chosen."""
    steps = steps or poet.load_config("derl").stages["codesign"].search_steps
    return experiment.run_sweep("derl", "search", steps=steps)


def train_on_gpu(directory: Path, steps: int, **options: Any) -> str:
    """Start or continue a run in this process, because each process that uses a GPU reserves much of its memory."""
    if directory.exists():
        poet.resume(directory, steps=steps, threads=1, quiet=True)
    else:
        poet.run(out=directory, steps=steps, threads=1, quiet=True, **options)
    return str(directory)


def measure_champion(experiment: Experiment, arguments: argparse.Namespace) -> None:
    """The biped is scored as often as the champion."""
    config = poet.load_config("derl")
    steps, learner = arguments.steps or config.env_steps, get_plain_learner(config)
    biped = {"genome": config.genome, "learner": learner, "minutes": None, "stages.train.updates": 16}
    if arguments.gpu:
        biped |= {"learner": learner | GPU_LEARNER, "stages.train.updates": GPU_UPDATES}
        fork = {"learner": GPU_LEARNER, "stages.codesign.updates": GPU_UPDATES, "stages.score.every": 1}
        champions, bipeds = [], []
        for search in run_search(experiment):
            directory = experiment.directory / "gpu" / f"seed-{(seed := poet.load_run(search).config.seed)}"
            champions.append(train_on_gpu(directory / "derl", steps, from_run=search, set=fork))
            bipeds.append(train_on_gpu(directory / "biped", steps, config="train", seed=seed, set=biped))
    else:
        champions = experiment.run_sweep("derl", "derl", steps=steps)
        bipeds = experiment.run_sweep("train", "biped", set=biped, steps=steps)
    for arm, runs in (("derl", champions), ("biped", bipeds)):
        for engine, episodes in (("cpu", 200), ("box2d", 40)):
            scores = [poet.evaluate(run, episodes=episodes, engine=engine, threads=1)["mean"] for run in runs]
            print(f"{arm}, on {engine}: {format_estimate(scores)}", flush=True)


def sample_mutants(population: list[poet.Genome], count: int, rng: np.random.Generator) -> list[poet.Genome]:
    return [sample_mutant(population[rng.integers(len(population))], MAX_MUTATION_COUNT, rng) for _ in range(count)]


def measure_ranking(experiment: Experiment, arguments: argparse.Namespace) -> None:
    """The bodies are mutants of the search's last population. As in the search, the controller trains on them once."""
    rows = []
    for run in run_search(experiment, arguments.steps):
        world = poet.load_run(run)
        search, key = world.get_state(BodySearch), poet.Key(world.config.seed).child("ranking")
        minutes = read_table(Path(run), METRICS, world.iteration)[-1]["seconds"] / 60
        population = [world.pairs[id].genome for ids in search.populations.values() for id in ids]
        bodies, agent = sample_mutants(population, arguments.bodies, key.rng()), world.agents[0]
        training = agent.learner.train(agent.state, population + bodies, key, world.config.stages["codesign"].updates)
        policy = Executor("cpu").run(training).policy
        shared = [poet.evaluate(policy, body, episodes=16, threads=1)["mean"] for body in bodies]
        first, second = np.array(
            [[score_lifetime(world.config, body, arguments.lifetime, key.child(i)) for body in bodies] for i in (0, 1)]
        )
        rows.append(
            {
                "bodies a minute": search.scored_count / minutes,
                "Spearman with the mean of two lifetimes": spearmanr(shared, first + second).statistic,
                "Spearman between the two lifetimes": spearmanr(first, second).statistic,
            }
        )
        print(f"seed {world.config.seed}:", *(f"{name} {value:.2f};" for name, value in rows[-1].items()), flush=True)
    for name, values in transpose_rows(rows).items():
        print(f"{name}: {format_estimate(values)}")


def measure_niches(experiment: Experiment, arguments: argparse.Namespace) -> None:
    scores: dict[str, list[float]] = {}
    steps = arguments.steps or poet.load_config("derl-niches").env_steps
    for run in experiment.run_sweep("derl-niches", "niches", steps=steps):
        world = poet.load_run(run)
        search, key = world.get_state(BodySearch), poet.Key(world.config.seed).child("held out")
        for niche, population in search.populations.items():
            champion = world.pairs[search.champions.get(niche, population[0])].genome
            tasks = [champion.replace(terrain=terrain) for terrain in HELD_OUT_TERRAINS.values()]
            task_scores = [score_lifetime(world.config, task, arguments.lifetime, key) for task in tasks]
            scores.setdefault(niche, []).append(float(np.mean(task_scores)))
    for niche, values in scores.items():
        print(f"{niche}: {format_estimate(values)}")


def main() -> None:
    measures = {"champion": measure_champion, "ranking": measure_ranking, "niches": measure_niches}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--seeds", default="0-4")
    parser.add_argument("--steps", type=lambda text: int(float(text)), help="Default: the preset's.")
    parser.add_argument("--lifetime", type=lambda text: int(float(text)), default=2_000_000)
    parser.add_argument("--bodies", type=int, default=RANKED_BODY_COUNT)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs/bodies"))
    arguments = parser.parse_args()
    measures[arguments.measure](Experiment(arguments.out, arguments.seeds, 1, None), arguments)


if __name__ == "__main__":
    main()
