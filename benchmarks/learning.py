"""Time to walk: train on `basic` on one core until a policy scores the target in Box2D, on unseen terrain.

python benchmarks/learning.py ppo td3 sac [--target 280] [--seeds 3] [--minutes 45] [--peer]

Times are processor seconds and exclude the checks in Box2D. With --peer, Stable-Baselines3's PPO with its zoo
settings then gets ten times our PPO's median.
"""

import argparse
import time
from typing import Any

import numpy as np
import threadpoolctl

import poet
from agents.rollouts.registry import prepare_engine
from poet.executors.executor import Executor
from poet.loop import iterate

CHECK_EPISODES = 30


def measure_time_to_target(learner: str, seed: int, target: float, seconds: float) -> tuple[float, int, float]:
    """Return seconds, steps and the score in Box2D. The seconds are infinite if `target` was not reached."""
    world = poet.World(poet.load_config("train", {"learner.name": learner, "seed": seed}))
    executor, cpu_seconds, best_score = Executor("cpu"), 0.0, -np.inf
    while cpu_seconds < seconds:
        start_time = time.process_time()
        world = executor.run(iterate(world))
        cpu_seconds += time.process_time() - start_time
        best_score = max(best_score, world.pairs[0].score)
        if world.pairs[0].score >= target:
            policy = world.get_policy(world.pairs[0])
            score = poet.evaluate(policy, "basic", episodes=CHECK_EPISODES, engine="box2d")["mean"]
            if score >= target:
                return cpu_seconds, world.env_steps, score
    return np.inf, world.env_steps, best_score


def train_and_score_peer(seed: int, seconds: float) -> tuple[int, float]:
    """Return the steps and the score in Box2D of Stable-Baselines3's PPO after `seconds` of training."""
    import gymnasium
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    envs = VecNormalize(make_vec_env("BipedalWalker-v3", n_envs=32, seed=seed), gamma=0.999)
    model = PPO("MlpPolicy", envs, n_steps=2048, batch_size=64, gamma=0.999, clip_range=0.18, seed=seed, device="cpu")
    deadline = time.process_time() + seconds
    while time.process_time() < deadline:
        model.learn(32 * 2048, reset_num_timesteps=False)

    def play_episode(episode_seed: int) -> float:
        env: Any = gymnasium.make("BipedalWalker-v3")
        observation, episode_return, is_done = env.reset(seed=episode_seed)[0], 0.0, False
        while not is_done:
            observation, reward, *end_flags, _ = env.step(
                model.predict(envs.normalize_obs(observation), deterministic=True)[0]
            )
            episode_return, is_done = episode_return + reward, any(end_flags)
        return episode_return

    return model.num_timesteps, float(np.mean([play_episode(episode_seed) for episode_seed in range(10)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="+")
    parser.add_argument("--target", type=float, default=280)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=45)
    parser.add_argument("--peer", action="store_true")
    arguments = parser.parse_args()
    prepare_engine("walker", "cpu")
    threadpoolctl.threadpool_limits(1)
    for learner in arguments.learners:
        times = []
        for seed in range(arguments.seeds):
            seconds, steps, score = measure_time_to_target(learner, seed, arguments.target, 60 * arguments.minutes)
            times.append(seconds)
            print(f"{learner} seed {seed}: {score:.0f} after {seconds:.1f} s and {steps:,} steps", flush=True)
        print(f"{learner}: median {np.median(times):.1f} s", flush=True)
        for seed in range(arguments.seeds if arguments.peer and learner == "ppo" else 0):
            steps, score = train_and_score_peer(seed, 10 * float(np.median(times)))
            print(
                f"Stable-Baselines3 seed {seed}: {score:.0f} after {10 * np.median(times):.0f} s and {steps:,} steps",
                flush=True,
            )


if __name__ == "__main__":
    main()
