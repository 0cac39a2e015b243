"""Convolution and its two adjoints. Each is linear in both operands, so the three are each other's rules.

All three are matrix products with patches of the input.
"""

import math
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from ...engine import Array, Op
from ...speed.blas import MULTIPLY_RATE, has_small_kernels
from ...speed.blocks import blocks
from ...speed.sums import row_sums
from ...speed.threads import in_parallel
from .patches import BLOCK, Cut, cut_for_filtering, cut_for_weight, in_pieces, patches
from .windows import Window, copy_pixels, fold, shown, some_rows, stored, taps_in


def duration(window: Window, batch: int, channels: int, outputs: int, groups: int) -> float:
    """Rough microseconds on one core: the multiplications, and moving the patches and the result."""
    depth = channels * taps_in(window)
    return batch * math.prod(window.out) * (depth * outputs / groups + 4 * (depth + outputs)) / MULTIPLY_RATE


def by_group(x: Array, groups: int) -> Array:
    return x.reshape(groups, len(x) // groups, math.prod(x.shape[1:]))


def as_filters(weight: Array, bias: Array, groups: int, cut: Cut) -> Array:
    """The weight as a stack of matrices, its depth in the patches' order. The bias meets their ones."""
    lines = (weight.swapaxes(1, 2) if cut.lines > 1 else weight).reshape(len(weight), cut.lines, -1)
    if bias is not None:
        lines = np.concatenate([lines, np.zeros((len(weight), cut.lines, 1), lines.dtype)], axis=2)
        lines[:, 0, -1] = bias
    return np.ascontiguousarray(lines).reshape(groups, 1, 1, cut.pieces, -1, lines[0].size)


def filter_into(out: Array, x: Array, filters: Array, window: Window, cut: Cut, ones: bool) -> None:
    for some, block, target in patches(x, out, window, len(filters), cut, ones):
        np.matmul(filters[some], block[:, :, :, None], out=in_pieces(target, cut.pieces))


def convolve(x: Array, weight: Array, bias: Array, window: Window, groups: int) -> Array:
    batch, x = len(x), stored(x)
    out = np.empty((len(weight), *window.out, batch), np.result_type(x, weight))
    cut = cut_for_filtering(window, batch, weight.shape[1], len(weight) // groups)
    filters = as_filters(weight, bias, groups, cut)

    def work(start: int, stop: int) -> None:
        filter_into(out[:, start:stop], x, filters, some_rows(window, start, stop), cut, bias is not None)

    in_parallel(work, window.out[0], duration(window, batch, len(x), len(weight), groups))
    return shown(out)


def correlate(x: Array, g: Array, window: Window, groups: int) -> Array:
    """The gradient of the weight."""
    batch, x, g = len(x), stored(x), stored(g)
    inputs, outputs = len(x) // groups, len(g) // groups
    cut = cut_for_weight(window, batch, inputs, outputs)

    def work(start: int, stop: int) -> Array:
        total = np.zeros(
            (groups, cut.pieces, inputs * taps_in(window) // cut.pieces, outputs), np.result_type(x, g)
        )
        for some, block, part in patches(x, g[:, start:stop], some_rows(window, start, stop), groups, cut):
            products = in_pieces(block, cut.pieces) @ part.mT[:, :, :, None]
            total[some] += (
                np.add.reduce(products, (1, 2)) if math.prod(block.shape[1:3]) > 1 else products[:, 0, 0]
            )
        return total

    first, *others = in_parallel(work, window.out[0], duration(window, batch, len(x), len(g), groups))
    total = sum(others, first).reshape(groups, cut.lines, inputs, -1, outputs)
    return total.transpose(0, 4, 2, 1, 3).reshape(len(g), inputs, *window.kernel)


def spread_back(g: Array, weight: Array, window: Window, groups: int) -> Array:
    """The gradient of the input, which is also the transposed convolution."""
    batch, outputs, inputs, g = len(g), len(weight) // groups, weight.shape[1], stored(g)
    microseconds = duration(window, batch, groups * inputs, len(weight), groups)
    # Gathering copies patches of `g`, in one call for each phase, and also multiplies its padding.
    count = math.prod(window.stride)
    few_phases = count == 1 or (count <= 4 and microseconds > 100)
    few_outputs = outputs <= (4 if has_small_kernels() else 2) * inputs
    little_padding = math.prod(window.size) < 1.5 * count * math.prod(window.out) or microseconds < 100
    by = gathering if few_phases and few_outputs and little_padding else scattering
    return shown(by(g, weight, window, groups, microseconds))


def gathering(g: Array, weight: Array, window: Window, groups: int, microseconds: float) -> Array:
    """Each phase of the input is a convolution of `g` with the taps that reach it, in reverse."""
    batch, inputs, (step, *_) = g.shape[-1], weight.shape[1], window.stride
    jobs, every = [], phases(window)
    total = (np.empty if len(every) == math.prod(window.stride) else np.zeros)(
        (groups * inputs, *window.size, batch), np.result_type(g, weight)
    )
    swapped = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    swapped = swapped.reshape(groups * inputs, -1, *window.kernel)
    for places, taps, back in every:
        cut = cut_for_filtering(back, batch, len(g) // groups, inputs)
        jobs.append((total[:, *places], as_filters(swapped[..., *taps], None, groups, cut), back, cut))

    def work(start: int, stop: int) -> None:
        for phase, filters, back, cut in jobs:
            target = phase[:, start:stop]
            out = target if max(window.stride) == 1 else np.empty(target.shape, target.dtype)
            filter_into(out, g, filters, some_rows(back, start, start + out.shape[1]), cut, False)
            if out is not target:
                copy_pixels(target, out)

    in_parallel(work, window.size[0] // step + (window.size[0] % step > 0), microseconds)
    return total


@lru_cache(maxsize=1024)
def phases(window: Window) -> list[tuple[Any, Any, Window]]:
    """For the entries of the input with one remainder under the stride: their index, the taps that reach
    them from last to first, and the window over the output that those taps make."""
    axes = []
    for kernel, stride, dilation, before, size, out in zip(*window):
        common, options = math.gcd(stride, dilation), []
        for phase in range(min(stride, size)):
            taps = [tap for tap in range(kernel) if not (tap * dilation - before - phase) % stride]
            if taps:
                padding, count = (
                    (taps[-1] * dilation - before - phase) // stride,
                    len(range(phase, size, stride)),
                )
                indices = slice(phase, None, stride), slice(taps[-1], None, -stride // common)
                options.append((*indices, len(taps), 1, dilation // common, padding, out, count))
        axes.append(options)
    return [
        (places, taps, Window(*back)) for places, taps, *back in (zip(*phase) for phase in product(*axes))
    ]


def scattering(g: Array, weight: Array, window: Window, groups: int, microseconds: float) -> Array:
    """Work out the gradient of each patch, and add it to where the patch came from."""
    batch, inputs, taps = g.shape[-1], weight.shape[1], taps_in(window)
    flat, filters = by_group(g, groups), by_group(weight, groups).mT
    total = np.zeros((groups * inputs, *window.size, batch), np.result_type(g, weight))
    row = math.prod(window.out[1:]) * batch
    multiply = np.multiply if len(g) == groups else np.matmul

    def work(start: int, stop: int) -> None:
        """Windows overlap, so threads take channels, not rows: whole groups if there are several."""
        group = slice(start, stop) if groups > 1 else slice(None)
        mine = total[start * inputs : stop * inputs] if groups > 1 else total[start:stop]
        matrix = filters[group] if groups > 1 else filters[:, start * taps : stop * taps]
        for rows in blocks(0, window.out[0], 2 * BLOCK // max(len(mine) * taps * row, 1)):
            block = multiply(matrix, flat[group, :, rows.start * row : rows.stop * row])
            part = some_rows(window, rows.start, rows.stop)
            fold(block.reshape(len(mine), *window.kernel, *part.out, batch), part, mine)

    in_parallel(work, groups if groups > 1 else inputs, microseconds)
    return total


def channel_sums(g: Array) -> Array:
    if type(g) is np.ndarray:
        return row_sums(by_group(stored(g), 1)[0])[:, 0]
    return g.sum(axis=(0, *range(2, g.ndim)))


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
