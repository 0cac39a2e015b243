"""Attention, one head and one block of queries at a time. No weights are kept: the backward pass redoes them.

A block's scores are transposed, with a query in each lane. The softmax then sums down the columns, never
across lanes, and keys and values are read where they lie.

Barred pairs are multiplied by 0 here, so a NaN or an infinity spreads further than in the definition, as NaN.
Wherever a NaN comes out, the caller must ask the definition.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import shares
from .compiler import Pointer, inline, subroutine
from .dropout import survives
from .layout import Array, transpose
from .maths import exp
from .panels import address
from .pool import kernel, part
from .product import multiply
from .simd import BYTES, any_lane, astype, iota, lanes, load, pointer, splat, store, to_bits, where
from .tiles import WIDEST, routine

RUN = 64  # terms in a running sum of the softmax, so that a long one does not drift
Strides = tuple[int, int, int]  # in entries: between samples, between heads and between rows


class Job(NamedTuple):
    tiles: int
    samples: int
    heads: int
    pieces: int  # of a head's queries, where there are too few heads to share out
    queries: int
    keys: int
    key_size: int
    value_size: int
    causal: bool
    masked: bool
    scale: float
    seed: int
    threshold: int  # dropout's, or 0
    boost: float  # of the weights that survive
    scratch: int  # entries for each share
    q: Strides
    k: Strides
    v: Strides
    mask: Strides


@inline
def at(job: Job, array: Pointer, strides: Strides, head: int, row: int) -> Any:
    return pointer(array, head // job.heads * strides[0] + head % job.heads * strides[1] + row * strides[2])


@inline
def buffers(job: Job, scratch: Pointer, share: int) -> tuple[Any, ...]:
    """Room for a block's inverse sums, scaled queries, transposed rows, weights, and their gradient."""
    pitch = WIDEST * lanes(scratch)
    inverse = pointer(scratch, share * job.scratch + -address(scratch) % 64 * lanes(scratch) // BYTES)
    scaled = pointer(inverse, pitch)
    flipped = pointer(scaled, job.key_size * pitch)
    weights = pointer(flipped, max(job.key_size, job.value_size) * pitch)
    return inverse, scaled, flipped, weights, pointer(weights, job.keys * pitch)


@subroutine
def rescale(
    source: Pointer, source_row: int, target: Pointer, target_row: int, rows: int, columns: int, factor: float
) -> None:
    for i in range(rows):
        for j in range(0, columns, lanes(source)):
            store(
                target,
                i * target_row + j,
                load(source, i * source_row + j, columns - j) * factor,
                columns - j,
            )


@subroutine
def weigh(
    job: Job, head: int, i: int, count: int, q: Pointer, k: Pointer, mask: Pointer, room: Any, mark: float
) -> int:
    """The weights of `count` queries from `i`, not yet divided by their sums. Dropped ones are times `mark`.

    Gives how many keys these queries can see.
    """
    inverse, scaled, flipped, weights, _ = room
    pitch, size, keys = WIDEST * lanes(q), job.key_size, min(job.keys, i + count) if job.causal else job.keys
    rescale(at(job, q, job.q, head, i), job.q[2], scaled, size, count, size, job.scale)
    transpose(scaled, size, flipped, pitch, count, size)
    mask, whole = at(job, mask, job.mask, head, i), -(-count // lanes(q)) * lanes(q)
    if job.masked and job.mask[2]:
        transpose(mask, job.mask[2], weights, pitch, count, keys)
    elif job.masked:
        for j in range(keys):
            for n in range(0, count, lanes(q)):
                store(weights, j * pitch + n, splat(q, mask[j]))
    k = at(job, k, job.k, head, 0)
    multiply(job.tiles, weights, pitch, k, job.k[2], 1, flipped, pitch, keys, whole, size, job.masked)
    for n in range(0, count, lanes(q)):
        column, zero = pointer(weights, n), splat(q, 0)
        seen = min(keys, i + n + lanes(q)) if job.causal else keys
        for j in range(i + n + 1 if job.causal else keys, seen):
            store(column, j * pitch, where(iota(q) < j - i - n, -math.inf, load(column, j * pitch)))
        for j in range(seen, keys):
            store(column, j * pitch, zero)
        peak, total = zero - math.inf, astype(zero, np.float64)
        for j in range(seen):
            score = load(column, j * pitch)
            peak = where(score > peak, score, peak)
        peak = where(peak == -math.inf, 0, peak)  # a query that is barred from every key
        for start in range(0, seen, RUN):
            subtotal = zero
            for j in range(start, min(start + RUN, seen)):
                weight = exp(load(column, j * pitch) - peak)
                subtotal += weight
                store(column, j * pitch, weight)
            total += astype(subtotal, np.float64)
        store(inverse, n, where(total == 0, 0, 1 / total))
        place = (iota(to_bits(zero)) + (head * job.queries + i + n)) * job.keys
        for j in range(seen if job.threshold else 0):
            weight = load(column, j * pitch)
            store(
                column, j * pitch, where(survives(place + j, job.seed, job.threshold), weight, weight * mark)
            )
    return keys


@inline
def blocks(job: Job, like: Pointer) -> int:
    return -(-job.queries // (WIDEST * int(lanes(like))))


@kernel
def attend(
    share: int,
    shares: int,
    job: Job,
    q: Pointer,
    k: Pointer,
    v: Pointer,
    mask: Pointer,
    out: Pointer,
    strides: Strides,
    scratch: Pointer,
) -> None:
    room = inverse, _, flipped, weights, _ = buffers(job, scratch, share)
    pitch, size = WIDEST * lanes(q), job.value_size
    first, last = part(job.samples * job.heads * job.pieces, share, shares)
    for task in range(first, last):
        head = task // job.pieces
        for block in range(task % job.pieces, blocks(job, q), job.pieces):
            i, stop = part(job.queries, block, blocks(job, q), lanes(q))
            count, whole = stop - i, -((i - stop) // lanes(q)) * lanes(q)
            keys, values = weigh(job, head, i, count, q, k, mask, room, 0.0), at(job, v, job.v, head, 0)
            multiply(
                job.tiles,
                flipped,
                pitch,
                values,
                1,
                job.v[2],
                weights,
                pitch,
                size,
                whole,
                keys,
                False,
            )
            junk = splat(q, 0) != 0
            for n in range(0, count, lanes(q)):
                factor = load(inverse, n, count - n) * job.boost
                for j in range(size):
                    value = load(flipped, j * pitch + n, count - n) * factor
                    store(flipped, j * pitch + n, value)
                    junk |= value != value
            if any_lane(junk):
                scratch[shares * job.scratch] = 1
                return
            transpose(flipped, pitch, at(job, out, strides, head, i), strides[2], size, count)


@inline
def through_softmax(
    job: Job, keys: int, count: int, inverse: Pointer, weights: Pointer, grads: Pointer
) -> None:
    """Turn the weights' gradient into the scores', and `weights` into those that met the values."""
    pitch = WIDEST * lanes(weights)
    for n in range(0, count, lanes(weights)):
        factor, mean = load(inverse, n), splat(weights, 0)
        for start in range(0, keys, RUN):
            subtotal = splat(weights, 0)
            for j in range(start * pitch + n, min(start + RUN, keys) * pitch, pitch):
                weight = load(weights, j)
                subtotal += where(weight < 0, 0, weight) * load(grads, j)
            mean += subtotal
        mean *= factor * job.boost
        for j in range(n, keys * pitch, pitch):
            weight = load(weights, j) * factor
            kept = where(weight < 0, 0, weight) * job.boost
            store(grads, j, abs(weight) * (where(weight < 0, 0, load(grads, j)) * job.boost - mean))
            store(weights, j, kept)


@kernel
def attend_back(
    share: int,
    shares: int,
    job: Job,
    q: Pointer,
    k: Pointer,
    v: Pointer,
    mask: Pointer,
    g: Pointer,
    dq: Pointer,
    dk: Pointer,
    dv: Pointer,
    d_mask: Pointer,
    strides: tuple[Strides, ...],
    to_mask: bool,
    scratch: Pointer,
) -> None:
    """Each piece of the queries has a `dk` and a `dv` of its own."""
    room = inverse, scaled, flipped, weights, grads = buffers(job, scratch, share)
    pitch, size, value_size, heads = WIDEST * lanes(q), job.key_size, job.value_size, job.samples * job.heads
    (of_g, of_dq, of_dk, of_dv), tiles = strides, job.tiles
    first, last = part(heads * job.pieces, share, shares)
    for task in range(first, last):
        head, piece = task // job.pieces, task % job.pieces
        to_k, to_v = at(job, dk, of_dk, piece * heads + head, 0), at(job, dv, of_dv, piece * heads + head, 0)
        done = 0  # keys whose gradients have been written
        for block in range(piece, blocks(job, q), job.pieces):
            i, stop = part(job.queries, block, blocks(job, q), lanes(q))
            count, whole = stop - i, -((i - stop) // lanes(q)) * lanes(q)
            keys, rows = weigh(job, head, i, count, q, k, mask, room, -1.0), at(job, g, of_g, head, i)
            transpose(rows, of_g[2], flipped, pitch, count, value_size)
            values = at(job, v, job.v, head, 0)
            multiply(tiles, grads, pitch, values, job.v[2], 1, flipped, pitch, keys, whole, value_size, False)
            through_softmax(job, keys, count, inverse, weights, grads)
            multiply(
                tiles,
                flipped,
                pitch,
                at(job, k, job.k, head, 0),
                1,
                job.k[2],
                grads,
                pitch,
                size,
                whole,
                keys,
                False,
            )
            rescale(flipped, pitch, flipped, pitch, size, count, job.scale)
            transpose(flipped, pitch, at(job, dq, of_dq, head, i), of_dq[2], size, count)
            for j, height, add in ((0, done, True), (done, keys - done, False)):
                to, a = pointer(to_v, j * of_dv[2]), pointer(weights, j * pitch)
                multiply(tiles, to, of_dv[2], a, pitch, 1, rows, of_g[2], height, value_size, count, add)
                to, a = pointer(to_k, j * of_dk[2]), pointer(grads, j * pitch)
                multiply(tiles, to, of_dk[2], a, pitch, 1, scaled, size, height, size, count, add)
            done = keys
            if to_mask:
                transpose(
                    grads, pitch, pointer(d_mask, (head * job.queries + i) * job.keys), job.keys, keys, count
                )
        # The other keys were seen by no query: a sum of no terms writes their zeros.
        multiply(
            tiles,
            pointer(to_v, done * of_dv[2]),
            of_dv[2],
            q,
            0,
            0,
            q,
            0,
            job.keys - done,
            value_size,
            0,
            False,
        )
        multiply(
            tiles, pointer(to_k, done * of_dk[2]), of_dk[2], q, 0, 0, q, 0, job.keys - done, size, 0, False
        )


def by_heads(x: Array, batch: tuple[int, ...]) -> Array:
    """`x` as (samples, heads, rows, columns) with each row in one run, copied only if it must be."""
    if x.strides[-1] != x.itemsize:
        x = x.copy()
    if x.shape[:-2] != batch:
        x = np.broadcast_to(x, batch + x.shape[-2:])
    return x if x.ndim == 4 else x.reshape(-1, batch[-1] if batch else 1, *x.shape[-2:])


def strides_of(x: Array) -> Strides:
    (a, b, c, _), item = x.strides, x.itemsize
    return a // item, b // item, c // item if x.shape[2] > 1 else 0


def like(x: Array, columns: int, pieces: int = 1) -> Array:
    """Room for a result, with its axes in the order of those of `x`, so that joining the heads is free."""
    shape, order = (pieces * len(x), *x.shape[1:3]), sorted(range(3), key=x.strides.__getitem__, reverse=True)
    return np.empty([*[shape[axis] for axis in order], columns], x.dtype).transpose(
        *map(order.index, range(3)), 3
    )


def prepare(
    q: Array,
    k: Array,
    v: Array,
    mask: Any,
    seed: Any,
    causal: bool,
    scale: float,
    threshold: int,
    boost: float,
) -> tuple[Any, ...]:
    """The leading axes, the threads, the job, scratch, and the operands by heads."""
    batch = q.shape[:-2]
    if not batch == k.shape[:-2] == v.shape[:-2]:
        batch = np.broadcast_shapes(batch, k.shape[:-2], v.shape[:-2])
    q, k, v, masked = by_heads(q, batch), by_heads(k, batch), by_heads(v, batch), mask is not None
    (samples, heads, queries, size), (keys, value_size) = q.shape, v.shape[2:]
    mask = by_heads(np.broadcast_to(mask, (*(mask.shape[:-1] or (1,)), keys)), batch) if masked else q
    pitch, count = WIDEST * BYTES // q.itemsize, samples * heads
    team = shares(count * queries * keys * (size + value_size + 32) // 16, count * -(-queries // pitch))
    pieces = 1 if count >= 4 * team else min(team // math.gcd(team, count), -(-queries // pitch))
    scratch = pitch * (2 + size + max(size, value_size) + 2 * keys) + 64
    counts = samples, heads, pieces, queries, keys, size, value_size
    dropout = int(seed) if threshold else 0, threshold, boost
    job = Job(
        routine(q.dtype), *counts, causal, masked, scale, *dropout, scratch, *map(strides_of, (q, k, v, mask))
    )
    # Lanes past a block's end are computed too. Zeros keep them clear of subnormals, which can be slow.
    return batch, team, job, np.zeros(team * scratch + 1, q.dtype), q, k, v, mask


def forward(*operands: Any) -> Array | None:
    """The result, or None if it holds NaN. The operands are those of `prepare`."""
    batch, team, job, scratch, q, k, v, mask = prepare(*operands)
    out = like(q, job.value_size)
    attend(team, job, q, k, v, mask, out, strides_of(out), scratch)
    return None if scratch[-1] else out.reshape(batch + out.shape[2:])


def backward(g: Array, to_mask: bool, *operands: Any, into: Any = None) -> Sequence[Array | None]:
    """The gradients of the query, the key, the value and perhaps the mask, as they were broadcast.

    The first three are written `into` these arrays, which are by heads, if they are given.
    """
    batch, team, job, scratch, q, k, v, mask = prepare(*operands)
    dq, dk, dv = [like(x, x.shape[3]) for x in (q, k, v)] if into is None else into
    parts = [dk, dv] if job.pieces == 1 else [like(x, x.shape[3], job.pieces) for x in (k, v)]
    g, d_mask = by_heads(g, batch), np.zeros((*batch, job.queries, job.keys) if to_mask else 0, q.dtype)
    strides = tuple(map(strides_of, (g, dq, *parts)))
    attend_back(team, job, q, k, v, mask, g, dq, *parts, d_mask, strides, to_mask, scratch)
    for grad, pieces in zip((dk, dv), parts if job.pieces > 1 else ()):
        pieces.reshape(job.pieces, *grad.shape).sum(axis=0, out=grad)
    return [*[grad.reshape(batch + grad.shape[2:]) for grad in (dq, dk, dv)], d_mask if to_mask else None]
