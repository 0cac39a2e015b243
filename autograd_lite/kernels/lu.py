"""LU factors with partial pivoting, in float64. NumPy keeps none, and a solve's vjp needs them again.

The work is done on the transpose, so that each column of the matrix is a row in memory. L is stored with its
sign flipped, so that every update is a sum of products.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import shares
from .compiler import Pointer, subroutine
from .pool import kernel, part
from .product import multiply
from .simd import lanes, largest, load, maximum, pointer, splat, store, total
from .tiles import routine

Array = NDArray[Any]
PANEL, STRIP = 64, 8  # rows that are eliminated together: from the rest of the matrix, and within a panel


@subroutine
def add_multiple(row: Pointer, factor: float, other: Pointer, start: int, stop: int) -> None:
    for at in range(start, stop, lanes(row)):
        store(row, at, load(row, at, stop - at) + factor * load(other, at, stop - at), stop - at)


@subroutine
def eliminate(tiles: int, m: Pointer, n: int, first: int, last: int, end: int, low: int, high: int) -> None:
    """Take the finished rows from `first` to `last` out of those from `low` to `high`, up to column `end`."""
    for pivot in range(first, last - 1):
        for row in range(low * n, high * n, n):
            for column in range(pivot + 1, last):
                m[row + column] += m[row + pivot] * m[pivot * n + column]
    update(tiles, m, n, first, last, end, low, high)


@subroutine
def update(tiles: int, m: Pointer, n: int, first: int, last: int, end: int, low: int, high: int) -> None:
    if low < high and last < end:
        out, a, b = pointer(m, low * n + last), pointer(m, low * n + first), pointer(m, first * n + last)
        multiply(tiles, out, n, a, n, 1, b, n, high - low, end - last, last - first, True)


@subroutine
def factor_panel(tiles: int, m: Pointer, n: int, size: int, first: int, last: int, swaps: Pointer) -> None:
    for strip in range(first, last, STRIP):
        stop = min(strip + STRIP, last)
        for k in range(strip, stop):
            row, peaks = pointer(m, k * n), splat(m, 0)
            for at in range(k, size, lanes(m)):
                peaks = maximum(abs(load(row, at, size - at)), peaks)
            peak, best = largest(peaks), k
            while abs(row[best]) < peak:
                best += 1
            swaps[k] = best
            for other in range(first * n, last * n, n):
                m[other + k], m[other + best] = m[other + best], m[other + k]
            scale = -1 / row[k]
            for at in range(k + 1, size, lanes(m)):
                store(row, at, load(row, at, size - at) * scale, size - at)
            for other in range((k + 1) * n, stop * n, n):
                add_multiple(pointer(m, other), m[other + k], row, k + 1, size)
        eliminate(tiles, m, n, strip, stop, size, stop, last)


@kernel
def advance(
    share: int, shares: int, tiles: int, m: Pointer, n: int, size: int, first: int, last: int, swaps: Pointer
) -> None:
    """Take a finished panel out of the later rows. The first share goes on to factor the next panel."""
    following = min(last + PANEL, size)
    low, high = part(
        size - last + PANEL // 2, share, shares
    )  # that factoring costs about half a panel of rows
    low, high = (
        max(last + low - PANEL // 2, following) if share else last,
        max(last + high - PANEL // 2, following),
    )
    for row in range(low * n, high * n, n):
        for k in range(first, last):
            m[row + k], m[row + swaps[k]] = m[row + swaps[k]], m[row + k]
    for strip in range(first, last, STRIP):
        eliminate(tiles, m, n, strip, strip + STRIP, last, low, high)
    if first < last:
        update(tiles, m, n, first, last, size, low, high)
    if not share:
        factor_panel(tiles, m, n, size, last, following, swaps)


@subroutine
def dot(a: Pointer, b: Pointer, start: int, stop: int) -> float:
    sums = splat(a, 0)
    for at in range(start, stop, lanes(a)):
        sums += load(a, at, stop - at) * load(b, at, stop - at)
    return total(sums)  # type: ignore[no-any-return]


@kernel
def substitute(
    share: int,
    shares: int,
    m: Pointer,
    n: int,
    size: int,
    swaps: Pointer,
    count: int,
    sides: Pointer,
    transposed: bool,
) -> None:
    """Solve in place for each row of `sides`. A panel's rows hold none of the later panels' swaps."""
    start, stop = part(count, share, shares)
    for side in range(start, stop):
        x = pointer(sides, side * size)
        if transposed:
            for k in range(size):
                x[k] = (x[k] - dot(x, pointer(m, k * n), 0, k)) / m[k * n + k]
            for k in range(size - 1, -1, -1):
                x[k] += dot(x, pointer(m, k * n), k + 1, size)
                for j in range(min(k + PANEL, size) - 1 if k % PANEL == 0 else -1, k - 1, -1):
                    x[j], x[swaps[j]] = x[swaps[j]], x[j]
        else:
            for k in range(size):
                for j in range(k, min(k + PANEL, size) if k % PANEL == 0 else 0):
                    x[j], x[swaps[j]] = x[swaps[j]], x[j]
                add_multiple(x, x[k], pointer(m, k * n), k + 1, size)
            for k in range(size - 1, -1, -1):
                x[k] /= m[k * n + k]
                add_multiple(x, -x[k], pointer(m, k * n), 0, k)


@kernel
def spread_out(share: int, shares: int, a: Pointer, size: int, m: Pointer, n: int) -> None:
    """Transpose `a` into `m`, whose dtype may be wider."""
    low, high = part(size, share, shares, 8)
    for block in range(low, high, 8):
        for column in range(size):
            for row in range(block, min(block + 8, high)):
                m[row * n + column] = a[column * size + row]


def factor(a: Array) -> tuple[Array, Array]:
    size = len(a)
    n = size + (8 - size) % 16  # rows an odd number of cache lines apart do not evict each other
    m, swaps, tiles = np.empty((size, n)), np.empty(size, np.int64), routine(np.dtype(np.float64))
    spread_out(shares(a.size), np.ascontiguousarray(a), size, m, n)
    for last in range(0, size, PANEL):
        team = shares((size - last) ** 2) if last else 1
        advance(team, tiles, m, n, size, max(last - PANEL, 0), last, swaps)
    return m, swaps


def solve(a: Array, m: Array, swaps: Array, b: Array, transposed: bool) -> Array:
    pivots = abs(m.diagonal())
    if not pivots.min() > 1e-12 * pivots.max():  # NumPy has the last word on what is singular
        return np.linalg.solve(a.T if transposed else a, b)
    sides = np.array(b.T, np.float64, order="C")
    substitute(shares(m.size, len(sides)), m, m.shape[1], len(m), swaps, len(sides), sides, transposed)
    return sides.T.astype(b.dtype)
