"""Convert between plain values and JSON with one buffer of array data. Decoding builds only registered types."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from environments.core.settings import Component
from environments.core.stored import TAGS_BY_TYPE, TYPES_BY_TAG, Chunk
from environments.genome import Layout

_ALIGNMENT = 16


class Encoder:
    def __init__(self) -> None:
        self.buffer = bytearray()
        self.chunks: dict[str, Chunk] = {}

    def encode(self, value: Any) -> object:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$": "float", "value": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            return self._encode_array(value)
        if isinstance(value, Chunk):
            self.chunks[value.digest] = value
            return {"$": "chunk", "digest": value.digest}
        if isinstance(value, Layout):
            return {"$": "layout", "value": list(value)}
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"$": "tuple", "value": [self.encode(item) for item in value]}
        if isinstance(value, dict):
            return {"$": "dict", "value": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if isinstance(value, Component):
            family = next(kind for kind in type(value).__mro__ if Component in kind.__bases__)
            return {"$": "component", "family": family.__name__, "value": value.to_dict()}
        if tag := TAGS_BY_TYPE.get(type(value)):
            fields = {field.name: self.encode(getattr(value, field.name)) for field in dataclasses.fields(value)}
            return {"$": tag, **fields}
        raise TypeError(
            f"A checkpoint cannot hold a {type(value).__name__}. Use arrays, or a dataclass marked @poet.stored."
        )

    def _encode_array(self, array: np.ndarray) -> dict[str, object]:
        if array.dtype.kind not in "biuf":
            raise TypeError(f"A checkpoint cannot hold an array of {array.dtype}.")
        self.buffer += bytes(-len(self.buffer) % _ALIGNMENT)
        offset = len(self.buffer)
        self.buffer += array.tobytes()
        return {"$": "array", "dtype": array.dtype.str, "shape": array.shape, "offset": offset}


@dataclasses.dataclass
class Decoder:
    buffer: bytes
    load_chunk: Callable[[str], Chunk | None]

    def decode(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.decode(item) for item in data]
        if not isinstance(data, dict):
            return data
        match data["$"]:
            case "float":
                return float(data["value"])
            case "array":
                flat = np.frombuffer(self.buffer, np.dtype(data["dtype"]), math.prod(data["shape"]), data["offset"])
                return flat.reshape(data["shape"]).copy()
            case "chunk":
                return self.load_chunk(data["digest"])
            case "layout":
                observations, actions, discrete = data["value"]
                return Layout(tuple(observations), tuple(actions), discrete)
            case "tuple":
                return tuple(self.decode(data["value"]))
            case "dict":
                return dict(self.decode(data["value"]))
            case "component":
                families = {family.__name__: family for family in reversed(Component.__subclasses__())}
                return families[data["family"]].model_validate(data["value"])
        return TYPES_BY_TAG[data["$"]](**{name: self.decode(item) for name, item in data.items() if name != "$"})
