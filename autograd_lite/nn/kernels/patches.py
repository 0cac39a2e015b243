"""Copying the patches of a convolution into matrices that BLAS multiplies quickly.

A patch is a column. They are made a block at a time, so they stay in cache, and are never kept. A block is a
stack (groups, strips, rows, depth, width), with a matrix for each strip of each row of the output.

The windows of neighbouring rows overlap, so a block can hold each line of the input once and let its
matrices overlap in the same way. For a 3×3 kernel that is a third of the copying.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from ...engine import Array
from ...speed.blocks import blocks, piece
from .cuts import Cut
from .windows import SMALL, Sizes, Window, copy_pixels, some_rows, taps_in, unfold

BLOCK = 1 << 19  # entries
FEWEST_COLUMNS = 512  # in a block: BLAS packs the weights again for each one
ALL = slice(None)


def in_pieces(stack: Array, count: int) -> Array:
    """Each matrix of the stack as `count` matrices, one below the other."""
    return stack.reshape(*stack.shape[:-2], count, -1, stack.shape[-1])


def patches(
    x: Array, y: Array, window: Window, groups: int, cut: Cut, ones: bool = False
) -> Iterator[tuple[slice, Array, Array]]:
    """For each block: its groups, its patches of `x`, and the same columns of `y`, which is like the output.

    With `ones`, each line of a patch ends in a 1, which lets the product add the bias too.
    """
    if not y.size:
        return
    plan, stack = (by_strips, shared_lines) if cut.lines > 1 else (by_rows, whole_patches)
    y = y.reshape(groups, -1, window.out[0], math.prod(window.out[1:]), y.shape[-1])
    for band, under in bands(window, len(x) // groups, x.shape[-1], cut):
        taps = unfold(x, under)
        taps = taps if len(window.out) == 2 else taps[:, :, None, :, None]  # a signal is one pixel wide
        taps = taps.reshape(groups, -1, *taps.shape[1:])
        for some, rows, pixels, width in plan(taps.shape, cut.width):
            block = stack(taps[some, ..., rows, pixels, :], width, ones, window)
            count, strips, height, *_ = block.shape
            part = y[some, :, band][:, :, rows, pixels].reshape(count, -1, height, strips, width)
            yield some, block, part.transpose(0, 3, 2, 1, 4)


@lru_cache(maxsize=1024)
def bands(window: Window, inputs: int, batch: int, cut: Cut) -> list[tuple[slice, Window]]:
    """Runs of output rows, each with the window to unfold. For shared lines, that takes a line at a time."""
    if cut.lines == 1:
        return [(ALL, window)]
    (kernel, *kernels), (stride, *strides), (height, *outs) = window.kernel, window.stride, window.out
    strip = inputs * math.prod(kernels) * stride * min(math.prod(outs) * batch, cut.width)
    found = []
    for band in blocks(0, height, max(2 * BLOCK // strip, 2 * kernel)):
        lines = (band.stop - band.start - 1) * stride + kernel
        under = some_rows(window, band.start, band.stop)
        found.append((band, under._replace(kernel=(1, *kernels), stride=(1, *strides), out=(lines, *outs))))
    return found


Plan = list[tuple[slice, slice, slice, int]]  # each block's groups, rows and pixels, and its strips' width


def with_groups(shape: Sizes, places: list[tuple[slice, slice, int]]) -> Plan:
    together = BLOCK * len(places) // math.prod(shape[1:])
    return [(some, *place) for some in blocks(0, shape[0], together) for place in places]


@lru_cache(maxsize=1024)
def by_rows(shape: Sizes, width: int) -> Plan:
    """Whole rows, or else parts of one, so that a block's columns are one run of the output."""
    _, *patch, height, across, batch = shape
    most = max(BLOCK // math.prod(patch), FEWEST_COLUMNS) // batch  # pixels
    places = [
        (rows, pixels, piece((rows.stop - rows.start) * (pixels.stop - pixels.start) * batch, width))
        for rows in blocks(0, height, most // across)
        for pixels in blocks(0, across, 2 * most)
    ]
    return with_groups(shape, places)


def whole_patches(taps: Array, width: int, ones: bool, window: Window) -> Array:
    """All the rows side by side, as if they were one."""
    shape = (len(taps), math.prod(taps.shape[1:4]), math.prod(taps.shape[4:]))
    block = taps.reshape(shape) if taps_in(window) == 1 and not ones else matrices(taps, shape, ones)
    return block.reshape(*block.shape[:2], -1, 1, width).transpose(0, 2, 3, 1, 4)


@lru_cache(maxsize=1024)
def by_strips(shape: Sizes, width: int) -> Plan:
    """Strips of the full height, each some whole pixels wide or a piece of one pixel's batch."""
    _, *column, across, batch = shape
    last = blocks(0, across, width // batch)[-1]
    step, samples = last.stop - last.start, piece(batch, width)
    strips, rest = divmod(across, step)
    spans = blocks(0, strips, BLOCK // (math.prod(column) * step * batch))
    places = [(ALL, slice(span.start * step, span.stop * step), step * samples) for span in spans]
    return with_groups(shape, places + [(ALL, slice(-rest, None), rest * batch)] * bool(rest))


def shared_lines(taps: Array, width: int, ones: bool, window: Window) -> Array:
    """Each strip is stored on its own, line after line, so that a matrix is one run of memory."""
    groups, channels, _, kernel, lines, across, batch = taps.shape
    pixels, samples = max(width // batch, 1), min(width, batch)
    taps = taps.reshape(groups, channels, kernel, lines, -1, pixels, batch // samples, samples)
    shape = (groups, across * batch // width, lines, channels * kernel, width)
    block = matrices(taps.transpose(0, 4, 6, 3, 1, 2, 5, 7), shape, ones)
    group, strip, line, *within = block.strides
    rows = (lines - window.kernel[0]) // window.stride[0] + 1
    shape = (*shape[:2], rows, window.kernel[0] * block.shape[3], width)
    return np.ndarray(shape, block.dtype, block, 0, (group, strip, line * window.stride[0], *within))


def matrices(taps: Array, shape: Sizes, ones: bool) -> Array:
    """A copy of `taps` in the shape (..., depth, columns), with a row of `ones` below if asked."""
    *stack, depth, columns = shape
    block = (aligned if taps.size > SMALL else np.empty)((*stack, depth + ones, columns), taps.dtype)
    copy_pixels(block[..., :depth, :].reshape(taps.shape), taps)
    if ones:
        block[..., depth, :] = 1
    return block


def aligned(shape: Sizes, dtype: np.dtype) -> Array:
    """An empty array that starts on a cache line, so that BLAS's loads do not straddle two."""
    memory = np.empty(math.prod(shape) * dtype.itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)
