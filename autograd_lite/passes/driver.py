"""Starting a backward pass, and what is done with its results."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Sequence
from contextvars import copy_context
from itertools import repeat
from typing import Any

import numpy as np

from .. import kernels
from ..arrays import Array, attached, node_of, within
from ..arrays.indexing import Rows, Scattered, dense
from ..arrays.parts import conj
from ..arrays.tensor import last_used_node
from ..core import (
    RECORDER,
    Gradient,
    Node,
    Tensor,
    as_tensor,
    interpreter,
    numeric_array,
    recording,
    value_of,
)
from ..core.backward import Route
from ..core.graph import release
from .discard import Careful, MetNaN, Quick
from .routes import between
from .traced import Traced
from .watch import Step, Watcher, clients, depth, snapshot

ACCUMULATING = threading.Lock()


@attached
class Backward:
    def backward(self: Any, grad: Any = None, retain_graph: bool = False) -> None:
        """Add the gradient of this tensor to `.grad` of every leaf, then release the graph."""
        finished = backpropagate(*start_of(self, grad))
        interpreter.get().wrote(None)
        accumulate(finished.found)
        if not retain_graph:
            release(finished.visited)


def start_of(y: Tensor, grad: Any) -> tuple[Node, Array]:
    """Where a backward pass from `y` begins, and with what gradient."""
    if (node := node_of(y)) is None:
        raise RuntimeError(
            "this tensor has no graph: none of its inputs has requires_grad=True, or it was computed "
            "under no_grad() or from detached values"
        )
    if grad is None:
        if y.size != 1:
            raise ValueError(
                f"a gradient needs a scalar, but this tensor has shape {y.shape}: reduce it with "
                "sum() or mean(), or pass grad= with that shape"
            )
        check_real(y, "pass grad=")
        return node, ones_for(node)
    seed = numeric_array(value_of(grad), y.dtype, copy=True)
    if seed.shape != y.shape:
        raise ValueError(f"grad has shape {seed.shape}, but the tensor has shape {y.shape}")
    return node, seed[()]


def check_real(y: Tensor, otherwise: str) -> None:
    if y.dtype.kind == "c":
        raise TypeError(f"a gradient needs a real result, not {y.dtype}: take .real or abs(), or {otherwise}")


def ones_for(like: Array) -> Array:
    """The gradient of a single number with respect to itself."""
    return np.ones(like.shape, like.dtype) if like.shape else like.dtype.type(1)


def backpropagate(
    root: Node,
    seed: Array,
    targets: Sequence[Node] | None = None,
    *,
    record: bool = False,
    observe: bool = False,
    route: Route | None = None,
) -> Quick:
    """The finished pass from `root`, whose gradient is `seed`. With `record`, it is itself recorded."""
    if targets is not None and route is None:
        route = between(targets, root)
    kernels.keep_freed_memory()
    watchers, traced = [], False
    if interpreter.get() is not RECORDER:
        watchers = [client for client in clients() if isinstance(client, Watcher)]
        traced = any(client.traces for client in clients())
    seed = as_tensor(seed) if record or traced else value_of(seed)
    options = set(targets or ()), route, record or traced
    quick: type[Quick] = Observed if observe or watchers else Traced if traced and not record else Quick
    careful = ObservedCareful if observe or watchers else Careful
    finished = quick(*options)
    try:
        copy_context().run(run, finished, root, seed, record)
    except MetNaN:  # it may be 0 * inf, from a value that was discarded
        hooked, finished = finished.hooked, careful(*options)
        finished.hooked = hooked
        copy_context().run(run, finished, root, seed, record)
    for watcher in watchers:
        watcher.swept(finished.steps, finished.found)
    return finished


@np.errstate(all="ignore")
def run(sweep: Quick, root: Node, seed: Array, record: bool) -> None:
    """It runs in a context of its own, so nothing here has to be set back."""
    recording.set(record)
    depth.set(depth.get() + 1)
    sweep.run(root, seed)


class Observed(Quick):
    """A pass that notes what went into each node's rules, and what came out."""

    def pull(self, node: Node, g: Gradient, wanted: Sequence[Node | None]) -> Sequence[Any]:
        incoming = conj(dense(snapshot(g)))
        grads = super().pull(node, g, wanted)
        pulled = [as_users_see(snapshot(grad)) if want else None for want, grad in zip(wanted, grads)]
        self.steps.append(Step(node, incoming, pulled, list(wanted)))
        return grads


def as_users_see(grad: Array) -> Array:
    dtype = grad.kind if isinstance(grad, Scattered) else grad.dtype
    return dense(grad).conj() if dtype.kind == "c" else grad


class ObservedCareful(Observed, Careful):
    pass


def accumulate(found: dict[Node, Array]) -> None:
    """Add to each node's `.grad`: all of them or none, whatever other threads or Ctrl-C do."""
    taken: set[int] = set()
    with ACCUMULATING:
        totals = []
        for node, g in found.items():
            g = g if type(g) is np.ndarray else value_of(g)
            if node.grad is None:
                totals.append(g if type(g) is Rows else unshared(g, taken))
            else:
                totals.append(np.asarray(dense(node.grad) + dense(g), node.dtype))
        deque(map(setattr, found, repeat("grad"), totals), 0)  # one call, with no Python inside to interrupt


def unshared(g: Array, taken: set[int]) -> Array:
    """`g` as an array of its own, copied only if need be: addition hands one array to both parents."""
    owner = g if g.base is None else g.base
    if type(owner) is np.ndarray and g.flags.carray and owner.size == g.size and id(owner) not in taken:
        taken.add(id(owner))
        return g
    return np.array(g, order="C")


class Sweeps:
    """Vector-Jacobian products from `outputs` back to the nodes of `inputs`, as often as needed."""

    def __init__(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
        self.inputs = [(last_used_node(x), x.shape, x.dtype) for x in inputs]
        self.targets = [node for node, _, _ in self.inputs if node is not None]
        self.roots: list[tuple[Node, Route] | None] = [
            None if node is None else (node, between(self.targets, node)) for node in map(node_of, outputs)
        ]

    def __call__(self, seeds: Sequence[Array], record: bool) -> list[Array]:
        """One gradient for each input, given one seed, or None, for each output."""
        totals: dict[Any, Array] = {}
        for root, seed in zip(self.roots, seeds):
            if root is not None and seed is not None:
                found = backpropagate(root[0], seed, self.targets, record=record, route=root[1]).found
                totals = within(recording, record, added, totals, found) if totals else found
        return [
            totals[node] if node in totals else np.zeros(shape, dtype) for node, shape, dtype in self.inputs
        ]


def added(totals: dict[Node, Array], found: dict[Node, Array]) -> dict[Node, Array]:
    return totals | {node: totals[node] + g if node in totals else g for node, g in found.items()}
