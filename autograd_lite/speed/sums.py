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
Ints = tuple[int, ...]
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


def sum_over(x: Any, axis: Ints | None, keepdims: bool = False) -> Any:
    """`x.sum(axis, keepdims=keepdims)`."""
    if type(x) is np.ndarray and x.size > FEW and axis and x.dtype.char in "fd":
        order, back, kept, length, after = arrangement(x.shape, x.strides, axis)
        if length and (stored := x.transpose(order)).flags.c_contiguous:
            unit = ones(length, x.dtype)
            sums = (
                stored.reshape(-1, length) @ unit if after == 1 else unit @ stored.reshape(-1, length, after)
            )
            sums = sums.reshape(kept).transpose(back)
            return sums if keepdims else sums.squeeze(axis)
    return plain_sum(x, axis, keepdims=keepdims)


@lru_cache(maxsize=1024)
def arrangement(shape: Ints, strides: Ints, axis: Ints) -> tuple[list[int], list[int], list[int], int, int]:
    """The axes in memory order, the inverse of that, the sums' shape in that order, the number of terms in a
    sum, and their distance. The number is 0 unless the axes lie together, in runs too short for `sum`."""
    order = sorted(range(len(shape)), key=lambda i: -strides[i])
    back = [order.index(i) for i in range(len(shape))]
    first, last = min(back[i] for i in axis), max(back[i] for i in axis) + 1
    length, after = (math.prod(shape[i] for i in part) for part in (order[first:last], order[last:]))
    suits = last - first == len(axis) and length <= 16 * PIECE and (after if after > 1 else length) <= PIECE
    return order, back, [1 if i in axis else shape[i] for i in order], length * suits, after
