"""Time everything that users call, on one core, beside EnvPool, Gymnasium and Stable-Baselines3 in the same run.

python benchmarks/speed.py [SECTION]... [--basic AGENT] [--hardcore AGENT]

Needs the bench extra. The `cuda` section runs only when named.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import threadpoolctl
from workload import build_population_settings

import poet
from agents.learners.es.perturbations import Perturbations
from agents.learners.hybrids.evaluation import MemberEvaluator
from agents.learners.hybrids.learner import Hybrid
from agents.networks.mlp import Mlp
from agents.rollouts.registry import prepare_engine
from environments.walker.suite import COURSES
from poet.executors.executor import Executor
from poet.storage.snapshots import save_snapshot
from poet.viewing import recordings

GYMNASIUM_IDS = {"basic": "BipedalWalker-v3", "hardcore": "BipedalWalkerHardcore-v3"}
AGENTS = {"basic": "sprinter", "hardcore": "generalist"}
KEY = poet.Key(0)


def time_call(function: Callable[[], Any]) -> tuple[Any, float]:
    start_time = time.perf_counter()
    return function(), time.perf_counter() - start_time


def print_row(name: str, figure: str, comparison: str = "") -> None:
    print(f"  {name:<58}{figure:>24}   {comparison}", flush=True)


def print_rate(name: str, rate: float, peer: float | None = None, peer_name: str = "EnvPool") -> None:
    print_row(name, f"{rate:,.0f} steps/s", f"{rate / peer:.2f}x {peer_name}" if peer else "")


def measure_vector_rate(envs: Any, count: int, seconds: float = 1.5) -> float:
    """Return steps per second under random actions, after a warm-up that desynchronises the episodes."""
    actions = np.random.default_rng(0).uniform(-1, 1, (256, count, 4)).astype(np.float32)
    envs.reset()
    for i in range(min(150, 60_000 // count)):
        envs.step(actions[i])
    start_time, steps = time.perf_counter(), 0
    while time.perf_counter() - start_time < seconds:
        envs.step(actions[steps % len(actions)])
        steps += 1
    return steps * count / (time.perf_counter() - start_time)


def measure_envpool_rate(course: str, count: int = 256) -> float:
    import envpool

    return measure_vector_rate(envpool.make_gymnasium(GYMNASIUM_IDS[course], num_envs=count, num_threads=1), count)


def measure_engine_rate(requests: list[Any], engine: str = "cpu") -> float:
    """Return steps per second from requests to results, which includes building the courses."""
    prepare_engine("walker", engine)
    results, seconds = time_call(lambda: Executor(engine).run(poet.play_all(requests)))
    steps = sum(outcomes.env_steps for outcomes in results)
    return steps / seconds


def benchmark_engine() -> None:
    """The cpu engine with the policy included; a new course for every episode"""
    for course, gymnasium_id in GYMNASIUM_IDS.items():
        genome, peer, policy = COURSES[course], measure_envpool_rate(course), poet.load_agent(AGENTS[course])
        print_rate(f"EnvPool, {course}, random actions", peer)
        print_rate(
            f"Gymnasium, {course}, random actions", measure_vector_rate(gymnasium.make_vec(gymnasium_id, 1), 1), peer
        )
        shape = "-".join(map(str, *policy.network.get_perceptron_sizes(policy.shape)))
        print_rate(
            f"trained {shape}, {course}", measure_engine_rate([poet.Episodes(genome, policy, np.arange(1024))]), peer
        )
        untrained = Perturbations(poet.Policy.create(Mlp(init="poet"), genome.layout(), KEY), 0.1, 512, KEY)
        print_rate(f"random weights, {course}", measure_engine_rate(untrained.build_requests([genome])), peer)


def benchmark_limbs() -> None:
    """Cost by body: equal legs on the hull, random weights"""
    for count in (2, 4, 6, 8):
        legs = [
            {"id": f"leg{i}", "site": ("rear", "front")[i % 2], "width": 0.6, "strength": 0.7} for i in range(count)
        ]
        genome = COURSES["flat"].replace(body={"limbs": legs}, horizon=300)
        untrained = Perturbations(poet.Policy.create(Mlp(init="poet"), genome.layout(), KEY), 0.1, 512, KEY)
        print_row(f"{count} limbs", f"{1e6 / measure_engine_rate(untrained.build_requests([genome])):.2f} µs a step")


def benchmark_vector() -> None:
    """gymnasium.make_vec on hardcore, random actions, stepped from Python"""
    for count in (1, 16, 256, 4096):
        rate = measure_vector_rate(gymnasium.make_vec("poet/BipedalWalkerHardcore-v0", count), count)
        print_rate(f"{count} environments", rate, measure_envpool_rate("hardcore", count))


def benchmark_run() -> None:
    """poet run and poet evaluate, beside the bare engine on the same agents and courses"""
    with tempfile.TemporaryDirectory() as directory:
        settings = {"stages.populate.agent": AGENTS["basic"], "learner.sigma": 0.02, "learner.learning_rate": 0.005}
        first_status = poet.run("poet-es", directory, iterations=3, set=settings, quiet=True)
        world, last_status = poet.load_run(directory), poet.resume(directory, iterations=6, quiet=True)
        learner, training = world.config.learner, [pair for pair in world.get_active_pairs() if pair.solved is None]
        requests = [
            request
            for pair in training
            for request in Perturbations(world.get_policy(pair), 0.02, 384, KEY).build_requests(
                [pair.genome], **learner.shaping.get_episode_limits()
            )
        ]
    rate = (last_status["env_steps"] - first_status["env_steps"]) / (last_status["seconds"] - first_status["seconds"])
    print_rate("poet-es, every stage", rate, measure_engine_rate(requests), "the bare engine")
    for episodes in (1, 100, 2000):
        print_rate(
            f"evaluate, {episodes} episodes", poet.evaluate(AGENTS["basic"], episodes=episodes)["steps_per_second"]
        )
    print_rate("evaluate, box2d engine", poet.evaluate(AGENTS["basic"], episodes=4, engine="box2d")["steps_per_second"])


class _TimingExecutor(Executor):
    seconds = 0.0

    def _run_round(self, calls: Any, spec: Any) -> Any:
        result, seconds = time_call(lambda: Executor._run_round(self, calls, spec))
        self.seconds += seconds
        return result


def measure_search_seconds(learner: Any, state: Any) -> float:
    """Return the time of one generation's `ask` and `tell`, less their requests. It is 0 without a search."""
    if not isinstance(learner, Hybrid):
        return 0.0
    executor, genome = _TimingExecutor("cpu"), COURSES["basic"]
    behaviour = learner.behaviour if learner.search.needs_behaviours else None
    evaluator = MemberEvaluator(state.template, [genome], KEY.seeds(1), learner.shaping, behaviour)
    members, ask_seconds = time_call(lambda: learner.search.ask(state.search, KEY))
    generation = executor.run(evaluator.evaluate_members(members, learner.search.needs_experience))
    generation, executor.seconds = replace(generation, critics=learner.get_critics(state)), 0
    return (
        ask_seconds
        + time_call(lambda: executor.run(learner.search.tell(state.search, generation, KEY)))[1]
        - executor.seconds
    )


