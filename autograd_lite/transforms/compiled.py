"""Turning a program into a function on plain arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core import Value
from .program import Program, Ref


def compiled(program: Program) -> Callable[[Sequence[Value]], list[Value]]:
    """A function from the inputs to the outputs, each a new array in C order. It may raise GuardFailed."""
    steps = list(zip(program.instructions, program.last_uses()))

    @np.errstate(all="ignore")
    def run(inputs: Sequence[Value]) -> list[Value]:
        slots: dict[int, Any] = dict(enumerate(inputs)) | program.constants
        for (op, operands, params, results), done in steps:
            out = op.forward(*[slots[x.slot] if type(x) is Ref else x for x in operands], **params)
            slots.update(zip(results, out if type(out) is tuple else [out]))
            for slot in done:
                del slots[slot]
        return [np.array(slots[ref.slot], order="C")[()] for ref in program.outputs]

    return run
