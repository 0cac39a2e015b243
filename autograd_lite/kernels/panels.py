"""The two kernels behind matrix products and convolutions, which feed the tiles.

    apply:      y[pixel, n] = bias[n] + sum over (tap, c) of x[pixel + tap, c] * w[n, c, tap]
    correlate:  w[n, c, tap] = sum over pixels of x[pixel + tap, c] * y[pixel, n]

Both work on one panel of `w` at a time: a few vectors of n by a block of (c, tap), small enough for the
cache. A matrix product is `apply` with one tap.

The pixels come in regions, each with the taps that lie inside `x` there, so padding is skipped and never
copied. A region is two grids. Its pixels give offsets into `x` and `y`, and its taps give offsets into `x`
and the panel. `correlate` is `apply` with the two grids swapped.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from .compiler import Pointer, inline, subroutine
from .layout import Array, transpose
from .pool import call, kernel, part
from .simd import BYTES, I32, I64, Emitter, any_lane, builtin, iota, lanes, load, pointer, splat, store
from .tiles import SLACK, WIDEST

# A grid is its size, its first two offsets, and (length, step, step) for each of four axes, innermost first.
SIZE, ORIGIN, AXES, GRID = 0, 1, 3, 15
Axis = tuple[int, int, int]

HEIGHT = 240  # rows that the tiles get at once
DEPTH = 576  # terms that a tile adds up at once, and the lines of a panel
PIXELS = 128  # the same for `correlate`, whose lines are not packed
TABLE = DEPTH + SLACK
CHUNK = 768  # pixels that pass one panel, enough to pay for packing it
LONGEST = 1 << 14  # terms in one running sum; longer ones are cut, so that they do not drift


class Job(NamedTuple):
    """How a product is laid out and cut up. Strides are in entries."""

    tiles: int  # the address of their routine
    channels: int
    block: int  # channels in a panel
    width: int  # of n
    panels: int  # across the width
    pitch: int  # of a panel's lines
    chunks: int  # of the pixels
    w_width: int  # w's stride along n
    w_channel: int
    x_channel: int
    groups: int  # independent products, and the strides from one to the next
    x_group: int
    w_group: int
    y_group: int
    stack: int = 1  # of such sets of groups, and its strides
    x_stack: int = 0
    w_stack: int = 0
    x_width: int = 0  # 1 if each n has its own channel of x, as in a depthwise convolution
    taps: int = 1
    regions: int = 1
    padded: int = 0  # 1 if a region lacks some taps
    overlap: int = 0  # 1 if the first region has all the pixels, and the others have them again


class Plan(NamedTuple):
    job: Job
    numbers: Array  # the job and then the grids, since one array is quicker to pass
    scratch: int  # entries
    shape: tuple[int, ...]  # of y


def make_plan(job: Job, grids: list[list[int]], team: int, shape: tuple[int, ...]) -> Plan:
    return Plan(job, np.array([*job, *chain(*grids)], np.int64), team * panel_size(job) + 1, shape)


def panel_size(job: Job) -> int:
    return (job.block * job.taps + 1) * job.pitch + 64  # with a line for sums, and room to be aligned


FIELDS, panel_room = len(Job._fields), inline(panel_size)


@builtin(lambda numbers: types.NamedUniTuple(types.int64, FIELDS, Job))
def job_of(e: Emitter) -> Any:
    return e.builder.load(e.builder.bitcast(e.pointer(0), e.context.get_value_type(e.result).as_pointer()))


@builtin(lambda array: types.int64)
def address(e: Emitter) -> Any:
    return e.builder.ptrtoint(e.pointer(0), I64)


@builtin(lambda: types.CPointer(types.int64))
def table(e: Emitter) -> Any:
    """Room on the stack for a table of offsets."""
    return cgutils.alloca_once(e.builder, I64, TABLE)


@builtin(lambda array, at: types.none)
def touch(e: Emitter) -> None:
    """touch(array, at): bring an entry into the cache. The CPU may drop a prefetch, but not this load."""
    e.builder.load_atomic(e.builder.bitcast(e.entry(0), I32.as_pointer()), "monotonic", 4)


@inline
def count_up(offsets: Pointer, at: int, first: int, step: int, count: int) -> None:
    values = iota(offsets) * step + first
    for i in range(at, at + count, lanes(offsets)):
        store(offsets, i, values)
        values += step * lanes(offsets)


@subroutine
def expand(grid: Pointer, inner: int, start: int, count: int, ones: Pointer, twos: Pointer) -> None:
    """Write out `count` of a grid's offsets, from number `start`. Its innermost axis has length `inner`."""
    g = pointer(grid, AXES)
    i = j = k = m = done = 0
    if start:
        j, i = start // inner, start % inner
        k, j = j // g[3], j % g[3]
        m, k = k // g[6], k % g[6]
    while done < count:
        run = min(inner - i, count - done)
        count_up(ones, done, grid[ORIGIN] + i * g[1] + j * g[4] + k * g[7] + m * g[10], g[1], run)
        count_up(twos, done, grid[ORIGIN + 1] + i * g[2] + j * g[5] + k * g[8] + m * g[11], g[2], run)
        done, i, j = done + run, 0, j + 1
        if j == g[3]:
            j, k = 0, k + 1
            if k == g[6]:
                k, m = 0, m + 1


