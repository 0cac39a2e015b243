"""Running a function once on fresh variables, and sweeping its graph in either direction."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from ..engine import Array, Node, Op, Tensor, as_tensor, backpropagate, recording, state, value_of, wrap
from ..engine.graph import Route, between, leaf
from .trees import leaves, leaves_along, rebuild, tree_map

identity = Op("identity", lambda x: x, lambda g, out, x: g, elementwise=True)


class nested(recording):
    """Record, even under no_grad, and make the transforms called inside return tensors."""

    def __init__(self) -> None:
        self.on = True

    def __enter__(self) -> Self:
        state.transforms += 1
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        state.transforms -= 1
        super().__exit__()


def variable(item: Any) -> Tensor:
    """`item` behind a node of its own, so that nested transforms never confuse their variables."""
    source = as_tensor(item)
    if source.dtype.kind != "f":
        source = source.astype(np.float64)
    if source._node is None or source._node.released:
        source = wrap(value_of(source)[()], leaf(source.dtype))
    result: Tensor = identity.apply(source)  # not a leaf, so the function may write to it
    return result


class Sweeps:
    """Vector-Jacobian products from `outputs` back to the nodes of `inputs`, as often as needed."""

    def __init__(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
        self.inputs = [(x._node, x._value) for x in inputs]
        self.targets = [node for node, _ in self.inputs if node is not None]
        self.roots: list[tuple[Node, Route] | None] = [
            None if y._node is None else (y._node, between(self.targets, y._node)) for y in outputs
        ]

    def __call__(self, seeds: Sequence[Array], record: bool) -> list[Array]:
        """One gradient for each input, given one seed, or None, for each output."""
        totals: dict[Any, Array] = {}
        for root, seed in zip(self.roots, seeds):
            if root is not None and seed is not None:
                seed = seed if record else value_of(seed)
                found = backpropagate(root[0], seed, self.targets, record=record, route=root[1]).found
                if totals:
                    with recording(record):
                        found |= {node: g + found[node] if node in found else g for node, g in totals.items()}
                totals = found
        return [totals[node] if node in totals else np.zeros_like(value) for node, value in self.inputs]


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
        self.gives_tensors = state.transforms > 0 or holds_tensors([args, kwargs, also_given])
        self.record = self.gives_tensors and state.recording
        positions = checked_positions(argnums, len(args))
        args = list(args)
        with nested():
            for position in positions:
                args[position] = tree_map(variable, args[position])
            # Handles and containers of our own, since `f` may write to the ones it is given.
            chosen = [tree_map(lambda x: wrap(x._value, x._node), args[position]) for position in positions]
            self.input_tree = chosen[0] if isinstance(argnums, (int, np.integer)) else tuple(chosen)
            result = f(*args, **kwargs)
        if has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
            raise TypeError("with has_aux=True the function must return a pair: (value, aux)")
        self.output_tree = result[0] if has_aux else result
        self.aux = result[1] if has_aux else None
        if self.output_tree is None:
            raise TypeError("the function returned None: return the value to differentiate")
        self.inputs: list[Tensor] = leaves(self.input_tree)
        self.outputs = [as_tensor(item) for item in leaves(self.output_tree)]
        self.pull = Sweeps(self.outputs, self.inputs)

    def pushforward(self) -> Sweeps:
        """Jacobian-vector products. The pullback is linear in its seed, so its own pullback is those."""
        with recording(True):
            seeds = [variable(np.ones_like(y._value)) for y in self.outputs]
        return Sweeps([as_tensor(g) for g in self.pull(seeds, record=True)], seeds)

    def export(self, item: Array, as_tensors: bool = False) -> Any:
        """A result as the caller should get it: arrays for arrays, tensors for tensors."""
        if not (self.gives_tensors or as_tensors):
            return np.array(value_of(item), order="C")[()]
        connected = isinstance(item, Tensor) and (self.record or as_tensors)
        return wrap(value_of(item), item._node if connected else None)

    def value(self) -> Any:
        return rebuild(self.output_tree, map(self.export, self.outputs))


def holds_tensors(tree: Any) -> bool:
    return any(isinstance(item, Tensor) for item in leaves(tree))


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
