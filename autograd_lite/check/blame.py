"""Finding the faulty op in a graph, by checking each node alone on the values that it saw."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, node_of
from ..callsite import user_line
from ..core import Node, Op, Tensor, value_of, wrap
from ..core.backward import first
from ..passes import Step, Sweeps, Watcher, watching
from ..passes.routes import between
from .arguments import Input
from .hints import hint_for
from .point import Point
from .report import GradientError, Report
from .search import STATES, Fault, judge
from .slope import KINK, step_at
from .subjects import Recorded
from .vectors import pieces, random_seeds, widened

BYPASS = (
    "every op is right, so a dependency bypasses the graph: look for .data, .numpy(), .item(), .detach(), "
    "no_grad(), or a hook that changes a gradient"
)
AT_A_KINK = "it is at a tie or a kink, where its rule does not share out the gradient as the result needs"
DETACHED_RULE = "its rule has the right value but the wrong derivative: keep the rule's arguments as tensors"


class Blame(NamedTuple):
    op: str | None
    line: str | None
    hint: str | None
    excused: bool = False  # kinks meet, and each op has made a valid choice at its own


class Tape(Watcher):
    """One run of a subject: every op in order, with the user's line that called it."""

    def __init__(self, subject: Recorded, values: Sequence[Array]) -> None:
        super().__init__()
        self.lines: dict[Node, str] = {}
        self.caller = user_line()
        self.steps: dict[Node, Step] = {}
        with watching(self):
            self.xs, self.ys = subject.trace(values)
        self.forward = list(self.lines)

    def ran(self, node: Node) -> None:
        self.lines[node] = user_line()

    def swept(self, steps: list[Step], found: dict[Node, Any]) -> None:
        self.steps.update({step.node: step for step in steps if np.any(step.grad)})

    def sweep(self, seeds: Sequence[Array], positions: slice) -> list[Step]:
        """The real backward pass to those inputs: the steps that any gradient reached, oldest first."""
        self.steps.clear()
        seeds = [seed.astype(y.dtype)[()] for seed, y in zip(seeds, self.ys)]
        with watching(self):
            Sweeps(self.ys, self.xs[positions])(seeds, record=False)
        return [self.steps[node] for node in self.lines if node in self.steps]

    def line(self, node: Node) -> str:
        """`vmap` runs an op on the batch after the function has returned, so its trace has the line."""
        same = (line for other, line in self.lines.items() if other.op is node.op and line != self.caller)
        return next(same, self.caller) if self.lines[node] == self.caller else self.lines[node]

    def by_place(self) -> dict[Any, Node]:
        """The nodes, under keys that stay the same in a run at a nearby point."""
        seen, found = Counter[Any](), {}
        for node in self.forward:
            kind = node.op and node.op.name, self.lines[node], node.shape, len(node.args)
            seen[kind] += 1
            found[kind, seen[kind]] = node
        return found


class Share(NamedTuple):
    """The part of the error that arises at one node, and an operand that varies there outside the graph."""

    size: float = 0.0
    leak: int | None = None


def blame(subjects: Sequence[Recorded], fault: Fault, rng: np.random.Generator) -> Blame:
    """The cause of a fault in the last of `subjects`, each of which is the derivative of the one before."""
    point, position = fault.prober.point, fault.prober.position
    tape = Tape(subjects[-1], point.given(point.values))
    seeds = pieces(fault.prober.weights, point.outputs)
    tape.sweep(seeds, slice(None))  # a value that left the graph may come back in on any input's route
    shares = share_out(subjects[-1], fault, tape)
    steps = tape.sweep(seeds, slice(position, position + 1))
    steps.sort(key=lambda step: -shares.get(step.node, Share()).size)
    kinked = set()
    for step in steps:
        states, found = examine(step, 1, point)
        if found is not None:
            return Blame(op_of(step.node).name, tape.line(step.node), hint_for(found))
        if any(STATES.index(KINK) in part for part in states):
            kinked.add(step.node)
    # No first derivative is wrong. A higher one can be, through a rule that leaves the graph.
    for order, subject in enumerate(reversed(subjects[:-1]), start=2):
        lower = Tape(subject, [item.value for item in subject.inputs])
        for step in lower.sweep(random_seeds(rng, list(map(value_of, lower.ys))), slice(None)):
            if examine(step, order, point)[1] is not None:
                return Blame(op_of(step.node).name, lower.line(step.node), DETACHED_RULE)
    suspects = [node for node, share in shares.items() if share.leak is not None or node in kinked]
    node = max(suspects, key=lambda node: shares[node].size, default=None)
    worst = fault.measured[fault.worst]
    leaks = node is not None and shares[node].leak is not None and shares[node].size >= 0.3
    if worst.sides is not None and np.isfinite(worst.claimed) and not leaks:
        return Blame(None, None, None, excused=True)
    if worst.sides is not None and not leaks:
        node = max(shares, key=lambda node: shares[node].size, default=None)
        return Blame(None, None if node is None else tape.line(node), None)
    if node is None or shares[node].size < 0.3:
        return Blame(None, None, BYPASS)
    op, leak = op_of(node), shares[node].leak
    if leak is None:  # no check of the node alone could judge it
        return Blame(op.name, tape.line(node), AT_A_KINK)
    if op.built_in or op.differentiates(leak):
        return Blame(None, tape.line(node), BYPASS)
    return Blame(op.name, tape.line(node), f"it has no rule for argument {leak}, which varies")


