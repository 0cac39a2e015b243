"""Running a function once on fresh variables, and sweeping its graph in either direction."""

import gc
from collections.abc import Callable, Sequence
from contextvars import copy_context
from itertools import repeat
from typing import Any

import numpy as np

from ..arrays import Array, constant, enable_grad, fresh, node_of, within
from ..arrays.buffers import borrowed, give_back
from ..arrays.labels import greet_pandas
from ..arrays.modes import nested
from ..core import Tensor, as_tensor, recording, value_of
from ..core.graph import next_order
from ..ops.plain import as_array
from ..passes import Sweeps
from ..passes.discard import variable_on
from ..passes.watch import is_traced
from .trees import leaves, leaves_along, rebuild, tree_map

NEVER = 2**31 - 1


def inside_transform(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` recording, even under no_grad. The transforms that it calls return tensors."""

    def run() -> Any:
        nested.set(True)
        if recording.get() is True:
            return function(*args)
        with enable_grad():
            return function(*args)

    greet_pandas()
    # A graph has no cycles, but each full garbage collection would walk all of it. Young ones go on.
    young, middle, old = gc.get_threshold()
    if old == NEVER:
        return copy_context().run(run)
    try:
        gc.set_threshold(young, middle, NEVER)
        return copy_context().run(run)
    finally:
        gc.set_threshold(young, middle, old)


def variable(item: Any) -> Tensor:
    """`item` behind a node of its own, so that nested transforms never confuse their variables.

    It is not a leaf, so the function may write to it.
    """
    source = as_tensor(item)
    if source.dtype.kind in "biu":
        source = source.astype(np.float64)
    return variable_on(source if source.ndim else source[()])


class Trace:
    """One run of `f`, with respect to the arguments at `argnums`."""

    def __init__(
        self,
        f: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: int | Sequence[int],
        has_aux: bool = False,
        also_given: Any = None,
    ) -> None:
        given_tensors = nested.get() or holds_tensors((*args, *kwargs.values(), also_given))
        self.start = next_order()
        positions = checked_positions(argnums, len(args))
        args, outermost = list(args), not nested.get()
        loans: list[Any] = []

        def run() -> Any:
            if outermost:
                borrowed.set(loans)
            for position in positions:
                args[position] = tree_map(variable, args[position])
            # Handles and containers of our own, since `f` may write to the ones it is given.
            chosen = [tree_map(fresh, args[position]) for position in positions]
            self.input_tree = chosen[0] if isinstance(argnums, (int, np.integer)) else tuple(chosen)
            return f(*args, **kwargs)

        result = inside_transform(run)
        if has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
            raise TypeError("with has_aux=True the function must return a pair: (value, aux)")
        self.output_tree = result[0] if has_aux else result
        self.aux = result[1] if has_aux else None
        if self.output_tree is None:
            raise TypeError("the function returned None: return the value to differentiate")
        self.inputs: list[Tensor] = leaves(self.input_tree)
        self.outputs = [as_tensor(item) for item in leaves(self.output_tree)]
        self.pull = Sweeps(self.outputs, self.inputs)
        self.record = bool(recording.get()) and self.reaches_outside(result, self.inputs, also_given)
        self.gives_tensors = given_tensors or self.record
        if loans and not self.record:
            self.outputs = list(map(fresh, self.outputs))
            give_back(loans)

    def reaches_outside(self, *trees: Any) -> bool:
        """Whether these depend on a leaf older than this run, and so may be differentiated in turn."""
        seen, stack = set(), list(filter(None, map(node_of, leaves(trees))))
        while stack:
            if (node := stack.pop()) not in seen:
                if node.op is None and node.order > self.start:
                    return True
                seen.add(node)
                stack += filter(None, node.parents)
        return False

    def pushforward(self) -> Sweeps:
        """Jacobian-vector products. The pullback is linear in its seed, so its own pullback is those."""
        seeds = [within(recording, True, variable, np.ones_like(y)) for y in self.outputs]
        return Sweeps([as_tensor(g) for g in self.pull(seeds, record=True)], seeds)

    def export(self, item: Array, as_tensors: bool = False, recorded: bool = False) -> Any:
        """A result as the caller should get it: arrays for arrays, tensors for tensors."""
        if not (self.gives_tensors or as_tensors):
            return np.array(value_of(item), order="C")[()]
        if self.record or recorded:
            return fresh(as_tensor(item))
        return (as_array if is_traced() else fresh)(constant(as_tensor(item)))

    def value(self) -> Any:
        return rebuild(self.output_tree, map(self.export, self.outputs))


def holds_tensors(tree: Any) -> bool:
    return any(map(isinstance, leaves(tree), repeat(Tensor)))


def checked_positions(argnums: Any, count: int) -> list[int]:
    positions: list[Any] = []
    for position in [argnums] if isinstance(argnums, (int, np.integer)) else argnums:
        if not -count <= position < count:
            raise ValueError(f"argnums={argnums}, but the function was given {count} positional arguments")
        if position % count in positions:
            raise ValueError(f"argnums={argnums} names an argument twice")
        positions.append(position % count)
    return positions


def matching(tree: Any, given: Any, what: str) -> list[Tensor]:
    """The leaves of `given`, checked against those of `tree` and cast to their dtypes."""
    found = []
    for like, item in zip(map(as_tensor, leaves(tree)), leaves_along(tree, given, what)):
        found.append(as_tensor(item, like.dtype))
        if found[-1].shape != like.shape:
            raise ValueError(f"{what} has shape {found[-1].shape}, where shape {like.shape} is needed")
    return found
