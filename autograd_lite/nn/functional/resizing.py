"""Resizing signals, images and volumes."""

import math
from typing import Any

import numpy as np

from ... import kernels
from ...core import Tensor, as_tensor
from ...kernels.taps import Sampling, taps
from ...ops.batching import one_operand
from ...ops.fused import fused
from ..inputs import InputError, check_choice, floating, sizes
from ..settings import POSITIVE, several
from .pooling import adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d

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
    steps = [1 / factor for factor in factors] if exact else [a / b for a, b in zip(old, new)]
    if align_corners:
        steps = [(a - 1) / (b - 1) if b > 1 else 0.0 for a, b in zip(old, new)]
    flags = (bool(align_corners), bool(antialias))
    return as_tensor(resize(x, axes=tuple(Sampling(mode, *each, *flags) for each in zip(old, new, steps))))


def weighted_taps(x: Any, axes: tuple[Sampling, ...]) -> Any:
    """Along each of the last axes in turn, the weighted sum of each entry's taps.

    `x` receives each entry of `g` at the pixels that it was made from, with the same weights.
    """
    for axis, (positions, weights) in enumerate(map(taps, axes), -len(axes)):
        if len(positions) == 1:
            x = np.take(x, positions[0], axis)
        else:
            weights = weights.astype(x.dtype).reshape(*weights.shape, *[1] * (-1 - axis))
            terms = [np.take(x, at, axis) * weight for at, weight in zip(positions, weights)]
            x = sum(terms[1:], terms[0])
    return x


resize = fused(
    "interpolate",
    weighted_taps,
    lambda x, save, axes: (kernels.resizing.resize(x, axes),),
    lambda g, out, wanted, x, axes: (kernels.resizing.resize(g, axes, transposed=True),),
    lambda x, axes: kernels.serves(
        x.dtype, max(x.size, math.prod(x.shape[:2]) * math.prod(axis.new_length for axis in axes))
    ),
    reads_out=False,
    reads_args=False,
    samples=one_operand,
)
