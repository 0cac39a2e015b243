"""Computing again the values that nodes dropped, from the values that older nodes kept."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..arrays.indexing import IN_PLACE
from ..arrays.writes import hollow
from ..core import Node
from ..core.backward import ancestors, first


def dropped(node: Node) -> list[Node]:
    return [arg for arg in node.args if type(arg) is Node]


def residuals(node: Node, known: dict[Node, Any]) -> tuple[Any, list[Any]]:
    """The node's result and operands. `known` keeps the results of older nodes, whose turns come later."""
    nodes = ancestors(node, lambda new: [old for old in dropped(new) if old not in known])
    uses = Counter(old for new in nodes for old in dropped(new))
    for new in nodes:
        assert new.op is not None
        op, args = new.op, [first(known[arg]) if type(arg) is Node else arg for arg in new.args]
        if (
            op in IN_PLACE
            and type(stage := new.args[0]) is Node
            and stage.op in IN_PLACE
            and uses[stage] == 1
        ):
            del known[stage]  # the stages of a tensor that was filled piece by piece would not fit in memory
        if new not in known:
            known[new] = op.forward(*args, **new.params) if first(new.out) is None else new.out
    return known.pop(node), args


LARGE_WRITE = 1024  # entries


def remember(nodes: Sequence[Node]) -> None:
    """Put back the values that these nodes dropped, given oldest first.

    The stages of a large tensor that was filled piece by piece would not fit in memory. They become hollow.
    """
    uses = Counter(old for node in nodes for old in dropped(node))
    stages: dict[Node, Array] = {}
    for node in nodes:
        if node.op is None or node.released:
            continue
        missing = dropped(node)
        args = [stages.get(arg, first(arg.out)) if type(arg) is Node else arg for arg in node.args]
        if any(arg is None for arg, old in zip(args, node.args) if type(old) is Node):
            continue  # it came from a released graph
        if first(node.out) is None:
            with np.errstate(all="ignore"):  # NumPy has already warned
                out = node.op.forward(*args, **node.params)
            if node.op.takes_sparse and node.size > LARGE_WRITE and uses[node]:
                stages[node] = out
            else:
                node.out = out.copy() if stages.keys() & missing and type(out) is np.ndarray else out
        node.args = [old if type(old) is Node and old in stages else arg for arg, old in zip(args, node.args)]
        for arg in missing:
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
