"""Sharing large array work between cores. NumPy releases the GIL, so plain threads are enough."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

Result = TypeVar("Result")

MOST_THREADS = 8  # beyond this they only queue for the GIL
# In microseconds:
BRIEF = 8.0  # work too short for BLAS to use its threads on
SHARE = 220.0  # work that repays waking a thread, and handing the GIL to and fro
LEAD = 30.0  # how much sooner the calling thread starts than the others


class Crew:
    """The worker threads, and the BLAS libraries that they take turns with."""

    spinning_until = 0.0  # the time when BLAS's own threads go back to sleep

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
    if microseconds < BRIEF or not (team := crew()).busy.acquire(blocking=False):
        return [work(0, length)]
    settings = [library.get_num_threads() for library in team.blas]
    try:
        for library in team.blas:
            library.set_num_threads(1)
        shares = min(min(settings, default=1), MOST_THREADS, length, int(microseconds / SHARE))
        if shares < 2:
            return [work(0, length)]
        each = length * (1 - LEAD / microseconds) / shares
        first, *others = pairwise([0, *[length - max(round(each * i), i) for i in reversed(range(shares))]])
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
