"""Sums of exponentials. A row that is all -inf holds no probability, and has no gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import kernels
from ..arrays import FUNCTIONS, Array, constant
from ..core import Op, Tensor, as_tensor, numeric_array
from ..core.graph import holds_tensor
from ..passes.watch import is_batched
from .arguments import worth_a_kernel
from .batching import over_axes
from .elementwise import LN2, elementwise, sigmoid
from .fused import fused
from .reductions import Axes, along_first_axis, axes_of, sum_over, with_axes, without_axes


def below_peak(x: Array, axis: Axes) -> tuple[Array, Array, bool]:
    """Each row's peak; `x - peak`, where -inf stays -inf and +inf is 0; and whether all peaks are finite."""
    peak = np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf)
    if np.count_nonzero(np.isfinite(peak)) == peak.size:
        return peak, np.asarray(x - peak), True
    with np.errstate(invalid="ignore"):
        return peak, np.where(x == peak, np.where(x == -np.inf, x, 0), x - peak), False


def total_of(terms: Array, axis: Axes, finite: bool) -> Array:
    """The peak's own term is 1, so only a row that is all -inf needs raising to 1."""
    total = sum_over(terms, axis, True)
    return total if finite else np.maximum(total, 1)


def softmax_forward(x: Array, axis: Axes) -> Array:
    _, out, finite = below_peak(x, axis)
    np.exp(out, out)
    out /= total_of(out, axis, finite)
    return out


def log_softmax_forward(x: Array, axis: Axes) -> Array:
    _, out, finite = below_peak(x, axis)
    out -= np.log(total_of(np.exp(out), axis, finite))
    return out


def logsumexp_forward(x: Array, axis: Axes, keepdims: bool) -> Array:
    peak, below, finite = below_peak(x, axis)
    return without_axes(peak + np.log(total_of(np.exp(below), axis, finite)), axis, keepdims)


def softmax_rule(g: Array, out: Array, x: Array, axis: Axes) -> Array:
    return out * (g - sum_over(g * out, axis, True))


def log_softmax_rule(g: Array, out: Array, x: Array, axis: Axes) -> Array:
    if (impossible := out == -np.inf).any():
        g = np.where(impossible.all(axis=axis, keepdims=True), 0, g)
    return g - np.exp(out) * sum_over(g, axis, True)


def logsumexp_rule(g: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    return with_axes(g, x, axis) * normalized(x, axis=axis)  # exp(x - out) is inexact for large x


normalized = Op("softmax", softmax_forward, softmax_rule, reads_args=False, batch=over_axes)
log_normalized = Op("log_softmax", log_softmax_forward, log_softmax_rule, reads_args=False, batch=over_axes)
log_total = Op("logsumexp", logsumexp_forward, logsumexp_rule, batch=over_axes)


def with_row_kernel(op: Op, log: bool) -> Callable[..., Any]:
    def large(x: Array, axis: Axes) -> bool:
        return isinstance(x, Tensor) and len(axis or ()) == 1 and worth_a_kernel(x, 8)

    function = fused(
        op.name,
        op,
        lambda x, save, axis: (kernels.softmax.softmax(x, axis[0], log),),
        lambda g, out, wanted, x, axis: (kernels.softmax.softmax_vjp(g, out[0], axis[0], log),),
        large,
        reads_args=False,
        samples=lambda x, axis: axis not in (None, (0,)),
    )

    def call(x: Array, axis: Axes) -> Any:
        return (function if large(x, axis) or (is_batched() and isinstance(x, Tensor)) else op)(x, axis=axis)

    return call


quick_softmax, quick_log_softmax = with_row_kernel(normalized, False), with_row_kernel(log_normalized, True)


def along(op: Callable[..., Any], x: Any, axis: Any, **params: Any) -> Any:
    x = as_tensor(x) if holds_tensor([x]) else numeric_array(x)
    if x.dtype.kind != "f":
        x = x.astype(np.float64)
    if x.dtype == np.float16:  # a long row's total would overflow
        return along(op, x.astype(np.float32), axis, **params).astype(np.float16)
    return op(x, axis=axes_of(x, axis), **params)


def softmax(x: Any, axis: Any = -1) -> Any:
    """`exp(x)`, scaled to sum to 1 over `axis`."""
    return along(quick_softmax, x, axis)


def log_softmax(x: Any, axis: Any = -1) -> Any:
    """`log(softmax(x))`, exact even where the probability underflows."""
    return along(quick_log_softmax, x, axis)


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """`log(sum(exp(x)))` over `axis`, without overflow."""
    return along(log_total, x, axis, keepdims=bool(keepdims))


def lead(a: Array, b: Array, out: Array) -> Array:
    """`a - b`, with the conventions of `below_peak` where both are the same infinity."""
    gap, out = a - b, constant(out)
    if np.isfinite(out).all():
        return gap
    return np.where((a == b) & np.isinf(out), np.minimum(out, 0), gap)


logaddexp = elementwise(
    np.logaddexp,
    lambda g, out, a, b: g * sigmoid(lead(a, b, out)),
    lambda g, out, a, b: g * sigmoid(lead(b, a, out)),
)
logaddexp2 = elementwise(
    np.logaddexp2,
    lambda g, out, a, b: g * sigmoid(lead(a, b, out) * LN2),
    lambda g, out, a, b: g * sigmoid(lead(b, a, out) * LN2),
)
FUNCTIONS[np.logaddexp, "reduce"] = along_first_axis(logsumexp)
