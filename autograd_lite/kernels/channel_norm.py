"""Batch, instance and group norm, with channels last.

The input is a stack of samples, each a matrix with a column for each channel; to batch norm the whole batch
is one sample. Each direction takes three steps: sum the columns, turn the sums into a table of coefficients
for each sample and channel, and sweep the input with that table.

So that vectors are full whatever the number of channels, they run on from one row into the next. After a
`period` they meet the same channels again, and a loop that strides by it keeps its coefficients in registers.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import shares
from .compiler import Pointer, subroutine
from .layout import channels_last, to_first
from .pool import kernel, part
from .row_norm import inverse_deviation, or_constant
from .simd import (
    astype,
    iota,
    lanes,
    load,
    load_as,
    pointer,
    prefetch,
    splat,
    sqrt,
    store,
    where,
)

Array = NDArray[Any]
BLOCK = 4096  # entries that stay in the nearest cache while the loops stride over them
SPARE = 16  # entries after a row of coefficients or sums: the most lanes
# A table's rows. A sweep gives (x - MEAN) * SCALE * GAIN + SHIFT + g * PULL. The exact mean is MEAN + REST.
MEAN, SCALE, GAIN, SHIFT, PULL, REST = range(6)


@subroutine
def periods(width: int, count: int) -> tuple[int, int]:
    """The period of vectors with `count` lanes, and the entries in a block of whole periods."""
    period = width
    while period % count:
        period *= 2
    return period, period * (8 + BLOCK // period)


@subroutine
def repeat(row: Pointer, width: int, out: Pointer) -> None:
    """Copy a row and start it again, so that a whole vector can be loaded at any channel."""
    for at in range(width):
        out[at] = row[at]
    for at in range(SPARE):
        out[width + at] = out[at]


@kernel
def sum_columns(
    share: int,
    shares: int,
    samples: int,
    pieces: int,
    rows: int,
    width: int,
    g: Pointer,
    x: Pointer,
    table: Pointer,
    first_pass: bool,
    sums: Pointer,
    scratch: Pointer,
) -> None:
    """For each piece of each sample, add up g and g * (x - MEAN) in float64.

    On the first pass the sample's first row stands in for the mean, and x less that row for g.
    """
    (period, block), span = periods(width, lanes(x)), width + SPARE
    centres, partial = pointer(scratch, 4 * share * span), pointer(scratch, (4 * share + 1) * span)
    first, last = part(samples * pieces, share, shares)
    for task in range(first, last):
        sample, (low, high) = task // pieces, part(rows, task % pieces, pieces)
        repeat(
            pointer(x, sample * rows * width) if first_pass else pointer(table, sample * 6 * width),
            width,
            centres,
        )
        for at in range(2 * span):
            partial[at] = 0
        stop = (sample * rows + high) * width
        for start in range((sample * rows + low) * width, stop, block):
            end = start + block if start + block < stop else stop
            for column in range(0, period if start + period < end else end - start, lanes(x)):
                ones = twos = astype(splat(x, 0), np.float64)
                channel = column % width
                centre = load_as(ones, centres, channel, lanes(x))
                for at in range(start + column, end, period):
                    prefetch(x, at + block)  # the CPU does not foresee loops that stride
                    prefetch(g, at + block)
                    gap = load_as(ones, x, at, end - at) - centre
                    if end - at < lanes(x):
                        gap = where(iota(x) < end - at, gap, 0)
                    u = gap if first_pass else load_as(ones, g, at, end - at)
                    ones, twos = ones + u, twos + u * gap
                store(partial, channel, load_as(ones, partial, channel, lanes(x)) + ones)
                store(partial, span + channel, load_as(ones, partial, span + channel, lanes(x)) + twos)
        for row in range(2):
            found = pointer(partial, row * span)
            for at in range(SPARE - 1, -1, -1):
                found[at] += found[width + at]
            for at in range(width):
                sums[(2 * task + row) * width + at] = found[at]


@kernel
def sweep(
    share: int,
    shares: int,
    samples: int,
    rows: int,
    width: int,
    g: Pointer,
    x: Pointer,
    table: Pointer,
    pulled: bool,
    out: Pointer,
    scratch: Pointer,
) -> None:
    (period, block), span = periods(width, lanes(x)), width + SPARE
    own, (low, high) = pointer(scratch, 6 * share * span), part(samples * rows, share, shares)
    while low < high:
        sample = low // rows
        last = high if high < (sample + 1) * rows else (sample + 1) * rows
        for row in range(PULL + pulled):
            repeat(pointer(table, (sample * 6 + row) * width), width, pointer(own, row * span))
        for start in range(low * width, last * width, block):
            end = start + block if start + block < last * width else last * width
            for column in range(0, period if start + period < end else end - start, lanes(x)):
                t = pointer(own, column % width)
                mean, scale, pull = load(t, MEAN * span), load(t, SCALE * span), load(t, PULL * span)
                gain, shift = load(t, GAIN * span), load(t, SHIFT * span)
                for at in range(start + column, end, period):
                    prefetch(x, at + block)
                    prefetch(g if pulled else out, at + block)
                    v = (load(x, at, end - at) - mean) * scale * gain + shift
                    store(out, at, v + load(g, at, end - at) * pull if pulled else v, end - at)
        low = last


@kernel
def tabulate(
    share: int,
    shares: int,
    samples: int,
    rows: int,
    width: int,
    size: int,
    x: Pointer,
    sums: Pointer,
    weight: Pointer,
    bias: Pointer,
    eps: float,
    table: Pointer,
    means: Pointer,
    variances: Pointer,
) -> None:
    """The forward table, and the statistics of each group of `size` channels."""
    groups = width // size
    start, stop = part(samples * groups, share, shares)
    for group in range(start, stop):
        sample, channel = group // groups, group % groups * size
        firsts, s = pointer(x, sample * rows * width + channel), pointer(sums, sample * 2 * width + channel)
        origin, ones, twos = np.float64(firsts[0]), 0.0, 0.0
        for c in range(size):  # move each channel's sums from its own origin to the group's
            step = firsts[c] - origin
            ones, twos = ones + s[c] + rows * step, twos + s[width + c] + step * (2 * s[c] + rows * step)
        offset = ones / (rows * size)
        variance = twos / (rows * size) - offset * offset
        scale = inverse_deviation(variance, eps, firsts, origin + offset, rows, width, size)
        means[group], variances[group] = origin + offset, 0 if variance < 0 else variance
        rest = origin - means[group] + offset
        for c in range(channel, channel + size):
            t = pointer(table, sample * 6 * width + c)
            t[MEAN * width], t[REST * width], t[SCALE * width] = means[group], rest, scale
            t[GAIN * width], t[SHIFT * width] = weight[c], bias[c] - rest * scale * weight[c]


@kernel
def tabulate_vjp(
    share: int, shares: int, samples: int, rows: int, width: int, size: int, sums: Pointer, table: Pointer
) -> None:
    """Turn the forward table into the backward one, and the sums into the gradients of bias and weight."""
    groups = width // size
    start, stop = part(samples * groups, share, shares)
    for group in range(start, stop):
        sample, channel = group // groups, group % groups * size
        s, t = pointer(sums, sample * 2 * width + channel), pointer(table, sample * 6 * width + channel)
        rest, scale, level, along = t[REST * width], np.float64(t[SCALE * width]), 0.0, 0.0
        for c in range(size):
            s[width + c] = (s[width + c] - rest * s[c]) * scale
            level, along = level + s[c] * t[GAIN * width + c], along + s[width + c] * t[GAIN * width + c]
        factor = -scale / (rows * size)
        for c in range(size):
            t[PULL * width + c] = scale * t[GAIN * width + c]
            t[GAIN * width + c], t[SHIFT * width + c] = (
                factor * along,
                factor * (level - rest * scale * along),
            )


def column_sums(g: Array, x: Array, table: Array, first_pass: bool) -> Array:
    samples, _, width = table.shape
    team = shares(3 * x.size)
    pieces = 1 if samples % team == 0 or samples > 8 * team else team
    sums, scratch = np.empty((samples, pieces, 2, width)), np.empty((team, 4, width + SPARE))
    sum_columns(
        team, samples, pieces, x.size // (samples * width), width, g, x, table, first_pass, sums, scratch
    )
    return sums[:, 0] if pieces == 1 else np.add.reduce(sums, 1)


def swept(x: Array, table: Array, g: Array | None = None) -> Array:
    (samples, _, width), out = table.shape, np.empty(x.shape, x.dtype)
    rows = x.size // (samples * width)
    scratch = np.empty((team := shares(3 * x.size), 6, width + SPARE), x.dtype)
    sweep(team, samples, rows, width, x if g is None else g, x, table, g is not None, out, scratch)
    return to_first(out)


def forward(x: Array, weight: Array | None, bias: Array | None, groups: int | None, eps: float) -> Any:
    x, width, dtype = channels_last(x), x.shape[1], x.dtype
    samples, shape = (1, (width,)) if groups is None else (len(x), (len(x), groups))
    table, means, variances = (
        np.empty((samples, 6, width), dtype),
        np.empty(shape, dtype),
        np.empty(shape, dtype),
    )
    sizes = samples, x.size // (samples * width), width, width // shape[-1]
    weight, bias = or_constant(weight, 1, width, dtype), or_constant(bias, 0, width, dtype)
    sums = column_sums(x, x, table, True)
    tabulate(shares(8 * table.size), *sizes, x, sums, weight, bias, eps, table, means, variances)
    return swept(x, table), means, variances, table


def backward(g: Array, results: Any, wanted: Any, x: Array, *_: Any, groups: int | None, eps: float) -> Any:
    g, x, table = channels_last(g), channels_last(x), results[3].copy()
    samples, _, width = table.shape
    sums, size = column_sums(g, x, table, False), width // (groups or width)
    tabulate_vjp(shares(8 * table.size), samples, x.size // (samples * width), width, size, sums, table)
    of_bias, of_weight = np.add.reduce(sums).astype(x.dtype)
    return swept(x, table, g) if wanted[0] else None, of_weight, of_bias


@kernel
def tabulate_given(
    share: int,
    shares: int,
    width: int,
    mean: Pointer,
    variance: Pointer,
    weight: Pointer,
    bias: Pointer,
    eps: float,
    table: Pointer,
) -> None:
    for c in range(0, width, lanes(mean)):
        left = width - c
        store(table, MEAN * width + c, load(mean, c, left), left)
        store(table, SCALE * width + c, 1 / sqrt(load(variance, c, left) + eps), left)
        store(table, GAIN * width + c, load(weight, c, left), left)
        store(table, SHIFT * width + c, load(bias, c, left), left)


def rescale(
    x: Array, mean: Array, variance: Array, weight: Array | None, bias: Array | None, eps: float
) -> Any:
    """Normalise by given statistics."""
    width, dtype = x.shape[1], x.dtype
    table, statistics = np.empty((1, 6, width), dtype), map(np.ascontiguousarray, (mean, variance))
    weight, bias = or_constant(weight, 1, width, dtype), or_constant(bias, 0, width, dtype)
    tabulate_given(1, width, *statistics, weight, bias, eps, table)
    return swept(channels_last(x), table), table


def rescale_vjp(g: Array, results: Any, wanted: Any, x: Array, *_: Any) -> Any:
    g, table = channels_last(g), results[1].copy()
    table[0, MEAN] = table[0, SHIFT] = 0
    of_x = swept(g, table) if wanted[0] else None
    if not any(wanted[1:]):
        return of_x, None, None, None, None
    of_bias, along = column_sums(g, channels_last(x), results[1], False)[0]
    scale, gain = table[0, SCALE], table[0, GAIN]
    of_weight = along * scale
    grads = -scale * gain * of_bias, -0.5 * scale * scale * gain * of_weight, of_weight, of_bias
    return of_x, *[grad.astype(x.dtype) for grad in grads]
