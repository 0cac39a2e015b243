"""Normalising each row of a matrix: one op behind batch, layer and group norm."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine import Array, Fused, Op, Tensor, as_tensor, value_of
from ...parallel import blockwise
from .rows import row_dots, row_sums


def per_row(weight: Array) -> bool:
    """Batch norm has a weight for each row; layer norm has one for each column."""
    return weight is not None and weight.ndim > 1


@np.errstate(over="ignore")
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
    if np.isinf(variance).any():  # the squares overflowed, which a norm avoids
        spread = np.linalg.norm(as_tensor(centered), axis=-1, keepdims=True) / math.sqrt(count)
        scale = 1 / np.hypot(spread if isinstance(x, Tensor) else value_of(spread), math.sqrt(eps))
    else:
        scale = 1 / np.sqrt(variance + eps)
    out = centered
    out *= scale * weight if per_row(weight) else scale
    if weight is not None and not per_row(weight):
        out *= weight
    if bias is not None:
        out += bias
    return out, mean, rest, variance, scale


def normalize_forward(x: Array, weight: Array, bias: Array, eps: float) -> tuple[Array, Any]:
    out, *statistics = blockwise(normalize_rows, (x, weight, bias, eps), passes=6, axis=0)
    return out, statistics


def pull_rows(g: Array, x: Array, weight: Array, mean: Array, rest: Array, scale: Array) -> tuple[Array, ...]:
    """The gradient of `x`, the terms of the weight's gradient, and each row's sum of `g` times any weight."""
    count = x.shape[-1]
    grad = x - mean - rest if rest.any() else x - mean
    by_column = weight is not None and not per_row(weight)
    scaled = g * weight if by_column else g
    along, total = row_dots(scaled, grad) * scale, row_sums(scaled)
    terms = g * grad if by_column else along
    grad *= along * scale / -count
    grad += scaled
    grad -= total / count
    grad *= scale * weight if per_row(weight) else scale
    return grad, terms, total


def normalize_rule(
    g: Array, saved: Any, wanted: Sequence[Any], x: Array, weight: Array, bias: Array, eps: float
) -> Any:
    mean, rest, _, scale = saved
    grad, terms, total = blockwise(pull_rows, (g, x, weight, mean, rest, scale), passes=9, axis=0)
    return (
        grad,
        None if not wanted[1] else terms if per_row(weight) else scale[:, 0] @ terms,
        None if not wanted[2] else total if per_row(bias) else row_sums(g.T)[:, 0],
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
