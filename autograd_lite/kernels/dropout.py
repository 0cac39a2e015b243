"""Dropout. The mask is a hash of the seed and the entry's place in C order, so it is never stored."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import shares
from .compiler import Pointer, inline
from .layout import channels_first
from .pool import kernel, part
from .simd import astype, iota, lanes, load, store, where


@inline
def survives(index: Any, seed: int, threshold: int) -> Any:
    """The mask at a vector of integer indices. It is the op `survivors`, lane by lane."""
    h = astype(index, np.uint32) + seed
    h = (h ^ (h >> 16)) * 0x21F0AAAD ^ (seed >> 32)
    return ((h ^ (h >> 15)) * 0x735A2D97) >> 1 >= threshold


@kernel
def drop(
    share: int, shares: int, size: int, x: Pointer, out: Pointer, seed: int, threshold: int, scale: float
) -> None:
    start, stop = part(size, share, shares, 64)
    for at in range(start, stop, lanes(x)):
        v, keep = load(x, at, stop - at), survives(astype(iota(x), np.uint32) + at, seed, threshold)
        store(out, at, where(keep, v * scale, v * 0), stop - at)


def dropout(x: NDArray[Any], seed: int, threshold: int, scale: float) -> NDArray[Any]:
    """It is its own vjp."""
    out = np.empty(x.shape, x.dtype)
    x = channels_first(x) if x.ndim > 1 else np.ascontiguousarray(x)
    drop(shares(2 * x.size), x.size, x, out, seed, threshold, scale)
    return out
