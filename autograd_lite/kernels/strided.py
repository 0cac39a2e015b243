"""Arithmetic and copies for arrays of any strides, broadcast ones included."""

import math
import operator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import shares
from .compiler import Pointer, inline
from .large import Sizes, runs
from .layout import transpose_stack
from .maths import Vec
from .pool import kernel, part
from .simd import any_lane, iota, lanes, load, pointer, splat, store, where

Array = NDArray[Any]
COPY, ADD, SUBTRACT, MULTIPLY, DIVIDE, MATCH = range(6)
CODES = {
    operator.add: ADD,
    operator.sub: SUBTRACT,
    operator.mul: MULTIPLY,
    operator.truediv: DIVIDE,
    operator.eq: MATCH,
}
RANK = 4


@inline
def combined(code: int, u: Vec, v: Vec) -> Vec:
    if code == MATCH:
        return where((u == v) | (u != u) & (v != v), splat(u, 1), 0)
    return u + v if code == ADD else u * v if code == MULTIPLY else u - v if code == SUBTRACT else u / v


@kernel
def each_run(
    share: int, shares: int, code: int, loops: Pointer, a: Pointer, b: Pointer, out: Pointer, odd: Pointer
) -> None:
    """`loops` has a length and the strides of `a` and `b` for each of four axes. The last strides are 0 or 1.

    `odd[0]` is set if NumPy would have warned: for a NaN, or an infinity that came from finite operands.
    """
    width = loops[9]
    done, stop = part(loops[0] * loops[3] * loops[6] * width, share, shares, 64)
    start, k = done % width, done // width % loops[6]
    i, j = divmod(done // width // loops[6], loops[3])
    while done < stop:
        x = pointer(a, i * loops[1] + j * loops[4] + k * loops[7])
        y = pointer(b, i * loops[2] + j * loops[5] + k * loops[8])
        end, row = width if width - start < stop - done else start + stop - done, pointer(out, done - start)
        u, v, moves_x, moves_y = splat(a, x[0]), splat(a, y[0]), loops[10], loops[11]
        for at in range(start, end, lanes(a)):
            u, v = load(x, at, end - at) if moves_x else u, load(y, at, end - at) if moves_y else v
            result = u if code == COPY else combined(code, u, v)
            if code != COPY and any_lane(~(abs(result) < math.inf)):
                overflowed = (abs(result) == math.inf) & (abs(u) < math.inf) & (abs(v) < math.inf)
                if any_lane(((result != result) | overflowed) & (iota(a) < end - at)):
                    odd[0] = 1
            store(row, at, result, end - at)
        done, start, k = done + end - start, 0, k + 1
        if k == loops[6]:
            j, k = j + 1, 0
            if j == loops[3]:
                i, j = i + 1, 0


@lru_cache(maxsize=1024)
def loops_over(shape: Sizes, itemsize: int, *strides: Sizes) -> Array | None:
    """The table for `each_run`, if it can walk two arrays with these strides."""
    axes = np.array([(1, 0, 0)] * RANK + runs(shape, *strides), np.int64)
    if len(axes) > 2 * RANK or (axes[:, 1:] % itemsize).any() or not {*axes[-1, 1:]} <= {0, itemsize}:
        return None
    return axes[-RANK:] // [1, itemsize, itemsize]


@lru_cache(maxsize=1024)
def as_transposes(shape: Sizes, strides: Sizes, itemsize: int) -> Sizes | None:
    """The sizes of a stack of matrices in C order, if these are the strides of their transposes."""
    *stack, (columns, across), (rows, down) = [(1, 0)] * 2 + runs(shape, strides)
    count, step = stack[-1] if stack else (1, 0)
    fits = len(stack) < 4 and (across, down) == (itemsize, columns * itemsize)
    return (count, rows, columns) if fits and (count == 1 or step == rows * down) else None


def copy(x: Array, out: Array) -> Array:
    """Fill `out`, which is in C order and has the shape and dtype of `x`."""
    if (loops := loops_over(x.shape, x.itemsize, x.strides, (0,) * x.ndim)) is not None:
        each_run(shares(x.size), COPY, loops, x, x, out, loops)
    elif sizes := as_transposes(x.shape, x.strides, x.itemsize):
        transpose_stack(shares(x.size), x, out, *sizes)
    else:
        out[...] = x
    return out


@lru_cache(maxsize=1024)
def plan(itemsize: int, *layouts: tuple[Sizes, Sizes]) -> Any:
    """The result's axes in memory order, the inverse of that, its lengths so ordered, and the loops."""
    try:
        shape = np.broadcast_shapes(*[own for own, _ in layouts])
    except ValueError:  # which NumPy's own operation will explain
        return None
    whole = [steps for own, steps in layouts if own == shape and 0 not in steps]
    order = sorted(range(len(shape)), key=lambda i: -abs(whole[0][i]) if whole else i)
    padded = [
        [0] * (len(shape) - len(own)) + [s * (n > 1) for n, s in zip(own, steps)] for own, steps in layouts
    ]
    lengths, *strides = (tuple(sizes[i] for i in order) for sizes in (shape, *padded))
    back = None if order == sorted(order) else np.argsort(order).tolist()
    return order, back, lengths, loops_over(lengths, itemsize, *strides)


def combine(operation: Any, a: Any, b: Any) -> Array | None:
    """`operation(a, b)` in float32, laid out as the first whole operand is; or None if it is NumPy's job.

    Equality gives 0 or 1, and holds between two NaNs.
    """
    a, b = as_operand(a), as_operand(b)
    if a is None or b is None or (found := plan(4, (a.shape, a.strides), (b.shape, b.strides))) is None:
        return None
    order, back, lengths, loops = found
    out, odd = np.empty(lengths, np.float32), np.zeros(1, np.int64)
    if loops is None and a.shape == b.shape and a.transpose(order).flags.c_contiguous:
        b, loops = copy(b.transpose(order), out), loops_over((out.size,), 4, (4,), (4,))
    if loops is None or not out.size:
        return None
    each_run(shares(out.size), CODES[operation], loops, a, b, out, odd)
    return None if odd[0] else out if back is None else out.transpose(back)


def as_operand(x: Any) -> Array | None:
    if type(x) is np.ndarray:
        return x if x.dtype == np.float32 else None
    return np.array(x, np.float32) if type(x) in (float, int, np.float32) and abs(x) < 1e38 else None
