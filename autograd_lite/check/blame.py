"""Finding the faulty op in a graph, by checking each node alone on the values that it saw."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..callsite import user_line
from ..engine import Array, Node, Tensor, Watcher, watching, wrap
from ..engine.graph import between
from ..transforms.recompute import replayed
from .hints import hint_for
from .point import Point, scales
from .report import GradientError, Report
from .search import Fault, judge
from .subjects import Input, Recorded, widened

BYPASS = (
    "every op is right, so a dependency bypasses the graph: look for .data, .numpy(), .item(), .detach(), "
    "no_grad(), or a hook that changes a gradient"
)


class Blame(NamedTuple):
    op: str | None
    line: str | None
    hint: str | None


class Tape(Watcher):
    """One run of a subject: every op in order, with the user's line that called it."""

    def __init__(self, subject: Recorded, values: Sequence[Array]) -> None:
        self.lines: dict[Node, str] = {}
        with watching(self):
            self.xs, self.ys = subject.trace(values)

    def ran(self, node: Node) -> None:
        self.lines[node] = user_line()

    def route(self, positions: Sequence[int]) -> list[Node]:
        """The nodes between those inputs and the results, oldest first."""
        starts = [node for position in positions if (node := self.xs[position]._node) is not None]
        found = set().union(*(between(starts, y._node) for y in self.ys if y._node is not None))
        return [node for node in self.lines if node in found and not node.released]


def blame(subjects: Sequence[Recorded], fault: Fault, rng: np.random.Generator) -> Blame:
    """The cause of a fault in the last of `subjects`, each of which is the derivative of the one before."""
    position = fault.prober.position
    # A second derivative can be spoiled by a wrong op inside a rule, or by a rule that leaves the graph.
    for order, subject in enumerate(reversed(subjects), start=1):
        tape = Tape(subject, [item.value for item in subject.inputs])
        positions = [position] if position < len(subject.inputs) else range(len(subject.inputs))
        for node in tape.route(positions):
            if (found := examine(node, tape.lines[node], order, rng)) is not None:
                return found
    return leak(subjects[0], fault) or Blame(None, None, BYPASS)


def examine(node: Node, line: str, order: int, rng: np.random.Generator) -> Blame | None:
    assert node.op is not None
    subject = alone(node)
    for _ in range(order - 1):
        subject = subject.derivative(rng)
    try:
        fault = judge(Point(subject, rng), effort=0.2)[1]
    except GradientError:  # the op is not deterministic, which is not the fault at hand
        return None
    if fault is None:
        return None
    for inner in replayed_by(alone(node)) if node.op is replayed else ():
        if (found := examine(inner, line, order, rng)) is not None:
            return found
    hint = hint_for(fault)
    if order > 1:
        hint = "its rule has the right value but the wrong derivative: keep the rule's arguments as tensors"
    return Blame(node.op.name, line, hint)


def broken_rule(subject: Recorded) -> Report | None:
    """The report for a user's rule that gives no usable gradient, such as one of the wrong shape."""
    tape = Tape(subject, [item.value for item in subject.inputs])
    for position, item in enumerate(subject.inputs):
        for node in tape.route([position]):
            if node.op is None or node.op.built_in:
                continue
            try:
                node.op.pullback(
                    np.ones_like(node.out), node.out, None, node.parents, node.args, node.settings
                )
            except ValueError as error:
                failure, line = f"wrong gradient for {item.label}", tape.lines[node]
                return Report(
                    failure=failure, argument=item.argument, op=node.op.name, line=line, hint=str(error)
                )
    return None


def alone(node: Node) -> Recorded:
    """The node's op as a function of its recorded operands."""
    op, positions = node.op, [k for k, parent in enumerate(node.parents) if parent is not None]
    assert op is not None
    constants = [wrap(arg) if isinstance(arg, (np.ndarray, np.generic)) else arg for arg in node.args]

    def run(xs: list[Tensor]) -> Any:
        operands = dict(enumerate(constants)) | dict(zip(positions, xs))
        return op(*operands.values(), **node.settings)

    inputs = [Input(k, f"operand {k}", widened(node.args[k])) for k in positions]
    return Recorded(inputs, run, [*node.args, *node.settings.values()])


def replayed_by(subject: Recorded) -> Iterator[Node]:
    """The ops inside a checkpoint, which records them again during its backward pass."""
    tape = Tape(subject, values := [item.value for item in subject.inputs])
    ys, pull = subject.linearize(values)
    tape.lines.clear()
    with watching(tape):
        pull([np.ones(y.shape) for y in ys])
    return (node for node in tape.lines if any(node.parents))


def leak(subject: Recorded, fault: Fault) -> Blame | None:
    """The first line at which a supposed constant turns out to depend on the faulty element."""
    point, position, element = fault.prober.point, fault.prober.position, np.array([fault.worst])
    offset = 1e-7 * scales(fault.prober.x)[element]
    if not np.isfinite(point.change(moved := point.moved(position, element, offset))).all():
        return None
    count = len(subject.inputs)
    here, there = Tape(subject, point.values[:count]), Tape(subject, moved[:count])
    for node, twin in zip(here.lines, there.lines):
        assert node.op is not None
        for k, (parent, arg, other) in enumerate(zip(node.parents, node.args, twin.args)):
            numeric = isinstance(arg, (float, np.ndarray, np.generic))
            if parent is None and numeric and not np.array_equal(arg, other, equal_nan=True):
                if node.op.built_in or node.op.differentiates(k):
                    return Blame(None, here.lines[node], BYPASS)
                return Blame(node.op.name, here.lines[node], f"it has no rule for argument {k}, which varies")
    return None
