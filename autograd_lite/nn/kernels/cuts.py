"""Choosing how a convolution is cut into matrix products. The choice changes only its speed."""

import math
from functools import lru_cache
from typing import NamedTuple

from ...speed.blas import SMALL_PRODUCT, SMALL_RESULT, has_small_kernels
from ...speed.blocks import piece
from .windows import Window, taps_in

NARROW = 64  # columns that a small kernel takes at once
WIDE = 2048  # columns that repay packing the weights, as the other kernels do
MANY_OUTPUTS = 128  # beyond this, copying patches costs little beside multiplying them
MANY_WEIGHTS = 1 << 14  # beyond this, adding up a weight gradient for each row costs more than sharing saves


class Cut(NamedTuple):
    width: int  # the most columns in a strip
    lines: int = 1  # of the input in a patch, if rows share them
    pieces: int = 1  # that each product is split into, to suit the small kernels


def sharing(window: Window, batch: int, outputs: int, width: int, pieces: int = 1) -> Cut:
    """A cut that shares lines if it pays. Each row then has matrices of its own, so it must be long."""
    overlap = window.dilation[0] == 1 and window.stride[0] < window.kernel[0]
    long_rows = math.prod(window.out[1:]) * batch >= min(width // 2, 4 * NARROW)
    return Cut(width, window.kernel[0] if overlap and long_rows and outputs <= MANY_OUTPUTS else 1, pieces)


@lru_cache(maxsize=1024)
def cut_for_filtering(window: Window, batch: int, inputs: int, outputs: int) -> Cut:
    """For `filters @ patches`, in pieces of the outputs."""
    if not has_small_kernels() or outputs == 1:
        return sharing(window, batch, outputs, WIDE)
    room = SMALL_PRODUCT // (inputs * taps_in(window) + window.kernel[0])  # for outputs times columns
    part, widest = piece(outputs, max(room // NARROW, 1)), room // outputs
    if (batch in (16, 32) or not batch % NARROW) and min(outputs, 8) <= part <= room // NARROW:
        cut = sharing(window, batch, outputs, NARROW, outputs // part)
    else:  # the strips will not fill whole registers, which matters less if they are wide
        cut = sharing(window, batch, outputs, min(widest, 4 * NARROW))
    if cut.lines > 1 and cut.width >= NARROW:
        return cut
    return sharing(window, batch, outputs, min(widest, WIDE // 2) if widest >= NARROW else WIDE)


@lru_cache(maxsize=1024)
def cut_for_weight(window: Window, batch: int, inputs: int, outputs: int) -> Cut:
    """For `patches @ g.T`, in pieces of the depth."""
    depth = inputs * taps_in(window)
    part = piece(depth, max(SMALL_RESULT // outputs, 1))
    if has_small_kernels() and part * outputs <= SMALL_RESULT and part >= min(depth, 16):
        return sharing(window, batch, outputs, min(SMALL_PRODUCT // (part * outputs), WIDE), depth // part)
    return sharing(window, batch, outputs, 2 * WIDE) if depth * outputs < MANY_WEIGHTS else Cut(2 * WIDE)
