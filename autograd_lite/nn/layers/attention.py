"""Multi-head attention."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core import Tensor
from .. import functional as F
from ..functional.attention import additive, attention
from ..init import parameter, xavier_uniform_, zeros_
from ..inputs import InputError, check_shape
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
        q, k, v = (self._heads(position, item) for position, item in enumerate((query, key, value)))
        batch, length, keys = len(q), q.shape[2], k.shape[2]
        masks = []
        if attn_mask is not None:
            mask = additive(attn_mask, q.dtype, true_attends=False)
            check_shape("attn_mask", mask, (batch * self.num_heads, length, keys)[-max(mask.ndim, 2) :])
            masks.append(mask if mask.ndim == 2 else mask.reshape(batch, self.num_heads, length, keys))
        if key_padding_mask is not None:
            mask = additive(key_padding_mask, q.dtype, true_attends=False)
            check_shape("key_padding_mask", mask, (batch, keys) if batched else (keys,))
            masks.append(mask.reshape(batch, 1, 1, keys))
        dropout, causal = self.dropout * self.training, is_causal and attn_mask is None
        both = sum(masks[1:], masks[0]) if masks else None
        out, weights = attention(q, k, v, both, dropout, causal, need_weights=need_weights)
        out = out.transpose((0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3))
        out = self.out_proj(out.reshape(*shapes[0][:-1], self.embed_dim))
        if weights is None:
            return out, None
        weights = weights.mean(axis=1) if average_attn_weights else weights
        return out, weights if batched else weights[0]

    def _heads(self, position: int, x: Any) -> Tensor:
        """The projection of the query, key or value, as (batch, heads, length, head_dim)."""
        rows = slice(position * self.embed_dim, (position + 1) * self.embed_dim)
        weight = (
            getattr(self, SEPARATE[position]) if self.in_proj_weight is None else self.in_proj_weight[rows]
        )
        out = F.linear(x, weight, None if self.in_proj_bias is None else self.in_proj_bias[rows])
        batch_first = self.batch_first or out.ndim == 2
        split = out.reshape(*(1, *out.shape[:-1])[-2:], self.num_heads, self.head_dim)
        return split.transpose((0, 2, 1, 3) if batch_first else (1, 2, 0, 3))
