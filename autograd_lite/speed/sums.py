"""Sums as products with ones. That is several times quicker than `sum`, above all on short rows."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from .blocks import piece

# Long rows are summed in pieces. That is more accurate, and NumPy holds on to the GIL through a product
# with fewer than 500 results.
PIECE = 256
FEW = 1 << 13  # entries, up to which `sum` is as quick
plain_sum: Any = np.add.reduce


@lru_cache(maxsize=32)
def ones(length: int, dtype: np.dtype[Any]) -> Any:
    return np.ones(length, dtype)


def row_dots(a: Any, b: Any) -> Any:
    """`(a * b).sum(axis=-1, keepdims=True)`."""
    if type(a) is np.ndarray and a.strides[-1] != a.itemsize:
        return np.einsum("...i,...i->...", a, b)[..., None]  # follows the order in memory
    if a.shape[-1] <= 16 * PIECE:
        return np.vecdot(a, b)[..., None]
    shape = (*a.shape[:-1], -1, piece(a.shape[-1], PIECE))
    return np.vecdot(a.reshape(shape), b.reshape(shape)).sum(axis=-1, keepdims=True)


def row_sums(x: Any) -> Any:
    """`x.sum(axis=-1, keepdims=True)`."""
    if x.shape[-1] <= 16 * PIECE or type(x) is not np.ndarray or not x.flags.c_contiguous:
        return (x @ ones(x.shape[-1], x.dtype))[..., None]
    width = piece(x.shape[-1], PIECE)
    return (x.reshape(*x.shape[:-1], -1, width) @ ones(width, x.dtype)).sum(axis=-1, keepdims=True)


def sum_over(x: Any, axis: tuple[int, ...] | None, keepdims: bool = False) -> Any:
    """`x.sum(axis, keepdims=keepdims)`, as a product if those axes lie together, in short runs."""
    if type(x) is not np.ndarray or x.size <= FEW or not axis or x.dtype.char not in "fd":
        return plain_sum(x, axis, keepdims=keepdims)
    order = sorted(range(x.ndim), key=lambda i: -x.strides[i])
    stored, places = x.transpose(order), sorted(map(order.index, axis))
    first, last = places[0], places[-1] + 1
    length, after = math.prod(stored.shape[first:last]), math.prod(stored.shape[last:])
    together = stored.flags.c_contiguous and last - first == len(axis)
    if not together or length > 16 * PIECE or (after if after > 1 else length) > PIECE:
        return plain_sum(x, axis, keepdims=keepdims)
    unit = ones(length, x.dtype)
    sums = stored.reshape(-1, length) @ unit if after == 1 else unit @ stored.reshape(-1, length, after)
    sums = sums.reshape([1 if i in axis else x.shape[i] for i in order]).transpose(np.argsort(order))
    return sums if keepdims else sums.squeeze(axis)
