"""The vector width of the target processor. It affects speed, but never the result of an episode."""

import llvmlite.binding
import numba


def _get_register_width() -> int:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = llvmlite.binding.get_host_cpu_features().flatten()
    enabled = features.split(",")
    return 16 if "+avx512f" in enabled else 8 if "+avx" in enabled else 4


REGISTER_WIDTH = _get_register_width()
