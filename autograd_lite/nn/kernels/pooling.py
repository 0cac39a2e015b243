"""Pooling. `pool` adds up the `chosen` taps of each window, and `unpool` is its adjoint."""

import math
from typing import Any

import numpy as np

from ...engine import Array, Op, Tensor, state, value_of
from ...parallel import each_block
from .windows import Window, fold, shown, stored, strided_taps, taps_in, tiles, unfold


def tap_axes(window: Window) -> tuple[int, ...]:
    return tuple(range(1, 1 + len(window.kernel)))


def gather(x: Array, window: Window, chosen: Array) -> Array:
    """`chosen` marks taps, in the shape that `unfold` gives. None takes them all."""
    x = stored(x)
    out = np.empty((len(x), *window.out, x.shape[-1]), x.dtype)

    def work(channels: slice) -> None:
        taps = unfold(x[channels], window, 0, window.out[0])
        taps = np.ascontiguousarray(taps) if chosen is None else np.where(chosen[channels], taps, 0)
        np.add.reduce(taps, tap_axes(window), out=out[channels])

    each_block(work, len(x), out.size * taps_in(window), passes=3)
    return shown(out)


def scatter(g: Array, window: Window, chosen: Array) -> Array:
    g = stored(g)
    total = np.empty((len(g), *window.size, g.shape[-1]), g.dtype)
    each_tap, exact = g[:, *[None] * len(window.kernel)], tiles(window)

    def work(channels: slice) -> None:
        marks = True if chosen is None else chosen[channels]
        if exact:
            np.multiply(each_tap[channels], marks, out=strided_taps(total[channels], window, window.out[0]))
        else:
            total[channels] = 0
            taps = each_tap[channels] * marks
            taps = np.broadcast_to(taps, (len(taps), *window.kernel, *g.shape[1:]))
            fold(taps, window, 0, window.out[0], total[channels])

    each_block(work, len(g), g.size * taps_in(window), passes=10)
    return shown(total)


def largest(x: Array, window: Window, mark: bool) -> tuple[Array, Array]:
    """Each window's maximum and, if asked to `mark` it, the first tap that has it."""
    x = stored(x)
    shape = (len(x), taps_in(window), math.prod(window.out) * x.shape[-1])
    out = np.empty((len(x), 1, shape[2]), x.dtype)
    chosen = np.empty(shape if mark else 0, bool)

    def work(channels: slice) -> None:
        taps = np.ascontiguousarray(unfold(x[channels], window, 0, window.out[0], -np.inf))
        taps = taps.reshape(len(taps), *shape[1:])
        best = np.maximum.reduce(taps, axis=1, keepdims=True, out=out[channels])
        if mark:
            hits = np.equal(taps, best, out=chosen[channels])
            if np.isnan(best.max(initial=0)):
                hits |= np.isnan(taps)
            seen = hits[:, 0].copy()
            for tap in range(1, shape[1]):
                np.greater(hits[:, tap], seen, out=hits[:, tap])
                seen |= hits[:, tap]

    each_block(work, len(x), math.prod(shape), passes=10 if mark else 5)
    marks = chosen.reshape(len(x), *window.kernel, *window.out, x.shape[-1]) if mark else None
    return shown(out.reshape(len(x), *window.out, x.shape[-1])), marks


def spread_out(g: Array, out: Array, x: Array, window: Window, chosen: Array) -> Array:
    return unpool(g, window=window, chosen=chosen)


PICKS: dict[str, Any] = {"selects": True, "unread": "out args"}
pool = Op("pool", gather, spread_out, **PICKS)
unpool: Op = Op("unpool", scatter, lambda g, out, y, **how: pool(g, **how), **PICKS)
maximum = Op("max_pool", lambda x, window, chosen: largest(x, window, False)[0], spread_out, **PICKS)


def max_pool(x: Tensor, window: Window) -> Tensor:
    """The marks come out of the same sweep as the maxima, and become a setting of the node."""
    value = value_of(x)
    out, chosen = largest(value, window, mark=x.requires_grad and state.recording)
    return maximum.record([value], {"window": window, "chosen": chosen}, [x._node], out)
