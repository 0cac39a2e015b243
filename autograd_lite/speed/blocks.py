"""Working on a large array a block at a time, so that temporaries stay in cache and cores can share it."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from time import perf_counter
from typing import Any

import numpy as np

from .threads import Crew, Result, in_parallel

BLOCK = 1 << 18  # entries: few enough for the cache, and enough for each call to outlast a GIL handover
SWEEP_RATE = 15_000  # entries in a microsecond, in one pass of a simple ufunc
PLAIN = frozenset({np.ndarray, np.float32, np.float64, float, int, bool, type(None)})
NO_SETTINGS: Mapping[str, Any] = {}


def blocks(start: int, stop: int, most: int) -> list[slice]:
    """`range(start, stop)` in nearly equal slices of at most `most` (and at least one)."""
    length = stop - start
    count = -(-length // max(most, 1))
    return [slice(start + length * i // count, start + length * (i + 1) // count) for i in range(count)]


@lru_cache(maxsize=1024)
def piece(length: int, most: int) -> int:
    """The largest divisor of `length` up to `most`; or `length` itself, if they are all far smaller."""
    return next((size for size in range(min(most, length), most // 8, -1) if not length % size), length or 1)


def each_block(
    work: Callable[[slice], Result], length: int, entries: int, passes: float, scale: int = 1
) -> list[Result]:
    """`work(block)` over `range(length)`, which stands for `entries` entries swept `passes` times.

    Work that makes few temporaries can take blocks `scale` times as large.
    """
    if entries <= BLOCK:
        return [work(slice(0, length))]

    def share(start: int, stop: int) -> list[Result]:
        return [work(block) for block in blocks(start, stop, scale * BLOCK * length // entries)]

    with np.errstate():  # which restores the buffer size
        np.setbufsize(1024)  # ufuncs copy runs shorter than their buffer, at twice the cost
        alone = perf_counter() < Crew.spinning_until  # waking our threads now would only cause stalls
        return [*chain(*in_parallel(share, length, entries * passes / SWEEP_RATE, alone))]


def is_large(arrays: Sequence[Any]) -> bool:
    """Whether these are plain values, and the first has more than a block of entries."""
    return type(arrays[0]) is np.ndarray and arrays[0].size > BLOCK and PLAIN.issuperset(map(type, arrays))


def outermost(x: Any) -> int:
    return max(range(x.ndim), key=lambda axis: abs(x.strides[axis]) * (x.shape[axis] > 1))


def cutter(arrays: Sequence[Any], axis: int) -> Callable[[slice], list[Any]]:
    """A function from a block of the first array's `axis` to that part of each. They broadcast as usual."""
    length, after = arrays[0].shape[axis], (slice(None),) * (arrays[0].ndim - 1 - axis)
    cut = [
        type(x) is np.ndarray and x.ndim > len(after) and x.shape[-1 - len(after)] == length for x in arrays
    ]
    return lambda block: [x[..., block, *after] if is_cut else x for x, is_cut in zip(arrays, cut)]


def blockwise(
    function: Callable[..., Any],
    arrays: Sequence[Any],
    passes: float,
    settings: Mapping[str, Any] = NO_SETTINGS,
) -> Any:
    """`function(*arrays)`, a block at a time if they are large, along the axis that is outermost in memory.

    The function returns an array or a tuple of them, shaped like the first argument.
    """
    lead = arrays[0]
    if not is_large(arrays) or (axis := outermost(lead)) in (settings.get("axis", [None]) or [axis]):
        return function(*arrays, **settings)
    parts, before = cutter(arrays, axis), (slice(None),) * axis
    outs: dict[int | None, Any] = {}

    def work(block: slice) -> None:
        result = function(*parts(block), **settings)
        for key, part in enumerate(result) if type(result) is tuple else [(None, result)]:
            if key not in outs:
                outs.setdefault(key, np.empty_like(lead, part.dtype))
            outs[key][*before, block] = part

    each_block(work, lead.shape[axis], lead.size, passes)
    return outs[None] if None in outs else tuple(outs[key] for key in range(len(outs)))


def filling(
    function: Callable[..., tuple[Any, ...]], arrays: Sequence[Any], passes: float, axis: int | None = None
) -> tuple[Any, ...]:
    """`blockwise` without the copy, for a `function(*arrays, out)` that writes to `out` unless it is None.

    `out` is like the first array. It returns `out` and then any small results, which are joined along `axis`.
    """
    if not is_large(arrays):
        return function(*arrays, None)
    axis = outermost(arrays[0]) if axis is None else axis
    out = np.empty_like(arrays[0])
    parts = cutter([*arrays, out], axis)
    results = each_block(lambda block: function(*parts(block))[1:], out.shape[axis], out.size, passes, 4)
    return out, *[np.concatenate(column, axis) for column in zip(*results)]
