"""The graph: one node for each op that ran, pointing back at the nodes of its operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from .op import Op

# An ndarray, a NumPy scalar or a Tensor: a rule is written once and runs on all three.
Array: TypeAlias = Any

# Counts down, so that a min-heap yields the newest node first.
next_order = count(0, -1).__next__


class Node:
    """`out = op.forward(*args, **settings)`, where `args[i]` came from `parents[i]` (None: a constant).

    A leaf has no op. Nodes hold arrays and other nodes, never tensors, so there are no cycles.
    """

    __slots__ = ("args", "op", "order", "out", "parents", "saved", "settings", "tap")

    op: Op | None
    args: Sequence[Array]
    settings: dict[str, Any]
    parents: Sequence[Node | None]
    out: Array
    saved: Any  # what a fused op keeps for its rule
    order: int
    tap: Tap | None

    @property
    def released(self) -> bool:
        return self.parents is RELEASED


class Tap:
    """What a user attached to a node. Every leaf has one; other nodes rarely do."""

    __slots__ = ("dtype", "grad", "hooks", "name")

    def __init__(self, dtype: Any = None) -> None:
        self.dtype = dtype  # of `grad`; None while the gradient is not to be kept
        self.grad: Array = None
        self.hooks: dict[object, Callable[[Array], Array]] = {}
        self.name: str | None = None


RELEASED: Sequence[Node | None] = [None]
NO_SETTINGS: dict[str, Any] = {}


def new_node(
    op: Op | None,
    args: Sequence[Array],
    settings: dict[str, Any],
    parents: Sequence[Node | None],
    out: Array,
    saved: Any = None,
) -> Node:
    node = Node()  # filled in here because Python calls a function much faster than an __init__
    node.op = op
    node.args = args
    node.settings = settings
    node.parents = parents
    node.out = out
    node.saved = saved
    node.order = next_order()
    node.tap = None
    return node


def leaf(dtype: Any) -> Node:
    node = new_node(None, (), NO_SETTINGS, (), None)
    node.tap = Tap(dtype)
    return node


def release(nodes: list[Node]) -> None:
    """Free what the nodes kept for the backward pass."""
    for node in nodes:
        node.parents = RELEASED
        node.settings = NO_SETTINGS
        node.args = ()
        node.out = node.saved = None


def ancestors(root: Node, oldest: int = 1) -> list[Node]:
    """`root` and the nodes it came from, in the order they were made, back to order `oldest`."""
    seen, stack = {root}, [root]
    while stack:
        for parent in stack.pop().parents:
            if parent is not None and parent not in seen and parent.order <= oldest:
                seen.add(parent)
                stack.append(parent)
    return sorted(seen, key=attrgetter("order"), reverse=True)


Route: TypeAlias = dict[Node, Sequence[Node | None]]


def between(targets: Sequence[Node], root: Node) -> Route:
    """The nodes through which `root` depends on `targets`, each with only those of its parents."""
    route: Route = dict.fromkeys(targets, ())
    for node in ancestors(root, max([target.order for target in targets], default=0)):
        parents = node.parents
        if parents is RELEASED:  # it may have led to a target
            route.setdefault(node, RELEASED)
            continue
        for parent in parents:
            if parent is not None and parent not in route:
                parents = [parent if parent in route else None for parent in parents]
                break
        if any(parents):
            route[node] = parents
    return route
