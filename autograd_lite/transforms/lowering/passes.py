"""Improving a list of instructions: dead code goes, pairs fuse, and long chains run block by block."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from ...kernels import opcodes as op
from .builder import OFFSET, SHIFT, Builder, Row
from .layouts import Layout, remembered

BLOCK_BYTES = 4096  # a dozen blocks fit in the fastest cache
# With a product as the first or the second operand, these become one instruction.
FUSED = {
    op.ADD: (op.PRODUCT_PLUS, op.PRODUCT_PLUS),
    op.SUBTRACT: (op.PRODUCT_MINUS, op.MINUS_PRODUCT),
    op.MULTIPLY: (op.PRODUCT_TIMES, op.PRODUCT_TIMES),
}


def needed(b: Builder, results: Iterable[int]) -> tuple[list[Row], list[int]]:
    """The rows behind these buffers and the checks, and how often each buffer is read."""
    reads, kept = [0] * len(b.sizes), []
    for buffer in (0, *results):
        reads[buffer] = 2
    for row in reversed(b.rows):
        if reads[row[1] >> SHIFT]:
            kept.append(row)
            reads[row[2] >> SHIFT] += 1
            reads[row[3] >> SHIFT] += 1
            reads[row[4] >> SHIFT] += 1
    return kept[::-1], reads


def fused(rows: list[Row], reads: list[int]) -> list[Row]:
    """A product that is read once joins its reader. So does any result that is only copied somewhere."""
    out: list[Row | None] = []
    single: dict[int, tuple[int, Row]] = {}  # by address, the results that are read once
    for row in rows:
        code, to, a, b, _, layout = row
        if code in FUSED:
            for position, (x, other) in enumerate(((a, b), (b, a))):
                if x not in single or (source := single[x][1])[0] != op.MULTIPLY:
                    continue
                if (both := joined(layout, source[5], position, True)) is not False:
                    out[single[x][0]] = None
                    row = FUSED[code][position], to, source[2], source[3], other, both
                    break
        elif code == op.COPY and a in single:
            position, source = single[a]
            if source[0] != op.COPY and (both := joined(layout, source[5], 0, False)) is not False:
                out[position] = None
                row = source[0], to, source[2], source[3], source[4], both
        if reads[to >> SHIFT] == 1 and op.COPY < code < op.SUM_ROWS and to not in (a, b):
            single[to] = len(out), row
        out.append(row)
    return [*filter(None, out)]


@remembered
def joined(
    reader: Layout | None, source: Layout | None, position: int, three: bool
) -> Layout | Literal[False] | None:
    """The layout of both in one, or False if the reader does not take the entries just as they were made."""
    if reader is None or source is None:
        return None if reader is source else False
    if reader.shape != source.shape or reader.strides[1 + position] != source.strides[0] or not reader.shape:
        return False
    out, last = reader.strides[0], reader.strides[2 - position] if three else source.strides[3]
    if out[-1] != 1 or last[-1] not in (0, 1):
        return False
    return Layout(reader.shape, (out, *source.strides[1:3], last))


class Chain:
    """Large instructions that walk the same shape, and read one another's entries just as they were made."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.rows: list[Row] = []
        self.layouts: list[Layout] = []
        self.uses: dict[int, set[object]] = {}  # for each buffer, the ways in which it is walked
        self.written: set[int] = set()
        self.made: list[int] = []  # those that it writes before it reads them

    def takes(self, row: Row, layout: Layout) -> bool:
        if layout.shape != self.shape:
            return False
        ways = [(at >> SHIFT, (at, strides)) for at, strides in zip(row[1:5], layout.strides)]
        return all(
            self.uses.get(buffer, {way}) == {way}
            for buffer, way in ways
            if buffer in self.written or buffer == ways[0][0]
        )

    def add(self, row: Row, layout: Layout) -> None:
        self.rows.append(row)
        self.layouts.append(layout)
        if row[1] >> SHIFT not in self.uses and row[1] not in row[2:5] and not row[1] & OFFSET:
            self.made.append(row[1] >> SHIFT)
        self.written.add(row[1] >> SHIFT)
        for at, strides in zip(row[1:5], layout.strides):
            self.uses.setdefault(at >> SHIFT, set()).add((at, strides))

    def ignores(self, row: Row) -> bool:
        """Whether the row may go before the chain."""
        touched = [at >> SHIFT for at in row[1:5]]
        return row[0] < op.GUARD and touched[0] not in self.uses and self.written.isdisjoint(touched)

    def in_blocks(self, b: Builder, reads: list[int], block: int) -> list[Row]:
        """A loop over blocks of the first axis, then the rest. What only the chain reads stays in cache."""
        inner = math.prod(self.shape[1:])
        length = max(block // inner, 1)
        length -= length % 16 if length > 16 else 0  # so that blocks start where vectors do
        count, rest = divmod(self.shape[0], length)
        if len(self.rows) < 2 or count < 2:
            return self.rows
        inside = Counter(at >> SHIFT for row in self.rows for at in row[2:5])
        size = inner * self.shape[0]
        own = [i for i in self.made if inside[i] == reads[i] and b.sizes[i] == size and i not in b.outside]
        rows: list[Row] = []
        for start, n in ((0, length), (count * length, rest))[: 1 + bool(rest)]:
            moved = {i: b.buffer(n * inner) for i in own}
            for row, layout in zip(self.rows, self.layouts):
                code, addresses = row[0], row[1:5]
                strides = [
                    0 if at >> SHIFT in moved else own[0] for at, own in zip(addresses, layout.strides)
                ]
                to, x, y, z = [
                    (moved.get(at >> SHIFT, at)) + start * stride for at, stride in zip(addresses, strides)
                ]
                steps = tuple([0 if start else n * stride for stride in strides])
                rows.append((code, to, x, y, z, Layout((n, *self.shape[1:]), layout.strides, 0, steps)))
            if not start:
                b.blocks.update(at >> SHIFT for at in moved.values())
                rows.append((op.REPEAT, 0, count, len(self.rows), 0, None))
        return rows


def blocked(b: Builder, rows: list[Row], reads: list[int]) -> list[Row]:
    block = BLOCK_BYTES // b.dtype.itemsize
    if max(b.sizes) < 4 * block:
        return rows
    out: list[Row] = []
    chain = None
    for row in rows:
        layout = row[5]
        if layout is not None and (row[0] >= op.SUM_ROWS or math.prod(layout.shape) < 4 * block):
            layout = None
        if (
            chain is not None
            and not (layout and chain.takes(row, layout))
            and (layout or not chain.ignores(row))
        ):
            out += chain.in_blocks(b, reads, block)
            chain = None
        if layout:
            chain = chain or Chain(layout.shape)
            chain.add(row, layout)
        else:
            out.append(row)
    return out  # the last row is a STOP, which ends any chain
