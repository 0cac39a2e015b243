"""Convolutions."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...engine import Tensor, as_tensor
from .. import functional as F
from ..functional.convolution import margins
from ..init import uniform_parameter
from ..inputs import InputError, check_choice, sizes
from ..module import Module

PAD_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class Convolution(Module):
    axes: int
    transposed = False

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
        if min(groups, in_channels, out_channels) < 1 or in_channels % groups or out_channels % groups:
            raise InputError(
                f"in_channels={in_channels} and out_channels={out_channels} must be positive multiples of "
                f"groups={groups}"
            )
        check_choice("padding_mode", padding_mode, *PAD_MODES)
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = sizes(kernel_size, self.axes, "kernel_size")
        self.stride = sizes(stride, self.axes, "stride")
        self.dilation = sizes(dilation, self.axes, "dilation")
        before, _ = margins(padding, self.kernel_size, self.stride, self.dilation)
        self.padding, self.padding_mode = padding if isinstance(padding, str) else before, padding_mode
        first, second = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        shape = (first, second // groups, *self.kernel_size)
        self.weight = uniform_parameter(shape, math.prod(shape[1:]), dtype)
        self.bias = uniform_parameter((out_channels,), math.prod(shape[1:]), dtype) if bias else None

    def forward(self, input: Any) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            x: Any = as_tensor(input)
            widths = zip(*margins(padding, self.kernel_size, self.stride, self.dilation))
            mode: Any = PAD_MODES[self.padding_mode]
            input, padding = np.pad(x, [(0, 0)] * (x.ndim - self.axes) + list(widths), mode), "valid"
        return getattr(F, f"conv{self.axes}d")(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )


class Conv1d(Convolution):
    axes = 1


class Conv2d(Convolution):
    axes = 2


class ConvTranspose2d(Convolution):
    axes = 2
    transposed = True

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
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        padding = sizes(padding, 2, "padding", least=0)
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, dtype=dtype
        )
        self.output_padding = sizes(output_padding, 2, "output_padding", least=0)

    def forward(self, input: Any) -> Tensor:
        settings = (self.stride, self.padding, self.output_padding, self.groups, self.dilation)
        return F.conv_transpose2d(input, self.weight, self.bias, *settings)
