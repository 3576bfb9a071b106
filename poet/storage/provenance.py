"""The software and hardware that a run's results depend on."""

import functools
import platform
from importlib import metadata

_DISTRIBUTION = "poet-coevolution"
_LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "torch", "gymnasium", "cmaes", "ribs", "box2d-py", "numba-cuda")


def _find_version(distribution: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=distribution)), None)


def get_version() -> str:
    return _find_version(_DISTRIBUTION) or "not installed"


@functools.cache
def describe_platform() -> dict[str, object]:
    from llvmlite.binding import get_host_cpu_name

    return {
        "version": get_version(),
        "python": platform.python_version(),
        "libraries": {name: version for name in _LIBRARIES if (version := _find_version(name))},
        "system": platform.system(),
        "processor": f"{platform.machine()} {get_host_cpu_name()}",
    }
