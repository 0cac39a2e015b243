"""Pooling, with channels last.

Each kernel visits the pixels of its result and gathers from a box of its source: a window's inputs on the way
forward, and the windows over an input on the way back. So nothing is zeroed first or written twice.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from . import shares
from .compiler import Pointer, inline
from .layout import Array, channels_last, to_first
from .pool import kernel, part
from .simd import astype, lanes, load, load_as, splat, store, to_bits, where
from .windows import Bins, Span, Window, areas


class Boxes(NamedTuple):
    """What each pixel of a result gathers. A row is a line of pixels along the last axis."""

    rows: int  # in one image of the result
    length: int  # of those rows
    pixels: int  # in one image of the source
    step: int  # between a box's pixels along a row
    single: int  # pixels at the start of a row that gather from one column, and so need no loop
    double: int  # and from two


def gathering(begin: Any, add: Any, finish: Any) -> Callable[..., None]:
    """The kernel that folds `add` over each box.

    Row r of the result gathers from the source rows that start at the pixels `starts[ends[r]:ends[r + 1]]`.
    Along those, its pixel i takes `spans[2 * i + 1]` pixels from `spans[2 * i]` on. `extra` is each pool's
    own: the pixels chosen, or the reciprocals of the areas.
    """

    @kernel
    def gather(
        share: int,
        shares: int,
        plan: Pointer,
        ends: Pointer,
        starts: Pointer,
        spans: Pointer,
        batch: int,
        channels: int,
        x: Pointer,
        out: Pointer,
        extra: Pointer,
        keep: bool,
    ) -> None:
        boxes = Boxes(plan[0], plan[1], plan[2], plan[3], plan[4], plan[5])
        first, stop = part(batch * boxes.rows, share, shares)
        for line in range(first, stop):
            image, row = line // boxes.rows * boxes.pixels, line % boxes.rows
            lo, hi = ends[row], ends[row + 1]
            for c in range(0, channels, lanes(x)):
                source, target, count = image * channels + c, line * boxes.length * channels + c, channels - c
                done = boxes.single if hi - lo == 1 else 0
                for i in range(done):
                    here, pixel = row * boxes.length + i, starts[lo] + spans[2 * i]
                    state = add(begin(x, pixel), x, extra, source + pixel * channels, count, pixel, here)
                    finish(state, out, extra, target + i * channels, count, here, keep)
                if boxes.double and 0 < hi - lo <= 2:
                    done, top, down = boxes.double, starts[lo], starts[hi - 1] - starts[lo]
                    for i in range(done):
                        here, pixel = row * boxes.length + i, top + spans[2 * i]
                        state = begin(x, pixel)
                        for p in (pixel, pixel + boxes.step):
                            state = add(state, x, extra, source + p * channels, count, p, here)
                        if down:
                            for p in (pixel + down, pixel + down + boxes.step):
                                state = add(state, x, extra, source + p * channels, count, p, here)
                        finish(state, out, extra, target + i * channels, count, here, keep)
                for i in range(done, boxes.length):
                    here, offset, length = row * boxes.length + i, spans[2 * i], spans[2 * i + 1] * (lo < hi)
                    j, left, pixel = lo, length, starts[lo] + offset
                    state = begin(x, pixel)
                    while left:  # one loop, as LLVM would unroll two for lengths that they never have
                        state = add(state, x, extra, source + pixel * channels, count, pixel, here)
                        left, pixel = left - 1, pixel + boxes.step
                        if not left and j + 1 < hi:
                            j, left, pixel = j + 1, length, starts[j + 1] + offset
                    finish(state, out, extra, target + i * channels, count, here, keep)

    return gather


@inline
def lowest(x: Pointer, pixel: int) -> Any:
    return splat(x, -np.inf), splat(to_bits(splat(x, 0)), pixel)


@inline
def zero(x: Pointer, pixel: int) -> Any:
    return splat(x, 0)


@inline
def wide_zero(x: Pointer, pixel: int) -> Any:
    """A window may be a whole image, whose sum would drift in float32."""
    return astype(splat(x, 0), np.float64)


@inline
def add_if_larger(state: Any, x: Pointer, chosen: Pointer, at: int, count: int, pixel: int, here: int) -> Any:
    (best, place), value = state, load(x, at, count)
    better = ~(value <= best) & (best == best)  # the first NaN beats every number
    return where(better, value, best), where(better, pixel, place)


@inline
def add_if_chosen(total: Any, g: Pointer, chosen: Pointer, at: int, count: int, pixel: int, here: int) -> Any:
    return total + where(load_as(to_bits(total), chosen, at, count) == here, load(g, at, count), 0)


@inline
def add_entry(total: Any, x: Pointer, scales: Pointer, at: int, count: int, pixel: int, here: int) -> Any:
    return total + load_as(total, x, at, count)


@inline
def add_share(total: Any, g: Pointer, scales: Pointer, at: int, count: int, pixel: int, here: int) -> Any:
    return total + load(g, at, count) * scales[pixel]


@inline
def store_maximum(
    state: Any, out: Pointer, chosen: Pointer, at: int, count: int, here: int, keep: bool
) -> None:
    store(out, at, state[0], count)
    if keep:
        store(chosen, at, state[1], count)


@inline
def store_mean(total: Any, out: Pointer, scales: Pointer, at: int, count: int, here: int, keep: bool) -> None:
    store(out, at, total * scales[here], count)


@inline
def store_total(total: Any, out: Pointer, extra: Pointer, at: int, count: int, here: int, keep: bool) -> None:
    store(out, at, total, count)


maxima = gathering(lowest, add_if_larger, store_maximum)
means = gathering(wide_zero, add_entry, store_mean)
from_maxima = gathering(zero, add_if_chosen, store_total)
from_means = gathering(zero, add_share, store_total)


def covering(span: Span, size: int) -> Span:
    """For each input along an axis, the windows from the first to the last that may hold it."""
    starts, counts, step = span
    lasts, inputs = starts + (counts - 1) * step, np.arange(size)
    # With dilation, padding makes the edges of the windows go back and forth.
    first = np.searchsorted(np.maximum.accumulate(lasts), inputs)
    stop = np.searchsorted(np.minimum.accumulate(starts[::-1])[::-1], inputs, "right")
    return first, np.maximum(stop - first, 0), 1


@lru_cache(maxsize=256)
def plan(window: Window | Bins, backward: bool) -> tuple[Array, Array, Array, Array]:
    spans, source = window.spans(), window.size
    if backward:
        spans, source = list(map(covering, spans, window.size)), window.out
    rows, inside = np.zeros((1, 1), np.int64), np.ones((1, 1), bool)  # (rows of the result, rows of a box)
    for (starts, counts, step), size in zip(spans[:-1], source):
        taps, shape = np.arange(counts.max()), (len(rows) * len(starts), rows.shape[1] * counts.max())
        rows = (rows[:, None, :, None] * size + (starts[:, None] + step * taps)[:, None]).reshape(shape)
        inside = (inside[:, None, :, None] & (taps < counts[:, None])[:, None]).reshape(shape)
    starts, counts, step = spans[-1]
    single, double = (int(np.argmin(np.r_[counts == count, False])) for count in (1, 2))
    boxes = np.array(Boxes(len(rows), len(starts), math.prod(source), step, single, double), np.int64)
    return boxes, np.r_[0, inside.sum(1).cumsum()], np.r_[rows[inside] * source[-1], 0], np.c_[starts, counts]


@lru_cache(maxsize=64)
def scales(window: Window | Bins, count_include_pad: bool, divisor: int | None) -> Array:
    return np.ones(window.out) / (divisor or areas(window, count_include_pad))


def gathered(
    gather: Any, x: Array, window: Window | Bins, backward: bool, extra: Array, keep: bool = False
) -> Array:
    (batch, channels), space = x.shape[:2], window.size if backward else window.out
    out = np.empty((batch, *space, channels), x.dtype)
    gather(
        shares(x.size + out.size),
        *plan(window, backward),
        batch,
        channels,
        channels_last(x),
        out,
        extra,
        keep,
    )
    return to_first(out)


def max_pool(x: Array, window: Window | Bins, choose: bool = True) -> tuple[Array, Array]:
    """Each window's maximum and, if asked to `choose`, the number of its first pixel that has it."""
    chosen = np.empty((len(x) * choose, *window.out, x.shape[1]), np.int32)
    return gathered(maxima, x, window, False, chosen, choose), to_first(chosen)


def max_pool_backward(g: Array, chosen: Array, window: Window | Bins) -> Array:
    return gathered(from_maxima, g, window, True, channels_last(chosen))


def avg_pool(x: Array, window: Window | Bins, count_include_pad: bool, divisor: int | None) -> Array:
    return gathered(means, x, window, False, scales(window, count_include_pad, divisor))


def avg_pool_backward(g: Array, window: Window | Bins, count_include_pad: bool, divisor: int | None) -> Array:
    return gathered(from_means, g, window, True, scales(window, count_include_pad, divisor))
