"""Linear maps and lookups."""

from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ...core import Tensor, value_of
from ...randomness import generator
from .. import functional as F
from ..init import fill, parameter, reset_uniform
from ..inputs import InputError, floating
from ..module import Module
from ..settings import INTEGER, checked, optional


class Linear(Module):
    @checked()
    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, dtype: DTypeLike | None = None
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = parameter((out_features, in_features), dtype)
        self.bias = parameter(out_features, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_uniform(self.weight.shape[1], self.weight, self.bias)

    def forward(self, input: Any) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class Embedding(Module):
    @checked(padding_idx=optional(INTEGER))
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise InputError(f"padding_idx={padding_idx} must be one of the {num_embeddings} embeddings")
        self.num_embeddings, self.embedding_dim, self.padding_idx = num_embeddings, embedding_dim, padding_idx
        self.weight = parameter((num_embeddings, embedding_dim), dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        values = generator().standard_normal(self.weight.shape, np.float32)
        if self.padding_idx is not None:
            values[self.padding_idx] = 0
        fill(self.weight, values)

    @classmethod
    def from_pretrained(cls, embeddings: Any, freeze: bool = True, padding_idx: int | None = None) -> Self:
        table = floating(embeddings)
        if table.ndim != 2:
            raise InputError(f"embeddings are a table with one row for each index, not shape {table.shape}")
        rows, columns = table.shape
        module = cls(rows, columns, padding_idx, dtype=table.dtype)
        fill(module.weight, value_of(table))
        return module.requires_grad_(not freeze)

    def forward(self, input: Any) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx)
