"""What gets checked: a function from float64 arrays to arrays, and the pullback that is claimed for it."""

import copy
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, node_of
from ..arrays.access import install, leaf
from ..core import Tensor, as_tensor, value_of, wrap
from ..passes import Sweeps
from ..passes.discard import identity
from ..transforms.trace import inside_transform
from ..transforms.trees import leaves, leaves_along, rebuild, tree_map
from .report import GradientError, Report

Function = Callable[..., Any]
Pullback = Callable[[Sequence[Array]], list[Array]]  # None for an input with no claim


class Input(NamedTuple):
    argument: int | str | None  # None for an upstream gradient
    label: str
    value: Array


class Subject(ABC):
    inputs: list[Input]
    constants: Sequence[Any] = ()  # the arguments that are left alone
    used: Array = True  # the entries of a single result that matter
    summed = False  # the pullback knows only the gradient of the sum of the result

    @abstractmethod
    def evaluate(self, values: Sequence[Array]) -> list[Array]: ...

    @abstractmethod
    def linearize(self, values: Sequence[Array]) -> tuple[list[Array], Pullback]: ...


class Recorded(Subject):
    """A function of tensors, whose pullback is the engine's."""

    def __init__(self, inputs: list[Input], run: Callable[[list[Tensor]], Any], constants: Any = ()) -> None:
        self.inputs, self.run, self.constants = inputs, run, constants

    def trace(self, values: Sequence[Array]) -> tuple[list[Tensor], list[Tensor]]:
        # Recorded even when only the value is wanted: the function may take gradients of its own.
        xs = [wrap(value[()], leaf(value)) for value in values]
        return xs, inside_transform(lambda: [as_tensor(y) for y in results(self.run(xs))])

    def evaluate(self, values: Sequence[Array]) -> list[Array]:
        return [value_of(y) for y in self.trace(values)[1]]

    def linearize(self, values: Sequence[Array]) -> tuple[list[Array], Pullback]:
        xs, ys = self.trace(values)
        sweeps = Sweeps(ys, xs)

        def pull(seeds: Sequence[Array]) -> list[Array]:
            return sweeps([seed.astype(y.dtype)[()] for seed, y in zip(seeds, ys)], record=False)

        return [value_of(y) for y in ys], pull

    def derivative(self, rng: np.random.Generator) -> "Recorded":
        """The pullback as a function of the inputs and the upstream gradient: one order up."""
        count = len(self.inputs)
        ys = self.evaluate([item.value for item in self.inputs])
        seeds = [np.where(np.isfinite(y), signed(rng, y.shape), 0.0) for y in ys]

        def run(tensors: list[Tensor]) -> list[Array]:
            xs, ys = tensors[:count], [as_tensor(y) for y in results(self.run(tensors[:count]))]
            seeds = [as_tensor(g, y.dtype) for g, y in zip(tensors[count:], ys)]
            return Sweeps(ys, xs)([g if self.used is True else g * self.used for g in seeds], record=True)

        upstream = [Input(None, "the upstream gradient", seed) for seed in seeds]
        return Recorded(self.inputs + upstream, run, self.constants)


class Arguments:
    """A call's arguments, split into the floating-point leaves and the rest."""

    def __init__(self, args: Sequence[Any]) -> None:
        self.args = list(args)
        self.leaves = leaves(self.args)
        self.slots = [slot for slot, item in enumerate(self.leaves) if is_floating(item)]
        self.constants = [item for item in self.leaves if not is_floating(item)]
        self.arrays = [
            slot
            for slot, item in enumerate(self.leaves)
            if isinstance(item, (np.ndarray, Tensor)) and not is_floating(item)
        ]
        places = [(position, path) for position, arg in enumerate(args) for path in paths(arg)]
        self.inputs = [
            Input(places[slot][0], "argument {}{}".format(*places[slot]), widened(self.leaves[slot]))
            for slot in self.slots
        ]

    def filled(self, values: Sequence[Any]) -> list[Any]:
        """The arguments with `values` in place. The rest are copies, which the function may write to."""
        items = list(self.leaves)
        for slot in self.arrays:
            items[slot] = copy.copy(items[slot])
        for slot, value in zip(self.slots, values):
            items[slot] = value
        filled: list[Any] = rebuild(self.args, items)
        return filled


