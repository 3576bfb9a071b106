"""Model-predictive control by the cross-entropy method, with the engine itself as the model."""

import contextlib
from typing import NamedTuple

import numpy as np
from pydantic import Field

from agents.networks.action_search import ActionOptimiser
from agents.policy import Policy
from agents.rollouts.lane_group import LaneGroup
from environments.core.endings import RUNNING
from environments.core.keys import Key
from environments.genome import Genome


class PlannedEpisode(NamedTuple):
    actions: np.ndarray
    """(steps, actions), in [-1, 1]."""
    episode_return: float
    ending: int
    model_steps: int
    """The steps that were only simulated."""


class Planner(ActionOptimiser):
    """It searches for offsets to the actions of a prior policy, or for the actions themselves."""

    samples: int = Field(64, ge=1, le=4096)
    elites: int = Field(8, ge=1)
    iterations: int = Field(3, ge=1, le=100)
    std: float = Field(0.5, gt=0, le=10)
    segments: int = Field(10, ge=1, le=1000)
    """The lookahead. A plan holds one offset in each segment, and its first segment is executed."""
    segment_steps: int = Field(5, ge=1, le=1000)

    def play_episode(self, genome: Genome, prior: Policy | None, seed: int, engine: str) -> PlannedEpisode:
        """Lane 0 plays the episode, and the others simulate its futures."""
        group, action_count = LaneGroup(genome, engine, self.samples + 1, None), len(genome.layout().actions)
        lanes, plan = np.arange(self.samples + 1), np.zeros((1, self.segments * action_count), np.float32)
        actions: list[np.ndarray] = []
        episode_return, model_steps, ending = 0.0, 0, RUNNING

        def advance_lanes(active: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            chosen = (offsets + (prior.act(group.observations[active]) if prior else 0)).clip(-1, 1)
            _, features, endings = group.apply_actions(active, chosen)
            return chosen, (features * genome.get_domain().true_weights).sum(1), endings

        def evaluate_plans(plans: np.ndarray) -> np.ndarray:
            nonlocal model_steps
            group.engine.copy_state(0, active := lanes[1:])
            group.observations[1:], group.step_counts[1:] = group.observations[0], group.step_counts[0]
            offsets, returns = plans.reshape(self.samples, self.segments, -1), np.zeros(self.samples, np.float32)
            for step in range(self.segments * self.segment_steps):
                _, rewards, endings = advance_lanes(active, offsets[active - 1, step // self.segment_steps])
                returns[active - 1] += rewards
                model_steps += len(active)
                if not len(active := active[endings == RUNNING]):
                    break
            return returns[None]

        with contextlib.closing(group.engine):
            group.reset(lanes, [genome] * len(lanes), np.full(len(lanes), seed), [genome.horizon] * len(lanes))
            while ending == RUNNING:
                if len(actions) % self.segment_steps == 0:
                    start = np.pad(plan[:, action_count:], ((0, 0), (0, action_count)))
                    noise = self.sample_noise(plan.shape[1], Key(seed).child("plan", len(actions)))
                    plan, _ = self.maximise_value(evaluate_plans, start, noise)
                (action,), (reward,), (ending,) = advance_lanes(lanes[:1], plan[:, :action_count])
                actions.append(action)
                episode_return += float(reward)
        return PlannedEpisode(np.array(actions), episode_return, int(ending), model_steps)
