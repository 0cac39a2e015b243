"""An optimizer's rule, which is written for arrays, as one sweep over vectors."""

import inspect
from collections.abc import Callable, Collection
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import shares, simd
from .compiler import Pointer, inline
from .lists import entries
from .pool import kernel, part
from .simd import any_lane, is_double, lanes, load, pointer, prefetch, splat, store, where

Array = NDArray[Any]
AHEAD = 512  # entries
FIELDS = 9  # of a job in the kernel's table: the weights' size, the gradient's height and width, six arrays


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
    """A kernel that applies `definition` in place, to the weights and the moments of `count` jobs.

    Bits 1, 2 and 4 of `given` say whether the moments `a`, `b` and `c` exist, and bit 8 whether rows with no
    gradient take a step too. Entries whose gradient exceeds `limit` are left as they are, and `table[0]` is
    then set.
    """
    rule = on_vectors(definition)

    @kernel
    def update(
        share: int,
        shares: int,
        like: Pointer,
        count: int,
        table: Pointer,
        given: int,
        numbers: tuple[float, ...],
        limit: float,
    ) -> None:
        for done in range(count):  # from the last, whose gradient was read last and may still be in the cache
            job = pointer(table, 1 + (count - 1 - done) * FIELDS)
            size, height, width, rows = job[0], job[1], job[2], entries(table, job[3])
            w, g = entries(like, job[4]), entries(like, job[5])
            a, b, c = entries(like, job[6]), entries(like, job[7]), entries(like, job[8])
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
                    left = end - at
                    for array in (w, a, b, c):  # the loop is too long for the CPU to run far ahead in it
                        prefetch(array, at + AHEAD)
                    prefetch(g, k * width + at - low + AHEAD)
                    weights = load(w, at, left)
                    gradient = load(g, k * width + at - low, left) if inside else zero
                    old_a = load(a, at, left) if given & 1 else zero
                    old_b = load(b, at, left) if given & 2 else zero
                    old_c = load(c, at, left) if given & 4 else zero
                    change, new_a, new_b, new_c = rule(weights, gradient, old_a, old_b, old_c, numbers)
                    huge = abs(gradient) > limit
                    if any_lane(huge):
                        table[0] = 1
                        change, new_a = where(huge, zero, change), where(huge, old_a, new_a)
                        new_b, new_c = where(huge, old_b, new_b), where(huge, old_c, new_c)
                    store(w, at, weights - change, left)
                    if given & 1:
                        store(a, at, settled(new_a, gradient), left)
                    if given & 2:
                        store(b, at, settled(new_b, gradient), left)
                    if given & 4:
                        store(c, at, settled(new_c, gradient), left)
                start, k = end, k + inside

    return update


def sweep(
    rule: Callable[..., Any],
    jobs: Collection[tuple[Array, ...]],
    names: list[str],
    numbers: tuple[float, ...],
    limit: float,
    rests: bool,
) -> bool:
    """As `optim.elementwise.on_arrays`, in one launch. Only a gradient may be out of C order."""
    fields, held, work = [0], [], 0
    for rows, w, g, a, b, c in jobs:
        held.append(g := np.ascontiguousarray(g))  # the table has only its `id`
        fields += w.size, len(rows), g.size // len(rows), id(rows), id(w), id(g), id(a), id(b), id(c)
        work += g.size if rests else w.size
    given = bool(names[0]) + 2 * bool(names[1]) + 4 * bool(names[2]) + 8 * (not rests)
    table = np.fromiter(fields, np.int64, len(fields))
    updater(rule)(shares(work), w, len(jobs), table, given, numbers, limit)
    return not table[0]
