"""Moving entries about: copies, transposes, and arrays with their channels last."""

import math
from collections.abc import Sequence
from functools import cache
from operator import mul
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from . import shares
from .compiler import Pointer, subroutine
from .pool import kernel, part
from .simd import I32, I64, Emitter, builtin, lanes, load, pointer, store, vector_of

Array = NDArray[Any]
STRIP = 64  # rows of a matrix that one task transposes


@builtin(lambda source, source_stride, target, target_stride, rows, columns: types.none)
def transpose_square(e: Emitter) -> None:
    """`transpose`, of at most as many rows and columns as a vector has lanes."""
    build, count = e.builder, vector_of(e.kinds[0]).lanes
    rows, columns = e.number(4), e.number(5)
    at, vectors = e.pointer(0), []
    for row in range(count):
        vectors.append(e.load(at, count, columns))
        at = build.gep(at, [build.select(build.icmp_signed("<", I64(row + 1), rows), e.number(1), I64(0))])
    # Interleaving the first half of the vectors with the second, log2(count) times, transposes them.
    half = count // 2
    picks = [
        ir.VectorType(I32, count)([start + i // 2 + i % 2 * count for i in range(count)])
        for start in (0, half)
    ]
    for _ in range(half.bit_length()):
        vectors = [
            build.shuffle_vector(a, b, pick) for a, b in zip(vectors, vectors[half:]) for pick in picks
        ]
    for column, vector in enumerate(vectors):
        with build.if_then(build.icmp_signed("<", I64(column), columns), likely=True):
            e.store(build.gep(e.pointer(2), [build.mul(e.number(3), I64(column))]), vector, rows)


@subroutine
def transpose(
    source: Pointer, source_stride: int, target: Pointer, target_stride: int, rows: int, columns: int
) -> None:
    """target[j * target_stride + i] = source[i * source_stride + j], for `rows` of i and `columns` of j."""
    for i in range(0, rows, lanes(source)):
        for j in range(0, columns, lanes(source)):
            here, there = pointer(source, i * source_stride + j), pointer(target, j * target_stride + i)
            transpose_square(here, source_stride, there, target_stride, rows - i, columns - j)


@kernel
def transpose_stack(
    share: int, shares: int, x: Pointer, out: Pointer, count: int, rows: int, columns: int
) -> None:
    strips = (rows + STRIP - 1) // STRIP
    first, stop = part(count * strips, share, shares)
    for task in range(first, stop):
        at, row = task // strips * rows * columns, task % strips * STRIP
        here, there = pointer(x, at + row * columns), pointer(out, at + row)
        transpose(here, columns, there, rows, min(STRIP, rows - row), columns)


@kernel
def copy_rows(
    share: int, shares: int, x: Pointer, x_row: int, out: Pointer, out_row: int, rows: int, width: int
) -> None:
    first, last = part(rows, share, shares) if rows > 1 else (0, 1)
    start, stop = (0, width) if rows > 1 else part(width, share, shares, 64)
    for row in range(first, last):
        for at in range(start, stop, lanes(x)):
            store(out, row * out_row + at, load(x, row * x_row + at, stop - at), stop - at)


def copy(x: Array) -> Array:
    """For an array in C order."""
    out = np.empty(x.shape, x.dtype)
    copy_rows(shares(x.size), x, 0, out, 0, 1, x.size)
    return out


@cache
def moves(ndim: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return (0, *range(2, ndim), 1), (0, ndim - 1, *range(1, ndim - 1))


def to_last(x: Array) -> Array:
    """The view (batch, *space, channels) of (batch, channels, *space)."""
    return x.transpose(moves(x.ndim)[0])


def to_first(x: Array) -> Array:
    """The view (batch, channels, *space) of (batch, *space, channels)."""
    return x.transpose(moves(x.ndim)[1])


def channels_last(x: Array) -> Array:
    """(batch, channels, *space) as (batch, *space, channels) in C order, copied only if it must be."""
    moved = to_last(x)
    if moved.flags.c_contiguous:
        return moved
    out, channels, strides = np.empty(moved.shape, x.dtype), x.shape[1], moved.strides
    if x.flags.c_contiguous:
        transpose_stack(shares(x.size), x, out, len(x), channels, math.prod(x.shape[2:]))
    elif strides[-1] == x.itemsize and strides[:-2] == tuple(map(mul, strides[1:-1], moved.shape[1:-1])):
        # Some of the channels of a wider array, as in the gradient of a concatenation.
        copy_rows(shares(x.size), x, strides[-2] // x.itemsize, out, channels, x.size // channels, channels)
    else:
        out[...] = moved
    return out


def channels_first(x: Array) -> Array:
    """(batch, channels, *space) in C order, copied only if it must be."""
    if x.flags.c_contiguous or not to_last(x).flags.c_contiguous:
        return np.ascontiguousarray(x)
    out = np.empty(x.shape, x.dtype)
    transpose_stack(shares(x.size), x, out, len(x), math.prod(x.shape[2:]), x.shape[1])
    return out


def join_channels(parts: Sequence[Array]) -> Array:
    """Concatenate along axis 1, with the channels last. The parts agree in dtype and in their other axes."""
    (batch, _, *space), width, at = parts[0].shape, sum(x.shape[1] for x in parts), 0
    out = np.empty((batch, *space, width), parts[0].dtype)
    for x in parts:
        channels = x.shape[1]
        copy_rows(
            shares(x.size), channels_last(x), channels, out[..., at:], width, out.size // width, channels
        )
        at += channels
    return to_first(out)
