"""An optimizer's rule, which is written for arrays, as one sweep over vectors."""

import inspect
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

from . import simd
from .compiler import Pointer, inline
from .pool import kernel, part
from .simd import any_lane, is_double, lanes, load, splat, store, where


def on_vectors(function: Any) -> Callable[..., Any]:
    """Compile a function and those that it calls, with `simd` standing in for `np`."""
    used = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    helpers = {name: on_vectors(item) for name, item in used.items() if inspect.isfunction(item)}
    return inline(FunctionType(function.__code__, function.__globals__ | helpers | {"np": simd}))


@inline
def settled(moment: Any, gradient: Any) -> Any:
    """With no gradient, a moment decays to a subnormal number and sticks there, which slows every step."""
    smallest = 2.0**-1022 if is_double(moment) else 2.0**-126
    return where((gradient == 0) & (abs(moment) < smallest), 0, moment)


@cache
def updater(definition: Callable[..., Any]) -> Callable[..., None]:
    """A kernel that applies `definition` in place to the weights `w` and the moments `a`, `b` and `c`.

    `g` is a matrix with the gradient of these sorted `rows` of `w`. Bits 1, 2 and 4 of `given` say whether
    `a`, `b` and `c` exist, and bit 8 whether the other rows take a step too, with a gradient of 0. Entries
    whose gradient exceeds `limit` are left as they are, and `skipped[0]` is then set.
    """
    rule = on_vectors(definition)

    @kernel
    def update(
        share: int,
        shares: int,
        size: int,
        height: int,
        width: int,
        rows: Pointer,
        w: Pointer,
        g: Pointer,
        a: Pointer,
        b: Pointer,
        c: Pointer,
        given: int,
        numbers: tuple[float, ...],
        limit: float,
        skipped: Pointer,
    ) -> None:
        start, stop = part(size, share, shares, 64)
        zero, k = splat(w, 0), 0
        while k < height and (rows[k] + 1) * width <= start:
            k += 1
        while start < stop:  # over the rows that have a gradient, and the gaps between them
            low = rows[k] * width if k < height else size
            inside = low <= start
            end = low + width if inside else low
            end = end if end < stop else stop
            for at in range(start, end if inside or given & 8 else start, lanes(w)):
                count = end - at
                weights = load(w, at, count)
                gradient = load(g, k * width + at - low, count) if inside else zero
                old_a = load(a, at, count) if given & 1 else zero
                old_b = load(b, at, count) if given & 2 else zero
                old_c = load(c, at, count) if given & 4 else zero
                change, new_a, new_b, new_c = rule(weights, gradient, old_a, old_b, old_c, numbers)
                huge = abs(gradient) > limit
                if any_lane(huge):
                    skipped[0] = 1
                    change, new_a = where(huge, zero, change), where(huge, old_a, new_a)
                    new_b, new_c = where(huge, old_b, new_b), where(huge, old_c, new_c)
                store(w, at, weights - change, count)
                if given & 1:
                    store(a, at, settled(new_a, gradient), count)
                if given & 2:
                    store(b, at, settled(new_b, gradient), count)
                if given & 4:
                    store(c, at, settled(new_c, gradient), count)
            start, k = end, k + inside

    return update
