"""Deciding which ops of a program the replay loop does, and carrying values into it and out of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ...kernels import opcodes as op
from ...ops.elementwise import add
from ...ops.plain import Plain
from ..program import Instruction, Program, Ref, guard
from .arithmetic import CODES, ON_TRUTHS, total
from .builder import FEW, SHIFT, SMALL, Builder, Place, Unsupported, shape_of, size_of
from .layouts import Sizes, View, remembered
from .moves import INDEXED, Fixed
from .outer_sums import OuterSums
from .reductions import expect_below
from .rules import RULES, key_of

DOUBLE, SINGLE, WHOLE, TRUTH = map(np.dtype, ("f8", "f4", "i8", "?"))
HELD = {DOUBLE, SINGLE, TRUTH, *map(np.dtype, "bhilBHIL")}
# Entries, by the dtypes of the arena and the value. Beyond them NumPy and the thread pool are as quick.
LARGEST = {
    (DOUBLE, DOUBLE): 1 << 20,
    (SINGLE, SINGLE): 1 << 16,
    (DOUBLE, SINGLE): 1 << 12,
    (SINGLE, DOUBLE): 0,
}
LARGEST_OTHER = 1 << 16
AWKWARD = 1 << 12  # entries, from which it matters how an array from elsewhere lies in memory
Kind = tuple[Sizes, np.dtype[Any]]


def arena_dtype(program: Program) -> np.dtype[Any]:
    """float32 if float64 is rare. Such ops are then called from the program."""
    dtypes = [program.types[slot][1] for instruction in program.instructions for slot in instruction.results]
    return SINGLE if dtypes.count(SINGLE) > 16 * dtypes.count(DOUBLE) else DOUBLE


@remembered
def fits(arena: np.dtype[Any], kind: Kind) -> bool:
    return kind[1] in HELD and 0 < math.prod(kind[0]) <= LARGEST.get((arena, kind[1]), LARGEST_OTHER)


@remembered
def working_dtype(*operands: Any) -> np.dtype[Any]:
    """Of dtypes, and of the types of Python's numbers."""
    return np.result_type(*[x() if isinstance(x, type) else x for x in operands])


