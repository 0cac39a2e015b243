"""Batch, instance, layer, RMS and group norm."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...arrays import assign
from ...core import Tensor, as_tensor
from ...ops.arguments import integers
from .. import functional as F
from ..init import fill, parameter
from ..inputs import InputError
from ..module import Module
from ..settings import NOT_NEGATIVE, checked, optional


def shape_of(input: Any) -> tuple[int, ...]:
    return input.shape if isinstance(input, Tensor) else np.shape(input)  # NumPy's dispatch is slow


class Norm(Module):
    def __init__(self, shape: Any, eps: Any, weight: bool, bias: bool, dtype: DTypeLike | None) -> None:
        self.eps = eps
        self.weight = parameter(shape, dtype) if weight else None
        self.bias = parameter(shape, dtype) if weight and bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for tensor, value in [(self.weight, 1), (self.bias, 0)]:
            if tensor is not None:
                fill(tensor, value)


class ChannelNorm(Norm):
    """A norm that can keep running statistics of each channel, for use in `eval()`."""

    ranks: tuple[int, ...]
    running_mean: Any
    running_var: Any
    num_batches_tracked: Any

    @checked()
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        self.num_features, self.momentum = num_features, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        zeros = np.zeros(num_features, np.float32 if dtype is None else dtype)
        buffers = {"running_mean": zeros, "running_var": zeros + 1, "num_batches_tracked": np.int64(0)}
        for name, value in buffers.items():
            self.register_buffer(name, value if track_running_stats else None)
        super().__init__(num_features, eps, affine, bias, dtype)

    def reset_running_stats(self) -> None:
        for tensor, value in [(self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)]:
            if tensor is not None:
                fill(tensor, value)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()


class BatchNorm(ChannelNorm):
    """With `momentum=None` the running statistics are plain averages of all batches so far."""

    def forward(self, input: Any) -> Tensor:
        shape = shape_of(input)
        if len(shape) not in self.ranks or shape[1] != self.num_features:
            raise InputError(
                f"the input needs {' or '.join(map(str, self.ranks))} axes, "
                f"(batch, {self.num_features}, ...), but has shape {shape}"
            )
        tracking = self.training and self.track_running_stats
        count: Any = self.num_batches_tracked + 1 if tracking else 1
        mean, var = (self.running_mean, self.running_var) if tracking or not self.training else (None, None)
        momentum = 1 / count if self.momentum is None else self.momentum
        out = F.batch_norm(
            input, mean, var, self.weight, self.bias, self.training or mean is None, momentum, self.eps
        )
        if tracking:
            assign(self.num_batches_tracked, count)
        return out


class InstanceNorm(ChannelNorm):
    @checked()
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, dtype, bias=bias)

    def forward(self, input: Any) -> Tensor:
        shape, unbatched = shape_of(input), self.ranks[0]
        per_channel = self.affine or self.track_running_stats
        if len(shape) not in self.ranks or (per_channel and shape[-unbatched] != self.num_features):
            raise InputError(
                f"the input needs {unbatched} or {unbatched + 1} axes, ([batch,] {self.num_features}, ...), "
                f"but has shape {shape}"
            )
        out = F.instance_norm(
            as_tensor(input)[None] if len(shape) == unbatched else input,
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training or not self.track_running_stats,
            self.momentum or 0.0,
            self.eps,
        )
        return out[0] if len(shape) == unbatched else out


class BatchNorm1d(BatchNorm):
    ranks = (2, 3)


class BatchNorm2d(BatchNorm):
    ranks = (4,)


class BatchNorm3d(BatchNorm):
    ranks = (5,)


class InstanceNorm1d(InstanceNorm):
    ranks = (2, 3)


class InstanceNorm2d(InstanceNorm):
    ranks = (3, 4)


class InstanceNorm3d(InstanceNorm):
    ranks = (4, 5)


class LayerNorm(Norm):
    @checked()
    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape, self.elementwise_affine = integers(normalized_shape), elementwise_affine
        super().__init__(self.normalized_shape, eps, elementwise_affine, bias, dtype)

    def forward(self, input: Any) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Norm):
    @checked(eps=optional(NOT_NEGATIVE))
    def __init__(
        self,
        normalized_shape: Any,
        eps: float | None = None,
        elementwise_affine: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape, self.elementwise_affine = integers(normalized_shape), elementwise_affine
        super().__init__(self.normalized_shape, eps, elementwise_affine, False, dtype)

    def forward(self, x: Any) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Norm):
    @checked()
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_channels % num_groups:
            raise InputError(f"num_channels={num_channels} must be a multiple of num_groups={num_groups}")
        self.num_groups, self.num_channels, self.affine = num_groups, num_channels, affine
        super().__init__(num_channels, eps, affine, bias, dtype)

    def forward(self, input: Any) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)
