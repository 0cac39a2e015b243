"""Padding, cutting into patches, and trading channels for pixels."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...arrays import fresh
from ...core import Tensor, as_tensor
from ..inputs import InputError, check_choice, sizes
from ..settings import whole

NUMPY_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(input: Any, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """`pad` is (before, after) for the last axis, then for the one before it, and so on. Below 0 it crops."""
    x = as_tensor(input)
    check_choice("mode", mode, *NUMPY_MODES)
    if np.ndim(pad) != 1 or len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise InputError(
            f"pad is (before, after, before, after, ...) for the last axes of shape {x.shape}, not {pad!r}: "
            "np.pad takes a pair for each axis"
        )
    if value and mode != "constant":
        raise InputError(f"value={value} needs mode='constant', not {mode!r}")
    flat = [*map(operator.index, pad), *[0] * (2 * x.ndim - len(pad))]
    pairs = list(zip(flat[::2], flat[1::2]))[::-1]
    # A mirror and an edge are those of the whole input, while a circle closes over what is left of it.
    crop_first = mode in ("constant", "circular")
    for length, (before, after) in zip(x.shape, pairs):
        left = length + min(before, 0) + min(after, 0) if crop_first else length
        most = {"reflect": length - 1, "circular": left, "replicate": length and math.inf}.get(mode, math.inf)
        if min(left, length + before + after) < 0 or max(before, after) > max(most, 0):
            raise InputError(f"pad={tuple(pad)} is too much for mode={mode!r} on an input of shape {x.shape}")
    if not pairs:
        return fresh(x)
    crop = tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)
    options: Any = {"constant_values": 0 if value is None else value} if mode == "constant" else {}
    cropping = min(flat) < 0
    source: Any = x[crop] if cropping and crop_first else x
    out = as_tensor(np.pad(source, np.maximum(pairs, 0), **options, mode=NUMPY_MODES[mode]))  # type: ignore[call-overload]
    return fresh(out[crop] if cropping and not crop_first else out)


def unfold(input: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
    """The patches of images as columns: ([batch,] channels * the kernel's area, patches)."""
    x = as_tensor(input)
    if x.ndim not in (3, 4):
        raise InputError(f"unfold needs an input of shape ([batch,] channels, height, width), not {x.shape}")
    kernel, (tall, wide) = sizes(kernel_size, 2, "kernel_size"), sizes(padding, 2, "padding", least=0)
    padded: Any = pad(x, (wide, wide, tall, tall))
    settings = zip(padded.shape[-2:], kernel, sizes(dilation, 2, "dilation"), sizes(stride, 2, "stride"))
    rows, columns = (np.arange(k)[:, None] * d + np.arange(0, n - d * (k - 1), s) for n, k, d, s in settings)
    if not rows.size or not columns.size:
        raise InputError(
            f"unfold's kernel {kernel} with dilation {dilation} is larger than its input of shape {x.shape} "
            f"with padding {padding}"
        )
    places = rows[:, None, :, None] * padded.shape[-1] + columns[:, None]
    patches = np.take(padded.reshape(*x.shape[:-2], math.prod(padded.shape[-2:])), places.ravel(), axis=-1)
    area = math.prod(kernel)
    return fresh(patches.reshape(*x.shape[:-3], x.shape[-3] * area, places.size // area))


def pixel_shuffle(input: Any, upscale_factor: int) -> Tensor:
    """(..., channels * r * r, height, width) as (..., channels, height * r, width * r)."""
    whole(1).check("upscale_factor", upscale_factor)
    x, r = as_tensor(input), upscale_factor
    if x.ndim < 3 or x.shape[-3] % r**2:
        raise InputError(
            f"pixel_shuffle needs an input of (..., channels, height, width) whose channels are a multiple "
            f"of {r**2}, not shape {x.shape}"
        )
    *batch, channels, height, width = x.shape
    blocks = x.reshape(math.prod(batch) * channels // r**2, r, r, height, width).transpose(0, 3, 1, 4, 2)
    return fresh(blocks.reshape(*batch, channels // r**2, height * r, width * r))


def unflatten(input: Any, axis: int, sizes: Sequence[int]) -> Tensor:
    """Split `axis` into several. One of the `sizes` may be -1."""
    x = as_tensor(input)
    if -x.ndim <= axis < x.ndim:
        axis, known = axis % x.ndim, math.prod(size for size in sizes if size != -1)
        parts = [x.shape[axis] // max(known, 1) if size == -1 else size for size in sizes]
        if math.prod(parts) == x.shape[axis] and list(sizes).count(-1) < 2:
            return as_tensor(x.reshape(*x.shape[:axis], *parts, *x.shape[axis + 1 :]))
    raise InputError(f"cannot split axis {axis} of an input of shape {x.shape} into {tuple(sizes)}")