def share_out(subject: Recorded, fault: Fault, tape: Tape) -> dict[Node, Share]:
    """Nudge the faulty element. At a sound node, gradient times change is the same going in and out."""
    prober, worst, element = fault.prober, fault.measured[fault.worst], np.array([fault.worst])
    step = step_at(worst.reading.level)
    moved = [prober.point.moved(prober.position, element, t * prober.own[element]) for t in (step, -step)]
    ahead, behind = (Tape(subject, prober.point.given(values)).by_place() for values in moved)
    shares = {}
    for place, node in tape.by_place().items():
        if node not in tape.steps or place not in ahead or place not in behind:
            continue
        balance, leak = -work(tape.steps[node].grad, first(ahead[place].out), first(behind[place].out)), None
        operands = zip(tape.steps[node].contributions, node.parents, ahead[place].args, behind[place].args)
        for k, (grad, parent, after, before) in enumerate(operands):
            if grad is not None:
                balance += work(grad, after, before)
            elif parent is None and isinstance(after, (float, complex, np.ndarray, np.generic)):
                leak = leak if np.array_equal(after, before, equal_nan=True) else k
        # A NaN counts against the node that made it, not those it passed through.
        made_nan = not np.isfinite(balance) and np.isfinite(tape.steps[node].grad).all()
        size = np.inf if made_nan else np.nan_to_num(abs(np.float64(balance) / (2 * step * worst.gap)))
        shares[node] = Share(float(size), leak)
    return shares


def work(grad: Array, after: Array, before: Array) -> float:
    if not np.shape(grad) == np.shape(after) == np.shape(before):
        return 0.0
    moved = (grad != 0) & (after != before)
    return float(np.sum(np.conj(grad) * (widened(after) - widened(before)), where=moved).real)


def examine(step: Step, order: int, whole: Point) -> tuple[list[Array], Fault | None]:
    """Check one node by itself, for the entries of its result that the real pass used."""
    subject = alone(step.node)
    subject.used = step.grad != 0
    try:
        for _ in range(order - 1):
            subject = subject.derivative(whole.rng)
        return judge(Point(subject, whole.rng, whole.rtol), effort=0.2)
    except (GradientError, ValueError, TypeError):  # the op cannot be checked alone
        return [], None


def alone(node: Node) -> Recorded:
    """The node's op as a function of its recorded operands."""
    positions = [k for k, parent in enumerate(node.parents) if parent is not None]
    constants = [wrap(arg) if isinstance(arg, (np.ndarray, np.generic)) else arg for arg in node.args]

    def run(xs: list[Tensor]) -> Any:
        operands = dict(enumerate(constants)) | dict(zip(positions, xs))
        return first(Op.__call__(op_of(node), *operands.values(), **node.params))

    inputs = [Input(k, f"operand {k}", widened(node.args[k])) for k in positions]
    return Recorded(inputs, run, [*node.args, *node.params.values()])


def broken_rule(subject: Recorded) -> Report | None:
    """The report for a user's rule that gives no usable gradient, such as one of the wrong shape."""
    tape = Tape(subject, [item.value for item in subject.inputs])
    for x, item in zip(tape.xs, subject.inputs):
        route = set().union(
            *(between([own], root) for root in map(node_of, tape.ys) if root and (own := node_of(x)))
        )
        for node in tape.forward:
            if node not in route or (op := op_of(node)).built_in:
                continue
            try:
                op.vjp(np.ones_like(node.out), node.out, node.args, node.parents, node.params)
            except ValueError as error:
                failure, line = f"wrong gradient for {item.label}", tape.line(node)
                return Report(failure=failure, argument=item.argument, op=op.name, line=line, hint=str(error))
    return None


def op_of(node: Node) -> Op:
    assert node.op is not None
    return node.op
