"""A private copy of a graph, with all its values, in which each call of a fused op is one node.

Whether a kernel or the definition ran depends on sizes and on Numba. A student sees the same either way.
"""

import inspect
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ..arrays import Array, node_of, within
from ..arrays.tensor import needed_node
from ..core import RECORDER, JointOp, Node, Op, Pass, interpreter, value_of, wrap
from ..core.backward import ancestors, first
from ..core.graph import new_node
from ..ops.fused import Defined
from ..passes.discard import expanded
from ..passes.residuals import dropped, remember
from ..passes.routes import between

MOST_REFILLED = 1 << 25  # entries


def copied(root: Node) -> dict[Node, Node]:
    """The copy of each node, oldest first."""
    copies: dict[Node, Node] = {}
    for node in ancestors(root, lambda node: whole_call(node)[2]):
        if node.released:
            raise RuntimeError(
                "this graph was released by an earlier backward(): call explain() first, pass "
                "retain_graph=True to backward(), or compute the result again, with detach() on any value "
                "carried over from the last step"
            )
        op, params, parents, args = whole_call(node)
        shaped: Any = node
        args = [copies[arg] if type(arg) is Node else arg for arg in args]
        copy = copies[node] = new_node(
            op, params, [parent and copies[parent] for parent in parents], args, shaped
        )
        copy.out = node.out if op is node.op else first(node.out)
        copy.keeps_grad, copy.hooks = node.keeps_grad, node.hooks
    remember(list(copies.values()))
    return copies


def fill_stages(nodes: Collection[Node]) -> bool:
    """Put back the values of tensors that were filled piece by piece, if they fit in memory."""
    if sum(node.size for node in nodes if node.op is not None and first(node.out) is None) > MOST_REFILLED:
        return False
    for node in nodes:
        if node.op is not None and (dropped(node) or first(node.out) is None):
            node.args = [first(arg.out) if type(arg) is Node else arg for arg in node.args]
            node.out = node.op.forward(*node.args, **node.params)
    return True


def whole_call(node: Node) -> tuple[Op | None, Any, Sequence[Node | None], Sequence[Any]]:
    if isinstance(node.params, Defined):
        kernel, params, parents, args = node.params.call
        return by_definition(kernel), params, parents, args
    if node.op is not None and node.op.definition is not None:
        return by_definition(node.op), own_params(node), node.parents, node.args
    return node.op, node.params, node.parents, node.args


def own_params(node: Node) -> dict[str, Any]:
    """Without the flag that tells a kernel to keep its residuals."""
    is_kernel = node.op is not None and node.op.definition is not None
    return {key: item for key, item in node.params.items() if not (is_kernel and key == "save")}


def by_definition(kernel: Op) -> Op:
    """One op that runs the kernel's definition, forward and backward."""
    assert kernel.definition is not None
    definition = inspect.unwrap(kernel.definition)
    if isinstance(definition, Op):
        return definition

    def forward(*arrays: Array, **params: Any) -> Array:
        return within(interpreter, RECORDER, lambda: value_of(first(definition(*tensors(arrays), **params))))

    def rule(g: Array, out: Array, wanted: Sequence[Any], *arrays: Array, **params: Any) -> list[Array]:
        xs, y = within(interpreter, RECORDER, expanded, op, tensors(arrays), wanted, params)
        nodes: list[Any] = [node_of(x) if want else None for x, want in zip(xs, wanted)]
        targets, root = [node for node in nodes if node], needed_node(y)
        inner = Pass(set(targets), between(targets, root))
        inner.run(root, g)
        return [node and inner.found.get(node, np.zeros(node.shape, node.dtype)) for node in nodes]

    op = JointOp(kernel.name, forward, rule)
    op.definition = definition
    return op


def tensors(arrays: Sequence[Array]) -> list[Array]:
    return [wrap(array) if isinstance(array, (np.ndarray, np.generic)) else array for array in arrays]
