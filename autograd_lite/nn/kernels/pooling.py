"""Pooling. `pool` adds up the `chosen` taps of each window, and `unpool` is its adjoint."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine import Array, Fused, Op, value_of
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
        taps = each_tap[channels] if chosen is None else each_tap[channels] * chosen[channels]
        if exact:
            strided_taps(total[channels], window, window.out[0])[...] = taps
        else:
            total[channels] = 0
            taps = np.broadcast_to(taps, (len(taps), *window.kernel, *g.shape[1:]))
            fold(taps, window, 0, window.out[0], total[channels])

    each_block(work, len(g), g.size * taps_in(window), passes=4)
    return shown(total)


def largest(x: Array, window: Window, mark: bool) -> tuple[Array, Array]:
    """Each window's maximum and, if asked to `mark` it, the first tap that has it."""
    x = stored(value_of(x))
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

    each_block(work, len(x), math.prod(shape), passes=5 if mark else 3)
    marks = chosen.reshape(len(x), *window.kernel, *window.out, x.shape[-1]) if mark else None
    return shown(out.reshape(len(x), *window.out, x.shape[-1])), marks


def max_pool_rule(
    g: Array, chosen: Array, wanted: Sequence[Any], x: Array, window: Window, mark: bool
) -> Any:
    return [unpool(g, window=window, chosen=chosen)]


pool: Op = Op("pool", gather, lambda g, out, x, **how: unpool(g, **how), selects=True)
unpool: Op = Op("unpool", scatter, lambda g, out, y, **how: pool(g, **how), selects=True)
max_pool = Fused("max_pool", largest, max_pool_rule, selects=True)
