"""Softmax, its logarithm and cross-entropy, along rows. A row that is all -inf holds no probability."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import shares
from .compiler import Pointer, inline, subroutine
from .maths import Vec, exp
from .pool import kernel, part
from .simd import astype, iota, lanes, largest, load, maximum, pointer, splat, store, total, where

Array = NDArray[Any]


@inline
def below(x: Vec, peak: float) -> Vec:
    """`x - peak`, where -inf stays -inf and +inf is 0."""
    return where(x == peak, -math.inf if peak == -math.inf else 0.0, x - peak)


@subroutine
def exponentials(x: Pointer, width: int, out: Pointer, stored: bool) -> tuple[float, float]:
    """A row's peak, and the sum of exp(x - peak), which is at least 1. The terms may be stored in `out`."""
    peaks = splat(x, -math.inf)
    for at in range(0, width, lanes(x)):
        peaks = maximum(where(iota(x) < width - at, load(x, at, width - at), -math.inf), peaks)
    peak, sums = largest(peaks), astype(splat(x, 0), np.float64)
    for at in range(0, width, lanes(x)):
        terms = where(iota(x) < width - at, exp(below(load(x, at, width - at), peak)), 0)
        sums += astype(terms, np.float64)
        if stored:
            store(out, at, terms, width - at)
    return peak, 1.0 if peak == -math.inf else total(sums)


@kernel
def softmax_rows(share: int, shares: int, rows: int, width: int, x: Pointer, out: Pointer, log: bool) -> None:
    start, stop = part(rows, share, shares)
    for row in range(start * width, stop * width, width):
        peak, mass = exponentials(pointer(x, row), width, pointer(out, row), not log)
        term, end = math.log(mass) if log else 1 / mass, row + width
        for at in range(row, end, lanes(x)):
            v = below(load(x, at, end - at), peak) - term if log else load(out, at, end - at) * term
            store(out, at, v, end - at)


@kernel
def softmax_vjp_rows(
    share: int, shares: int, rows: int, width: int, g: Pointer, y: Pointer, out: Pointer, log: bool
) -> None:
    start, stop = part(rows, share, shares)
    for row in range(start * width, stop * width, width):
        sums, end = astype(splat(y, 0), np.float64), row + width
        for at in range(row, end, lanes(y)):
            u = load(g, at, end - at)
            sums += astype(u if log else u * load(y, at, end - at), np.float64)
        along, live = total(sums), row
        while log and live < end and y[live] == -math.inf:
            live += 1
        for at in range(row, end, lanes(y)):
            u, v = load(g, at, end - at), load(y, at, end - at)
            u = u - exp(v) * along if log else v * (u - along)
            store(out, at, u if live < end else splat(y, 0), end - at)


def as_rows(x: Array, axis: int) -> Array:
    """`x` in C order, with `axis` moved to the end."""
    return np.ascontiguousarray(x if axis == x.ndim - 1 else np.moveaxis(x, axis, -1))


def along(rows_kernel: Any, axis: int, log: bool, *arrays: Array) -> Array:
    rows = [as_rows(x, axis) for x in arrays]
    out = np.empty_like(rows[0])
    count = out.size // out.shape[-1]
    rows_kernel(shares(4 * out.size, count), count, out.shape[-1], *rows, out, log)
    return out if axis == out.ndim - 1 else np.moveaxis(out, -1, axis)


def softmax(x: Array, axis: int, log: bool) -> Array:
    return along(softmax_rows, axis, log, x)


def softmax_vjp(g: Array, out: Array, axis: int, log: bool) -> Array:
    return along(softmax_vjp_rows, axis, log, g, out)


@kernel
def label_rows(
    share: int, shares: int, rows: int, width: int, x: Pointer, labels: Pointer, ignored: int, found: Pointer
) -> None:
    """`found` gets the rows' losses, then their peaks, then their masses."""
    start, stop = part(rows, share, shares)
    for row in range(start, stop):
        found[row], scores = 0, pointer(x, row * width)
        if labels[row] != ignored:
            peak, mass = exponentials(scores, width, scores, False)
            found[row] = math.log(mass) - largest(below(splat(x, scores[labels[row]]), peak))
            found[rows + row], found[2 * rows + row] = peak, mass


@kernel
def label_vjp_rows(
    share: int,
    shares: int,
    rows: int,
    width: int,
    x: Pointer,
    labels: Pointer,
    ignored: int,
    found: Pointer,
    g: Pointer,
    out: Pointer,
) -> None:
    start, stop = part(rows, share, shares)
    for row in range(start, stop):
        peak, inverse = found[rows + row], 1 / found[2 * rows + row]
        counts, first, end = labels[row] != ignored and peak != -math.inf, row * width, (row + 1) * width
        for at in range(first, end, lanes(x)):
            p = exp(below(load(x, at, end - at), peak)) * inverse
            p = where(iota(x) == first + labels[row] - at, p - 1, p)
            store(out, at, p * g[row] if counts else splat(x, 0), end - at)


def cross_entropy(x: Array, labels: Array, ignored: int) -> Array:
    """Each row's loss, peak and mass, in float64. Every label must be a column of `x`, or be `ignored`."""
    found = np.zeros((3, len(x)))
    x, labels = np.ascontiguousarray(x), np.ascontiguousarray(labels)
    label_rows(shares(4 * x.size, len(x)), *x.shape, x, labels, ignored, found)
    return found


def cross_entropy_vjp(g: Array, found: Array, x: Array, labels: Array, ignored: int) -> Array:
    """`g` has one entry for each row, or one for all."""
    out, factors = np.empty(x.shape, x.dtype), np.empty(len(x), x.dtype)
    factors[...] = g
    x, labels = np.ascontiguousarray(x), np.ascontiguousarray(labels)
    label_vjp_rows(shares(4 * x.size, len(x)), *x.shape, x, labels, ignored, found, factors, out)
    return out
