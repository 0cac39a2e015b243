"""Convolution and its two adjoints. Each is linear in both operands, so the three are each other's rules.

All three are matrix products with patches of the input. The patches are made a few at a time, so they stay
in cache, and are never kept.
"""

import math
from collections.abc import Iterator

import numpy as np

from ...engine import Array, Op
from ...parallel import BLOCK, blocks, in_parallel
from .windows import Window, fold, shown, stored, taps_in, unfold

FEWEST_COLUMNS = 512  # in a block of patches: BLAS repacks the weights for each one


def duration(window: Window, batch: int, channels: int, outputs: int, groups: int) -> float:
    """Rough microseconds on one core: the multiplications, and moving the patches and the result."""
    depth = channels * taps_in(window)
    return batch * math.prod(window.out) * (depth * outputs / groups + 8 * (depth + outputs)) / 60_000


def patches(x: Array, window: Window, groups: int, start: int, stop: int) -> Iterator[tuple[slice, Array]]:
    """Blocks (groups, channels per group * taps, columns) of some output rows, and their columns."""
    taps = unfold(x, window, start, stop)
    depth, row = len(x) * taps_in(window), math.prod(window.out[1:]) * x.shape[-1]
    most = max(BLOCK // max(depth, 1), FEWEST_COLUMNS)
    lead = (slice(None),) * (1 + len(window.kernel))
    if row <= 2 * most or len(window.out) == 1:
        pieces = [taps[*lead, rows] for rows in blocks(0, stop - start, most // max(row, 1))]
    else:
        parts = blocks(0, window.out[1], most * window.out[1] // row)
        pieces = [taps[*lead, i, part] for i in range(stop - start) for part in parts]
    first = start * row
    for piece in pieces:
        count = math.prod(piece.shape[len(lead) :])
        yield slice(first, first + count), np.ascontiguousarray(piece).reshape(groups, depth // groups, count)
        first += count


def by_group(x: Array, groups: int) -> Array:
    return x.reshape(groups, len(x) // groups, math.prod(x.shape[1:]))


def convolve(x: Array, weight: Array, bias: Array, window: Window, groups: int) -> Array:
    batch, x = len(x), stored(x)
    out = np.empty((len(weight), *window.out, batch), np.result_type(x, weight))
    filters, flat = by_group(weight, groups), by_group(out, groups)
    offsets = None if bias is None else by_group(bias, groups)

    def work(start: int, stop: int) -> None:
        for columns, block in patches(x, window, groups, start, stop):
            result = np.matmul(filters, block, out=flat[..., columns])
            if offsets is not None:
                result += offsets

    in_parallel(work, window.out[0], duration(window, batch, len(x), len(weight), groups))
    return shown(out)


def correlate(x: Array, g: Array, window: Window, groups: int) -> Array:
    """The gradient of the weight."""
    batch, x, g = len(x), stored(x), stored(g)
    flat = by_group(g, groups)

    def work(start: int, stop: int) -> Array:
        products = (
            flat[..., columns] @ block.mT for columns, block in patches(x, window, groups, start, stop)
        )
        total = next(products)
        for product in products:
            total += product
        return total

    first, *others = in_parallel(work, window.out[0], duration(window, batch, len(x), len(g), groups))
    return sum(others, first).reshape(len(g), len(x) // groups, *window.kernel)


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
        for rows in blocks(0, window.out[0], 8 * BLOCK // max(len(mine) * taps * row, 1)):
            block = multiply(matrix, flat[group, :, rows.start * row : rows.stop * row])
            shape = (len(mine), *window.kernel, rows.stop - rows.start, *window.out[1:], batch)
            fold(block.reshape(shape), window, rows.start, rows.stop, mine)

    in_parallel(
        work, groups if groups > 1 else channels, duration(window, batch, channels, len(weight), groups)
    )
    return shown(total)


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
    lambda g, out, x, weight, bias, **how: g.sum(axis=(0, *range(2, g.ndim))),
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
