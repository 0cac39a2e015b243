"""Moments and covariances, and the forms of the reductions that skip NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import FUNCTIONS, Array, constant, deliver, implements
from ..arrays.parts import adjoint, real, squared_size
from ..core import as_tensor, value_of
from .arguments import floating
from .lengths import euclidean
from .reductions import Axes, axes_of, count_where, kept_shape, masked


def variance(deviations: Array, divisor: Array, axis: Axes, keepdims: bool) -> Any:
    squares = squared_size(deviations).sum(axis, keepdims=keepdims)
    return squares / (np.reshape(divisor, squares.shape) if np.ndim(divisor) else divisor)


def dispersion(measure: Callable[..., Any]) -> Callable[..., Any]:
    """np.var or np.std, given how each measures the deviations from the mean."""

    def function(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Array = None,
        correction: float | None = None,
    ) -> Any:
        if correction is not None and ddof:
            raise ValueError("ddof and correction mean the same: pass only one of them")
        a = floating(as_tensor(a, dtype))
        if a.dtype == np.float16:  # its squares and their sum would overflow
            a, dtype = a.astype(np.float32), np.float16
        axes = axes_of(a, axis)
        centre = a.mean(axes, keepdims=True, where=where) if mean is None else mean
        freedom = count_where(real(a), axes, where) - float(correction or ddof)
        divisor = max(freedom, 0.0) if where is True else np.maximum(freedom, 0)
        result = measure(masked(a - centre, where, 0), divisor, axis=axes, keepdims=bool(keepdims))
        return deliver(as_tensor(result, dtype), out)

    return function


FUNCTIONS[np.var] = dispersion(variance)
FUNCTIONS[np.std] = dispersion(euclidean)


def skipping_nan(function: Any) -> Callable[..., Any]:
    def call(a: Array, *args: Any, where: Any = True, **options: Any) -> Any:
        a = as_tensor(a)
        return function(a, *args, where=~np.isnan(a) & where, **options)

    return call


def replacing_nan(function: Any, fill: int) -> Callable[..., Any]:
    def call(a: Array, *args: Any, **options: Any) -> Any:
        return function(np.where(np.isnan(a), fill, a), *args, **options)

    return call


FUNCTIONS[np.nansum] = replacing_nan(np.sum, 0)
FUNCTIONS[np.nanprod] = replacing_nan(np.prod, 1)
FUNCTIONS[np.nancumsum] = replacing_nan(np.cumsum, 0)
FUNCTIONS[np.nancumprod] = replacing_nan(np.cumprod, 1)
FUNCTIONS[np.nanmean] = skipping_nan(np.mean)
FUNCTIONS[np.nanvar] = skipping_nan(np.var)
FUNCTIONS[np.nanstd] = skipping_nan(np.std)


@implements(np.average)
def average(
    a: Array, axis: Any = None, weights: Array = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = as_tensor(a)
    axes = axes_of(a, axis)
    if weights is None and not returned:
        return a.mean(axes, keepdims=keepdims)
    weights = np.ones_like(a) if weights is None else as_tensor(weights)
    if weights.shape != a.shape:
        if axes is None or weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(
                f"weights of shape {weights.shape} fit neither shape {a.shape} nor its axis={axis}"
            )
        others = tuple(i for i in range(a.ndim) if i not in axes)
        weights = weights.transpose(np.argsort(axes)).reshape(kept_shape(a, others))
    dtype = np.result_type(a, weights, 1.0 if a.dtype.kind in "fc" else np.float64)
    weights = as_tensor(weights, dtype)
    scale = weights.sum(axes, keepdims=keepdims)
    if not scale.all():
        raise ZeroDivisionError("the weights sum to zero, so there is no average")
    result = (a * weights).sum(axes, keepdims=keepdims) / scale
    return (result, np.broadcast_to(scale, result.shape).copy()) if returned else result


def variables(m: Array, y: Array, rowvar: bool, dtype: Any) -> Array:
    """The data of cov and corrcoef, with one row for each variable."""
    parts = [as_tensor(part) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise ValueError("a covariance needs data with one axis or two: reshape it to (variables, samples)")
    rows = [part.T if part.ndim == 2 and not rowvar else np.atleast_2d(part) for part in parts]
    if y is not None and parts[1].ndim == 2 and len(parts[1]) == 1:  # NumPy takes one row for a vector
        rows[1] = parts[1]
    return np.concatenate(rows, dtype=np.result_type(*parts, np.float64) if dtype is None else dtype)


def sample_weights(weights: Array, data: Array, name: str) -> Array:
    weights = as_tensor(weights, np.finfo(data.dtype).dtype)
    if weights.shape != data.shape[1:] or (weights < 0).any():
        raise ValueError(f"{name} must hold {data.shape[1]} numbers, one for each sample, and none negative")
    return weights


@implements(np.cov)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array = None,
    aweights: Array = None,
    *,
    dtype: Any = None,
) -> Any:
    data = variables(m, y, rowvar, dtype)
    ddof = (0 if bias else 1) if ddof is None else ddof
    if fweights is None and aweights is None:
        centred = data - data.mean(1, keepdims=True)
        return np.squeeze(centred @ adjoint(centred) / max(data.shape[1] - ddof, 0))
    counts = 1 if fweights is None else sample_weights(fweights, data, "fweights")
    trust = 1 if aweights is None else sample_weights(aweights, data, "aweights")
    if np.any(value_of(counts) % 1):
        raise TypeError("fweights are counts, so they must be whole numbers: pass fractions as aweights")
    weights: Array = counts * trust
    centred = data - average(data, 1, weights, keepdims=True)
    freedom = weights.sum() - ddof * (weights * trust).sum() / weights.sum()
    return np.squeeze((centred * weights) @ adjoint(centred) / np.maximum(freedom, 0))


@implements(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    data = variables(x, y, rowvar, dtype)
    centred = data - data.mean(1, keepdims=True)
    directions = centred / np.linalg.norm(centred, axis=1, keepdims=True)  # before anything is squared
    cosines = np.squeeze(directions @ adjoint(directions))
    values = constant(cosines)
    excess = real(values) - np.clip(real(values), -1, 1)
    return cosines - excess  # only rounding passes ±1: keep the derivatives
