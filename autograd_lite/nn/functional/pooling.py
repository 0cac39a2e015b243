"""Pooling in one to three dimensions."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ... import kernels
from ...arrays import Array, constant
from ...arrays.indexing import MOVES
from ...core import Op, Tensor
from ...kernels.windows import Bins, Sizes, Window, areas
from ...ops.batching import Mapped, as_samples, by_example, one_operand, size_of
from ...ops.fused import fused
from ..inputs import InputError, floating, sizes
from .geometry import batched, batched_like, named, remembered, sliding, unfold


def planes(x: Array) -> Array:
    """(batch, channels, *space) as (channels, pixels, batch), where NumPy works on long runs."""
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:])).transpose(1, 2, 0)


def images(x: Array, space: Sizes) -> Array:
    return x.transpose(2, 0, 1).reshape(x.shape[2], len(x), *space)


@lru_cache(maxsize=16)
def pixels_under(window: Window | Bins) -> Array:
    """(taps, windows): the number of the pixel under each tap. A short window repeats its last one."""
    pixels = np.zeros((1, 1), np.intp)
    for (starts, counts, step), size in zip(window.spans(), window.size):
        along = starts + step * np.minimum(np.arange(counts.max())[:, None], counts - 1)
        pixels = (pixels[:, None, :, None] * size + along[:, None]).reshape(len(pixels) * len(along), -1)
    return pixels


def first_maxima(x: Array, window: Window | Bins) -> Array:
    """The number of each window's first pixel that holds its maximum, or a NaN."""
    pixels, last = pixels_under(window), math.prod(window.size) - 1
    taps = planes(x).take(pixels, axis=1)
    hits = (taps == taps.max(axis=1, keepdims=True)) | np.isnan(taps)
    leads = (last - pixels[..., None]).astype(np.min_scalar_type(last))  # argmax is slow along an outer axis
    return images(last - (hits * leads).max(axis=1).astype(np.intp), window.out)


def places(chosen: Array, window: Window | Bins) -> Array:
    """Where the chosen pixels lie in the flattened planes."""
    (batch, channels), pixels = chosen.shape[:2], math.prod(window.size)
    return (planes(chosen) + np.arange(0, channels * pixels, pixels)[:, None, None]) * batch + np.arange(
        batch
    )


def add_at_chosen(g: Array, chosen: Array, window: Window | Bins) -> Array:
    total = np.zeros((g.shape[1], math.prod(window.size), len(g)), g.dtype)
    np.add.at(total.reshape(-1), places(chosen, window).ravel(), planes(g).ravel())
    return images(total, window.size)


def as_more_images(op: Op, mapped: Mapped, *operands: Array, window: Window | Bins) -> Array:
    size = size_of(mapped, operands)
    return by_example(op(*as_samples(mapped, operands, size), window=window), size)


choose = Op("first_maxima", first_maxima, batch=as_more_images)
pick: Op = Op(
    "pick",
    lambda x, chosen, window: images(planes(x).take(places(chosen, window)), window.out),
    lambda g, out, x, chosen, window: unpick(g, chosen, window=window),
    batch=as_more_images,
    **MOVES,
)
unpick: Op = Op(
    "unpick",
    add_at_chosen,
    lambda g, out, x, chosen, window: pick(g, chosen, window=window),
    batch=as_more_images,
    **MOVES,
)


def window_maxima(x: Array, window: Window | Bins, indices: bool) -> tuple[Array, Array]:
    """Each window's maximum, and the number of its pixel, which a kernel leaves out unless `indices`.

    `x` receives each entry of `g` at the first maximum of its window, and 0 elsewhere.
    """
    chosen = choose(constant(x), window=window)
    return pick(x, chosen, window=window), chosen


def sum_pool(x: Array, window: Window | Bins) -> Array:
    """Each window's sum."""
    if isinstance(window, Bins) and max(window.out) == 1:
        return x.sum(axis=tuple(range(2, x.ndim)), keepdims=True)
    if isinstance(window, Window):
        taps = unfold(np.moveaxis(x, 0, -1), window=window)
        return np.moveaxis(taps.sum(axis=tuple(range(1, x.ndim - 1))), -1, 0)
    for axis, (starts, counts, _) in enumerate(window.spans(), 2):
        bins = [x[*[slice(None)] * axis, start : start + count] for start, count in zip(starts, counts)]
        x = np.stack([entries.sum(axis) for entries in bins], axis)
    return x


def window_means(x: Array, window: Window | Bins, count_include_pad: bool, divisor: int | None) -> Array:
    """Each window's sum, over its area or a given divisor.

    `x` receives each entry of `g`, divided as the sum was, at every place in its window.
    """
    wide = x.astype(np.float32) if x.dtype == np.float16 else x
    out = sum_pool(wide, window) / np.array(divisor or areas(window, count_include_pad), wide.dtype)
    return out if wide is x else out.astype(x.dtype)


