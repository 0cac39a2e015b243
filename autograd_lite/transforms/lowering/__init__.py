"""Lowering a program to the replay loop, which Numba compiles once for all programs.

`placement` picks the ops that the loop does, and each one's rule writes instructions with a `Builder`.
`passes` improves them, and `assembly` lays out the table and the arena. Other ops are called between runs.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from ... import kernels
from ...core import Op, Value
from ...kernels import opcodes as op
from ..program import GuardFailed, Instruction, Program, Ref
from . import algebra, layers  # noqa: F401 (they fill the table of rules)
from .assembly import Assembly, Run
from .builder import Unsupported
from .placement import Kind, Placement

__all__ = ["Unsupported", "Unusual", "lowered"]


class Unusual(Exception):
    """The loop met values that only the ops themselves can handle, or refuse."""


def entries(x: Value, kind: Kind, dtype: np.dtype[Any]) -> Value:
    """An op's result as the loop reads it. It checks no bounds, and a primitive may change its shape."""
    if (x.shape, x.dtype) != kind:
        raise Unusual
    return np.ascontiguousarray(x, dtype)


prepared = Op("entries", entries)


def lowered(program: Program, awkward: Collection[int]) -> tuple[Program, Callable[[], Value]]:
    """The same program with an op for each run of the loop, and a function that makes its new last input.

    That input is the arena, which one call at a time may use. `awkward` inputs are left to NumPy.
    """
    placement = Placement(program, awkward)
    if None not in placement.calls:
        raise Unsupported
    slot_of = placement.b.outside
    assembly = Assembly(placement.b, placement.results)
    types, arena = [*program.types, ((assembly.size,), assembly.dtype)], len(program.types)
    runs, readers = iter(assembly.runs), Counter(buffer for run in assembly.runs for buffer in run.reads)
    instructions = []
    for call in placement.calls:
        if call is None:
            run = next(runs)
            for buffer in run.reads:
                slot = slot_of[buffer]
                if (count := readers.pop(buffer, 0)) and (count > 1 or slot >= program.inputs):
                    params, slot_of[buffer] = {"kind": types[slot], "dtype": assembly.dtype}, len(types)
                    instructions.append(Instruction(prepared, [Ref(slot, None)], params, [len(types)]))
                    types.append((types[slot][0], assembly.dtype))
            reads, writes = ([slot_of[buffer] for buffer in own] for own in (run.reads, run.writes))
            forward = running(assembly, run, [types[slot] for slot in writes])
            call = Instruction(Op("loop", forward), [Ref(slot, None) for slot in (arena, *reads)], {}, writes)
        instructions.append(call)
    return Program(
        program.inputs, types, program.constants, {}, instructions, program.outputs
    ), assembly.arena


def running(assembly: Assembly, run: Run, results: Sequence[Kind]) -> Callable[..., tuple[Value, ...]]:
    loop, table, start, dtypes = kernels.replay.run, assembly.table, run.start, repeat(assembly.dtype)
    shapes, inputs = [shape for shape, _ in results], 1 + len(run.reads)
    others = [(i, dtype) for i, (shape, dtype) in enumerate(results) if dtype != assembly.dtype or not shape]
    as_entries, empty = np.ascontiguousarray, np.empty

    def forward(arena: Value, *operands: Value) -> tuple[Value, ...]:
        arrays = (arena, *map(as_entries, operands, dtypes), *map(empty, shapes, dtypes))
        if ending := loop(table, arena, id(arrays), start):
            raise GuardFailed if ending == op.GUARD_FAILED else Unusual
        if not others:
            return arrays[inputs:]
        found: list[Any] = [*arrays[inputs:]]
        for i, dtype in others:
            found[i] = found[i].astype(dtype, copy=False)[()]
        return tuple(found)

    return forward
