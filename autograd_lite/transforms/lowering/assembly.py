"""From instructions on buffers to the table that the loop reads, and the arena that it works in."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...kernels import opcodes as op
from .builder import OFFSET, SHIFT, TAKE_OVER, Builder, Row, Unsupported
from .layouts import encoded
from .passes import blocked, fused, needed

LINE = 64  # bytes; vectors load quickest from a multiple of this
Numbers = NDArray[np.int64]


class Run(NamedTuple):
    """Where a stretch of the table starts, and the buffers outside the arena that it reads and writes."""

    start: int
    reads: list[int]
    writes: list[int]


def chained(columns: Numbers) -> Numbers:
    """Give arithmetic on numbers the codes that take recent results from registers."""
    codes, outs = columns[:, 0], columns[:, 1]
    hot, ages = codes <= op.PRODUCT_TIMES, np.zeros((len(columns), 3), np.int64)
    unbroken = hot.copy()  # these rows, and those since the one that is looked at, are all such arithmetic
    for age in range(1, op.RECENT + 1):
        held = unbroken[age:] & (codes[:-age] < op.GUARD)
        ages[age:][held[:, None] & (columns[age:, 2:] == outs[:-age, None]) & (ages[age:] == 0)] = age
        unbroken[age:] &= hot[:-age]
    np.copyto(codes, op.chained(codes, *ages.T), where=hot)
    return columns


class Assembly:
    def __init__(self, b: Builder, results: Iterable[int]) -> None:
        rows, reads = needed(b, results)
        rows = blocked(b, fused(rows, reads), reads)
        self.dtype = b.dtype
        columns = np.fromiter(chain.from_iterable([row[:5] for row in rows]), np.int64).reshape(-1, op.ROW)
        places, dropped = self.allocate(b, columns)
        self.encode(b, rows, columns, places, dropped)

    def allocate(self, b: Builder, columns: Numbers) -> tuple[Numbers, set[int]]:
        """Where each buffer starts, and the copies that proved needless. Arrays reuse dead ones' room."""
        buffers, sizes, turns = columns[:, 1:] >> SHIFT, np.array(b.sizes), np.arange(len(columns))
        first, last = np.full(len(sizes), len(columns)), np.full(len(sizes), -1)
        starts, ends = turns.repeat(4).reshape(-1, 4), turns.repeat(4).reshape(-1, 4)
        for end in np.flatnonzero(columns[:, 0] == op.REPEAT).tolist():
            body = slice(end - columns[end, 3], end)
            whole = np.array([i not in b.blocks for i in buffers[body].ravel().tolist()]).reshape(-1, 4)
            starts[body][whole], ends[body][whole] = body.start, end
        np.minimum.at(first, buffers.ravel(), starts.ravel())
        np.maximum.at(last, buffers.ravel(), ends.ravel())
        used = last >= 0
        used[[0, *b.outside]] = False
        constants = [i for i in b.constants if used[i]]
        numbers = used & (sizes == 1)
        places = (numbers.cumsum() + (op.SCRATCH - 1)) * numbers
        lanes = LINE // self.dtype.itemsize
        top = (op.SCRATCH + int(np.count_nonzero(numbers))) // lanes * lanes + lanes
        rooms = (sizes + lanes - 1) // lanes * lanes
        for i in constants:
            used[i] = False
            if not numbers[i]:
                places[i], top = top, top + int(rooms[i])
        self.image = np.zeros(top, self.dtype)
        with np.errstate(over="ignore"):
            for i in constants:
                self.image[places[i] : places[i] + sizes[i]] = b.constants[i]

        arrays = np.flatnonzero(used & ~numbers)
        events = np.concatenate([2 * first[arrays], 2 * last[arrays] + 1]).argsort(kind="stable").tolist()
        takers = np.flatnonzero(columns[:, 0] == TAKE_OVER)
        takers = takers[last[buffers[takers, 1]] == takers]
        donors = {new: (old, turn) for (new, old), turn in zip(buffers[takers, :2].tolist(), takers.tolist())}
        names, room = arrays.tolist() * 2, rooms[arrays].tolist() * 2
        free: dict[int, list[int]] = defaultdict(list)
        live, found, dropped = dict[int, int](), dict[int, int](), set()
        for event in events:
            i = names[event]
            if event >= len(arrays):
                if i in live:
                    free[room[event]].append(live.pop(i))
            elif i in donors and donors[i][0] in live:
                found[i] = live[i] = live.pop(donors[i][0])
                dropped.add(donors[i][1])
            elif spare := free[room[event]]:
                found[i] = live[i] = spare.pop()
            else:
                found[i] = live[i] = top
                top += room[event] + lanes * (
                    room[event] >= 512
                )  # lest large arrays all fall in the same cache sets
        places[[*found]] = [*found.values()]
        self.size = top
        if top >= 1 << 31:
            raise Unsupported
        return places, dropped

    def encode(
        self, b: Builder, rows: list[Row], columns: Numbers, places: Numbers, dropped: set[int]
    ) -> None:
        buffers, codes = columns[:, 1:] >> SHIFT, columns[:, 0].tolist()
        is_outside = np.zeros(len(b.sizes), bool)
        is_outside[[*b.outside]] = True
        reaching = np.flatnonzero(is_outside[buffers].any(1) | (columns[:, 0] == op.STOP)).tolist()
        arrays: dict[int, tuple[int, ...]] = {}
        stretches, touching = [], []
        for turn in reaching:
            if codes[turn] != op.STOP:
                touching.append(turn)
                continue
            writes = {rows[i][1] >> SHIFT: None for i in touching if rows[i][1] >> SHIFT in b.outside}
            reads = {at >> SHIFT: None for i in touching for at in rows[i][2:5] if at >> SHIFT in b.outside}
            numbered = {buffer: i for i, buffer in enumerate([*reads, *writes], 1)}
            arrays |= {i: tuple([numbered.get(at >> SHIFT, 0) for at in rows[i][1:5]]) for i in touching}
            stretches.append((turn, [*reads], [*writes]))
            touching = []

        records: list[int] = []
        known: dict[Any, int] = {}
        for turn, row in enumerate(rows):
            if (layout := row[5]) is not None:
                code = op.COPY if row[0] == TAKE_OVER else row[0]
                if (word := known.get(key := (code, layout, arrays.get(turn, (0, 0, 0, 0))))) is None:
                    word = known[key] = encoded(*key, records)
                codes[turn] = word
        if len(records) >= 1 << 23:
            raise Unsupported
        columns[:, 1:] = places[buffers] + (columns[:, 1:] & OFFSET)
        columns[:, 0] = codes
        kept = np.ones(len(rows), bool)
        kept[[*dropped]] = False
        self.table = np.concatenate([[0, *records], chained(columns[kept]).ravel()], dtype=np.int32)
        ends = [0, *kept.cumsum()[[turn for turn, _, _ in stretches]].tolist()]
        self.runs = [Run(1 + len(records) + op.ROW * end, *own[1:]) for end, own in zip(ends, stretches)]

    def arena(self) -> NDArray[Any]:
        memory = np.empty(self.size + LINE, self.dtype)
        memory = memory[-memory.__array_interface__["data"][0] % LINE // memory.itemsize :]
        memory[: len(self.image)] = self.image
        return memory
