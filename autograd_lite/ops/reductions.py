"""Ops that reduce over axes."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .. import kernels
from ..arrays import FUNCTIONS, Array, constant, deliver, implements
from ..arrays.indexing import MOVES
from ..core import Op, Tensor, as_tensor
from ..kernels import large
from .arguments import floating
from .batching import Mapped, over_axes, with_rank

Axes = tuple[int, ...] | None
add_up: Callable[..., Array] = np.add.reduce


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
    return reduced.reshape(kept_shape(x, axis))


def without_axes(reduced: Array, axis: Axes, keepdims: bool) -> Array:
    """Finish a reduction that was computed with `keepdims=True`."""
    if keepdims:
        return reduced
    return reduced[tuple(0 if axis is None or i in axis else slice(None) for i in range(reduced.ndim))]


def merged(x: Array, axis: Axes) -> Array:
    """`x` with the axes to reduce merged into one, which comes last."""
    kept = [] if axis is None else [i for i in range(x.ndim) if i not in axis]
    moved = x.transpose(kept + [i for i in range(x.ndim) if i not in kept])
    return moved.reshape(*moved.shape[: len(kept)], count(x, axis))


def kept_shape(x: Array, axis: Axes) -> tuple[int, ...]:
    """The shape of a reduction with `keepdims=True`."""
    return tuple(1 if axis is None or i in axis else length for i, length in enumerate(x.shape))


def sum_over(x: Array, axis: Axes, keepdims: bool = False) -> Array:
    """NumPy adds pairwise only along the axis that is innermost in memory. Other long sums would drift."""
    if x.size >= large.LARGE and (found := large.reduced(np.add, x, axis, keepdims)) is not None:
        return found
    if x.dtype.char in "efF" and x.size > 16 and type(x) is np.ndarray:
        pairwise = x.flags.c_contiguous and (axis is None or axis == (x.ndim - 1,))
        if not pairwise and count(x, axis) > (1 if x.dtype == np.float16 else 256):
            return add_up(x, axis, np.promote_types(x.dtype, np.float64), keepdims=keepdims).astype(x.dtype)
    return add_up(x, axis, keepdims=keepdims) if not isinstance(x, Tensor) else x.sum(axis, keepdims=keepdims)


def extreme_over(ufunc: np.ufunc) -> Callable[..., Array]:
    def forward(x: Array, axis: Axes, keepdims: bool) -> Array:
        found = large.reduced(ufunc, x, axis, keepdims)
        return ufunc.reduce(x, axis, keepdims=keepdims) if found is None else found

    return forward


def batch_to_shape(op: Op, mapped: Mapped, x: Array, shape: tuple[int, ...]) -> Any:
    return op(with_rank(x, len(shape)), shape=(len(x), *shape))


def batch_spread(op: Op, mapped: Mapped, x: Array, shape: tuple[int, ...]) -> Any:
    """NumPy is slow on short rows. With the examples innermost, the ops that follow get long ones."""
    if len(shape) < 2 or shape[-1] >= min(len(x), 8):
        return batch_to_shape(op, mapped, x, shape)
    return np.moveaxis(op(np.moveaxis(with_rank(x, len(shape)), 0, -1), shape=(*shape, len(x))), -1, 0)


spread = Op("spread", large.filled, lambda g, out, x, shape: g, batch=batch_spread, **MOVES)


def sum_rule(g: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    """`x` receives `g`, copied to every entry that went into the sum."""
    return spread(with_axes(g, x, axis), shape=x.shape)


def mean_forward(x: Array, axis: Axes, keepdims: bool) -> Array:
    if x.dtype == np.float16:
        return np.mean(x, axis, np.float64, keepdims=keepdims).astype(x.dtype)
    if x.dtype.kind != "f" or not x.size:
        return np.mean(x, axis, keepdims=keepdims)
    return sum_over(x, axis, keepdims) / count(x, axis)  # the same, in half the time


def mean_rule(g: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    """`x` receives `g`, shared equally among the entries that went into the mean."""
    wide = g.astype(np.float32) if g.dtype == np.float16 else g  # a count may be past float16's range
    return sum_rule((wide / max(count(x, axis), 1)).astype(g.dtype, copy=False), out, x, axis, keepdims)


def extreme_rule(g: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    """`x` receives `g` at the entry that was chosen, and 0 elsewhere; entries that tie share it."""
    x, out = constant(x), with_axes(constant(out), x, axis)
    if large.serves(x) and (ties := kernels.strided.combine(operator.eq, x, out)) is not None:
        return large.multiply(ties, with_axes(g, x, axis) / np.maximum(sum_over(ties, axis, True), 1))
    chosen = x == out
    if np.isnan(out).any():
        chosen = chosen | (np.isnan(x) & np.isnan(out))
    g = with_axes(g, x, axis)
    if np.count_nonzero(chosen) > out.size:
        g = (g / chosen.sum(axis, keepdims=True).astype(np.result_type(x, np.float32))).astype(g.dtype)
    return g * chosen


def products_of_others(x: Array) -> Array:
    """For each entry, the product of the rest of its row. Nothing is divided, so zeros are no trouble."""
    if x.shape[-1] < 2:
        return np.ones_like(x)
    one = np.ones((*x.shape[:-1], 1), x.dtype)
    before = np.cumprod(np.concatenate([one, x[..., :-1]], -1), -1)
    after = np.cumprod(np.concatenate([one, x[..., :0:-1]], -1), -1)
    others = before * after[..., ::-1]
    if (lost := np.isnan(others)).any():  # among finite entries, that is a zero times an overflow
        return np.where(lost & np.isfinite(x).all(-1, keepdims=True), 0, others)
    return others


def prod_rule(g: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    """`x` receives `g` times the product of the other entries."""
    order = sorted(range(x.ndim), key=lambda i: axis is None or i in axis)  # how `merged` lays them out
    others = products_of_others(merged(x, axis)).reshape([x.shape[i] for i in order])
    return with_axes(g, x, axis) * others.transpose(sorted(range(x.ndim), key=order.__getitem__))


total = Op("sum", sum_over, sum_rule, batch=over_axes, **MOVES)
average = Op("mean", mean_forward, mean_rule, batch=over_axes, **MOVES)
multiplied = Op("prod", np.multiply.reduce, prod_rule, batch=over_axes)
largest = Op("max", extreme_over(np.maximum), extreme_rule, selects=True, batch=over_axes)
smallest = Op("min", extreme_over(np.minimum), extreme_rule, selects=True, batch=over_axes)
largest_number = Op("nanmax", np.fmax.reduce, extreme_rule, selects=True, batch=over_axes)
smallest_number = Op("nanmin", np.fmin.reduce, extreme_rule, selects=True, batch=over_axes)


def masked(a: Array, where: Any, fill: Any) -> Array:
    """`a` with `fill` at the entries that the keyword `where` leaves out."""
    return a if where is True else np.where(np.broadcast_to(where, a.shape), a, fill)


def accumulation(op: Op, ufunc: np.ufunc) -> Callable[..., Any]:
    """np.sum or np.prod."""

    def function(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        a = masked(as_tensor(a, dtype), where, ufunc.identity)
        result = op(a, axis=axes_of(a, axis), keepdims=bool(keepdims))
        if initial is not None:
            result = ufunc(result, as_tensor(initial, result.dtype))
        return deliver(as_tensor(result, dtype), out)

    return function


def extreme(op: Op, ufunc: np.ufunc) -> Callable[..., Any]:
    """np.max or one of its kind."""

    def function(
        a: Array,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        a = as_tensor(a)
        params = {"axis": axes_of(a, axis), "keepdims": bool(keepdims)}
        if initial is None:
            if where is not True:
                raise ValueError(f"{op.name} with where= needs initial= too, for rows with nothing selected")
            return deliver(op(a, **params), out)
        initial = as_tensor(initial, a.dtype)
        if not a.size:
            return deliver(as_tensor(total(a, **params) + initial, a.dtype), out)
        return deliver(ufunc(op(masked(a, where, initial), **params), initial), out)

    return function


def along_first_axis(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as a ufunc's `reduce` or `accumulate`, whose default axis is 0."""

    def method(array: Array, axis: Any = 0, dtype: Any = None, **options: Any) -> Any:
        return as_tensor(function(as_tensor(array, dtype), axis, **options), dtype)

    return method


