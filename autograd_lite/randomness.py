"""The one random stream behind initialisation, dropout and shuffling."""

from __future__ import annotations

from functools import cache

import numpy as np


@cache
def generator() -> np.random.Generator:
    """The stream. Its position is `generator().bit_generator.state`, which can be read and set."""
    return np.random.default_rng()


def manual_seed(n: int) -> None:
    """Seed initialisation, dropout and shuffling."""
    generator().bit_generator.state = np.random.PCG64(n).state
