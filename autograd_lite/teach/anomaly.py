"""`detect_anomaly`: when to look for a NaN or an infinity, and what to say about it."""

from __future__ import annotations

import copy
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..arrays import Array
from ..callsite import user_line
from ..core import Node, recording, value_of
from ..core.backward import ancestors, first
from ..passes import Step, Watcher, watching
from ..passes.residuals import remember
from ..passes.watch import depth
from .graph import own_params
from .names import Names, key_of
from .origins import Origin, gradient_origin, not_finite, recorded_maker, result_origin
from .words import call, few, is_numeric, number, with_shape

MOST_OPERANDS = 10


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise FloatingPointError for a NaN or an infinity that reaches a result or a gradient.

    The error names the op that first made it, with its inputs and your line. A value may yet be discarded,
    as by `where`, so the error comes with the next backward pass, or else at the end of the block.
    """
    detector = Detector()
    try:
        with watching(detector):
            yield
        detector.check_results()
    finally:
        detector.makers.clear()


class Detector(Watcher):
    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[int, str] = {}  # by the node's order
        # For values that are not all finite, by id. These cover ops that join no graph, as under no_grad.
        self.makers: dict[int, Node] = {}
        self.unused: dict[int, Array] = {}  # those that no op has used since the last backward pass
        self.tracing = False  # which may run ops and passes again

    def ran(self, node: Node) -> None:
        if self.tracing or depth.get():
            return
        for arg in node.args if self.unused else ():
            self.unused.pop(id(arg), None)
        out = first(node.out)
        finite = not not_finite(out).any()
        if not finite or (recording.get() and any(node.parents)):
            self.lines[node.order] = sys.intern(user_line())
        if finite:
            return
        self.unused[id(out)] = out
        if id(out) not in self.makers and not any(arg is out for arg in node.args):
            self.makers[id(out)] = maker = copy.copy(node)  # backward() will clear the node itself
            if isinstance(out, np.ndarray):  # kept only while it is in use: a loop may make a mask each turn
                maker.out = None if maker.out is out else (None, *maker.out[1:])
                weakref.finalize(out, self.makers.pop, id(out), None)

    def maker(self, parent: Node | None, value: Array) -> Node | None:
        return self.makers.get(id(value)) or recorded_maker(parent, value)

    def swept(self, steps: list[Step], found: dict[Node, Array]) -> None:
        if self.tracing or depth.get():  # the outer pass may yet discard what an inner one found
            return
        ends = {
            node: entries for node, grad in found.items() if (entries := not_finite(value_of(grad))).any()
        }
        with self.looking():
            self.unused.clear()
            if steps:
                root = steps[0].node
                if ends or first(root.out) is None or not_finite(first(root.out)).any():
                    remember(ancestors(root))  # ops that ran before the block dropped some values
                self.check(root, first(root.out), steps[0].grad != 0)
            if ends:
                raise FloatingPointError(self.bad_gradient(steps, ends, found))

    def check_results(self) -> None:
        with self.looking():
            for value in list(self.unused.values()):
                if id(value) in self.makers:
                    self.check(self.makers[id(value)], value, np.True_)

    def check(self, node: Node, value: Array, used: Array) -> None:
        if origin := result_origin(self.makers.get(id(value), node), value, used, self.maker):
            raise FloatingPointError(self.report(origin, "the result"))

    def bad_gradient(self, steps: list[Step], ends: dict[Node, Array], found: dict[Node, Array]) -> str:
        origin = gradient_origin(steps, ends, self.maker)
        if origin is None:
            end = next(iter(ends))
            name = Names([end], {}).given(end, None)
            return (
                f"the gradient of {name or 'an input'} is {with_shape(value_of(found[end]))}, but no op "
                "made it so: look at the gradient passed to backward(), at any hooks, and for a sum that "
                f"overflows\n  at {user_line()}"
            )
        return self.report(origin, "a gradient")

    def line(self, node: Node) -> str:
        return self.lines.get(node.order, "a line that ran before detect_anomaly() began")

    def report(self, origin: Origin, reached: str) -> str:
        node, value, entries = origin.node, np.asarray(origin.value), origin.entries
        assert node.op is not None
        names = Names(set(map(key_of, node.parents, node.args)), {})
        labels = [names.given(*pair) or f"input {i}" for i, pair in enumerate(zip(node.parents, node.args))]
        outside = ", made by no op in the block" if origin.how == "given" else ""
        event = origin.event(labels[origin.position])
        lines = [f"{event}{outside}, and it reached {reached}", f"at {self.line(node)}"]
        shown = [(label, arg) for label, arg in zip(labels, node.args) if arg is not None]
        if origin.step is not None:
            shown += [("result", first(node.out)), ("gradient in", origin.step.grad)]
        lines += few(shown, lambda pair: f"{pair[0]}: {with_shape(pair[1])}", MOST_OPERANDS)
        if params := own_params(node):
            lines.append(f"called as {call(node.op.name, ['...'], params)}")
        if value.size > 1:
            lines.append(origin.where)
            if node.op.elementwise and origin.how != "given" and value.shape == np.shape(entries):
                there = [
                    number(np.broadcast_to(arg, value.shape)[origin.entry])
                    for arg in node.args
                    if is_numeric(arg)
                ]
                lines[-1] += f", from {call(node.op.name, there, {})}"
        return "\n  ".join(lines)

    @contextmanager
    def looking(self) -> Iterator[None]:
        self.tracing = True
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            self.tracing = False
