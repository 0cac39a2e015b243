"""The loops of a recurrent layer over time, forward and backward. `recurrence.py` plans and calls them.

A task is one direction, a group of samples and a slice of the units. It does all of its own products, so its
records and gradients never pass to another core. Those that need no earlier step are done for a chunk of
steps at once. A direction's steps, in the order that it takes them, are its turns.
"""

from typing import NamedTuple

import numpy as np

from .cells import GRU, step, step_back
from .compiler import Pointer, inline, subroutine
from .layout import transpose
from .pool import kernel, part
from .product import multiply
from .simd import BYTES, astype, lanes, load, load_as, pointer, prefetch, splat, store, total

FEW = 3  # rows that do not pay for packing the weights, as when text is generated token by token
ROWS = 48  # samples in one product of the forward step, whose result stays in cache for the cell


class Job(NamedTuple):
    tiles: int
    kind: int
    gates: int
    features: int
    size: int
    ways: int
    steps: int
    batch: int
    rows: int
    apart: int  # the rows from one sample of a step to the next
    groups: int
    slices: int
    span: int  # steps in a chunk
    height: int  # the most rows that a group has in a chunk
    panel: int  # the most vectors across a panel of a packed weight
    wide: int  # the pitch of rows of features or of units
    pitch: int  # of a task's records, and of its rows of gates
    packed: tuple[int, int]  # entries for a task's part of each packed weight
    scratch: int  # entries for each task


class Task(NamedTuple):
    way: int
    group: int
    slice: int
    lo: int  # the range of samples
    hi: int
    unit: int
    units: int
    starts: Pointer  # each step's first row in the input and the result
    places: Pointer  # each step's first row among the records


