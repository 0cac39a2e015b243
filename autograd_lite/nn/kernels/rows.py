"""Sums along the last axis, through BLAS: several times quicker than `sum`."""

from functools import lru_cache
from typing import Any

import numpy as np

from ...engine import Array
from ...parallel import piece

# Long rows are summed in pieces. That is more accurate, and NumPy holds on to the GIL through a product
# with fewer than 500 results.
PIECE = 256


@lru_cache(maxsize=32)
def ones(length: int, dtype: np.dtype[Any]) -> Array:
    return np.ones(length, dtype)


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
        return (x @ ones(x.shape[-1], x.dtype))[..., None]
    width = piece(x.shape[-1], PIECE)
    return (x.reshape(*x.shape[:-1], -1, width) @ ones(width, x.dtype)).sum(axis=-1, keepdims=True)
