"""Adding up the gradient of each node, and undoing broadcasting on the way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from heapq import heappush
from typing import Any, NamedTuple

import numpy as np

from ..speed.sums import sum_over
from .graph import Array, Node
from .tensor import Tensor, value_of, wrap
from .writes import add_at

SCALARS = frozenset({np.float32, np.float64})  # the type alone tells their shape and dtype


class Patch(NamedTuple):
    """A gradient that is zero outside `index`: reading x[i] in a loop builds no full array per step."""

    where: Any
    values: Array


class Totals:
    """The gradients that have reached each node so far, and a queue of those nodes, newest first."""

    def __init__(self) -> None:
        self.queue: list[tuple[int, Node]] = []
        self.pending: dict[Node, Array] = {}
        self.owned: set[Node] = set()  # nodes whose total nothing else refers to, so it can be written

    def distribute(
        self, node: Node, g: Array, parents: Sequence[Node | None], pull: Callable[..., Sequence[Array]]
    ) -> None:
        """Pull `g` back through `node`, and add the results to the totals of its parents."""
        assert node.op is not None
        hands_on = None
        if node.op.consumes:
            g = g if node in self.owned and g.ndim else writable_copy(g)
            hands_on = None if parents[0] in self.pending else parents[0]
        for parent, arg, grad in zip(parents, node.args, pull(node, g, parents)):
            if parent is not None:
                self.add(parent, grad, arg)
        if hands_on is not None:
            self.owned.add(hands_on)

    def add(self, node: Node, grad: Array, like: Array) -> None:
        pending = self.pending
        total = pending.get(node)
        if total is None:
            heappush(self.queue, (node.order, node))
        kind = type(grad)
        if kind is type(like) and kind in SCALARS:
            pending[node] = grad if total is None else total + grad
        elif kind is Patch:
            if total is None or node not in self.owned or not like.ndim:
                total = zeros_for(like) if total is None else writable_copy(total)
                self.owned.add(node)
            pending[node] = patched(total, grad)
        else:
            value = grad._value if kind is Tensor else grad
            if value.shape != like.shape or value.dtype is not like.dtype:
                grad = unbroadcast(grad, like)
            if total is None:
                pending[node] = grad
            elif type(total) is kind is np.ndarray and node in self.owned:
                total += grad
            else:
                pending[node] = total + grad
                if like.ndim:
                    self.owned.add(node)


def unbroadcast(grad: Array, like: Array) -> Array:
    """An entry that was broadcast was used many times, so its gradient is the sum over those uses."""
    if grad.shape != like.shape:
        extra = grad.ndim - like.ndim
        axes = [axis for axis in range(grad.ndim) if axis < extra or like.shape[axis - extra] == 1]
        grad = sum_over(grad, tuple(axes)).reshape(like.shape)
    return grad if grad.dtype == like.dtype else grad.astype(like.dtype)


def zeros_for(like: Array) -> Array:
    return np.zeros(like.shape, like.dtype) if like.flags.c_contiguous else np.zeros_like(like)


def writable_copy(grad: Array) -> Array:
    return grad.copy() if isinstance(grad, Tensor) else np.array(grad)


def patched(total: Array, patch: Patch) -> Array:
    if isinstance(patch.values, Tensor) and not isinstance(total, Tensor):
        total = wrap(total)
    add_at(total, patch.where, patch.values)
    return total


def dense(grad: Array, like: Array) -> Array:
    """What a rule returned, as an array."""
    return patched(np.zeros_like(like), grad) if type(grad) is Patch else grad


def snapshot(grad: Array) -> Array:
    """A plain copy, which later additions in place cannot change."""
    return Patch(grad.where, snapshot(grad.values)) if type(grad) is Patch else np.array(value_of(grad))


def has_nan(grad: Array) -> bool:
    value = grad._value if isinstance(grad, Tensor) else grad
    if type(value) is np.ndarray:
        value = value.size and value.item(value.argmax())  # argmax stops at the first NaN
    return value != value  # type: ignore[no-any-return]