def engine_subject(f: Function, args: Arguments, params: dict[str, Tensor], rewind: Function) -> Recorded:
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
        rewind()
        for parameter, value in frozen:
            install(parameter, value, None)
        for home, x in zip(homes, xs):
            if home is not None:
                install(home, value_of(x), node_of(x))
        return f(*args.filled([identity(x) for x in xs[: len(given)]]))  # not leaves, so `f` may write

    return Recorded(inputs, run, args.constants)


class HandWritten(Subject):
    """Plain NumPy code with a hand-derived `grad(*args)` or `vjp(g, out, *args)`."""

    def __init__(self, f: Function, args: Arguments, rule: Function, is_vjp: bool, rewind: Function) -> None:
        self.f, self.args, self.rule, self.is_vjp, self.rewind = f, args, rule, is_vjp, rewind
        self.inputs, self.constants = args.inputs, args.constants

    def call(self, function: Function, values: Sequence[Array], *first: Any) -> Any:
        self.rewind()
        given = [self.args.leaves[slot] for slot in self.args.slots]
        fresh = [laid_out(v, like) if hasattr(like, "__len__") else v[()] for v, like in zip(values, given)]
        args = tree_map(
            lambda item: item.numpy() if isinstance(item, Tensor) else item, self.args.filled(fresh)
        )
        return function(*first, *args)

    def evaluate(self, values: Sequence[Array]) -> list[Array]:
        return [np.array(y) for y in results(self.call(self.f, values))]

    def linearize(self, values: Sequence[Array]) -> tuple[list[Array], Pullback]:
        out = self.call(self.f, values)
        ys = [np.array(y) for y in results(out)]
        if not self.is_vjp:
            return ys, self.from_jacobians(ys, self.per_input(self.call(self.rule, values)))

        def pull(seeds: Sequence[Array]) -> list[Array]:
            self.call(self.f, values)  # a course exercise's forward pass leaves a cache for its backward
            remaining = iter(seeds)
            g = [np.array(next(remaining))[()] if is_floating(y) else None for y in originals]
            y = [np.array(y)[()] if is_floating(y) else y for y in originals]
            grads = self.per_input(self.call(self.rule, values, rebuild(out, g), rebuild(out, y)))
            return [g if g is None else fitted(g, item) for g, item in zip(grads, self.inputs)]

        originals = [np.array(y) if is_floating(y) else y for y in leaves(out)]
        return ys, pull

    def from_jacobians(self, ys: list[Array], jacobians: list[Array]) -> Pullback:
        if len({y.shape for y in ys}) > 1:
            raise TypeError("grad= needs f to return one array, or a list of numbers: pass vjp= instead")
        joined = np.stack if len(ys) > 1 else operator.itemgetter(0)
        y = joined(ys)
        pairs = [(J, item) for J, item in zip(jacobians, self.inputs) if J is not None]
        self.summed = y.size > 1 and any(J.shape != y.shape + item.value.shape for J, item in pairs)

        def product(seed: Array, jacobian: Array, item: Input) -> Array:
            if not self.summed and jacobian.shape == y.shape + item.value.shape:
                return np.tensordot(seed[seed != 0], jacobian[seed != 0], 1)
            return fitted(jacobian, item) * seed.flat[np.argmax(abs(seed))]

        return lambda seeds: [
            J if J is None else product(joined(seeds), J, item) for J, item in zip(jacobians, self.inputs)
        ]

    def per_input(self, returned: Any) -> list[Array]:
        """What the user's rule returned, as an array or None for each input."""
        args = self.args.args
        floating = sorted({item.argument for item in self.inputs if isinstance(item.argument, int)})
        several = isinstance(returned, (tuple, list))
        if len(floating) == 1:
            whole = args[floating[0]]
            boxed = isinstance(returned, tuple) or (several and len(args) > 1 and None in map(kind, returned))
            if isinstance(whole, (tuple, list)) and several and len(returned) == len(whole):
                boxed = len(whole) == len(args) and kind(returned[floating[0]]) is kind(whole)
            if not boxed:
                returned, several = (returned,), True
        if not several or len(returned) not in (len(args), len(floating)):
            raise TypeError(
                f"the gradient must be a tuple with an entry for each of the {len(args)} arguments, not "
                f"{f'{len(returned)} entries' if several else 'one array'}: use None for an argument to skip"
            )
        by_position = dict(zip(range(len(args)) if len(returned) == len(args) else floating, returned))
        found: list[Any] = []
        for position, arg in enumerate(args):
            if position in floating and by_position[position] is not None:
                found += leaves_along(arg, by_position[position], f"the gradient of argument {position}")
            else:
                found += [None] * len(leaves(arg))
        if all(found[slot] is None for slot in self.args.slots):
            raise TypeError("the gradient function returned None: return the gradient")
        return [None if found[slot] is None else np.array(found[slot], float) for slot in self.args.slots]


