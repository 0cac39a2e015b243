"""Many backward passes in one, for a graph that is mostly small elementwise ops, as a simulation leaves.

An elementwise rule broadcasts, so it takes a whole stack of gradients at once. That needs no tracing.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from ..arrays import Array
from ..arrays.indexing import dense, getitem
from ..core import Node
from ..core.backward import Route
from .watch import fitted

DOUBLE = np.dtype(np.float64)
SMALL = 1 << 14  # entries in a stack of gradients


def is_slice(node: Node) -> bool:
    return node.op is getitem and len(node.args) == 1


def is_mostly_elementwise(route: Route, count: int) -> bool:
    """Any other rule is called `count` times, which must cost less than tracing all of them would."""
    calls = 3 * len(route) // max(count, 9)
    for node, parents in route.items():
        if node.dtype is not DOUBLE or node.hooks or node.released or node.recompute:
            return False
        if node.shape and node.size * count > SMALL:
            return False
        if parents and (op := node.op):
            calls -= 0 if op.elementwise or is_slice(node) else len(parents)
            if calls < 0 or not op.built_in:
                return False
    return True


@np.errstate(all="ignore")
def stacked_pass(root: Node, route: Route, seeds: Array, targets: Collection[Node]) -> dict[Node, Array]:
    """For each target that the pass reaches, a gradient for each of `seeds`."""
    totals = {root: seeds}
    for node in sorted(route, key=lambda node: node.order):
        if not (parents := route[node]) or (op := node.op) is None or node not in totals:
            continue
        g = totals[node] if node in targets else totals.pop(node)
        if op.elementwise:
            grads = op.vjp(g, node.out, node.args, parents, node.params)
        elif is_slice(node):
            grads, index = [np.zeros((len(g), *node.args[0].shape))], node.params["index"]
            grads[0][:, *(index if type(index) is tuple else [index])] = g
        else:
            rows = zip(*[op.vjp(row, node.out, node.args, parents, node.params) for row in g])
            grads = [
                parent and np.array([fitted(dense(x), parent) for x in xs])
                for parent, xs in zip(parents, rows)
            ]
        for parent, grad in zip(parents, grads):
            if parent is not None:
                if parent.shape != node.shape and op.elementwise:
                    grad = summed_to(grad, parent.shape)
                totals[parent] = totals[parent] + grad if parent in totals else grad
    return totals


def summed_to(stack: Array, shape: tuple[int, ...]) -> Any:
    extra = stack.ndim - len(shape)
    axes = tuple([axis for axis in range(1, stack.ndim) if axis < extra or shape[axis - extra] == 1])
    return stack.sum(axes).reshape(len(stack), *shape)