def benchmark_learners() -> None:
    """Training on basic with each learner's defaults, against the time of its rollouts, updates and search"""
    executor, genomes = _TimingExecutor("cpu"), [COURSES["basic"]]
    for name in sorted(poet.Learner.get_members().keys() - {"epg", "hybrid"}):
        learner = poet.Learner.get_member(name)()
        state = learner.init(learner.create_policy(genomes[0].layout(), KEY), KEY)
        state = executor.run(learner.train(state, genomes, KEY, 1, 15_000))
        executor.seconds = seconds = search_seconds = env_steps = 0
        while env_steps < 10_000 or seconds < 0.3:
            search_seconds += measure_search_seconds(learner, state)
            result, elapsed = time_call(
                lambda: executor.run(poet.metered(learner.step(state, genomes, KEY.child(env_steps))))
            )
            state, seconds, env_steps = result.value, seconds + elapsed, env_steps + max(result.env_steps, 1)
        with_search, without_search = seconds / (executor.seconds + search_seconds), seconds / executor.seconds
        ratios = f"{with_search:.2f}x its parts, {without_search:.2f}x without the search"
        print_row(name, f"{env_steps / seconds:,.0f} steps/s", ratios)


def benchmark_updates() -> None:
    """Off-policy updates a second, batch 256, with the actor updated as often as Stable-Baselines3 does"""
    import stable_baselines3
    from stable_baselines3.common.logger import configure

    run_job = Executor("cpu").run
    for name, actor_delay in (("td3", 2), ("sac", 1)):
        for hidden, count in (([64, 64], 600), ([400, 300], 100)):
            shape = {
                "network": {"hidden": hidden},
                "critic_hidden": hidden,
                "critic_warm_up": 0,
                "actor_delay": actor_delay,
            }
            learner = poet.Learner.get_member(name)(**shape, warm_up=10**6)
            state = learner.init(learner.create_policy(COURSES["basic"].layout(), KEY), KEY)
            state = run_job(learner.train(state, [COURSES["basic"]], KEY, 1, 5000))
            run_job(learner.update(state, 10, KEY))
            rate = count / time_call(lambda: run_job(learner.update(state, count, KEY)))[1]

            options = {
                "policy_kwargs": {"net_arch": hidden},
                "learning_starts": 10**6,
                "buffer_size": 10_000,
                "device": "cpu",
            }
            model = getattr(stable_baselines3, name.upper())("MlpPolicy", GYMNASIUM_IDS["basic"], **options).learn(1000)
            model.set_logger(configure(None, []))
            model.train(10, 256)
            peer_rate = count / time_call(lambda: model.train(count, 256))[1]
            print_row(f"{name}, {hidden}", f"{rate:,.0f} updates/s", f"{rate / peer_rate:.2f}x Stable-Baselines3")


