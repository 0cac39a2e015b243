"""Sliding windows, shared by convolution and pooling.

Images have the shape (batch, channels, *space) but are stored as (channels, *space, batch). With the batch
innermost, each tap of a window is made of long contiguous runs, and NumPy's ufuncs keep that order.
The functions here take and give arrays with their axes in the stored order.
"""

import math
import operator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...engine import Array
from ...speed.blocks import piece

Sizes = tuple[int, ...]
SMALL = 1 << 13  # entries, below which the plainest copy is the quickest


class Window(NamedTuple):
    """One number for each spatial axis. The padding after the input is whatever `out` needs."""

    kernel: Sizes
    stride: Sizes
    dilation: Sizes
    before: Sizes  # padding in front of the input
    size: Sizes  # of the input
    out: Sizes  # of the output


def stored(x: Array, dtype: Any = None) -> Array:
    """`x` in the stored order. Given a dtype, it is always a copy."""
    moved = x.transpose(*range(1, x.ndim), 0)
    if x.size > 8 * SMALL and len(x) > 8 and x.flags.c_contiguous:
        # Samples that lie far apart evict each other from the cache, so bring pieces of them together first.
        tiles = x.reshape(len(x), -1, piece(x[0].size, 128)).swapaxes(0, 1).copy()
        return np.array(tiles.mT, dtype, order="C").reshape(moved.shape)
    return np.ascontiguousarray(moved) if dtype is None else np.array(moved, dtype, order="C")


def shown(x: Array) -> Array:
    """The inverse of `stored`, as a view."""
    return x.transpose(-1, *range(x.ndim - 1))


def channel_rows(x: Array) -> Array:
    """A row for each channel, which is a view if the batch is stored innermost."""
    return x.transpose(*range(1, x.ndim), 0).reshape(x.shape[1], -1)


def copy_pixels(target: Array, source: Array) -> None:
    """`target[...] = source`. Taken as one item, a pixel's batch is copied up to three times as fast."""
    if source.size > SMALL and source.shape[-1] > 1:
        pixel = np.dtype((np.void, source.shape[-1] * source.itemsize))
        target, source = target.view(pixel), source.view(pixel)
    target[...] = source


@lru_cache(maxsize=1024)
def some_rows(window: Window, start: int, stop: int) -> Window:
    """The window that gives only these rows of the output."""
    before = (window.before[0] - start * window.stride[0], *window.before[1:])
    return window._replace(before=before, out=(stop - start, *window.out[1:]))


class Region(NamedTuple):
    """The stretch of padded input that a window reads."""

    shape: Sizes
    source: tuple[slice, ...]  # the part of the input that lies in it
    target: tuple[slice, ...]  # and where
    padded: bool  # whether there is anything else in it


@lru_cache(maxsize=1024)
def region(window: Window) -> Region:
    shape, source, target, padded = [], [slice(None)], [slice(None)], False
    for kernel, stride, dilation, before, size, out in zip(*window):
        length = (out - 1) * stride + dilation * (kernel - 1) + 1
        low = min(max(before, 0), length)
        high = max(min(size + before, length), low)
        shape.append(length)
        source.append(slice(max(-before, 0), max(-before, 0) + high - low))
        target.append(slice(low, high))
        padded = padded or high - low < length
    return Region(tuple(shape), tuple(source), tuple(target), padded)


def framed(x: Array, window: Window, fill: float = 0) -> Array:
    """The window's region; or `x` itself, if it needs no padding."""
    shape, source, target, padded = region(window)
    if not padded:
        return x
    shape = (len(x), *shape, x.shape[-1])
    frame = np.full(shape, fill, x.dtype) if fill else np.zeros(shape, x.dtype)
    frame[target] = x[source]
    return frame


def frame_size(window: Window) -> Sizes:
    return region(window).shape if region(window).padded else window.size


@lru_cache(maxsize=1024)
def tap_layout(window: Window, shape: Sizes, itemsize: int) -> tuple[Sizes, int, Sizes]:
    """The shape, offset and strides of `strided_taps`."""
    channel, *space, batch = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    within, across = (map(operator.mul, space, steps) for steps in (window.dilation, window.stride))
    offset = 0 if region(window).padded else -sum(map(operator.mul, space, window.before))
    return (shape[0], *window.kernel, *window.out, shape[-1]), offset, (channel, *within, *across, batch)


def strided_taps(frame: Array, window: Window) -> Array:
    """A view (channels, *kernel, *out, batch) of a contiguous frame."""
    shape, offset, strides = tap_layout(window, frame.shape, frame.itemsize)
    return np.ndarray(shape, frame.dtype, frame, offset, strides)


def unfold(x: Array, window: Window, fill: float = 0) -> Array:
    """The entry under each tap of each window."""
    return strided_taps(framed(x, window, fill), window)


def fold(taps: Array, window: Window, total: Array) -> None:
    """The adjoint of `unfold`: add each tap to the entry of `total` that it lay over.

    Entries are first sorted by their remainder under the stride, so that each tap adds to long runs.
    """
    shape, source, target, _ = region(window)
    axes, stride = len(shape), window.stride
    lengths = [-(-length // step) for length, step in zip(shape, stride)]
    planes = np.zeros((len(total), *stride, *lengths, total.shape[-1]), total.dtype)
    for tap, place in tap_places(window.kernel, stride, window.dilation, window.out):
        view = planes[place]
        view += taps[tap]
    interleaved = planes.transpose(0, *[i + k for i in range(1, axes + 1) for k in (axes, 0)], -1)
    padded = interleaved.reshape(len(total), *map(operator.mul, lengths, stride), total.shape[-1])
    view = total[source]
    view += padded[target]


@lru_cache(maxsize=1024)
def tap_places(kernel: Sizes, stride: Sizes, dilation: Sizes, counts: Sizes) -> list[tuple[Any, Any]]:
    """For each tap, its index in the taps and in the planes of `fold`."""
    places = []
    for tap in np.ndindex(kernel):
        firsts, remainders = zip(*map(divmod, map(operator.mul, tap, dilation), stride))
        spans = [slice(first, first + count) for first, count in zip(firsts, counts)]
        places.append(((slice(None), *tap), (slice(None), *remainders, *spans)))
    return places


def taps_in(window: Window) -> int:
    return math.prod(window.kernel)
