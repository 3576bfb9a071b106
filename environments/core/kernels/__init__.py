"""The small Numba toolkit that lets one readable source be scalar, SIMD and CUDA code."""
