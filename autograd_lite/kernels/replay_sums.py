"""The replay loop's reductions, gathers and scatters.

Sums go in short runs, added up in double precision. A maximum may pass over NaN, which makes it quicker.
"""

import math
from typing import Any

import numpy as np

from . import simd
from .compiler import Pointer, inline
from .maths import Vec
from .replay_entries import Matrix, Size
from .simd import Emitter, astype, builtin, iota, lanes, load, pointer, splat, store, total, where

RUN = 32  # terms that one lane adds in its own precision


@builtin(lambda vector: vector.dtype)
def greatest(e: Emitter) -> Any:
    return simd.fold(e, lambda a, b: e.builder.select(e.builder.fcmp_ordered(">", a, b), a, b))


@inline
def combined(adds: bool, a: Any, b: Any) -> Vec:
    return a + b if adds else where(a > b, a, b)


@inline
def fold(adds: bool, x: Pointer, count: int, stride: int, width: int) -> Vec:
    """The sum or the maximum of `count` vectors of `width` lanes, in double precision."""
    nothing = splat(x, 0.0 if adds else -math.inf)
    result, i = astype(nothing, np.float64), 0
    while i < count:
        even = odd = nothing
        stop = min(i + 2 * RUN, count)
        while i + 1 < stop:
            even = combined(adds, even, load(x, i * stride, width))
            odd = combined(adds, odd, load(x, (i + 1) * stride, width))
            i += 2
        if i < stop:
            even, i = combined(adds, even, load(x, i * stride, width)), stop
        result = combined(adds, result, astype(combined(adds, even, odd), np.float64))
    return result


@inline
def reduce_rows(adds: bool, size: Size, out: Matrix, a: Matrix) -> None:
    step = lanes(a[0])
    whole = size[1] // step
    left = size[1] - whole * step
    for i in range(size[0]):
        x = pointer(a[0], i * a[1])
        rest = where(iota(x) < left, load(x, whole * step, left), 0.0 if adds else -math.inf)
        if whole:
            rest = combined(adds, rest, astype(fold(adds, x, whole, step, step), x.dtype))
        out[0][i * out[1]] = total(rest) if adds else greatest(rest)


@inline
def reduce_columns(adds: bool, size: Size, out: Matrix, a: Matrix) -> None:
    for j in range(0, size[1], lanes(a[0])):
        store(out[0], j, fold(adds, pointer(a[0], j), size[0], a[1], size[1] - j), size[1] - j)


@inline
def running_sum(size: Size, out: Matrix, a: Matrix) -> None:
    for i in range(size[0]):
        so_far = -0.0
        for j in range(size[1]):
            so_far += a[0][i * a[1] + j * a[2]]
            out[0][i * out[1] + j * out[2]] = so_far


@inline
def gather(count: int, out: Pointer, x: Pointer, offsets: Pointer) -> None:
    for i in range(count):
        out[i] = x[int(offsets[i])]


@inline
def scatter(adds: bool, count: int, out: Pointer, values: Pointer, offsets: Pointer) -> None:
    for i in range(count):
        at = int(offsets[i])
        out[at] = out[at] + values[i] if adds else values[i]
