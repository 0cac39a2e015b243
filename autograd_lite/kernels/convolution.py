"""Convolution and its two adjoints, as plans for the product kernels.

Arrays have PyTorch's shapes, (batch, channels, *space), in any layout. Results have their channels last.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from . import shares
from .layout import Array, channels_last, to_first, to_last
from .panels import CHUNK, DEPTH, LONGEST, Job, Plan, apply, correlate, cut, even, grid, make_plan
from .product import matmul
from .simd import BYTES
from .tiles import routine
from .windows import Sizes, Window


class Run(NamedTuple):
    """Along one axis, pixels with the same taps. The i-th and j-th read source + i*by_pixel + j*by_tap."""

    pixels: range
    taps: range
    source: int
    by_pixel: int
    by_tap: int


def runs(whole: Run, size: int) -> Iterator[Run]:
    """Cut a run wherever a tap enters or leaves `range(size)`."""
    pixels, taps, source, by_pixel, by_tap = whole
    sources = source + by_pixel * np.arange(len(pixels))
    near, far = (sources, size - 1 - sources) if by_tap > 0 else (size - 1 - sources, sources)
    first, stop = np.clip([-(near // abs(by_tap)), far // abs(by_tap) + 1], 0, len(taps))
    edges = np.flatnonzero(np.diff(first, prepend=-1, append=-1) | np.diff(stop, prepend=-1, append=-1))
    for i, end in pairwise(edges.tolist()):
        j = int(first[i])
        yield Run(pixels[i:end], taps[j : stop[i]], source + i * by_pixel + j * by_tap, by_pixel, by_tap)


def forward_runs(kernel: int, stride: int, dilation: int, padding: int, size: int, out: int) -> Iterator[Run]:
    return runs(Run(range(out), range(kernel), -padding, stride, dilation), size)


def transposed_runs(
    kernel: int, stride: int, dilation: int, padding: int, size: int, out: int
) -> Iterator[Run]:
    """Inputs with the same remainder under the stride meet the same taps, as in a convolution of stride 1."""
    common = math.gcd(stride, dilation)
    for pixel in range(min(stride, size)):
        tap = next((t for t in range(kernel) if (pixel + padding - t * dilation) % stride == 0), kernel)
        source, taps = (pixel + padding - tap * dilation) // stride, range(tap, kernel, stride // common)
        yield from runs(Run(range(pixel, size, stride), taps, source, 1, -dilation // common), out)


def c_strides(shape: Sequence[int]) -> Sizes:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def grids_of(
    runs: Sequence[Run], batch: int, x: Sizes, x_taps: Sizes, y: Sizes, panel: Sizes
) -> list[list[int]]:
    """A region's two grids.

    `x` and `y` are the strides of (batch, *space, channel), and `panel` those of (channel, *taps). `x_taps`
    are zeros, unless each tap reads channels of its own.
    """
    x_start = y_start = panel_start = 0
    pixels, taps = [(batch, x[0], y[0])], []
    for run, dx, dt, dy, dp in zip(runs, x[1:], x_taps, y[1:], panel[1:]):
        x_start += run.source * dx + run.taps.start * dt
        y_start += run.pixels.start * dy
        panel_start += run.taps.start * dp
        pixels.append((len(run.pixels), run.by_pixel * dx, run.pixels.step * dy))
        taps.append((len(run.taps), run.by_tap * dx + run.taps.step * dt, run.taps.step * dp))
    return [grid((x_start, y_start), pixels), grid((0, panel_start), taps, (0, x[-1], panel[0]))]


@lru_cache(maxsize=512)
def plan(
    kind: str,
    dtype: np.dtype[Any],
    batch: int,
    strides: Sizes,
    weight: Sizes,
    window: Window,
    groups: int,
    team: int,
) -> Plan:
    """For a "forward" or "transposed" convolution, its "weight" gradient, or a "fold". x has `strides`."""
    transposed = kind in ("transposed", "fold")
    taps, width, channels = math.prod(window.kernel), weight[0] // groups, weight[1]
    w_width, w_channel, space = channels * taps, taps, window.out
    if transposed:
        width, channels, w_width, w_channel, space = channels, width, w_channel, w_width, window.size
    shape, lanewise = (
        (batch, *space, groups * width),
        (groups > 1 or kind == "fold") and width == channels == 1,
    )
    if lanewise:
        width, groups = groups, 1
    x = tuple(stride // dtype.itemsize for stride in strides)
    axes = [list((transposed_runs if transposed else forward_runs)(*axis)) for axis in zip(*window)]
    count, pixels, block = math.prod(map(len, axes)), math.prod(shape[:-1]), even(channels, DEPTH // taps)
    if kind == "weight":
        # Threads share out the panels if they can, as each chunk of the pixels costs a copy of the weight.
        blocks = groups * -(-channels // block)
        panels, pitch, _ = cut(dtype, width, blocks, pixels, LONGEST, 1)
        chunks = -(-pixels // LONGEST)
        if (tasks := blocks * panels * chunks) % team and tasks < 8 * team:
            chunks = -(-chunks // team) * team
    else:
        panels, pitch, chunks = cut(dtype, width, groups, pixels, max(CHUNK, 150 * count), team)
    x_taps, panel = (
        c_strides((*window.kernel, width * (kind == "fold"))),
        c_strides((block, *window.kernel, pitch)),
    )
    grids = [g for runs in product(*axes) for g in grids_of(runs, batch, x, x_taps, c_strides(shape), panel)]
    padded = not transposed and any(size < taps for size, *_ in grids[1::2])
    sizes, strides = (channels, block, width, panels, pitch, chunks), (w_width, w_channel, x[-1])
    job = Job(
        routine(dtype, lanewise), *sizes, *strides, groups, channels * x[-1], width * channels * taps, width
    )
    return make_plan(
        job._replace(x_width=lanewise, taps=taps, regions=count, padded=padded), grids, team, shape
    )


def readable(x: Array, groups: int) -> Array:
    """(batch, *space, channels). Tiles read single entries, so a few channels may lie anywhere."""
    return to_last(x) if groups == 1 and x.shape[1] <= 4 else channels_last(x)


def team_for(batch: int, weight: Sizes, window: Window) -> int:
    return shares(batch * math.prod(window.out) * weight[0] * (math.prod(weight[1:]) + 16) // 16)


def filtered(
    kind: str, x: Array, weight: Array, bias: Array | None, window: Window, groups: int
) -> Array | None:
    """From x with its channels last. None if padding was skipped that a weight would have turned into NaN."""
    dtype, team = x.dtype, team_for(len(x), weight.shape, window)
    _, numbers, room, shape = plan(kind, dtype, len(x), x.strides, weight.shape, window, groups, team)
    out, scratch = np.empty(shape, dtype), np.empty(room, dtype)
    scratch[-1] = 0
    row = out if bias is None else np.ascontiguousarray(bias)
    apply(team, numbers, x, np.ascontiguousarray(weight), row, out, scratch, bias is not None)
    return None if scratch[-1] else to_first(out)


def with_zeros(x: Array, window: Window) -> tuple[Array, Window]:
    """The input with its padding written out."""
    ends = [(n - 1) * s + (k - 1) * d + 1 - p for k, s, d, p, _, n in zip(*window)]
    x = np.pad(
        x, [(0, 0), (0, 0), *[(p, max(end - n, 0)) for p, end, n in zip(window.padding, ends, window.size)]]
    )
    return x, window._replace(padding=(0,) * len(ends), size=x.shape[2:])


def conv(x: Array, weight: Array, bias: Array | None, window: Window, groups: int) -> Array:
    out = filtered("forward", readable(x, groups), weight, bias, window, groups)
    if out is None:
        x, window = with_zeros(x, window)
        return conv(x, weight, bias, window, groups)
    return out


def conv_transpose(y: Array, weight: Array, bias: Array | None, window: Window, groups: int) -> Array:
    channels, width, *kernel = weight.shape
    if (
        groups == 1
        and 2 * width * y.itemsize <= BYTES
        and channels >= 8
        and 1 < math.prod(kernel) <= 16 * channels // width
    ):
        # So few outputs would leave most lanes empty. Fill them with all the taps, and then add those up.
        taps = matmul(channels_last(y).reshape(-1, channels), to_last(weight).reshape(channels, -1))
        ones = np.ones((width, 1, *kernel), y.dtype)
        out = filtered("fold", taps.reshape(len(y), *window.out, -1), ones, bias, window, width)
    else:
        out = filtered("transposed", readable(y, groups), weight, bias, window, groups)
    assert out is not None
    return out


def conv_weight(x: Array, y: Array, window: Window, groups: int) -> tuple[Array, Array]:
    """The gradients of the weight and the bias, from the input and the gradient of the result."""
    dtype, shape = x.dtype, (y.shape[1], x.shape[1] // groups, *window.kernel)
    source, team = readable(x, groups), team_for(len(x), shape, window)
    job, numbers, room, _ = plan("weight", dtype, len(x), source.strides, shape, window, groups, team)
    weights, sums = np.empty((job.chunks, *shape), dtype), np.zeros((job.chunks, shape[0]), dtype)
    correlate(team, numbers, source, channels_last(y), weights, sums, np.empty(room, dtype))
    bias = added(sums)
    if job.padded and not math.isfinite(sum(bias.tolist())):  # times the padding, that is NaN
        x, window = with_zeros(x, window)
        return conv_weight(x, y, window, groups)
    return added(weights), bias


def added(parts: Array) -> Array:
    if len(parts) <= 2:
        return parts[0] if len(parts) == 1 else parts[0] + parts[1]
    return parts.sum(0, np.float64).astype(parts.dtype)
