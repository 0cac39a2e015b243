"""3×3 convolutions of stride 1, by Winograd's F(2×2, 3×3): 16 products for a square of 2×2 pixels, not 36.

    y = OUTPUT((FILTER w) * (INPUT x))

Each matrix acts on both axes of a square, and `*` is one matrix product over the channels for each of the 16
points. The matrices hold only 0, ±1 and ±1/2, so errors are as small as those of a direct sum; larger squares
would lose digits. Differences turn infinities into NaN, so a result that is not finite is reported, and the
caller does the sum directly.
"""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from .compiler import Pointer, inline, subroutine
from .layout import Array, transpose
from .panels import (
    FIELDS,
    LONGEST,
    Job,
    Plan,
    add_lines,
    address,
    balanced,
    count_up,
    flush,
    job_of,
    locate,
    own_panel,
    pack,
    table,
)
from .pool import kernel, part
from .product import multiply
from .simd import BYTES, I64, Emitter, any_lane, builtin, iota, lanes, pointer, splat, store, vector_of, where
from .tiles import routine
from .windows import Sizes, Window

INPUT = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
FILTER = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2
OUTPUT = np.array([[1, 1, 1, 0], [0, 1, -1, -1]])
SUM = 5  # the point at which OUTPUT's transpose adds up the four pixels

SQUARES = 48  # that are transformed at once
GAP = 16  # between the matrices of two points, so that they fall on different sets of the cache


def transformer(matrix: Array) -> Callable[..., Any]:
    def emit(e: Emitter) -> Any:
        """(source, sources, target, targets, count[, start, starts]): one vector of channels, transformed.

        The tables give the offsets of a square's entries. It returns the sum of the results.
        """
        build, count = e.builder, e.number(4)

        def entry(position: int, index: int) -> Any:
            return build.gep(
                e.pointer(position), [build.load(build.gep(e.pointer(position + 1), [I64(index)]))]
            )

        def combine(row: Array, vectors: Any) -> Any:
            def term(weight: float, vector: Any) -> Any:
                return build.fmul(vector, vector.type([weight] * e.result.lanes))  # LLVM drops a factor of ±1

            return reduce(build.fadd, [term(float(w), v) for w, v in zip(row, vectors) if w])

        size = matrix.shape[1]
        square = [
            [e.load(entry(0, i * size + j), e.result.lanes, count) for j in range(size)] for i in range(size)
        ]
        for _ in range(2):
            square = [[combine(row, line) for line in square] for row in matrix]
        results = [vector for line in square for vector in line]
        if len(e.kinds) > 5:
            results = [
                build.fadd(x, e.load(entry(5, i), e.result.lanes, count)) for i, x in enumerate(results)
            ]
        for i, vector in enumerate(results):
            e.store(entry(2, i), vector, count)
        return reduce(build.fadd, results)

    return builtin(lambda source, *rest: vector_of(source))(emit)


from_input, from_filter, to_output = map(transformer, (INPUT, FILTER, OUTPUT))
from_output, to_filter = map(transformer, (OUTPUT.T, FILTER.T))


class Images(NamedTuple):
    """The shape of a batch with its channels last, and the padding before it."""

    height: int
    width: int
    channels: int
    top: int
    left: int


@inline
def images_of(plan: Pointer, which: int) -> Images:
    """Those of x and of y follow the job in a plan."""
    at = pointer(plan, FIELDS + 5 * which)
    return Images(at[0], at[1], at[2], at[3], at[4])


