"""The backward pass: visit nodes from newest to oldest, handing each one's gradient to its parents.

A node is always newer than its parents, so by its turn everything that used it has had its say.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from heapq import heappop
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from .forgetting import LARGE
from .graph import RELEASED, Array, Node, Route, between, release
from .mode import recording, state
from .tensor import as_tensor, value_of, wrap
from .totals import Totals, dense, has_nan, snapshot, unbroadcast


class Step(NamedTuple):
    """One node's turn. The lists have an entry for each operand: None where it needs no gradient."""

    node: Node
    grad: Array
    operands: Sequence[Array]
    pulled: list[Array]  # what the rules gave, where a Patch is still a Patch

    @property
    def returned(self) -> list[Array]:
        return [dense(grad, arg) for grad, arg in zip(self.pulled, self.operands)]

    @property
    def contributions(self) -> list[Array]:
        """What the rules gave, summed back to the operands' shapes."""
        return [None if g is None else unbroadcast(g, arg) for g, arg in zip(self.returned, self.operands)]


class Pass:
    """One sweep. With `targets` it visits only what leads to them; with `record` it is itself recorded."""

    careful = False

    def __init__(self, targets: Collection[Node], route: Route | None, record: bool, observe: bool):
        self.targets, self.route, self.record, self.observed = targets, route, record, observe
        self.totals = Totals()
        self.found: dict[Node, Array] = {}  # the gradients of leaves, targets and retained nodes
        self.hooked: dict[Node, Array] = {}
        self.visited: list[Node] = []
        self.steps: list[Step] = []

    def run(self, root: Node, seed: Array) -> bool:
        """Sweep from `root`. False means that a NaN turned up, and the sweep may have stopped early."""
        totals, targets, route = self.totals, self.targets, self.route
        queue, pending, add, visited = totals.queue, totals.pending, totals.add, self.visited
        pull = self.observe if self.observed else self.pull
        direct = not (self.careful or self.observed or self.record)
        add(root, seed, seed)
        while queue:
            node = heappop(queue)[1]
            g = pending.pop(node)
            if node.tap is not None or node in targets:
                g = self.arrive(node, g)
                if g is None:
                    return False
            op, args = node.op, node.args
            parents: Sequence[Any] = node.parents if route is None else route.get(node, ())
            if op is None or not parents:
                continue
            if parents is RELEASED:
                raise RuntimeError(
                    "this graph was released by an earlier backward(): compute the result again, pass "
                    "retain_graph=True to that call, or detach() a value carried over from the last step"
                )
            visited.append(node)
            if not direct or not op.simple or (op.passes and type(g) is ndarray and g.size > LARGE):
                totals.distribute(node, g, parents, pull)
            # The rest does the same without its overhead, which on small values is most of the cost.
            elif node.settings or len(args) > 2:
                for rule, parent, arg in zip(op.rules, parents, args):
                    if parent is not None:
                        add(parent, rule(g, node.out, *args, **node.settings), arg)
            elif len(args) == 1:
                add(parents[0], op.rules[0](g, node.out, args[0]), args[0])
            else:
                a, b = args
                if parents[0] is not None:
                    add(parents[0], op.rules[0](g, node.out, a, b), a)
                if parents[1] is not None:
                    add(parents[1], op.rules[1](g, node.out, a, b), b)
        return True

    def pull(self, node: Node, g: Array, wanted: Sequence[Node | None]) -> Sequence[Array]:
        """Apply the node's rules to `g`."""
        assert node.op is not None
        args, out = recorded_values(node) if self.record else (node.args, node.out)
        return node.op.pullback(g, out, node.saved, wanted, args, node.settings)

    def observe(self, node: Node, g: Array, wanted: Sequence[Node | None]) -> Sequence[Array]:
        """`pull`, noting what went in and what came out."""
        incoming = snapshot(g)
        grads = self.pull(node, g, wanted)
        pulled = [snapshot(grad) if want else None for want, grad in zip(wanted, grads)]
        self.steps.append(Step(node, incoming, node.args, pulled))
        return grads

    def arrive(self, node: Node, g: Array) -> Array:
        """Run the node's hooks and keep its gradient if asked to. None asks for a more careful sweep."""
        tap = node.tap
        keep = node in self.targets if self.route is not None else tap is not None and tap.dtype is not None
        hooks = tap is not None and tap.hooks
        if (keep or hooks) and not self.careful and has_nan(g):
            return None
        if hooks:
            if node not in self.hooked:  # hooks run once, even if the sweep is repeated
                self.hooked[node] = run_hooks(list(hooks.values()), g, self.record)
            g = self.hooked[node]
        if keep:
            self.found[node] = g
        if node.op is not None:
            self.totals.owned.discard(node)  # `g` may be kept now, so no rule may overwrite it
        return g


def backpropagate(
    root: Node,
    seed: Array,
    targets: Sequence[Node] | None = None,
    *,
    record: bool = False,
    observe: bool = False,
    route: Route | None = None,
) -> Pass:
    """The finished pass from `root`, whose gradient is `seed`. It changes nothing in the graph."""
    if targets is not None and route is None:
        route = between(targets, root)
    seed = as_tensor(seed) if record else seed
    options = (set(targets or ()), route, record, observe or bool(state.watchers))
    state.passes += 1
    try:
        with np.errstate(all="ignore"), recording(record):
            sweep = Pass(*options)
            if not sweep.run(root, seed):
                from .discard import CarefulPass  # the NaN may be 0 * inf, from a value that was discarded

                hooked, sweep = sweep.hooked, CarefulPass(*options)
                sweep.hooked = hooked
                sweep.run(root, seed)
    finally:
        state.passes -= 1
    for watcher in state.watchers:
        watcher.swept(sweep.steps, sweep.found)
    return sweep


def backward(root: Node, seed: Array, retain_graph: bool) -> None:
    """Add to the `.grad` of every leaf. Nothing changes until the whole pass has succeeded."""
    sweep = backpropagate(root, seed)
    taken: set[int] = set()
    for node, g in sweep.found.items():
        assert node.tap is not None
        if node.tap.grad is None:
            node.tap.grad = unshared(g, node.tap.dtype, taken)
        else:
            node.tap.grad = np.asarray(node.tap.grad + g, node.tap.dtype)
    if not retain_graph:
        release(sweep.visited)


def unshared(g: Array, dtype: np.dtype, taken: set[int]) -> Array:
    """`g` as an array of its own, copied only if need be: addition hands one array to both parents."""
    owner = g if g.base is None else g.base
    if g.flags.carray and g.dtype == dtype and owner.size == g.size and id(owner) not in taken:
        taken.add(id(owner))
        return g
    return np.array(g, dtype, order="C")


def recorded_values(node: Node) -> tuple[list[Array], Array]:
    """The node's operands and result as tensors in the graph, so that rules run on them are recorded."""
    args = [arg if parent is None else wrap(arg, parent) for arg, parent in zip(node.args, node.parents)]
    return args, wrap(node.out, node)


def run_hooks(hooks: Sequence[Array], g: Array, record: bool) -> Array:
    for hook in hooks:
        g = g.copy() if record else np.array(g)  # the hook may keep it, or write to it
        result = hook(g)
        if result is not None:
            if np.shape(result) != g.shape:
                raise ValueError(f"a hook returned shape {np.shape(result)} for a gradient of {g.shape}")
            g = as_tensor(result, g.dtype)
        g = g.copy() if record else np.array(value_of(g))
    return g
