"""The search for NaN in a large gradient. In NumPy, it would pull the whole array into one core's cache."""

import numpy as np

from . import shares
from .compiler import Pointer
from .layout import Array
from .pool import kernel, part
from .simd import any_lane, lanes, load, splat


@kernel
def find_nan(share: int, shares: int, size: int, x: Pointer, found: Pointer) -> None:
    start, stop = part(size, share, shares, 64)
    seen = splat(x, 0) != 0
    for at in range(start, stop, lanes(x)):
        values = load(x, at, stop - at)
        seen |= values != values
    if any_lane(seen):
        found[0] = 1


def has_nan(x: Array) -> bool:
    """For an array in C order."""
    found = np.zeros(1, np.int64)
    find_nan(shares(x.size), x.size, x, found)
    return bool(found[0])
