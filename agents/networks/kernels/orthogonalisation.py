"""Muon's approximate orthogonalisation, as a kernel: BLAS is slower here, and rounds by its thread count."""

import numba
import numpy as np

from agents.networks.kernels.batches import allocate_aligned
from agents.networks.kernels.passes import BLOCK, compute_weighted_sums, get_quad_indices, make_zero_block
from environments.core.kernels.cache import entry_point
from environments.core.kernels.dialect import kernel
from environments.core.kernels.vectors import load_vector, store_vector

_ITERATIONS = 5
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315
"""The coefficients of Jordan et al. (2024), which take singular values to about 0.7 to 1.2."""
_MATRIX = numba.float32[:, ::1]


@kernel
def _multiply_matrices(
    left: np.ndarray,
    transposes_left: bool,
    right: np.ndarray,
    scales: tuple[float, float],
    result: np.ndarray,
    width: int,
) -> None:
    """Set `result` to `scales[0]` * `left` @ `right` + `scales[1]` * `left`. All are flat, with rows of `width`."""
    row_stride, inner_stride = (1, width) if transposes_left else (width, 1)
    row_count, inner_count = len(result) // width, len(right) // width
    for column in range(0, width, BLOCK):
        for first in range(0, row_count, 4):
            rows = get_quad_indices(first, row_count)
            starts = rows[0] * row_stride, rows[1] * row_stride, rows[2] * row_stride, rows[3] * row_stride
            sums = compute_weighted_sums(right[column:], width, inner_count, left, inner_stride, starts)
            for i in range(4):
                addend = load_vector(make_zero_block(), left, rows[i] * width + column)
                store_vector(result, rows[i] * width + column, scales[0] * sums[i] + scales[1] * addend)


@entry_point(_MATRIX, _MATRIX, numba.int64)
def iterate_newton_schulz(iterates: np.ndarray, squares: np.ndarray, width: int) -> None:
    """Alternate between the two `iterates`, starting from the first. `squares` is scratch space."""
    gram, polynomial = squares[0], squares[1]
    for iteration in range(_ITERATIONS):
        matrix = iterates[iteration % 2]
        _multiply_matrices(matrix, True, matrix, (1.0, 0.0), gram, width)
        _multiply_matrices(gram, False, gram, (_QUINTIC, _CUBIC), polynomial, width)
        _multiply_matrices(matrix, False, polynomial, (1.0, _LINEAR), iterates[1 - iteration % 2], width)


def orthogonalise_matrix(matrix: np.ndarray) -> np.ndarray:
    """Return `matrix` with its singular vectors kept, and its singular values near 1."""
    row_count, column_count = matrix.shape
    if row_count < column_count:
        return orthogonalise_matrix(matrix.T).T
    width = -(-column_count // BLOCK) * BLOCK
    iterates, squares = allocate_aligned(2, row_count, width), allocate_aligned(2, column_count * width)
    iterates[0, :, column_count:] = 0
    np.divide(matrix, np.sqrt(np.square(matrix).sum()) + 1e-20, out=iterates[0, :, :column_count])
    iterate_newton_schulz(iterates.reshape(2, -1), squares, width)
    return iterates[_ITERATIONS % 2, :, :column_count]
