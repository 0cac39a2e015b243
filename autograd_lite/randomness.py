"""The one random stream behind initialisation, dropout and shuffling."""

from __future__ import annotations

from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

# `gradcheck` draws from a copy, which it can rewind without disturbing other threads.
stand_in: ContextVar[np.random.Generator | None] = ContextVar("stand_in", default=None)


@cache
def shared() -> np.random.Generator:
    return np.random.default_rng()


def generator() -> np.random.Generator:
    """The generator that `manual_seed` seeds and `ag.save` stores. Only `gradcheck` swaps it for another."""
    return stand_in.get() or shared()


def manual_seed(n: int) -> None:
    """Seed initialisation, dropout, shuffling and `ag.rng()`."""
    stream: Any = generator().bit_generator
    stream.__setstate__(np.random.PCG64(n).__getstate__())  # unlike `state`, this also seeds `spawn`