sum_ = implements(np.sum)(accumulation(total, np.add))
prod = implements(np.prod)(accumulation(multiplied, np.multiply))
max_ = implements(np.max, np.amax)(extreme(largest, np.maximum))
min_ = implements(np.min, np.amin)(extreme(smallest, np.minimum))
nanmax = implements(np.nanmax)(extreme(largest_number, np.fmax))
nanmin = implements(np.nanmin)(extreme(smallest_number, np.fmin))
REDUCES = {
    np.add: sum_,
    np.multiply: prod,
    np.maximum: max_,
    np.minimum: min_,
    np.fmax: nanmax,
    np.fmin: nanmin,
}
FUNCTIONS.update({(ufunc, "reduce"): along_first_axis(function) for ufunc, function in REDUCES.items()})


def count_where(a: Array, axis: Axes, where: Any) -> Array:
    """How many entries `where` lets into each result, in the shape that `keepdims=True` gives."""
    if where is True:
        return count(a, axis)
    return np.broadcast_to(where, a.shape).sum(axis, keepdims=True).astype(a.dtype)


@implements(np.mean)
def mean(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    a = as_tensor(a, dtype)
    axes = axes_of(a, axis)
    if where is True:
        result = average(a, axis=axes, keepdims=bool(keepdims))
    else:
        a = floating(a)
        result = sum_(a, axes, keepdims=True, where=where) / count_where(a, axes, where)
        result = without_axes(result, axes, keepdims)
    return deliver(as_tensor(result, dtype), out)


@implements(np.ptp)
def ptp(a: Array, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return deliver(max_(a, axis, keepdims=keepdims) - min_(a, axis, keepdims=keepdims), out)
