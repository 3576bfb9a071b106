"""Compare engines with Gymnasium's own walker: mean return, fall rate, and the first observations.

python benchmarks/fidelity.py AGENT... [--episodes 1000] [--engines cpu box2d gymnasium]
"""

import argparse
import itertools

import gymnasium
import numpy as np

from agents.policy import Policy
from agents.rollouts.jobs import play
from agents.rollouts.registry import prepare_engine
from agents.rollouts.requests import Episodes
from environments.core.endings import FAILED
from environments.walker.suite import COURSES
from poet.executors.executor import Executor
from poet.loading.references import find_agent

GYMNASIUM_IDS = {"basic": "BipedalWalker-v3", "hardcore": "BipedalWalkerHardcore-v3"}
EARLY_STEPS, TRACED_EPISODES = 10, 100


def play_in_gymnasium(policy: Policy, course: str, seed: int, horizon: int) -> tuple[float, bool, np.ndarray]:
    with gymnasium.make(GYMNASIUM_IDS[course]) as env:
        observations, total = [env.reset(seed=seed)[0]], 0.0
        for _ in range(horizon):
            observation, reward, terminated, truncated, _ = env.step(policy(observations[-1]))
            observations.append(observation)
            total += float(reward)
            if terminated or truncated:
                break
    return total, reward == -100, np.array(observations)


def sample_returns_and_falls(policy: Policy, course: str, engine: str, episodes: int) -> np.ndarray:
    if engine == "gymnasium":
        return np.array([play_in_gymnasium(policy, course, seed, 2000)[:2] for seed in range(episodes)]).T
    outcomes = Executor(engine).run(play(Episodes(COURSES[course], policy, np.arange(episodes))))
    return np.array([outcomes.returns, outcomes.endings == FAILED])


def compute_early_error(policy: Policy, course: str, engine: str) -> float:
    """Return the maximum over the first steps of the median over episodes of the largest channel error."""
    request = Episodes(COURSES[course], policy, np.arange(TRACED_EPISODES), horizon=EARLY_STEPS, record="transitions")
    actual = [trajectory.observations for trajectory in Executor(engine).run(play(request)).recordings]
    expected = [play_in_gymnasium(policy, course, seed, EARLY_STEPS)[2] for seed in range(TRACED_EPISODES)]
    return float(np.median(np.abs(np.array(actual) - expected).max(2), 0).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="+")
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--engines", nargs="+", default=["cpu", "box2d", "gymnasium"])
    arguments = parser.parse_args()
    for agent, course in itertools.product(arguments.agents, GYMNASIUM_IDS):
        print(agent, course)
        policy, estimates = find_agent(agent).policy, {}
        for engine in arguments.engines:
            if engine != "gymnasium":
                prepare_engine("walker", engine)
            samples = sample_returns_and_falls(policy, course, engine, arguments.episodes)
            mean, stderr = estimates[engine] = samples.mean(1), samples.std(1, ddof=1) / np.sqrt(arguments.episodes)
            error = "" if engine == "gymnasium" else f", early error {compute_early_error(policy, course, engine):.1e}"
            print(
                f"  {engine}: {mean[0]:.1f} ± {stderr[0]:.1f}, falls {mean[1]:.1%} ± {stderr[1]:.1%}{error}", flush=True
            )
        for first, second in itertools.combinations(estimates, 2):
            z_scores = abs(estimates[first][0] - estimates[second][0]) / (
                np.hypot(estimates[first][1], estimates[second][1]) + 1e-12
            )
            print(
                f"  {first} against {second}: {z_scores[0]:.1f} standard errors in return, {z_scores[1]:.1f} in falls"
            )


if __name__ == "__main__":
    main()
