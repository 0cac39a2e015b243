"""What happened in one forward and backward pass, in a form that outlives the graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .. import passes
from ..arrays import Array
from ..arrays.indexing import ARRAY, dense, joined
from ..arrays.writes import is_hollow
from ..core import Node, Op
from ..passes import backpropagate
from ..passes.residuals import values_of
from ..passes.watch import fitted, snapshot
from .graph import copied, fill_stages
from .names import Key, Names, key_of
from .origins import Origin, gradient_origin, not_finite, recorded_maker, result_origin
from .words import Named, brief, call, few, is_numeric, printable, with_shape

PREFIXES = {"op": "v", "input": "x", "parameter": "p", "constant": "c"}


@dataclass(eq=False, repr=False, slots=True)
class Value:
    """One box of the picture."""

    index: int
    kind: str  # a key of PREFIXES
    name: str
    value: Array
    op: Op | None = None
    operands: list[Value] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    grad: Array = None
    received: list[Contribution] = field(default_factory=list)
    hooked: bool = False
    literal: bool = False  # a number or an option written into a call, which is its own name

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self.value, "shape", ())

    @property
    def origin(self) -> str:
        """`multiply(a, b)`, or the kind of a value that no op made."""
        if self.op is None:
            return self.kind
        operands, params = self.arguments
        while operands and operands[-1].value is None:
            operands.pop()
        return call(self.op.name, few(operands, lambda operand: operand.name, 6), params)

    @property
    def arguments(self) -> tuple[list[Value], dict[str, Any]]:
        """The operands and the params, with the arrays of an index back in their places."""
        operands, params = list(self.operands), dict(self.params)
        for key, item in params.items():
            if count := sum(part is ARRAY for part in (item if type(item) is tuple else [item])):
                params[key] = joined(item, [Named(operand.name) for operand in operands[-count:]])
                del operands[-count:]
        return operands, params


class Step:
    """One op's turn in the backward pass."""

    __slots__ = ("_result", "_seen", "_sent")

    def __init__(self, seen: passes.Step, result: Value) -> None:
        self._seen, self._result = seen, result
        self._sent: list[Contribution] = []
        for position, (parent, target) in enumerate(zip(seen.node.parents, result.operands)):
            if parent is not None:
                self._sent.append(Contribution(self, position, target, len(target.received)))
                target.received.append(self._sent[-1])

    @property
    def op(self) -> str:
        """The op's name, which is NumPy's where it has one."""
        assert self._result.op is not None
        return self._result.op.name

    @property
    def name(self) -> str:
        """What the table and the picture call the op's result."""
        return self._result.name

    @property
    def inputs(self) -> list[str]:
        """The name of each operand."""
        return [operand.name for operand in self._result.operands]

    @property
    def value(self) -> Any:
        """The op's result, or None for a large tensor that was filled piece by piece."""
        return None if is_hollow(self._result.value) else np.array(self._result.value)[()]

    @property
    def grad(self) -> Any:
        """The gradient that came in: that of the op's result."""
        return np.array(self._seen.grad)[()]

    @property
    def contributions(self) -> list[Any]:
        """What each operand received, in its own shape; None for one that needs no gradient."""
        amounts = {sent.position: np.array(sent.amount)[()] for sent in self._sent}
        return [amounts.get(position) for position in range(len(self._result.operands))]

    def __repr__(self) -> str:
        return f"<Step {self.name} = {self._result.origin}, gradient {with_shape(self._seen.grad)}>"


class Contribution(NamedTuple):
    """What one step sent to one operand. `turn` counts those that reached `target` before it."""

    step: Step
    position: int
    target: Value
    turn: int

    @property
    def source(self) -> Value:
        return self.step._result

    @property
    def returned(self) -> Array:
        """What the rule gave, before any broadcast was summed."""
        return dense(snapshot(self.step._seen.pulled[self.position]))

    @property
    def amount(self) -> Array:
        with np.errstate(all="ignore"):  # as in the pass
            return fitted(self.returned, self.target.value)

    @property
    def is_last(self) -> bool:
        return self.turn + 1 == len(self.target.received)


