"""Attention."""

import math
from typing import Any

import numpy as np

from ... import kernels
from ...arrays import Array, constant, within
from ...core import RECORDER, Op, Tensor, as_tensor, interpreter, value_of
from ...ops.batching import broadcasting
from ...ops.fused import fused
from ..inputs import InputError, alike, check_fraction, widened
from .activations import softmax
from .dropout import draw_seed, dropped, threshold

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
    reads_out=False,
    batch=broadcasting,
)
masked_scores: Op = Op(
    "masked_scores",
    allowed_pairs,
    lambda g, out, a, b, allowed: masked_matmul(g, b, allowed),
    lambda g, out, a, b, allowed: masked_matmul(g.mT, a, allowed.mT),
    reads_out=False,
    batch=broadcasting,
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


def with_weights(
    query: Tensor, key: Tensor, value: Tensor, mask: Any, seed: Any, causal: bool, scale: float, p: float
) -> tuple[Tensor, Tensor]:
    """The result and the attention weights. `mask` is added to the scores, and `seed` is dropout's."""
    if query.dtype == np.float16:  # it cannot hold the scores
        out, weights = with_weights(
            widened(query), widened(key), widened(value), mask, seed, causal, scale, p
        )
        return out.astype(np.float16), weights.astype(np.float16)
    pairs = query.shape[-2], key.shape[-2]
    if causal:
        mask = np.where(np.tri(*pairs, dtype=bool), query.dtype.type(0) if mask is None else mask, -np.inf)
    if mask is None:
        weights = softmax(query * scale @ key.mT)
    else:
        allowed = np.broadcast_to(constant(mask) != -np.inf, (*mask.shape[:-2], *pairs))
        weights = softmax(masked_scores(query * scale, key, allowed) + mask)
    weights = dropped(weights, seed, p=p) if p else weights
    return weights @ value if mask is None else masked_matmul(weights, value, allowed), weights


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Any, seed: Any, **params: Any) -> Tensor:
    """Each query's mean of the values, weighted by the softmax of its products with the keys.

    `query` receives `gS @ key`, scaled, where gS is `g @ value.T` taken back through the softmax.
    `key` receives `gS.T @ query`, scaled, where gS is `g @ value.T` taken back through the softmax.
    `value` receives `P.T @ g`, where P holds the attention weights.
    `mask` receives `g @ value.T`, taken back through the softmax.
    """
    return with_weights(query, key, value, mask, seed, **params)[0]


def settings(causal: bool, scale: float, p: float) -> tuple[bool, float, int, float]:
    return causal, scale, threshold(p), 1 / (1 - p) if p < 1 else 0.0


def forward(*arrays: Array, save: bool, **params: Any) -> tuple[Array]:
    out = kernels.attention.forward(*arrays, *settings(**params))
    if out is None:  # it met a NaN, perhaps a barred one
        tensors: Any = [None if array is None else as_tensor(array) for array in arrays]
        out = within(interpreter, RECORDER, lambda: value_of(attend(*tensors, **params)))
    return (out,)


def backward(g: Array, out: Any, wanted: Any, *arrays: Array, **params: Any) -> list[Array]:
    """A barred NaN needs no care here: a pass that meets a NaN starts again, on the definition."""
    return [*kernels.attention.backward(g, bool(wanted[3]), *arrays, *settings(**params)), None]


def worth_a_kernel(dtype: np.dtype[Any], pairs: int, size: int) -> bool:
    return kernels.serves(dtype, pairs * (8 + size / 8))


def is_heavy(query: Tensor, key: Tensor, value: Tensor, *_: Any, **params: Any) -> bool:
    pairs = math.prod(query.shape[:-1]) * key.shape[-2]
    return bool(key.size and value.size) and worth_a_kernel(query.dtype, pairs, query.shape[-1])


def samples(query: Array, key: Array, value: Array, mask: Any, seed: Any, **params: Any) -> int:
    """Dropout's choices go by an entry's place in the whole batch."""
    own = query.ndim == key.ndim == value.ndim > 2 and len(query) == len(key) == len(value)
    return 3 * (own and seed is None and (mask is None or mask.ndim <= 2))


fused_attention = fused("attention", attend, forward, backward, is_heavy, reads_out=False, samples=samples)


def options(
    size: int, dropout_p: float, is_causal: bool, scale: float | None = None
) -> tuple[Any, dict[str, Any]]:
    """The seed and the params of an attention op, for queries of this size."""
    check_fraction("dropout_p", dropout_p)
    scale = 1 / math.sqrt(size or 1) if scale is None else float(scale)
    params = {"causal": bool(is_causal), "scale": scale, "p": float(dropout_p)}
    return draw_seed() if dropout_p else None, params


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None = None,
    need_weights: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """The result, and the attention weights if they are needed, given an additive mask."""
    try:
        if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
            raise ValueError
        batch = np.broadcast_shapes(query.shape[:-2], key.shape[:-2], value.shape[:-2])
        shape = (*batch, query.shape[-2], key.shape[-2])
        if mask is not None and np.broadcast_shapes(shape, mask.shape) != shape:
            raise ValueError
    except (ValueError, IndexError):
        shapes = [item.shape for item in (query, key, value, mask) if item is not None]
        raise InputError(
            "attention needs a query (..., L, E), a key (..., S, E), a value (..., S, V) and a mask that "
            f"broadcasts to (..., L, S), not shapes {shapes}"
        ) from None
    if query.shape[:-2] != batch:
        query = as_tensor(np.broadcast_to(query, batch + query.shape[-2:]))
    seed, params = options(query.shape[-1], dropout_p, is_causal, scale)
    operands = query, key, value, mask, seed
    return with_weights(*operands, **params) if need_weights else (fused_attention(*operands, **params), None)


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
    mask = None if attn_mask is None else additive(attn_mask, query.dtype, true_attends=True)
    return attention(query, key, value, mask, dropout_p, is_causal, scale)[0]
