"""Pooling."""

from functools import lru_cache, reduce
from typing import Any

import numpy as np

from ...engine import Array, Tensor, as_tensor
from ..inputs import InputError, floating, sizes
from ..kernels import pooling as kernels
from ..kernels.windows import Window
from .geometry import sliding, with_batch


def pool_window(
    name: str, x: Tensor, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Window:
    axes = x.ndim - 2
    kernel, padding = sizes(kernel_size, axes, "kernel_size"), sizes(padding, axes, "padding", least=0)
    if any(pad > length // 2 for pad, length in zip(padding, kernel)):
        raise InputError(f"the padding {padding} of {name} must be at most half its kernel_size {kernel}")
    stride = kernel if stride is None else sizes(stride, axes, "stride")
    return sliding(
        name, x.shape, kernel, stride, sizes(dilation, axes, "dilation"), padding, padding, bool(ceil_mode)
    )


def max_pool(axes: int, input: Any, *settings: Any) -> Tensor:
    name = f"max_pool{axes}d"

    def run(x: Tensor) -> Any:
        return kernels.max_pool(x, pool_window(name, x, *settings))

    return with_batch(name, floating(input), axes, run)


def max_pool1d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Tensor:
    return max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The largest entry of each window. At a tie, the first one gets the gradient."""
    return max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode)


@lru_cache(maxsize=256)
def window_areas(window: Window, count_include_pad: bool, dtype: np.dtype[Any]) -> Array:
    """What each window's sum is divided by. An overhang from ceil_mode never counts."""
    lengths = []
    for kernel, stride, _, padding, size, out in zip(*window):
        starts, margin = np.arange(out) * stride - padding, padding * count_include_pad
        lengths.append(np.minimum(starts + kernel, size + margin) - np.maximum(starts, -margin))
    areas = reduce(np.multiply.outer, lengths)
    return int(areas.max()) if areas.min() == areas.max() else as_tensor(areas, dtype)


def avg_pool(
    axes: int,
    input: Any,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    count_include_pad: bool,
) -> Tensor:
    name = f"avg_pool{axes}d"

    def run(x: Tensor) -> Any:
        window = pool_window(name, x, kernel_size, stride, padding, 1, ceil_mode)
        return kernels.pool(x, window=window) / window_areas(window, bool(count_include_pad), x.dtype)

    return with_batch(name, floating(input), axes, run)


def avg_pool1d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    return avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def avg_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    return avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def adaptive_avg_pool2d(input: Any, output_size: Any) -> Tensor:
    """Averages over windows chosen to give `output_size`, in which None keeps an axis as it is."""
    pair = output_size if isinstance(output_size, (tuple, list)) else (output_size, output_size)

    def run(x: Tensor) -> Any:
        size = x.shape[2:]
        out = sizes(
            [size[i % 2] if count is None else count for i, count in enumerate(pair)], 2, "output_size"
        )
        if out == (1, 1):
            return x.mean(axis=(2, 3), keepdims=True)
        if all(length % count == 0 for length, count in zip(size, out)):
            return avg_pool2d(x, [length // count for length, count in zip(size, out)])
        for axis, length, count in zip((2, 3), size, out):
            spans = [slice(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
            x = as_tensor(np.stack([x[*[slice(None)] * axis, span].mean(axis) for span in spans], axis))
        return x

    return with_batch("adaptive_avg_pool2d", floating(input), 2, run)
