"""Test the papers' claims on small tasks: each arm of a comparison gets the same steps, over several seeds.

python benchmarks/claims.py CLAIM... [--seeds 5] [--out runs/claims] [--threads N] [--iterations N]

The arms are sweeps in OUT/CLAIM, so a stopped command continues. --iterations replaces every budget, for a smoke test.
"""

import argparse
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from scipy.stats import t

import poet
from agents.learners.experience import build_replay_chunks
from agents.learners.hybrids import variation
from agents.learners.shaping import Shaping
from environments.evolved_loss import EvolvedLoss
from environments.walker.suite import COURSES
from poet.executors.executor import Executor
from poet.metrics.report import format_comparison
from poet.metrics.standard_error import compute_standard_error
from poet.stages.evolve_loss import run_lifetimes
from poet.state.proposals import MutationStatistics

CONFIG_DIRECTORY = Path(__file__).parent / "claim_configs"
type Measurements = dict[str, list[float]]
"""For each quantity, its value in each seed."""


@dataclass(frozen=True)
class Experiment:
    directory: Path
    seeds: range | str
    threads: int | None
    iterations: int | None

    def run_sweep(self, configs: Any, subdirectory: str = "", **options: Any) -> list[str]:
        """Return the runs' directories, ordered by seed and then by config."""
        options = {"seeds": self.seeds, "threads": self.threads, **options}
        if self.iterations is not None:
            options |= {"steps": None, "iterations": self.iterations}
        summary = poet.sweep(configs, self.directory / subdirectory, **options)
        if any(run["state"] not in ("finished", "skipped") for run in summary["runs"]):
            raise SystemExit(f"The sweep in {summary['directory']} did not finish.")
        return [run["directory"] for run in summary["runs"]]

    def train_arm(
        self, name: str, config: str | Path, settings: dict[str, Any] | None = None, **options: Any
    ) -> list[poet.World]:
        """Return the final world of each seed."""
        settings = {"minutes": None, "held_out": "off", **(settings or {})}
        return [poet.load_run(run, trust=True) for run in self.run_sweep(config, name, set=settings, **options)]

    def compare_arms(self, *config_names: str) -> Measurements:
        """Print the comparison of the configs' held-out scores, which leaves nothing else to measure."""
        runs = self.run_sweep([CONFIG_DIRECTORY / f"{name}.yaml" for name in config_names])
        for item in format_comparison(poet.compare(runs, self.directory / "comparison.png")):
            Console(width=160, markup=False).print(item)
        return {}

    def score_best_pairs(self, worlds: Iterable[poet.World], engine: str | None = None) -> list[float]:
        scores = []
        for world in worlds:
            best = max(world.pairs.values(), key=lambda pair: -np.inf if pair.best_score is None else pair.best_score)
            policy = world.get_best_policy(best)
            scores.append(poet.evaluate(policy, best.genome, episodes=200, engine=engine, threads=self.threads)["mean"])
        return scores


CLAIMS: dict[str, Callable[[Experiment], Measurements]] = {}


def register_claim(function: Callable[[Experiment], Measurements]) -> Callable[[Experiment], Measurements]:
    CLAIMS[function.__name__.removeprefix("measure_").replace("_", "-")] = function
    return function


def format_estimate(seed_values: Sequence[float]) -> str:
    """Return the mean, its 95% interval by Student's t, and each seed's value."""
    values = np.array(seed_values, float)
    margin = t.ppf(0.975, len(values) - 1) * (compute_standard_error(values) or 0)
    interval = f" [{values.mean() - margin:.2f}, {values.mean() + margin:.2f}]" if len(values) > 1 else ""
    return f"{values.mean():.2f}{interval} from {values.round(2).tolist()}"


def transpose_rows(rows: Iterable[dict[str, float]]) -> Measurements:
    rows = list(rows)
    return {name: [row[name] for row in rows] for name in rows[0]}


@register_claim
def measure_erl(experiment: Experiment) -> Measurements:
    """With reward paid only at the end, ERL beats DDPG alone."""
    return experiment.compare_arms("erl", "ddpg")


