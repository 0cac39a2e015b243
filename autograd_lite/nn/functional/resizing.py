"""Resizing signals, images and volumes, one axis at a time.

Each entry of the result is a weighted sum of a few entries of the input: its taps. Which they are, and their
weights, depend only on the lengths.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core import Tensor, as_tensor
from ..inputs import InputError, check_choice, floating, sizes
from ..settings import POSITIVE, several
from .pooling import adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d

Floats = NDArray[np.floating[Any]]
Taps = tuple[NDArray[np.intp], Floats]  # positions in the input and weights, each (taps, new length)

ANY = (1, 2, 3)
AXES = {"nearest": ANY, "nearest-exact": ANY, "area": ANY, "linear": (1,), "trilinear": (3,)}
AXES |= dict.fromkeys(["bilinear", "bicubic", "lanczos"], (2,))


def check_settings(
    size: Any, scale_factor: Any, mode: str, align_corners: bool | None, recompute_scale_factor: bool | None
) -> None:
    check_choice("mode", mode, *AXES)
    if (size is None) == (scale_factor is None):
        raise InputError("give either size or scale_factor")
    if size is None:
        several(POSITIVE).check("scale_factor", scale_factor)
    elif recompute_scale_factor:
        raise InputError("recompute_scale_factor goes with scale_factor, not with size")
    if (align_corners is not None and AXES[mode] == ANY) or (align_corners and mode == "lanczos"):
        raise InputError(f"mode={mode!r} has no align_corners: leave it out")


def interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the axes after (batch, channels), to `size` or by `scale_factor`."""
    check_settings(size, scale_factor, mode, align_corners, recompute_scale_factor)
    x = as_tensor(input) if "nearest" in mode else floating(input)  # a map of labels stays one
    old = x.shape[2:]
    if len(old) not in AXES[mode] or 0 in old:
        raise InputError(
            f"mode={mode!r} resizes {' or '.join(map(str, AXES[mode]))} axes that are not empty, after "
            f"(batch, channels), but the input has shape {x.shape}"
        )
    if (antialias and AXES[mode] != (2,)) or (mode == "lanczos" and not antialias):
        raise InputError("antialias=True is for the modes 'bilinear' and 'bicubic', and 'lanczos' needs it")
    if size is None:
        if np.size(scale_factor) not in (1, len(old)):
            raise InputError(f"scale_factor={scale_factor} does not fit an input of shape {x.shape}")
        factors = np.broadcast_to(scale_factor, len(old)).tolist()
        size = [int(length * factor) for length, factor in zip(old, factors)]
    new = sizes(np.asarray(size).tolist(), len(old), f"the size that an input of shape {x.shape} is given")
    if mode == "area":
        return (adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d)[len(old) - 1](x, new)
    exact = scale_factor is not None and not recompute_scale_factor
    out = x
    for axis, (length, count) in enumerate(zip(old, new)):
        step = 1 / factors[axis] if exact else length / count
        if align_corners:
            step = (length - 1) / (count - 1) if count > 1 else 0.0
        table = taps(mode, length, count, step, bool(align_corners), bool(antialias))
        out = resample(out, table, axis - len(old))
    return out


def resample(x: Any, table: Taps, axis: int) -> Any:
    positions, weights = table
    if len(positions) == 1:
        return np.take(x, positions[0], axis)
    weights = weights.astype(x.dtype).reshape(*weights.shape, *[1] * (-1 - axis))
    terms = (np.take(x, at, axis) * weight for at, weight in zip(positions, weights))
    return sum(terms, next(terms))


def triangle(distance: Floats) -> Floats:
    return np.maximum(1 - abs(distance), 0)


def cubic(distance: Floats, a: float) -> Floats:
    """Keys's kernel, whose slope at 1 is `a`."""
    d = np.minimum(abs(distance), 2)
    return np.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) ** 2)


def lanczos(distance: Floats) -> Floats:
    return np.sinc(distance) * np.sinc(distance / 3) * (abs(distance) < 3)


# How far each reaches, and its weight at a distance. These are Pillow's.
FILTERS: dict[str, tuple[int, Callable[[Floats], Floats]]] = {
    "bilinear": (1, triangle),
    "bicubic": (2, lambda distance: cubic(distance, -0.5)),
    "lanczos": (3, lanczos),
}


@lru_cache(maxsize=256)
def taps(mode: str, length: int, count: int, step: float, align_corners: bool, antialias: bool) -> Taps:
    """For `count` entries that lie `step` apart among `length`."""
    index = np.arange(count)
    if "nearest" in mode:  # in float32, so that a position on a border rounds as PyTorch's does
        centres = (index + 0.5 * (mode == "nearest-exact")).astype(np.float32) * np.float32(step)
        return np.minimum(centres.astype(np.intp), length - 1)[None], np.ones((1, count))
    if count == length and (antialias or mode != "bicubic"):
        return index[None], np.ones((1, count))
    centres = index * step if align_corners and not antialias else (index + 0.5) * step - 0.5
    if antialias:  # the filter widens as the image shrinks, and what falls outside is left out
        (reach, weigh), width = FILTERS[mode], max(step, 1)
        positions = np.floor(centres - reach * width) + 1 + np.arange(math.ceil(2 * reach * width))[:, None]
        weights = weigh((positions - centres) / width) * (positions >= 0) * (positions < length)
        weights /= weights.sum(axis=0)
    else:  # the edge repeats
        positions = np.floor(centres) + np.array([-1, 0, 1, 2] if mode == "bicubic" else [0, 1])[:, None]
        weights = cubic(positions - centres, -0.75) if mode == "bicubic" else triangle(positions - centres)
    return positions.clip(0, length - 1).astype(np.intp), weights
