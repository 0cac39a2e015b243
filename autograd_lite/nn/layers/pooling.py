"""Pooling."""

from collections.abc import Callable
from typing import Any

from .. import functional as F
from ..inputs import InputError, sizes
from ..module import Module
from ..settings import checked, number, optional, several, whole


class Pool(Module):
    axes: int
    _function: Callable[..., Any]


class SlidingPool(Pool):
    def __init__(self, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool) -> None:
        kernel, margin = sizes(kernel_size, self.axes, "kernel_size"), sizes(padding, self.axes, "padding", 0)
        if any(pad > length // 2 for pad, length in zip(margin, kernel)):
            raise InputError(f"padding={padding} must be at most half of kernel_size={kernel_size}")
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        sizes(self.stride, self.axes, "stride")


class MaxPool(SlidingPool):
    @checked()
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        sizes(dilation, self.axes, "dilation")
        self.dilation, self.return_indices = dilation, return_indices

    def forward(self, input: Any) -> Any:
        return self._function(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class AvgPool(SlidingPool):
    @checked(divisor_override=optional(number("a whole number other than 0", lambda n: n and n % 1 == 0)))
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Any) -> Any:
        settings = (self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad)
        return self._function(input, *settings, self.divisor_override)


class AdaptivePool(Pool):
    """In `output_size`, None keeps an axis as it is."""

    @checked(output_size=several(optional(whole(1))))
    def __init__(self, output_size: Any) -> None:
        if isinstance(output_size, (tuple, list)) and len(output_size) not in (1, self.axes):
            raise InputError(f"output_size must be 1 or {self.axes} lengths, not {output_size}")
        self.output_size = output_size

    def forward(self, input: Any) -> Any:
        return self._function(input, self.output_size)


class AdaptiveMaxPool(AdaptivePool):
    @checked()
    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices

    def forward(self, input: Any) -> Any:
        return self._function(input, self.output_size, self.return_indices)


class MaxPool1d(MaxPool):
    axes, _function = 1, staticmethod(F.max_pool1d)


class MaxPool2d(MaxPool):
    axes, _function = 2, staticmethod(F.max_pool2d)


class MaxPool3d(MaxPool):
    axes, _function = 3, staticmethod(F.max_pool3d)


class AvgPool1d(AvgPool):
    axes, _function = 1, staticmethod(F.avg_pool1d)


class AvgPool2d(AvgPool):
    axes, _function = 2, staticmethod(F.avg_pool2d)


class AvgPool3d(AvgPool):
    axes, _function = 3, staticmethod(F.avg_pool3d)


class AdaptiveAvgPool1d(AdaptivePool):
    axes, _function = 1, staticmethod(F.adaptive_avg_pool1d)


class AdaptiveAvgPool2d(AdaptivePool):
    axes, _function = 2, staticmethod(F.adaptive_avg_pool2d)


class AdaptiveAvgPool3d(AdaptivePool):
    axes, _function = 3, staticmethod(F.adaptive_avg_pool3d)


class AdaptiveMaxPool1d(AdaptiveMaxPool):
    axes, _function = 1, staticmethod(F.adaptive_max_pool1d)


class AdaptiveMaxPool2d(AdaptiveMaxPool):
    axes, _function = 2, staticmethod(F.adaptive_max_pool2d)


class AdaptiveMaxPool3d(AdaptiveMaxPool):
    axes, _function = 3, staticmethod(F.adaptive_max_pool3d)
