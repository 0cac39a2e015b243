"""Closure conversion: making every tensor that a user's function depends on an explicit argument.

A solver is one op, whose rule calls the function again. The tensors in `args` and those that the function
closes over must all be operands of that op, and the later calls must use the operands in their place.
"""

import contextlib
import copy
import types
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Any

import numpy as np

from ..arrays import Array, constant, fresh, node_of, within
from ..core import RECORDER, JointOp, Op, Tensor, as_tensor, interpreter, value_of, wrap
from ..core.graph import Params, next_order
from ..passes.watch import Client, clients
from ..transforms.trees import leaves, tree_map

Function = Callable[..., Any]
CHANGED = (
    "the function given to the solver has changed since it was solved, so its derivative would be wrong: "
    "pass what changes through args=, and draw no random numbers inside it"
)


class SolverOp(JointOp):
    built_in = False  # it runs the user's code, which must never be given made-up values


class Closure:
    """`function(*point, *args)` as `closure(point, parameters)`, where the parameters are all its tensors.

    The first solve finds them, by calling the functions that `on_arrays` gives. `finish` ends the search.
    """

    def __init__(self, function: Function, args: Sequence[Any], part: int | None = None) -> None:
        self.function, self.args = function, tuple(args)
        self.part = part  # which of its results to differentiate, if it has several
        self.parameters = [fresh(item) for item in leaves(self.args) if isinstance(item, Tensor)]
        self.holders = [any(isinstance(item, Tensor) for item in leaves(arg)) for arg in self.args]
        self.places: dict[object, int] = {}  # of the tensors that it closes over, among the parameters
        self.searching, self.traced = True, any(client.traces for client in clients())
        self.constants: dict[int, Tensor] = {}  # those that the latest call used
        self.samples: list[tuple[Any, Array]] = []  # some points of the first solve, with their results
        self.calls = 0

    def values(self) -> list[Array]:
        return list(map(unwrapped, self.parameters))

    def arguments(self, parameters: Sequence[Array]) -> Any:
        """`args`, with `parameters` for their tensors."""
        given = map(private, parameters)

        def replaced(item: Any) -> Any:
            return next(given) if isinstance(item, Tensor) else item

        return [tree_map(replaced, arg) if holds else arg for arg, holds in zip(self.args, self.holders)]

    def __call__(self, point: Sequence[Array], parameters: Sequence[Array]) -> Array:
        """The function's result as a tensor, in whatever mode is current."""
        client = Substitution(self, parameters, point)
        args = (*map(private, point), *self.arguments(parameters))

        def evaluate() -> Array:
            result = self.function(*args)
            return client.swap(as_tensor(result if self.part is None else result[self.part]))

        return within(interpreter, client, evaluate)

    def on_arrays(self, function: Function | None = None, values: Sequence[Array] | None = None) -> Function:
        """The function, or another that takes the same `args`, for a solver: arrays in, arrays out."""
        values = self.values() if values is None else values
        args, main = self.arguments(values), function is None
        client = Substitution(self, values, ())
        client.outer = RECORDER  # what a solver does inside is no part of the program that is traced

        def evaluate(point: Any) -> Any:
            return unwrapped((function or self.function)(*point, *args), client.read)

        def call(*point: Any) -> Any:
            client.begin()
            self.calls += main and self.searching
            sampled = main and self.searching and self.calls.bit_count() <= 2  # ever more rarely
            kept = copy.deepcopy(point) if sampled else None
            out = within(interpreter, client, evaluate, point)
            if sampled:
                self.samples.append((kept, copy.deepcopy(out)))
            return out

        return call

    def finish(self) -> list[Tensor]:
        """The parameters. From here on the function is called as it is now, even if its variables move on."""
        self.searching, self.function = False, frozen(self.function)
        self.args = tree_map(private, self.args)
        return self.parameters

    def verify(self) -> None:
        """Raise unless the function still gives what it gave in the first solve."""
        function = self.on_arrays()
        for point, before in self.samples:
            for now, then in zip(leaves(function(*copy.deepcopy(point))), leaves(before)):
                if np.shape(now) != np.shape(then) or not np.allclose(now, then, 1e-9, 0, equal_nan=True):
                    raise RuntimeError(CHANGED)


