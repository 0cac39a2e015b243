"""The search for NaN in large gradients. In NumPy, it would pull each whole array into one core's cache."""

import numpy as np

from . import shares
from .compiler import Pointer
from .layout import Array
from .lists import entries
from .pool import kernel, part
from .simd import any_lane, lanes, load, prefetch, splat


@kernel
def find_nan(share: int, shares: int, like: Pointer, count: int, table: Pointer) -> None:
    """The table has the answer, then each array's size and `id`."""
    seen = splat(like, 0) != 0
    for i in range(count):
        x, (start, stop) = entries(like, table[2 * i + 2]), part(table[2 * i + 1], share, shares, 64)
        for at in range(start, stop, lanes(x)):
            prefetch(x, at + 512)
            values = load(x, at, stop - at)
            seen |= values != values
    if any_lane(seen):
        table[0] = 1


def has_nan(*arrays: Array) -> bool:
    """For arrays of one dtype, in C order."""
    fields = [0]
    for x in arrays:
        fields += x.size, id(x)
    table = np.fromiter(fields, np.int64, len(fields))
    find_nan(shares(sum(fields[1::2])), arrays[0], len(arrays), table)
    return bool(table[0])
