"""Format 1 kept the built-in stages' data under string keys in `memory`, `tally` and each pair's `notes`.

An entry is moved only if the stage that wrote it is in the config. All other entries are the user's, and stay.
"""

from typing import Any

from poet.storage.migrations import Document

_Q_STATE_PREFIXES = ("fruitful", "slow", "stuck")
_GENERALIST_CONFLICTS = {"breed", "curriculum", "evolve-loss", "exploit", "lifetime", "transfer"}


def migrate_config(config: Document) -> None:
    """Format 1 accepted some combinations of stages that are now refused."""
    names = _get_stage_names(config)
    if (
        names.count("populate") > 1
        or names.count("evolve-loss") > 1
        or {"evolve-loss", "curriculum"} <= set(names)
        or ({"curate", "widen"} & set(names) and _GENERALIST_CONFLICTS & set(names))
    ):
        config["allow_stage_conflicts"] = True


def migrate_state(state: Document, config: Document) -> None:
    names, memory, tally = set(_get_stage_names(config)), state["memory"], state["tally"]
    pairs = [pair for _, pair in state["pairs"]["value"]]
    states = []
    if names & {"train", "lifetime", "transfer"} and (pair_ids := _pop_entry(memory, "changed")) is not None:
        states.append({"$": "ScoreRequests", "pair_ids": _encode_tuple(pair_ids)})
    if "propose" in names:
        states += _migrate_proposals(memory, tally)
    if "admit" in names and (archive_scores := _pop_node(memory, "archive scores", "ArchiveScores")):
        states.append(archive_scores)
    if "curate" in names:
        states.append(_migrate_levels(pairs))
    if "widen" in names:
        states.append(_migrate_edges(pairs))
    if "lifetime" in names:
        _pop_entry(memory, "report")
        states.append(_migrate_lifetimes(pairs))
    if "evolve-loss" in names and (adam := _pop_node(memory, "loss optimiser", "Adam")):
        loss = {"$": "component", "family": "Objective", "value": dict(pairs[0]["genome"]["value"]["objective"])}
        states.append(
            {"$": "LossSearch", "loss": loss, "adam": adam, "guide": _pop_entry(pairs[0]["notes"], "guide", 0)}
        )
    state["states"] = _encode_dict({node["$"]: node for node in states})

    state["admitted_count"] = _get_entry(tally, "admitted", 0)
    state["fault_count"] = _pop_entry(tally, "faulty episodes", 0)
    state["env_steps_by_stage"] = _encode_dict(_pop_prefixed_counts(tally, "steps in "))
    _pop_entry(tally, "annecs")  # This and the next are now computed from the pairs.
    _pop_prefixed_counts(tally, "solved level ")


def _migrate_proposals(memory: Document, tally: Document) -> list[Document]:
    states = [_migrate_mutation_statistics(tally)]
    if (candidates := _pop_entry(memory, "candidates")) is not None:
        states.append({"$": "CandidateQueue", "candidates": _encode_tuple(candidates)})
    if previous := _pop_node(memory, "move values", "MoveValues"):
        q_values = []
        for key, value in previous["values"]["value"]:
            prefix, _, move = key.partition(": ")
            q_values.append([_encode_tuple([_Q_STATE_PREFIXES.index(prefix), move]), value])
        states.append(
            {
                "$": "MoveQTable",
                "q_values": {"$": "dict", "value": q_values},
                "rounds_without_admission": previous["barren_rounds"],
                "statistics": _migrate_mutation_statistics(previous["tally"]),
                "admitted_count": _get_entry(previous["tally"], "admitted", 0),
            }
        )
    return states


def _migrate_mutation_statistics(tally: Document) -> Document:
    return {
        "$": "MutationStatistics",
        "attempt_counts": _encode_dict(_pop_prefixed_counts(tally, "tried ")),
        "admission_counts": _encode_dict(_pop_prefixed_counts(tally, "admitted ")),
    }


def _migrate_levels(pairs: list[Document]) -> Document:
    records = {
        pair["id"]: {
            "$": "LevelRecord",
            "regret": _pop_entry(pair["notes"], "regret"),
            "score_state": _pop_entry(pair["notes"], "mastery"),
            "last_played": _pop_entry(pair["notes"], "last played"),
            "training_return": _pop_training_return(pair),
        }
        for pair in _find_shared_pairs(pairs, "last played")
    }
    return {"$": "LevelBuffer", "records": _encode_dict(records)}


def _migrate_edges(pairs: list[Document]) -> Document:
    edges = {
        pair["id"]: {
            "$": "Edge",
            "gene": _pop_entry(pair["notes"], "gene"),
            "size": _pop_entry(pair["notes"], "size"),
            "pending_returns": _encode_tuple(_pop_entry(pair["notes"], "returns")),
            "training_return": _pop_training_return(pair),
        }
        for pair in _find_shared_pairs(pairs, "gene")
    }
    return {"$": "EdgeTable", "edges": _encode_dict(edges)}


def _migrate_lifetimes(pairs: list[Document]) -> Document:
    records = {}
    for pair in pairs:
        notes = pair["notes"]
        if (curve := _pop_entry(notes, "curve")) is not None:
            _pop_entry(notes, "depth")  # Now computed from the parents.
            fitness = _pop_entry(notes, "fitness")
            pair["scores"] = _encode_tuple(pair["scores"]["value"] or [fitness])
            records[pair["id"]] = {
                "$": "LifetimeRecord",
                "learning_curve": _encode_tuple(curve),
                "is_stable": _pop_entry(notes, "stable"),
                "cost_of_work": _pop_entry(notes, "cost of work"),
            }
    return {"$": "LifetimeTable", "records": _encode_dict(records)}


def _find_shared_pairs(pairs: list[Document], note: str) -> list[Document]:
    return [pair for pair in pairs if pair["agent"] != pair["id"] and _get_entry(pair["notes"], note) is not None]


def _pop_training_return(pair: Document) -> Any:
    """Format 1 stored the training return of a level or an edge as its score."""
    scores, pair["scores"] = pair["scores"]["value"], _encode_tuple([])
    return scores[0] if scores else None


def _get_stage_names(config: Document) -> list[str]:
    return [stage["name"] for stage in config["stages"].values()]


def _get_entry(mapping: Document, key: str, default: Any = None) -> Any:
    return next((value for entry_key, value in mapping["value"] if entry_key == key), default)


def _pop_entry(mapping: Document, key: str, default: Any = None) -> Any:
    value = _get_entry(mapping, key, default)
    mapping["value"] = [entry for entry in mapping["value"] if entry[0] != key]
    return value


def _pop_node(mapping: Document, key: str, tag: str) -> Document | None:
    node = _get_entry(mapping, key)
    return _pop_entry(mapping, key) if isinstance(node, dict) and node["$"] == tag else None


def _pop_prefixed_counts(tally: Document, prefix: str) -> dict[str, int]:
    keys = [key for key, _ in tally["value"] if isinstance(key, str) and key.startswith(prefix)]
    return {key.removeprefix(prefix): _pop_entry(tally, key) for key in keys}


def _encode_tuple(items: list[Any]) -> Document:
    return {"$": "tuple", "value": items}


def _encode_dict(entries: dict[Any, Any]) -> Document:
    return {"$": "dict", "value": [[key, value] for key, value in entries.items()]}
