"""Absolute values and norms. None overflows before its result does, and each has gradient 0 at 0."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..arrays import FUNCTIONS, Array, constant, declare, implements, node_of
from ..arrays.parts import conj, squared_size
from ..core import Op, Tensor, as_tensor, wrap
from ..core.backward import as_tensors
from ..passes.residuals import residuals
from .arguments import floating
from .batching import over_axes
from .elementwise import as_divisor, elementwise
from .kinks import with_bend
from .reductions import Axes, kept_shape, with_axes, without_axes


def length(op: Op, square: Callable[..., Array]) -> Callable[..., Any]:
    """`op`, whose result knows its own square as a polynomial in the operands."""

    def function(*operands: Array, **params: Any) -> Any:
        out = op(*operands, **params)
        if (node := node_of(out)) is None:
            return out

        def squared() -> Tensor:
            if node.released:  # the operands are gone, and with them any gradient
                return wrap(np.zeros(node.shape, node.dtype), node)
            return as_tensor(square(*as_tensors(node, None, residuals(node, {})[1])[1], **params), node.dtype)

        return declare(out, square=squared)

    return function


def along(g: Array, out: Array, x: Array) -> Array:
    """The rule of a length with an entry for each of `x`."""
    return with_bend(g * (x / as_divisor(out)), g, out, x, out.shape)


def absolute_rule(g: Array, out: Array, x: Array) -> Array:
    if x.dtype.kind != "c":
        return with_bend(g * np.sign(constant(x)), g, out, x, out.shape)
    x = x.conj()
    return with_bend(x * (g / as_divisor(out)), g, out, x, out.shape)


absolute = elementwise(np.absolute, absolute_rule)
hypot = elementwise(np.hypot, lambda g, out, a, b: along(g, out, a), lambda g, out, a, b: along(g, out, b))
FUNCTIONS[np.absolute] = length(absolute, squared_size)
FUNCTIONS[np.hypot] = length(hypot, lambda a, b: a * a + b * b)


@implements(np.fabs)
def fabs(x: Array) -> Any:
    x = floating(x)
    if x.dtype.kind == "c":
        raise TypeError("fabs takes real numbers: use abs for complex ones")
    return abs(x)


def root_of_sum(terms: Callable[[Array], Array], x: Array, axis: Axes, p: float) -> Array:
    """`sum(terms(x)) ** (1 / p)`, scaling `x` if its p-th powers leave the range of its dtype."""
    info = np.finfo(x.dtype)
    with np.errstate(over="ignore", under="ignore", divide="ignore"):
        total = np.add.reduce(terms(x), axis, keepdims=True)
        if not x.size or ((total > info.tiny / info.eps) & (total < np.inf)).all():
            return total ** (1 / p)
        scale = (np.max if p > 0 else np.min)(abs(x), axis, keepdims=True)
        scale = np.ldexp(info.dtype.type(1), np.frexp(scale)[1] - 1)  # a power of 2 rounds nothing
        return scale * np.add.reduce(terms(x / scale), axis, keepdims=True) ** (1 / p)


def norm_of_all(values: Array, order: float = 2) -> float:
    """The norm of a plain array's entries, scaled first if their powers leave the range of the dtype."""
    values = values.ravel()
    with np.errstate(over="ignore", under="ignore"):
        result = np.linalg.norm(values, order) if values.size else 0.0
        if not 1e-15 < result < np.inf and 0 < (peak := np.abs(values).max(initial=0)) < np.inf:
            return float(np.linalg.norm(values / peak, order)) * float(peak)
    return float(result)


def euclidean_rule(g: Array, out: Array, x: Array, divisor: Array, axis: Axes, keepdims: bool) -> Array:
    x = conj(x)
    grad = with_axes(g, x, axis) / divisor * (x / as_divisor(with_axes(out, x, axis)))
    return with_bend(grad, g, out, x / divisor, kept_shape(x, axis)) if isinstance(g, Tensor) else grad


def p_norm_rule(g: Array, out: Array, x: Array, axis: Axes, keepdims: bool, p: float) -> Array:
    """`x` receives `g * sign(x) * (abs(x) / out) ** (p - 1)`."""
    out = with_axes(out, x, axis)
    sign = np.sign(constant(x)) * (out != 0)
    ratio = np.where(sign == 0, 1, x * sign / as_divisor(out))
    return with_axes(g, x, axis) * (sign * ratio ** (p - 1))


# sqrt(sum(x**2) / divisor): the 2-norm, and the standard deviation of centred data.
two_norm = Op(
    "norm",
    lambda x, divisor, axis, keepdims: without_axes(
        root_of_sum(squared_size, x, axis, 2) / divisor**0.5, axis, keepdims
    ),
    euclidean_rule,
    batch=over_axes,
)
p_norm = Op(
    "p-norm",
    lambda x, axis, keepdims, p: without_axes(root_of_sum(lambda x: abs(x) ** p, x, axis, p), axis, keepdims),
    p_norm_rule,
    batch=over_axes,
)
euclidean = length(
    two_norm, lambda x, divisor, axis, keepdims: (squared_size(x) / divisor).sum(axis, keepdims=keepdims)
)


@implements(np.linalg.vector_norm)
def vector_norm(x: Array, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = floating(x)
    axes = None if axis is None else normalize_axis_tuple(axis, x.ndim)
    keepdims = bool(keepdims)
    if isinstance(ord, str):
        raise ValueError(f"ord={ord!r} is a norm of matrices: give a vector norm a number")
    if ord is None or ord == 2:
        return euclidean(x, 1, axis=axes, keepdims=keepdims)
    if ord == 0:
        return as_tensor((x != 0).sum(axes, np.finfo(x.dtype).dtype, keepdims=keepdims))
    if ord == 1:
        return abs(x).sum(axes, keepdims=keepdims)
    if ord in (np.inf, -np.inf):
        return extreme_of(abs(x), ord, axes, keepdims)
    return p_norm(abs(x) if x.dtype.kind == "c" else x, axis=axes, keepdims=keepdims, p=float(ord))


def extreme_of(sizes: Array, ord: float, axis: Any, keepdims: bool) -> Any:
    if ord < 0:
        return sizes.min(axis, keepdims=keepdims)
    return sizes.max(axis, keepdims=keepdims, initial=None if sizes.size else 0)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Array, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = floating(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"norm works on one axis or two, not {len(axes)}: pass axis=, or use vector_norm")
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord in (1, -1, np.inf, -np.inf):
        sums = abs(x).sum(axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
        return extreme_of(sums, ord, axes, keepdims)
    if ord not in (2, -2, "nuc"):
        raise ValueError(f"ord={ord!r} is not a norm of matrices: use 'fro', 'nuc', ±1, ±2 or ±inf")
    values = abs(np.linalg.svdvals(np.moveaxis(x, axes, (-2, -1))))  # abs, for its gradient at 0
    out = values.sum(-1) if ord == "nuc" else extreme_of(values, ord, -1, False)
    return with_axes(out, x, axes) if keepdims else out
