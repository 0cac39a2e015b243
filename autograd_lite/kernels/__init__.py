"""Compiled kernels, from the extra `fast`. Arrays go in and arrays come out; nothing here knows of tensors.

This file decides when a kernel is used, and imports no Numba. `kernels.norms` and the other modules are
imported on first use, so ask `serves` before touching one.
"""

# Numba imports SciPy, which imports this; and this cannot be imported once the main script has ended.
import concurrent.futures.thread  # noqa: F401
import ctypes
import importlib.util
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

# Work is counted in entries swept once, as by one NumPy call. Sixteen multiply-adds count as one.
WORTH_COMPILING = 1 << 13
WORTH_A_THREAD = 1 << 14
WORTH_A_HINT = 1 << 22
DTYPES = frozenset({np.dtype(np.float32), np.dtype(np.float64)})

scale = ContextVar("scale", default=1.0)  # of the real job, while `vmap` asks about one example of it
forced_on: bool | None = None
forced_shares: int | None = None


def serves(dtype: np.dtype[Any], work: float) -> bool:
    """Whether a kernel should do this job. Time and history play no part, so runs repeat bit for bit."""
    work *= scale.get()
    if dtype not in DTYPES or not (work >= WORTH_COMPILING if forced_on is None else forced_on and work > 0):
        return False
    if (reason := missing()) and work >= WORTH_A_HINT:
        say(f'this would run several times as fast with the extra "fast": pip install ".[fast]" ({reason})')
    return not reason


def shares(work: float, most: int = sys.maxsize) -> int:
    """How many threads should share this work, if it can be cut into at most `most` parts."""
    if forced_shares is not None:
        return max(1, min(forced_shares, most))
    if work < 2 * WORTH_A_THREAD or most < 2:
        return 1
    team, limit = threads(), blas_threads()()
    if limit >= team <= most and work >= team * WORTH_A_THREAD:  # the usual case, without the cost of min()
        return team
    return max(1, min(int(work) // WORTH_A_THREAD, team, limit, most))


@contextmanager
def forced(on: bool, shares: int | None = None) -> Iterator[None]:
    """For tests: kernels serve every job that is not empty, or none; and cut it into so many shares."""
    global forced_on, forced_shares
    before, (forced_on, forced_shares) = (forced_on, forced_shares), (on, shares)
    try:
        yield
    finally:
        forced_on, forced_shares = before


@cache
def threads() -> int:
    """The cores that this process may use, or `OMP_NUM_THREADS` if that is fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()  # a list is for nested teams
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores


@cache
def blas_threads() -> Callable[[], int]:
    """A function that reads the limit on NumPy's OpenBLAS, which users set through threadpoolctl."""
    for name in ("scipy_openblas_get_num_threads64_", "openblas_get_num_threads"):
        with suppress(OSError, AttributeError):
            return ctypes.PyDLL(sys.modules["numpy._core._multiarray_umath"].__file__)[name]
    return threads


@cache
def missing() -> str | None:
    """Why kernels cannot run here, if they cannot."""
    keep_freed_memory()
    try:
        with interrupts_deferred():
            numba = importlib.import_module("numba")
    except ImportError as error:
        return str(error)
    return "NUMBA_DISABLE_JIT is set" if numba.config.DISABLE_JIT else None


@cache
def keep_freed_memory() -> None:
    """glibc gives freed memory back to the system, and each step of training then faults it in again.

    Have it keep blocks of up to 32 MiB, which is its limit, and up to 512 MiB of them.
    """
    if sys.platform == "linux" and not any(
        name.startswith("MALLOC_") and "THRESHOLD" in name for name in os.environ
    ):
        with suppress(AttributeError):
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(-3, 32 << 20)  # M_MMAP_THRESHOLD
            mallopt(-1, 512 << 20)  # M_TRIM_THRESHOLD


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Hold Ctrl-C back until the end. Numba would be left half imported or half updated, or swallow it."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    caught: list[Any] = []
    try:
        signal.signal(signal.SIGINT, lambda *details: caught.append(details))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught[0])


@cache
def say(message: str) -> None:
    """Tell the user, once."""
    if sys.stderr:
        print("autograd_lite:", message, file=sys.stderr)


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not importlib.util.find_spec(f"{__name__}.{name}"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with interrupts_deferred():
        return importlib.import_module(f"{__name__}.{name}")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=threads.cache_clear)  # a child often gets cores of its own
