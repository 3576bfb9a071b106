"""Play one episode by planning on the engine."""

from typing import Any

from agents.planning import Planner
from agents.specialisation import specialise_policy
from environments.core.errors import UserError
from environments.domain import select_engine
from poet.config.checking import validate_settings
from poet.loading.references import AgentLike, CourseLike, find_agent, find_course
from poet.metrics.course_scores import get_episode_seeds
from transfer.remap import remap


def plan(
    on: CourseLike = "basic", prior: AgentLike | None = None, *, seed: int = 0, trust: bool = False, **settings: Any
) -> dict[str, Any]:
    """Play the episode that `evaluate` starts from `seed`, choosing actions by search. `settings` are a `Planner`'s.

    With a `prior` agent, the search is for corrections to its actions.
    """
    planner, found = (
        validate_settings(Planner, settings, {}, "poet.plan"),
        None if prior is None else find_agent(prior, trust),
    )
    genome = found.get_course(on, trust) if found else find_course(on, trust)
    policy = remap(specialise_policy(found.get_weights_policy(), genome), genome.layout()) if found else None
    if genome.layout().discrete or (policy and policy.network.get_state_size()):
        raise UserError("Planning needs continuous actions, and a prior that is not recurrent.")
    episode = planner.play_episode(genome, policy, int(get_episode_seeds(seed, 1)[0]), select_engine(genome))
    return {
        "return": episode.episode_return,
        "steps": len(episode.actions),
        "ending": genome.get_domain().ending_names[episode.ending],
        "model_steps": episode.model_steps,
        "actions": episode.actions,
    }
