"""Normalising each row of a matrix: one kernel behind batch, layer and group norm."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine import Array, Fused, Op, Tensor, as_tensor, value_of
from ...speed.blocks import filling
from ...speed.sums import row_dots, row_sums
from .windows import channel_rows, shown


def per_row(weight: Array) -> bool:
    """Batch norm has a weight for each row; layer norm has one for each column."""
    return weight is not None and weight.ndim > 1


@np.errstate(over="ignore")
def normalize_rows(x: Array, weight: Array, bias: Array, eps: float, out: Array) -> tuple[Array, ...]:
    count = x.shape[-1]
    mean = row_sums(x) / count
    centered = np.subtract(x, mean, out=out)
    variance = row_dots(centered, centered) / count
    rest = np.zeros(mean.shape, mean.dtype)
    if (mean * mean > 16 * variance).any():  # the mean's own rounding error is then a share of the spread
        rest = row_sums(centered) / count
        centered = np.subtract(centered, rest, out=out)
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
    out, *statistics = filling(normalize_rows, (x, weight, bias, eps), passes=5, axis=0)
    return out, statistics


def pull_rows(
    x: Array, g: Array, weight: Array, mean: Array, rest: Array, scale: Array, out: Array
) -> tuple[Array, ...]:
    """The gradients of `x`, the weight and the bias. A weight per column gets only these rows' share."""
    count = x.shape[-1]
    grad = np.subtract(x, mean, out=out)
    if rest.any():
        grad -= rest
    by_column = weight is not None and not per_row(weight)
    scaled = g * weight if by_column else g
    along, total = row_dots(scaled, grad) * scale, row_sums(scaled)
    of_weight = scale.T @ (g * grad) if by_column else along
    grad *= along * scale / -count
    grad += scaled
    grad -= total / count
    grad *= scale * weight if per_row(weight) else scale
    return grad, of_weight, total


def normalize_rule(
    g: Array, saved: Any, wanted: Sequence[Any], x: Array, weight: Array, bias: Array, eps: float
) -> Any:
    mean, rest, _, scale = saved
    grad, of_weight, _ = filling(pull_rows, (x, g, weight, mean, rest, scale), passes=8, axis=0)
    return grad, of_weight.sum(axis=0) if wanted[1] else None, row_sums(g.T)[:, 0] if wanted[2] else None


normalize = Fused("normalize", normalize_forward, normalize_rule, unread="out")


def from_channel_rows(rows: Array, like: Array) -> Array:
    return shown(rows.reshape(*like.shape[1:], len(like)))


def column(vector: Array) -> Array:
    return None if vector is None else vector[:, None]


def batch_norm_forward(x: Array, weight: Array, bias: Array, eps: float) -> tuple[Array, Any]:
    out, statistics = normalize_forward(channel_rows(x), column(weight), column(bias), eps)
    return from_channel_rows(out, x), statistics


def batch_norm_rule(
    g: Array, saved: Any, wanted: Sequence[Any], x: Array, weight: Array, bias: Array, eps: float
) -> Any:
    mean, rest, _, scale = saved
    operands = (channel_rows(x), channel_rows(g), column(weight), mean, rest, scale)
    of_x, of_weight, of_bias = filling(pull_rows, operands, passes=8, axis=0)
    return from_channel_rows(of_x, x), of_weight[:, 0], of_bias[:, 0]


batch_norm = Fused("batch_norm", batch_norm_forward, batch_norm_rule, unread="out")


def rescaled(x: Array, mean: Array, scale: Array, bias: Array, out: Array) -> tuple[Array]:
    out = np.subtract(x, mean, out=out)  # first, while a large mean still cancels exactly
    out *= scale
    if bias is not None:
        out += bias
    return (out,)


rescale = Op(
    "rescale",
    lambda *operands: filling(rescaled, operands, passes=3)[0],
    lambda g, out, x, mean, scale, bias: g * scale,
    lambda g, out, x, mean, scale, bias: -g * scale,
    lambda g, out, x, mean, scale, bias: g * (x - mean),
    lambda g, out, x, mean, scale, bias: g,
    elementwise=True,
    unread="out",
)
