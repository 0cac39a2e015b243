"""A recurrent layer, as `nn.functional.recurrence` defines it: how the work is cut, and its buffers.

Directions and samples are independent, so a thread takes some of them through every time step. A large weight
is cut by units instead: each thread's part then stays in its cache, but the threads meet after every step.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from . import large, shares
from .cells import GRU, KINDS, LSTM
from .compiler import Entry, Pointer
from .layout import Array
from .panels import address
from .simd import BYTES
from .steps import ROWS, Job, run, run_back
from .tiles import HEIGHTS, WIDEST, routine

CACHED = 1 << 19  # bytes of a weight that a core can read again at every step
CHUNK = 96  # rows that pay for one sweep over a weight


def rounded(count: int, step: int) -> int:
    return -(-count // step) * step


def start_of(array: Pointer) -> Any:
    return address(array)


address_of = Entry(start_of, start_of)  # ten times as quick as `array.ctypes.data`


def aligned(dtype: np.dtype[Any], *shape: int) -> Array:
    """An empty array that starts on a cache line."""
    memory = np.empty(math.prod(shape) + 16, dtype)
    return np.ndarray(shape, dtype, memory, -address_of(memory) % 64)


@lru_cache(maxsize=256)
def plan(
    dtype: np.dtype[Any],
    cell: str,
    features: int,
    weight: tuple[int, int],
    ways: int,
    sizes: tuple[int, ...],
    batch_first: bool,
    team: int,
) -> tuple[Job, Array, list[Array]]:
    """The job, the table that `steps.locate` reads, and each direction's last row for each sample."""
    (depth, size), steps, batch, rows = weight, len(sizes), sizes[0], sum(sizes)
    lanes, line, gates = BYTES // dtype.itemsize, 64 // dtype.itemsize, depth // size
    cuts, is_large = team if team % ways else team // ways, depth * size * dtype.itemsize > CACHED
    slices = min(cuts, -(-size // (2 * lanes))) if is_large or steps == 1 else 1
    groups = min(cuts // slices, batch)

    counts, samples = np.array(sizes), np.arange(batch)
    starts, apart = (np.arange(steps), steps) if batch_first else (counts.cumsum() - counts, 1)
    lengths = np.searchsorted(-counts, -samples)
    bounds = np.searchsorted(lengths.cumsum() - lengths / 2, np.arange(groups + 1) * (rows / groups))
    shared = np.diff(np.minimum(counts, bounds[:, None]), axis=0)  # each group's samples at each step
    places = np.concatenate([np.zeros((groups, 1), int), shared], axis=1).cumsum()
    last_rows = [starts[lengths - 1] + samples * apart, samples * apart]

    # A weight's gradient is a sum over chunks, which would drift if there were very many.
    most = int(shared.max())
    span = min(max(max(CHUNK * (4 if is_large else 1), math.isqrt(rows)) // most, 1), steps)
    # Odd numbers of cache lines spread the rows over all of the cache.
    units, slack = rounded(size, slices * lanes) // slices, WIDEST * lanes
    wide, pitch = ((-(-n // line) | 1) * line for n in (max(features, size), units * (5 if gates > 1 else 1)))
    packed = [rounded(gates * units * n + slack * max(gates * units, n), line) for n in (features, size)]
    height = span * most
    panel = 2 if HEIGHTS[WIDEST][0] < most <= max(HEIGHTS[2]) else WIDEST  # so that one tile holds a step
    scratch = sum(packed) + height * wide + max(ROWS, height * (2 if cell == "gru" else 1)) * pitch
    shape = KINDS[cell], gates, features, size, ways, steps, batch, rows, apart
    job = Job(
        routine(dtype),
        *shape,
        groups,
        slices,
        span,
        height,
        panel,
        wide,
        pitch,
        (packed[0], packed[1]),
        scratch,
    )
    return job, np.concatenate([starts, bounds, places], dtype=np.int64), last_rows


def prepare(
    x: Array, initial: Array, weights: Sequence[Array], cell: str, sizes: tuple[int, ...], batch_first: bool
) -> tuple[int, Job, list[Array], list[Array], Array]:
    """The threads, the job, the last rows, the arrays that both passes read, and scratch."""
    ways, (w_ih, w_hh) = len(weights) // 4, weights[:2]
    team = shares(ways * (w_ih.size + w_hh.size) * (len(x) + 8) // 128)  # reading them costs 8 rows
    job, table, last_rows = plan(x.dtype, cell, x.shape[1], w_hh.shape, ways, sizes, batch_first, team)
    tasks = ways * job.groups * job.slices
    arrays = [table, *map(np.ascontiguousarray, (x, initial[0], w_ih, w_hh, *weights[-4:-2]))]
    return min(team, tasks), job, last_rows, arrays, aligned(x.dtype, tasks, job.scratch)


def turns(job: Job, first: int) -> list[tuple[int, int]]:
    """The ranges of turns that the threads can run without meeting."""
    return list(pairwise(range(first, job.steps + 1))) if job.slices > 1 else [(first, job.steps)]


def forward(x: Array, initial: Array, *weights: Any, save: bool, **params: Any) -> tuple[Array, ...]:
    """The result, and the records of all the steps if it must `save`."""
    team, job, last_rows, arrays, scratch = prepare(x, initial, weights, **params)
    dtype, ways, rows, size = x.dtype, job.ways, job.rows, job.size
    biases = np.zeros((ways, 4 * size), dtype)
    for way, (b_ih, b_hh) in enumerate(zip(weights[2::4], weights[3::4])):
        if b_ih is not None:
            biases[way, : len(b_ih)] = b_ih + b_hh
            if job.kind == GRU:
                biases[way, 2 * size : 3 * size], biases[way, 3 * size :] = b_ih[-size:], b_hh[-size:]
    cells = aligned(dtype, ways, job.batch, job.wide)
    cells[..., :size] = initial[-1]
    records = aligned(dtype, ways * job.slices * (rows if save else job.groups * job.height), job.pitch)
    out = np.empty((rows + len(initial) * job.batch, ways * size), dtype)
    for first, stop in turns(job, 0):
        run(team, job, first, stop, save, *arrays, biases, cells, records, out, scratch)
    by_way = out.reshape(-1, ways, size)
    for way in range(ways):
        by_way[rows : rows + job.batch, way] = by_way[last_rows[way], way]
    if job.kind == LSTM:
        by_way[-job.batch :] = cells[..., :size].swapaxes(0, 1)
    return (out, records) if save else (out,)


def total(parts: Array) -> Array:
    return parts[0] if len(parts) == 1 else reduce(large.add, parts)  # type: ignore[no-any-return]


def backward(
    g: Array,
    results: Sequence[Array],
    wanted: Sequence[Any],
    x: Array,
    initial: Array,
    *weights: Any,
    **params: Any,
) -> list[Array | None]:
    team, job, _, arrays, scratch = prepare(x, initial, weights, **params)
    dtype, ways, size, to_input, to_weights = x.dtype, job.ways, job.size, bool(wanted[0]), any(wanted[2:])
    out, records, g = map(np.ascontiguousarray, (*results, g))
    states = aligned(dtype, 2 + 2 * job.slices, ways, job.batch, job.wide)
    carried = states[: len(initial), ..., :size]
    carried[...] = g[job.rows :].reshape(len(initial), job.batch, ways, size).swapaxes(1, 2)
    dx = np.empty((ways * job.slices * to_input, *x.shape), dtype)
    dw_ih, dw_hh = (np.empty((ways * to_weights, job.groups, *w.shape), dtype) for w in weights[:2])
    d_biases = np.zeros((ways, job.groups, 4, size))
    arrays += [records, out, g, states, states[2:], dx, dw_ih, dw_hh, d_biases, scratch]
    for first, stop in reversed(turns(job, -1)):
        run_back(team, job, first, stop, to_input, to_weights, *arrays)
    grads: list[Array | None] = [total(dx) if to_input else None, carried]
    for way in range(ways if to_weights else 0):
        db = total(d_biases[way]).astype(dtype)
        db_hh = db.take([0, 1, 3], axis=0) if job.kind == GRU else db[: job.gates]
        grads += [total(dw_ih[way]), total(dw_hh[way]), db[: job.gates].ravel(), db_hh.ravel()]
    return grads if to_weights else grads + [None] * len(weights)
