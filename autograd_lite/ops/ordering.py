"""Sorting, and the statistics read off sorted values. Entries that tie share their gradients."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..arrays import FUNCTIONS, Array, deliver, implements
from ..core import Op, as_tensor, value_of
from .arguments import floating
from .batching import broadcasting
from .reductions import Axes, axes_of, kept_shape, merged
from .ties import any_ties, displacement, shared, splitting, tie_groups


def sort_rule(g: Array, out: Array, x: Array, symmetric: bool) -> Array:
    """With `symmetric`, the loss may treat tied entries alike, and so be smooth at the tie.

    `x` receives `g`, put back in the order before sorting; entries that tie share theirs.
    """
    order = np.argsort(value_of(x))
    groups = tie_groups(value_of(out))
    if any_ties(groups):
        rate = splitting(g, out, ..., groups) if symmetric and x.dtype.kind != "c" else None
        g = shared(g, groups=groups)
        if rate is not None:
            reason = "sort has no third derivative here, where entries tie: separate them a little"
            moved = np.take_along_axis(displacement(x, reason=reason), order, -1)
            g = g + rate * (moved - shared(moved, groups=groups))
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.arange(x.shape[-1]), -1)
    return np.take_along_axis(g, ranks, -1)


ordered = Op("sort", lambda x, symmetric: np.sort(x), sort_rule, selects=True, batch=broadcasting)


@implements(np.sort)
def sort(a: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    np.sort([], kind=kind, stable=stable)  # NumPy checks them; every kind gives the same values
    if axis is None:
        return ordered(a.ravel(), symmetric=True)
    if normalize_axis_index(axis, a.ndim) == a.ndim - 1:
        return ordered(a, symmetric=True)
    return ordered(a.swapaxes(axis, -1), symmetric=True).swapaxes(axis, -1)


@implements(np.partition)
def partition(a: Array, kth: Any, axis: int | None = -1) -> Any:
    """Sorted order is a partition at every `kth`, and NumPy promises no particular one."""
    np.partition(np.zeros(a.size if axis is None else a.shape[axis]), kth)  # NumPy checks the bounds
    return sort(a, axis)


def sorted_rows(a: Array, axes: Axes, skip_nan: bool) -> tuple[Array, Array, Array]:
    """The rows to reduce, sorted; how many entries of each count; and which rows give NaN."""
    rows = ordered(merged(a, axes), symmetric=False)
    if not rows.shape[-1]:
        rows = rows.sum(-1, keepdims=True) + np.nan
    numbers = np.count_nonzero(~np.isnan(rows), axis=-1, keepdims=True)
    spoilt = numbers == 0 if skip_nan else numbers < rows.shape[-1]
    return rows, np.where(spoilt, rows.shape[-1], numbers), spoilt


def neighbours(rows: Array, positions: Array, spoilt: Array) -> tuple[Array, Array]:
    """The entries on either side of fractional `positions`. NaN sorts last, so spoilt rows read that."""
    positions = np.where(spoilt, -1, positions)
    below, above = np.floor(positions).astype(np.intp), np.ceil(positions).astype(np.intp)
    return np.take_along_axis(rows, below, -1), np.take_along_axis(rows, above, -1)


def median(skip_nan: bool) -> Any:
    def function(
        a: Array, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
    ) -> Any:
        axes = axes_of(a, axis)
        rows, counts, spoilt = sorted_rows(floating(a), axes, skip_nan)
        low, high = neighbours(rows, (counts - 1) / 2, spoilt)
        result = (low / 2 + high / 2)[..., 0]
        return deliver(result.reshape(kept_shape(a, axes)) if keepdims else result[()], out)

    return function


def quantile(numpy_function: Any, skip_nan: bool) -> Any:
    def function(
        a: Array,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        a, q = as_tensor(a), np.asarray(q)
        q = q if q.ndim else q.item()
        dtype = numpy_function(np.zeros(1, a.dtype), q, method=method).dtype
        axes = axes_of(a, axis)
        rows, counts, spoilt = sorted_rows(as_tensor(a, dtype), axes, skip_nan)
        # Whatever the method, the quantile of 0, 1, 2... is the position to read.
        lengths, which = np.unique(value_of(counts), return_inverse=True)
        table = [numpy_function(np.arange(float(n)), np.ravel(q), method=method) for n in lengths]
        positions = np.reshape(table, (len(lengths), np.size(q)))[which.reshape(counts.shape[:-1])]
        result, high = neighbours(rows, positions, spoilt)
        if (fraction := (positions % 1).astype(dtype)).any():
            result = result + fraction * (high - result)
        shape = kept_shape(a, axes) if keepdims else rows.shape[:-1]
        return deliver(np.moveaxis(result, -1, 0).reshape(np.shape(q) + shape)[()], out)

    return function


FUNCTIONS[np.median] = median(skip_nan=False)
FUNCTIONS[np.nanmedian] = median(skip_nan=True)
FUNCTIONS[np.quantile] = quantile(np.quantile, skip_nan=False)
FUNCTIONS[np.nanquantile] = quantile(np.quantile, skip_nan=True)
FUNCTIONS[np.percentile] = quantile(np.percentile, skip_nan=False)
FUNCTIONS[np.nanpercentile] = quantile(np.percentile, skip_nan=True)
