"""The transformer of "Attention Is All You Need", and its parts. In a mask, True means "do not attend"."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core import Tensor
from .. import functional as F
from ..containers import ModuleList
from ..habits import explains_keywords
from ..init import xavier_uniform_
from ..inputs import InputError, alike
from ..module import Module
from ..settings import Rule, checked, optional, whole
from .attention import MultiheadAttention
from .dense import Linear
from .dropout import Dropout
from .normalization import LayerNorm

Activation = str | Callable[[Tensor], Tensor]
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": F.relu, "gelu": F.gelu}
ACTIVATION = Rule(
    "'relu', 'gelu' or a function", lambda f: not isinstance(f, type) if callable(f) else f in ACTIVATIONS
)
MODULE = Rule("a module", lambda item: isinstance(item, Module))


class TransformerLayer(Module):
    """Blocks of attention and then a feed-forward block. Each has a norm, a dropout and a residual."""

    attentions: tuple[str, ...]
    self_attn: MultiheadAttention

    @checked(activation=ACTIVATION)
    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        for name in self.attentions:
            attention = MultiheadAttention(
                d_model, nhead, dropout, bias, batch_first=batch_first, dtype=dtype
            )
            setattr(self, name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, bias, dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, dtype)
        blocks = range(1, len(self.attentions) + 2)
        for block in blocks:
            setattr(self, f"norm{block}", LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype))
        for block in blocks:
            setattr(self, f"dropout{block}", Dropout(dropout))
        self.activation = ACTIVATIONS[activation] if isinstance(activation, str) else activation
        self.norm_first = norm_first

    def _input(self, x: Any) -> Any:
        """`x` in the layer's dtype, so that float64 data does not widen the residual."""
        return alike(getattr(self.linear1, "weight", x), x)[1]

    def _block(self, number: int, x: Any, branch: Callable[[Tensor], Tensor]) -> Any:
        norm, dropout = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
        return x + dropout(branch(norm(x))) if self.norm_first else norm(x + dropout(branch(x)))

    def _feed_forward(self, x: Tensor) -> Any:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


def attend(layer: Module, x: Tensor, memory: Any, mask: Any, padding: Any, is_causal: bool | None) -> Any:
    options = {"attn_mask": mask, "key_padding_mask": padding, "is_causal": bool(is_causal)}
    return layer(x, memory, memory, need_weights=False, **options)[0]


class TransformerEncoderLayer(TransformerLayer):
    attentions = ("self_attn",)

    def forward(
        self, src: Any, src_mask: Any = None, src_key_padding_mask: Any = None, is_causal: bool = False
    ) -> Any:
        x = self._block(
            1,
            self._input(src),
            lambda x: attend(self.self_attn, x, x, src_mask, src_key_padding_mask, is_causal),
        )
        return self._block(2, x, self._feed_forward)


class TransformerDecoderLayer(TransformerLayer):
    attentions = ("self_attn", "multihead_attn")
    multihead_attn: MultiheadAttention

    def forward(
        self,
        tgt: Any,
        memory: Any,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Any:
        tgt_masks = (tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        memory_masks = (memory_mask, memory_key_padding_mask, memory_is_causal)
        x = self._block(1, self._input(tgt), lambda x: attend(self.self_attn, x, x, *tgt_masks))
        x = self._block(2, x, lambda x: attend(self.multihead_attn, x, memory, *memory_masks))
        return self._block(3, x, self._feed_forward)


class Stack(Module):
    """Copies of one layer, which all start with its weights, and then `norm`."""

    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *args, **kwargs)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(Stack):
    """`enable_nested_tensor` and `mask_check` choose among PyTorch's implementations, and do nothing here."""

    @checked(encoder_layer=MODULE, num_layers=whole(0), norm=optional(MODULE))
    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self, src: Any, mask: Any = None, src_key_padding_mask: Any = None, is_causal: bool | None = None
    ) -> Any:
        return self._run(
            src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal)
        )


class TransformerDecoder(Stack):
    @checked(decoder_layer=MODULE, num_layers=whole(0), norm=optional(MODULE))
    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Any,
        memory: Any,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        return self._run(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    @checked(
        num_encoder_layers=whole(0),
        num_decoder_layers=whole(0),
        custom_encoder=optional(MODULE),
        custom_decoder=optional(MODULE),
    )
    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        def stack(kind: Callable[..., Stack], layer: type[TransformerLayer], depth: int) -> Stack:
            sizes = (d_model, nhead, dim_feedforward)
            first = layer(*sizes, dropout, activation, layer_norm_eps, batch_first, norm_first, bias, dtype)
            return kind(first, depth, LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype))

        self.encoder = custom_encoder or stack(
            TransformerEncoder, TransformerEncoderLayer, num_encoder_layers
        )
        self.decoder = custom_decoder or stack(
            TransformerDecoder, TransformerDecoderLayer, num_decoder_layers
        )
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        for parameter in self.parameters():
            if parameter.ndim > 1:
                xavier_uniform_(parameter)

    def forward(
        self,
        src: Any,
        tgt: Any,
        src_mask: Any = None,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        src_key_padding_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        if np.shape(src)[-1:] != (self.d_model,) or np.shape(tgt)[-1:] != (self.d_model,):
            raise InputError(
                f"src and tgt need d_model={self.d_model} entries along their last axis, but have shapes "
                f"{np.shape(src)} and {np.shape(tgt)}"
            )
        return self.decoder(
            tgt,
            self.encoder(
                src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
            ),
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    @explains_keywords
    def generate_square_subsequent_mask(sz: int, dtype: DTypeLike | None = None) -> Tensor:
        """What to add to the scores so that no position attends to a later one."""
        return Tensor(np.triu(np.full((sz, sz), -np.inf, np.float32 if dtype is None else dtype), 1))
