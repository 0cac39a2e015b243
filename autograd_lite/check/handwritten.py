"""Plain NumPy code with a hand-derived `grad(*args)` or `vjp(g, out, *args)`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..core import Tensor, value_of
from ..transforms.trees import leaves, leaves_along, rebuild, tree_map
from .arguments import Arguments, Input, as_numpy, is_floating, shape_of_numbers
from .isolation import Isolation
from .report import GradientError, Report
from .subjects import Function, Pullback, Subject, results
from .vectors import laid_out, largest


class HandWritten(Subject):
    def __init__(self, f: Function, args: Arguments, rule: Function, is_vjp: bool, isolation: Isolation):
        self.f, self.args, self.rule, self.is_vjp, self.isolation = f, args, rule, is_vjp, isolation
        self.inputs, self.constants = args.inputs, args.constants
        self.unasked: list[int] = []  # the slots of the integers that the rule gave a gradient for

    def call(self, function: Function, values: Sequence[Array], *first: Any) -> Any:
        def run() -> Any:
            given = [self.args.leaves[slot] for slot in self.args.slots]
            fresh = [v[()] if np.isscalar(like) else laid_out(v, like) for v, like in zip(values, given)]
            args = tree_map(lambda x: x.numpy() if isinstance(x, Tensor) else x, self.args.filled(fresh))
            return function(*tree_map(np_copy, first), *args)

        return self.isolation.call(run)

    def evaluate(self, values: Sequence[Array]) -> list[Array]:
        return self.arrays_in(self.call(self.f, values))

    def arrays_in(self, out: Any) -> list[Array]:
        if self.is_vjp:
            return [np.array(as_numpy(y)) for y in results(out)]
        ys = [np.array(as_numpy(y)) for y in results(np.add(out, 0.0) if shape_of_numbers(out) else out)]
        if len({y.shape for y in ys}) > 1:
            raise TypeError("grad= needs f to return one array, or a list of numbers: pass vjp= instead")
        return [np.stack(ys)] if len(ys) > 1 else ys

    def linearize(self, values: Sequence[Array]) -> tuple[list[Array], Pullback]:
        out = self.call(self.f, values)
        ys = self.arrays_in(out)
        if not self.is_vjp:
            return ys, self.from_jacobians(ys[0], self.per_input(self.call(self.rule, values)))
        originals = [np.array(as_numpy(y))[()] if is_floating(y) else y for y in leaves(out)]

        def pull(seeds: Sequence[Array]) -> list[Array]:
            self.call(self.f, values)  # a course exercise's forward pass leaves a cache for its backward
            remaining = iter(seeds)
            g = [next(remaining)[()] if is_floating(y) else None for y in originals]
            grads = self.per_input(self.call(self.rule, values, rebuild(out, g), rebuild(out, originals)))
            return [g if g is None else fitted(g, item, ys) for g, item in zip(grads, self.inputs)]

        return ys, pull

    def from_jacobians(self, y: Array, jacobians: list[Array]) -> Pullback:
        """Of a complex result, a Jacobian holds the plain derivatives, so its conjugate pulls back."""
        pairs = [(J, item) for J, item in zip(jacobians, self.inputs) if J is not None]
        self.summed = y.size > 1 and all(is_gradient(J, item) for J, item in pairs)
        self.jacobian_of = None if self.summed or y.size < 2 else y.shape

        def product(seed: Array, jacobian: Array, item: Input) -> Array:
            x = item.value
            if self.summed or (y.size < 2 and jacobian.shape not in (y.shape + x.shape, (1, x.size))):
                seed, matrix = seed.flat[[np.argmax(abs(seed))]], fitted(jacobian, item).reshape(1, x.size)
            elif jacobian.shape in (y.shape + x.shape, (y.size, x.size)):
                seed, matrix = seed.ravel(), jacobian.reshape(y.size, x.size)
            else:
                raise misshapen(jacobian, item, y.shape)
            rows = np.flatnonzero(seed)
            matrix = matrix[rows].conj() if y.dtype.kind == "c" else matrix[rows]
            return fitted((matrix.T @ seed[rows]).reshape(x.shape), item, [y])

        return lambda seeds: [
            J if J is None else product(seeds[0], J, item) for J, item in zip(jacobians, self.inputs)
        ]

    def per_input(self, returned: Any) -> list[Array]:
        """What the user's rule returned, as an array, a sparse matrix or None for each input."""
        args, found = self.args, []
        by_position = self.per_argument(returned)
        for position, arg in enumerate(args.args):
            if position in args.positions and by_position.get(position) is not None:
                found += leaves_along(arg, by_position[position], f"the gradient of argument {position}")
            else:
                found += [None] * len(leaves(arg))
        self.unasked = [slot for slot in args.integers if found[slot] is not None]
        if all(found[slot] is None for slot in args.slots + self.unasked):
            raise TypeError("the gradient function returned None: return the gradient")
        return [numeric(found[slot]) for slot in args.slots]

    def per_argument(self, returned: Any) -> dict[int, Any]:
        """The rule may answer for the arguments that are checked, for the floating-point ones, or for all."""
        args, checked = self.args.given, {item.argument for item in self.inputs}
        chosen = [position for position in self.args.positions if position in checked]
        floating = sorted({at for (at, _), kind in zip(self.args.places, self.args.kinds) if kind in "fc"})
        several = isinstance(returned, (tuple, list))
        if len(chosen) == 1:
            whole = args[chosen[0]]
            boxed = isinstance(returned, tuple) or (several and len(args) > 1 and None in map(form, returned))
            if isinstance(whole, (tuple, list)) and several and len(returned) == len(whole):
                boxed = len(whole) == len(args) and form(returned[chosen[0]]) is form(whole)
            elif isinstance(returned, list) and len(returned) == len(args) > 1:
                mine = returned[chosen[0]]
                boxed |= isinstance(whole, float | np.ndarray) and np.shape(mine) == np.shape(whole) != ()
            if not boxed:
                returned, several = (returned,), True
        for positions in (chosen, floating, range(len(args))) if several else ():
            if len(returned) == len(positions):
                return dict(zip(positions, returned))
        raise TypeError(
            f"the gradient must be a tuple with an entry for each of the {len(args)} arguments, not "
            f"{f'{len(returned)} entries' if several else 'one array'}: use None for an argument to skip"
        )


