"""Rename learner state fields, and remove the learner settings that format 1 ignored and format 2 rejects."""

from typing import Any

from poet.storage.migrations import Document, find_nodes

_RENAMED_FIELDS = {"NoveltyState": ("places", "descriptors"), "HybridState": ("seen_behaviours", "novelty_archive")}
_HYBRID_KEYS = {"search", "rl", "rollouts", "replay", "behaviour", "novelty"}


def migrate_state(state: Document, config: Document) -> None:
    for tag, (old_name, new_name) in _RENAMED_FIELDS.items():
        for node in find_nodes(state, tag):
            node[new_name] = node.pop(old_name)


def migrate_config(config: Document) -> None:
    _migrate_tuners(config["stages"])


def _migrate_tuners(settings: Any) -> None:
    if isinstance(settings, dict):
        if isinstance(settings.get("tuner"), dict):
            migrate_component(settings["tuner"], "Learner")
        for value in settings.values():
            _migrate_tuners(value)


def migrate_component(settings: Document, family: str) -> None:
    if family != "Learner":
        return
    # Learners are recognised by their keys, because recipes and users' subclasses have other names.
    if settings.keys() >= {"es", "centres", "reward_weight"}:
        _remove_overridden_settings(settings["es"])
    if settings.keys() >= {"guide", "history", "episode_steps"}:  # EPG ignored both.
        settings["shaping"] |= {"normalise": False, "horizon": None}
    if settings.keys() >= _HYBRID_KEYS:
        _migrate_hybrid(settings)


def _remove_overridden_settings(nested_learner: Document) -> None:
    del nested_learner["network"], nested_learner["shaping"]


def _migrate_hybrid(hybrid: Document) -> None:
    search, rl = hybrid["search"], hybrid["rl"]
    if rl:
        _remove_overridden_settings(rl)
    else:
        del hybrid["rollouts"]
    if not (rl and "capacity" in rl):
        hybrid["replay"] = "shared"
    if not hybrid["novelty"] and search["name"] != "map-elites":
        del hybrid["behaviour"]
    if "cells" in search and "bounds" in search:
        low, high = sorted(search["bounds"])
        search["bounds"] = [low, high if low < high else low + max(abs(low), 1)]
