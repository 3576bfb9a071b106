"""Support for code that is written once for NumPy arrays and torch tensors, without importing torch."""

import sys
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", np.ndarray, "Tensor")


def get_namespace(array: object) -> ModuleType:
    """Return `numpy` or `torch`, whichever operates on `array`."""
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"]