class Substitution(Client):
    """While it is current, ops get `parameters` in place of the tensors that the function closes over."""

    def __init__(self, closure: Closure, parameters: Sequence[Array], point: Sequence[Array]) -> None:
        super().__init__()
        self.closure, self.parameters = closure, parameters
        self.own = set(map(node_of, (*parameters, *point)))
        self.begin()

    def begin(self) -> None:
        self.start = next_order()
        self.earlier, self.closure.constants = self.closure.constants, {}

    def apply(self, op: Op, operands: Sequence[Any], params: Params) -> Any:
        return self.outer.apply(op, list(map(self.swap, operands)), params)

    def read(self, tensor: Tensor) -> Any:
        return self.outer.read(self.swap(tensor))

    def swap(self, item: Any) -> Any:
        if not isinstance(item, Tensor):
            return type(item)(map(self.swap, item)) if type(item) in (list, tuple) else item
        closure, node = self.closure, node_of(item)
        if node is not None and (node.order < self.start or node in self.own):
            return item
        key = node or id(RECORDER.read(item))
        if closure.searching:
            if isinstance(key, int):
                closure.constants[key] = fresh(item)
            # Under jit or vmap a constant can vary too. One that two calls share was made outside them.
            if key not in closure.places and (node is not None or (closure.traced and key in self.earlier)):
                closure.places[key] = len(closure.parameters)
                closure.parameters.append(fresh(item))
            return constant(item)
        if key in closure.places:
            found = self.parameters[closure.places[key]]
            return found if isinstance(found, Tensor) else wrap(found)
        if node is not None:
            raise RuntimeError(CHANGED)
        return item


def unwrapped(item: Any, read: Callable[[Tensor], Array] = RECORDER.read) -> Any:
    """`item` with arrays for its tensors. By default `jit` is not told, so they may only guide a search."""
    if isinstance(item, Tensor):
        return np.array(read(item))[()]
    if isinstance(item, np.ndarray) and item.dtype == object:
        return np.array(unwrapped(item.tolist(), read))
    return type(item)([unwrapped(part, read) for part in item]) if type(item) in (list, tuple) else item


def private(item: Any) -> Any:
    """A copy for the user's function, which may write to what it is given."""
    return fresh(item) if isinstance(item, Tensor) else item.copy() if isinstance(item, np.ndarray) else item


def frozen(function: Function) -> Function:
    """`function` with its variables bound as they are now. In a loop, they will soon be the next turn's."""
    if not isinstance(function, types.FunctionType):
        return function
    cells = tuple(types.CellType() for _ in function.__closure__ or ())
    for new, old in zip(cells, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # the variable has no value yet
            new.cell_contents = old.cell_contents
    twin = types.FunctionType(
        function.__code__, dict(function.__globals__), None, function.__defaults__, cells
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def remembering(solve: Function, operands: Sequence[Array], solution: Array) -> Function:
    """`solve`, which need not run again on the operands of the first solve."""
    first, solution = unwrapped(list(operands)), np.array(solution)[()]

    def forward(*arrays: Array) -> Array:
        same = all(np.array_equal(a, b, equal_nan=True) for a, b in zip(arrays, first))
        return solution if same else solve(*arrays)

    return forward


def only_for(operands: Sequence[Array], solution: Array) -> Function:
    """For a solution whose shape or meaning depends on the values. Reading them makes `jit` guard them."""
    for operand in operands:
        value_of(operand)
    solution = np.array(solution)[()]
    return lambda *arrays: solution


def apart(function: Function, *args: Any) -> Any:
    """Call `function` outside every transform and mode, so that on arrays it gives arrays."""
    return Context().run(np.errstate(all="ignore")(function), *args)


def with_chosen(items: Sequence[Array], wanted: Sequence[object], chosen: Sequence[Array]) -> list[Array]:
    """`items`, with those that are `wanted` replaced by `chosen`."""
    remaining = iter(chosen)
    return [next(remaining) if want else item for item, want in zip(items, wanted)]
