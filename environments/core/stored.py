"""State is plain values: frozen dataclasses of numbers, arrays and settings, which a checkpoint can hold."""

import dataclasses
import hashlib
from collections.abc import Callable
from typing import Self, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike

USER_TAG_PREFIX = "user:"
TYPES_BY_TAG: dict[str, type] = {}
TAGS_BY_TYPE: dict[type, str] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
def stored_as[T](tag: str) -> Callable[[type[T]], type[T]]:
    """Make a frozen dataclass that checkpoints store under `tag`, so that the class can be renamed or moved.

    The tag and the field names are part of the stored format: changing either needs a migration.
    """

    def register_type(cls: type[T]) -> type[T]:
        TYPES_BY_TAG[tag] = dataclasses.dataclass(frozen=True, eq=False)(cls)
        TAGS_BY_TYPE[cls] = tag
        return cls

    return register_type


@dataclass_transform(frozen_default=True, eq_default=False)
def stored[T](cls: type[T]) -> type[T]:
    """Make a frozen dataclass that checkpoints may contain. It is stored by name, apart from POET's own types."""
    return stored_as(USER_TAG_PREFIX + cls.__name__)(cls)


@dataclasses.dataclass(frozen=True, eq=False)
class Chunk:
    """A large immutable array, identified by `digest` so that it is saved once and sent to each rank once."""

    digest: str
    array: np.ndarray

    @classmethod
    def from_array(cls, array: ArrayLike) -> Self:
        array = np.ascontiguousarray(array)
        array.flags.writeable = False
        digest = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.data)
        return cls(digest.hexdigest()[:32], array)
