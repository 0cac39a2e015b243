"""The inner loops of every product: a tile of the result, held in registers while its terms are added.

    out[places[m] + n] = start[n] + sum over k of a[rows[m] + steps[k]] * b[lines[k] + n]

The tables of offsets carry strides, dilation and the number of dimensions, so no patch is ever copied. The
loops are written out as LLVM instructions, because a tile's shape depends on the CPU.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compiler import Entry, Pointer
from .simd import BYTES, I32, I64, REGISTERS, Emitter, builtin, vector_of

# For each width in vectors, the heights of the tiles. The first is the usual one, and the others finish a
# column. Eight sums hide the latency of a multiply-add, and ten rows take all the registers for addresses.
HEIGHTS: dict[int, tuple[int, ...]]
if REGISTERS >= 32:
    HEIGHTS = {1: (10, 8, 4), 2: (8, 10, 4), 3: (6, 4, 2), 4: (6, 4, 2)}
else:
    HEIGHTS = {1: (8, 4), 2: (6, 4, 2), 3: (4, 2)}
LANEWISE_HEIGHTS = {vectors: ((9 if REGISTERS >= 32 else 5, 5, 3, 3)[vectors - 1],) for vectors in HEIGHTS}
# For a width in vectors, the heights of the tiles in which so many rows share the last vector.
SHARING = {vectors: {2: HEIGHTS[vectors]} for vectors in (2, 3) if BYTES >= 32}
if BYTES == 64:
    SHARING = {vectors: {4: (8, 4), **tiles} for vectors, tiles in SHARING.items()}
WIDEST = max(HEIGHTS)
SLACK = 16  # entries that may be written past the end of a table


class Tiles:
    """Writes the code of `routine`."""

    def __init__(self, e: Emitter, dtype: Any, lanewise: bool) -> None:
        self.e, self.build, self.lanewise = e, e.builder, lanewise
        self.lanes, self.entry = vector_of(types.CPointer(dtype)).lanes, e.context.get_value_type(dtype)
        self.a, self.b, self.out, start = (
            e.builder.inttoptr(x, self.entry.as_pointer()) for x in e.values[:4]
        )
        self.rows, self.places, self.steps, self.lines = (
            e.builder.inttoptr(x, I64.as_pointer()) for x in e.values[4:8]
        )
        self.height, self.depth, self.width = e.values[8:]
        zeros = cgutils.alloca_once(e.builder, self.entry, WIDEST * self.lanes)
        for at in range(0, WIDEST * self.lanes, self.lanes):
            e.store(self.at(zeros, I64(at)), e.spread(self.entry(0), self.lanes))
        self.start = e.builder.select(cgutils.is_null(e.builder, start), zeros, start)
        self.adding = e.builder.zext(e.builder.icmp_unsigned("==", start, self.out), I64)

    def at(self, pointer: Any, offset: Any) -> Any:
        return self.build.gep(pointer, [offset])

    def look_up(self, table: Any, index: Any, more: int = 0) -> Any:
        return self.build.load(self.at(table, self.build.add(index, I64(more))))

    @contextmanager
    def loop(self, start: Any, stop: Any, step: int) -> Iterator[Any]:
        """A loop that LLVM does not unroll: it would run out of registers, and take three times as long."""
        module = self.build.module
        with cgutils.for_range_slice(self.build, start, stop, I64(step)) as (index, _):
            yield index
            latch = self.build.block
        hint = module.add_metadata(["llvm.loop.unroll.disable"])
        name = ir.MDValue(module, [hint], name=str(len(module.metadata)))
        name.operands = (name, hint)  # LLVM wants a loop's metadata to start with itself
        latch.terminator.set_metadata("llvm.loop", name)

    def write(self) -> None:
        build = self.build
        for table in (self.rows, self.places):  # a tile that overhangs repeats the last row
            last = self.e.spread(self.look_up(table, self.height, -1), SLACK)
            self.e.store(self.at(table, self.height), last)
        done = 0
        for vectors, heights in (LANEWISE_HEIGHTS if self.lanewise else HEIGHTS).items():
            kinds = ({} if self.lanewise else SHARING.get(vectors, {})) | {1: heights}
            for sharing in kinds:
                most = (vectors - 1) * self.lanes + self.lanes // sharing
                fits = (
                    build.icmp_signed(sign, self.width, I64(n)) for sign, n in ((">", done), ("<=", most))
                )
                with build.if_then(build.and_(*fits)):
                    self.column(vectors, kinds[sharing], sharing)
                done = most

    def column(self, vectors: int, heights: tuple[int, ...], sharing: int) -> None:
        """Tiles of the usual height until one tile can finish, and then the shortest that does."""
        build, usual = self.build, I64(heights[0])
        excess = build.sub(self.height, I64(max(heights) - heights[0] + 1))
        split = build.mul(build.sdiv(excess, usual), usual)
        left = build.sub(self.height, split)
        last = I64(max(heights))
        for height in sorted(heights, reverse=True):
            last = build.select(build.icmp_signed("<=", left, I64(height)), I64(height), last)
        for height in heights:
            stop = build.select(build.icmp_signed("==", last, I64(height)), build.add(split, I64(1)), split)
            with self.loop(I64(0) if height == heights[0] else split, stop, heights[0]) as m:
                self.tile(m, height, vectors, sharing)

    def picked(self, x: Any, y: Any, *lanes: range) -> Any:
        """A vector of these lanes, which are numbered through `x` and then `y`."""
        picks = list(chain(*lanes))
        return self.build.shuffle_vector(x, y, ir.VectorType(I32, len(picks))(picks))

    def tile(self, m: Any, height: int, vectors: int, sharing: int) -> None:
        e, build, lanes = self.e, self.build, self.lanes
        part, paired = lanes // sharing, sharing > 1
        # The last vector ends where the row does and overlaps the one before, so only a lone one is masked.
        sizes = [lanes] * (vectors - 1) + [part]
        columns = [I64(v * lanes) for v in range(vectors - 1)]
        columns.append(build.sub(self.width, I64(sizes[-1])) if columns else I64(0))
        count = None if vectors > 1 else self.width

        def load(row: Any) -> list[Any]:
            if count is not None:
                return [e.masked_load(row, lanes, count)]
            return [e.load(self.at(row, column), size) for column, size in zip(columns, sizes)]

        def add(slot: Any, x: Any, y: Any) -> None:
            build.store(e.llvm("fmuladd.{}", x.type, x.type, x, y, build.load(slot)), slot)

        rows = [self.at(self.a, self.look_up(self.rows, m, i)) for i in range(height)]
        zero = e.spread(self.entry(0), lanes)
        slots = [[cgutils.alloca_once_value(build, zero) for _ in columns[paired:]] for _ in rows]
        shared = [cgutils.alloca_once_value(build, zero) for _ in rows[::sharing] if paired]
        with self.loop(I64(0), self.depth, 1) as k:
            step, mixed = self.look_up(self.steps, k), None
            line = load(self.at(self.b, self.look_up(self.lines, k)))
            for i, row in enumerate(rows):
                at = self.at(row, step)
                factors = load(at) if self.lanewise else [e.spread(build.load(at), lanes)] * vectors
                for slot, x, y in zip(slots[i], factors, line):
                    add(slot, x, y)
                if paired:  # each row's factor fills its own part of the shared vector
                    at, x = i % sharing * part, factors[0]
                    mixed = self.picked(mixed, x, range(at), range(lanes + at, 2 * lanes)) if at else x
                    if at + part == lanes:
                        add(
                            shared[i // sharing],
                            mixed,
                            self.picked(line[-1], line[-1], *[range(part)] * sharing),
                        )
        sums = [list(map(build.load, own)) for own in slots]
        for i, own in enumerate(sums if paired else ()):
            mixed, at = build.load(shared[i // sharing]), i % sharing * part
            own.append(self.picked(mixed, mixed, range(at, at + part)))
        # Every load comes before every store, as rows may repeat and vectors overlap.
        places = [self.look_up(self.places, m, i) for i in range(height)]
        starts = [load(self.at(self.start, build.and_(place, build.neg(self.adding)))) for place in places]
        totals = [[build.fadd(s, x) for s, x in zip(*pair)] for pair in zip(sums, starts)]
        for place, values in zip(places, totals):
            for column, value in zip(columns, values):
                e.store(self.at(self.at(self.out, place), column), value, count)


def write_loops(e: Emitter, lanewise: bool) -> Any:
    module, signature = e.builder.module, ir.FunctionType(I64, [I64] * 11)
    function = ir.Function(module, signature, module.get_unique_name("tiles"))
    inner = copy.copy(e)
    inner.builder, inner.values = ir.IRBuilder(function.append_basic_block()), function.args
    Tiles(inner, e.kinds[0].dtype, lanewise).write()
    inner.builder.ret(I64(0))
    return e.builder.ptrtoint(function, I64)


dense_loops = builtin(lambda like: types.int64)(lambda e: write_loops(e, False))
lanewise_loops = builtin(lambda like: types.int64)(lambda e: write_loops(e, True))


def dense_tiles(like: Pointer) -> Any:
    return dense_loops(like)


def lanewise_tiles(like: Pointer) -> Any:
    return lanewise_loops(like)


ENTRIES = [Entry(function, function) for function in (dense_tiles, lanewise_tiles)]


@cache
def routine(dtype: np.dtype[Any], lanewise: bool = False) -> int:
    """The address of the compiled loops. Kernels call it, so that it is compiled once for all of them.

    Its arguments are the addresses `a, b, out, start, rows, places, steps, lines`, then the counts of m, k
    and n. A `start` of 0 stands for zeros, and `out` itself adds to what is there. A row has at most WIDEST
    vectors. If `lanewise`, each n reads an entry of its own, `a[rows[m] + steps[k] + n]`.
    """
    return int(ENTRIES[lanewise](np.empty(0, dtype)))