@subroutine
def sweep(
    tiles: int, a: int, b: int, out: int, start: int, width: int, down: Any, along: Any, depth: int
) -> None:
    """Run the tiles on parts of two grids, each given as (grid, inner length, first, stop)."""
    rows, places, steps, lines = table(), table(), table(), table()
    tables = address(rows), address(places), address(steps), address(lines)
    for k in range(along[2], max(along[3], along[2] + 1), depth):  # a sum of no terms is still written
        terms = min(depth, along[3] - k)
        expand(along[0], along[1], k, terms, steps, lines)
        for m in range(down[2], down[3], HEIGHT):
            height = min(HEIGHT, down[3] - m)
            expand(down[0], down[1], m, height, rows, places)
            call(tiles, a, b, out, start, *tables, height, terms, width)
        start = out


@subroutine
def add_lines(sums: Pointer, b: Pointer, lines: Pointer, count: int, width: int) -> None:
    """sums[n] += sum over k of b[lines[k] + n]"""
    for n in range(0, width, lanes(b)):
        even = odd = splat(b, 0)
        for k in range(1, count, 2):
            even += load(b, lines[k - 1] + n, width - n)
            odd += load(b, lines[k] + n, width - n)
        if count % 2:
            even += load(b, lines[count - 1] + n, width - n)
        store(sums, n, load(sums, n, width - n) + (even + odd), width - n)


@inline
def flush(totals: Pointer, target: Pointer, width: int) -> None:
    """Move a share's own sums out, and clear them. Summed in `target`, they would share cache lines."""
    for n in range(0, width, lanes(totals)):
        store(target, n, load(totals, n), width - n)
        store(totals, n, splat(totals, 0))


@inline
def locate(job: Job, task: int, like: Pointer) -> tuple[int, ...]:
    """A task's chunk, its first column among all groups, its width, and its offsets into x, w and y."""
    rest, panel = task // job.panels, task % job.panels
    rest, group = rest // job.groups, rest % job.groups
    chunk, layer = rest // job.stack, rest % job.stack
    n, stop = part(job.width, panel, job.panels, lanes(like))
    x = layer * job.x_stack + group * job.x_group + n * job.x_width
    w = layer * job.w_stack + group * job.w_group + n * job.w_width
    group += layer * job.groups
    return chunk, group * job.width + n, stop - n, x, w, group * job.y_group + n


