"""Trading time for memory: forget a function's intermediate values, and compute them again when needed."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..engine import Array, Fused, Node, Op, Tensor, Watcher, recording, state, value_of, watching, wrap
from ..engine.graph import Tap, ancestors, next_order
from .trace import Sweeps, variable
from .trees import tree_map


class Slot(NamedTuple):
    """An operand that is an input of the tape or an earlier result, and its value if `.data` changed it."""

    position: int
    edited: Array = None


class Entry(NamedTuple):
    op: Op
    operands: list[Any]
    settings: dict[str, Any]
    tap: Tap | None


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, keeping only its inputs for the backward pass, which computes the rest again.

    What is repeated is the ops that `f` ran, not its Python code. So dropout masks are the same, running
    statistics are updated once, and later changes to parameters make no difference.
    """

    def run(*args: Any, **kwargs: Any) -> Any:
        if not state.recording:
            return f(*args, **kwargs)
        start = next_order()
        with watching(Watcher()):  # while watched, nodes keep real values for every operand
            result = f(*args, **kwargs)
        return tree_map(lambda item: collapse(item, start), result)

    return run


def collapse(result: Any, start: int) -> Any:
    """`result` with one node in place of all those made since `start`."""
    if not isinstance(result, Tensor) or result._node is None or not inside(result._node, start):
        return result
    nodes = [node for node in ancestors(result._node, start) if inside(node, start)]
    # An input is a node and a value: a leaf may have had several values.
    inputs = {
        (parent, id(arg)): arg
        for node in nodes
        for parent, arg in zip(node.parents, node.args)
        if parent is not None and not inside(parent, start)
    }
    positions: dict[Any, int] = {key: position for position, key in enumerate([*inputs, *nodes])}

    def operand(parent: Node | None, arg: Array) -> Any:
        if parent is None:
            return arg
        if parent in positions:
            return Slot(positions[parent], None if arg is parent.out else arg)
        return Slot(positions[parent, id(arg)])

    tape = [
        Entry(node.op, list(map(operand, node.parents, node.args)), node.settings, node.tap)
        for node in nodes
        if node.op is not None
    ]
    parents = [parent for parent, _ in inputs]
    return replayed.record(list(inputs.values()), {"tape": tape}, parents, value_of(result))


def inside(node: Node, start: int) -> bool:
    return node.order < start and node.op is not None and not node.released


def replay(inputs: Sequence[Array], tape: Sequence[Entry]) -> Array:
    values = list(inputs)

    def fetch(operand: Any) -> Any:
        if not isinstance(operand, Slot):
            return operand
        value = values[operand.position]
        if operand.edited is None:
            return value
        return wrap(operand.edited, value._node) if isinstance(value, Tensor) else operand.edited

    for op, operands, settings, tap in tape:
        values.append(result := op(*map(fetch, operands), **settings))
        if isinstance(result, Tensor) and result._node is not None:
            result._node.tap = tap  # so that hooks still run
    return values[-1]


def replay_rule(g: Array, saved: None, wanted: Sequence[Any], *inputs: Array, tape: Sequence[Entry]) -> Any:
    record = state.recording
    with recording(True):
        variables = [variable(item) for item in inputs]
        out = replay(variables, tape)
    return Sweeps([out], variables)([g], record)


replayed = Fused("checkpoint", lambda *inputs, tape: (replay(inputs, tape), None), replay_rule)
