"""The names of HIPS autograd that are not NumPy's or SciPy's, so that its programs need only new imports.

They keep its conventions: `argnum`, the order of arguments, and a complex gradient conjugate to ours.
"""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from . import transforms
from .arrays import Array
from .check import gradcheck
from .core import Op
from .core import value_of as getval  # noqa: F401
from .ops.primitive import primitive  # noqa: F401
from .transforms import checkpoint  # noqa: F401
from .transforms.trees import leaves, rebuild, tree_map

Function = Callable[..., Any]
Argnum = int | tuple[int, ...]


def conjugated(tree: Any) -> Any:
    return tree_map(lambda x: np.conj(x) if np.iscomplexobj(x) else x, tree)


def operator(of_one: Callable[[Function, Any], Any]) -> Callable[..., Function]:
    """HIPS's form of `of_one(f, x)`: it takes a function, and gives a function of the same arguments."""

    def transform(fun: Function, argnum: Argnum = 0) -> Function:
        def evaluate(*args: Any, **kwargs: Any) -> Any:
            def f(x: Any) -> Any:
                given = list(args)
                for position, item in [(argnum, x)] if isinstance(argnum, int) else zip(argnum, x):
                    given[position] = item
                return fun(*given, **kwargs)

            return of_one(f, args[argnum] if isinstance(argnum, int) else tuple(args[i] for i in argnum))

        return evaluate

    return transform


def pullback_at(f: Function, x: Any) -> tuple[Function, Any]:
    out, pullback = transforms.vjp(f, x)
    return lambda g: conjugated(pullback(conjugated(g))[0]), out


grad = operator(lambda f, x: conjugated(transforms.grad(f)(x)))
elementwise_grad = operator(lambda f, x: grad(lambda x: np.sum(f(x)))(x))
holomorphic_grad = operator(lambda f, x: grad(lambda x: np.real(f(x)))(x))
make_vjp = operator(pullback_at)
make_jvp = operator(lambda f, x: lambda v: transforms.jvp(f, (x,), (v,)))
make_hvp = operator(lambda f, x: pullback_at(grad(f), x))
deriv = operator(lambda f, x: make_jvp(f)(x)(tree_map(np.ones_like, x))[1])
jacobian, hessian = (
    operator(lambda f, x: transforms.jacobian(f)(x)),
    operator(lambda f, x: transforms.hessian(f)(x)),
)


@operator
def value_and_grad(f: Function, x: Any) -> tuple[Any, Any]:
    value, gradient = transforms.value_and_grad(f)(x)
    return value, conjugated(gradient)


@operator
def grad_and_aux(f: Function, x: Any) -> tuple[Any, Any]:
    gradient, aux = transforms.grad(f, has_aux=True)(x)
    return conjugated(gradient), aux


def vector_jacobian_product(fun: Function, argnum: Argnum = 0) -> Function:
    """The vector is one more argument, after those of `fun`."""
    return lambda *args, **kwargs: make_vjp(fun, argnum)(*args[:-1], **kwargs)[0](args[-1])


def hessian_vector_product(fun: Function, argnum: Argnum = 0) -> Function:
    return vector_jacobian_product(grad(fun, argnum), argnum)


tensor_jacobian_product, hessian_tensor_product = vector_jacobian_product, hessian_vector_product


def defvjp(op: Op, *makers: Function | None, argnums: Any = None) -> None:
    """Give a `primitive` its rules, each as `maker(out, *args)(g)`."""

    def as_rule(maker: Function) -> Function:
        return lambda g, *args, **kwargs: conjugated(maker(*args, **kwargs)(conjugated(g)))

    def missing(*args: Any, **kwargs: Any) -> None:
        raise TypeError(f"{op.name} has no rule for this argument: give defvjp one, or None")

    rules = dict(zip(argnums or range(len(makers)), [maker and as_rule(maker) for maker in makers]))
    op.rules = [rules.get(position, missing) for position in range(max(rules) + 1)]


def check_grads(fun: Function, argnum: Argnum = 0, modes: Any = None, order: int = 2) -> Function:
    return operator(lambda f, x: gradcheck(f, x, order=order))(fun, argnum)


def flatten(value: Any) -> tuple[Array, Function]:
    """The entries of nested containers as one vector, with dicts in sorted order; and the way back."""
    value = with_sorted_keys(value)
    shapes = [np.shape(leaf) for leaf in leaves(value)]
    spans = list(pairwise(accumulate(map(math.prod, shapes), initial=0)))

    def unflatten(vector: Array) -> Any:
        return rebuild(value, [vector[a:b].reshape(shape) for (a, b), shape in zip(spans, shapes)])

    return np.concatenate(leaves(value) or [[]], None), unflatten


def with_sorted_keys(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: with_sorted_keys(tree[key]) for key in sorted(tree)}
    return type(tree)(map(with_sorted_keys, tree)) if type(tree) in (list, tuple) else tree


def flatten_func(func: Function, example: Any) -> tuple[Function, Function, Array]:
    start, unflatten = flatten(example)
    return lambda x, *args: flatten(func(unflatten(x), *args))[0], unflatten, start


def descend(gradient: Function, start: Any, callback: Any, steps: int, change: Function) -> Any:
    x, unflatten = flatten(start)
    for i in range(steps):
        g = flatten(gradient(unflatten(x), i))[0]
        if callback:
            callback(unflatten(x), i, unflatten(g))
        x = x - change(g, i + 1)
    return unflatten(x)


def average(start: float, decay: float) -> Function:
    """A function that takes in one more value, and gives the exponential moving average."""
    state = [start]

    def update(value: Array) -> Array:
        state[0] = decay * state[0] + (1 - decay) * value
        return state[0]

    return update


def sgd(
    grad: Function,
    x0: Any,
    callback: Any = None,
    num_iters: int = 200,
    step_size: float = 0.1,
    mass: float = 0.9,
) -> Any:
    mean = average(0, mass)
    return descend(grad, x0, callback, num_iters, lambda g, n: step_size * mean(g))


def rmsprop(
    grad: Function,
    x0: Any,
    callback: Any = None,
    num_iters: int = 100,
    step_size: float = 0.1,
    gamma: float = 0.9,
    eps: float = 1e-8,
) -> Any:
    square = average(1, gamma)
    return descend(grad, x0, callback, num_iters, lambda g, n: step_size * g / (square(g * g) ** 0.5 + eps))


def adam(
    grad: Function,
    x0: Any,
    callback: Any = None,
    num_iters: int = 100,
    step_size: float = 0.001,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
) -> Any:
    mean, square = average(0, b1), average(0, b2)

    def change(g: Array, n: int) -> Array:
        return step_size * mean(g) / (1 - b1**n) / ((square(g * g) / (1 - b2**n)) ** 0.5 + eps)

    return descend(grad, x0, callback, num_iters, change)