def benchmark_storage() -> None:
    """Runs of 40 and 400 environments, each with a trained agent"""
    for pairs in (40, 400):
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory = Path(temporary_directory, "run")
            poet.run(
                "train",
                directory,
                iterations=1,
                set=build_population_settings(AGENTS["hardcore"], pairs, 2, 1) | {"stages.score.episodes": 1},
                quiet=True,
            )
            world, seconds = time_call(lambda: poet.load_run(directory))
            print_row(f"{pairs}: open the checkpoint", f"{seconds:.2f} s")
            page, seconds = time_call(lambda: poet.gallery(directory))
            print_row(f"{pairs}: gallery", f"{seconds:.2f} s", f"{page.stat().st_size / 1e6:.1f} MB")
            print_row(f"{pairs}: poet status", f"{time_command('status', directory):.2f} s")
            print_row(
                f"{pairs}: write a checkpoint", f"{time_call(lambda: save_snapshot(directory, world, 0))[1]:.2f} s"
            )
    job = recordings.record(poet.load_agent(AGENTS["basic"]), COURSES["basic"].replace(horizon=1000), 0)
    film = Executor("cpu").run(job)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for suffix, write in (("gif", recordings.write_gif), ("mp4", recordings.write_mp4)):
            print_row(
                f"replay of {film.steps} steps as {suffix}",
                f"{time_call(lambda: write(film, Path(temporary_directory, f'film.{suffix}')))[1]:.2f} s",
            )


def time_command(*arguments: Any, **environment: str) -> float:
    command = [sys.executable, "-m", "poet", *map(str, arguments)]
    return time_call(
        lambda: subprocess.run(command, check=True, capture_output=True, env={**os.environ, **environment})
    )[1]


def benchmark_start_up() -> None:
    """Whole commands"""
    print_row("poet --help", f"{time_command('--help'):.2f} s")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for cache in ("cold", "warm"):
            seconds = time_command(
                "run",
                "--iterations",
                0,
                "--out",
                f"{temporary_directory}/{cache}",
                POET_CACHE=f"{temporary_directory}/cache",
            )
            print_row(f"poet run, up to its first iteration, {cache} cache", f"{seconds:.2f} s")


def benchmark_cuda() -> None:
    """The cuda engine. Episodes share 64 courses; those of one launch all start at once if the GPU has room"""
    measure_engine_rate([poet.Episodes(COURSES["flat"], poet.load_agent("sprinter"), np.arange(64), horizon=5)], "cuda")
    for course in GYMNASIUM_IDS:
        for count in (20_480, 81_920):
            request = poet.Episodes(COURSES[course], poet.load_agent(AGENTS[course]), np.arange(count) % 64)
            print_rate(f"{course}, {count:,} episodes", measure_engine_rate([request], "cuda"))
    with tempfile.TemporaryDirectory() as directory:
        settings = build_population_settings(AGENTS["hardcore"], 40, 512, 8)
        first_status = poet.run("train", directory, iterations=1, set=settings, engine="cuda", quiet=True)
        world, last_status = poet.load_run(directory), poet.resume(directory, iterations=3, quiet=True)
    learner = world.config.learner
    requests = [
        request
        for pair in world.get_active_pairs()
        for request in learner.sample_perturbations(world.agents[pair.agent].state, KEY).build_requests(
            [pair.genome], **learner.shaping.get_episode_limits()
        )
    ]
    bare_rate = measure_engine_rate(requests, "cuda")
    print_rate("one ES update of 40 pairs of 512 episodes", bare_rate)
    rate = (last_status["env_steps"] - first_status["env_steps"]) / (last_status["seconds"] - first_status["seconds"])
    print_rate("poet run with those, scoring included", rate, bare_rate, "the bare engine")


def main() -> None:
    sections = {
        function.__name__.removeprefix("benchmark_").replace("_", "-"): function
        for function in (
            benchmark_engine,
            benchmark_limbs,
            benchmark_vector,
            benchmark_run,
            benchmark_learners,
            benchmark_updates,
            benchmark_storage,
            benchmark_start_up,
            benchmark_cuda,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    for course, agent in AGENTS.items():
        parser.add_argument(f"--{course}", default=agent, metavar="AGENT")
    arguments = parser.parse_args()
    AGENTS.update(basic=arguments.basic, hardcore=arguments.hardcore)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    threadpoolctl.threadpool_limits(1)
    for name in arguments.sections or list(sections)[:-1]:
        print(f"{name}: {sections[name].__doc__}")
        sections[name]()


if __name__ == "__main__":
    main()
