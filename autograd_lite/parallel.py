"""Sharing large array work between cores. NumPy releases the GIL, so plain threads are enough."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import cache, lru_cache, partial
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")

MOST_THREADS = 8  # beyond this they only queue for the GIL
SHARE = 250.0  # microseconds of work that repay waking a thread, and handing the GIL to and fro
MULTIPLY_RATE = 60_000  # multiplications in a microsecond, in a matrix product on one core
BLOCK = 1 << 18  # entries in a block: its temporaries stay in cache, and its calls outlast a GIL handover
THREADED_PRODUCT = 1 << 19  # multiplications, from which OpenBLAS uses its threads
SPIN = 0.05  # seconds that they then stay awake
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
        first, *others = [(length * i // shares, length * (i + 1) // shares) for i in range(shares)]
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


def blocks(start: int, stop: int, most: int) -> list[slice]:
    """`range(start, stop)` in nearly equal slices of at most `most` (and at least one)."""
    length = stop - start
    count = -(-length // max(most, 1))
    return [slice(start + length * i // count, start + length * (i + 1) // count) for i in range(count)]


@lru_cache(maxsize=1024)
def piece(length: int, most: int) -> int:
    """The largest divisor of `length` up to `most`; or `length` itself, if they are all far smaller."""
    return next((size for size in range(min(most, length), most // 8, -1) if not length % size), length or 1)


def each_block(work: Callable[[slice], object], length: int, entries: int, passes: float) -> None:
    """`work(block)` over `range(length)`, which stands for `entries` entries swept `passes` times."""
    if entries <= BLOCK:
        work(slice(0, length))
        return

    def share(start: int, stop: int) -> None:
        for block in blocks(start, stop, BLOCK * length // entries):
            work(block)

    with np.errstate():  # which restores the buffer size
        np.setbufsize(1024)  # ufuncs copy runs shorter than their buffer, at twice the cost
        in_parallel(share, length, entries * passes / 15_000, alone=perf_counter() < Crew.spinning_until)


def blockwise(
    function: Callable[..., Any],
    arrays: Sequence[Any],
    passes: float,
    axis: int | None = None,
    settings: Mapping[str, Any] = NO_SETTINGS,
) -> Any:
    """`function(*arrays)`, a block of `axis` at a time if they are large plain arrays.

    The function returns an array or a tuple of them, with the rank of the first argument, and treats each
    position along `axis` on its own. By default that is the axis which is outermost in memory.
    """
    lead = arrays[0]
    if type(lead) is not np.ndarray or lead.size <= BLOCK or not PLAIN.issuperset(map(type, arrays)):
        return function(*arrays, **settings)
    if axis is None:
        axis = max(range(lead.ndim), key=lambda i: abs(lead.strides[i]) * (lead.shape[i] > 1))
    if axis in (settings.get("axis", [None]) or [axis]):  # the function works along it
        return function(*arrays, **settings)
    length, after = lead.shape[axis], (slice(None),) * (lead.ndim - 1 - axis)
    cut = [np.ndim(array) > len(after) and array.shape[-1 - len(after)] == length for array in arrays]
    outs: dict[int | None, Any] = {}

    def work(block: slice) -> None:
        index = (..., block, *after)
        result = function(
            *[array[index] if is_cut else array for array, is_cut in zip(arrays, cut)], **settings
        )
        for key, part in enumerate(result) if type(result) is tuple else [(None, result)]:
            if key not in outs:
                shape = (*part.shape[:axis], length, *part.shape[axis + 1 :])
                outs.setdefault(key, np.empty_like(lead, part.dtype, shape=shape))
            outs[key][index] = part

    each_block(work, length, lead.size, passes)
    return outs[None] if None in outs else tuple(outs[key] for key in range(len(outs)))