@inline
def offsets(found: Pointer, of: Images, image: int, i: int, j: int, size: int, outside: int) -> None:
    """Those of the `size` by `size` pixels of square (i, j). Beyond the image they are `outside`."""
    top, left = 2 * i - of.top, 2 * j - of.left
    corner = ((image * of.height + top) * of.width + left) * of.channels
    for at in range(0, size * size, lanes(found)):
        down, across = (iota(found) + at) >> (size // 2), (iota(found) + at) & (size - 1)  # size is 2 or 4
        inside = (down >= -top) & (down < of.height - top) & (across >= -left) & (across < of.width - left)
        store(found, at, where(inside, (down * of.width + across) * of.channels + corner, outside))


def visiting(size: int, visit: Any) -> Any:
    """A loop over some squares and their channels, between a batch of images and the 16 matrices."""

    @subroutine
    def loop(
        pixels: Pointer,
        of: Images,
        y: Images,
        first: int,
        count: int,
        width: int,
        matrices: Pointer,
        pitch: int,
        spare: Pointer,
        more: Any,
    ) -> bool:
        near, far, check = table(), table(), splat(pixels, 0)
        count_up(far, 0, 0, SQUARES * pitch + GAP, 16)
        rows, columns = (y.height + 1) // 2, (y.width + 1) // 2
        image, i, j = first // (rows * columns), first // columns % rows, first % columns
        outside = (address(spare) - address(pixels)) // (BYTES // lanes(pixels))
        for square in range(count):
            offsets(near, of, image, i, j, size, outside)
            for n in range(0, width, lanes(pixels)):
                line = pointer(matrices, square * pitch + n)
                check += visit(pointer(pixels, n), near, line, far, width - n, n, more)
            j += 1
            if j == columns:
                image, i, j = (image + 1, 0, 0) if i + 1 == rows else (image, i + 1, 0)
        return not any_lane(check != 0)

    return loop


@inline
def read_input(x: Pointer, near: Pointer, line: Pointer, far: Pointer, count: int, n: int, more: Any) -> Any:
    from_input(x, near, line, far, count)
    return splat(x, 0)


@inline
def read_output(y: Pointer, near: Pointer, line: Pointer, far: Pointer, count: int, n: int, more: Any) -> Any:
    from_output(y, near, line, far, count)
    return splat(y, 0)


@inline
def write_output(
    y: Pointer, near: Pointer, line: Pointer, far: Pointer, count: int, n: int, more: Any
) -> Any:
    bias, zeros, add = more
    return to_output(line, far, y, near, count, y if add else pointer(bias, n), near if add else zeros) * 0


read_inputs, read_outputs, write_outputs = map(visiting, (4, 2, 2), (read_input, read_output, write_output))


def room_for(job: Job) -> tuple[int, int, int, int, int]:
    """Where a share's scratch has the inputs, the outputs, the filters and two spare lines; and its size."""
    outputs = 16 * (SQUARES * job.block + GAP)
    filters = max(outputs + 16 * (SQUARES * job.pitch + GAP), 9 * job.block * job.pitch)
    zeros = filters + 16 * (job.block * job.pitch + GAP)
    spare = zeros + max(job.block, job.pitch)
    return outputs, filters, zeros, spare, spare + job.pitch + 64


room = inline(room_for)


@inline
def own_scratch(job: Job, scratch: Pointer, share: int) -> Any:
    outputs, filters, zeros, spare, size = room(job)
    own = own_panel(job, pointer(scratch, share * size), 0)
    for at in range(zeros, spare + job.pitch, lanes(own)):
        store(own, at, splat(own, 0))
    return (
        pointer(own, 0),
        pointer(own, outputs),
        pointer(own, filters),
        pointer(own, zeros),
        pointer(own, spare),
    )


@inline
def squares_in(y: Images) -> int:
    return (y.height + 1) // 2 * ((y.width + 1) // 2)


@kernel
def apply(
    share: int,
    shares: int,
    plan: Pointer,
    batch: int,
    flip: bool,
    x: Pointer,
    w: Pointer,
    bias: Pointer,
    y: Pointer,
    scratch: Pointer,
    biased: bool,
) -> None:
    """Sets `scratch[-1]` to 1 if the result is not finite."""
    job, taps, points, nowhere = job_of(plan), table(), table(), table()
    of_x, of_y = images_of(plan, 0), images_of(plan, 1)
    inputs, outputs, filters, zeros, spare = own_scratch(job, scratch, share)
    count_up(taps, 0, 8 * job.pitch if flip else 0, -job.pitch if flip else job.pitch, 9)
    count_up(points, 0, 0, job.block * job.pitch + GAP, 16)
    count_up(nowhere, 0, 0, 0, 4)
    first, stop = part(job.chunks * job.panels, share, shares)
    for task in range(first, stop):
        chunk, column, width, _, w_at, _ = locate(job, task, x)
        lo, hi = part(batch * squares_in(of_y), chunk, job.chunks)
        for c in range(0, job.channels, job.block):
            channels, more = (
                min(job.block, job.channels - c),
                (pointer(bias, column) if biased else zeros, nowhere, c > 0),
            )
            pack(job, pointer(w, w_at + c * job.w_channel), channels, width, inputs)
            for k in range(channels):
                for n in range(0, width, lanes(x)):
                    source, target = (
                        pointer(inputs, 9 * k * job.pitch + n),
                        pointer(filters, k * job.pitch + n),
                    )
                    from_filter(source, taps, target, points, lanes(x))
            for at in range(lo, hi, SQUARES):
                count = min(SQUARES, hi - at)
                read_inputs(pointer(x, c), of_x, of_y, at, count, channels, inputs, job.block, zeros, 0)
                for point in range(16):
                    a = pointer(inputs, point * (SQUARES * job.block + GAP))
                    b, out = (
                        pointer(filters, points[point]),
                        pointer(outputs, point * (SQUARES * job.pitch + GAP)),
                    )
                    multiply(
                        job.tiles,
                        out,
                        job.pitch,
                        a,
                        job.block,
                        1,
                        b,
                        job.pitch,
                        count,
                        width,
                        channels,
                        False,
                    )
                if not write_outputs(
                    pointer(y, column), of_y, of_y, at, count, width, outputs, job.pitch, spare, more
                ):
                    scratch[shares * room(job)[4]] = 1


@kernel
def correlate(
    share: int,
    shares: int,
    plan: Pointer,
    batch: int,
    x: Pointer,
    y: Pointer,
    w: Pointer,
    sums: Pointer,
    scratch: Pointer,
) -> None:
    """The adjoint of `apply` for `w`, with the results of `panels.correlate`."""
    job, taps, points, lines = job_of(plan), table(), table(), table()
    of_x, of_y = images_of(plan, 0), images_of(plan, 1)
    inputs, outputs, filters, zeros, totals = own_scratch(job, scratch, share)
    count_up(taps, 0, 0, job.pitch, 9)
    count_up(points, 0, 0, job.block * job.pitch + GAP, 16)
    count_up(lines, 0, SUM * (SQUARES * job.pitch + GAP), job.pitch, SQUARES)
    blocks = -(-job.channels // job.block)
    first, stop = part(job.chunks * job.panels * blocks, share, shares)
    for task in range(first, stop):
        chunk, column, width, _, w_at, _ = locate(job, task // blocks, x)
        lo, hi = part(batch * squares_in(of_y), chunk, job.chunks)
        c = task % blocks * job.block
        channels = min(job.block, job.channels - c)
        for at in range(lo, hi, SQUARES):
            count = min(SQUARES, hi - at)
            read_inputs(pointer(x, c), of_x, of_y, at, count, channels, inputs, job.block, zeros, 0)
            read_outputs(pointer(y, column), of_y, of_y, at, count, width, outputs, job.pitch, zeros, 0)
            for point in range(16):
                a = pointer(inputs, point * (SQUARES * job.block + GAP))
                b, out = (
                    pointer(outputs, point * (SQUARES * job.pitch + GAP)),
                    pointer(filters, points[point]),
                )
                multiply(
                    job.tiles, out, job.pitch, a, 1, job.block, b, job.pitch, channels, width, count, at > lo
                )
            if not c:
                add_lines(totals, outputs, lines, count, width)
        if not c:
            flush(totals, pointer(sums, chunk * job.width + column), width)
        check = splat(x, 0)
        for k in range(channels):
            for n in range(0, width, lanes(x)):
                source, target = pointer(filters, k * job.pitch + n), pointer(inputs, 9 * k * job.pitch + n)
                check += to_filter(source, points, target, taps, width - n) * 0
        if any_lane(check != 0):
            scratch[shares * room(job)[4]] = 1
        target = pointer(w, chunk * job.width * job.w_width + w_at + 9 * c)
        transpose(inputs, job.pitch, target, job.w_width, 9 * channels, width)


@lru_cache(maxsize=512)
def pays(batch: int, weight: Sizes, window: Window, groups: int) -> bool:
    """Whether this convolution is quicker so. With few channels or pixels, the transforms cost too much."""
    if (groups, *window[:3]) != (1, (3, 3), (1, 1), (1, 1)) or min(weight[:2]) < 16:
        return False
    direct = batch * math.prod(np.maximum(counts, 0).sum() for _, counts, _ in window.spans())
    return bool(16 * (batch * math.prod((n + 1) // 2 for n in window.out) + 4) < 0.9 * direct)


@lru_cache(maxsize=512)
def plan(kind: str, dtype: np.dtype[Any], batch: int, weight: Sizes, window: Window, team: int) -> Plan:
    (width, channels), w_width, w_channel = weight[:2], 9 * weight[1], 9
    size, out, padding = window.size, window.out, window.padding
    if kind == "transposed":
        width, channels, w_width, w_channel = channels, width, w_channel, w_width
        size, out, padding = out, size, tuple(2 - pad for pad in padding)
    count, side = BYTES // dtype.itemsize, 256 // dtype.itemsize
    of_x, of_y = Images._make((*size, channels, *padding)), Images._make((*out, width, 0, 0))
    squares = batch * math.prod((n + 1) // 2 for n in out)
    panels, blocks = (max((length + side // 2 - 1) // side, 1) for length in (width, channels))
    pitch, block = (
        -(-length // (parts * count)) * count for length, parts in ((width, panels), (channels, blocks))
    )
    if kind == "weight":
        chunks = balanced(-(-4 * squares // LONGEST), panels * -(-channels // block), team)
    else:  # few squares would not pay for transforming the filters in every thread
        chunks = team if squares >= 4 * SQUARES * team else balanced(1, panels, team)
    sizes = channels, block, width, panels, pitch, min(chunks, squares)
    job = Job(routine(dtype), *sizes, w_width, w_channel, 1, 1, 0, 0, 0, taps=9)
    return Plan(
        job, np.array([*job, *of_x, *of_y], np.int64), team * room_for(job)[4] + 1, (batch, *out, width)
    )


def filtered(
    kind: str, x: Array, weight: Array, bias: Array | None, window: Window, team: int
) -> Array | None:
    """A "forward" or "transposed" convolution, with channels last; or None if it is not finite."""
    _, numbers, size, shape = plan(kind, x.dtype, len(x), weight.shape, window, team)
    out, scratch = np.empty(shape, x.dtype), np.empty(size, x.dtype)
    scratch[-1] = 0
    row = out if bias is None else bias
    apply(team, numbers, len(x), kind == "transposed", x, weight, row, out, scratch, bias is not None)
    return None if scratch[-1] else out


def weights(x: Array, y: Array, window: Window, team: int) -> tuple[Array, Array] | None:
    """Parts of the gradients of the weight and the bias; or None if they are not finite."""
    shape = (y.shape[-1], x.shape[-1], 3, 3)
    job, numbers, size, _ = plan("weight", x.dtype, len(x), shape, window, team)
    parts, sums = np.empty((job.chunks, *shape), x.dtype), np.empty((job.chunks, shape[0]), x.dtype)
    scratch = np.empty(size, x.dtype)
    scratch[-1] = 0
    correlate(team, numbers, len(x), x, y, parts, sums, scratch)
    return None if scratch[-1] else (parts, sums)
