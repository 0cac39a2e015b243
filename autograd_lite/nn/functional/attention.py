"""Attention."""

import math
from typing import Any

import numpy as np

from ...engine import Tensor, as_tensor, value_of, wrap
from ...engine.totals import has_nan
from ..inputs import InputError, alike
from .activations import dropout, softmax


def additive(mask: Any, dtype: Any, true_attends: bool) -> Tensor:
    """A mask as what it adds to the scores: -inf where attention is barred."""
    mask = as_tensor(mask)
    if mask.dtype.kind == "f":
        with np.errstate(over="ignore"):  # float64's lowest number becomes -inf
            return as_tensor(mask, dtype)
    if mask.dtype != bool:
        raise InputError(f"an attention mask is boolean, or floats to add to the scores, not {mask.dtype}")
    return wrap(np.where(value_of(mask) == true_attends, 0, -np.inf).astype(dtype))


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
    mask = sum(masks[1:], masks[0]) if masks else None

    def run(key: Any, value: Any) -> tuple[Tensor, Tensor]:
        scores = scaled @ key.mT
        weights = dropout(softmax(scores if mask is None else scores + mask, axis=-1), dropout_p)
        return weights @ value, weights

    out, weights = run(key, value)
    if mask is not None and has_nan(out):  # it may come from padding that no query attends to
        unseen = (np.atleast_2d(value_of(mask)) == -np.inf).all(axis=-2)[..., None]
        return run(np.where(unseen, 0, key), np.where(unseen, 0, value))
    return out, weights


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

    A query that may attend to nothing gives zeros.
    """
    query, key, value = alike(query, key, value)
    masks = [] if attn_mask is None else [additive(attn_mask, query.dtype, true_attends=True)]
    return attention(query, key, value, masks, dropout_p, is_causal, scale)[0]