def is_large(x: Array, window: Window | Bins, **options: Any) -> bool:
    """The definitions make some thirty NumPy calls. The kernels number an image's pixels in 32 bits."""
    return kernels.serves(x.dtype, 4 * x.size) and math.prod(window.size) < 1 << 31


max_pool = fused(
    "max_pool",
    window_maxima,
    lambda x, save, window, indices: kernels.pooling.max_pool(x, window, choose=save or indices),
    lambda g, out, wanted, x, window, indices: [kernels.pooling.max_pool_backward(g, out[1], window)],
    is_large,
    results=2,
    reads_out=False,
    reads_args=False,
    samples=one_operand,
)
avg_pool = fused(
    "avg_pool",
    window_means,
    lambda x, save, **how: (kernels.pooling.avg_pool(x, **how),),
    lambda g, out, wanted, x, **how: [kernels.pooling.avg_pool_backward(g, **how)],
    is_large,
    reads_out=False,
    reads_args=False,
    samples=one_operand,
)


@remembered
def pool_window(
    name: str, shape: Sizes, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool
) -> Window:
    """A pool's window, which must hold some of the input wherever it lies."""
    axes = len(shape) - 2
    kernel, padding = sizes(kernel, axes, "kernel_size"), sizes(padding, axes, "padding", least=0)
    stride, dilation = (
        kernel if stride is None else sizes(stride, axes, "stride"),
        sizes(dilation, axes, "dilation"),
    )
    if any(pad > length // 2 for pad, length in zip(padding, kernel)):
        raise InputError(f"the padding {padding} of {name} must be at most half its kernel_size {kernel}")
    window = sliding(name, shape, kernel, stride, dilation, padding, padding, bool(ceil))
    if any(counts.min() < 1 for _, counts, _ in window.spans()):
        raise InputError(
            f"with dilation {dilation}, a window of {name} steps over the whole input of shape {shape} and "
            "sees only padding: use less dilation or less padding"
        )
    return window


@remembered
def adaptive_window(name: str, shape: Sizes, output_size: Any) -> Window | Bins:
    size, axes = shape[2:], len(shape) - 2
    counts = output_size if isinstance(output_size, (tuple, list)) else [output_size] * axes
    out = sizes(
        [size[i % axes] if count is None else count for i, count in enumerate(counts)], axes, "output_size"
    )
    if 0 in size:
        raise InputError(f"{name} has nothing to pool in an input of shape {shape}")
    if max(out) == 1 or any(length % count for length, count in zip(size, out)):
        return Bins(size, out)
    kernel = tuple(length // count for length, count in zip(size, out))
    return Window(kernel, kernel, (1,) * axes, (0,) * axes, size, out)


def maxima(input: Tensor, x: Tensor, window: Window | Bins, return_indices: bool) -> Any:
    out, chosen = max_pool(x, window=window, indices=bool(return_indices))
    out = batched_like(input, out)
    return (out, batched_like(input, chosen.astype(np.int64))) if return_indices else out


def max_pooling(axes: int) -> Callable[..., Any]:
    name = f"max_pool{axes}d"

    def function(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The largest entry of each window. At a tie, the first one gets the gradient."""
        x = batched(name, input := floating(input), axes)
        window = pool_window(name, x.shape, kernel_size, stride, padding, dilation, ceil_mode)
        return maxima(input, x, window, return_indices)

    return named(name, function)


def average_pooling(axes: int) -> Callable[..., Tensor]:
    name = f"avg_pool{axes}d"

    def function(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window."""
        x = batched(name, input := floating(input), axes)
        window = pool_window(name, x.shape, kernel_size, stride, padding, 1, ceil_mode)
        if divisor_override == 0:
            raise InputError(f"the divisor_override of {name} must not be 0: None divides by the area")
        out = avg_pool(x, window=window, count_include_pad=bool(count_include_pad), divisor=divisor_override)
        return batched_like(input, out)

    return named(name, function)


def adaptive_max_pooling(axes: int) -> Callable[..., Any]:
    name = f"adaptive_max_pool{axes}d"

    def function(input: Any, output_size: Any, return_indices: bool = False) -> Any:
        """Maxima over windows chosen to give `output_size`, in which None keeps an axis as it is."""
        x = batched(name, input := floating(input), axes)
        return maxima(input, x, adaptive_window(name, x.shape, output_size), return_indices)

    return named(name, function)


def adaptive_average_pooling(axes: int) -> Callable[..., Tensor]:
    name = f"adaptive_avg_pool{axes}d"

    def function(input: Any, output_size: Any) -> Tensor:
        """Means over windows chosen to give `output_size`, in which None keeps an axis as it is."""
        x = batched(name, input := floating(input), axes)
        window = adaptive_window(name, x.shape, output_size)
        return batched_like(input, avg_pool(x, window=window, count_include_pad=False, divisor=None))

    return named(name, function)


max_pool1d, max_pool2d, max_pool3d = map(max_pooling, (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = map(average_pooling, (1, 2, 3))
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(adaptive_max_pooling, (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(adaptive_average_pooling, (1, 2, 3))
