"""A convolution and the gradient of its weight: both are matrix products with patches of the input."""

import math

import numpy as np

from ...engine import Array
from ...speed.blas import MULTIPLY_RATE
from ...speed.threads import in_parallel
from .cuts import Cut, cut_for_filtering, cut_for_weight
from .patches import in_pieces, patches
from .windows import Window, shown, some_rows, stored, taps_in


def duration(window: Window, batch: int, channels: int, outputs: int, groups: int) -> float:
    """Rough microseconds on one core: the multiplications, and moving the patches and the result."""
    depth = channels * taps_in(window)
    return batch * math.prod(window.out) * (depth * outputs / groups + 4 * (depth + outputs)) / MULTIPLY_RATE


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
        total = np.zeros((groups, inputs * taps_in(window), outputs), np.result_type(x, g))
        pieces = in_pieces(total, cut.pieces)
        for some, block, part in patches(x, g[:, start:stop], some_rows(window, start, stop), groups, cut):
            products = in_pieces(block, cut.pieces) @ part.mT[:, :, :, None]
            pieces[some] += products[:, 0, 0] if block.shape[1:3] == (1, 1) else products.sum((1, 2))
        return total

    first, *others = in_parallel(work, window.out[0], duration(window, batch, len(x), len(g), groups))
    total = sum(others, first).reshape(groups, cut.lines, inputs, -1, outputs)
    return total.transpose(0, 4, 2, 1, 3).reshape(len(g), inputs, *window.kernel)
