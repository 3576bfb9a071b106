"""Choose held-out evaluation settings that suit a run's budget."""

import logging

from environments.core.errors import UserError
from environments.domain import get_courses
from poet.config.held_out import HeldOut, list_suite_courses
from poet.config.schema import Config
from poet.metrics.held_out import check_held_out

_MAX_STEP_FRACTION = 0.04
"""Evaluation steps per training step, if every evaluation episode runs to its horizon."""
_MIN_EPISODES, _MAX_EPISODES = 4, 32
_TARGET_EVALUATIONS, _MAX_EVALUATIONS = 10, 100
log = logging.getLogger("poet")


def add_default_held_out(config: Config) -> Config:
    """Return `config` scored on its domain's suite, or unchanged if there is no suite that its agents can play."""
    if not config.genome.get_domain().get_suites():
        return config
    suite, budget = config.get_held_out_suite(), config.env_steps or 0
    horizon_sum = sum(get_courses()[name].horizon for name in list_suite_courses(suite))
    affordable_episodes = int(_MAX_STEP_FRACTION * budget / (_TARGET_EVALUATIONS * horizon_sum))
    episodes = min(max(affordable_episodes, _MIN_EPISODES), _MAX_EPISODES)
    every_steps = max(round(episodes * horizon_sum / _MAX_STEP_FRACTION), budget // _MAX_EVALUATIONS)
    scored_config = config.replace(held_out=HeldOut(suite=suite, every_steps=every_steps, episodes=episodes))
    try:
        check_held_out(scored_config)
    except UserError as error:
        log.warning("%s gets no held-out scores: %s", config.title, error)
        return config
    return scored_config
