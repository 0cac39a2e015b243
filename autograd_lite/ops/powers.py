"""Powers and roots."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Array, Op, as_tensor, implements, value_of
from ..engine.backward import recorded_values
from .elementwise import elementwise, zero

# Lengths such as abs and norm, each with a function of the same arguments that gives its square.
SQUARES: dict[Op, Callable[..., Array]] = {}


def power_base(g: Array, out: Array, a: Array, b: Array) -> Array:
    if isinstance(b, (int, float)):
        if b > 0:
            return g * (b * (a if b == 2 else a ** (b - 1)))
        return zero(g) if b == 0 else (g * out) * (b / a)  # a**(b - 1) overflows before the result does
    b = b.astype(out.dtype, copy=False)  # an unsigned exponent would wrap around below 0
    negative = value_of(b) < 0
    # x**0 is constant at 0 too. Elsewhere b - 1 must stay, for the mixed second derivative.
    exponent = np.where((a == 0) & (b == 0), 1, b - 1)
    if negative.any():
        return g * a ** np.where(negative, b, exponent) * (b / np.where(negative, a, 1))
    return g * (b * a**exponent)


def power_exponent(g: Array, out: Array, a: Array, b: Array) -> Array:
    return g * (out * np.log(np.where(a == 0, 1, a).astype(out.dtype)))  # 0**b is flat in b


raised = Op("power", operator.pow, power_base, power_exponent, elementwise=True)
squared = Op("square", np.square, lambda g, out, x: g * (2 * x), elementwise=True)
sqrt = elementwise(np.sqrt, lambda g, out, x: g / (2 * out))
cbrt = elementwise(np.cbrt, lambda g, out, x: g / (3 * out * out))


@implements(np.power)
def power(a: Array, b: Array) -> Any:
    out, node = raised.apply(a, b), getattr(a, "_node", None)
    return out if node is None or node.op not in SQUARES else smooth_at_zero(out, a, b)


@implements(np.square)
def square(x: Array) -> Any:
    out, node = squared.apply(x), getattr(x, "_node", None)
    return out if node is None or node.op not in SQUARES else smooth_at_zero(out, x, 2)


def smooth_at_zero(out: Array, length: Array, exponent: Any) -> Any:
    """`norm(x)**2` has a Hessian at 0, which the chain rule loses at the kink. Add a 0 that has it."""
    node, values = length._node, value_of(length)
    if values is not node.out or values.all():
        return out
    exponent = value_of(as_tensor(exponent))
    if exponent.ndim or not (exponent > 0 and exponent % 2 == 0):
        return out
    square = SQUARES[node.op](*recorded_values(node)[0], **node.settings)
    return out + np.where(values == 0, square, 0) ** int(exponent // 2)


@implements(np.float_power)
def float_power(a: Array, b: Array) -> Any:
    return power(as_tensor(a, np.float64), as_tensor(b, np.float64))
