"""Sliding windows, shared by convolution and pooling.

Images have the shape (batch, channels, *space) but are stored as (channels, *space, batch). With the batch
innermost, each tap of a window is made of long contiguous runs, and NumPy's ufuncs keep that order.
The functions here take and give arrays with their axes in the stored order.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...engine import Array

Sizes = tuple[int, ...]


class Window(NamedTuple):
    """One number for each spatial axis. The padding after the input is whatever `out` needs."""

    kernel: Sizes
    stride: Sizes
    dilation: Sizes
    before: Sizes  # padding in front of the input
    size: Sizes  # of the input
    out: Sizes  # of the output


def stored(x: Array) -> Array:
    return np.ascontiguousarray(x.transpose(*range(1, x.ndim), 0))


def shown(x: Array) -> Array:
    """The inverse of `stored`, as a view."""
    return x.transpose(-1, *range(x.ndim - 1))


class Region(NamedTuple):
    """The stretch of padded input under some rows of the output."""

    shape: Sizes
    source: tuple[slice, ...]  # the part of the input that lies in it
    target: tuple[slice, ...]  # and where
    margins: list[tuple[slice, ...]]  # the rest of it, which is padding


@lru_cache(maxsize=1024)
def region(window: Window, start: int, stop: int) -> Region:
    shape, margins, source, target = [], [], [slice(None)], [slice(None)]
    for axis, (kernel, stride, dilation, before, size, out) in enumerate(zip(*window)):
        first, count = (0, out) if axis else (start, stop - start)
        origin = first * stride - before
        length = (count - 1) * stride + dilation * (kernel - 1) + 1
        low = min(max(-origin, 0), length)
        high = max(min(size - origin, length), low)
        margins += [(*target, slice(a, b)) for a, b in [(0, low), (high, length)] if a < b]
        shape.append(length)
        source.append(slice(max(origin, 0), max(origin, 0) + high - low))
        target.append(slice(low, high))
    return Region(tuple(shape), tuple(source), tuple(target), margins)


def strided_taps(padded: Array, window: Window, rows: int, part: tuple[slice, ...] = ()) -> Array:
    """A view (channels, *kernel, rows, *out[1:], batch) of `part` of a contiguous array's space."""
    channel, *space, batch = padded.strides
    shape = (len(padded), *window.kernel, rows, *window.out[1:], padded.shape[-1])
    within = [step * dilation for step, dilation in zip(space, window.dilation)]
    across = [step * stride for step, stride in zip(space, window.stride)]
    if not padded.size:
        return np.empty(shape, padded.dtype)
    offset = sum([step * piece.start for step, piece in zip(space, part)])
    return np.ndarray(shape, padded.dtype, padded, offset, (channel, *within, *across, batch))


def unfold(x: Array, window: Window, start: int, stop: int, fill: float = 0) -> Array:
    """The entry under each tap of each window, for rows `start` to `stop` of the output."""
    shape, source, target, margins = region(window, start, stop)
    if not margins:
        return strided_taps(x, window, stop - start, source[1:])
    padded = np.empty((len(x), *shape, x.shape[-1]), x.dtype)
    padded[target] = x[source]
    for margin in margins:
        padded[margin] = fill
    return strided_taps(padded, window, stop - start)


def fold(taps: Array, window: Window, start: int, stop: int, total: Array) -> None:
    """The adjoint of `unfold`: add each tap to the entry of `total` that it lay over."""
    shape, source, target, margins = region(window, start, stop)
    padded = np.zeros((len(total), *shape, total.shape[-1]), total.dtype) if margins else total
    places = strided_taps(padded, window, stop - start, () if margins else source[1:])
    for tap in np.ndindex(window.kernel):
        places[:, *tap] += taps[:, *tap]
    if margins:
        total[source] += padded[target]


def tiles(window: Window) -> bool:
    """Whether the windows cover the input exactly once."""
    return all(
        kernel == stride and dilation == 1 and not before and size == out * stride
        for kernel, stride, dilation, before, size, out in zip(*window)
    )


def taps_in(window: Window) -> int:
    return math.prod(window.kernel)
