"""The loop that runs a table of instructions. It is compiled once for each dtype, for all programs."""

import math
from typing import Any

from numba import types

from . import opcodes as op
from .compiler import Entry, Pointer, inline, subroutine
from .replay_algebra import cholesky, dots, eliminate, matmul
from .replay_chains import chain
from .replay_entries import by_entry, by_vector, on_numbers
from .replay_sums import gather, reduce_columns, reduce_rows, running_sum, scatter
from .simd import I64, Emitter, builtin, pointer


@builtin(lambda like, arrays, position: types.CPointer(like.dtype))
def entries_of(e: Emitter) -> Any:
    """entries_of(like, arrays, position): the data of one array in the tuple whose `id` is `arrays`.

    Numba would compile again for each length of tuple, and unpack every array on every call.
    """
    build = e.builder

    def word(address: Any, offset: int) -> Any:
        return build.load(build.inttoptr(build.add(address, I64(offset)), I64.as_pointer()))

    array = word(build.add(e.number(1), build.mul(e.number(2), I64(8))), tuple.__basicsize__)
    return build.inttoptr(word(array, object.__basicsize__), e.context.get_value_type(e.result))


@inline
def operand(k: int, m: Pointer, arrays: int, row: Pointer, layout: Pointer, block: int, batch: int) -> Any:
    """Where a matrix starts, and its two strides."""
    own = pointer(layout, op.OPERANDS + k * op.OPERAND)
    at = row[1 + k] + block * own[op.STEP] + batch * own[op.STRIDES]
    return pointer(entries_of(m, arrays, own[op.ARRAY]), at), own[op.STRIDES + 1], own[op.STRIDES + 2]


@builtin(lambda: types.none)
def stay_apart(e: Emitter) -> None:
    """Keep LLVM from inlining this function into a loop, where it would prepare for every branch at once."""
    e.builder.function.attributes.add("noinline")


@subroutine
def on_matrices(m: Pointer, arrays: int, row: Pointer, layout: Pointer, block: int, batch: int) -> bool:
    """False if the values are unusual."""
    stay_apart()
    code, size, depth = row[0] & 255, (layout[1], layout[2]), layout[op.DEPTH]
    here = m, arrays, row, layout, block, batch
    out, a, b, c = operand(0, *here), operand(1, *here), operand(2, *here), operand(3, *here)
    if code < op.SUM_ROWS:
        if depth:  # for these codes it says that vectors will not do
            by_entry(code, size, out, a, b)
        else:
            by_vector(code, m, size, out, a, b, c)
    elif code == op.MATMUL:
        matmul(size, depth, out, a, b, c)
    elif code == op.DOTS:
        dots(size, depth, out, a, b)
    elif code == op.SUM_ROWS:
        reduce_rows(True, size, out, a)
    elif code == op.SUM_COLUMNS:
        reduce_columns(True, size, out, a)
    elif code == op.MAX_ROWS:
        reduce_rows(False, size, out, a)
    elif code == op.MAX_COLUMNS:
        reduce_columns(False, size, out, a)
    elif code == op.RUNNING_SUM:
        running_sum(size, out, a)
    elif code == op.GATHER:
        gather(size[1], out[0], a[0], b[0])
    elif code <= op.SCATTER_ADD:
        scatter(code == op.SCATTER_ADD, size[1], out[0], a[0], b[0])
    else:
        return bool(eliminate(size, out[0]) if code == op.ELIMINATE else cholesky(size[0], out[0]))
    return True


@subroutine
def on_runs(m: Pointer, row: Pointer) -> None:
    stay_apart()
    code, strides, length = row[0] & op.FLAT - 1, row[0] >> 8, row[0] >> 11
    a, b = (pointer(m, row[2]), 0, strides & 1), (pointer(m, row[3]), 0, strides >> 1 & 1)
    by_vector(
        code, m, (1, length), (pointer(m, row[1]), 0, 1), a, b, (pointer(m, row[4]), 0, strides >> 2 & 1)
    )


def loop(table: Pointer, m: Pointer, arrays: int, start: int) -> int:
    """Run from `start` to the next STOP, and say how it ended. The arena `m` is the first of `arrays`."""
    row, block, last = pointer(table, start), 0, m[0]
    while True:
        if row[0] < 0:
            row = chain(row, m, last)
        code, out, a, b = row[0], row[1], row[2], row[3]
        if code & op.FLAT:
            on_runs(m, row)
        elif code > op.STOP:
            layout = pointer(table, code >> 8)
            for batch in range(layout[0]):
                if not on_matrices(m, arrays, row, layout, block, batch):
                    return op.UNUSUAL
        elif code < op.GUARD:
            m[out] = last = on_numbers(code, m, m[a], m[b], m[row[4]])
        elif code == op.GUARD:
            same = m[a] == m[b] and math.copysign(1, m[a]) == math.copysign(1, m[b])
            if not same and (m[a] == m[a] or m[b] == m[b]):
                return op.GUARD_FAILED
        elif code == op.EXPECT:
            if m[a] == 0:
                return op.UNUSUAL
        elif code == op.REPEAT:
            block = block + 1 if block + 1 < a else 0
            row = pointer(row, -op.ROW * (b + 1) if block else 0)
        else:
            return op.DONE
        row = pointer(row, op.ROW)


run = Entry(loop, loop)
