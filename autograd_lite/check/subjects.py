"""What gets checked: a function of double-precision arrays, and the pullback that is claimed for it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays import Array, fresh, node_of
from ..arrays.access import install, leaf
from ..arrays.buffers import ordinary
from ..core import Tensor, as_tensor, value_of, wrap
from ..passes import Sweeps
from ..passes.discard import identity
from ..transforms.trace import inside_transform
from ..transforms.trees import leaves, tree_map
from .arguments import Arguments, Input, is_floating
from .isolation import Isolation
from .vectors import random_seeds, widened

Function = Callable[..., Any]
Pullback = Callable[[Sequence[Array]], list[Array]]  # None for an input with no claim


class Subject(ABC):
    inputs: list[Input]
    constants: Sequence[Any] = ()  # the arguments that are left alone
    used: Array = True  # the entries of a single result that matter
    summed = False  # the pullback knows only the gradient of the sum of the result
    jacobian_of: tuple[int, ...] | None = None  # the shape of the result, if its Jacobian was given

    @abstractmethod
    def evaluate(self, values: Sequence[Array]) -> list[Array]: ...

    @abstractmethod
    def linearize(self, values: Sequence[Array]) -> tuple[list[Array], Pullback]: ...

    def derivative(self, rng: np.random.Generator) -> "Subject":
        """The pullback as a function of the inputs and the upstream gradient: one order up."""
        raise NotImplementedError

    def with_upstream(self, rng: np.random.Generator) -> list[Input]:
        """The inputs of `derivative`."""
        seeds = random_seeds(rng, self.evaluate([item.value for item in self.inputs]))
        return self.inputs + [Input(None, "the upstream gradient", seed) for seed in seeds]


class Recorded(Subject):
    """A function of tensors, whose pullback is the engine's."""

    def __init__(self, inputs: list[Input], run: Callable[[list[Tensor]], Any], constants: Any = ()) -> None:
        self.inputs, self.run, self.constants = inputs, run, constants

    def trace(self, values: Sequence[Array]) -> tuple[list[Tensor], list[Tensor]]:
        # Recorded even when only the value is wanted: the function may take gradients of its own.
        xs = [wrap(value[()], leaf(value)) for value in values]
        return xs, inside_transform(lambda: [fresh(as_tensor(y)) for y in results(self.run(xs))])

    def evaluate(self, values: Sequence[Array]) -> list[Array]:
        return [value_of(y) for y in self.trace(values)[1]]

    def linearize(self, values: Sequence[Array]) -> tuple[list[Array], Pullback]:
        xs, ys = self.trace(values)
        sweeps = Sweeps(ys, xs)

        def pull(seeds: Sequence[Array]) -> list[Array]:
            return sweeps([seed.astype(y.dtype)[()] for seed, y in zip(seeds, ys)], record=False)

        return [value_of(y) for y in ys], pull

    def derivative(self, rng: np.random.Generator) -> "Recorded":
        count = len(self.inputs)

        def run(tensors: list[Tensor]) -> list[Array]:
            xs, ys = tensors[:count], [as_tensor(y) for y in results(self.run(tensors[:count]))]
            seeds = [as_tensor(g, y.dtype) for g, y in zip(tensors[count:], ys)]
            return Sweeps(ys, xs)([g if self.used is True else g * self.used for g in seeds], record=True)

        return Recorded(self.with_upstream(rng), run, self.constants)


def engine_subject(f: Function, args: Arguments, params: dict[str, Tensor], isolation: Isolation) -> Recorded:
    """`f` on tensors. Its parameters are swapped in place, and so are arguments that `f` may close over."""
    given = [args.leaves[slot] for slot in args.slots]
    homes = [item if isinstance(item, Tensor) and item.requires_grad else None for item in given]
    inputs = list(args.inputs)
    for name, parameter in params.items():
        if parameter.requires_grad and not any(parameter is home for home in homes):
            homes.append(parameter)
            inputs.append(Input(name, f"parameter {name}", widened(parameter)))
    frozen = [(p, widened(p)) for p in params.values() if is_floating(p) and not p.requires_grad]

    def run(xs: list[Tensor]) -> Any:
        for parameter, value in frozen:
            install(parameter, value, None)
        for home, x in zip(homes, xs):
            if home is not None:
                install(home, value_of(x), node_of(x))
        return f(*args.filled([identity(x) for x in xs[: len(given)]]))  # not leaves, so `f` may write

    return Recorded(inputs, lambda xs: isolation.call(run, xs), args.constants)


def results(out: Any) -> list[Any]:
    """The floating-point leaves of what a function returned."""
    out = tree_map(ordinary, out)
    found = [out] if is_floating(out) else [y for y in leaves(out) if is_floating(y)]
    # `max(x, 0)` gives an int for some x.
    found = found or [np.asarray(value_of(y), float) for y in leaves(out) if isinstance(y, int)]
    if not found:
        raise TypeError(f"f returned no floating-point value to differentiate, only {type(out).__name__}")
    return found
