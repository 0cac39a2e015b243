"""Normalising each row of a matrix: one op behind batch, layer and group norm."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine import Array, Fused, Op
from ...parallel import blockwise


def row_sums(x: Array) -> Array:
    return (x @ np.ones(x.shape[-1], x.dtype))[..., None]  # several times quicker than sum()


def row_dots(a: Array, b: Array) -> Array:
    if type(a) is np.ndarray and a.strides[-1] != a.itemsize:
        return np.einsum("...i,...i->...", a, b)[..., None]  # follows the order in memory
    return np.vecdot(a, b)[..., None]


def per_row(weight: Array) -> bool:
    """Batch norm has a weight for each row; layer norm has one for each column."""
    return weight is not None and weight.ndim > 1


def normalize_rows(x: Array, weight: Array, bias: Array, eps: float) -> tuple[Array, ...]:
    count = x.shape[-1]
    mean = row_sums(x) / count
    centered = x - mean
    variance = row_dots(centered, centered) / count
    rest = np.zeros(mean.shape, mean.dtype)
    if (mean * mean > 16 * variance).any():  # the mean's own rounding error is then a share of the spread
        rest = row_sums(centered) / count
        centered = centered - rest
        variance = row_dots(centered, centered) / count
    scale = 1 / np.sqrt(variance + eps)
    out = centered * (scale * weight if per_row(weight) else scale)
    if weight is not None and not per_row(weight):
        out *= weight
    if bias is not None:
        out += bias
    return out, mean, rest, variance, scale


def normalize_forward(x: Array, weight: Array, bias: Array, eps: float) -> tuple[Array, Any]:
    out, *statistics = blockwise(normalize_rows, (x, weight, bias, eps), passes=6, axis=0)
    return out, statistics


def pull_rows(g: Array, x: Array, weight: Array, mean: Array, rest: Array, scale: Array) -> tuple[Array, ...]:
    """The gradient of `x`, and the terms that add up to the gradient of the weight."""
    count = x.shape[-1]
    centered = x - mean - rest if rest.any() else x - mean
    by_column = weight is not None and not per_row(weight)
    scaled = g * weight if by_column else g
    along = row_dots(scaled, centered) * scale
    grad = centered * (along * scale / -count)
    grad += scaled
    grad -= row_sums(scaled) / count
    grad *= scale * weight if per_row(weight) else scale
    return grad, g * centered if by_column else along


def normalize_rule(
    g: Array, saved: Any, wanted: Sequence[Any], x: Array, weight: Array, bias: Array, eps: float
) -> Any:
    mean, rest, _, scale = saved
    grad, terms = blockwise(pull_rows, (g, x, weight, mean, rest, scale), passes=9, axis=0)
    return (
        grad,
        None if not wanted[1] else terms if per_row(weight) else scale[:, 0] @ terms,
        None if not wanted[2] else blockwise(row_sums, [g], 1, 0) if per_row(bias) else g.sum(axis=0),
    )


normalize = Fused("normalize", normalize_forward, normalize_rule, unread="out")


def rescale_forward(x: Array, mean: Array, scale: Array, bias: Array) -> Array:
    out = x - mean  # first, while a large mean still cancels exactly
    out *= scale
    if bias is not None:
        out += bias
    return out


rescale = Op(
    "rescale",
    rescale_forward,
    lambda g, out, x, mean, scale, bias: g * scale,
    lambda g, out, x, mean, scale, bias: -g * scale,
    lambda g, out, x, mean, scale, bias: g * (x - mean),
    lambda g, out, x, mean, scale, bias: g,
    elementwise=True,
    unread="out",
    passes=4,
)
