"""Resizing, with channels last: along each axis, a product with a sparse matrix or with its transpose."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from . import shares
from .compiler import Pointer
from .layout import Array, channels_last, to_first
from .pool import kernel, part
from .simd import lanes, load, splat, store
from .taps import Sampling, taps


@kernel
def sparse_product(
    share: int,
    shares: int,
    ends: Pointer,
    columns: Pointer,
    weights: Pointer,
    x: Pointer,
    out: Pointer,
    outer: int,
    length: int,
    rows: int,
    inner: int,
) -> None:
    """out[i, row] = the sum of weights[k] * x[i, columns[k]], for k from ends[row] up to ends[row + 1]."""
    first, stop = part(outer * rows, share, shares)
    i, row = first // rows, first % rows
    for line in range(first, stop):
        for at in range(0, inner, lanes(x)):
            total = splat(x, 0)
            for k in range(ends[row], ends[row + 1]):
                total = total + load(x, (i * length + columns[k]) * inner + at, inner - at) * weights[k]
            store(out, line * inner + at, total, inner - at)
        i, row = (i, row + 1) if row + 1 < rows else (i + 1, 0)


@lru_cache(maxsize=256)
def matrix(sampling: Sampling, transposed: bool, dtype: np.dtype[Any]) -> tuple[Array, Array, Array]:
    """The taps as compressed sparse rows."""
    old, weights = taps(sampling)
    new = np.indices(old.shape)[1]
    rows, columns, count = (old, new, sampling.length) if transposed else (new, old, sampling.new_length)
    order = np.argsort(rows, axis=None, kind="stable")
    ends = np.searchsorted(rows.take(order), np.arange(count + 1))
    return ends, columns.take(order), weights.take(order).astype(dtype)


def resize(x: Array, axes: tuple[Sampling, ...], transposed: bool = False) -> Array:
    x = channels_last(x)
    # The last axis has the shortest runs, so it goes where an enlarged image is smallest.
    for axis, sampling in list(enumerate(axes, 1))[:: 1 if transposed else -1]:
        table = matrix(sampling, transposed, x.dtype)
        outer, rows, inner = x.shape[:axis], len(table[0]) - 1, x.shape[axis + 1 :]
        out = np.empty((*outer, rows, *inner), x.dtype)
        sizes = (math.prod(outer), x.shape[axis], rows, math.prod(inner))
        sparse_product(shares(max(x.size, out.size)), *table, x, out, *sizes)
        x = out
    return to_first(x)
