"""Self-attention as one op, from the three projections side by side to the joined heads.

Split into separate ops, each projection would get a gradient of its own, to be copied into the whole.
"""

from typing import Any

import numpy as np

from ... import kernels
from ...arrays import Array
from ...core import Tensor
from ...ops.fused import fused
from . import attention


def split_heads(x: Array, parts: int, heads: int, batch_first: bool) -> Any:
    """Two leading axes and `parts` projections, as a view (parts, batch, heads, length, size)."""
    x = x.reshape(*x.shape[:2], parts, heads, x.shape[2] // (parts * heads))
    return x.transpose((2, 0, 3, 1, 4) if batch_first else (2, 1, 3, 0, 4))


def join_heads(x: Array, batch_first: bool) -> Any:
    x = x.transpose((0, 2, 1, 3) if batch_first else (2, 0, 1, 3))
    return x.reshape(*x.shape[:2], x.shape[2] * x.shape[3])


def attend(projections: Tensor, mask: Any, seed: Any, heads: int, batch_first: bool, **params: Any) -> Any:
    """Each head attends with its own part of the queries, keys and values in `projections`.

    `projections` receives the gradients of each head's queries, keys and values, side by side.
    `mask` receives `g` times the values, taken back through the softmax.
    """
    query, key, value = split_heads(projections, 3, heads, batch_first)
    return join_heads(attention.attend(query, key, value, mask, seed, **params), batch_first)


def forward(projections: Array, *others: Array, heads: int, batch_first: bool, **params: Any) -> tuple[Array]:
    (out,) = attention.forward(*split_heads(projections, 3, heads, batch_first), *others, **params)
    return (join_heads(out, batch_first),)


def backward(
    g: Array,
    out: Any,
    wanted: Any,
    projections: Array,
    *others: Array,
    heads: int,
    batch_first: bool,
    **params: Any,
) -> list[Array]:
    grad = np.empty(projections.shape, projections.dtype)
    parts, into = (split_heads(x, 3, heads, batch_first) for x in (projections, grad))
    g, settings = split_heads(g, 1, heads, batch_first)[0], attention.settings(**params)
    return [
        grad,
        kernels.attention.backward(g, bool(wanted[1]), *parts, *others, *settings, into=into)[3],
        None,
    ]


def is_heavy(projections: Tensor, *_: Any, heads: int, batch_first: bool, **params: Any) -> bool:
    a, b, width = projections.shape
    return attention.worth_a_kernel(
        projections.dtype, a * b * heads * (b if batch_first else a), width // heads // 3
    )


def samples(projections: Array, mask: Any, seed: Any, batch_first: bool, **params: Any) -> int:
    return batch_first and seed is None and (mask is None or mask.ndim <= 2)


self_attention = fused(
    "self_attention", attend, forward, backward, is_heavy, reads_out=False, samples=samples
)
