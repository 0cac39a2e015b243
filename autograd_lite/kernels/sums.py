"""Sums and extremes along axes, in float64. An array is a stack of matrices, reduced down their columns."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import shares
from .compiler import Pointer, inline
from .large import Sizes
from .maths import Vec
from .pool import kernel, part
from .simd import astype, iota, lanes, largest, load_as, maximum, pointer, splat, store, total, where

Array = NDArray[Any]
# The smallest entry is found as the largest of the negatives.
SIGNS: dict[np.ufunc, float] = {np.add: 0.0, np.maximum: 1.0, np.minimum: -1.0}
BLOCK = 16  # rows whose results stay in registers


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
            running = -0.0
            for row in range(rows):
                running += x[top + row * step]
                out[top + row * step] = running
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


@inline
def merge(found: Vec, terms: Vec, sign: float) -> Vec:
    return maximum(terms * sign, found) if sign else found + terms


@kernel
def reduce_down(
    share: int,
    shares: int,
    count: int,
    pieces: int,
    rows: int,
    columns: int,
    x: Pointer,
    sign: float,
    out: Pointer,
) -> None:
    """Each piece of each matrix gets a row of `out`."""
    first, stop = part(count * pieces, share, shares)
    nothing = astype(splat(x, -math.inf if sign else 0.0), np.float64)
    for task in range(first, stop):
        low, high = part(rows, task % pieces, pieces)
        matrix, results = pointer(x, task // pieces * rows * columns), pointer(out, task * columns)
        if columns == 1:
            found = nothing
            for at in range(low, high, lanes(x)):
                merged = merge(found, load_as(found, matrix, at, high - at), sign)
                found = merged if high - at >= lanes(x) else where(iota(x) < high - at, merged, found)
            results[0] = sign * largest(found) if sign else total(found)
            continue
        for block in range(low, high, BLOCK):
            end, scale = block + BLOCK if block + BLOCK < high else high, sign if sign else 1.0
            for column in range(0, columns, lanes(x)):
                left = columns - column
                found = nothing if block == low else load_as(nothing, results, column, left) * scale
                for row in range(block, end):
                    found = merge(found, load_as(found, matrix, row * columns + column, left), sign)
                store(results, column, found * scale, left)


@lru_cache(maxsize=1024)
def arrangement(shape: Sizes, strides: Sizes, itemsize: int, axis: Sizes | None) -> Any:
    """How a dense array is a stack of matrices whose rows are the innermost of the axes to reduce.

    It gives the stack's sizes; each axis's place in memory; the lengths in that order once those rows are
    reduced; and which of them are still to be reduced.
    """
    order = sorted(range(len(shape)), key=lambda i: -strides[i])
    lengths = [shape[i] for i in order]
    if any(
        shape[i] > 1 and strides[i] != itemsize * math.prod(lengths[at + 1 :]) for at, i in enumerate(order)
    ):
        return None
    chosen = [axis is None or i in axis for i in order]
    end = max((at + 1 for at, n in enumerate(lengths) if chosen[at] and n > 1), default=0)
    start = max((at + 1 for at in range(end) if not chosen[at] and lengths[at] > 1), default=0)
    sizes = math.prod(lengths[:start]), math.prod(lengths[start:end]), math.prod(lengths[end:])
    left = (*lengths[:start], *[1] * (end - start), *lengths[end:])
    return sizes, tuple(np.argsort(order).tolist()), left, tuple(at for at in range(start) if chosen[at])


def reduce(ufunc: np.ufunc, x: Array, axis: Sizes | None, keepdims: bool) -> Any:
    if (plan := arrangement(x.shape, x.strides, x.itemsize, axis)) is None:
        return None
    (count, rows, columns), back, left, others = plan
    team = shares(x.size)
    pieces = 1 if count % team == 0 or count > 8 * team or rows < team else team
    out = np.empty((count, pieces, columns))
    reduce_down(team, count, pieces, rows, columns, x, SIGNS[ufunc], out)
    out = (out if pieces == 1 else ufunc.reduce(out, 1)).reshape(left)
    out = (ufunc.reduce(out, others, keepdims=True) if others else out).transpose(back).astype(x.dtype)
    return out if keepdims else out.squeeze(axis)[()]
