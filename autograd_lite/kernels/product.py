"""Matrix products: of whole arrays on all threads, and of blocks inside other kernels."""

from functools import lru_cache
from typing import Any

import numpy as np

from . import shares
from .compiler import Pointer, subroutine
from .layout import Array
from .panels import (
    CHUNK,
    DEPTH,
    HEIGHT,
    LONGEST,
    Job,
    Plan,
    address,
    apply,
    count_up,
    cut,
    even,
    grid,
    make_plan,
    table,
)
from .pool import call, kernel, part
from .simd import lanes, load, pointer, splat, total
from .tiles import WIDEST, routine
from .windows import Sizes

__all__ = ["address", "column_sums", "matmul", "multiply"]

FEW = 3  # rows of `a` that do not pay for packing `b`


@subroutine
def multiply(
    tiles: int,
    out: Pointer,
    out_row: int,
    a: Pointer,
    a_row: int,
    a_step: int,
    b: Pointer,
    b_row: int,
    height: int,
    width: int,
    depth: int,
    add: bool,
) -> None:
    """For other kernels, on their own thread: out[m, n] (+)= sum over k of a[m, k] * b[k, n].

    `tiles` is `routine(dtype)`. The n of `out` and `b` has stride 1, and the other strides are given.
    """
    rows, places, steps, lines = table(), table(), table(), table()
    tables = address(rows), address(places), address(steps), address(lines)
    panels = -(-width // (WIDEST * lanes(out)))
    for k in range(0, max(depth, 1), DEPTH):
        terms = min(DEPTH, depth - k)
        count_up(steps, 0, k * a_step, a_step, terms)
        count_up(lines, 0, k * b_row, b_row, terms)
        for m in range(0, height, HEIGHT):
            count = min(HEIGHT, height - m)
            count_up(rows, 0, m * a_row, a_row, count)
            count_up(places, 0, m * out_row, out_row, count)
            for panel in range(panels):
                n, stop = part(width, panel, panels, lanes(out))
                to = address(pointer(out, n))
                call(
                    tiles,
                    address(a),
                    address(pointer(b, n)),
                    to,
                    to if add or k else 0,
                    *tables,
                    count,
                    terms,
                    stop - n,
                )


@kernel
def dots(
    share: int, shares: int, a: Pointer, b: Pointer, out: Pointer, height: int, width: int, depth: int
) -> None:
    """out[m, n] = sum over k of a[m, k] * b[n, k], all in C order. It reads `b` once, four rows at a time."""
    first, stop = part(width, share, shares, 4)
    for n in range(first, stop, 4):
        n1, n2, n3 = min(n + 1, stop - 1), min(n + 2, stop - 1), min(n + 3, stop - 1)
        for m in range(height):
            s0 = s1 = s2 = s3 = splat(a, 0)
            for k in range(0, depth, lanes(a)):
                x = load(a, m * depth + k, depth - k)
                s0 += x * load(b, n * depth + k, depth - k)
                s1 += x * load(b, n1 * depth + k, depth - k)
                s2 += x * load(b, n2 * depth + k, depth - k)
                s3 += x * load(b, n3 * depth + k, depth - k)
            row = pointer(out, m * width)
            row[n], row[n1], row[n2], row[n3] = total(s0), total(s1), total(s2), total(s3)


@kernel
def blends(
    share: int,
    shares: int,
    tiles: int,
    a: Pointer,
    b: Pointer,
    out: Pointer,
    height: int,
    width: int,
    depth: int,
) -> None:
    """out[m, n] = sum over k of a[m, k] * b[k, n], all in C order. It reads `b` in place, in long runs."""
    n, stop = part(width, share, shares, lanes(a))
    for k in range(0, depth, 32):
        lines, terms = pointer(b, k * width + n), min(32, depth - k)
        multiply(
            tiles,
            pointer(out, n),
            width,
            pointer(a, k),
            depth,
            1,
            lines,
            width,
            height,
            stop - n,
            terms,
            k > 0,
        )


def team_for(height: int, b_size: int) -> int:
    return shares((height + 4) * b_size // 16)  # reading `b` costs about as much as four rows


@lru_cache(maxsize=1024)
def plan(dtype: np.dtype[Any], shape: Sizes, width: int, a: Sizes, b: Sizes, team: int) -> Plan:
    """For an `a` of this shape, with at most two leading axes, and operands of these strides in bytes."""
    stack, groups, height, depth = (1, 1, *shape)[-4:]
    a, b = (tuple(stride // dtype.itemsize for stride in (0, 0, *strides)[-4:]) for strides in (a, b))
    panels, pitch, chunks = cut(dtype, width, depth, 1, stack * groups, height, CHUNK, team)
    sizes = depth, even(depth, DEPTH), width, panels, pitch, chunks
    job = Job(routine(dtype), *sizes, b[3], b[2], a[3], groups, a[1], b[1], height * width, stack, a[0], b[0])
    grids = [grid((0, 0), [(height, a[2], width)]), grid((0, 0), [], (0, a[3], pitch))]
    return make_plan(job, grids, team, (*shape[:-1], width))


def matmul(a: Array, b: Array, bias: Array | None = None) -> Array:
    """`a @ b + bias` in C order, for matrices or stacks of them in any layout, none of them empty.

    The operands have one dtype, and the same leading axes. A bias is one row, for a single product.
    """
    shape, dtype, width = a.shape, a.dtype, b.shape[-1]
    height, depth = shape[-2:]
    if len(shape) > 4:
        return matmul(*(x.reshape(-1, *x.shape[-3:]) for x in (a, b))).reshape(*shape[:-1], width)
    if depth > LONGEST:
        out = matmul(a[..., : depth // 2], b[..., : depth // 2, :], bias)
        out += matmul(a[..., depth // 2 :], b[..., depth // 2 :, :])
        return out
    if (
        width <= FEW < height and depth >= 64 and len(shape) == 2 and a.flags.forc
    ):  # most lanes would be empty
        out = np.ascontiguousarray(matmul(b.T, a.T).T)
        return out if bias is None else np.add(out, bias, out)
    team = team_for(height, b.size)
    if height <= FEW and len(shape) == 2 and b.flags.forc:
        a, out = np.ascontiguousarray(a), np.empty((height, width), dtype)
        if b.flags.f_contiguous:
            dots(team, a, b, out, height, width, depth)
        else:
            blends(team, routine(dtype), a, b, out, height, width, depth)
        if bias is not None:
            out += bias
        return out
    if dtype.itemsize not in b.strides[-2:]:
        b = b.copy()
    _, numbers, scratch, shape = plan(dtype, shape, width, a.strides, b.strides, team)
    out = np.empty(shape, dtype)
    row = out if bias is None else np.ascontiguousarray(bias)
    apply(team, numbers, a, b, row, out, np.empty(scratch, dtype), bias is not None)
    return out


def column_sums(x: Array) -> Array:
    if len(x) <= 256 and x.size < 1 << 15:
        return np.add.reduce(x)  # type: ignore[no-any-return]
    return matmul(np.ones((1, len(x)), x.dtype), x)[0]  # type: ignore[no-any-return]
