import re

import gymnasium
import numpy as np
import pytest
import torch
from small_recipes import RECIPES

import poet


class RegisteredGenome(poet.Genome):
    name: str = "registered"
    env_id: str = "CartPole-v1"
    horizon: int = 50

    def make_env(self, render_mode=None):
        return gymnasium.make(self.env_id, render_mode=render_mode)


def play_in_gymnasium(env_id, act, seed):
    env, total = gymnasium.make(env_id, max_episode_steps=50), 0.0
    (observation, _), is_done = env.reset(seed=seed), False
    while not is_done:
        observation, reward, terminated, truncated, _ = env.step(act(observation[None])[0])
        total, is_done = total + reward, terminated or truncated
    return total


@pytest.mark.parametrize("kind", ["function", "module"])
def test_external_walker_scores_like_its_policy(kind, walker):
    agent = walker.to_torch() if kind == "module" else lambda observations: walker(observations)
    expected = poet.evaluate("sprinter", "basic", episodes=8)["median"]
    assert poet.evaluate(agent, "basic", episodes=8)["median"] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("env_id", "act"),
    [
        ("Pendulum-v1", lambda observations: 2 * np.tanh(observations[:, 2:])),
        ("CartPole-v1", lambda observations: (observations[:, 2] > 0).astype(int)),
    ],
)
def test_function_gives_actions_in_the_environments_space(env_id, act):
    returns = poet.evaluate(act, RegisteredGenome(env_id=env_id), episodes=3)["returns"]
    assert returns == pytest.approx([play_in_gymnasium(env_id, act, seed) for seed in range(3)], abs=0.01)


def test_logits_and_indices_agree_on_maze(tmp_path):
    (path := tmp_path / "maze.yaml").write_text("name: maze\nhorizon: 20\nlayout: |\n  .....\n  >..G.\n  .....\n")
    layout = poet.genome(path).layout()
    module = torch.nn.Linear(len(layout.observations), len(layout.actions))
    forward_action = next(index for index, name in enumerate(layout.actions) if "forward" in name)
    with torch.no_grad():
        module.weight.zero_()
        module.bias.copy_(torch.eye(len(layout.actions))[forward_action])
    for agent in (module, lambda observations: np.full(len(observations), forward_action)):
        result = poet.evaluate(agent, path, episodes=2)
        assert (result["solved_rate"], result["env_steps"]) == (1, 6)
    assert poet.replay(module, path, tmp_path / "replay.html")["return"] == pytest.approx(result["mean"])


def test_invalid_external_agent_is_refused():
    with pytest.raises(poet.UserError, match=r"actions of shape \(\d+, 4\), but returned shape \(\d+, 3\)"):
        poet.evaluate(lambda observations: observations[:, :3], "basic")
    with pytest.raises(poet.UserError, match="no action distribution"):
        poet.evaluate(lambda observations: observations[:, :4], "suite", sample=True)


def test_agent_of_another_gymnasium_environment_is_refused():
    policy = poet.Learner.model_validate("es").create_policy(
        RegisteredGenome(env_id="CartPole-v1").layout(), poet.Key(0)
    )
    with pytest.raises(poet.UserError, match="4 observations and 2 discrete actions"):
        poet.evaluate(policy, RegisteredGenome(env_id="Acrobot-v1"))


def test_console_precision_and_columns_follow_the_domain(cli, tiny_run):
    preset, settings = RECIPES["maze-dr"]
    poet.run(preset, "maze", iterations=2, set=settings, quiet=True)
    assert re.search(r"best score \d\.\d\d\n", cli("status", "maze"))
    assert re.search(r"best score -?\d+\n", cli("status", tiny_run))
    maze_table, walker_table = (cli("evaluate", run, "--episodes", 2) for run in ("maze", tiny_run))
    assert re.search(r"\d\.\d{3} ± \d\.\d{3} ", maze_table)
    assert re.search(r"\d\.\d ± \d+\.\d ", walker_table)
    assert "fell" in walker_table
    assert "fell" not in maze_table
