"""Sharing large array work between cores. NumPy releases the GIL, so plain threads are enough."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import cache, lru_cache, partial
from itertools import chain, pairwise
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")

MOST_THREADS = 8  # beyond this they only queue for the GIL
SHARE = 220.0  # microseconds of work that repay waking a thread, and handing the GIL to and fro
LEAD = 30.0  # microseconds by which the calling thread starts before the others
MULTIPLY_RATE = 60_000  # multiplications in a microsecond, in a matrix product on one core
BLOCK = 1 << 18  # entries in a block: its temporaries stay in cache, and its calls outlast a GIL handover
THREADED_PRODUCT = 1 << 19  # multiplications, from which OpenBLAS uses its threads
SPIN = 0.05  # seconds that they then stay awake
# On these processors OpenBLAS has kernels that skip the packing, and so run near the peak rate. They take
# products of up to so many multiplications and, where rows meet rows, up to so many results.
AVX_512 = ("SkylakeX", "Cooperlake", "SapphireRapids")
SMALL_PRODUCT, SMALL_RESULT = 1_000_000, 1200
PLAIN = frozenset({np.ndarray, np.float32, np.float64, float, int, bool, type(None)})
NO_SETTINGS: Mapping[str, Any] = {}

# glibc returns freed memory to the system, and each training step then faults it in again, page by page.
# Freeing one large block that was never touched makes glibc keep blocks up to that size.
np.empty(31 << 20, np.uint8)


class Crew:
    """The worker threads, and the BLAS libraries that they take turns with."""

    spinning_until = 0.0

    def __init__(self) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self.blas: list[Any] = []  # with no BLAS to steer, the work stays on one thread
        with suppress(ImportError):
            from threadpoolctl import ThreadpoolController

            self.blas = ThreadpoolController().select(user_api="blas").lib_controllers
        self.small_kernels = any(getattr(library, "architecture", "") in AVX_512 for library in self.blas)
        self.pool = ThreadPoolExecutor(MOST_THREADS - 1, "autograd_lite")
        self.busy = threading.Lock()


crew = cache(Crew)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=crew.cache_clear)  # threads do not survive a fork


def in_parallel(
    work: Callable[[int, int], Result], length: int, microseconds: float, alone: bool = False
) -> list[Result]:
    """`work(start, stop)` over shares of `range(length)`, which take roughly `microseconds` in all.

    It uses as many threads as BLAS is set to, and meanwhile holds BLAS to one: after a product, BLAS's own
    threads spin for many milliseconds on the cores that ours need. `alone` does every share on this thread.
    """
    team = crew()
    if not team.busy.acquire(blocking=False):
        return [work(0, length)]
    settings = [library.get_num_threads() for library in team.blas]
    try:
        for library in team.blas:
            library.set_num_threads(1)
        shares = min(min(settings, default=1), MOST_THREADS, length, int(microseconds / SHARE))
        if shares < 2:
            return [work(0, length)]
        rest = length * (1 - LEAD / microseconds)
        ends = [length - max(round(rest * i / shares), i) for i in reversed(range(shares))]
        first, *others = pairwise([0, *ends])
        if alone:  # with the same shares, so that no result depends on timing
            return [work(*share) for share in (first, *others)]
        futures = [team.pool.submit(copy_context().run, partial(work, *share)) for share in others]
        results = [work(*first)]
        for future, share in zip(futures, others):
            results.append(work(*share) if future.cancel() else future.result())
        return results
    finally:
        for library, threads in zip(team.blas, settings):
            library.set_num_threads(threads)
        team.busy.release()


def on_blas_threads(a: Any, b: Any) -> Any:
    """`a @ b` for two matrices. Until BLAS's threads sleep again, waking ours would only cause stalls."""
    if a.size * b.shape[1] <= THREADED_PRODUCT or len(b) == 1:
        return a.dot(b)  # less overhead than `@`, and ten times as quick at outer products
    Crew.spinning_until = perf_counter() + SPIN
    return a @ b


def in_small_pieces(matrix: Any, columns: int) -> Any:
    """`matrix` as a stack of some rows each, whose products with `columns` columns suit the small kernels.

    A product that takes only a few pieces is quicker so than on BLAS's threads. Any other stays whole.
    """
    height, pieces = len(matrix), matrix.size * columns / SMALL_PRODUCT
    if 1 < pieces <= 8 and crew().small_kernels:
        height = piece(height, int(height / pieces))
    return matrix.reshape(-1, height, matrix.shape[1])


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
    """`work(block)` over `range(length)`, which stands for `entries` entries swept `passes` times."""
    if entries <= BLOCK:
        return [work(slice(0, length))]

    def share(start: int, stop: int) -> list[Result]:
        return [work(block) for block in blocks(start, stop, scale * BLOCK * length // entries)]

    with np.errstate():  # which restores the buffer size
        np.setbufsize(1024)  # ufuncs copy runs shorter than their buffer, at twice the cost
        alone = perf_counter() < Crew.spinning_until
        return [*chain(*in_parallel(share, length, entries * passes / 15_000, alone))]


def is_large(arrays: Sequence[Any]) -> bool:
    """Whether these are plain values, and the first has more than a block of entries."""
    return type(arrays[0]) is np.ndarray and arrays[0].size > BLOCK and PLAIN.issuperset(map(type, arrays))


def outermost(x: Any) -> int:
    return max(range(x.ndim), key=lambda axis: abs(x.strides[axis]) * (x.shape[axis] > 1))


def cutter(arrays: Sequence[Any], axis: int) -> Callable[[slice], list[Any]]:
    """A function from a block of the first array's `axis` to that part of each. They broadcast as usual."""
    length, after = arrays[0].shape[axis], (slice(None),) * (arrays[0].ndim - 1 - axis)
    cut = [np.ndim(array) > len(after) and array.shape[-1 - len(after)] == length for array in arrays]
    return lambda block: [
        array[..., block, *after] if is_cut else array for array, is_cut in zip(arrays, cut)
    ]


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
    results = each_block(
        lambda block: function(*parts(block))[1:], out.shape[axis], out.size, passes, scale=4
    )
    return out, *[np.concatenate(column, axis) for column in zip(*results)]
