"""Ops that work entry by entry. A rule is `g` times the derivative; the pass undoes broadcasting."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import FUNCTIONS, Array, Op, Tensor, as_tensor, implements, value_of, wrap
from ..engine.op import Rule
from ..engine.operands import real_array

LN2, LN10 = math.log(2), math.log(10)


def elementwise(
    ufunc: Any, *rules: Rule | None, forward: Callable[..., Array] | None = None, selects: bool = False
) -> Op:
    op = Op(ufunc.__name__, forward or ufunc, *rules, elementwise=True, selects=selects)
    FUNCTIONS[ufunc] = op.apply
    return op


def zero(g: Array, *_: Any, **settings: Any) -> Array:
    """The rule of a step function."""
    return np.zeros_like(value_of(g))


# Arithmetic. On scalars Python's operators are several times quicker than the ufuncs.

add = elementwise(np.add, lambda g, out, a, b: g, lambda g, out, a, b: g, forward=operator.add)
subtract = elementwise(np.subtract, lambda g, out, a, b: g, lambda g, out, a, b: -g, forward=operator.sub)
multiply = elementwise(
    np.multiply, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a, forward=operator.mul
)
divide = elementwise(
    np.divide,
    lambda g, out, a, b: g / b,
    lambda g, out, a, b: -(g / b) * out,  # not a / b**2, which underflows long before the quotient does
    forward=operator.truediv,
)
negative = elementwise(np.negative, lambda g, out, x: -g, forward=operator.neg)
positive = elementwise(np.positive, lambda g, out, x: g)
reciprocal = elementwise(np.reciprocal, lambda g, out, x: -(g * out) * out)
square = elementwise(np.square, lambda g, out, x: g * (2 * x))
sqrt = elementwise(np.sqrt, lambda g, out, x: g / (2 * out))


def power_base(g: Array, out: Array, a: Array, b: Array) -> Array:
    if isinstance(b, (int, float)):
        return zero(g) if b == 0 else g * (b * (a if b == 2 else a ** (b - 1)))
    b = b.astype(out.dtype, copy=False)  # an unsigned exponent would wrap around below 0
    # x**0 is constant at 0 too. Elsewhere b - 1 must stay, for the mixed second derivative.
    return g * (b * a ** np.where((a == 0) & (b == 0), 1, b - 1))


def power_exponent(g: Array, out: Array, a: Array, b: Array) -> Array:
    return g * (out * np.log(np.where(a == 0, 1, a).astype(out.dtype)))  # 0**b is flat in b


power = elementwise(np.power, power_base, power_exponent, forward=operator.pow)

# Exponentials and trigonometry

exp = elementwise(np.exp, lambda g, out, x: g * out)
log = elementwise(np.log, lambda g, out, x: g / x)
log1p = elementwise(np.log1p, lambda g, out, x: g / (1 + x))
sin = elementwise(np.sin, lambda g, out, x: g * np.cos(x))
cos = elementwise(np.cos, lambda g, out, x: -g * np.sin(x))
tanh = elementwise(np.tanh, lambda g, out, x: g * (1 - out * out))


def logistic(x: Array) -> Array:
    with np.errstate(over="ignore"):  # 1 / inf is the right answer
        return 1 / (1 + np.exp(-x))


sigmoid = Op("sigmoid", logistic, lambda g, out, x: g * (out * (1 - out)), elementwise=True)
FUNCTIONS["sigmoid"] = sigmoid.apply

# Kinks and choices

absolute = elementwise(np.absolute, lambda g, out, x: g * np.sign(value_of(x)))


def share(wins: Array, a: Array, b: Array, g: Array) -> Array:
    """`g` where this operand wins, and half of it at a tie."""
    tie = value_of(a) == value_of(b)
    return g * np.where(tie, 0.5, wins).astype(g.dtype) if np.any(tie) else g * wins


maximum = elementwise(
    np.maximum,
    lambda g, out, a, b: share(~(a < b), a, b, g),
    lambda g, out, a, b: share(~(b < a), a, b, g),
    selects=True,
)
minimum = elementwise(
    np.minimum,
    lambda g, out, a, b: share(~(a > b), a, b, g),
    lambda g, out, a, b: share(~(b > a), a, b, g),
    selects=True,
)
select = Op(
    "where",
    np.where,
    None,
    lambda g, out, condition, a, b: np.where(condition, g, 0),
    lambda g, out, condition, a, b: np.where(condition, 0, g),
    elementwise=True,
    selects=True,
)


@implements(np.where)
def where(condition: Array, *choices: Array) -> Any:
    condition = np.asarray(value_of(condition), bool)
    if not choices:
        return np.nonzero(condition)
    return select(condition, *choices)


cast = Op(
    "astype",
    lambda x, dtype: x.astype(dtype),
    lambda g, out, x, dtype: g.astype(x.dtype),
    elementwise=True,
)


@implements(np.astype)
def astype(x: Tensor, dtype: Any, *, copy: bool = True) -> Any:
    if not copy and x.dtype == dtype:
        return x
    if np.dtype(dtype).kind != "f":  # a step function, or an error
        return wrap(real_array(value_of(x), dtype, copy=True))
    return cast(as_tensor(x), dtype=np.dtype(dtype))
