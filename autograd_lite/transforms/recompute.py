"""Trading time for memory: drop a function's residuals, and compute them again when they are needed."""

import functools
from collections.abc import Callable
from typing import Any

from ..arrays import node_of
from ..core import RECORDER, Node, interpreter
from ..core.graph import next_order
from ..passes.residuals import residuals
from .trees import leaves


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, keeping only its inputs for the backward pass, which computes the rest again.

    The graph stays as it is, hooks and all. What is repeated is the ops that `f` ran, not its Python code.
    So dropout masks are the same, and running statistics are updated once.
    """

    @functools.wraps(f, updated=())
    def run(*args: Any, **kwargs: Any) -> Any:
        if interpreter.get() is not RECORDER:  # a watcher or a tracer needs every value
            return f(*args, **kwargs)
        keep_values_of([args, kwargs])
        start = next_order()
        result = f(*args, **kwargs)
        stack = [node for node in map(node_of, leaves(result)) if node is not None]
        while stack:
            node = stack.pop()
            if node.order < start and node.parents and node.recompute is None:
                drop_residuals(node, start)
                stack += filter(None, node.parents)
        keep_values_of(result)
        return result

    return run


def keep_values_of(tree: Any) -> None:
    """Ops will keep these values, so that computing anything again can start from them."""
    for node in filter(None, map(node_of, leaves(tree))):
        node.derived = False


def drop_residuals(node: Node, start: int) -> None:
    inside = [p is not None and p.order < start and p.derived for p in node.parents]
    node.args = [parent if dropped else arg for arg, parent, dropped in zip(node.args, node.parents, inside)]
    assert node.op is not None
    if node.op.reads_args or node.out is not None:
        node.out, node.recompute = None, residuals
