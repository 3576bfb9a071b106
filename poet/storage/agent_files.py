"""Agents as files of their own: our JSON, and the bare weight lists of estool and Uber's POET."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from agents.networks.layered import LayeredNetwork
from agents.networks.layers import join_layers
from agents.networks.mlp import Mlp
from agents.networks.network import Network
from agents.policy import Policy
from environments.action_space import ActionSpace
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.domain import get_courses
from environments.genome import Genome, Layout
from environments.registry import WEIGHT_LIST_COURSE
from poet.config.checking import validate_settings
from poet.config.code_paths import relocate_code
from poet.storage.migrations import FORMAT_VERSION, check_format, upgrade_agent

MAX_AGENT_BYTES = 64_000_000
_MAX_TOKEN_COUNTS = {b"[": 300_000, b"{": 100_000, b'"': 1_200_000, b",": 4_000_000}
"""Above what the largest valid policy needs. They bound the number of objects that parsing can allocate."""


def _to_decimals(array: np.ndarray) -> Any:
    """The shortest decimals that read back as the same float32."""
    return array.astype(str).astype(float).tolist()


def write_agent(policy: Policy, genome: Genome | None, path: Path) -> None:
    policy.check_no_overrides("an agent file", "Export a plain poet.Policy.")
    action_space = policy.with_action_space(genome).action_space
    document = {
        "format": "poet-agent",
        "format_version": FORMAT_VERSION,
        "observations": policy.layout.observations,
        "actions": policy.layout.actions,
        "action_space": _encode_action_space(action_space) if action_space else None,
        "network": policy.network.to_dict(),
        "head": policy.head,
        **{name: _to_decimals(getattr(policy, name)) for name in ("mean", "std", "log_std")},
        **_encode_weights(policy),
        "genome": genome.to_dict() if genome else None,
    }
    path.write_text(json.dumps(document, separators=(",", ":")), encoding="utf-8")


def _encode_weights(policy: Policy) -> dict[str, object]:
    if not isinstance(policy.network, LayeredNetwork):
        return {"weights": _to_decimals(policy.weights)}
    layers = [{"weight": _to_decimals(layer[:-1]), "bias": _to_decimals(layer[-1])} for layer in policy.split_layers()]
    return {"activation": policy.network.activation, "layers": layers}


def read_agent(path: Path, with_genome: bool = True) -> tuple[Policy, Genome | None]:
    """The policy, and the environment that it was trained on if the file says."""
    if path.stat().st_size > MAX_AGENT_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_AGENT_BYTES:,} bytes for an agent.")
    try:
        document = _parse_json(path.read_bytes())
        if isinstance(document, list):
            return _decode_weight_list(document[0], path).check(), None
        upgrade_agent(document, check_format(document["format_version"], path))
        policy = _decode_policy(document, path).check()
    except (ValueError, TypeError, KeyError, IndexError, OverflowError, RecursionError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise UserError(f"{path} is not an agent from `poet export`, estool or Uber's POET ({cause:.200}).") from None
    except UserError as error:
        raise UserError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    return policy, validate_settings(Genome, document["genome"], {}, str(path)) if with_genome and document.get(
        "genome"
    ) else None


def _parse_json(data: bytes) -> Any:
    for token, limit in _MAX_TOKEN_COUNTS.items():
        if (count := data.count(token)) > limit:
            raise ValueError(f"{token.decode()!r} occurs {count:,} times, and the limit is {limit:,}")
    return json.loads(data)


def _encode_action_space(space: ActionSpace) -> dict[str, Any]:
    return {"dtype": space.low.dtype.name, "low": space.low.tolist(), "high": space.high.tolist()}


def _decode_action_space(entry: dict[str, Any], discrete: bool) -> ActionSpace:
    dtype = np.dtype(str(entry["dtype"]))
    if dtype.kind not in ("iu" if discrete else "biuf"):
        raise ValueError(f"action_space.dtype {dtype} is not supported")
    low, high = np.array(entry["low"], dtype), np.array(entry["high"], dtype)
    if low.shape != high.shape or not (np.isfinite(low) & np.isfinite(high) & (low <= high)).all():
        raise ValueError("action_space needs finite bounds of one shape, with low <= high")
    return ActionSpace(low, high, discrete)


def _read_channel_names(document: dict[str, Any], key: str) -> tuple[str, ...]:
    if not isinstance(document[key], list):
        raise TypeError(f"{key} must be a list of names")
    return tuple(map(str, document[key]))


def _decode_policy(document: dict[str, Any], path: Path) -> Policy:
    discrete = document["head"] == "discrete"
    layout = Layout(_read_channel_names(document, "observations"), _read_channel_names(document, "actions"), discrete)
    action_space = _decode_action_space(document["action_space"], discrete) if document.get("action_space") else None
    network = validate_settings(Network, relocate_code(document["network"], None, path), {}, str(path))
    mean, std, log_std = (np.array(document[name], np.float32) for name in ("mean", "std", "log_std"))
    policy = Policy(layout, network, document["head"], np.empty(0), mean, std, log_std, action_space)
    if not isinstance(network, LayeredNetwork):
        return policy.with_weights(document["weights"])
    layers = [
        np.vstack([np.array(layer[name], np.float32) for name in ("weight", "bias")]) for layer in document["layers"]
    ]
    policy = policy.with_weights(join_layers(layers)).check()
    if [layer.shape for layer in layers] != [layer.shape for layer in policy.split_layers()]:
        raise ValueError("the shapes of `layers` do not match `network`")
    return policy


def _decode_weight_list(weights: Any, path: Path) -> Policy:
    policy = Policy.create(Mlp(hidden=(40, 40)), get_courses()[WEIGHT_LIST_COURSE].layout(), Key(0))
    weights = np.array(weights, np.float32)
    if weights.shape != policy.weights.shape:
        raise UserError(
            f"{path} has {weights.size:,} weights, but a walker from estool or Uber's POET must be a "
            f"24-40-40-4 network with {len(policy.weights):,}."
        )
    return replace(policy, weights=weights, initial_checksum=None)
