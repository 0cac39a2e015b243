"""Arithmetic and copies for arrays of any strides, broadcast ones included."""

import math
import operator
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import shares
from .compiler import Pointer, inline
from .large import Sizes, runs
from .layout import transpose_stack
from .maths import Vec
from .pool import kernel, part
from .simd import any_lane, iota, lanes, load, load_as, pointer, splat, store, where

Array = NDArray[Any]
RANK = 4
NO_MASK = np.zeros((), bool)
FORMULAS: dict[Any, Callable[[Vec, Vec, Vec], Vec]] = {
    operator.add: lambda u, v, _: u + v,
    operator.sub: lambda u, v, _: u - v,
    operator.mul: lambda u, v, _: u * v,
    operator.truediv: lambda u, v, _: u / v,
    operator.eq: lambda u, v, _: where((u == v) | (u != u) & (v != v), splat(u, 1), 0),
    np.where: lambda u, v, mask: where(mask != 0, u, v),
    np.copy: lambda u, v, _: u,
}


@cache
def loop(operation: Any) -> Callable[..., None]:
    formula, warns = inline(FORMULAS[operation]), operation not in (operator.eq, np.where, np.copy)

    @kernel
    def each_run(
        share: int,
        shares: int,
        loops: Pointer,
        a: Pointer,
        b: Pointer,
        mask: Pointer,
        out: Pointer,
        odd: Pointer,
    ) -> None:
        """For each of four axes, `loops` has a length and the three operands' strides. The last are 0 or 1.

        `odd[0]` is set if NumPy might have warned: for a NaN, or an infinity that came from finite operands.
        """
        width, moves_x, moves_y, moves_m = loops[12], loops[13], loops[14], loops[15]
        done, stop = part(loops[0] * loops[4] * loops[8] * width, share, shares, 64)
        start, k = done % width, done // width % loops[8]
        i, j = divmod(done // width // loops[8], loops[4])
        while done < stop:
            x = pointer(a, i * loops[1] + j * loops[5] + k * loops[9])
            y = pointer(b, i * loops[2] + j * loops[6] + k * loops[10])
            m = pointer(mask, i * loops[3] + j * loops[7] + k * loops[11])
            end, row = (
                width if width - start < stop - done else start + stop - done,
                pointer(out, done - start),
            )
            u, v, w = splat(a, x[0]), splat(a, y[0]), splat(a, m[0])
            for at in range(start, end, lanes(a)):
                u, v = load(x, at, end - at) if moves_x else u, load(y, at, end - at) if moves_y else v
                result = formula(u, v, load_as(u, m, at, end - at) if moves_m else w)
                store(row, at, result, end - at)
                if warns and any_lane(~(abs(result) < math.inf)):
                    overflowed = (abs(result) == math.inf) & (abs(u) < math.inf) & (abs(v) < math.inf)
                    if any_lane(((result != result) | overflowed) & (iota(a) < end - at)):
                        odd[0] = 1
            done, start, k = done + end - start, 0, k + 1
            if k == loops[8]:
                j, k = j + 1, 0
                if j == loops[4]:
                    i, j = i + 1, 0

    return each_run


@lru_cache(maxsize=1024)
def loops_over(shape: Sizes, itemsize: int, *strides: Sizes) -> Array | None:
    """The table for `each_run`, if it can walk `a`, and perhaps `b` and a mask, with these strides."""
    unused = [(0,) * len(shape)] * (3 - len(strides))
    axes = np.array([(1, 0, 0, 0)] * RANK + runs(shape, *strides, *unused), np.int64)
    table, rest = np.divmod(axes[-RANK:], [1, itemsize, itemsize, 1])
    return table if len(axes) <= 2 * RANK and not rest.any() and {*table[-1, 1:]} <= {0, 1} else None


@lru_cache(maxsize=1024)
def as_transposes(shape: Sizes, strides: Sizes, itemsize: int) -> Sizes | None:
    """The sizes of a stack of matrices in C order, if these are the strides of their transposes."""
    *stack, (columns, across), (rows, down) = [(1, 0)] * 3 + runs(shape, strides)
    count, step = stack[-1]
    fits = len(stack) <= 4 and (across, down) == (itemsize, columns * itemsize)
    return (count, rows, columns) if fits and (count == 1 or step == rows * down) else None


def copy(x: Array, out: Array) -> Array:
    """Fill `out`, which is in C order and has the shape and dtype of `x`."""
    if (loops := loops_over(x.shape, x.itemsize, x.strides)) is not None:
        loop(np.copy)(shares(x.size), loops, x, x, NO_MASK, out, loops)
    elif sizes := as_transposes(x.shape, x.strides, x.itemsize):
        transpose_stack(shares(x.size), x, out, *sizes)
    else:
        out[...] = x
    return out


@lru_cache(maxsize=1024)
def plan(*layouts: tuple[Sizes, Sizes]) -> Any:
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
    return order, back, lengths, loops_over(lengths, 4, *strides)


def combine(operation: Any, a: Any, b: Any, mask: Array = NO_MASK) -> Array | None:
    """`operation(a, b)` in float32, laid out as the first whole operand is; or None if it is NumPy's job.

    Equality gives 0 or 1, and holds between two NaNs. `np.where` chooses by the mask.
    """
    a, b = as_operand(a), as_operand(b)
    if a is None or b is None:
        return None
    if (found := plan((a.shape, a.strides), (b.shape, b.strides), (mask.shape, mask.strides))) is None:
        return None
    order, back, lengths, loops = found
    out, odd = np.empty(lengths, np.float32), np.zeros(1, np.int64)
    if loops is None and mask is NO_MASK and a.shape == b.shape and a.transpose(order).flags.c_contiguous:
        b, loops = copy(b.transpose(order), out), loops_over((out.size,), 4, (4,), (4,))
    if loops is None or not out.size:
        return None
    loop(operation)(shares(out.size), loops, a, b, mask, out, odd)
    return None if odd[0] else out if back is None else out.transpose(back)


def as_operand(x: Any) -> Array | None:
    if type(x) is np.ndarray:
        return x if x.dtype == np.float32 else None
    fits = type(x) in (float, int, np.float32) and (abs(x) < 1e38 or abs(x) == math.inf)
    return np.array(x, np.float32) if fits else None