@register_claim
def measure_nsra_es(experiment: Experiment) -> Measurements:
    """NSRA-ES escapes a trap that holds ES. The trap's far wall has a return of 45."""
    return experiment.compare_arms("nsra-es", "es")


@register_claim
def measure_cerl(experiment: Experiment) -> Measurements:
    """CERL shifts rollouts to its best discount. Reward is paid at the end, so that the discount matters."""
    worlds = experiment.train_arm("cerl", CONFIG_DIRECTORY / "cerl.yaml")
    allocations, measurements = [world.agents[0].state.allocation for world in worlds], {}
    for index, discount in enumerate(worlds[0].config.learner.portfolio.discounts):
        measurements[f"share at {discount}"] = [item.rollouts[index] / item.rollouts.sum() for item in allocations]
        measurements[f"return at {discount}"] = [item.values[index] for item in allocations]
    return measurements


@register_claim
def measure_proximal(experiment: Experiment) -> Measurements:
    """Proximal mutation keeps more of a walker's return than Gaussian mutation of the same strength, or length."""
    return transpose_rows(map(compute_mutant_returns, experiment.seeds))


def compute_mutant_returns(seed: int) -> dict[str, float]:
    parent, genome, key = poet.load_agent("sprinter"), COURSES["basic"], poet.Key(seed)
    run_job = Executor("cpu").run
    parent_outcomes = run_job(poet.play(poet.Episodes(genome, parent, key.seeds(8), record="transitions")))
    member = variation.Member(parent, build_replay_chunks(parent_outcomes.recordings, Shaping()))
    child_keys = [key.child(index) for index in range(100)]
    arms = {"proximal": [run_job(variation.mutate_proximally(member, 0.05, child_key)) for child_key in child_keys]}
    length = float(np.std(np.array(arms["proximal"]) - parent.weights))
    for name, strength in (("gaussian", 0.05), ("gaussian of equal length", length)):
        arms[name] = [variation.mutate_gaussian(parent, strength, child_key) for child_key in child_keys]
    returns = {"parent": parent_outcomes.returns.mean()}
    for name, mutants in arms.items():
        requests = [poet.Episodes(genome, parent.with_weights(weights), key.seeds(1)) for weights in mutants]
        returns[name] = np.mean([outcomes.returns for outcomes in run_job(poet.play_all(requests))])
    return returns


@register_claim
def measure_operators(experiment: Experiment) -> Measurements:
    """Learned operator choice drops a useless operator: the share of children that it makes."""
    measurements = {}
    for name in ("bandit", "q-learning"):
        settings = {"stages.propose.mutation": {"name": name, "repeats": [1]}}
        worlds = experiment.train_arm(name, CONFIG_DIRECTORY / "operators.yaml", settings)
        counts = [world.get_state(MutationStatistics).attempt_counts for world in worlds]
        measurements[name] = [count.get("useless x1", 0) / (sum(count.values()) or np.nan) for count in counts]
    return measurements


@register_claim
def measure_derl(experiment: Experiment) -> Measurements:
    """With lifetimes from scratch, DERL beats random search over bodies, and the biped given as many lifetimes."""
    lifetime = {} if experiment.iterations is None else {"stages.lifetime.env_steps": 4000}
    evolved = experiment.train_arm("derl", "derl-paper", lifetime)
    random_search = {"stages.populate": {"variation": "body", "unvaried": 0}, "stages.breed.selection": "random"}
    searched, restarted = [], []
    for world in evolved:  # Each control's budget is that of its seed.
        print(f"  seed {world.config.seed}, {world.env_steps:,} steps:", *world.get_report(), sep="\n    ")
        train_control = functools.partial(experiment.train_arm, config="derl-paper", seeds=world.config.seed)
        searched += train_control("random-bodies", settings=random_search | lifetime, steps=world.env_steps)
        restarts = {"stages.populate": {"pairs": len(world.pairs), "variation": "none"}}
        restarted += train_control(f"{len(world.pairs)}-bipeds", settings=restarts | lifetime, iterations=1)
    return {
        "derl": experiment.score_best_pairs(evolved),
        "derl, in Box2D": experiment.score_best_pairs(evolved, "box2d"),
        "random bodies": experiment.score_best_pairs(searched),
        "biped, best of as many lifetimes": experiment.score_best_pairs(restarted),
    }