def np_copy(item: Any) -> Any:
    return item.copy() if isinstance(item, np.ndarray) else item


def form(item: Any) -> type | None:
    return None if item is None else list if isinstance(item, (list, tuple)) else type(item)


def numeric(grad: Any) -> Array:
    """A copy in double precision. A sparse matrix stays sparse."""
    if grad is None:
        return None
    if hasattr(grad, "tocsr") and grad.ndim == 2:
        return grad.tocsr(copy=True)
    array = np.asarray(grad.toarray() if hasattr(grad, "toarray") else as_numpy(value_of(grad)))
    if array.dtype == object and any(item is None for item in array.flat):
        raise TypeError("a gradient holds None among its numbers")
    return np.array(array, complex if array.dtype.kind == "c" else float)


def is_gradient(grad: Array, item: Input) -> bool:
    return bool(grad.shape == item.value.shape or np.prod(grad.shape) == item.value.size == 1)


def fitted(grad: Array, item: Input, results: Sequence[Array] | None = None) -> Array:
    """`grad` in the shape of the input and, given the `results`, real or complex as the input is."""
    if not is_gradient(grad, item):
        raise misshapen(grad, item)
    grad = (grad.toarray() if hasattr(grad, "toarray") else grad).reshape(item.value.shape)
    if results is None or item.value.dtype.kind == "c":
        return grad if results is None else grad.astype(complex)
    # Through a complex result, a real input takes the real part, as it does in the engine.
    if largest(grad.imag) > 1e-6 * max(largest(grad.real), 1e-6) and not any(map(np.iscomplexobj, results)):
        failure = f"wrong gradient for {item.label}: it is complex, but the argument and the result are real"
        raise GradientError(Report(failure=failure, argument=item.argument, hint="return its real part"))
    return grad.real


def misshapen(grad: Array, item: Input, rows: tuple[int, ...] = ()) -> GradientError:
    """The error for a gradient of the wrong shape, or for a Jacobian of a result of shape `rows`."""
    shape, what, hint = item.value.shape, "Jacobian" if rows else "gradient", None
    if grad.shape in ((rows + shape)[::-1], shape + rows):
        hint = f"the {what} is transposed"
    elif rows:
        hint = "a Jacobian has the axes of the result, then those of the argument"
    elif grad.ndim >= len(shape) and all(n in (1, m) for n, m in zip(shape[::-1], grad.shape[::-1])):
        hint = "a sum over the broadcast axes is missing"
    failure = f"wrong {what} for {item.label}: it has shape {grad.shape}, not {rows + shape}"
    return GradientError(Report(failure=failure, argument=item.argument, hint=hint))
