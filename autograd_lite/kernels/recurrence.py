"""A recurrent layer over packed sequences, as `nn.functional.recurrence` defines it.

Directions and samples are independent, so a thread takes some of them through every time step. A few samples
under a large weight are cut by units instead: each thread's part of the weight then stays in its cache, but
the threads must meet after every step.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from . import shares
from .cells import GRU, KINDS, step, step_back
from .compiler import Pointer, inline, subroutine
from .layout import Array, transpose
from .pool import kernel, part
from .product import address, matmul, multiply
from .simd import BYTES, I32, Emitter, astype, builtin, lanes, load, load_as, pointer, splat, store
from .tiles import WIDEST, routine

ROWS = 48  # samples in one product, whose result stays in cache for the cell
CACHED = 1 << 19  # bytes of a weight that a core can read again at every step
FEW = 32  # samples for a thread that do not pay for reading a larger one


class Job(NamedTuple):
    tiles: int
    kind: int
    gates: int
    size: int
    ways: int
    steps: int
    batch: int
    rows: int
    groups: int  # of samples
    slices: int  # of units
    scratch: int  # entries for each task


@builtin(lambda array, at: types.none)
def prefetch(e: Emitter) -> None:
    """prefetch(array, at): start to bring that entry into the second-level cache. Any address is safe."""
    at = e.builder.bitcast(e.entry(0), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [at.type, I32, I32, I32])
    function = cgutils.get_or_insert_function(e.builder.module, signature, "llvm.prefetch.p0")
    e.builder.call(function, [at, I32(0), I32(2), I32(1)])


@inline
def fetch(array: Pointer, at: int, count: int) -> None:
    for u in range(at, at + count, 64 * lanes(array) // BYTES):
        prefetch(array, u)


@subroutine
def add_rows(sums: Pointer, x: Pointer, pitch: int, rows: int, count: int) -> None:
    """Add rows of `x` to `sums`, which is float64 so that it does not drift."""
    for u in range(0, count, lanes(x)):
        total = astype(splat(x, 0), np.float64)
        for m in range(rows):
            total += astype(load(x, m * pitch + u, count - u), np.float64)
        store(sums, u, total + load_as(total, sums, u, count - u), count - u)


@inline
def locate(job: Job, task: int, table: Pointer, scratch: Pointer) -> tuple[Any, ...]:
    """A task's direction, range of samples, first unit, count of units, and aligned scratch."""
    way, rest = task // (job.groups * job.slices), task % (job.groups * job.slices)
    bounds = pointer(table, job.steps + 1 + rest // job.slices)
    unit, stop = part(job.size, rest % job.slices, job.slices, lanes(scratch))
    own = pointer(scratch, task * job.scratch + -address(scratch) % 64 * lanes(scratch) // BYTES)
    return way, bounds[0], bounds[1], unit, stop - unit, own


@inline
def rows_at(job: Job, table: Pointer, way: int, turn: int) -> tuple[int, int]:
    """The first row of a direction's step, and how many it has: none, past either end."""
    if turn < 0 or turn >= job.steps:
        return 0, 0
    t = job.steps - 1 - turn if way else turn
    return table[t], table[t + 1] - table[t]


@inline
def panel_width(columns: int, like: Pointer) -> int:
    """The weight is packed in panels, each as wide as a tile of the product and in one run of memory."""
    vectors = -(-columns // lanes(like))
    return -(-vectors // -(-vectors // WIDEST)) * lanes(like)


@kernel
def run(
    share: int,
    shares: int,
    job: Job,
    table: Pointer,
    first_turn: int,
    stop_turn: int,
    w0: Pointer,
    w1: Pointer,
    gates0: Pointer,
    gates1: Pointer,
    bias: Pointer,
    states: Pointer,
    out: Pointer,
    scratch: Pointer,
) -> None:
    size, apart = job.size, (job.rows + job.batch) * job.size
    first_task, stop_task = part(job.ways * job.groups * job.slices, share, shares)
    for task in range(first_task, stop_task):
        way, lo, hi, unit, count, packed = locate(job, task, table, scratch)
        w, gates, state = w1 if way else w0, gates1 if way else gates0, pointer(states, 2 * way * apart)
        columns = job.gates * count
        width = panel_width(columns, out)
        pitch = -(-columns // width) * width
        hidden, column = pointer(packed, pitch * size), 0
        while first_turn == 0 and column < columns:  # the transposed weight, panel by panel
            length = min(count - column % count, width - column % width)
            source = pointer(w, (column // count * size + unit + column % count) * size)
            target = pointer(packed, column // width * width * size + column % width)
            transpose(source, size, target, width, length, size)
            column += length
        for turn in range(first_turn, stop_turn):
            row, active = rows_at(job, table, way, turn)
            next_row, going_on = rows_at(job, table, way, turn + 1)
            far_row = 2 * next_row - row
            for start in range(lo, min(hi, active), ROWS):
                height, h = min(ROWS, min(hi, active) - start), pointer(state, (row + start) * size)
                for n in range(0, columns, width):
                    to, panel, across = pointer(hidden, n), pointer(packed, n * size), min(width, columns - n)
                    multiply(job.tiles, to, pitch, h, size, 1, panel, width, height, across, size, False)
                for m in range(start, start + height):
                    # The cell is too long for the CPU to look past, so each miss would cost its full latency.
                    for gate in range(job.gates):
                        fetch(gates, ((next_row + m) * job.gates + gate) * size + unit, count)
                    fetch(state, (far_row + m) * size + unit, count)
                    fetch(state, (far_row + m) * size + unit + apart, count)
                    fetch(out, ((next_row + m) * job.ways + way) * size + unit, count)
                    step(
                        job.kind,
                        count,
                        size,
                        apart,
                        pointer(gates, (row + m) * job.gates * size + unit),
                        pointer(hidden, (m - start) * pitch),
                        pointer(bias, way * size + unit),
                        pointer(state, (row + m) * size + unit),
                        pointer(state, ((next_row if m < going_on else job.rows) + m) * size + unit),
                        pointer(out, ((row + m) * job.ways + way) * size + unit),
                    )


@kernel
def run_back(
    share: int,
    shares: int,
    job: Job,
    table: Pointer,
    first_turn: int,
    stop_turn: int,
    w0: Pointer,
    w1: Pointer,
    gates0: Pointer,
    gates1: Pointer,
    states: Pointer,
    g: Pointer,
    carried: Pointer,
    d_input: Pointer,
    d_hidden: Pointer,
    sums: Pointer,
    scratch: Pointer,
) -> None:
    """From `stop_turn - 1` down. A turn finishes the next one's product, so they run from -1."""
    size, apart, depth = job.size, (job.rows + job.batch) * job.size, job.gates * job.size
    first_task, stop_task = part(job.ways * job.groups * job.slices, share, shares)
    for task in range(first_task, stop_task):
        way, lo, hi, unit, count, packed = locate(job, task, table, scratch)
        w, gates, state = w1 if way else w0, gates1 if way else gates0, pointer(states, 2 * way * apart)
        dh, dc = (
            pointer(carried, way * job.batch * size),
            pointer(carried, (job.ways + way) * job.batch * size),
        )
        width, maps = panel_width(count, g), way * job.rows * depth
        if stop_turn == job.steps:
            for k in range(depth):
                for n in range(0, count, width):
                    for u in range(0, min(width, count - n), lanes(g)):
                        store(
                            packed, n * depth + k * width + u, load(w, k * size + unit + n + u, count - n - u)
                        )
        for turn in range(stop_turn - 1, first_turn - 1, -1):
            row, active = rows_at(job, table, way, turn)
            next_row, going_on = rows_at(job, table, way, turn + 1)
            later, height = pointer(d_hidden, maps + (next_row + lo) * depth), min(hi, going_on) - lo
            for n in range(0, count, width):
                to, panel = pointer(dh, lo * size + unit + n), pointer(packed, n * depth)
                across = min(width, count - n)
                multiply(
                    job.tiles, to, size, later, depth, 1, panel, width, height, across, depth, job.kind == GRU
                )
            for m in range(lo, min(hi, active)):
                step_back(
                    job.kind,
                    count,
                    size,
                    apart,
                    pointer(gates, (row + m) * depth + unit),
                    pointer(state, (row + m) * size + unit),
                    pointer(state, ((next_row if m < going_on else job.rows) + m) * size + unit),
                    pointer(g, ((row + m) * job.ways + way) * size + unit),
                    pointer(dh, m * size + unit),
                    pointer(dc, m * size + unit),
                    pointer(d_input, maps + (row + m) * depth + unit),
                    pointer(d_hidden, maps + (row + m) * depth + unit),
                )
            for gate in range(job.gates + (job.kind == GRU)):  # a GRU's last gate has two biases that differ
                grads, column = (d_input, gate) if gate < job.gates else (d_hidden, gate - 1)
                grads = pointer(grads, maps + (row + lo) * depth + column * size + unit)
                add_rows(
                    pointer(sums, (task // job.slices * 4 + gate) * size + unit),
                    grads,
                    depth,
                    min(hi, active) - lo,
                    count,
                )


@lru_cache(maxsize=256)
def plan(
    dtype: np.dtype[Any], cell: str, weight: tuple[int, int], ways: int, sizes: tuple[int, ...], team: int
) -> tuple[Job, Array, Array]:
    """The job; a table of each step's first row and each group's first sample; and each sample's last row."""
    (depth, size), batch, count = weight, sizes[0], BYTES // dtype.itemsize
    cuts = team if team % ways else team // ways
    by_units = depth * size * dtype.itemsize > CACHED and batch < FEW * cuts
    groups, slices = (1, min(cuts, -(-size // count))) if by_units else (min(cuts, batch), 1)
    starts, samples = np.cumsum([0, *sizes]), np.arange(batch)
    lengths = np.searchsorted(-np.array(sizes), -samples)
    bounds = np.searchsorted(lengths.cumsum() - lengths / 2, np.linspace(0, starts[-1], groups + 1))
    units = -(-size // (slices * count)) * count + WIDEST * count
    scratch = depth // size * units * (size + ROWS) + 64
    counts = depth // size, size, ways, len(sizes), batch, sum(sizes), groups, slices, scratch
    return Job(routine(dtype), KINDS[cell], *counts), np.append(starts, bounds), starts[lengths - 1] + samples


def prepare(x: Array, weights: Sequence[Array], cell: str, sizes: tuple[int, ...]) -> tuple[Any, ...]:
    """The threads, the plan, the two directions' recurrent weights, and scratch."""
    w_hh = [np.ascontiguousarray(w) for w in weights[1::4]]
    team = shares(len(w_hh) * w_hh[0].size * len(x) // 16)
    job, table, last_rows = plan(x.dtype, cell, w_hh[0].shape, len(w_hh), sizes, team)
    tasks = job.ways * job.groups * job.slices
    return min(team, tasks), job, table, last_rows, w_hh[0], w_hh[-1], np.empty(tasks * job.scratch, x.dtype)


def turns(job: Job, first: int) -> list[tuple[int, int]]:
    """The ranges of steps that the threads can run without meeting."""
    return list(pairwise(range(first, job.steps + 1))) if job.slices > 1 else [(first, job.steps)]


def forward(x: Array, initial: Array, *weights: Any, cell: str, sizes: tuple[int, ...]) -> tuple[Array, ...]:
    """The result, the state before each row and at the end, and each direction's gates."""
    team, job, table, last_rows, w0, w1, scratch = prepare(x, weights, cell, sizes)
    rows, size, parts = job.rows, job.size, len(initial)
    states = np.empty((job.ways, 2, rows + job.batch, size), x.dtype)
    inner_bias, gates = np.zeros((job.ways, size), x.dtype), []
    for way in range(job.ways):
        w_ih, _, bias, b_hh = weights[4 * way : 4 * way + 4]
        if bias is not None:
            bias, b_ih = bias + b_hh, bias
            if job.kind == GRU:
                bias[-size:], inner_bias[way] = b_ih[-size:], b_hh[-size:]
        gates.append(matmul(x, w_ih.T, bias))
        states[way][:parts, last_rows if way else slice(job.batch)] = initial[:, way]
    out = np.empty((rows + parts * job.batch, job.ways * size), x.dtype)
    for first, stop in turns(job, 0):
        run(team, job, table, first, stop, w0, w1, gates[0], gates[-1], inner_bias, states, out, scratch)
    out[rows:].reshape(parts, job.batch, job.ways, size)[...] = states[:, :parts, rows:].transpose(1, 2, 0, 3)
    return out, states, *gates


def backward(
    g: Array,
    results: Sequence[Array],
    wanted: Sequence[Any],
    x: Array,
    initial: Array,
    *weights: Any,
    cell: str,
    sizes: tuple[int, ...],
) -> list[Array | None]:
    team, job, table, _, w0, w1, scratch = prepare(x, weights, cell, sizes)
    (_, states, *gates), g, rows, parts = results, np.ascontiguousarray(g), job.rows, len(initial)
    carried = np.empty((2, job.ways, job.batch, job.size), x.dtype)
    carried[:parts] = g[rows:].reshape(parts, job.batch, job.ways, job.size).swapaxes(1, 2)
    d_input = np.empty((job.ways, *gates[0].shape), x.dtype)
    d_hidden = np.empty_like(d_input) if job.kind == GRU else d_input
    sums = np.zeros((job.ways, job.groups, 4, job.size))
    arrays = w0, w1, gates[0], gates[-1], states, g, carried, d_input, d_hidden, sums, scratch
    for first, stop in reversed(turns(job, -1 if wanted[1] else 0)):
        run_back(team, job, table, first, stop, *arrays)
    dx, grads, biases = None, [], sums.sum(axis=1).astype(x.dtype)
    for way in range(job.ways):
        of_input, of_hidden, want = d_input[way], d_hidden[way], wanted[2 + 4 * way : 6 + 4 * way]
        if wanted[0]:
            term = matmul(of_input, weights[4 * way])
            dx = term if dx is None else np.add(dx, term, out=dx)
        grads += [
            matmul(of_input.T, x) if want[0] else None,
            matmul(of_hidden.T, states[way, 0, :rows]) if want[1] else None,
            biases[way, : job.gates].ravel(),
            biases[way].take([0, 1, 3] if job.kind == GRU else range(job.gates), axis=0).ravel(),
        ]
    return [dx, carried[:parts], *grads]
