"""Pass a fork's learner settings on to its agents, each of which holds its own learner."""

from collections.abc import Collection, Iterator, Mapping

from agents.learners.learner import Learner
from environments.core.settings import normalise_key
from poet.config.checking import validate_settings
from poet.config.differences import KeyPath, copy_setting, find_changed_paths
from poet.config.schema import Config
from poet.state.world import Agent, World


def update_agent_learners(world: World, config: Config, overrides: Mapping[str, object]) -> None:
    """Give each agent the settings that `config` changes or `overrides` names. It keeps the rest, which PBT varies."""
    override_paths = list(_iterate_override_paths(overrides))
    old_learners = [learner.to_dict() for learner in world.config.learners]
    for agent_id, agent in world.agents.items():
        settings = agent.learner.to_dict()
        if (index := _find_source_learner(settings, old_learners)) is None:
            continue
        key, new_settings = "other_learners" if index else "learner", config.learners[index].to_dict()
        named_paths = [path[1:] for path in override_paths if path[0] == key]
        for path in [*find_changed_paths(old_learners[index], new_settings), *named_paths]:
            settings = copy_setting(new_settings, settings, path)
        if settings != agent.learner.to_dict():
            learner = validate_settings(Learner, settings, {}, f"The learner of agent {agent_id}")
            world.agents[agent_id] = Agent(learner, agent.state)
            _update_setting_notes(world, agent_id, settings)


def _iterate_override_paths(overrides: Mapping[str, object], prefix: KeyPath = ()) -> Iterator[KeyPath]:
    for key, value in overrides.items():
        path = (*prefix, *map(normalise_key, str(key).split(".")))
        yield from _iterate_override_paths(value, path) if isinstance(value, Mapping) else [path]


def _find_source_learner(settings: dict[str, object], learners: Collection[dict[str, object]]) -> int | None:
    """Return the index of the most similar of `learners`, or None if none has the same `name`."""
    difference_counts = {
        index: len(list(find_changed_paths(settings, learner)))
        for index, learner in enumerate(learners)
        if learner["name"] == settings["name"]
    }
    return min(difference_counts, key=difference_counts.__getitem__, default=None)


def _update_setting_notes(world: World, pair_id: int, settings: Mapping[str, object], prefix: str = "") -> None:
    """PBT shows an agent's varied settings in the notes of its pair, by dotted key."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            _update_setting_notes(world, pair_id, value, f"{prefix}{key}.")
        elif pair_id in world.pairs and f"{prefix}{key}" in world.pairs[pair_id].notes:
            world.note(world.pairs[pair_id], **{f"{prefix}{key}": value})
