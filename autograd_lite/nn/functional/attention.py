"""Attention."""

import math
from typing import Any

import numpy as np

from ...arrays import Array
from ...core import Op, Tensor, as_tensor
from ..inputs import InputError, alike
from .activations import softmax
from .dropout import dropout

# A barred pair of a query and a key must not meet at all, as 0 * NaN is NaN. These two products leave such
# pairs out, and each is the other's rule.


def allowed_terms(weights: Array, rows: Array, allowed: Array) -> Array:
    """`weights @ rows`, summed over the allowed weights only."""
    weights = np.where(allowed, weights, 0)
    finite = np.isfinite(rows).all(axis=(*range(rows.ndim - 2), -1))
    if finite.all():
        return weights @ rows
    out = weights[..., finite] @ rows[..., finite, :]
    with np.errstate(invalid="ignore"):
        for j in np.flatnonzero(~finite):
            out += np.where(allowed[..., j, None], weights[..., j, None] * rows[..., j, None, :], 0)
    return out


@np.errstate(invalid="ignore", over="ignore")
def allowed_pairs(a: Array, b: Array, allowed: Array) -> Array:
    """`a @ b.mT` where that is allowed, and 0 elsewhere."""
    return np.where(allowed, a @ b.mT, 0)


masked_matmul: Op = Op(
    "masked_matmul",
    allowed_terms,
    lambda g, out, weights, rows, allowed: masked_scores(g, rows, allowed),
    lambda g, out, weights, rows, allowed: masked_matmul(weights.mT, g, allowed.mT),
    None,
)
masked_scores: Op = Op(
    "masked_scores",
    allowed_pairs,
    lambda g, out, a, b, allowed: masked_matmul(g, b, allowed),
    lambda g, out, a, b, allowed: masked_matmul(g.mT, a, allowed.mT),
    None,
)


def additive(mask: Any, dtype: Any, true_attends: bool) -> Tensor:
    """A mask as what it adds to the scores: -inf where attention is barred."""
    mask = as_tensor(mask)
    if mask.dtype.kind == "f":
        with np.errstate(over="ignore"):  # float64's lowest number becomes -inf
            return as_tensor(mask, dtype)
    if mask.dtype != bool:
        raise InputError(f"an attention mask is boolean, or floats to add to the scores, not {mask.dtype}")
    attend, bar = np.array([0, -np.inf], dtype)
    return as_tensor(np.where(mask, attend, bar) if true_attends else np.where(mask, bar, attend))


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    masks: list[Tensor],
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
) -> tuple[Tensor, Tensor]:
    """The result and the attention weights, given additive masks."""
    try:
        if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
            raise ValueError
        batch = np.broadcast_shapes(query.shape[:-2], key.shape[:-2], value.shape[:-2])
        shape = (*batch, query.shape[-2], key.shape[-2])
        if np.broadcast_shapes(shape, *[mask.shape for mask in masks]) != shape:
            raise ValueError
    except (ValueError, IndexError):
        raise InputError(
            "attention needs a query (..., L, E), a key (..., S, E), a value (..., S, V) and masks that "
            f"broadcast to (..., L, S), not shapes {[item.shape for item in (query, key, value, *masks)]}"
        ) from None
    if is_causal:
        masks = [*masks, additive(np.tri(*shape[-2:], dtype=bool), query.dtype, true_attends=True)]
    scaled = query * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)
    if not masks:
        weights = dropout(softmax(scaled @ key.mT), dropout_p)
        return weights @ value, weights
    mask = sum(masks[1:], masks[0])
    allowed = np.broadcast_to(mask != -np.inf, (*mask.shape[:-2], *shape[-2:]))
    weights = dropout(softmax(masked_scores(scaled, key, allowed) + mask), dropout_p)
    return masked_matmul(weights, value, allowed), weights


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """`softmax(query @ key.mT * scale + mask) @ value`. In a boolean mask, True means "attend".

    A query that may attend to nothing gives zeros. A key or value has no effect on a query that is barred
    from it, even if it holds NaN.
    """
    query, key, value = alike(query, key, value)
    masks = [] if attn_mask is None else [additive(attn_mask, query.dtype, true_attends=True)]
    return attention(query, key, value, masks, dropout_p, is_causal, scale)[0]
