"""Sums along the last axis, through BLAS: several times quicker than `sum`."""

import numpy as np

from ...engine import Array
from ...parallel import piece

# Long rows are summed in pieces. That is more accurate, and NumPy holds on to the GIL through a product
# with fewer than 500 results.
PIECE = 256


def row_dots(a: Array, b: Array) -> Array:
    """`(a * b).sum(axis=-1, keepdims=True)`."""
    if type(a) is np.ndarray and a.strides[-1] != a.itemsize:
        return np.einsum("...i,...i->...", a, b)[..., None]  # follows the order in memory
    if a.shape[-1] <= 16 * PIECE:
        return np.vecdot(a, b)[..., None]
    shape = (*a.shape[:-1], -1, piece(a.shape[-1], PIECE))
    return np.vecdot(a.reshape(shape), b.reshape(shape)).sum(axis=-1, keepdims=True)


def row_sums(x: Array) -> Array:
    """`x.sum(axis=-1, keepdims=True)`."""
    if x.shape[-1] <= 16 * PIECE or type(x) is not np.ndarray or not x.flags.c_contiguous:
        return (x @ np.ones(x.shape[-1], x.dtype))[..., None]
    width = piece(x.shape[-1], PIECE)
    return (x.reshape(*x.shape[:-1], -1, width) @ np.ones(width, x.dtype)).sum(axis=-1, keepdims=True)