def kind(item: Any) -> type | None:
    return None if item is None else list if isinstance(item, (list, tuple)) else type(item)


def fitted(grad: Array, item: Input) -> Array:
    """`grad`, once its shape is known to be that of the input."""
    shape = item.value.shape
    if grad.shape == shape or grad.size == item.value.size == 1:
        return grad.reshape(shape)
    hint = None
    if grad.shape == shape[::-1]:
        hint = "the gradient is transposed"
    elif grad.ndim >= len(shape) and all(n in (1, m) for n, m in zip(shape[::-1], grad.shape[::-1])):
        hint = "a sum over the broadcast axes is missing"
    failure = f"wrong gradient for {item.label}: it has shape {grad.shape}, not {shape}"
    raise GradientError(Report(failure=failure, argument=item.argument, hint=hint))


def results(out: Any) -> list[Any]:
    """The floating-point leaves of what a function returned."""
    found = [out] if is_floating(out) else [y for y in leaves(out) if is_floating(y)]
    # `max(x, 0)` gives an int for some x.
    found = found or [np.asarray(value_of(y), float) for y in leaves(out) if isinstance(y, int)]
    if not found:
        raise TypeError(f"f returned no floating-point value to differentiate, only {type(out).__name__}")
    return found


def is_floating(item: Any) -> bool:
    if isinstance(item, (np.ndarray, np.generic, Tensor)):
        code = item.dtype.kind
    else:
        numeric = isinstance(item, (float, complex)) or hasattr(item, "__array__")
        code = np.asarray(item).dtype.kind if numeric else "O"
    if code == "c":
        raise TypeError("gradcheck works on real numbers: split complex values into two real arrays")
    return code == "f"


def widened(item: Any) -> Array:
    value = value_of(item)
    return laid_out(np.asarray(value, np.float64), value)


def laid_out(value: Array, like: Any) -> Array:
    """A float64 copy of `value` with the memory layout of `like`, on which a faulty rule may depend."""
    if not isinstance(like, np.ndarray) or like.flags.c_contiguous:
        return np.array(value, np.float64, order="C")
    backwards = tuple(axis for axis, stride in enumerate(like.strides) if stride < 0)
    if np.flip(like, backwards).flags.forc:
        out = np.empty_like(like, np.float64)
    else:
        out = np.empty_like(like, np.float64, shape=(*like.shape[:-1], 2 * like.shape[-1]))[..., ::2]
    out = np.flip(out, backwards)
    out[...] = value
    return out


def paths(tree: Any) -> Iterator[str]:
    """How to reach each leaf, as in `['w'][0]`."""
    if isinstance(tree, (dict, list, tuple)):
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from (f"[{key!r}]{path}" for path in paths(item))
    elif tree is not None:
        yield ""


def signed(rng: np.random.Generator, shape: Any) -> Array:
    """Random weights of either sign, none so small that it would hide its element."""
    draws = rng.uniform(-0.4, 0.4, shape)
    return np.asarray(draws + np.copysign(0.5, draws))
