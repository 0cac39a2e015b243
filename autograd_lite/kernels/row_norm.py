"""Layer and RMS norm: each row is normalised by itself, and each column has a weight and a bias.

Sums are in float64, and of differences from a row's first entry, so that one pass finds mean and variance.
A mean is kept as its rounded value and the rest, because it may be far larger than the spread.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import shares
from .compiler import Pointer, subroutine
from .pool import kernel, part
from .simd import astype, iota, lanes, load, load_as, pointer, splat, store, total, where

Array = NDArray[Any]


@subroutine
def inverse_deviation(
    variance: float, eps: float, x: Pointer, mean: float, rows: int, stride: int, width: int
) -> float:
    """1 / sqrt(variance + eps). If the squares overflowed, it sums those of this block again, scaled."""
    if variance < math.inf:
        return 1 / math.sqrt(variance + eps if variance > 0 else eps)
    unit, squares = 2.0**-600, 0.0
    for at in range(rows * width):
        gap = (x[at // width * stride + at % width] - mean) * unit
        squares += gap * gap
    return unit / math.sqrt(squares / (rows * width))


@kernel
def normalize_rows(
    share: int,
    shares: int,
    rows: int,
    width: int,
    x: Pointer,
    weight: Pointer,
    bias: Pointer,
    eps: float,
    centre: bool,
    out: Pointer,
    statistics: Pointer,
) -> None:
    start, stop = part(rows, share, shares)
    for row in range(start, stop):
        here, there = pointer(x, row * width), pointer(out, row * width)
        first = np.float64(here[0]) if centre else 0.0
        sums = squares = astype(splat(x, 0), np.float64)
        for at in range(0, width, lanes(x)):
            gaps = where(iota(x) < width - at, load_as(sums, here, at, width - at) - first, 0)
            sums, squares = sums + gaps, squares + gaps * gaps
        offset = total(sums) / width if centre else 0.0
        variance = total(squares) / width - offset * offset
        scale = inverse_deviation(variance, eps, here, first + offset, 1, 0, width)
        mean = x.dtype.type(first + offset)
        rest = first - mean + offset
        statistics[3 * row], statistics[3 * row + 1], statistics[3 * row + 2] = mean, rest, scale
        for at in range(0, width, lanes(x)):
            left = width - at
            standard = (load(here, at, left) - mean - rest) * scale
            store(there, at, standard * load(weight, at, left) + load(bias, at, left), left)


@kernel
def normalize_vjp_rows(
    share: int,
    shares: int,
    rows: int,
    width: int,
    g: Pointer,
    x: Pointer,
    weight: Pointer,
    statistics: Pointer,
    centre: bool,
    out: Pointer,
    totals: Pointer,
    stride: int,
) -> None:
    """Each share adds to its own `totals`: the weight's gradient, and `stride` further on the bias's."""
    start, stop = part(rows, share, shares)
    of_weight, of_bias = pointer(totals, 2 * share * stride), pointer(totals, (2 * share + 1) * stride)
    for row in range(start, stop):
        here, slopes, there = pointer(x, row * width), pointer(g, row * width), pointer(out, row * width)
        mean, rest, scale = statistics[3 * row], statistics[3 * row + 1], statistics[3 * row + 2]
        sums = dots = astype(splat(x, 0), np.float64)
        for at in range(0, width, lanes(x)):
            left = width - at
            standard = where(iota(x) < left, (load(here, at, left) - mean - rest) * scale, 0)
            u, w = load_as(sums, slopes, at, left), load_as(sums, weight, at, left)
            v = u * astype(standard, np.float64)
            sums, dots = sums + u * w, dots + v * w
            store(of_weight, at, load_as(sums, of_weight, at, lanes(x)) + v)
            store(of_bias, at, load_as(sums, of_bias, at, lanes(x)) + u)
        level, along = total(sums) / width if centre else 0.0, total(dots) / width
        for at in range(0, width, lanes(x)):
            left = width - at
            standard = (load(here, at, left) - mean - rest) * scale
            pull = load(slopes, at, left) * load(weight, at, left)
            store(there, at, (pull - level - standard * along) * scale, left)


def or_constant(given: Array | None, constant: float, count: int, dtype: np.dtype[Any]) -> Array:
    """A weight or a bias in C order. A missing one is filled in, so that one compiled kernel serves."""
    return np.full(count, constant, dtype) if given is None else np.ascontiguousarray(given)


def forward(x: Array, weight: Array | None, bias: Array | None, axes: int, eps: float, centre: bool) -> Any:
    width = math.prod(x.shape[-axes:])
    rows, out = x.size // width, np.empty(x.shape, x.dtype)
    statistics = np.empty((rows, 3), x.dtype)
    weight, bias = or_constant(weight, 1, width, x.dtype), or_constant(bias, 0, width, x.dtype)
    x = np.ascontiguousarray(x)
    normalize_rows(shares(4 * x.size, rows), rows, width, x, weight, bias, eps, centre, out, statistics)
    return out, statistics


def backward(
    g: Array,
    results: Any,
    wanted: Any,
    x: Array,
    weight: Array | None,
    bias: Any,
    axes: int,
    eps: float,
    centre: bool,
) -> Any:
    statistics, out = results[1], np.empty(x.shape, x.dtype)
    rows = len(statistics)
    width, team = x.size // rows, shares(6 * x.size, rows)
    stride = (width + 31) // 16 * 16  # whole vectors, and no cache line that two shares write
    totals, weight = np.zeros((team, 2, stride)), or_constant(weight, 1, width, x.dtype)
    g, x = np.ascontiguousarray(g), np.ascontiguousarray(x)
    normalize_vjp_rows(team, rows, width, g, x, weight, statistics, centre, out, totals, stride)
    sums = np.add.reduce(totals)[:, :width].astype(x.dtype).reshape(2, *x.shape[-axes:])
    return out, sums[0], sums[1]
