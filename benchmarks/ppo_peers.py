"""PPO's steps per processor second on one core, beside Stable-Baselines3, SBX and PufferLib 3.

python benchmarks/ppo_peers.py [PEER]... [--widths 64 256] [--updates 6]

All train on `hardcore` with the same networks, batch, minibatch and epochs. The peers get our vector environment, which
is the fastest walker that they can use, so the ratio is that of the PPOs. A peer that is not installed is skipped.
"""

import argparse
import contextlib
import importlib.util
import io
import os
import tempfile
import time
import unittest.mock
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import threadpoolctl

import poet
from poet.executors.executor import Executor

LANES, HORIZON, MINIBATCH, EPOCHS = 384, 128, 2048, 2
BATCH = LANES * HORIZON
WARM_UP_UPDATES = 2
type Update = Callable[[], Any]
"""Collects one batch and learns from it."""


def make_envs() -> gymnasium.vector.VectorEnv:
    return gymnasium.make_vec("poet/BipedalWalkerHardcore-v0", LANES, autoreset_mode="SameStep")


def create_our_update(width: int) -> Update:
    networks = {"network": {"hidden": [width] * 2, "activation": "relu"}, "critic_hidden": [width] * 2}
    sizes = {"lanes": LANES, "steps": BATCH, "minibatch": MINIBATCH, "epochs": EPOCHS}
    settings = {"name": "ppo", **networks, **sizes, "critic_activation": "relu", "critic_warm_up": 0}
    config = poet.load_config("train", {"genome": "hardcore", "learner": settings, "learner.shaping.patience": None})
    learner, key = config.learner, poet.Key(0)
    state = learner.init(learner.create_policy(config.genome.layout(), key), key)

    def run_update() -> None:
        nonlocal state
        state = Executor("cpu").run(learner.step(state, [config.genome], key.child(state.updates)))

    return run_update


def create_baselines_update(algorithm: Any, policy_options: dict[str, Any]) -> Update:
    """SBX has the interface of Stable-Baselines3."""
    from stable_baselines3.common.vec_env import VecEnv

    envs = make_envs()

    class Adapter(VecEnv):
        close = env_method = set_attr = env_is_wrapped = None

        def get_attr(self, name: str, indices: Any = None) -> list[Any]:
            return [getattr(envs, name)] * LANES

        def reset(self) -> np.ndarray:
            return envs.reset(seed=0)[0]

        def step_async(self, actions: np.ndarray) -> None:
            self.actions = actions

        def step_wait(self) -> Any:
            observations, rewards, terminated, truncated, _ = envs.step(self.actions)
            return observations, rewards, terminated | truncated, [{}] * LANES

    adapter = Adapter(LANES, envs.single_observation_space, envs.single_action_space)
    sizes = {"n_steps": HORIZON, "batch_size": MINIBATCH, "n_epochs": EPOCHS}
    model = algorithm("MlpPolicy", adapter, **sizes, policy_kwargs=policy_options, device="cpu")
    return lambda: model.learn(BATCH, reset_num_timesteps=False)


def create_sb3_update(width: int) -> Update:
    import torch
    from stable_baselines3 import PPO

    return create_baselines_update(PPO, {"net_arch": [width] * 2, "activation_fn": torch.nn.ReLU})


def create_sbx_update(width: int) -> Update:
    import jax
    from sbx import PPO

    return create_baselines_update(PPO, {"net_arch": [width] * 2, "activation_fn": jax.nn.relu})


def create_pufferlib_update(width: int) -> Update:
    import pufferlib
    import torch
    from pufferlib import pufferl
    from torch import nn

    envs = make_envs()

    class Adapter(pufferlib.PufferEnv):
        single_observation_space, single_action_space = envs.single_observation_space, envs.single_action_space
        num_agents = LANES

        def reset(self, seed: int | None = None) -> Any:
            self.observations[:] = envs.reset(seed=seed)[0]
            return self.observations, []

        def step(self, actions: np.ndarray) -> Any:
            self.observations[:], self.rewards[:], self.terminals[:], self.truncations[:], _ = envs.step(actions)
            return self.observations, self.rewards, self.terminals, self.truncations, []

    def create_mlp(output_count: int) -> nn.Module:
        input_layer = nn.Linear(*envs.single_observation_space.shape, width)
        return nn.Sequential(input_layer, nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, output_count))

    class ActorCritic(nn.Module):
        def __init__(self, action_count: int) -> None:
            super().__init__()
            self.actor, self.critic = create_mlp(action_count), create_mlp(1)
            self.log_std = nn.Parameter(torch.zeros(action_count))

        def forward(self, observations: torch.Tensor, state: Any) -> Any:
            return torch.distributions.Normal(self.actor(observations), self.log_std.exp()), self.critic(observations)

        forward_eval = forward

    with contextlib.redirect_stdout(io.StringIO()), unittest.mock.patch("sys.argv", ["pufferl"]):
        config = pufferl.load_config("default")["train"]
        config |= {"device": "cpu", "optimizer": "adam", "learning_rate": 3e-4, "use_rnn": False, "env": "hardcore"}
        config |= {"bptt_horizon": HORIZON, "minibatch_size": MINIBATCH, "update_epochs": EPOCHS}
        trainer = pufferl.PuffeRL(config, Adapter(), ActorCritic(*envs.single_action_space.shape))
    trainer.utilization.stop()
    trainer.print_dashboard = lambda: None
    return lambda: (trainer.evaluate(), trainer.train())


PEERS = {"stable_baselines3": create_sb3_update, "sbx": create_sbx_update, "pufferlib": create_pufferlib_update}


def measure_rate(update: Update, update_count: int) -> float:
    for _ in range(WARM_UP_UPDATES):
        update()
    with threadpoolctl.threadpool_limits(1):
        start_time = time.process_time()
        for _ in range(update_count):
            update()
        return update_count * BATCH / (time.process_time() - start_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peers", nargs="*", metavar="PEER", default=list(PEERS), help=", ".join(PEERS))
    parser.add_argument("--widths", type=int, nargs="+", default=[64, 256], help="Of the two hidden layers.")
    parser.add_argument("--updates", type=int, default=6)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):  # Importing PufferLib writes there.
        for width in arguments.widths:
            rate = measure_rate(create_our_update(width), arguments.updates)
            print(f"{width}-{width}, ours: {rate:,.0f} steps/s", flush=True)
            for name in filter(importlib.util.find_spec, arguments.peers):
                peer_rate = measure_rate(PEERS[name](width), arguments.updates)
                print(f"{width}-{width}, {name}: {peer_rate:,.0f} steps/s; ours is {rate / peer_rate:.2f}x", flush=True)


if __name__ == "__main__":
    main()
