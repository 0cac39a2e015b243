"""The gradient of a convolution's input, which is also the transposed convolution.

Each entry of the input can gather it from the outputs that saw the entry, or each output can scatter it.
"""

import math
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ...engine import Array
from ...speed.blas import has_small_kernels
from ...speed.blocks import blocks
from ...speed.threads import in_parallel
from .cuts import cut_for_filtering
from .filtering import as_filters, duration, filter_into
from .patches import BLOCK
from .windows import Window, copy_pixels, fold, shown, some_rows, stored, taps_in


def spread_back(g: Array, weight: Array, window: Window, groups: int) -> Array:
    batch, outputs, inputs, g = len(g), len(weight) // groups, weight.shape[1], stored(g)
    microseconds = duration(window, batch, groups * inputs, len(weight), groups)
    # Gathering needs no additions, but it makes calls for each phase, copies `g` and multiplies its padding.
    count = math.prod(window.stride)
    if microseconds < 100:
        gather = count == 1
    else:
        gather = count <= 4 and math.prod(window.size) < 1.5 * count * math.prod(window.out)
    gather = gather and outputs <= (4 if has_small_kernels() else 2) * inputs
    return shown((gathering if gather else scattering)(g, weight, window, groups, microseconds))


class Phase(NamedTuple):
    """The entries of the input that have one remainder under the stride."""

    places: tuple[slice, ...]
    taps: tuple[slice, ...]  # those that reach them, from last to first
    window: Window  # which those taps make over the output


@lru_cache(maxsize=1024)
def phases(window: Window) -> list[Phase]:
    """Those that any tap reaches."""
    combinations = (zip(*axes) for axes in product(*map(phases_of_axis, *window)))
    return [Phase(places, taps, Window(*back)) for places, taps, *back in combinations]


def phases_of_axis(kernel: int, stride: int, dilation: int, before: int, size: int, out: int) -> list[Any]:
    common, found = math.gcd(stride, dilation), []
    for first in range(min(stride, size)):
        if taps := [tap for tap in range(kernel) if not (tap * dilation - before - first) % stride]:
            padding = (taps[-1] * dilation - before - first) // stride
            back = (len(taps), 1, dilation // common, padding, out, len(range(first, size, stride)))
            found.append((slice(first, None, stride), slice(taps[-1], None, -stride // common), *back))
    return found


def gathering(g: Array, weight: Array, window: Window, groups: int, microseconds: float) -> Array:
    """Each phase is a convolution of `g`, by the weight with its inputs and outputs swapped."""
    batch, inputs, count = g.shape[-1], weight.shape[1], math.prod(window.stride)
    blank = np.empty if len(phases(window)) == count else np.zeros
    total = blank((groups * inputs, *window.size, batch), np.result_type(g, weight))
    swapped = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    swapped = swapped.reshape(groups * inputs, -1, *window.kernel)
    jobs = []
    for places, taps, back in phases(window):
        cut = cut_for_filtering(back, batch, len(g) // groups, inputs)
        jobs.append((total[:, *places], as_filters(swapped[..., *taps], None, groups, cut), back, cut))

    def work(start: int, stop: int) -> None:
        for phase, filters, back, cut in jobs:
            target = phase[:, start:stop]
            out = target if count == 1 else np.empty(target.shape, target.dtype)
            filter_into(out, g, filters, some_rows(back, start, start + out.shape[1]), cut, ones=False)
            if count > 1:
                copy_pixels(target, out)

    in_parallel(work, math.ceil(window.size[0] / window.stride[0]), microseconds)
    return total


def by_group(x: Array, groups: int) -> Array:
    return x.reshape(groups, len(x) // groups, math.prod(x.shape[1:]))


def scattering(g: Array, weight: Array, window: Window, groups: int, microseconds: float) -> Array:
    """Work out the gradient of each patch, and add it to where the patch came from."""
    batch, inputs, taps = g.shape[-1], weight.shape[1], taps_in(window)
    flat, filters = by_group(g, groups), by_group(weight, groups).mT
    total = np.zeros((groups * inputs, *window.size, batch), np.result_type(g, weight))
    row = math.prod(window.out[1:]) * batch
    multiply = np.multiply if len(g) == groups else np.matmul

    def work(start: int, stop: int) -> None:
        """Windows overlap, so threads take channels, not rows: whole groups if there are several."""
        group = slice(start, stop) if groups > 1 else slice(None)
        mine = total[start * inputs : stop * inputs] if groups > 1 else total[start:stop]
        matrix = filters[group] if groups > 1 else filters[:, start * taps : stop * taps]
        for rows in blocks(0, window.out[0], 2 * BLOCK // max(len(mine) * taps * row, 1)):
            block = multiply(matrix, flat[group, :, rows.start * row : rows.stop * row])
            part = some_rows(window, rows.start, rows.stop)
            fold(block.reshape(len(mine), *window.kernel, *part.out, batch), part, mine)

    in_parallel(work, groups if groups > 1 else inputs, microseconds)
    return total
