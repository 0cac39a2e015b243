"""Convolutions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core import Tensor
from .. import functional as F
from ..functional.convolution import margins
from ..init import parameter, reset_uniform
from ..inputs import InputError, sizes
from ..module import Module
from ..settings import checked, one_of


class Convolution(Module):
    axes: int
    _function: Callable[..., Tensor]
    transposed = False

    @checked()
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        dtype: DTypeLike | None = None,
    ) -> None:
        if in_channels % groups or out_channels % groups:
            raise InputError(
                f"in_channels={in_channels} and out_channels={out_channels} must be multiples of "
                f"groups={groups}"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = sizes(kernel_size, self.axes, "kernel_size")
        self.stride = sizes(stride, self.axes, "stride")
        self.dilation = sizes(dilation, self.axes, "dilation")
        before, _ = margins(padding, self.kernel_size, self.stride, self.dilation)
        self.padding, self.padding_mode = padding if isinstance(padding, str) else before, padding_mode
        first, second = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        self.weight = parameter((first, second // groups, *self.kernel_size), dtype)
        self.bias = parameter(out_channels, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_uniform(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def forward(self, input: Any) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            pairs = list(zip(*margins(padding, self.kernel_size, self.stride, self.dilation)))
            widths = [width for pair in reversed(pairs) for width in pair]
            input, padding = F.pad(input, widths, self.padding_mode), "valid"
        return self._function(input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


class TransposedConvolution(Convolution):
    transposed = True

    @checked(padding_mode=one_of("zeros"))
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        dtype: DTypeLike | None = None,
    ) -> None:
        padding = sizes(padding, self.axes, "padding", least=0)
        self.output_padding = sizes(output_padding, self.axes, "output_padding", least=0)
        limits = map(max, sizes(stride, self.axes, "stride"), sizes(dilation, self.axes, "dilation"))
        if any(extra >= limit for extra, limit in zip(self.output_padding, limits)):
            raise InputError(f"output_padding={output_padding} must be less than the stride or the dilation")
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, dtype=dtype
        )

    def forward(self, input: Any, output_size: Sequence[int] | None = None) -> Tensor:
        """Several sizes shrink to the input's under a stride, and `output_size` chooses among them."""
        extra = self.output_padding if output_size is None else self._extra(np.shape(input), output_size)
        return self._function(
            input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )

    def _extra(self, shape: tuple[int, ...], wanted: Sequence[int]) -> list[int]:
        if len(wanted) not in (self.axes, len(shape)) or len(shape) <= self.axes:
            raise InputError(f"output_size={wanted} does not fit an input of shape {shape}")
        least = (np.array(shape[-self.axes :]) - 1) * self.stride - 2 * np.array(self.padding)
        least += (np.array(self.kernel_size) - 1) * self.dilation + 1
        extra = np.array(wanted[-self.axes :]) - least
        if (extra < 0).any() or (extra >= self.stride).any():
            raise InputError(
                f"for an input of shape {shape}, output_size must lie from {least.tolist()} to "
                f"{(least + self.stride - 1).tolist()}, not {wanted}"
            )
        return [int(each) for each in extra]


class Conv1d(Convolution):
    axes, _function = 1, staticmethod(F.conv1d)


class Conv2d(Convolution):
    axes, _function = 2, staticmethod(F.conv2d)


class Conv3d(Convolution):
    axes, _function = 3, staticmethod(F.conv3d)


class ConvTranspose1d(TransposedConvolution):
    axes, _function = 1, staticmethod(F.conv_transpose1d)


class ConvTranspose2d(TransposedConvolution):
    axes, _function = 2, staticmethod(F.conv_transpose2d)


class ConvTranspose3d(TransposedConvolution):
    axes, _function = 3, staticmethod(F.conv_transpose3d)
