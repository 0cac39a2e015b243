"""NumPy's arithmetic, sums and copies, on the thread pool when the arrays are large. It imports no Numba.

Anything else, a tensor included, goes to NumPy. So does float64 arithmetic, whose usual neighbours are
LAPACK's routines: BLAS's threads spin after those, on the cores that the pool would need.
"""

import operator
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from .. import kernels

Sizes = tuple[int, ...]
LARGE = 1 << 15  # entries


def serves(x: Any) -> bool:
    return (
        type(x) is np.ndarray
        and (x.size >= LARGE or bool(kernels.forced_on))
        and x.dtype == np.float32
        and kernels.serves(x.dtype, min(x.size, kernels.WORTH_A_HINT - 1))
    )


def arithmetic(plain: Callable[[Any, Any], Any], ndarray: Any = np.ndarray) -> Callable[[Any, Any], Any]:
    def function(a: Any, b: Any) -> Any:
        if (type(a) is ndarray and a.size >= LARGE) or (type(b) is ndarray and b.size >= LARGE):
            found = kernels.strided.combine(plain, a, b) if serves(a) or serves(b) else None
            if found is not None:
                return found
        return plain(a, b)

    return function


add, subtract, multiply, divide = map(
    arithmetic, (operator.add, operator.sub, operator.mul, operator.truediv)
)


def where(mask: Any, a: Any, b: Any) -> Any:
    if (serves(a) or serves(b)) and type(mask) is np.ndarray and mask.dtype == bool:
        found = kernels.strided.combine(np.where, a, b, mask)
        if found is not None:
            return found
    return np.where(mask, a, b)


def in_order(x: Any) -> Any:
    """`x` in C order if it is large, and else as it is."""
    if type(x) is np.ndarray and not x.flags.c_contiguous and kernels.serves(x.dtype, x.size // 2):
        return kernels.strided.copy(x, np.empty(x.shape, x.dtype))
    return x


def filled(x: Any, shape: Sizes) -> Any:
    """`x` broadcast to `shape`, in memory of its own."""
    out = np.empty(shape, x.dtype)
    if out.size >= LARGE and serves(out):
        return kernels.strided.copy(np.broadcast_to(x, shape), out)
    out[...] = x
    return out


def runs(shape: Sizes, *strides: Sizes) -> list[Sizes]:
    """The axes, as a length and each array's stride. Those that all arrays step through as one are merged."""
    merged: list[Sizes] = []
    for length, *steps in zip(shape, *strides):
        if length != 1:
            if merged and merged[-1][1:] == tuple(step * length for step in steps):
                length *= merged.pop()[0]
            merged.append((length, *steps))
    return merged


@lru_cache(maxsize=1024)
def can_view(shape: Sizes, strides: Sizes, new: Sizes) -> bool:
    """Whether NumPy reshapes such an array without a copy: no new axis may span two runs."""
    new = np.broadcast_to(0, shape).reshape(new).shape  # which works out a -1, and refuses a wrong size
    ends = accumulate((run[0] for run in runs(shape, strides)), operator.mul)
    return 0 in shape or set(ends) <= set(accumulate(new, operator.mul))


def reshaped(x: Any, shape: Sizes) -> Any:
    if type(x) is np.ndarray and not x.flags.c_contiguous and not can_view(x.shape, x.strides, shape):
        x = in_order(x)
    return x.reshape(shape)


def reduced(ufunc: np.ufunc, x: Any, axis: Sizes | None, keepdims: bool) -> Any:
    """`ufunc.reduce` for add, maximum or minimum; or None if that is NumPy's job."""
    return kernels.sums.reduce(ufunc, x, axis, keepdims) if serves(x) else None
