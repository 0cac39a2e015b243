"""Powers and roots."""

import operator
from typing import Any

import numpy as np

from ..arrays import Array, declares, implements, known
from ..core import Op, as_tensor, value_of
from .arguments import widened
from .elementwise import elementwise, zero


def power_base(g: Array, out: Array, a: Array, b: Array) -> Array:
    if isinstance(b, (int, float)):
        if b > 0:
            return g * (b * (a if b == 2 else a ** (b - 1)))
        return zero(g) if b == 0 else (g * out) * (b / a)  # a**(b - 1) overflows before the result does
    b = b.astype(out.dtype, copy=False)  # an unsigned exponent would wrap around below 0
    negative = b < 0
    # x**0 is constant at 0 too. Elsewhere b - 1 must stay, for the mixed second derivative.
    exponent = np.where((a == 0) & (b == 0), 1, b - 1)
    if negative.any():
        return g * a ** np.where(negative, b, exponent) * (b / np.where(negative, a, 1))
    return g * (b * a**exponent)


def power_exponent(g: Array, out: Array, a: Array, b: Array) -> Array:
    return g * (out * np.log(np.where(a == 0, 1, a).astype(out.dtype)))  # 0**b is flat in b


powered = Op("power", operator.pow, power_base, power_exponent, elementwise=True)
squared = Op("square", np.square, lambda g, out, x: g * (2 * x), elementwise=True)
sqrt = elementwise(np.sqrt, lambda g, out, x: g / (2 * out))
cbrt = elementwise(np.cbrt, lambda g, out, x: g / (3 * out * out))


@implements(np.power)
def power(a: Array, b: Array) -> Any:
    return even_power(powered(a, b), a, b)


@implements(np.square)
def square(x: Array) -> Any:
    return even_power(squared(x), x, 2)


def even_power(out: Array, length: Array, exponent: Any) -> Any:
    """Where a length is 0, raise its square instead. That is a polynomial, with every derivative."""
    if not declares(length, "square") or not out.requires_grad or not (zero := length == 0).any():
        return out
    exponent = value_of(as_tensor(exponent))
    if exponent.ndim or exponent.dtype.kind == "c" or not (exponent > 0 and exponent % 2 == 0):
        return out
    squares: Array = known(length, "square")
    return np.where(zero, np.where(zero, squares, 0) ** int(exponent // 2), out)[()]


@implements(np.float_power)
def float_power(a: Array, b: Array) -> Any:
    return power(widened(a), widened(b))
