"""Batch, instance and group norm, with channels last.

The input is a stack of samples, each a matrix with a column for each channel; to batch norm the whole batch
is one sample. Each direction takes three steps: sum the columns, turn the sums into a table of coefficients
for each sample and channel, and sweep the input with that table. A thread that has whole samples takes each
through all three while it is in the cache. If threads share a sample, they meet after the first step.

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
SUM, TABULATE, SWEEP = 1, 2, 4  # the steps, as bits
WIDE, NARROW = 4, 12  # rows of a share's scratch, in float64 and in the input's dtype


@subroutine
def periods(width: int, count: int) -> tuple[int, int]:
    """The period of vectors with `count` lanes, and the entries in a block of whole periods."""
    period = width
    while period % count:
        period *= 2
    return period, period * (8 + BLOCK // period)


@subroutine
def add_up(rows: Pointer, count: int, width: int, out: Pointer) -> None:
    """The sum of so many rows; or a copy of one."""
    for at in range(0, width, lanes(rows)):
        total = load(rows, at, width - at)
        for row in range(1, count):
            total += load(rows, row * width + at, width - at)
        store(out, at, total, width - at)


@subroutine
def repeat(row: Pointer, width: int, out: Pointer) -> None:
    """Copy a row and start it again, so that a whole vector can be loaded at any channel."""
    add_up(row, 1, width, out)
    for at in range(SPARE):
        out[width + at] = out[at]


@subroutine
def sum_columns(
    rows: int,
    width: int,
    g: Pointer,
    x: Pointer,
    mean: Pointer,
    first_pass: bool,
    sums: Pointer,
    wide: Pointer,
) -> None:
    """Add up g and g * (x - mean) in float64. On the first pass, x - mean stands in for g."""
    (period, block), span, stop = periods(width, lanes(x)), width + SPARE, rows * width
    partial = pointer(wide, span)
    repeat(mean, width, wide)
    for at in range(2 * span):
        partial[at] = 0
    for start in range(0, stop, block):
        end = start + block if start + block < stop else stop
        for column in range(0, period if start + period < end else end - start, lanes(x)):
            ones = twos = astype(splat(x, 0), np.float64)
            channel = column % width
            centre = load_as(ones, wide, channel, lanes(x))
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
        add_up(found, 1, width, pointer(sums, row * width))


@subroutine
def sweep(rows: int, width: int, g: Pointer, x: Pointer, table: Pointer, pulled: bool, out: Pointer) -> None:
    """The table is a share's own, and the rest of its scratch follows it."""
    (period, block), span, stop = periods(width, lanes(x)), width + SPARE, rows * width
    own = pointer(table, 6 * width)
    for row in range(PULL + pulled):
        repeat(pointer(table, row * width), width, pointer(own, row * span))
    for start in range(0, stop, block):
        end = start + block if start + block < stop else stop
        for column in range(0, period if start + period < end else end - start, lanes(x)):
            t = pointer(own, column % width)
            mean, scale, pull = load(t, MEAN * span), load(t, SCALE * span), load(t, PULL * span)
            gain, shift = load(t, GAIN * span), load(t, SHIFT * span)
            for at in range(start + column, end, period):
                prefetch(x, at + block)
                prefetch(g if pulled else out, at + block)
                v = (load(x, at, end - at) - mean) * scale * gain + shift
                store(out, at, v + load(g, at, end - at) * pull if pulled else v, end - at)


