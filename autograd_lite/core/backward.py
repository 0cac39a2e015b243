"""The backward pass: visit the nodes in topological order, handing each one's gradient to its parents.

A node is always newer than its parents, so newest first is such an order: by a node's turn, every node
that used it has made its contribution.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from heapq import heappop, heappush
from operator import add, attrgetter
from typing import Any, TypeAlias

import numpy as np

from .graph import Node, Tensor, as_tensor, value_of, wrap
from .values import Value


class SparseGradient:
    """A gradient that is mostly zeros, as that of `x` from `x[i]`. It adds up without being written out."""

    shape: tuple[int, ...]
    dtype = None
    __array_ufunc__ = None  # so that `array + sparse` comes to `__radd__`

    def dense(self) -> Value | Tensor:
        raise NotImplementedError


# Gradients are tensors in a pass that is itself recorded.
Gradient: TypeAlias = Value | Tensor | SparseGradient
Route: TypeAlias = dict[Node, Sequence[Node | None]]  # the parents to visit, for each node
LONG_SUM = 128  # contributions, after which a total is kept in double precision


def wide_sum(grad: Any, axes: tuple[int, ...]) -> Any:
    return grad.sum(axes, np.promote_types(grad.dtype, np.float64))


class Pass:
    """One backward pass. With a `route` it visits only what leads to `targets`. It changes no node."""

    add, sum = staticmethod(add), staticmethod(wide_sum)  # a subclass may know quicker ways

    def __init__(self, targets: Collection[Node] = (), route: Route | None = None, tensors: bool = False):
        self.targets, self.route = targets, route
        self.tensors = tensors  # rules get tensors, so that what they do is recorded in turn
        self.found: dict[Node, Any] = {}  # the gradients of the targets, or else of the leaves
        self.visited: list[Node] = []
        self.recomputed: dict[Node, Any] = {}

    def run(self, root: Node, seed: Gradient) -> None:
        """Send `seed`, the gradient of `root`, back through the graph."""
        totals: dict[Node, Any] = {root: seed}
        uses: dict[Node, int] = {}
        queue = [(root.order, root)]
        while queue:
            node = heappop(queue)[1]
            g = totals.pop(node)
            if g.dtype is not node.dtype:
                g = settled(g, node)
            if node.keeps_grad or node.hooks or node in self.targets:
                g = self.arrive(node, g)
            parents = node.parents if self.route is None else self.route.get(node, ())
            if parents:
                self.visited.append(node)
                grads, position = self.pull(node, g, parents), -1
                for parent in parents:
                    position += 1
                    if parent is None:
                        continue
                    grad = grads[position]
                    if grad.shape != parent.shape:
                        grad = unbroadcast(grad, parent.shape, self.sum)
                    if parent in totals:
                        uses[parent] = count = uses.get(parent, 1) + 1
                        grad = widened(grad) if count == LONG_SUM else grad
                        totals[parent] = self.add(totals[parent], grad)
                    else:
                        totals[parent] = grad
                        heappush(queue, (parent.order, parent))
            elif node.released and node not in self.targets:
                raise RuntimeError(
                    "this graph was released by an earlier backward(): compute the result again, pass "
                    "retain_graph=True to that call, or detach() a value carried over from the last step"
                )

    def pull(self, node: Node, g: Gradient, wanted: Sequence[Node | None]) -> Sequence[Any]:
        """Apply the node's rules to `g`."""
        out, args = (node.out, node.args) if node.recompute is None else node.recompute(node, self.recomputed)
        if self.tensors:
            out, args = as_tensors(node, out, args)
        assert node.op is not None
        return node.op.vjp(g, out, args, wanted, node.params)

    def arrive(self, node: Node, g: Any) -> Gradient:
        """The gradient of a node is complete: run its hooks, and keep it if it was asked for."""
        g = g.dense() if isinstance(g, SparseGradient) else g
        for hook in list(node.hooks.values()) if node.hooks else ():
            g = hooked(hook, g)
        return self.keep(node, g)

    def keep(self, node: Node, g: Gradient) -> Gradient:
        if node in self.targets or (node.keeps_grad and self.route is None):
            self.found[node] = g
        return g


def settled(g: Any, node: Node) -> Gradient:
    """A finished total, as the node's rules want it."""
    if isinstance(g, SparseGradient):
        return g if node.op is None or node.op.takes_sparse else g.dense()
    if g.dtype.kind == "c" and node.dtype.kind != "c":  # a real operand of a complex op
        g = g.real
    result: Gradient = g.astype(node.dtype, copy=False)
    return result


def unbroadcast(grad: Any, shape: tuple[int, ...], sum: Callable[..., Any] = wide_sum) -> Any:
    """An entry that was broadcast was used many times, so its gradient is the sum over those uses."""
    extra = grad.ndim - len(shape)
    axes = tuple([axis for axis in range(grad.ndim) if axis < extra or shape[axis - extra] == 1])
    return sum(grad, axes).reshape(shape)


def widened(grad: Any) -> Any:
    return grad if grad.dtype is None else grad.astype(np.promote_types(grad.dtype, np.float64))


def hooked(hook: Callable[[Any], Any], g: Any) -> Any:
    """What a hook makes of `g`. It works on a copy, since it may write to it or keep it."""
    private = g.copy() if isinstance(g, Tensor) else np.array(g)
    result = hook(private)
    result = as_tensor(private if result is None else result, g.dtype)
    if result.shape != g.shape:
        raise ValueError(f"a hook returned shape {result.shape} for a gradient of {g.shape}")
    return result.copy() if isinstance(g, Tensor) else np.array(value_of(result))


def as_tensors(node: Node, out: Any, args: Sequence[Any]) -> tuple[Any, list[Any]]:
    """A node's residuals as tensors, joined to the graph where they came from it."""
    args = [wrap(a, p) if isinstance(a, (np.ndarray, np.generic)) else a for a, p in zip(args, node.parents)]
    if type(out) is tuple:
        return (None if out[0] is None else wrap(out[0], node), *map(wrap, out[1:])), args
    return None if out is None else wrap(out, node), args


def first(out: Any) -> Any:
    return out[0] if type(out) is tuple else out


def ancestors(
    root: Node, parents: Callable[[Node], Sequence[Node | None]] = attrgetter("parents")
) -> list[Node]:
    """`root` and the nodes that it came from, in topological order: oldest first."""
    seen, stack = {root}, [root]
    while stack:
        for parent in parents(stack.pop()):
            if parent is not None and parent not in seen:
                seen.add(parent)
                stack.append(parent)
    return sorted(seen, key=attrgetter("order"), reverse=True)