@register_claim
def measure_rewards(experiment: Experiment) -> Measurements:
    """Evolved rewards beat their frozen random founders, and the true reward in a population or in one agent."""
    own_reward = {"stages.populate.variation": "none", "stages.exploit.mutate_genome": False}
    arms = {
        "evolved": {},
        "frozen-random": {"stages.exploit": "off"},
        "own-reward": own_reward,
        "own-reward-one-agent": {"stages.populate": {"pairs": 1, "variation": "none"}, "stages.exploit": "off"},
    }
    return {name: experiment.score_best_pairs(experiment.train_arm(name, "pbt", arms[name])) for name in arms}


@register_claim
def measure_epg(experiment: Experiment) -> Measurements:
    """On held-out tasks, the evolved loss beats its guide alone, and PPO given the same steps on each task."""
    task_count = 200 if experiment.iterations is None else 2
    return transpose_rows(compute_meta_test_returns(world, task_count) for world in experiment.train_arm("epg", "epg"))


def compute_meta_test_returns(world: poet.World, task_count: int) -> dict[str, float]:
    """Each control has the best of several learning rates and minibatch sizes, chosen on these very tasks."""
    learner, genome, key = world.config.learner, world.config.genome, poet.Key(world.config.seed)
    round_count, run_job = world.config.stages["evolve-loss"].rounds, Executor("gymnasium").run
    task_keys = [key.child("held out", index) for index in range(task_count)]
    tasks = [genome.mutate(task_key.rng()) for task_key in task_keys]
    evolved, grid = world.pairs[0].genome.objective, list(itertools.product((0.005, 0.01, 0.02, 0.04), (8, 32)))

    def score_loss(loss: EvolvedLoss, guide: float = 0, **settings: float) -> float:
        losses, variant = np.tile(loss.get_vector(), (task_count, 1)), learner.replace(**settings)
        return run_job(run_lifetimes(variant, tasks, losses, task_keys, round_count, 4, guide, key))[0].mean()

    def score_ppo(learning_rate: float, minibatch: int) -> float:
        settings = {"steps": learner.episode_steps, "minibatch": minibatch, "critic_warm_up": 0}
        settings |= {"shaping": {"normalise": False}, "network": learner.network, "learning_rate": learning_rate}
        ppo = poet.Learner.get_member("ppo")(**settings)

        def run_lifetime(task: poet.Genome, task_key: poet.Key) -> poet.Job[np.ndarray]:
            task = task.replace(objective="task")
            state = ppo.init(ppo.create_policy(task.layout(), task_key), task_key)
            state = yield from ppo.train(state, [task], task_key, round_count)
            return (yield from poet.play(poet.Episodes(task, state.policy, task_key.seeds(4), sample=True))).returns

        return float(np.mean(run_job(poet.gather(map(run_lifetime, tasks, task_keys)))))

    return {
        "evolved loss": score_loss(evolved),
        "evolved loss, rewards hidden": score_loss(evolved, reward_scale=1e-30),
        "unevolved loss": score_loss(genome.objective),
        "guide alone": max(score_loss(evolved, 1, learning_rate=rate, minibatch=size) for rate, size in grid),
        "ppo": max(itertools.starmap(score_ppo, grid)),
        "steps on each task": round_count * learner.episode_steps,
        "steps of meta-training": world.env_steps,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("claims", nargs="+", choices=CLAIMS)
    parser.add_argument("--seeds", type=int, default=5, help="The number of seeds.")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/claims"))
    parser.add_argument("--threads", type=int)
    parser.add_argument("--iterations", type=int)
    arguments = parser.parse_args()
    for name in arguments.claims:
        print(f"{name}: {CLAIMS[name].__doc__}", flush=True)
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
        experiment = Experiment(arguments.out / name, seeds, arguments.threads, arguments.iterations)
        for quantity, seed_values in CLAIMS[name](experiment).items():
            print(f"  {quantity}: {format_estimate(seed_values)}", flush=True)


if __name__ == "__main__":
    main()
