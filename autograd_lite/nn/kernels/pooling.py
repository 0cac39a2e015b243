"""Pooling. Each op is linear once its windows have chosen their taps, and its adjoint is its rule."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ...engine import Array, Op, Tensor, state, value_of
from ...engine.totals import has_nan
from ...speed.blocks import each_block
from .windows import (
    Window,
    copy_pixels,
    fold,
    frame_size,
    framed,
    region,
    shown,
    stored,
    strided_taps,
    taps_in,
    unfold,
)


def side_by_side(x: Array, window: Window, fill: float) -> Array:
    """The taps as (channels, taps, windows): NumPy copies short runs quickly, but computes slowly on them."""
    view = unfold(x, window, fill)
    taps = np.empty(view.shape, x.dtype)
    copy_pixels(taps, view)
    return taps.reshape(len(x), taps_in(window), math.prod(window.out) * x.shape[-1])


def apart(window: Window) -> bool:
    """Whether each tap has an entry of the input to itself, so that gradients need no adding up."""
    return window.kernel == window.stride and max(window.dilation) == 1 and not region(window).padded


def window_sums(x: Array, window: Window) -> Array:
    x = stored(x)
    out = np.empty((len(x), math.prod(window.out) * x.shape[-1]), x.dtype)

    def work(channels: slice) -> None:
        np.add.reduce(side_by_side(x[channels], window, 0), axis=1, out=out[channels])

    each_block(work, len(x), out.size * taps_in(window), passes=3)
    return shown(out.reshape(len(x), *window.out, x.shape[-1]))


def spread_evenly(g: Array, window: Window) -> Array:
    g = stored(g)
    total = np.zeros((len(g), *window.size, g.shape[-1]), g.dtype)
    taps = np.broadcast_to(g[:, *[None] * len(window.kernel)], (len(g), *window.kernel, *g.shape[1:]))

    def work(channels: slice) -> None:
        if apart(window):
            copy_pixels(strided_taps(total[channels], window), taps[channels])
        else:
            fold(taps[channels], window, total[channels])

    each_block(work, len(g), taps.size, passes=2 if apart(window) else 5)
    return shown(total)


def tap_indices(window: Window, channels: int, batch: int) -> Array:
    """The flat index of each tap in the frame."""
    shape = (channels, *frame_size(window), batch)
    return strided_taps(np.arange(math.prod(shape)).reshape(shape), window)


@lru_cache(maxsize=1024)
def leads(window: Window) -> Array:
    """A column with the number of pixels by which each tap comes before a window's last one."""
    pixels = tap_indices(window, 1, 1)[..., *[0] * len(window.out), 0].reshape(-1, 1)
    return (pixels[-1] - pixels).astype(np.min_scalar_type(pixels.max()))


@lru_cache(maxsize=16)
def last_taps(window: Window, channels: int, batch: int) -> Array:
    return tap_indices(window, channels, batch)[:, *[-1] * len(window.kernel)].flatten()


def chosen_taps(chosen: Array, window: Window) -> Array:
    """The flat index in the frame of each window's chosen tap, given its lead."""
    indices = chosen.ravel().astype(np.intp)
    indices *= -chosen.shape[-1]
    indices += last_taps(window, len(chosen), chosen.shape[-1])
    return indices


def largest(x: Array, window: Window, choose: bool) -> tuple[Array, Array]:
    """Each window's maximum and, if asked to `choose`, the lead of the first tap that has it."""
    x = stored(x)
    shape = (len(x), *window.out, x.shape[-1])
    out = np.empty((len(x), 1, math.prod(shape[1:])), x.dtype)
    chosen = np.empty(out.shape if choose else 0, leads(window).dtype)

    def work(channels: slice) -> None:
        taps = side_by_side(x[channels], window, -np.inf)
        best = np.maximum.reduce(taps, axis=1, keepdims=True, out=out[channels])
        if choose:
            hits = (taps == best) | np.isnan(taps) if has_nan(best) else taps == best
            candidates = hits.view(np.uint8) * leads(window)
            np.maximum.reduce(candidates, axis=1, keepdims=True, out=chosen[channels])

    each_block(work, len(x), out.size * taps_in(window), passes=5 if choose else 3)
    return shown(out.reshape(shape)), chosen.reshape(shape) if choose else None


def pick_chosen(x: Array, window: Window, chosen: Array) -> Array:
    return shown(framed(stored(x), window).take(chosen_taps(chosen, window)).reshape(chosen.shape))


def add_to_chosen(g: Array, window: Window, chosen: Array) -> Array:
    g, (shape, source, target, padded) = stored(g), region(window)
    total = np.empty((len(g), *window.size, g.shape[-1]), g.dtype)

    def by_index(channels: slice) -> None:
        part = total[channels]
        part.fill(0)
        frame = np.zeros((len(part), *shape, g.shape[-1]), g.dtype) if padded else part
        np.add.at(frame.ravel(), chosen_taps(chosen[channels], window), g[channels].ravel())
        if padded:
            part[source] = frame[target]

    def by_mask(channels: slice) -> None:
        part = total[channels]
        if shape != window.size:
            part.fill(0)
        taps = (chosen[channels].reshape(len(part), 1, -1) == leads(window)).astype(g.dtype)
        taps *= g[channels].reshape(len(part), 1, -1)
        view = strided_taps(part, window)
        copy_pixels(view, taps.reshape(view.shape))

    few_taps_in_long_runs = apart(window) and taps_in(window) <= 4 and g.shape[-1] >= 32
    each_block(by_mask if few_taps_in_long_runs else by_index, len(g), total.size, passes=5)
    return shown(total)


def to_chosen(g: Array, out: Array, x: Array, window: Window, chosen: Array) -> Array:
    return max_unpool(g, window=window, chosen=chosen)


PICKS: dict[str, Any] = {"selects": True, "unread": "out args"}
pool: Op = Op("pool", window_sums, lambda g, out, x, window: unpool(g, window=window), **PICKS)
unpool: Op = Op("unpool", spread_evenly, lambda g, out, y, window: pool(g, window=window), **PICKS)
maximum = Op("max_pool", lambda x, window, chosen: largest(x, window, False)[0], to_chosen, **PICKS)
pick = Op("pick_taps", pick_chosen, to_chosen, **PICKS)
max_unpool: Op = Op("max_unpool", add_to_chosen, lambda g, out, y, **how: pick(g, **how), **PICKS)


def max_pool(x: Tensor, window: Window) -> Tensor:
    """The choices come out of the same sweep as the maxima, and become a setting of the node."""
    value = value_of(x)
    out, chosen = largest(value, window, choose=x.requires_grad and state.recording)
    return maximum.record([value], {"window": window, "chosen": chosen}, [x._node], out)