@kernel
def normalize(
    share: int,
    shares: int,
    steps: int,
    samples: int,
    pieces: int,
    rows: int,
    width: int,
    sums: Pointer,
    wide: Pointer,
    narrow: Pointer,
    size: int,
    x: Pointer,
    weight: Pointer,
    bias: Pointer,
    eps: float,
    out: Pointer,
    tables: Pointer,
    means: Pointer,
    variances: Pointer,
) -> None:
    """Each group has `size` channels. A sample's first row stands in for its mean until that is known."""
    span = width + SPARE
    totals, table = pointer(wide, share * WIDE * span), pointer(narrow, share * NARROW * span)
    first, last = part(samples * pieces, share, shares)
    for task in range(first, last):
        sample, (low, high) = task // pieces, part(rows, task % pieces, pieces)
        origins, at = pointer(x, sample * rows * width), (sample * rows + low) * width
        piece = pointer(x, at)
        if steps & SUM:
            sum_columns(
                high - low, width, piece, piece, origins, True, pointer(sums, 2 * task * width), totals
            )
        if not steps & SWEEP:
            continue
        add_up(pointer(sums, 2 * sample * pieces * width), pieces, 2 * width, totals)
        for channel in range(0, width, size):
            firsts, s = pointer(origins, channel), pointer(totals, channel)
            origin, ones, twos = np.float64(firsts[0]), 0.0, 0.0
            for c in range(size):  # move each channel's sums from its own origin to the group's
                step = firsts[c] - origin
                ones, twos = ones + s[c] + rows * step, twos + s[width + c] + step * (2 * s[c] + rows * step)
            offset = ones / (rows * size)
            variance, mean = twos / (rows * size) - offset * offset, x.dtype.type(origin + offset)
            scale = inverse_deviation(variance, eps, firsts, origin + offset, rows, width, size)
            rest = origin - mean + offset
            for c in range(channel, channel + size):
                t = pointer(table, c)
                t[MEAN * width], t[REST * width], t[SCALE * width], t[PULL * width] = mean, rest, scale, 0
                t[GAIN * width], t[SHIFT * width] = weight[c], bias[c] - rest * scale * weight[c]
            if high == rows:
                group = (sample * width + channel) // size
                means[group], variances[group] = mean, 0 if variance < 0 else variance
        if high == rows:
            add_up(table, 1, 6 * width, pointer(tables, sample * 6 * width))
        sweep(high - low, width, piece, piece, table, False, pointer(out, at))


@kernel
def normalize_vjp(
    share: int,
    shares: int,
    steps: int,
    samples: int,
    pieces: int,
    rows: int,
    width: int,
    sums: Pointer,
    wide: Pointer,
    narrow: Pointer,
    size: int,
    g: Pointer,
    x: Pointer,
    tables: Pointer,
    out: Pointer,
    grads: Pointer,
) -> None:
    """`grads` gets each sample's gradients of the bias and the weight."""
    span = width + SPARE
    totals, table = pointer(wide, share * WIDE * span), pointer(narrow, share * NARROW * span)
    first, last = part(samples * pieces, share, shares)
    for task in range(first, last):
        sample, (low, high) = task // pieces, part(rows, task % pieces, pieces)
        saved, at = pointer(tables, sample * 6 * width), (sample * rows + low) * width
        if steps & SUM:
            found = pointer(sums, 2 * task * width)
            sum_columns(high - low, width, pointer(g, at), pointer(x, at), saved, False, found, totals)
        if not steps & TABULATE:
            continue
        add_up(pointer(sums, 2 * sample * pieces * width), pieces, 2 * width, totals)
        add_up(saved, 1, 6 * width, table)
        for channel in range(0, width, size):
            s, t = pointer(totals, channel), pointer(table, channel)
            rest, scale, level, along = t[REST * width], np.float64(t[SCALE * width]), 0.0, 0.0
            for c in range(size):
                s[width + c] = (s[width + c] - rest * s[c]) * scale
                level, along = level + s[c] * t[GAIN * width + c], along + s[width + c] * t[GAIN * width + c]
            factor = -scale / (rows * size)
            for c in range(size):
                t[PULL * width + c] = scale * t[GAIN * width + c]
                t[GAIN * width + c] = factor * along
                t[SHIFT * width + c] = factor * (level - rest * scale * along)
        if high == rows:
            add_up(totals, 1, 2 * width, pointer(grads, 2 * sample * width))
        if steps & SWEEP:
            sweep(high - low, width, pointer(g, at), pointer(x, at), table, True, pointer(out, at))


def in_steps(launch: Any, steps: int, samples: int, x: Array, *args: Any) -> Array:
    """Run one of those kernels, and give the sums of each piece of each sample."""
    width, team = x.shape[-1], shares(3 * x.size)
    pieces = 1 if samples % team == 0 or samples > 8 * team else team
    sums, wide = np.empty((samples, pieces, 2, width)), np.empty((team, WIDE, width + SPARE))
    narrow, rows = np.empty((team, NARROW, width + SPARE), x.dtype), x.size // (samples * width)
    for some in (steps,) if pieces == 1 else (SUM, steps - SUM):
        launch(team, some, samples, pieces, rows, width, sums, wide, narrow, *args)
    return sums


