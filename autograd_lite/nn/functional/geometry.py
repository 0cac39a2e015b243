"""Sliding windows: checking them against an input, and the two ops that read and write through them.

The ops take arrays of shape (..., *space, batch). With the batch innermost, NumPy copies long runs however
few the channels are.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import product
from typing import Any, TypeVar, cast

import numpy as np

from ...arrays import Array, fresh
from ...arrays.indexing import MOVES
from ...core import Op, Tensor
from ...kernels.windows import Sizes, Window
from ...ops.batching import broadcasting
from ..inputs import InputError

Function = TypeVar("Function", bound=Callable[..., Any])


def named(name: str, function: Function) -> Function:
    """One dimension's copy of a function, under the name that `help`, errors and pickle should use."""
    function.__name__ = function.__qualname__ = name
    return function


def remembered(check: Function) -> Function:
    """Cache a check of shapes and settings, which each step repeats. Lists are checked every time."""
    cached = lru_cache(maxsize=1024, typed=True)(check)

    def call(*args: Any) -> Any:
        try:
            return cached(*args)
        except TypeError:
            pass
        return check(*args)

    return cast(Function, call)


def batched(name: str, x: Tensor, axes: int) -> Tensor:
    """`x`, with a batch axis if it has none."""
    if x.ndim == axes + 2:
        return x
    if x.ndim != axes + 1:
        space = ["length", "height, width", "depth, height, width"][axes - 1]
        raise InputError(f"{name} needs an input of shape ([batch,] channels, {space}), not {x.shape}")
    return x[None]


def batched_like(x: Tensor, out: Tensor) -> Tensor:
    return out if out.ndim == x.ndim else fresh(out.squeeze(0))


def sliding(
    name: str,
    shape: Sizes,
    kernel: Sizes,
    stride: Sizes,
    dilation: Sizes,
    before: Sizes,
    after: Sizes,
    ceil: bool = False,
) -> Window:
    """The window over a batch of this shape."""
    size, out = shape[2:], []
    spans = tuple(d * (k - 1) + 1 for k, d in zip(kernel, dilation))
    for length, span, step, front, back in zip(size, spans, stride, before, after):
        count = (length + front + back - span + (step - 1) * ceil) // step + 1
        # With ceil_mode a last window may overhang the input, but it must not start beyond it.
        out.append(count - (ceil and (count - 1) * step >= length + front))
    if min(out) < 1 or min(size) < 1:
        raise InputError(
            f"{name} has a window of {spans}, larger than the {size} of its input of shape {shape} with "
            f"padding {before}: use a smaller window, more padding or a larger input"
        )
    return Window(kernel, stride, dilation, before, size, tuple(out))


def overlaps(window: Window) -> Iterator[tuple[Any, Any]]:
    """For each tap: the index of its patch where that lies inside the input, and of the entries under it."""
    axes = []
    for kernel, stride, dilation, padding, size, out in zip(*window):
        taps = []
        for tap in range(kernel):
            shift = tap * dilation - padding
            first, stop = max(-(shift // stride), 0), min((size - 1 - shift) // stride + 1, out)
            if first < stop:
                under = slice(first * stride + shift, (stop - 1) * stride + shift + 1, stride)
                taps.append((tap, slice(first, stop), under))
        axes.append(taps)
    for parts in product(*axes):
        tap, inside, under = zip(*parts)
        yield (..., *tap, *inside, slice(None)), (..., *under, slice(None))


def patches_of(x: Array, window: Window) -> Array:
    """(..., *size, batch) -> (..., *kernel, *out, batch): what lies under each tap, or 0 in the padding."""
    x = np.ascontiguousarray(x)
    patches = np.zeros((*x.shape[: -len(window.size) - 1], *window.kernel, *window.out, x.shape[-1]), x.dtype)
    for patch, under in overlaps(window):
        patches[patch] = x[under]
    return patches


def sum_of_patches(patches: Array, window: Window) -> Array:
    """The adjoint of `patches_of`: each entry is the sum of the taps over it."""
    x = np.zeros(
        (*patches.shape[: -2 * len(window.size) - 1], *window.size, patches.shape[-1]), patches.dtype
    )
    for patch, under in overlaps(window):
        x[under] += patches[patch]
    return x


LINEAR: dict[str, Any] = {**MOVES, "batch": broadcasting}
unfold: Op = Op("unfold", patches_of, lambda g, out, x, window: fold(g, window=window), **LINEAR)
fold: Op = Op("fold", sum_of_patches, lambda g, out, x, window: unfold(g, window=window), **LINEAR)
