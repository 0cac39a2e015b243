"""Fast Fourier transforms, for lengths with small factors.

A tile holds one sequence in each lane of a vector, so no butterfly moves data between lanes. Each of its
entries is a vector of real parts and then one of imaginary parts. A long sequence is folded into a matrix,
whose columns and rows fill the lanes (Bailey's four steps).
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from . import shares
from .compiler import Pointer, inline, subroutine
from .layout import transpose
from .pool import kernel, part
from .simd import BYTES, I32, Emitter, builtin, lanes, load, pointer, splat, store

Array = NDArray[Any]
LONGEST = 4096  # entries of a tile; longer ones would leave the cache


def shuffle(picks: Any) -> Any:
    """shuffle(a, b): the lanes `picks(lanes)` of the two, laid end to end."""

    def emit(e: Emitter) -> Any:
        count = e.result.lanes
        return e.builder.shuffle_vector(*e.values, ir.VectorType(I32, count)(list(picks(count))))

    return builtin(lambda a, b: a)(emit)


evens = shuffle(lambda n: range(0, 2 * n, 2))
odds = shuffle(lambda n: range(1, 2 * n, 2))
first_pairs = shuffle(lambda n: [i // 2 + i % 2 * n for i in range(n)])
last_pairs = shuffle(lambda n: [(i + n) // 2 + i % 2 * n for i in range(n)])


@inline
def put_turned(re: Pointer, im: Pointer, at: int, a: Any, b: Any, cos: Any, sin: Any) -> None:
    store(re, at, a * cos - b * sin)
    store(im, at, a * sin + b * cos)


@subroutine
def by_fours(
    re: Pointer, im: Pointer, to_re: Pointer, to_im: Pointer, roots: Pointer, n: int, done: int
) -> None:
    """One stage of Stockham's algorithm, which needs no reordering. Earlier radices multiply to `done`."""
    size = 2 * lanes(re)
    gap, step = n // 4 * size, done * size
    for p in range(n // 4 // done):
        k = 2 * p * done
        for at in range(p * step, p * step + step, size):
            a, b, c, d = load(re, at), load(re, at + gap), load(re, at + 2 * gap), load(re, at + 3 * gap)
            e, f, g, h = load(im, at), load(im, at + gap), load(im, at + 2 * gap), load(im, at + 3 * gap)
            a, b, c, d, e, f, g, h = a + c, b + d, a - c, b - d, e + g, f + h, e - g, f - h
            to = at + 3 * p * step
            store(to_re, to, a + b)
            store(to_im, to, e + f)
            put_turned(to_re, to_im, to + step, c + h, g - d, roots[k], roots[k + 1])
            put_turned(to_re, to_im, to + 2 * step, a - b, e - f, roots[2 * k], roots[2 * k + 1])
            put_turned(to_re, to_im, to + 3 * step, c - h, g + d, roots[3 * k], roots[3 * k + 1])


@subroutine
def by_radix(
    re: Pointer, im: Pointer, to_re: Pointer, to_im: Pointer, roots: Pointer, n: int, done: int, radix: int
) -> None:
    """The same for any radix, by the definition."""
    size, rest = 2 * lanes(re), n // radix
    for p in range(rest // done):
        for k in range(radix):
            turn = 2 * p * k * done
            for q in range(done):
                at, root = (p * done + q) * size, 0
                a, b = load(re, at), load(im, at)
                for _ in range(1, radix):
                    at, root = at + rest * size, root + k * rest
                    root -= n if root >= n else 0
                    c, d, cos, sin = load(re, at), load(im, at), roots[2 * root], roots[2 * root + 1]
                    a, b = a + c * cos - d * sin, b + c * sin + d * cos
                put_turned(
                    to_re, to_im, ((p * radix + k) * done + q) * size, a, b, roots[turn], roots[turn + 1]
                )


@subroutine
def read(
    x: Pointer, parts: int, step: int, across: int, length: int, count: int, tile: Pointer, spare: Pointer
) -> None:
    """`count` sequences of `length` numbers of 1 or 2 `parts`. They are columns if `across` is 1."""
    width = lanes(x)
    if across != 1:
        transpose(x, across * parts, tile if parts == 2 else spare, width, count, length * parts)
        if parts == 2:
            return
        x, step = spare, width
    for i in range(length):
        a, b = load(x, i * step * parts, count * parts), splat(x, 0)
        if parts == 2:
            b = load(x, i * step * 2 + width, count * 2 - width)
            a, b = evens(a, b), odds(a, b)
        store(tile, 2 * i * width, a)
        store(tile, 2 * i * width + width, b)


@subroutine
def write(
    out: Pointer, parts: int, step: int, across: int, length: int, count: int, tile: Pointer, scale: float
) -> None:
    """The reverse of `read`, times `scale`. With one part it keeps the real one."""
    width, to, stride = lanes(out), out, step * parts
    if across != 1:
        to, stride = tile, width * parts
    for i in range(length):
        a, b = load(tile, 2 * i * width) * scale, load(tile, 2 * i * width + width) * scale
        if parts == 2 and across == 1:
            store(to, i * stride, first_pairs(a, b), 2 * count)
            store(to, i * stride + width, last_pairs(a, b), 2 * count - width)
        else:
            store(to, i * stride, a, count)
            if parts == 2:
                store(to, i * stride + width, b)
    if across != 1:
        transpose(tile, width, out, across * parts, length * parts, count)


@kernel
def transform_tiles(
    share: int,
    shares: int,
    x: Pointer,
    source: Any,
    out: Pointer,
    target: Any,
    stacks: int,
    sequences: int,
    n: int,
    inverse: bool,
    scale: float,
    roots: Pointer,
    turns: Pointer,
    folded: bool,
    scratch: Pointer,
) -> None:
    """`source` and `target` hold a number's parts, a length, and the stack, entry and sequence strides."""
    width = lanes(x)
    size, tiles = 2 * width, (sequences + width - 1) // width
    # Swapping the real and imaginary parts, before and after, makes the transform its own inverse.
    re, im = (width, 0) if inverse else (0, width)
    first, stop = part(stacks * tiles, share, shares)
    for task in range(first, stop):
        stack, start = task // tiles, task % tiles * width
        count = min(width, sequences - start)
        tile, spare = (
            pointer(scratch, 2 * share * (n + 1) * size),
            pointer(scratch, (2 * share + 1) * (n + 1) * size),
        )
        parts, length, outer, step, across = source
        read(
            pointer(x, (stack * outer + start * across) * parts),
            parts,
            step,
            across,
            length,
            count,
            tile,
            spare,
        )
        for at in range(length * size, n * size, width):
            store(tile, at, splat(x, 0))
        done = 1
        while done < n:
            radix = 4 if n // done % 4 == 0 else 2
            while n // done % radix:
                radix += 1
            here, there = (pointer(tile, re), pointer(tile, im)), (pointer(spare, re), pointer(spare, im))
            if radix == 4:
                by_fours(*here, *there, roots, n, done)
            else:
                by_radix(*here, *there, roots, n, done, radix)
            tile, spare, done = spare, tile, done * radix
        for k in range(n if folded else 0):
            at, coarse = k * size, n * size + 2 * (task % tiles * n + k)
            a, b = load(turns, at), load(turns, at + width)
            cos, sin = a * turns[coarse] - b * turns[coarse + 1], a * turns[coarse + 1] + b * turns[coarse]
            put_turned(
                pointer(tile, re), pointer(tile, im), at, load(tile, at + re), load(tile, at + im), cos, sin
            )
        parts, length, outer, step, across = target
        write(
            pointer(out, (stack * outer + start * across) * parts),
            parts,
            step,
            across,
            length,
            count,
            tile,
            scale,
        )


def powers(exponents: Array, n: int, dtype: np.dtype[Any]) -> Array:
    """`exp(-2 pi i k / n)` in pairs of floats. Quarter turns are taken out first, to be exact."""
    quarters, rest = np.divmod(4 * exponents + n // 2, n)
    turned = np.exp((rest - n // 2) * (-0.5j * np.pi / n)) * np.array([1, -1j, -1, 1j])[quarters % 4]
    return np.stack([turned.real, turned.imag], -1).astype(dtype)


@lru_cache(maxsize=32)
def roots_of(n: int, dtype: np.dtype[Any]) -> Array:
    return powers(np.arange(n), n, dtype)


@lru_cache(maxsize=8)
def turns_of(rows: int, columns: int, dtype: np.dtype[Any]) -> Array:
    """The factor for each entry of a folded sequence is that of its lane times that of its tile."""
    width, k = BYTES // dtype.itemsize, np.arange(rows)
    of_lanes = powers(np.outer(k, np.arange(width)), rows * columns, dtype).mT
    of_tiles = powers(np.outer(np.arange(0, columns, width), k), rows * columns, dtype)
    return np.concatenate([of_lanes, of_tiles], None)


def run(x: Array, out: Array, n: int, inverse: bool, scale: float, folded: bool = False) -> Array:
    """Along the middle of three axes. A short `x` is padded with zeros; a short `out` takes the start."""
    dtype, (stacks, _, sequences) = np.finfo(x.dtype).dtype, x.shape
    source, target = (
        (a.itemsize // dtype.itemsize, a.shape[1], *[stride // a.itemsize for stride in a.strides])
        for a in (x, out)
    )
    count = shares(2 * stacks * sequences * n)
    scratch = np.empty(4 * count * (n + 1) * BYTES + BYTES, np.uint8)
    scratch = scratch[-scratch.ctypes.data % BYTES :][: 4 * count * (n + 1) * BYTES].view(dtype)
    roots = roots_of(n, dtype)
    turns = turns_of(n, sequences, dtype) if folded else roots
    floats = [a[0, 0, :1].view(dtype) for a in (x, out)]  # the kernel sees only the first address
    transform_tiles(
        count,
        floats[0],
        source,
        floats[1],
        target,
        stacks,
        sequences,
        n,
        inverse,
        scale,
        roots,
        turns,
        folded,
        scratch,
    )
    return out


def transform(x: Array, axis: int, n: int, inverse: bool, scale: float, length: int, real: bool) -> Array:
    """`scale` times the first `length` sums of `n` terms along `axis`, or with `real` their real parts."""
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    if inner > 1 and (inner < 4 or n > LONGEST):
        return np.moveaxis(
            transform(np.moveaxis(x, axis, -1), x.ndim - 1, n, inverse, scale, length, real), -1, axis
        )
    shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
    x, wide = np.ascontiguousarray(x).reshape(outer, -1, inner), np.result_type(x, 1j)
    dtype = np.finfo(wide).dtype if real else wide
    if inner > 1:
        return run(x, np.empty((outer, length, inner), dtype), n, inverse, scale).reshape(shape)
    rows = next(d for d in range(math.isqrt(n), 0, -1) if n % d == 0)
    if rows == 1 or (n <= LONGEST // 2 and outer >= 8):
        return run(x.T, np.empty((outer, length, 1), dtype).T, n, inverse, scale).T.reshape(shape)
    columns = n // rows
    if spare := -x.shape[1] % columns:
        x = np.concatenate([x, np.zeros((outer, spare, 1), x.dtype)], 1)
    middle = np.empty((outer, columns, rows), wide)
    run(x.reshape(outer, -1, columns), middle.mT, rows, inverse, 1.0, folded=True)
    out = middle if length == n and not real else np.empty((outer, -(-length // rows), rows), dtype)
    return run(middle, out, columns, inverse, scale).reshape(outer, -1)[:, :length].reshape(shape)
