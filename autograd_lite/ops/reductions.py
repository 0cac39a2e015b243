"""Ops that reduce over axes."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..engine import Array, Op, as_tensor, implements, value_of

Axes = tuple[int, ...] | None


def axes_of(x: Array, axis: Any) -> Axes:
    """`axis` as a tuple of non-negative axes, or None for all of them."""
    if axis is None or (not x.ndim and axis in (0, -1)):
        return None
    if type(axis) is int and -x.ndim <= axis < x.ndim:
        return (axis % x.ndim,)
    return normalize_axis_tuple(axis, x.ndim)


def count(x: Array, axis: Axes) -> int:
    """How many entries go into each result."""
    return math.prod(x.shape if axis is None else [x.shape[i] for i in axis])


def with_axes(reduced: Array, x: Array, axis: Axes) -> Array:
    """Put back the reduced axes with length 1, so that `reduced` broadcasts against `x`."""
    if axis is None or reduced.ndim == x.ndim:
        return reduced
    return reduced.reshape([1 if i in axis else length for i, length in enumerate(x.shape)])


def filled_like(x: Array, like: Array) -> Array:
    out = np.empty_like(like, x.dtype)  # in the layout of `like`, which is what it will meet next
    out[...] = x
    return out


spread = Op("spread", filled_like, lambda g, out, x, like: g, broadcasts=True, selects=True)


def sum_rule(g: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    return spread(with_axes(g, x, axis), like=value_of(x))


def mean_rule(g: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    return sum_rule(g / max(count(x, axis), 1), out, x, axis, keepdims)


def extreme_rule(g: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    """Entries that tie for the extreme share its gradient."""
    x, out = value_of(x), value_of(out)
    chosen = x == with_axes(out, x, axis)
    if np.isnan(out).any():
        chosen = chosen | np.isnan(x)
    g = with_axes(g, x, axis)
    if np.count_nonzero(chosen) > out.size:
        g = g / chosen.sum(axis=axis, keepdims=True).astype(x.dtype)
    return g * chosen


total = Op("sum", np.add.reduce, sum_rule, selects=True)
average = Op("mean", np.mean, mean_rule, selects=True)
largest = Op("max", np.maximum.reduce, extreme_rule, selects=True)
smallest = Op("min", np.minimum.reduce, extreme_rule, selects=True)


def reduce(op: Op, a: Array, axis: Any, keepdims: bool, dtype: Any = None) -> Any:
    a = as_tensor(a, dtype)
    return op(a, axis=axes_of(a, axis), keepdims=bool(keepdims))


@implements(np.sum)
def sum_(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(total, a, axis, keepdims, dtype)


@implements(np.mean)
def mean(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(average, a, axis, keepdims, dtype)


@implements(np.max, np.amax)
def max_(a: Array, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(largest, a, axis, keepdims)


@implements(np.min, np.amin)
def min_(a: Array, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(smallest, a, axis, keepdims)