def forward(x: Array, weight: Array | None, bias: Array | None, groups: int | None, eps: float) -> Any:
    x, width, dtype = channels_last(x), x.shape[1], x.dtype
    samples, shape = (1, (width,)) if groups is None else (len(x), (len(x), groups))
    out, tables = np.empty(x.shape, dtype), np.empty((samples, 6, width), dtype)
    means, variances = np.empty(shape, dtype), np.empty(shape, dtype)
    weight, bias = or_constant(weight, 1, width, dtype), or_constant(bias, 0, width, dtype)
    args = width // shape[-1], x, weight, bias, eps, out, tables, means, variances
    in_steps(normalize, SUM | TABULATE | SWEEP, samples, x, *args)
    return to_first(out), means, variances, tables


def backward(
    g: Array, results: Any, wanted: Any, x: Array, *_: Any, groups: int | None, eps: float, examples: int = 0
) -> Any:
    g, x, tables = channels_last(g), channels_last(x), np.ascontiguousarray(results[3])
    (samples, _, width), dtype = tables.shape, x.dtype
    out, grads = np.empty(x.shape if wanted[0] else 0, dtype), np.empty((samples, 2, width))
    steps = SUM | TABULATE | (SWEEP if wanted[0] else 0)
    in_steps(normalize_vjp, steps, samples, x, width // (groups or width), g, x, tables, out, grads)
    if examples:
        grads = grads.reshape(examples, -1, 2, width).sum(1).swapaxes(0, 1)
    else:
        grads = grads[0] if samples == 1 else np.add.reduce(grads)
    return to_first(out) if wanted[0] else None, grads[1].astype(dtype), grads[0].astype(dtype)


@kernel
def rescale_rows(
    share: int,
    shares: int,
    rows: int,
    width: int,
    x: Pointer,
    mean: Pointer,
    variance: Pointer,
    weight: Pointer,
    bias: Pointer,
    eps: float,
    out: Pointer,
    narrow: Pointer,
) -> None:
    table, (low, high) = pointer(narrow, share * NARROW * (width + SPARE)), part(rows, share, shares)
    for c in range(0, width, lanes(mean)):
        left = width - c
        store(table, MEAN * width + c, load(mean, c, left), left)
        store(table, SCALE * width + c, 1 / sqrt(load(variance, c, left) + eps), left)
        store(table, GAIN * width + c, load(weight, c, left), left)
        store(table, SHIFT * width + c, load(bias, c, left), left)
    piece = pointer(x, low * width)
    sweep(high - low, width, piece, piece, table, False, pointer(out, low * width))


def rescale(
    x: Array, mean: Array, variance: Array, weight: Array | None, bias: Array | None, eps: float
) -> Any:
    """Normalise by given statistics."""
    x, width, dtype, team = channels_last(x), x.shape[1], x.dtype, shares(3 * x.size)
    out, narrow = np.empty(x.shape, dtype), np.empty((team, NARROW, width + SPARE), dtype)
    mean, variance = np.ascontiguousarray(mean), np.ascontiguousarray(variance)
    weight, bias = or_constant(weight, 1, width, dtype), or_constant(bias, 0, width, dtype)
    rescale_rows(team, x.size // width, width, x, mean, variance, weight, bias, eps, out, narrow)
    return (to_first(out),)


def rescale_vjp(
    g: Array, wanted: Any, x: Array, mean: Array, variance: Array, weight: Any, eps: float
) -> Any:
    g, x, mean = channels_last(g), channels_last(x) if any(wanted[1:]) else x, np.ascontiguousarray(mean)
    of_x = rescale(to_first(g), np.zeros_like(mean), variance, weight, None, eps)[0] if wanted[0] else None
    if not any(wanted[1:]):
        return of_x, None, None, None, None
    # To sum, the kernel reads only a table's first row, and writes neither of its results.
    of_bias, along = np.add.reduce(in_steps(normalize_vjp, SUM, 1, x, 1, g, x, mean, g, np.empty(0))[0])
    scale, gain = 1 / np.sqrt(variance + eps), 1 if weight is None else weight
    of_weight = along * scale
    grads = -scale * gain * of_bias, -0.5 * scale * scale * gain * of_weight, of_weight, of_bias
    return of_x, *[grad.astype(x.dtype) for grad in grads]
