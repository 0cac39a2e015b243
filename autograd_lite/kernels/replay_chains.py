"""The replay loop's arithmetic on single numbers.

A long chain of it waits mostly on memory: a result takes four times as long to store and load again as to
compute. So the last few results also stay in registers, and each instruction has a variant for every way of
taking its operands from those. Numba would take minutes over so many, so they are written in LLVM's terms.
"""

from itertools import product
from typing import Any

from numba import types

from . import opcodes as op
from .simd import I32, Emitter, builtin

FORMULAS: dict[int, Any] = {
    op.COPY: lambda do, a: a,
    op.ADD: lambda do, a, b: do.fadd(a, b),
    op.SUBTRACT: lambda do, a, b: do.fsub(a, b),
    op.MULTIPLY: lambda do, a, b: do.fmul(a, b),
    op.DIVIDE: lambda do, a, b: do.fdiv(a, b),
    op.PRODUCT_PLUS: lambda do, a, b, c: do.fadd(do.fmul(a, b), c),
    op.PRODUCT_MINUS: lambda do, a, b, c: do.fsub(do.fmul(a, b), c),
    op.MINUS_PRODUCT: lambda do, a, b, c: do.fsub(c, do.fmul(a, b)),
    op.PRODUCT_TIMES: lambda do, a, b, c: do.fmul(do.fmul(a, b), c),
}


@builtin(lambda row, m, last: types.CPointer(row.dtype))
def chain(e: Emitter) -> Any:
    """chain(row, m, last): run rows while they are such arithmetic, and give the first that is not."""
    do, (first, m, last) = e.builder, e.values
    entry, top, end = do.block, do.append_basic_block(), do.append_basic_block()
    do.branch(top)
    do.position_at_end(top)
    row, recent = do.phi(first.type), [do.phi(last.type) for _ in range(op.RECENT)]
    for phi in (row, *recent):
        phi.add_incoming(first if phi is row else last, entry)
    switch = do.switch(do.load(row), end)

    def address(position: int) -> Any:
        return do.gep(m, [do.load(do.gep(row, [I32(position)]))])

    for code, formula in FORMULAS.items():
        for ages in product(range(op.RECENT + 1), repeat=formula.__code__.co_argcount - 1):
            switch.add_case(I32(op.chained(code, *ages)), block := do.append_basic_block())
            do.position_at_end(block)
            out = formula(
                do, *[recent[age - 1] if age else do.load(address(i)) for i, age in enumerate(ages, 2)]
            )
            do.store(out, address(1))
            for phi, value in zip((row, *recent), (do.gep(row, [I32(op.ROW)]), out, *recent)):
                phi.add_incoming(value, block)
            do.branch(top)
    do.position_at_end(end)
    return row
