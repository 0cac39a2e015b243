"""Arrays as the checker holds them: in double precision, with a complex number as two real ones."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ..arrays import Array
from ..core import value_of


def widened(item: Any) -> Array:
    value = value_of(item)
    return laid_out(np.asarray(value), value)


def laid_out(value: Array, like: Any) -> Array:
    """A double-precision copy of `value` in the layout of `like`, on which a faulty rule may depend."""
    dtype = np.complex128 if value.dtype.kind == "c" else np.float64
    if not isinstance(like, np.ndarray) or like.flags.c_contiguous:
        return np.array(value, dtype, order="C")
    backwards = tuple(axis for axis, stride in enumerate(like.strides) if stride < 0)
    if np.flip(like, backwards).flags.forc:
        out = np.empty_like(like, dtype)
    else:
        out = np.empty_like(like, dtype, shape=(*like.shape[:-1], 2 * like.shape[-1]))[..., ::2]
    out = np.flip(out, backwards)
    out[...] = value
    return out


def parts(array: Array) -> Array:
    """A real array as it is; a complex one with a last axis for its two parts."""
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def from_parts(values: Array, like: Array) -> Array:
    """The inverse of `parts`, for values in any shape."""
    if like.dtype.kind == "c":
        values = np.ascontiguousarray(values).view(np.complex128)
    return values.reshape(like.shape)


def flat(arrays: Sequence[Array]) -> Array:
    return np.concatenate([parts(array).ravel() for array in arrays], dtype=np.float64)


def pieces(values: Array, like: Sequence[Array]) -> list[Array]:
    """The inverse of `flat`."""
    ends = list(accumulate((array.size * (1 + (array.dtype.kind == "c")) for array in like), initial=0))
    return [from_parts(values[start:end], array) for array, start, end in zip(like, ends, ends[1:])]


def largest(values: Array) -> float:
    """The greatest finite magnitude."""
    return float(np.abs(values).max(initial=0, where=np.isfinite(values)))


def typical(x: Array) -> float:
    usable = abs(x[np.isfinite(x) & (x != 0)])
    return float(np.sum(usable / usable.size)) or 1.0


def scales(x: Array) -> Array:
    """The size of each element. Steps in proportion to it never cross 0, the commonest edge and kink."""
    return abs(x) if x.all() else np.where(x == 0, typical(x), abs(x))


def signed(rng: np.random.Generator, shape: Any) -> Array:
    """Random weights of either sign, none so small that it would hide its element."""
    draws = rng.uniform(-0.4, 0.4, shape)
    return np.asarray(draws + np.copysign(0.5, draws))


def random_seeds(rng: np.random.Generator, results: Sequence[Array]) -> list[Array]:
    """An upstream gradient for each result, which leaves out the entries that are not finite."""
    values = flat(results)
    return pieces(signed(rng, values.size) * np.isfinite(values), results)
