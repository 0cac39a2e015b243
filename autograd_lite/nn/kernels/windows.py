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
from ...parallel import blocks

Sizes = tuple[int, ...]
TILE = 1 << 16  # entries transposed at a time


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
    if x.size <= TILE or moved.flags.c_contiguous or not x.flags.c_contiguous:
        return np.ascontiguousarray(moved) if dtype is None else np.array(moved, dtype, order="C")
    out = np.empty(moved.shape, dtype or x.dtype)
    source, target = x.reshape(len(x), -1), out.reshape(-1, len(x))
    for span in blocks(0, len(target), TILE // len(x)):
        target[span] = source[:, span].copy().T  # transposing from beyond the cache is several times slower
    return out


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


@lru_cache(maxsize=1024)
def tap_layout(window: Window, rows: int, shape: Sizes, itemsize: int, corner: Sizes) -> tuple[Any, ...]:
    """The shape, offset and strides of `strided_taps`."""
    channel, *space, batch = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    within, across = (map(operator.mul, space, steps) for steps in (window.dilation, window.stride))
    offset = sum(map(operator.mul, space, corner))
    return (
        (shape[0], *window.kernel, rows, *window.out[1:], shape[-1]),
        offset,
        (channel, *within, *across, batch),
    )


def strided_taps(padded: Array, window: Window, rows: int, corner: Sizes = ()) -> Array:
    """A view (channels, *kernel, rows, *out[1:], batch) of a contiguous array, from `corner` of its space."""
    shape, offset, strides = tap_layout(window, rows, padded.shape, padded.itemsize, corner)
    return np.ndarray(shape, padded.dtype, padded, offset, strides)


def unfold(x: Array, window: Window, start: int, stop: int, fill: float = 0) -> Array:
    """The entry under each tap of each window, for rows `start` to `stop` of the output."""
    shape, source, target, margins = region(window, start, stop)
    if not margins:
        return strided_taps(x, window, stop - start, tuple([span.start for span in source[1:]]))
    padded = np.empty((len(x), *shape, x.shape[-1]), x.dtype)
    padded[target] = x[source]
    for margin in margins:
        padded[margin] = fill
    return strided_taps(padded, window, stop - start)


def fold(taps: Array, window: Window, start: int, stop: int, total: Array) -> None:
    """The adjoint of `unfold`: add each tap to the entry of `total` that it lay over.

    Entries are first sorted by their remainder under the stride, so that each tap adds to long runs.
    """
    shape, source, target, _ = region(window, start, stop)
    axes, stride, counts = len(shape), window.stride, (stop - start, *window.out[1:])
    lengths = [-(-length // step) for length, step in zip(shape, stride)]
    planes = np.zeros((len(total), *stride, *lengths, total.shape[-1]), total.dtype)
    for tap, place in tap_places(window.kernel, stride, window.dilation, counts):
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


@lru_cache(maxsize=1024)
def tiles(window: Window) -> bool:
    """Whether the windows cover the input exactly once."""
    return all(
        kernel == stride and dilation == 1 and not before and size == out * stride
        for kernel, stride, dilation, before, size, out in zip(*window)
    )


def taps_in(window: Window) -> int:
    return math.prod(window.kernel)
