"""Running sums and products along an axis, and the differences that undo them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .. import kernels
from ..arrays import FUNCTIONS, Array, implements
from ..arrays.indexing import MOVES
from ..core import Op, Tensor, as_tensor
from .arguments import at_axis, floating, implements_if_present, tensors
from .batching import over_axes
from .reductions import along_first_axis, axes_of, kept_shape


def part(x: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return x[at_axis(axis, slice(start, stop))]


def sums_from_the_end(g: Array, axis: int) -> Array:
    return np.flip(running_sum(np.flip(g, axis), axis=axis), axis)


def cumprod_rule(g: Array, out: Array, x: Array, axis: int) -> Array:
    """`x` receives `g` times the other factors, summed over the products that each entry went into."""
    if not isinstance(out, Tensor):  # dividing is quick, but its own derivatives cancel near 0
        terms = g * out
        if np.isfinite(terms).all() and abs(out).min(initial=1) > np.sqrt(np.finfo(out.dtype).tiny):
            return sums_from_the_end(terms, axis) / x
    # Solve s[i] = g[i] + x[i + 1] * s[i + 1], doubling the reach of each entry in every round.
    factors, reach = part(x, axis, 1, None), 1
    while reach < x.shape[axis]:
        later, usable = part(g, axis, reach, None), factors
        if (overflowed := np.isinf(factors)).any() and np.isfinite(x).all():
            usable = np.where(overflowed & (later == 0), 0, factors)  # really finite, so 0 times it is 0
        head = part(g, axis, None, -reach) + usable * later
        g = np.concatenate([head, part(g, axis, -reach, None)], axis)
        factors = part(factors, axis, None, -reach) * part(factors, axis, reach, None)
        reach *= 2
    return np.concatenate([part(g, axis, None, 1), part(g, axis, 1, None) * part(out, axis, None, -1)], axis)


def running_totals(x: Array, axis: int) -> Array:
    if kernels.serves(x.dtype, x.size):
        return kernels.sums.running(x, axis)
    if x.dtype.char in "efF" and x.shape[axis] > (1 if x.dtype == np.float16 else 256):  # or they would drift
        return np.cumsum(x, axis, np.promote_types(x.dtype, np.float64)).astype(x.dtype)
    return np.cumsum(x, axis)


running_sum: Op = Op(
    "cumsum", running_totals, lambda g, out, x, axis: sums_from_the_end(g, axis), batch=over_axes, **MOVES
)
running_product = Op("cumprod", np.cumprod, cumprod_rule, batch=over_axes)


def scan(op: Op) -> Callable[..., Any]:
    def function(a: Array, axis: int | None = None, dtype: Any = None) -> Any:
        a = as_tensor(a, dtype)
        if axis is None or not a.ndim:
            a, axis = a.ravel(), axis or 0
        return as_tensor(op(a, axis=normalize_axis_index(axis, a.ndim)), dtype)

    return function


def doubling_scan(ufunc: np.ufunc) -> Callable[..., Any]:
    """`ufunc.accumulate` for an associative ufunc, in log2(n) calls of it."""

    def function(x: Array, axis: int) -> Any:
        x, axis, reach = x.copy(), normalize_axis_index(axis, x.ndim), 1
        while reach < x.shape[axis]:
            tail = ufunc(part(x, axis, None, -reach), part(x, axis, reach, None))
            x = np.concatenate([part(x, axis, None, reach), tail], axis)
            reach *= 2
        return x

    return function


def cumulative(numpy_function: Any, identity: int) -> Callable[..., Any]:
    """The array API's form of cumsum or cumprod."""

    def function(
        x: Array, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
    ) -> Any:
        if axis is None and x.ndim > 1:
            raise ValueError(f"a running total of shape {x.shape} needs axis=")
        out = numpy_function(x, axis, dtype)
        if not include_initial:
            return out
        first = np.full(kept_shape(out, axes_of(out, axis)), identity, out.dtype)
        return np.concatenate([first, out], axis or 0)

    return function


implements_if_present("cumulative_sum", cumulative(np.cumsum, 0))
implements_if_present("cumulative_prod", cumulative(np.cumprod, 1))
cumsum = implements(np.cumsum)(scan(running_sum))
cumprod = implements(np.cumprod)(scan(running_product))
FUNCTIONS[np.add, "accumulate"] = along_first_axis(cumsum)
FUNCTIONS[np.multiply, "accumulate"] = along_first_axis(cumprod)
for associative in (np.maximum, np.minimum, np.fmax, np.fmin, np.logaddexp):
    FUNCTIONS[associative, "accumulate"] = along_first_axis(doubling_scan(associative))


@implements(np.diff)
def diff(a: Array, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"diff needs an order n >= 0, not {n}")
    a = as_tensor(a)
    if n == 0:
        return a
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not None or append is not None:
        pieces = tensors(*(piece for piece in (prepend, a, append) if piece is not None))
        edge = kept_shape(a, (axis,))
        a = np.concatenate([piece if piece.ndim else np.broadcast_to(piece, edge) for piece in pieces], axis)
    subtract: Any = np.not_equal if a.dtype == bool else np.subtract
    for _ in range(n):
        a = subtract(part(a, axis, 1, None), part(a, axis, None, -1))
    return a


def along(vector: Array, axis: int, ndim: int) -> Array:
    """`vector`, shaped to broadcast along `axis`."""
    return vector.reshape(-1, *[1] * (ndim - 1 - axis))


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = as_tensor(y)
    axis = normalize_axis_index(axis, y.ndim)
    if x is not None:
        x = as_tensor(x)
        dx = along(diff(x), axis, y.ndim) if x.ndim == 1 else diff(x, axis=axis - y.ndim)
    return ((part(y, axis, 1, None) + part(y, axis, None, -1)) * dx / 2).sum(axis)


def slopes(f: Array, spacing: Any, axis: int, edge_order: int) -> Any:
    """The slope at each sample of the parabola through it and its neighbours."""
    length, spacing = f.shape[axis], floating(spacing)
    if length <= edge_order:
        raise ValueError(f"gradient needs more than {edge_order} samples along axis {axis}, not {length}")
    if spacing.shape not in ((), (length,)):
        raise ValueError(f"gradient needs one spacing or {length} coordinates, not shape {spacing.shape}")
    steps = diff(spacing) if spacing.ndim else np.broadcast_to(spacing, length - 1)
    steps = along(as_tensor(steps, f.dtype), axis, f.ndim)
    chords = diff(f, axis=axis) / steps
    bends = diff(chords, axis=axis) / (steps[1:] + steps[:-1])
    first, last = part(chords, axis, None, 1), part(chords, axis, -1, None)
    if edge_order == 2:
        first = first - part(bends, axis, None, 1) * steps[:1]
        last = last + part(bends, axis, -1, None) * steps[-1:]
    if spacing.ndim:
        middle = part(chords, axis, None, -1) + bends * steps[:-1]
    else:  # the sample itself cancels, and must not bring in its NaN
        middle = (part(f, axis, 2, None) - part(f, axis, None, -2)) / (2 * steps[1:])
    return np.concatenate([first, middle, last], axis)


@implements(np.gradient)
def gradient(f: Array, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = floating(f)
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    if len(spacings) < 2 and not any(as_tensor(spacing).ndim for spacing in spacings):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        raise ValueError("gradient takes one spacing, or one for each axis, and an edge_order of 1 or 2")
    results = tuple(slopes(f, spacing, i, edge_order) for spacing, i in zip(spacings, axes))
    return results[0] if len(results) == 1 else results
