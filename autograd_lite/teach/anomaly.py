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
from .names import Names, key_of
from .origins import Origin, backward_origin, forward_origin, not_finite
from .words import call, few, is_numeric, number, printable, with_shape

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
        if id(value) in self.makers:
            return self.makers[id(value)]
        computed = parent is not None and parent.op is not None and not parent.released
        # Unless a write through .data put it there.
        return (
            parent
            if computed and parent and np.array_equal(first(parent.out), value, equal_nan=True)
            else None
        )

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
        entries = not_finite(value) & used
        if entries.any():
            origin = forward_origin(self.makers.get(id(value), node), value, entries, self.maker)
            if value.size == 1 or not origin.may_be_a_mask:  # an array may be masked, but a loss may not
                raise FloatingPointError(self.report(origin, "the result"))

    def bad_gradient(self, steps: list[Step], ends: dict[Node, Array], found: dict[Node, Array]) -> str:
        origin = backward_origin(steps, ends)
        if origin is None:
            end = next(iter(ends))
            name = Names([end], {}).given(end, None)
            return (
                f"the gradient of {name or 'an input'} is {with_shape(value_of(found[end]))}, but no op "
                "made it so: look at the gradient passed to backward(), at any hooks, and for a sum that "
                f"overflows\n  at {user_line()}"
            )
        return self.report(self.earlier(origin) or origin, "a gradient")

    def earlier(self, origin: Origin) -> Origin | None:
        """The forward op behind a rule's failure: tanh(w * exp(1000)) is finite, but its gradient is NaN."""
        node = origin.node
        assert node.op is not None
        entries = not_finite(first(node.out)) & (origin.entries if node.op.elementwise else np.True_)
        suspects = [(node, first(node.out), entries)]
        if not entries.any():
            suspects = [
                (source, arg, not_finite(arg))
                for parent, arg in zip(node.parents, node.args)
                if not_finite(arg).any() and (source := self.maker(parent, arg))
            ]
        causes = (forward_origin(*suspect, self.maker) for suspect in suspects)
        return next((cause for cause in causes if not cause.may_be_a_mask), None)

    def line(self, node: Node) -> str:
        return self.lines.get(node.order, "a line that ran before detect_anomaly() began")

    def report(self, origin: Origin, reached: str) -> str:
        node, value, entries = origin.node, np.asarray(origin.value), origin.entries
        assert node.op is not None
        index = tuple(map(int, np.argwhere(entries)[0]))
        what, op = number(value[index]), printable(node.op.name)
        names = Names(set(map(key_of, node.parents, node.args)), {})
        labels = [names.given(*pair) or f"input {i}" for i, pair in enumerate(zip(node.parents, node.args))]
        label = labels[origin.position]
        lines = [
            {
                "forward": f"{op} made {what} in the forward pass",
                "backward": f"{op} made {what} in the backward pass, as the gradient of {label}",
                "given": f"{op} was given {what} in {label}, made by no op in the block",
            }[origin.how]
            + f", and it reached {reached}",
            f"at {self.line(node)}",
        ]
        shown = [(label, arg) for label, arg in zip(labels, node.args) if arg is not None]
        if origin.step is not None:
            shown += [("result", first(node.out)), ("gradient in", origin.step.grad)]
        lines += few(shown, lambda pair: f"{pair[0]}: {with_shape(pair[1])}", MOST_OPERANDS)
        if node.params:
            lines.append(f"called as {call(node.op.name, ['...'], node.params)}")
        if value.size > 1:
            lines.append(f"first at index {index}, in {np.count_nonzero(entries)} of {value.size} entries")
            if node.op.elementwise and origin.how != "given" and value.shape == np.shape(entries):
                there = [
                    number(np.broadcast_to(arg, value.shape)[index]) for arg in node.args if is_numeric(arg)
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
