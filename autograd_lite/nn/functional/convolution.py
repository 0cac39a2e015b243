"""Convolutions."""

from typing import Any

from ...engine import Tensor
from ..inputs import InputError, alike, check_choice, check_shape, sizes
from ..kernels import convolution as kernels
from ..kernels.windows import Sizes, Window
from .geometry import images, sliding, with_batch


def margins(padding: Any, kernel: Sizes, stride: Sizes, dilation: Sizes) -> tuple[Sizes, Sizes]:
    """The padding before and after each axis."""
    if not isinstance(padding, str):
        both = sizes(padding, len(kernel), "padding", least=0)
        return both, both
    check_choice("padding", padding, "same", "valid")
    if padding == "same" and max(stride) > 1:
        raise InputError(f"padding='same' needs stride 1, not {stride}: give the padding as a number")
    totals = [d * (k - 1) * (padding == "same") for k, d in zip(kernel, dilation)]
    return tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)


def operands(name: str, axes: int, input: Any, weight: Any, bias: Any, groups: int) -> list[Any]:
    if isinstance(weight, Tensor) and weight.dtype.kind == "f":
        input = images(input, weight.dtype)
    weight, x, bias = alike(weight, input, bias)
    if weight.ndim != axes + 2 or not weight.size or groups < 1 or len(weight) % groups:
        raise InputError(
            f"{name} needs a weight with {axes + 2} axes whose first is a multiple of groups={groups}, "
            f"not shape {weight.shape}"
        )
    return [x, weight, bias]


def check_channels(name: str, x: Tensor, weight: Tensor, needed: int) -> None:
    given = x.shape[1 - weight.ndim] if x.ndim >= weight.ndim - 1 else needed
    if given != needed and x.ndim <= weight.ndim:
        raise InputError(
            f"{name} with a weight of shape {weight.shape} needs {needed} input channels, but the input of "
            f"shape {x.shape} has {given}: channels come after the batch axis and before the spatial ones"
        )


def convolve(
    axes: int, input: Any, weight: Any, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Tensor:
    name = f"conv{axes}d"
    x, weight, bias = operands(name, axes, input, weight, bias, groups)
    outputs, inputs, *kernel = weight.shape
    check_channels(name, x, weight, inputs * groups)
    check_shape(f"the bias of {name}", bias, (outputs,))
    shape = (tuple(kernel), sizes(stride, axes, "stride"), sizes(dilation, axes, "dilation"))

    def run(x: Tensor) -> Any:
        window = sliding(name, x.shape, *shape, *margins(padding, *shape))
        return kernels.conv(x, weight, bias, window=window, groups=groups)

    return with_batch(name, x, axes, run)


def conv1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    return convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    return convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    """The adjoint of `conv2d`. The weight has shape (in_channels, out_channels / groups, height, width)."""
    name = "conv_transpose2d"
    x, weight, bias = operands(name, 2, input, weight, bias, groups)
    check_channels(name, x, weight, len(weight))
    check_shape(f"the bias of {name}", bias, (weight.shape[1] * groups,))
    kernel, stride, dilation = weight.shape[2:], sizes(stride, 2, "stride"), sizes(dilation, 2, "dilation")
    padding, extra = sizes(padding, 2, "padding", 0), sizes(output_padding, 2, "output_padding", 0)
    if any(more >= max(s, d) for more, s, d in zip(extra, stride, dilation)):
        raise InputError(f"output_padding {extra} must be less than the stride {stride} or the dilation")

    def run(x: Tensor) -> Any:
        size = tuple(
            (length - 1) * s - 2 * p + d * (k - 1) + more + 1
            for length, k, s, d, p, more in zip(x.shape[2:], kernel, stride, dilation, padding, extra)
        )
        if min(size + x.shape[2:]) < 1:
            raise InputError(f"{name} of an input of shape {x.shape} would have size {size}: pad it less")
        window = Window(kernel, stride, dilation, padding, size, x.shape[2:])
        out = kernels.conv_transpose(x, weight, window=window, groups=groups)
        return out if bias is None else out + bias.reshape(-1, 1, 1)

    return with_batch(name, x, 2, run)
