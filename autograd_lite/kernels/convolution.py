"""Convolution and its two adjoints, as plans for the product kernels.

Arrays have PyTorch's shapes, (batch, channels, *space), in any layout. Results have their channels last.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from . import shares, winograd
from .layout import Array, channels_last, to_first, to_last
from .panels import (
    CHUNK,
    DEPTH,
    LONGEST,
    Job,
    Plan,
    apply,
    balanced,
    correlate,
    cut,
    even,
    grid,
    make_plan,
)
from .product import column_sums, matmul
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


def tap_runs(kernel: int, stride: int, dilation: int, padding: int, size: int, out: int) -> Iterator[Run]:
    """The same pairs of a pixel and a tap as in `forward_runs`, cut into taps with the same pixels."""
    for taps, pixels, source, *_ in runs(Run(range(kernel), range(out), -padding, dilation, stride), size):
        yield Run(pixels, taps, source, stride, dilation)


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
    examples: int = 0,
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
    regions = list(product(*axes))
    # On a tiny image each region has few pixels, and a weight's gradient would be many short sums.
    overlap = kind == "weight" and count > 1 and pixels < 48 * count and block >= 16
    if overlap:
        everywhere = tuple(Run(range(out), range(0), 0, 0, 0) for out in window.out)  # for the bias
        regions = [everywhere, *product(*[tap_runs(*axis) for axis in zip(*window)])]
    if kind == "weight":
        # Threads share out the panels if they can, as each chunk of the pixels costs a copy of the weight.
        blocks = groups * -(-channels // block)
        panels, pitch, _ = cut(dtype, width, channels, taps, blocks, pixels, LONGEST, 1)
        chunks = balanced(-(-pixels // LONGEST), blocks * panels, team)
        if examples:  # each region's pixels are cut evenly, so that no chunk spans two examples
            chunks = examples * -(-chunks // examples)
    else:
        panels, pitch, chunks = cut(
            dtype, width, channels, taps, groups, pixels, max(CHUNK, 150 * count), team
        )
    x_taps, panel = (
        c_strides((*window.kernel, width * (kind == "fold"))),
        c_strides((block, *window.kernel, pitch)),
    )
    grids = [g for runs in regions for g in grids_of(runs, batch, x, x_taps, c_strides(shape), panel)]
    padded = not transposed and any(size < taps for size, *_ in grids[1::2])
    sizes, strides = (channels, block, width, panels, pitch, chunks), (w_width, w_channel, x[-1])
    job = Job(
        routine(dtype, lanewise), *sizes, *strides, groups, channels * x[-1], width * channels * taps, width
    )
    return make_plan(
        job._replace(x_width=lanewise, taps=taps, regions=len(regions), padded=padded, overlap=overlap),
        grids,
        team,
        shape,
    )


def readable(x: Array, groups: int) -> Array:
    """(batch, *space, channels). Tiles read single entries, so a few channels may lie anywhere."""
    return to_last(x) if groups == 1 and x.shape[1] <= 4 else channels_last(x)


def team_for(batch: int, weight: Sizes, window: Window) -> int:
    return shares((batch * math.prod(window.out) + 4) * weight[0] * (math.prod(weight[1:]) + 16) // 16)


def filtered(kind: str, x: Array, weight: Array, bias: Array | None, window: Window, groups: int) -> Array:
    """A convolution of a kind that `plan` knows. Here x has its channels last."""
    dtype, team = x.dtype, team_for(len(x), weight.shape, window)
    weight, bias = np.ascontiguousarray(weight), None if bias is None else np.ascontiguousarray(bias)
    # Taps that are masked out, as in a causal convolution, must add exact zeros and not rounding errors.
    if winograd.pays(len(x), weight.shape, window, groups) and 0 not in weight[0, 0].ravel().tolist():
        found = winograd.filtered(kind, x, weight, bias, window, team)
        if found is not None:
            return to_first(found)
    _, numbers, room, shape = plan(kind, dtype, len(x), x.strides, weight.shape, window, groups, team)
    out, scratch = np.empty(shape, dtype), np.empty(room, dtype)
    scratch[-1] = 0
    apply(team, numbers, x, weight, out if bias is None else bias, out, scratch, bias is not None)
    if scratch[-1]:
        x, window = with_zeros(x, window)
        return filtered(kind, x, weight, bias, window, groups)
    return to_first(out)


def with_zeros(x: Array, window: Window) -> tuple[Array, Window]:
    """x with its padding written out. Times infinity or NaN, that gives NaN, and so cannot be skipped."""
    widths = [(p, max((n - 1) * s + (k - 1) * d + 1 - p - size, 0)) for k, s, d, p, size, n in zip(*window)]
    x = np.ascontiguousarray(np.pad(x, [(0, 0), *widths, (0, 0)]))
    return x, window._replace(padding=(0,) * len(widths), size=x.shape[1:-1])


def conv(x: Array, weight: Array, bias: Array | None, window: Window, groups: int) -> Array:
    return filtered("forward", readable(x, groups), weight, bias, window, groups)


def conv_transpose(y: Array, weight: Array, bias: Array | None, window: Window, groups: int) -> Array:
    channels, width, *kernel = weight.shape
    narrow = groups == 1 and 2 * width * y.itemsize <= BYTES and channels >= 8
    if not narrow or not 1 < math.prod(kernel) <= 16 * channels // width:
        return filtered("transposed", readable(y, groups), weight, bias, window, groups)
    # So few outputs would leave most lanes empty. Fill them with all the taps, and then add those up.
    taps = matmul(channels_last(y).reshape(-1, channels), to_last(weight).reshape(channels, -1))
    ones = np.ones((width, 1, *kernel), y.dtype)
    return filtered("fold", taps.reshape(len(y), *window.out, -1), ones, bias, window, width)


def conv_weight(x: Array, y: Array, window: Window, groups: int, examples: int = 0) -> tuple[Array, Array]:
    """The gradients of the weight and the bias, from the input and the gradient of the result.

    With `examples`, the batch is so many equal parts, and each has gradients of its own.
    """
    dtype, shape = x.dtype, (y.shape[1], x.shape[1] // groups, *window.kernel)
    x, y, team = readable(x, groups), channels_last(y), team_for(len(x), shape, window)
    quick = not examples and winograd.pays(len(x), shape, window, groups)
    if quick and (found := winograd.weights(x, y, window, team)):
        return added(found[0]), added(found[1])
    while True:
        job, numbers, room, _ = plan(
            "weight", dtype, len(x), x.strides, shape, window, groups, team, examples
        )
        weights, sums = np.empty((job.chunks, *shape), dtype), np.empty((job.chunks, shape[0]), dtype)
        correlate(team, numbers, x, y, weights, sums, np.empty(room, dtype))
        if not job.padded or math.isfinite(sum(sums.ravel().tolist())):
            return added(weights, examples), added(sums, examples)
        x, window = with_zeros(x, window)


def added(parts: Array, examples: int = 0) -> Array:
    if examples:
        parts = parts.reshape(examples, -1, *parts.shape[1:]).swapaxes(0, 1)
    if len(parts) <= 2:
        return parts[0] if len(parts) == 1 else parts[0] + parts[1]  # type: ignore[no-any-return]
    return parts.sum(0, np.float64).astype(parts.dtype)  # type: ignore[no-any-return]


def channel_sums(y: Array, examples: int = 0) -> Array:
    """The sum over every axis but that of the channels."""
    channels, y = y.shape[1], channels_last(y)
    if examples:
        return added(y.reshape(-1, channels), examples)
    wide = channels * math.gcd(
        y.size // channels, 64 // min(channels, 64)
    )  # some pixels side by side fill the lanes
    return added(column_sums(y.reshape(-1, wide)).reshape(-1, channels))


def conv_backward(
    g: Array,
    wanted: Sequence[Any],
    x: Array,
    weight: Array,
    bias: Array | None,
    window: Window,
    groups: int,
    examples: int = 0,
) -> tuple[Array | None, ...]:
    g = to_first(channels_last(g))
    of_weight = of_bias = None
    if wanted[1]:
        of_weight, of_bias = conv_weight(x, g, window, groups, examples)
    elif wanted[2]:
        of_bias = channel_sums(g, examples)
    return conv_transpose(g, weight, None, window, groups) if wanted[0] else None, of_weight, of_bias


def conv_transpose_backward(
    g: Array,
    wanted: Sequence[Any],
    y: Array,
    weight: Array,
    bias: Array | None,
    window: Window,
    groups: int,
    examples: int = 0,
) -> tuple[Array | None, ...]:
    g = to_first(channels_last(g))
    of_weight = conv_weight(g, y, window, groups, examples)[0] if wanted[1] else None
    of_bias = channel_sums(g, examples) if wanted[2] else None
    return conv(g, weight, None, window, groups) if wanted[0] else None, of_weight, of_bias
