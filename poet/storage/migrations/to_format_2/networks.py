"""A policy has a `network` in place of `hidden` and `activation`, and reward features belong to the domain."""

from poet.storage.migrations import Document, find_nodes

_WALKER_ONLY_KEYS = {"terrain", "body"}


def _encode_mlp(hidden: list[int], **settings: object) -> Document:
    return {"$": "component", "family": "Network", "value": {"name": "mlp", "hidden": hidden, **settings}}


def migrate_state(state: Document, config: Document) -> None:
    for policy in find_nodes(state, "Policy"):
        policy["network"] = _encode_mlp(policy.pop("hidden")["value"], activation=policy.pop("activation"))
    for search in find_nodes(state, "Centre"):
        extra = search["extra"]
        if isinstance(extra, dict) and extra["$"] == "tuple":  # Only winners-es keeps a tuple, with the layer sizes.
            input_count, *hidden, output_count = extra["value"][1]["value"]
            extra["value"][1] = {"$": "tuple", "value": [_encode_mlp(hidden), input_count, output_count]}


def migrate_agent(agent: Document) -> None:
    hidden = [len(layer["bias"]) for layer in agent["layers"][:-1]]
    agent["network"] = {"name": "mlp", "hidden": hidden, "activation": agent["activation"]}


def migrate_component(settings: Document, family: str) -> None:
    """Outside the walker, the reward was the feature `progress`, and the walker's other features were zero."""
    objective = settings.get("objective", {})
    if family == "Genome" and objective.get("name") == "reward" and not settings.keys() >= _WALKER_ONLY_KEYS:
        objective["weights"] = {"reward": objective["weights"].get("progress", 0.0)}
