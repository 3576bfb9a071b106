"""Online hyperparameter tuning by an evolution strategy (OHT-ES: Tang and Choromanski, 2020)."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field

from agents.learners.experience import merge_replays, trim_replay
from agents.learners.off_policy.learner import OffPolicy
from agents.optimisation import compute_centred_ranks
from agents.rollouts.jobs import Job, gather
from environments.core.keys import Key
from environments.core.settings import Count, NonNegative, Positive
from poet.stages.capabilities import UPDATES_PAIR_AGENTS, Capability
from poet.stages.stage import Stage
from poet.stages.tuning.learner_settings import check_setting_paths, get_setting_values, scale_settings
from poet.state.world import Agent, Pair, World
from transfer.scores import compute_returns

if TYPE_CHECKING:
    from poet.config.schema import Config


class Tune(Stage):
    """Copies of an agent train with perturbed settings, and their returns move the settings' logarithms.

    The best copy carries on. If the learner has a replay buffer, it keeps the transitions of all copies.
    """

    name: str = "tune"
    provides: ClassVar[tuple[Capability, ...]] = (UPDATES_PAIR_AGENTS,)
    settings: tuple[str, ...] = Field(("actor_learning_rate", "critic_learning_rate"), min_length=1)
    directions: int = Field(2, ge=1, le=512)
    """Antithetic pairs of copies."""
    sigma: Positive = 0.5
    """Of a setting's natural logarithm."""
    learning_rate: NonNegative = 1.0
    """The step, as a multiple of the mean perturbation weighted by centred rank."""
    updates: Count = 1
    """Learner steps of each copy."""
    episodes: Count = 2
    """To score each copy."""

    def __call__(self, world: World, key: Key) -> Job[None]:
        pairs = world.get_active_pairs()
        yield from gather(self._tune_pair(world, pair, key.child(pair.id)) for pair in pairs)
        world.request_scores(pairs)

    def _tune_pair(self, world: World, pair: Pair, key: Key) -> Job[None]:
        agent, noise = world.agents[pair.agent], key.rng().normal(0, self.sigma, (self.directions, len(self.settings)))
        offsets = np.vstack([noise, -noise])
        learners = [scale_settings(agent.learner, self._to_factors(row)) for row in offsets]
        states = yield from gather(
            learner.train(agent.state, [pair.genome], key.child(index), self.updates)
            for index, learner in enumerate(learners)
        )
        entries = [(agent.learner.policy(state), pair.genome) for state in states]
        scores = (yield from compute_returns(entries, self.episodes, key.child("score"))).mean(1)
        step = 2 * self.learning_rate * (compute_centred_ranks(scores)[:, None] * offsets).mean(0)
        learner, state = scale_settings(agent.learner, self._to_factors(step)), states[scores.argmax()]
        if isinstance(learner, OffPolicy):
            replay = merge_replays([each.replay for each in states])
            state = replace(state, replay=trim_replay(replay, learner.capacity))
        world.agents[pair.agent] = Agent(learner, state)
        world.note(world.update(pair, trained=world.iteration), **get_setting_values(learner, self.settings))

    def _to_factors(self, offsets: np.ndarray) -> dict[str, float]:
        return {path: math.exp(offset) for path, offset in zip(self.settings, offsets, strict=True)}

    def check(self, config: "Config") -> None:
        check_setting_paths(config.learners, self.settings)
