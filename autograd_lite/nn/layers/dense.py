"""Linear maps, lookups and reshaping."""

from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ...engine import Tensor, value_of
from ...randomness import generator
from .. import functional as F
from ..init import parameter, uniform_parameter
from ..inputs import floating
from ..module import Module


class Linear(Module):
    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, dtype: DTypeLike | None = None
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = uniform_parameter((out_features, in_features), in_features, dtype)
        self.bias = uniform_parameter((out_features,), in_features, dtype) if bias else None

    def forward(self, input: Any) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class Embedding(Module):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_embeddings, self.embedding_dim, self.padding_idx = num_embeddings, embedding_dim, padding_idx
        values = generator().standard_normal((num_embeddings, embedding_dim), np.float32)
        if padding_idx is not None:
            values[padding_idx] = 0
        self.weight = parameter(values, dtype)

    @classmethod
    def from_pretrained(cls, embeddings: Any, freeze: bool = True, padding_idx: int | None = None) -> Self:
        table = floating(embeddings)
        rows, columns = table.shape
        module = cls(rows, columns, padding_idx, dtype=table.dtype)
        module.weight.data = value_of(table)
        return module.requires_grad_(not freeze)

    def forward(self, input: Any) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx)


class Flatten(Module):
    def __init__(self, start_axis: int = 1, end_axis: int = -1) -> None:
        self.start_axis, self.end_axis = start_axis, end_axis

    def forward(self, input: Any) -> Tensor:
        return F.flatten(input, self.start_axis, self.end_axis)


class Identity(Module):
    """Stands in for any layer, so it takes any arguments."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input