class Placement:
    """`calls` has the program's ops that run outside the loop, and None for each run of it."""

    def __init__(self, program: Program, awkward: Collection[int]) -> None:
        self.program, self.types = program, program.types
        self.b = Builder(arena_dtype(program))
        self.places: dict[int, Place] = {}  # of the slots that the loop has
        self.arrays = {*range(program.inputs), *program.constants}  # the slots that Python has
        self.awkward = set(awkward)  # large arrays that may not be in C order, which NumPy takes as they are
        self.views: dict[int, Instruction] = {}  # large ones, which Python makes again rather than copies
        self.calls: list[Instruction | None] = []
        self.results: list[int] = []  # the buffers that Python gets
        self.wanted: set[int] = set()  # the slots that ops with a rule read
        self.exported = self.seen = 0  # results and rows, when Python last had its turn
        self.outer_sums = OuterSums(self.b, program)
        self.go_through(program)

    def go_through(self, program: Program) -> None:
        b, places, outputs = self.b, self.places, {ref.slot for ref in program.outputs}
        number: Kind = ((), b.dtype)
        codes = {
            own: CODES.get(key_of(own)) for own in {instruction.op for instruction in program.instructions}
        }
        if any(math.prod(shape) > AWKWARD for shape, _ in set(self.types)):
            lowerable = [each.operands for each in program.instructions if key_of(each.op) in RULES]
            self.wanted.update(*map(program.slots_read, lowerable))
        for instruction in program.instructions:
            own, operands, params, results = instruction
            if (code := codes[own]) and self.types[results[0]] == number and not params:
                # A long chain of numbers is most of many programs, and has to be quick to lower.
                found = [
                    places.get(x.slot) if type(x) is Ref else b.number(x) if type(x) is float else None
                    for x in operands
                ]
                if None not in found and results[0] not in outputs:
                    places[results[0]] = b.scalar(code, *found)  # type: ignore[arg-type]
                    continue
            try:
                self.guard(*operands) if own is guard else self.lower(instruction)
            except Unsupported:
                self.call(instruction)
            else:
                if results and results[0] in outputs:
                    self.export(results[0], True)
        for ref in program.outputs:
            self.export(ref.slot, True)
        self.stop()

    # Into the loop

    def load(self, slot: int) -> Place:
        if (found := self.places.get(slot)) is not None:
            return found
        b, (shape, dtype) = self.b, self.types[slot]
        if not fits(b.dtype, (shape, dtype)) or slot in self.awkward:
            raise Unsupported
        may_round = dtype.kind in "iu" and 256**dtype.itemsize > b.exact
        if (value := self.program.constants.get(slot)) is not None:
            if may_round and not -b.exact < value.min() <= value.max() < b.exact:
                raise Unsupported
            found = b.constant(value)
        else:
            found = b.empty(shape)
            b.outside[found.at >> SHIFT] = slot
            found = b.plain(b.copy(found)) if size_of(found) <= SMALL else found
            if may_round:
                expect_below(b, found, b.exact)
        self.places[slot] = found
        return found

    def lower(self, instruction: Instruction) -> None:
        own, operands, params, results = instruction
        if len(results) != 1 or not fits(self.b.dtype, kind := self.types[results[0]]):
            raise Unsupported
        b, key, dtype = self.b, key_of(own), kind[1]
        rule: Callable[..., Place]
        if dtype == TRUTH and key in ON_TRUTHS:
            rule, exact, whole = ON_TRUTHS[key], True, False
        elif key in RULES:
            rule, exact, whole = RULES[key]
        else:
            raise Unsupported
        if results[0] not in self.wanted and self.is_alone(operands):
            raise Unsupported
        if dtype.kind != "f" and not (exact or (whole and dtype == WHOLE)):
            raise Unsupported
        if (
            isinstance(own, Plain)
            and params
            and (own.elementwise or not params.keys() <= {"axis", "keepdims"})
        ):
            raise Unsupported
        values, indices = operands[: INDEXED.get(key)], operands[INDEXED.get(key, len(operands)) :]
        given: list[Any] = [
            self.types[x.slot][1] if type(x) is Ref else type(x) for x in values if x is not None
        ]
        working = dtype if dtype.kind == "f" or own.selects else working_dtype(*given)
        if working == DOUBLE != b.dtype or (
            (indices or key in INDEXED) and not np.can_cast(working_dtype(*given), dtype, "same_kind")
        ):
            raise Unsupported
        places: list[Any] = [self.operand(x, working) for x in values] + [*map(self.index, indices)]
        out = rule(b, *places, **params)
        if own is add and b.outers and len(kind[0]) == 2 and dtype == b.dtype:
            out = self.outer_sums.total(instruction, places, out)
        if dtype == SINGLE != b.dtype and not (exact and {*given} <= {SINGLE, TRUTH, float, int}):
            out = b.each(op.TO_SINGLE, out)
        elif dtype.kind == "i" and not exact:
            expect_below(b, out, b.exact)
            out = b.each(op.ADD, out, b.zero)  # an integer has no -0
        if shape_of(out) != kind[0]:  # the loop checks no bounds, so no rule is taken on trust
            raise Unsupported
        self.places[results[0]] = out
        if isinstance(out, View) and len(places) == 1 and isinstance(source := places[0], View):
            is_large = size_of(out) > SMALL and (
                out.at >> SHIFT in b.outside or 2 * size_of(out) > size_of(source)
            )
            if is_large and out.at >> SHIFT == source.at >> SHIFT:
                self.views[results[0]] = instruction

    def is_alone(self, operands: Sequence[object]) -> bool:
        """Whether these are large arrays that Python has. For a single op on those, NumPy is as quick."""
        slots = [x.slot for x in operands if isinstance(x, Ref)]
        return all(slot in self.arrays or slot in self.views for slot in slots) and any(
            math.prod(self.types[slot][0]) > AWKWARD and not self.b.is_inside(self.load(slot))
            for slot in slots
        )

    def operand(self, x: Ref | float | None, working: np.dtype[Any]) -> Place | None:
        if isinstance(x, Ref):
            value = self.program.constants.get(x.slot)
            if value is None or value.shape or working != SINGLE:
                return self.load(x.slot)
            x = float(value)  # which is to be rounded, whatever its dtype
        if x is None:
            return None
        if working.kind != "f" and abs(x) >= self.b.exact:
            raise Unsupported
        with np.errstate(over="ignore"):
            return self.b.number(float(np.float32(x) if working == SINGLE else x))

    def index(self, x: Any) -> Place | Fixed:
        if x.slot in self.program.constants:
            return Fixed(self.program.constants[x.slot])
        if self.types[x.slot][1] == TRUTH:
            raise Unsupported
        return self.load(x.slot)

    def guard(self, *operands: Any) -> None:
        b, (shape, dtype) = self.b, self.types[operands[0].slot]
        if operands[0].slot not in self.places or (dtype.kind == "f" and math.prod(shape) > FEW):
            raise Unsupported
        x, expected = (self.load(ref.slot) for ref in operands)
        if size_of(x) > FEW:
            x, expected, shape = total(b, b.each(op.NOT_EQUAL, x, expected)), b.zero, ()
        for pair in zip(b.listed(x, shape), b.listed(expected, shape)):
            b.control(op.GUARD, *pair)

    # Out of it

    def export(self, slot: int, is_output: bool = False) -> None:
        if slot in self.arrays:
            return
        if slot in self.views and not (is_output and self.b.is_inside(self.places[slot])):
            self.call(self.views[slot])
            return
        out = self.b.empty(self.types[slot][0])
        self.b.outside[out.at >> SHIFT] = slot
        self.b.write(op.COPY, out, self.places[slot])
        self.results.append(out.at >> SHIFT)
        self.arrays.add(slot)

    def call(self, instruction: Instruction) -> None:
        for x in instruction.operands:
            if isinstance(x, Ref):
                self.export(x.slot)
        self.stop()
        self.calls.append(instruction)
        self.arrays.update(instruction.results)
        for slot in instruction.results:
            if len(shape := self.types[slot][0]) > 2 and math.prod(shape) > AWKWARD:
                self.awkward.add(slot)

    def stop(self) -> None:
        """End a run of the loop, if Python needs anything of it or it has checks to make."""
        rows = self.b.rows
        if len(self.results) > self.exported or any(
            row[0] in (op.GUARD, op.EXPECT) for row in rows[self.seen :]
        ):
            self.b.control(op.STOP)
            self.calls.append(None)
        self.exported, self.seen = len(self.results), len(rows)