@inline
def fetch(array: Pointer, at: int, count: int) -> None:
    for u in range(at, at + count, 64 * lanes(array) // BYTES):
        prefetch(array, u)


@subroutine
def copy(
    source: Pointer, source_row: int, target: Pointer, target_row: int, rows: int, count: int, add: bool
) -> None:
    for m in range(rows):
        for u in range(0, count, lanes(source)):
            value, at = load(source, m * source_row + u, count - u), m * target_row + u
            store(target, at, value + load(target, at, count - u) if add else value, count - u)


@subroutine
def add_rows(sums: Pointer, x: Pointer, pitch: int, rows: int, count: int) -> None:
    """Add the rows of `x` to `sums`, which is float64 so that it does not drift."""
    for u in range(0, count, lanes(x)):
        column = splat(x, 0)
        for m in range(rows):
            column += load(x, m * pitch + u, count - u)
        wide = astype(column, np.float64)
        store(sums, u, wide + load_as(wide, sums, u, count - u), count - u)


@inline
def locate(job: Job, index: int, table: Pointer, like: Pointer) -> Task:
    way, group, piece = (
        index // job.slices // job.groups,
        index // job.slices % job.groups,
        index % job.slices,
    )
    unit, stop = part(job.size, piece, job.slices, lanes(like))
    bounds = pointer(table, job.steps)
    places = pointer(bounds, job.groups + 1 + group * (job.steps + 1))
    return Task(
        way, group, piece, bounds[group], bounds[group + 1], unit, stop - unit, pointer(table, 0), places
    )


@inline
def active(job: Job, task: Task, t: int) -> int:
    """How many of a task's samples have this step."""
    return int(task.places[t + 1] - task.places[t]) if 0 <= t < job.steps else 0


@inline
def row_at(job: Job, task: Task, t: int) -> int:
    return int(task.starts[t]) + task.lo * job.apart


@inline
def panel_width(job: Job, columns: int, like: Pointer) -> int:
    """A weight is packed in panels, each as wide as a tile of the product and in one run of memory."""
    vectors = -(-columns // lanes(like))
    return int(-(-vectors // -(-vectors // job.panel)) * lanes(like))


@subroutine
def pack(job: Job, task: Task, w: Pointer, length: int, packed: Pointer, transposed: bool) -> None:
    """The task's rows of a weight, each of this length."""
    count, done = job.gates * task.units, 0
    width = panel_width(job, count if transposed else length, w)
    while done < count:
        source = pointer(w, (done // task.units * job.size + task.unit + done % task.units) * length)
        run = task.units - done % task.units
        if transposed:
            run = min(run, width - done % width)
            transpose(
                source,
                length,
                pointer(packed, done // width * width * length + done % width),
                width,
                run,
                length,
            )
        else:
            for n in range(0, length, width):
                copy(
                    pointer(source, n),
                    length,
                    pointer(packed, n * count + done * width),
                    width,
                    run,
                    min(width, length - n),
                    False,
                )
        done += run


@subroutine
def times_packed(
    job: Job,
    turn: int,
    out: Pointer,
    out_row: int,
    a: Pointer,
    a_row: int,
    packed: Pointer,
    shape: tuple[int, int, int],
) -> None:
    """Turns sweep the panels to and fro, so that part of a large weight is still in the cache."""
    rows, columns, depth = shape
    width = panel_width(job, columns, out)
    for done in range(0, columns, width):
        n = (columns - 1) // width * width - done if turn % 2 else done
        panel, across = pointer(packed, n * depth), min(width, columns - n)
        multiply(job.tiles, pointer(out, n), out_row, a, a_row, 1, panel, width, rows, across, depth, False)


@subroutine
def linear_map(
    job: Job,
    task: Task,
    turn: int,
    out: Pointer,
    a: Pointer,
    rows: int,
    w: Pointer,
    packed: Pointer,
    length: int,
) -> None:
    """`a` times the task's rows of a weight, which are packed unless the job has only a few rows."""
    if job.rows > FEW:
        times_packed(job, turn, out, job.pitch, a, job.wide, packed, (rows, job.gates * task.units, length))
        return
    for gate in range(job.gates):
        for unit in range(task.units):
            line = pointer(w, (gate * job.size + task.unit + unit) * length)
            for m in range(rows):
                sums = splat(w, 0)
                for k in range(0, length, lanes(w)):
                    sums += load(line, k, length - k) * load(a, m * job.wide + k, length - k)
                out[m * job.pitch + gate * task.units + unit] = total(sums)


@subroutine
def gather_inputs(job: Job, task: Task, start: int, stop: int, x: Pointer, rows: Pointer) -> None:
    for t in range(start, stop):
        to = pointer(rows, (task.places[t] - task.places[start]) * job.wide)
        source = pointer(x, row_at(job, task, t) * job.features)
        copy(source, job.apart * job.features, to, job.wide, active(job, task, t), job.features, False)


@subroutine
def gather_states(job: Job, task: Task, t: int, initial: Pointer, out: Pointer, rows: Pointer) -> None:
    """The h that each sample brings to this step."""
    before, size = t + 1 if task.way else t - 1, job.size
    count = active(job, task, t)
    old = min(count, active(job, task, before))
    if old:
        source = pointer(out, (row_at(job, task, before) * job.ways + task.way) * size)
        copy(source, job.apart * job.ways * size, rows, job.wide, old, size, False)
    source = pointer(initial, (task.way * job.batch + task.lo + old) * size)
    copy(source, size, pointer(rows, old * job.wide), job.wide, count - old, size, False)


@kernel
def run(
    share: int,
    shares: int,
    job: Job,
    first_turn: int,
    stop_turn: int,
    save: bool,
    table: Pointer,
    x: Pointer,
    initial: Pointer,
    w_ih0: Pointer,
    w_hh0: Pointer,
    w_ih1: Pointer,
    w_hh1: Pointer,
    biases: Pointer,
    cells: Pointer,
    records: Pointer,
    out: Pointer,
    scratch: Pointer,
) -> None:
    """`cells` holds each direction's running c. Unless it must `save`, chunks share their records."""
    size, wide, pitch = job.size, job.wide, job.pitch
    first, last = part(job.ways * job.groups * job.slices, share, shares)
    for index in range(first, last):
        task, by_input = locate(job, index, table, x), pointer(scratch, index * job.scratch)
        by_hidden = pointer(by_input, job.packed[0])
        rows = pointer(by_hidden, job.packed[1])
        hidden, columns = pointer(rows, job.height * wide), job.gates * task.units
        w_ih, w_hh = (w_ih1, w_hh1) if task.way else (w_ih0, w_hh0)
        bias = pointer(biases, 4 * task.way * size + task.unit)
        c = pointer(cells, (task.way * job.batch + task.lo) * wide + task.unit)
        for turn in range(first_turn, stop_turn):
            t = job.steps - 1 - turn if task.way else turn
            start, stop = t - t % job.span, min(t - t % job.span + job.span, job.steps)
            saved = (task.way * job.slices + task.slice) * job.rows + task.places[start]
            packs = turn == 0 and job.rows > FEW
            chunk = pointer(records, (saved if save else index * job.height) * pitch)
            if t == (stop - 1 if task.way else start):
                gather_inputs(job, task, start, stop, x, rows)
                count = task.places[stop] - task.places[start]
                if packs:
                    pack(job, task, w_ih, job.features, by_input, True)
                linear_map(job, task, 1, chunk, rows, count, w_ih, by_input, job.features)
            if packs:  # only now, or the two weights would push each other out of the cache
                pack(job, task, w_hh, size, by_hidden, True)
            gather_states(job, task, t, initial, out, rows)
            count, result = active(job, task, t), row_at(job, task, t) * job.ways + task.way
            for m in range(count):
                if m % ROWS == 0:
                    h = pointer(rows, m * wide)
                    linear_map(job, task, turn + 1, hidden, h, min(ROWS, count - m), w_hh, by_hidden, size)
                record = pointer(chunk, (task.places[t] - task.places[start] + m) * pitch)
                h = pointer(out, (result + m * job.apart * job.ways) * size + task.unit)
                # The cell is too long for the CPU to look past, so each miss would cost its full latency.
                fetch(record, pitch + columns, pitch - columns)
                fetch(h, job.apart * job.ways * size, task.units)
                kept = pointer(rows, m * wide + task.unit) if job.kind == GRU else pointer(c, m * wide)
                step(job.kind, task.units, size, record, pointer(hidden, m % ROWS * pitch), bias, kept, h)


@subroutine
def add_weight_gradient(
    job: Job, task: Task, dw: Pointer, length: int, grads: Pointer, rows: Pointer, count: int, add: bool
) -> None:
    """The task's rows of a weight's gradient, from `count` rows of a map's gradient and of its input."""
    for gate in range(job.gates):
        row = ((task.way * job.groups + task.group) * job.gates + gate) * job.size + task.unit
        to, a = pointer(dw, row * length), pointer(grads, gate * task.units)
        multiply(job.tiles, to, length, a, 1, job.pitch, rows, job.wide, task.units, length, count, add)


@kernel
def run_back(
    share: int,
    shares: int,
    job: Job,
    first_turn: int,
    stop_turn: int,
    to_input: bool,
    to_weights: bool,
    table: Pointer,
    x: Pointer,
    initial: Pointer,
    w_ih0: Pointer,
    w_hh0: Pointer,
    w_ih1: Pointer,
    w_hh1: Pointer,
    records: Pointer,
    out: Pointer,
    g: Pointer,
    carried: Pointer,
    parts: Pointer,
    dx: Pointer,
    dw_ih: Pointer,
    dw_hh: Pointer,
    d_biases: Pointer,
    scratch: Pointer,
) -> None:
    """From turn `stop_turn - 1` down. `carried` is the state's gradient, from last to first.

    What flows through the state's map comes in `parts`, one from each slice, which the turn before adds up.
    So the turns go down to -1. Each slice and direction writes a `dx` of its own, and each group a `dw`.
    """
    size, wide, pitch, features = job.size, job.wide, job.pitch, job.features
    first, last = part(job.ways * job.groups * job.slices, share, shares)
    for index in range(first, last):
        task, by_input = locate(job, index, table, x), pointer(scratch, index * job.scratch)
        by_hidden = pointer(by_input, job.packed[0])
        rows = pointer(by_hidden, job.packed[1])
        d_input, columns = pointer(rows, job.height * wide), job.gates * task.units
        d_hidden = pointer(d_input, job.height * pitch if job.kind == GRU else 0)
        if stop_turn == job.steps:
            pack(job, task, w_hh1 if task.way else w_hh0, size, by_hidden, False)
        own, state = (task.way * job.batch + task.lo) * wide, job.ways * job.batch * wide
        dh, dc = pointer(carried, own + task.unit), pointer(carried, state + own + task.unit)
        layer = (task.way * job.slices + task.slice) * job.rows
        for turn in range(stop_turn - 1, first_turn - 1, -1):
            t = job.steps - 1 - turn if task.way else turn
            for piece in range(job.slices):
                source = pointer(parts, (2 * piece + (turn + 1) % 2) * state + own + task.unit)
                copy(
                    source, wide, dh, wide, active(job, task, t - 1 if task.way else t + 1), task.units, True
                )
            if turn < 0:
                break
            start, stop = t - t % job.span, min(t - t % job.span + job.span, job.steps)
            count, at = active(job, task, t), (task.places[t] - task.places[start]) * pitch
            for m in range(count):
                record = pointer(records, (layer + task.places[t] + m) * pitch)
                above = pointer(
                    g, ((row_at(job, task, t) + m * job.apart) * job.ways + task.way) * size + task.unit
                )
                fetch(record, 2 * pitch, pitch)
                fetch(above, 2 * job.apart * job.ways * size, task.units)
                grads = pointer(d_input, at + m * pitch), pointer(d_hidden, at + m * pitch)
                step_back(
                    job.kind, task.units, record, above, pointer(dh, m * wide), pointer(dc, m * wide), *grads
                )
            to = pointer(parts, (2 * task.slice + turn % 2) * state + own)
            times_packed(job, turn, to, wide, pointer(d_hidden, at), pitch, by_hidden, (count, size, columns))
            if t != (stop - 1 if task.way else start):
                continue
            count, add = task.places[stop] - task.places[start], turn + stop - start < job.steps
            if to_weights:
                gather_inputs(job, task, start, stop, x, rows)
                add_weight_gradient(job, task, dw_ih, features, d_input, rows, count, add)
                for t in range(start, stop):
                    gather_states(
                        job,
                        task,
                        t,
                        initial,
                        out,
                        pointer(rows, (task.places[t] - task.places[start]) * wide),
                    )
                add_weight_gradient(job, task, dw_hh, size, d_hidden, rows, count, add)
                for gate in range(job.gates + (job.kind == GRU)):
                    source = (
                        pointer(d_input, gate * task.units)
                        if gate < job.gates
                        else pointer(d_hidden, 2 * task.units)
                    )
                    sums = pointer(d_biases, (index // job.slices * 4 + gate) * size + task.unit)
                    add_rows(sums, source, pitch, count, task.units)
            if to_input:
                if not add:
                    pack(job, task, w_ih1 if task.way else w_ih0, features, by_input, False)
                times_packed(job, 0, rows, wide, d_input, pitch, by_input, (count, features, columns))
                for t in range(start, stop):
                    source = pointer(rows, (task.places[t] - task.places[start]) * wide)
                    to = pointer(dx, (layer + row_at(job, task, t)) * features)
                    copy(source, wide, to, job.apart * features, active(job, task, t), features, False)
