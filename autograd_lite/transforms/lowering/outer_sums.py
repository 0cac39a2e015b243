"""A weight that a loop uses gets an outer product from each step. Their sum is one matrix product."""

from collections import Counter
from functools import cached_property

from ...kernels import opcodes as op
from ...ops.elementwise import add
from ..program import Instruction, Program, Ref
from .algebra import MOST_WORK, matmul, swapped
from .builder import Builder, Place, shape_of, size_of
from .layouts import View
from .moves import stack

FEWEST, MOST = 4, 256  # terms in one product


class OuterSums:
    def __init__(self, b: Builder, program: Program) -> None:
        self.b, self.program = b, program
        self.open: dict[int, tuple[list[tuple[View, View]], list[Place]]] = {}  # factors, and other terms

    @cached_property
    def running(self) -> set[int]:
        """The slots that one addition reads, and nothing else."""
        instructions = self.program.instructions
        reads = Counter(x.slot for each in instructions for x in each.operands if type(x) is Ref)
        reads.update(x.slot for x in self.program.outputs)
        added = (x.slot for each in instructions if each.op is add for x in each.operands if type(x) is Ref)
        return {slot for slot in added if reads[slot] == 1}

    def factors(self, x: Place) -> tuple[View, View] | None:
        if not isinstance(x, View):
            return None
        found = self.b.outers.get(swapped(x))
        return self.b.outers.get(x) if found is None else (found[1], found[0])

    def total(self, instruction: Instruction, terms: list[Place], out: Place) -> Place:
        """What stands for `out`, the sum of two matrices. The sums on the way to it are then dead code."""
        if any(shape_of(term) != shape_of(out) for term in terms):
            return out
        pairs, others = list[tuple[View, View]](), list[Place]()
        for x, term in zip(instruction.operands, terms):
            if isinstance(x, Ref) and x.slot in self.open:
                earlier = self.open.pop(x.slot)
                pairs, others = pairs + earlier[0], others + earlier[1]
            elif pair := self.factors(term):
                pairs.append(pair)
            else:
                others.append(term)
        size, slot = size_of(out) + 2 * sum(shape_of(out)), instruction.results[0]
        if pairs and slot in self.running and len(pairs) + len(others) < min(MOST, MOST_WORK // size // 2):
            self.open[slot] = pairs, others
        elif len(pairs) >= FEWEST:
            columns, rows = (stack(self.b, *vectors, axis=0) for vectors in zip(*pairs))
            out = matmul(self.b, swapped(self.b.view(columns)), rows)
            for term in others:
                out = self.b.each(op.ADD, out, term)
        return out
