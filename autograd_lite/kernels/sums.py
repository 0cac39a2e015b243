"""Sums along an axis, in float64. An array is seen as a stack of matrices, and summed down their columns."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import shares
from .compiler import Pointer
from .pool import kernel, part
from .simd import astype, lanes, load_as, splat, store

Array = NDArray[Any]


@kernel
def run_down(
    share: int, shares: int, count: int, rows: int, columns: int, x: Pointer, out: Pointer, upwards: bool
) -> None:
    strips = (columns + lanes(x) - 1) // lanes(x)
    first, stop = part(count * strips, share, shares)
    step = -columns if upwards else columns
    for task in range(first, stop):
        column = task % strips * lanes(x)
        top = (task // strips * rows + upwards * (rows - 1)) * columns + column
        if columns == 1:
            total = -0.0
            for row in range(rows):
                total += x[top + row * step]
                out[top + row * step] = total
        else:
            totals = astype(splat(x, -0.0), np.float64)
            for row in range(rows):
                totals += load_as(totals, x, top + row * step, columns - column)
                store(out, top + row * step, totals, columns - column)


def running(x: Array, axis: int) -> Array:
    """`np.cumsum`. A flipped array, as its vjp gives, is summed from the end in place of being copied."""
    upwards = x.strides[axis] < 0
    x = np.ascontiguousarray(np.flip(x, axis) if upwards else x)
    out, sizes = np.empty_like(x), (math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))
    run_down(shares(x.size), *sizes, x, out, upwards)
    return np.flip(out, axis) if upwards else out
