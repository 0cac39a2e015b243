"""Convolutions in one to three dimensions."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import kernels
from ...arrays import Array
from ...core import Tensor
from ...kernels.windows import Sizes, Window
from ...ops.batching import one_operand
from ...ops.fused import fused
from ..inputs import InputError, check_choice, sizes
from .dense import layer_operands
from .geometry import batched, batched_like, fold, named, remembered, sliding, unfold


def filters(weight: Array, groups: int) -> Array:
    """One matrix for each group."""
    return weight.reshape(groups, len(weight) // groups, -1)


def with_bias(out: Array, bias: Array) -> Array:
    """From (channels, *space, batch) to a layer's result."""
    return np.moveaxis(out if bias is None else out + bias.reshape(-1, *[1] * (out.ndim - 1)), -1, 0)


def filter_patches(x: Array, weight: Array, bias: Array, window: Window, groups: int) -> Array:
    """The filters times the patches.

    `x` receives a copy of `weight` at each window, scaled by that window's entry of `g`, added up where
    windows overlap. `weight` receives the sum of the windows of `x`, each scaled by its entry of `g`. `bias`
    receives the sum of `g` over the batch and the positions.
    """
    patches = unfold(np.moveaxis(x, 0, -1), window=window)
    columns = patches.reshape(groups, math.prod(weight.shape[1:]), math.prod(window.out) * len(x))
    return with_bias((filters(weight, groups) @ columns).reshape(len(weight), *window.out, len(x)), bias)


def spread_filters(x: Array, weight: Array, bias: Array, window: Window, groups: int) -> Array:
    """The adjoint: each entry scales the filters, and their copies are added where they overlap.

    `x` receives the convolution of `g` with `weight`. `weight` receives the sum of the windows of `g`, each
    scaled by its entry of `x`. `bias` receives the sum of `g` over the batch and the positions.
    """
    columns = np.moveaxis(x, 0, -1).reshape(groups, len(weight) // groups, math.prod(window.out) * len(x))
    shape = (groups * weight.shape[1], *window.kernel, *window.out, len(x))
    return with_bias(fold((filters(weight, groups).mT @ columns).reshape(shape), window=window), bias)


def is_large(x: Array, weight: Array, bias: Array, window: Window, groups: int) -> bool:
    """The definition sweeps the patches about three times, besides its product."""
    patches = len(x) * math.prod(window.out) * math.prod(weight.shape[1:]) * groups
    return kernels.serves(x.dtype, patches * (3 + len(weight) / groups / 16))


conv = fused(
    "conv",
    filter_patches,
    lambda *arrays, save, window, groups: (kernels.convolution.conv(*arrays, window, groups),),
    lambda g, out, *rest, **params: kernels.convolution.conv_backward(g, *rest, **params),
    is_large,
    reads_out=False,
    samples=one_operand,
    apart=True,
)
conv_transpose = fused(
    "conv_transpose",
    spread_filters,
    lambda *arrays, save, window, groups: (kernels.convolution.conv_transpose(*arrays, window, groups),),
    lambda g, out, *rest, **params: kernels.convolution.conv_transpose_backward(g, *rest, **params),
    is_large,
    reads_out=False,
    samples=one_operand,
    apart=True,
)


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


def check_operands(
    name: str, x: Sizes, weight: Sizes, bias: Sizes | None, groups: int, transposed: bool
) -> None:
    if len(weight) != len(x) or 0 in weight or operator.index(groups) < 1 or weight[0] % groups:
        raise InputError(
            f"{name} needs a weight with {len(x)} axes whose first is a multiple of groups={groups}, "
            f"not shape {weight}"
        )
    inputs, outputs = (weight[0], weight[1] * groups) if transposed else (weight[1] * groups, weight[0])
    if x[1] != inputs:
        raise InputError(
            f"{name} with a weight of shape {weight} needs {inputs} input channels, but the input of shape "
            f"{x} has {x[1]}: channels come after the batch axis and before the spatial ones"
        )
    if bias not in (None, (outputs,)):
        raise InputError(f"the bias of {name} must have shape {(outputs,)}, not {bias}")


@remembered
def conv_window(
    name: str,
    x: Sizes,
    weight: Sizes,
    bias: Sizes | None,
    groups: int,
    stride: Any,
    padding: Any,
    dilation: Any,
) -> Window:
    check_operands(name, x, weight, bias, groups, transposed=False)
    steps = (weight[2:], sizes(stride, len(x) - 2, "stride"), sizes(dilation, len(x) - 2, "dilation"))
    return sliding(name, x, *steps, *margins(padding, *steps))


@remembered
def transposed_window(
    name: str,
    x: Sizes,
    weight: Sizes,
    bias: Sizes | None,
    groups: int,
    stride: Any,
    padding: Any,
    dilation: Any,
    extra: Any,
) -> Window:
    check_operands(name, x, weight, bias, groups, transposed=True)
    axes, kernel = len(x) - 2, weight[2:]
    stride, dilation = sizes(stride, axes, "stride"), sizes(dilation, axes, "dilation")
    padding, extra = sizes(padding, axes, "padding", 0), sizes(extra, axes, "output_padding", 0)
    if any(more >= max(s, d) for more, s, d in zip(extra, stride, dilation)):
        raise InputError(f"output_padding {extra} must be less than the stride {stride} or the dilation")
    size = tuple(
        (length - 1) * s - 2 * p + d * (k - 1) + more + 1
        for length, k, s, d, p, more in zip(x[2:], kernel, stride, dilation, padding, extra)
    )
    if min(size + x[2:]) < 1:
        raise InputError(f"{name} of an input of shape {x} would have size {size}: pad it less")
    return Window(kernel, stride, dilation, padding, size, x[2:])


def convolution(axes: int) -> Callable[..., Tensor]:
    name = f"conv{axes}d"

    def function(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        """The weight has shape (out_channels, in_channels / groups, *kernel_size)."""
        input, weight, bias = layer_operands(input, weight, bias)
        x = batched(name, input, axes)
        shapes = x.shape, weight.shape, None if bias is None else bias.shape
        window = conv_window(name, *shapes, groups, stride, padding, dilation)
        return batched_like(input, conv(x, weight, bias, window=window, groups=int(groups)))

    return named(name, function)


def transposed_convolution(axes: int) -> Callable[..., Tensor]:
    name = f"conv_transpose{axes}d"

    def function(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
    ) -> Tensor:
        """The weight has shape (in_channels, out_channels / groups, *kernel_size)."""
        input, weight, bias = layer_operands(input, weight, bias)
        x = batched(name, input, axes)
        shapes = x.shape, weight.shape, None if bias is None else bias.shape
        window = transposed_window(name, *shapes, groups, stride, padding, dilation, output_padding)
        return batched_like(input, conv_transpose(x, weight, bias, window=window, groups=int(groups)))

    return named(name, function)


conv1d, conv2d, conv3d = map(convolution, (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(transposed_convolution, (1, 2, 3))