@inline
def own_panel(job: Job, scratch: Pointer, share: int) -> Any:
    """This share's scratch, from where a cache line starts."""
    return pointer(scratch, share * panel_room(job) + -address(scratch) % 64 * lanes(scratch) // BYTES)


@inline
def pack(job: Job, w: Pointer, channels: int, width: int, panel: Pointer) -> None:
    """panel[(c * taps + tap) * pitch + n] = w[n, c, tap]"""
    if job.w_width == 1 and job.taps == 1:
        for c in range(channels):
            for n in range(0, width, lanes(w)):
                store(panel, c * job.pitch + n, load(w, c * job.w_channel + n, width - n))
        return
    run = channels if job.w_channel == job.taps else 1
    if job.w_width == job.taps:  # reading in order first is quicker, when the weights come from memory
        for c in range(channels):
            for at in range(0, width * job.taps, 64 * lanes(w) // BYTES):
                touch(w, c * job.w_channel + at)
    for c in range(0, channels, run):
        lines = pointer(panel, c * job.taps * job.pitch)
        transpose(pointer(w, c * job.w_channel), job.w_width, lines, job.pitch, width, run * job.taps)


@inline
def is_finite(job: Job, panel: Pointer, lines: int, width: int) -> bool:
    found = splat(panel, 0) != 0
    for line in range(lines):
        for n in range(0, width, lanes(panel)):
            found |= load(panel, line * job.pitch + n, width - n) * 0 != 0
    return not any_lane(found)


@kernel
def apply(
    share: int,
    shares: int,
    plan: Pointer,
    x: Pointer,
    w: Pointer,
    bias: Pointer,
    y: Pointer,
    scratch: Pointer,
    biased: bool,
) -> None:
    """If `job.padded`, sets `scratch[-1]` to 1 when a weight is not finite: times padding, it is NaN."""
    job, regions = job_of(plan), pointer(plan, FIELDS)
    panel, packed = own_panel(job, scratch, share), (-1, 0)
    first, stop = part(job.chunks * job.stack * job.groups * job.panels, share, shares)
    for task in range(first, stop):
        chunk, column, width, x_at, w_at, y_at = locate(job, task, x)
        out, start = address(pointer(y, y_at)), address(pointer(bias, column)) if biased else 0
        for c in range(0, job.channels, job.block):
            channels = min(job.block, job.channels - c)
            if packed != (column, c):
                packed = column, c
                pack(job, pointer(w, w_at + c * job.w_channel), channels, width, panel)
                if job.padded and not chunk and not is_finite(job, panel, channels * job.taps, width):
                    scratch[shares * panel_room(job)] = 1
            a = address(pointer(x, x_at + c * job.x_channel))
            for region in range(job.regions):
                pixels, taps = pointer(regions, 2 * region * GRID), pointer(regions, (2 * region + 1) * GRID)
                lo, hi = part(pixels[SIZE], chunk, job.chunks)
                if lo < hi:
                    down, along = (pixels, pixels[AXES], lo, hi), (taps, channels, 0, taps[SIZE] * channels)
                    sweep(job.tiles, a, address(panel), out, start, width, down, along, DEPTH)
            start = out


@kernel
def correlate(
    share: int,
    shares: int,
    plan: Pointer,
    x: Pointer,
    y: Pointer,
    w: Pointer,
    sums: Pointer,
    scratch: Pointer,
) -> None:
    """Each chunk of pixels writes a `w` of its own, and the sums of the columns of `y` to a row of `sums`."""
    job, regions = job_of(plan), pointer(plan, FIELDS)
    panel, blocks = own_panel(job, scratch, share), -(-job.channels // job.block)
    unused, lines = table(), table()
    first, stop = part(job.chunks * job.stack * job.groups * job.panels * blocks, share, shares)
    for task in range(first, stop):
        chunk, column, width, x_at, w_at, y_at = locate(job, task // blocks, x)
        c, columns = task % blocks * job.block, job.groups * job.width
        channels = min(job.block, job.channels - c)
        totals = pointer(panel, channels * job.taps * job.pitch)
        for at in range(0, (channels * job.taps + 1) * job.pitch, lanes(x)):
            store(panel, at, splat(x, 0))
        a, b, out = address(pointer(x, x_at + c * job.x_channel)), pointer(y, y_at), address(panel)
        for region in range(job.regions):
            pixels, taps = pointer(regions, 2 * region * GRID), pointer(regions, (2 * region + 1) * GRID)
            lo, hi = part(pixels[SIZE], chunk, job.chunks)
            for k in range(lo, hi, PIXELS):
                count = min(PIXELS, hi - k)
                down, along = (taps, channels, 0, taps[SIZE] * channels), (pixels, pixels[AXES], k, k + count)
                sweep(job.tiles, a, address(b), out, out, width, down, along, PIXELS)
                if not c and not (region and job.overlap):
                    expand(pixels, pixels[AXES], k, count, unused, lines)
                    add_lines(totals, b, lines, count, width)
        if not c:
            flush(totals, pointer(sums, chunk * columns + column), width)
        target = pointer(w, chunk * columns * job.w_width + w_at + c * job.taps)
        transpose(panel, job.pitch, target, job.w_width, channels * job.taps, width)


def grid(origin: Sequence[int], axes: Sequence[Axis], channel: Axis | None = None) -> list[int]:
    """A grid from its axes, outermost first. A channel axis is innermost, and is left out of the size."""
    merged: list[Axis] = []
    for length, one, two in reversed(axes):
        if merged and (one, two) == (merged[-1][0] * merged[-1][1], merged[-1][0] * merged[-1][2]):
            merged[-1] = (merged[-1][0] * length, *merged[-1][1:])
        elif length != 1:
            merged.append((length, one, two))
    padded = ([channel] if channel else []) + merged + [(1, 0, 0)] * 4
    return [math.prod(axis[0] for axis in axes), *origin, *chain(*padded[:4])]


def even(length: int, most: int) -> int:
    """The size of the fewest equal blocks, of at most `most`, that cover a length."""
    return -(-length // -(-length // max(most, 1)))


def cut(
    dtype: np.dtype[Any],
    width: int,
    channels: int,
    taps: int,
    groups: int,
    pixels: int,
    chunk: int,
    team: int,
) -> tuple[int, int, int]:
    """The panels, their pitch and the chunks, so that a team of threads gets equal work.

    Threads share out the pixels, as the kernels before and after do, and so find them in their own caches.
    If the weights are the larger, they share out the panels, as the optimizer does.
    """
    count = BYTES // dtype.itemsize
    vectors, chunks = -(-width // count), max(pixels // chunk, 1)
    panels = -(-vectors // WIDEST)
    if groups >= team or pixels < 12 * team or pixels * (channels + width) < 1.5 * channels * taps * width:
        if groups == 1 and 2 * multiple(panels, team) <= vectors:
            panels = multiple(panels, team)
        chunks = min(balanced(chunks, groups * panels, team), pixels)
    else:
        chunks = multiple(chunks, team)
    return panels, -(-vectors // panels) * count, chunks


def balanced(chunks: int, tasks: int, team: int) -> int:
    """At least so many chunks, of `tasks` each: a number that the team shares equally, or nearly so."""
    return min(multiple(chunks, team // math.gcd(team, tasks)), max(chunks, -(-8 * team // tasks)))


def multiple(number: int, of: int) -> int:
    """The least one that is no smaller than `number`."""
    return -(-number // of) * of