class Anomaly(NamedTuple):
    """Where a NaN or an infinity arose that reached the result or a gradient."""

    box: Value
    origin: Origin
    reached: str
    as_nan: bool  # an infinity often turns into one on its way

    @property
    def title(self) -> str:
        return f"Where the {'NaN' if self.as_nan else 'infinity'} arose"

    @property
    def sentence(self) -> str:
        where = f" ({self.origin.where})" if self.origin.where else ""
        event = self.origin.event(self.box.operands[self.origin.position].name)
        turned = " as nan" if self.as_nan and "nan" not in self.origin.what else ""
        return f"At {self.box.name}, {event}{where}, and it reached {self.reached}{turned}."


class Story:
    """The values that `root` came from, in the order they were made, and the steps of a backward pass."""

    def __init__(self, root: Node, value: Array, seed: Array, variables: Mapping[str, Any]) -> None:
        copies = copied(root)
        self.values: list[Value] = []
        self.seed = seed
        self._originals = {copy: node for node, copy in copies.items()}
        constants = {id(arg) for node in copies.values() for arg in node.args}
        self._names = names = Names(copies.keys() | constants, variables)
        self._boxes: dict[Key, Value] = {}
        root = copies[root]
        for node in copies.values():
            if node.op is not None:
                out, args = values_of(node)
                operands = list(map(self._box, node.parents, args))
                box = self._box(node, out)
                box.op, box.operands, box.params = node.op, operands, dict(node.params)
        self.result = self._box(root, value)
        self.result.name = self.result.name or names.unique("result")
        for box in self.values:  # last, so that an invented name never takes a user's
            box.name = box.name or names.invented(PREFIXES[box.kind])
        self.g = names.free("g", "grad", "g_in")  # what rules call the gradient that came in
        self.taken = set(names.taken)

        sweep = backpropagate(root, seed, observe=True)
        self.steps = [Step(seen, self._boxes[seen.node]) for seen in sweep.steps]
        for node, grad in [*((seen.node, seen.grad) for seen in sweep.steps), *sweep.found.items()]:
            self._boxes[node].grad = grad
        self.anomaly = self._anomaly(root, sweep.steps, sweep.found) if self.steps else None
        del self._names, self._boxes, self._originals

    @np.errstate(all="ignore")
    def _anomaly(self, root: Node, steps: list[passes.Step], found: dict[Node, Array]) -> Anomaly | None:
        result = self.result
        ends = {node: not_finite(grad) for node, grad in found.items() if node.op is None}
        ends = {node: entries for node, entries in ends.items() if entries.any()}
        if not (ends or not_finite(result.value).any()) or not fill_stages(self._originals):
            return None
        if origin := result_origin(root, result.value, self.seed != 0, recorded_maker):
            return Anomaly(self._boxes[origin.node], origin, result.name, np.isnan(result.value).any())
        if origin := gradient_origin(steps, ends, recorded_maker):
            as_nan = any(np.isnan(found[node]).any() for node in ends)
            return Anomaly(self._boxes[origin.node], origin, "a gradient", as_nan)
        return None

    def _box(self, node: Node | None, value: Array) -> Value:
        key = key_of(node, value)
        if key in self._boxes:
            return self._boxes[key]
        original = node and self._originals[node]
        name = self._names.given(original, value)
        box = Value(len(self.values), "constant", self._names.unique(name) if name else "", value)
        if (
            node is None
            and not name
            and not (is_numeric(value) and (np.ndim(value) or len(brief(value)) > 16))
        ):
            box.name, box.literal = printable(brief(value)), True
            if value is not None:  # None stands for an absent operand, such as a bias
                self.values.append(box)
            return box
        if key_of(original, value) in self._names.parameters:
            box.kind = "parameter"
        elif node is not None:
            box.kind = "input" if node.op is None else "op"
        box.hooked = node is not None and bool(node.hooks)
        self.values.append(box)
        self._boxes[key] = box
        return box

    @property
    def leaves(self) -> list[Value]:
        """The values whose `.grad` a real backward() would fill."""
        return [box for box in self.values if box.op is None and box.grad is not None]
