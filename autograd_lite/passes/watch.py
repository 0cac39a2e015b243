"""Interpreters that look on: each sees the ops as they run, and the steps of each backward pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, interpreting, node_of
from ..arrays.indexing import Scattered, dense
from ..core import RECORDER, Interpreter, Node, Op, Tensor, Value, interpreter
from ..core.backward import settled, unbroadcast
from ..core.graph import Params, as_operands, holds_tensor, new_node

depth = ContextVar("depth", default=0)  # how many backward passes are running: a rule may start its own


class Client(Interpreter):
    """An interpreter that hands everything on to the one that was current when it began."""

    traces = False  # it follows values through the backward pass too, so rules must be given tensors
    examples = 0  # how many it stands for, if it traces one example of a batch

    def __init__(self) -> None:
        self.outer: Interpreter = interpreter.get()

    def apply(self, op: Op, operands: Sequence[Any], params: Params) -> Any:
        return self.outer.apply(op, operands, params)

    def read(self, tensor: Tensor) -> Value:
        return self.outer.read(tensor)

    def wrote(self, tensor: Tensor | None) -> None:
        self.outer.wrote(tensor)

    def varies(self, x: object) -> bool:
        """Whether a tracer follows this operand."""
        return False

    def renamed(self, old: Value, new: Value) -> None:
        """An inner client has put an equal array in the place of a result."""
        if isinstance(self.outer, Client):
            self.outer.renamed(old, new)

    def attempt(self, function: Callable[[], Any]) -> Any:
        """`function()`; or None, as if it had not run, if a tracer finds that it looks at whole arrays."""
        return self.outer.attempt(function) if isinstance(self.outer, Client) else function()


def clients() -> Iterator[Client]:
    client = interpreter.get()
    while isinstance(client, Client):
        yield client
        client = client.outer


def is_traced() -> bool:
    return interpreter.get() is not RECORDER and any(client.traces for client in clients())


def is_batched() -> bool:
    return interpreter.get() is not RECORDER and any(client.examples for client in clients())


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
