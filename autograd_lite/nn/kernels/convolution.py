"""Convolution and its two adjoints. Each is linear in both operands, so the three are each other's rules.

All three are matrix products with patches of the input. The patches are made a few at a time, so they stay
in cache, and are never kept.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from ...engine import Array, Op
from ...parallel import MULTIPLY_RATE, blocks, in_parallel, piece
from .rows import row_sums
from .windows import Window, fold, shown, stored, taps_in, unfold

PATCHES = 1 << 18  # entries in a block of patches, which must fit in cache beside the result
FEWEST_COLUMNS = 512  # in a block: BLAS repacks the weights for each one
SMALL_PRODUCT = 1_000_000  # up to this many multiplications, OpenBLAS has kernels that skip the packing
WIDEST_STRIP = 1024  # many strips make a result large enough for NumPy to release the GIL


def duration(window: Window, batch: int, channels: int, outputs: int, groups: int) -> float:
    """Rough microseconds on one core: the multiplications, and moving the patches and the result."""
    depth = channels * taps_in(window)
    return batch * math.prod(window.out) * (depth * outputs / groups + 8 * (depth + outputs)) / MULTIPLY_RATE


@lru_cache(maxsize=1024)
def plan(window: Window, groups: int, depth: int, batch: int, start: int, stop: int) -> list[tuple[Any, ...]]:
    """Blocks for some output rows: their groups, their columns, and where they are among the taps."""
    pixel = math.prod(window.out[2:]) * batch
    row = math.prod(window.out[1:2]) * pixel
    most = max(PATCHES // depth, FEWEST_COLUMNS)
    if row <= 2 * most or len(window.out) == 1:
        spans = blocks(0, stop - start, most // max(row, 1))
        places: list[Any] = [(span.start * row, span.stop * row, span) for span in spans]
    else:
        spans = blocks(0, window.out[1], most // pixel)
        places = [
            (i * row + span.start * pixel, i * row + span.stop * pixel, i, span)
            for i in range(stop - start)
            for span in spans
        ]
    whole = (slice(None),) * (1 + len(window.kernel))
    return [
        (some, slice(start * row + first, start * row + last), (some, *whole, *place))
        for some in blocks(0, groups, most // max(row * (stop - start), 1))
        for first, last, *place in places
    ]


def patches(
    x: Array, window: Window, groups: int, start: int, stop: int, ones: bool = False
) -> Iterator[tuple[slice, slice, Array]]:
    """For some output rows: which groups, which columns, and their block (groups, channels * taps, columns).

    With `ones`, a last row of ones lets the product add the bias too.
    """
    taps = unfold(x, window, start, stop)
    taps = taps.reshape(groups, len(x) // groups, *taps.shape[1:])
    depth = taps.shape[1] * taps_in(window)
    for some, columns, place in plan(window, groups, depth, x.shape[-1], start, stop):
        part, count = taps[place], columns.stop - columns.start
        if ones:
            block = np.empty((len(part), depth + 1, count), x.dtype)
            block[:, depth] = 1
            block[:, :depth].reshape(part.shape)[...] = part
        else:
            block = np.ascontiguousarray(part).reshape(len(part), depth, count)
        yield some, columns, block


def strips(matrices: Array, weights: int) -> Array:
    """(groups, rows, columns) as a stack of strips, whose products with `weights` entries are small."""
    groups, rows, columns = matrices.shape
    most = SMALL_PRODUCT // weights
    if most < 128 or columns <= min(most, WIDEST_STRIP):
        return matrices[None]
    width = piece(columns, min(most, WIDEST_STRIP))
    return matrices.reshape(groups, rows, columns // width, width).transpose(2, 0, 1, 3)


def by_group(x: Array, groups: int) -> Array:
    return x.reshape(groups, len(x) // groups, math.prod(x.shape[1:]))


def convolve(x: Array, weight: Array, bias: Array, window: Window, groups: int) -> Array:
    batch, x = len(x), stored(x)
    out = np.empty((len(weight), *window.out, batch), np.result_type(x, weight))
    filters, flat = by_group(weight, groups), by_group(out, groups)
    if bias is not None:
        filters = np.concatenate([filters, by_group(bias, groups)], axis=2)
    size = filters[0].size

    def work(start: int, stop: int) -> None:
        for some, columns, block in patches(x, window, groups, start, stop, ones=bias is not None):
            np.matmul(filters[some], strips(block, size), out=strips(flat[some, :, columns], size))

    in_parallel(work, window.out[0], duration(window, batch, len(x), len(weight), groups))
    return shown(out)


def correlate(x: Array, g: Array, window: Window, groups: int) -> Array:
    """The gradient of the weight."""
    batch, x, g = len(x), stored(x), stored(g)
    flat, shape = by_group(g, groups), (len(g), len(x) // groups, *window.kernel)
    size = math.prod(shape) // groups

    def work(start: int, stop: int) -> Array:
        total = np.zeros((groups, math.prod(shape[1:]), flat.shape[1]), np.result_type(x, g))
        for some, columns, block in patches(x, window, groups, start, stop):
            products = strips(block, size) @ strips(flat[some, :, columns], size).mT
            total[some] += products[0] if len(products) == 1 else np.add.reduce(products)
        return total

    first, *others = in_parallel(work, window.out[0], duration(window, batch, len(x), len(g), groups))
    return sum(others, first).mT.reshape(shape)


def spread_back(g: Array, weight: Array, window: Window, groups: int) -> Array:
    """The gradient of the input, which is also the transposed convolution."""
    outputs, inputs = len(weight) // groups, weight.shape[1]
    if max(window.stride) == 1 and outputs <= 2 * inputs:  # gathering is quicker than scattering
        return convolve(g, flipped(weight, groups), None, reversed_window(window), groups)
    batch, channels, taps = len(g), groups * inputs, taps_in(window)
    flat, filters = by_group(stored(g), groups), by_group(weight, groups).mT
    total = np.zeros((channels, *window.size, batch), np.result_type(g, weight))
    row = math.prod(window.out[1:]) * batch
    multiply = np.multiply if outputs == 1 else np.matmul

    def work(start: int, stop: int) -> None:
        """Windows overlap, so threads take channels, not rows: whole groups if there are several."""
        group = slice(start, stop) if groups > 1 else slice(None)
        mine = total[start * inputs : stop * inputs] if groups > 1 else total[start:stop]
        matrix = filters[group] if groups > 1 else filters[:, start * taps : stop * taps]
        for rows in blocks(0, window.out[0], 4 * PATCHES // max(len(mine) * taps * row, 1)):
            block = multiply(matrix, flat[group, :, rows.start * row : rows.stop * row])
            shape = (len(mine), *window.kernel, rows.stop - rows.start, *window.out[1:], batch)
            fold(block.reshape(shape), window, rows.start, rows.stop, mine)

    in_parallel(
        work, groups if groups > 1 else channels, duration(window, batch, channels, len(weight), groups)
    )
    return shown(total)


def channel_sums(g: Array) -> Array:
    if type(g) is np.ndarray:
        return row_sums(by_group(stored(g), 1)[0])[:, 0]
    return g.sum(axis=(0, *range(2, g.ndim)))


def flipped(weight: Array, groups: int) -> Array:
    """The weight with inputs and outputs swapped, and its taps in reverse."""
    outputs, inputs, *kernel = weight.shape
    swapped = weight.reshape(groups, outputs // groups, inputs, math.prod(kernel)).swapaxes(1, 2)[..., ::-1]
    return np.ascontiguousarray(swapped).reshape(groups * inputs, outputs // groups, *kernel)


def reversed_window(window: Window) -> Window:
    before = [d * (k - 1) - p for k, d, p in zip(window.kernel, window.dilation, window.before)]
    return window._replace(before=tuple(before), size=window.out, out=window.size)


conv: Op = Op(
    "conv",
    convolve,
    lambda g, out, x, weight, bias, **how: conv_transpose(g, weight, **how),
    lambda g, out, x, weight, bias, **how: conv_weight(x, g, **how),
    lambda g, out, x, weight, bias, **how: channel_sums(g),
    unread="out",
)
conv_transpose: Op = Op(
    "conv_transpose",
    spread_back,
    lambda g, out, y, weight, **how: conv(g, weight, None, **how),
    lambda g, out, y, weight, **how: conv_weight(g, y, **how),
    unread="out",
)
conv_weight: Op = Op(
    "conv_weight",
    correlate,
    lambda g, out, x, y, **how: conv_transpose(y, g, **how),
    lambda g, out, x, y, **how: conv(x, g, None, **how),
)
