"""Open-ended co-evolution of agents and their environments. `__init__.pyi` lists the public names."""

import lazy_loader

from poet.gymnasium_ids import register_ids
from poet.presets import presets as presets  # The function, in place of the package of the same name.
from poet.storage.provenance import get_version

# Imported on first use, so that `poet --help` and `poet status` need not wait for Numba.
_get_public_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    return get_version() if name == "__version__" else _get_public_attribute(name)


register_ids()
