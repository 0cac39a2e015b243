"""The geometry of resizing one axis. It needs no Numba.

Each entry of the result is a weighted sum of a few entries of the input: its taps.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]


class Sampling(NamedTuple):
    """`new_length` entries that lie `step` apart among the `length` old ones."""

    mode: str
    length: int
    new_length: int
    step: float
    align_corners: bool
    antialias: bool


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
def taps(sampling: Sampling) -> tuple[NDArray[np.intp], Floats]:
    """Their positions in the input and their weights, each of shape (taps, new_length)."""
    mode, length, count, step, align_corners, antialias = sampling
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
