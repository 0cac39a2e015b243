"""A program: the ops that a function ran, as a flat list over numbered values."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, node_of
from ..arrays.access import rejoined
from ..core import Node, Op, Tensor, Value, as_tensor, wrap
from ..core.graph import Params


class Ref(NamedTuple):
    """The value in `slot`. Its gradient goes to the node of `link`: None if it was detached."""

    slot: int
    link: int | None


class Instruction(NamedTuple):
    op: Op
    operands: Sequence[Ref | float | None]
    params: Params
    results: Sequence[int]


class GuardFailed(Exception):
    """A value that Python looked at while tracing is different now, so the program does not apply."""


def same(a: Value, b: Value) -> bool:
    return a.shape == b.shape and a.tobytes() == b.tobytes()


def check(x: Value, expected: Value) -> None:
    if not same(x, expected):
        raise GuardFailed


guard = Op("guard", check)


@dataclass
class Program:
    """Slots hold the inputs first, then constants and results. Each is written once."""

    inputs: int
    types: list[tuple[tuple[int, ...], np.dtype[Any]]]  # of each slot
    constants: dict[int, Value]
    nodes: dict[int, Node]  # of the constants that came from a graph outside the function
    instructions: list[Instruction]
    outputs: list[Ref]

    def pruned(self) -> Program:
        """Without the instructions, and the links to the graph, that no output or guard needs."""
        needed = {ref.slot for ref in self.outputs}
        linked = {ref.link for ref in self.outputs}
        kept = []
        for op, operands, params, results in reversed(self.instructions):
            if results and results[0] in linked:
                linked.update([x.link for x in operands if type(x) is Ref])
            elif op is guard or not needed.isdisjoint(results):
                operands = [
                    Ref(x.slot, None) if type(x) is Ref and x.link is not None else x for x in operands
                ]
            else:
                continue
            needed.update([x.slot for x in operands if type(x) is Ref])
            kept.append(Instruction(op, operands, params, results))
        constants = {
            slot: value for slot, value in self.constants.items() if slot in needed or slot in linked
        }
        nodes = {slot: node for slot, node in self.nodes.items() if slot in linked}
        return Program(self.inputs, self.types, constants, nodes, kept[::-1], self.outputs)

    def with_inputs(self, slots: Sequence[int]) -> Program:
        """The same program, with these slots as its inputs: all those that it reads, and its draws."""
        if list(slots) == list(range(self.inputs)) and all(
            operands for _, operands, _, _ in self.instructions
        ):
            return self
        order = [*slots, *sorted(set(range(len(self.types))) - set(slots))]
        new = {slot: position for position, slot in enumerate(order)}

        def moved(x: Any) -> Any:
            return Ref(new[x.slot], None if x.link is None else new[x.link]) if type(x) is Ref else x

        return Program(
            len(slots),
            [self.types[slot] for slot in order],
            {new[slot]: value for slot, value in self.constants.items()},
            {new[slot]: node for slot, node in self.nodes.items()},
            [
                Instruction(op, [*map(moved, operands)], params, [new[slot] for slot in results])
                for op, operands, params, results in self.instructions
                if operands
            ],
            [*map(moved, self.outputs)],
        )

    def slots_read(self, operands: Sequence[object]) -> Iterator[int]:
        for x in operands:
            if type(x) is Ref:
                yield x.slot
                if x.link is not None:
                    yield x.link

    @cached_property
    def last_uses(self) -> list[list[int]]:
        """For each instruction, the slots that nothing after it reads."""
        seen, found = set(self.slots_read(self.outputs)), []
        for _, operands, _, results in reversed(self.instructions):
            found.append([*{*self.slots_read(operands), *results} - seen])
            seen.update(found[-1])
        return found[::-1]

    def replay(self, inputs: Sequence[Array], apply: Callable[[Instruction, list[Any]], Any]) -> list[Tensor]:
        """Run on tensors, with `apply(instruction, operands)` for each op, so that it can be recorded."""
        slots: dict[int, Tensor] = dict(enumerate(map(as_tensor, inputs)))
        for slot, value in self.constants.items():
            slots[slot] = wrap(value, self.nodes.get(slot))

        def fetch(x: Any) -> Any:
            if type(x) is not Ref:
                return x
            return rejoined(slots[x.slot], None if x.link is None else node_of(slots[x.link]))

        for instruction, done in zip(self.instructions, self.last_uses):
            operands = [
                slots[x.slot] if type(x) is Ref and x.link == x.slot else fetch(x)
                for x in instruction.operands
            ]
            out = apply(instruction, operands)
            if type(out) is tuple:
                slots.update(zip(instruction.results, out))
            else:
                slots[instruction.results[0]] = out
            for slot in done:
                del slots[slot]
        return [fetch(ref) for ref in self.outputs]

    @property
    def nbytes(self) -> int:
        """Of all the results together."""
        types = (self.types[slot] for instruction in self.instructions for slot in instruction.results)
        return sum(math.prod(shape) * dtype.itemsize for shape, dtype in types)

    def __str__(self) -> str:
        names = {slot: f"x{slot}" for slot in range(self.inputs)}
        for number, (slot, value) in enumerate(self.constants.items()):
            names[slot] = f"c{number}" if value.ndim else str(value)
        results = (slot for instruction in self.instructions for slot in instruction.results)
        names |= {slot: f"v{number}" for number, slot in enumerate(results)}

        def declared(slot: int) -> str:
            shape, dtype = self.types[slot]
            return f"{names[slot]}: {dtype}{list(shape) if shape else ''}"

        def listed(operands: Sequence[object]) -> list[str]:
            return [names[x.slot] if type(x) is Ref else repr(x) for x in operands]

        lines = [f"program({', '.join(map(declared, range(self.inputs)))}):"]
        lines += [f"{declared(slot)} = constant" for slot, value in self.constants.items() if value.ndim]
        for op, operands, params, slots in self.instructions:
            call = ", ".join([*listed(operands), *[f"{key}={item!r}" for key, item in params.items()]])
            lines.append(f"{', '.join(map(declared, slots))}{' = ' if slots else ''}{op.name}({call})")
        return "\n    ".join([*lines, f"return {', '.join(listed(self.outputs))}"])
