"""The interpreter that writes down a program, for `jit` and `vmap`.

The function runs as usual, on real values. The tracer knows the arrays that came from the inputs by their
identity, and notes each op on them. When Python code looks at one, that becomes a guard.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays import node_of, within
from ..arrays.access import install
from ..arrays.indexing import IN_PLACE, getitem
from ..core import RECORDER, Node, Op, Tensor, Value, interpreter, wrap
from ..core.backward import first
from ..core.graph import NUMBERS, Params, as_operands, holds_tensor
from ..ops.piecewise import cast
from ..ops.plain import Plain
from ..passes import Client
from ..randomness import generator
from .program import Instruction, Program, Ref, guard

SMALL = 4096  # bytes; the tracer keeps smaller arrays alive, and so their identities their own
read = RECORDER.read
PURE = {in_place: op for op, in_place in IN_PLACE.items()}


class Tracer(Client):
    traces = True

    def __init__(self, examples: int = 0) -> None:
        super().__init__()
        self.examples = examples
        self.types: list[tuple[tuple[int, ...], np.dtype[Any]]] = []
        self.slots: dict[int, int] = {}  # by the id of the value, for those that vary
        self.links: dict[Node, int] = {}
        self.held: list[object] = []
        self.constant_slots: dict[int, int] = {}
        self.constants: dict[int, Value] = {}
        self.nodes: dict[int, Node] = {}
        self.instructions: list[Instruction] = []
        self.inputs = 0
        self.arrays: set[int] = set()  # slots that would hold plain arrays, were the function not traced
        self.strangers: list[tuple[weakref.ref[Tensor], Value]] = []  # tensors that were taken as constants
        self.written: list[weakref.ref[Tensor]] = []
        self.filled: set[int] = set()  # slots that a write made, and the next may overwrite
        self.pure = True  # the program does all that the function did

    def add_input(self, t: Tensor, is_array: bool = False) -> int:
        """Inputs come before anything else."""
        self.inputs += 1
        slot = self.follow(read(t), node_of(t))
        if is_array:
            self.arrays.add(slot)
        return slot

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        self.stream = generator().bit_generator.state
        result = within(interpreter, self, function, *args)
        self.check_stream()
        if any(
            node.op is not None and (node.hooks or node.keeps_grad)
            for node in list(self.links)[self.inputs :]
        ):
            self.pure = False
        return result

    def program(self, outputs: Sequence[Tensor]) -> Program:
        return self.whole_program(outputs).pruned()

    def whole_program(self, outputs: Sequence[Tensor]) -> Program:
        refs = [self.ref(t) for t in outputs]
        return Program(self.inputs, self.types, self.constants, self.nodes, self.instructions, refs)

    def follow(self, value: Value, node: Node | None) -> int:
        slot, key, slots = len(self.types), id(value), self.slots
        self.types.append((value.shape, value.dtype))
        slots[key] = slot
        if node is not None:
            self.links[node] = slot
        self.held.append(
            value if value.nbytes < SMALL else weakref.ref(value, lambda _: slots.pop(key, None))
        )
        return slot

    def constant(self, value: Value) -> int:
        self.constants[slot := len(self.types)] = value
        self.types.append((value.shape, value.dtype))
        return slot

    def varies(self, x: object) -> bool:
        return isinstance(x, Tensor) and (id(read(x)) in self.slots or node_of(x) in self.links)

    def ref(self, t: Tensor) -> Ref:
        value, node = read(t), node_of(t)
        slot = self.slots.get(id(value))
        if slot is None and (slot := self.constant_slots.get(id(value))) is None:
            slot = self.constant_slots[id(value)] = self.constant(value)
        if node is None or node in self.links:
            return Ref(slot, None if node is None else self.links[node])
        self.nodes[link := self.constant(value)] = node
        return Ref(slot, link)

    def apply(self, op: Op, operands: Sequence[Any], params: Params) -> Any:
        if not operands:  # it draws from the random stream
            self.check_stream()
            result = self.outer.apply(op, operands, params)
            self.stream = generator().bit_generator.state
            return self.note(op, [], params, result if isinstance(result, Tensor) else wrap(result))
        for x in operands:
            if not isinstance(x, Tensor) and type(x) not in NUMBERS:
                if not holds_tensor(operands):
                    return self.outer.apply(op, operands, params)
                return self.apply(op, as_operands(operands), params)
        if op in PURE and not self.may_overwrite(operands[0]):
            op = PURE[op]
        slots, links, varying = self.slots, self.links, False
        refs, real = [*operands], []
        for position, x in enumerate(operands):
            if isinstance(x, Tensor):
                slot, node = slots.get(id(value := read(x))), node_of(x)
                if slot is not None and node is None:  # the usual case in a backward pass
                    refs[position], varying = Ref(slot, None), True
                elif slot is not None or node in links:
                    varying = True
                elif not self.examples:
                    self.strangers.append((weakref.ref(x), value))
        if not varying:
            return self.outer.apply(op, operands, params)
        for position, x in enumerate(operands):
            if isinstance(x, Tensor):
                if (ref := refs[position]) is x:
                    ref = refs[position] = self.ref(x)
                if self.is_tensor(ref):
                    real.append(x)
        mixed = real and op.elementwise and self.arrays
        if mixed and (weak := self.weakened(operands, refs, real)) is not None:
            return self.apply(op, weak, params)
        try:
            result = self.outer.apply(op, operands, params)
        except (ValueError, ArithmeticError, LookupError):  # if it is caught, other values may go another way
            self.pure = False
            raise
        if op.definition is not None and (node := node_of(first(result))) and not node.released:
            # A second derivative reads the operands. Were they computed again, they would seem constants.
            node.args = [read(x) if isinstance(x, Tensor) else x for x in operands]
        if op in PURE:  # the array is the same, but it now holds another slot
            slots.pop(id(read(result)), None)
            op = PURE[op]
        elif op is getitem and refs[0].slot in self.filled and 2 * result.size <= operands[0].size:
            self.make_distinct(result, copy=True)  # a view would keep the next write from being in place
        if op in IN_PLACE:
            self.filled.add(len(self.types))
        return self.note(op, refs, params, result, not real)

    def may_overwrite(self, t: Tensor) -> bool:
        """A loop of writes must not copy its array at each step. But constants are kept as they are."""
        unwatched = self.outer is RECORDER or isinstance(self.outer, Tracer)
        return unwatched and self.slots.get(id(read(t))) in self.filled

    def gives_tensor(self, t: Tensor) -> bool:
        """Whether this result would be a tensor, and not an array, were the function not traced."""
        return node_of(t) is not None or (self.varies(t) and self.is_tensor(self.ref(t)))

    def is_tensor(self, x: object) -> bool:
        """Whether this operand is surely a tensor when the function is not traced."""
        return type(x) is Ref and (
            x.link is not None or not (x.slot in self.arrays or x.slot in self.constants)
        )

    def weakened(self, operands: Sequence[Any], refs: Sequence[Any], real: Sequence[Any]) -> Any:
        """A NumPy scalar never widens a floating tensor, so the tensor that stands for one must not."""
        scalars = [
            type(r) is Ref and r.slot in self.arrays and r.link is None and not x.shape
            for x, r in zip(operands, refs)
        ]
        if not any(scalars) or (dtype := np.result_type(*[x.dtype for x in real])).kind not in "fc":
            return None
        if any(s and x.dtype.kind == "c" for x, s in zip(operands, scalars)):
            dtype = np.result_type(dtype, 1j)
        wider = [s and np.promote_types(x.dtype, dtype) != dtype for x, s in zip(operands, scalars)]
        return (
            [cast(x, dtype=dtype) if wide else x for x, wide in zip(operands, wider)] if any(wider) else None
        )

    def note(self, op: Op, refs: Sequence[Any], params: Params, result: Any, is_array: bool = True) -> Any:
        results = []
        for t in result if type(result) is tuple else [result]:
            value, node = read(t), node_of(t)
            if id(value) in self.slots or id(value) in self.constant_slots or type(value) is np.bool:
                self.make_distinct(t)
                value = read(t)
            results.append(self.follow(value, node))
            if isinstance(op, Plain) or (is_array and node is None):
                self.arrays.add(results[-1])
        self.instructions.append(Instruction(op, refs, params, results))
        return result

    def make_distinct(self, t: Tensor, copy: bool = False) -> None:
        """Each slot needs a value of its own, but an op may hand back its operand, and True is shared."""
        old, node = read(t), node_of(t)
        new = np.asarray(old).view() if type(old) in (np.ndarray, np.bool) and not copy else old.copy()
        install(t, new, node)
        if node is not None and node.out is old:
            node.out = new
        super().renamed(old, new)

    def renamed(self, old: Value, new: Value) -> None:
        if (slot := self.slots.get(id(old))) is not None:
            self.slots[id(new)] = slot
            self.held.append(new)
        super().renamed(old, new)

    def read(self, tensor: Tensor) -> Value:
        value = self.outer.read(tensor)
        if (slot := self.slots.get(id(value))) is None:
            self.strangers.append((weakref.ref(tensor), value))
        else:
            self.instructions.append(
                Instruction(guard, [Ref(slot, None), Ref(self.constant(value), None)], {}, [])
            )
        return value

    def wrote(self, tensor: Tensor | None) -> None:
        if tensor is None:
            self.pure = False
        else:
            self.written.append(weakref.ref(tensor))
        super().wrote(tensor)

    def check_stream(self) -> None:
        """Noise that was drawn by anything but an op would become a constant."""
        self.pure &= generator().bit_generator.state == self.stream

    def attempt(self, function: Callable[[], Any]) -> Any:
        start = len(self.instructions)
        result = super().attempt(function)
        looked = [self.types[i.operands[0].slot] for i in self.instructions[start:] if i.op is guard]  # type: ignore[union-attr]
        if result is None or any(kind != ((), np.dtype(bool)) for kind in looked):
            del self.instructions[start:]
            return None
        return result
