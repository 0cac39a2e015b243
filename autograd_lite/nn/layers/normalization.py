"""Batch, layer and group norm."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...engine import Tensor
from ...ops.arguments import integers
from .. import functional as F
from ..init import parameter
from ..inputs import InputError
from ..module import Module


class Norm(Module):
    def __init__(self, shape: Any, eps: float, weight: bool, bias: bool, dtype: DTypeLike | None) -> None:
        self.eps = eps
        self.weight = parameter(np.ones(shape), dtype) if weight else None
        self.bias = parameter(np.zeros(shape), dtype) if bias else None


class BatchNorm(Norm):
    """With `momentum=None` the running statistics are plain averages of all batches so far."""

    ranks: tuple[int, ...]
    running_mean: Any
    running_var: Any
    num_batches_tracked: Any

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(num_features, eps, affine, affine, dtype)
        self.num_features, self.momentum = num_features, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        zeros = np.zeros(num_features, np.float32 if dtype is None else dtype)
        buffers = {"running_mean": zeros, "running_var": zeros + 1, "num_batches_tracked": np.int64(0)}
        for name, value in buffers.items():
            self.register_buffer(name, value if track_running_stats else None)

    def forward(self, input: Any) -> Tensor:
        shape = np.shape(input)
        if len(shape) not in self.ranks or shape[1] != self.num_features:
            raise InputError(
                f"the input needs {' or '.join(map(str, self.ranks))} axes, "
                f"(batch, {self.num_features}, ...), but has shape {shape}"
            )
        tracking = self.training and self.track_running_stats
        count = int(self.num_batches_tracked) + 1 if tracking else 1
        mean, var = (self.running_mean, self.running_var) if tracking or not self.training else (None, None)
        momentum = 1 / count if self.momentum is None else self.momentum
        out = F.batch_norm(
            input, mean, var, self.weight, self.bias, self.training or mean is None, momentum, self.eps
        )
        if tracking:
            self.num_batches_tracked.data = count
        return out


class BatchNorm1d(BatchNorm):
    ranks = (2, 3)


class BatchNorm2d(BatchNorm):
    ranks = (4,)


class LayerNorm(Norm):
    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape, self.elementwise_affine = integers(normalized_shape), elementwise_affine
        super().__init__(self.normalized_shape, eps, elementwise_affine, elementwise_affine and bias, dtype)

    def forward(self, input: Any) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(Norm):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise InputError(f"num_channels={num_channels} must be a multiple of num_groups={num_groups}")
        super().__init__(num_channels, eps, affine, affine, dtype)
        self.num_groups, self.num_channels, self.affine = num_groups, num_channels, affine

    def forward(self, input: Any) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)
