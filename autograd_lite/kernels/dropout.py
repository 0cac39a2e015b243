"""Dropout's mask, as a hash of the seed and the entry's place in C order. It needs no storage."""

from typing import Any

import numpy as np

from .compiler import inline
from .simd import astype


@inline
def survives(index: Any, seed: int, threshold: int) -> Any:
    """The mask at a vector of integer indices. It is the op `survivors`, lane by lane."""
    h = astype(index, np.uint32) + seed
    h = (h ^ (h >> 16)) * 0x21F0AAAD ^ (seed >> 32)
    return ((h ^ (h >> 15)) * 0x735A2D97) >> 1 >= threshold
