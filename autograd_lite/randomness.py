"""The one random stream behind initialisation, dropout and shuffling."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np


@cache
def generator() -> np.random.Generator:
    """The generator that `manual_seed` seeds and `ag.save` stores. It is always the same object."""
    return np.random.default_rng()


def manual_seed(n: int) -> None:
    """Seed initialisation, dropout, shuffling and `ag.rng()`."""
    stream: Any = generator().bit_generator
    stream.__setstate__(np.random.PCG64(n).__getstate__())  # unlike `state`, this also seeds `spawn`
