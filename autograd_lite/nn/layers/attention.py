"""Multi-head attention."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core import Tensor
from .. import functional as F
from ..functional.attention import additive, attention, options
from ..functional.heads import join_heads, self_attention
from ..init import parameter, xavier_uniform_, zeros_
from ..inputs import InputError, alike, check_shape
from ..module import Module
from ..settings import checked
from .dense import Linear

SEPARATE = ("q_proj_weight", "k_proj_weight", "v_proj_weight")


class MultiheadAttention(Module):
    """As in PyTorch, True in a boolean mask here means "do not attend"."""

    @checked()
    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: DTypeLike | None = None,
    ) -> None:
        if embed_dim % num_heads:
            raise InputError(f"embed_dim={embed_dim} must be a multiple of num_heads={num_heads}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = dropout, batch_first
        packed = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = parameter((3 * embed_dim, embed_dim), dtype) if packed else None
        for name, width in zip(SEPARATE, (embed_dim, self.kdim, self.vdim)):
            setattr(self, name, None if packed else parameter((embed_dim, width), dtype))
        self.in_proj_bias = parameter(3 * embed_dim, dtype) if bias else None
        self._reset_projections()
        self.out_proj = Linear(embed_dim, embed_dim, bias, dtype)
        self._reset_biases()

    def reset_parameters(self) -> None:
        self._reset_projections()
        self.out_proj.reset_parameters()
        self._reset_biases()

    def _reset_projections(self) -> None:
        for name in SEPARATE if self.in_proj_weight is None else ["in_proj_weight"]:
            xavier_uniform_(getattr(self, name))

    def _reset_biases(self) -> None:
        for bias in (self.in_proj_bias, self.out_proj.bias):
            if bias is not None:
                zeros_(bias)

    def extra_repr(self) -> str:
        return super().extra_repr().replace(f", kdim={self.embed_dim}, vdim={self.embed_dim}", "")

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result, and the attention weights if they are needed. `is_causal` needs no `attn_mask`."""
        shapes = [np.shape(item) for item in (query, key, value)]
        batch_axis = 0 if self.batch_first else 1
        batches = {shape[batch_axis] if len(shape) == 3 else None for shape in shapes}
        if len(batches) > 1 or any(len(shape) not in (2, 3) for shape in shapes):
            raise InputError(
                f"query, key and value need 3 axes and one batch size, or 2 axes, not shapes {shapes}"
            )
        batched = len(shapes[0]) == 3
        batch_first = bool(self.batch_first) or not batched
        dropout, causal = self.dropout * self.training, is_causal and attn_mask is None
        if query is key is value and self.in_proj_weight is not None and not need_weights:
            x = with_batch(F.linear(query, self.in_proj_weight, self.in_proj_bias))
            check_shape("the projection of the input", x, (*x.shape[:2], 3 * self.embed_dim))
            batch, length = x.shape[:2] if batch_first else x.shape[1::-1]
            mask = self._mask(attn_mask, key_padding_mask, (batch, length, length), batched, x.dtype)
            seed, params = options(self.head_dim, dropout, causal)
            out = self_attention(x, mask, seed, heads=self.num_heads, batch_first=batch_first, **params)
            return self.out_proj(out if batched else out[0]), None
        q, k, v = alike(*[self._heads(i, item, batch_first) for i, item in enumerate((query, key, value))])
        mask = self._mask(attn_mask, key_padding_mask, (len(q), q.shape[2], k.shape[2]), batched, q.dtype)
        out, weights = attention(q, k, v, mask, dropout, causal, need_weights=need_weights)
        out = join_heads(out, batch_first)
        if weights is not None:
            weights = weights.mean(axis=1) if average_attn_weights else weights
            weights = weights if batched else weights[0]
        return self.out_proj(out if batched else out[0]), weights

    def _heads(self, position: int, x: Any, batch_first: bool) -> Any:
        """The projection of the query, key or value, as (batch, heads, length, head_dim)."""
        rows = slice(position * self.embed_dim, (position + 1) * self.embed_dim)
        weight = (
            getattr(self, SEPARATE[position]) if self.in_proj_weight is None else self.in_proj_weight[rows]
        )
        out = with_batch(F.linear(x, weight, None if self.in_proj_bias is None else self.in_proj_bias[rows]))
        out = out.reshape(*out.shape[:2], self.num_heads, self.head_dim)
        return out.transpose((0, 2, 1, 3) if batch_first else (1, 2, 0, 3))

    def _mask(
        self, attn_mask: Any, key_padding_mask: Any, sizes: tuple[int, int, int], batched: bool, dtype: Any
    ) -> Tensor | None:
        """Both masks, as what they add to the scores."""
        (batch, length, keys), masks = sizes, []
        if attn_mask is not None:
            mask = additive(attn_mask, dtype, true_attends=False)
            check_shape("attn_mask", mask, (batch * self.num_heads, length, keys)[-max(mask.ndim, 2) :])
            masks.append(mask if mask.ndim == 2 else mask.reshape(batch, self.num_heads, length, keys))
        if key_padding_mask is not None:
            mask = additive(key_padding_mask, dtype, true_attends=False)
            check_shape("key_padding_mask", mask, (batch, keys) if batched else (keys,))
            masks.append(mask.reshape(batch, 1, 1, keys))
        return sum(masks[1:], masks[0]) if masks else None


def with_batch(x: Tensor) -> Tensor:
    return x if x.ndim == 3 else x[None]
