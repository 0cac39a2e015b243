"""Interpreters that look on: each sees the ops as they run, and the steps of each backward pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, interpreting, node_of
from ..arrays.indexing import Scattered, dense
from ..arrays.writes import hollow
from ..core import RECORDER, Interpreter, Node, Op, Tensor, Value, interpreter
from ..core.backward import first, settled, unbroadcast
from ..core.graph import Params, as_operands, holds_tensor, new_node

depth = ContextVar("depth", default=0)  # how many backward passes are running: a rule may start its own


class Client(Interpreter):
    """An interpreter that hands everything on to the one that was current when it began."""

    traces = False  # it follows values through the backward pass too, so rules must be given tensors
    expands = False  # it wants the definition of a fused op, not the kernel

    def __init__(self) -> None:
        self.outer: Interpreter = interpreter.get()

    def apply(self, op: Op, operands: Sequence[Any], params: Params) -> Any:
        return self.outer.apply(op, operands, params)

    def read(self, tensor: Tensor) -> Value:
        return self.outer.read(tensor)

    def wrote(self, tensor: Tensor) -> None:
        self.outer.wrote(tensor)


def clients() -> Iterator[Client]:
    client = interpreter.get()
    while isinstance(client, Client):
        yield client
        client = client.outer


class Step(NamedTuple):
    """One node's turn. The lists have an entry for each operand: None where it needs no gradient."""

    node: Node
    grad: Array
    pulled: list[Array]  # what the rules gave, where a sparse gradient is still sparse
    shapes: list[Node | None]  # the operands' nodes, for their shapes and dtypes

    @property
    def returned(self) -> list[Array]:
        return [plain(dense(snapshot(grad))) for grad in self.pulled]

    @property
    def contributions(self) -> list[Array]:
        """What the rules gave, summed back to the operands' shapes."""
        return [like and fitted(grad, like) for grad, like in zip(self.returned, self.shapes)]


def fitted(grad: Array, like: Array) -> Array:
    return settled(grad if grad.shape == like.shape else unbroadcast(grad, like.shape), like)


def plain(item: Array) -> Array:
    return RECORDER.read(item) if isinstance(item, Tensor) else item


def snapshot(grad: Array) -> Array:
    """A plain copy, which the rest of the pass cannot change."""
    if not isinstance(grad, Scattered):
        return None if grad is None else np.array(plain(grad))
    copy = grad.copy()
    copy.total = None if grad.total is None else np.array(plain(grad.total))
    copy.pieces = [(index, list(map(plain, arrays)), plain(values)) for index, arrays, values in grad.pieces]
    return copy


class Watcher(Client):
    """While it is current, nodes keep all their values. Either method may raise."""

    def ran(self, node: Node) -> None:
        """An op ran on tensors. `node` is in the graph only if the result was recorded."""

    def swept(self, steps: list[Step], found: dict[Node, Any]) -> None:
        """A backward pass ended, and has not yet changed any `.grad`."""

    def apply(self, op: Op, operands: Sequence[Any], params: Params) -> Any:
        if not holds_tensor(operands):
            return self.outer.apply(op, operands, params)
        operands = as_operands(operands)
        result = self.outer.apply(op, operands, params)
        results = result if type(result) is tuple else (result,)
        args, node = list(map(plain, operands)), node_of(results[0])
        if node is None or node.released:
            node = new_node(op, params, list(map(node_of, operands)), args, plain(results[0]))
        node.args, node.out = args, tuple(map(plain, result)) if type(result) is tuple else plain(result)
        self.ran(node)
        return result


def watching(watcher: Watcher) -> AbstractContextManager[None]:
    watcher.outer = interpreter.get()
    return interpreting(watcher)


LARGE_WRITE = 1024  # entries


def remember(nodes: Sequence[Node]) -> None:
    """Put back the values that these nodes dropped, given oldest first.

    The stages of a large tensor that was filled piece by piece would not fit in memory. They become hollow.
    """
    uses = Counter(arg for node in nodes for arg in node.args if type(arg) is Node)
    stages: dict[Node, Array] = {}
    for node in nodes:
        if node.op is None or node.released:
            continue
        dropped = [arg for arg in node.args if type(arg) is Node]
        args = [stages.get(arg, first(arg.out)) if type(arg) is Node else arg for arg in node.args]
        if any(arg is None for arg, old in zip(args, node.args) if type(old) is Node):
            continue  # it came from a released graph
        if first(node.out) is None:
            with np.errstate(all="ignore"):  # NumPy has already warned
                out = node.op.forward(*args, **node.params)
            if node.op.takes_sparse and node.size > LARGE_WRITE and uses[node]:
                stages[node] = out
            else:
                node.out = out.copy() if stages.keys() & dropped and type(out) is np.ndarray else out
        node.args = [old if type(old) is Node and old in stages else arg for arg, old in zip(args, node.args)]
        for arg in dropped:
            uses[arg] -= 1
            if not uses[arg]:
                stages.pop(arg, None)


def values_of(node: Node) -> tuple[Array, list[Array]]:
    """A node's first result and its operands, with hollow arrays for those that it does not hold."""
    out, *args = [
        hollow(x.shape, x.dtype) if type(x) is Node else x
        for x in (node if first(node.out) is None else first(node.out), *node.args)
    ]
    return out, args
