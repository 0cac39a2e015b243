"""Smooth ops that work entry by entry. A rule is `g` times the derivative; the pass undoes broadcasting."""

import copy
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import kernels
from ..arrays import FUNCTIONS, Array, constant, declare, fresh, implements
from ..arrays.methods import FOR_LARGE
from ..core import Op, Tensor
from ..core.graph import Rule
from ..kernels import large
from ..passes.watch import is_batched
from .arguments import floating, worth_a_kernel
from .batching import one_operand
from .fused import fused

LN2, LN10 = math.log(2), math.log(10)


def elementwise(
    ufunc: Any, *rules: Rule | None, forward: Callable[..., Array] | None = None, **flags: Any
) -> Op:
    op = Op(ufunc.__name__, forward or ufunc, *rules, elementwise=True, **flags)
    FUNCTIONS[ufunc] = op
    return op


def with_kernel(name: str, definition: Callable[..., Any], passes: int, on_result: bool = False) -> Any:
    """`definition(x, **numbers)`, which costs so many `passes`, with the kernel of this name for large `x`.

    If the kernel's vjp works `on_result`, the graph need not keep `x`.
    """

    def forward(x: Array, save: bool, **numbers: float) -> tuple[Array]:
        return (kernels.elementwise.sweep(getattr(kernels.elementwise, name), x, None, *numbers.values()),)

    def backward(g: Array, out: Any, wanted: Any, x: Array, **numbers: float) -> tuple[Array]:
        vjp = getattr(kernels.elementwise, name + "_vjp")
        return (kernels.elementwise.sweep(vjp, out[0] if on_result else x, g, *numbers.values()),)

    def is_large(x: Array, **numbers: float) -> bool:
        return worth_a_kernel(x, passes)

    function = fused(
        name,
        definition,
        forward,
        backward,
        is_large,
        reads_out=on_result,
        reads_args=not on_result,
        samples=one_operand,
    )
    if not isinstance(definition, Op):
        return function

    def call(x: Array) -> Any:
        """On small values an op's whole cost is its overhead, so they go straight to it."""
        work = passes * math.prod(shape) if isinstance(x, Tensor) and (shape := x.shape) else 0
        if work and (work >= kernels.WORTH_COMPILING or kernels.forced_on or is_batched()):
            return function(x)
        return definition(x)

    return call


def zero(g: Array, *_: Any, **params: Any) -> Array:
    """The rule of a step function."""
    return np.zeros_like(g)


def as_divisor(length: Array) -> Array:
    """`length` with infinity for 0, so that the direction `x / length` of a zero vector is 0."""
    return length if length.all() else np.where(length == 0, np.inf, length)


# Arithmetic. `large.add` is Python's `+`, which on scalars is several times quicker than the ufunc.

add = elementwise(
    np.add,
    lambda g, out, a, b: g,
    lambda g, out, a, b: g,
    forward=operator.add,
    keeps_zeros=True,
    reads_out=False,
    reads_args=False,
)
subtract = elementwise(
    np.subtract,
    lambda g, out, a, b: g,
    lambda g, out, a, b: -g,
    forward=operator.sub,
    reads_out=False,
    reads_args=False,
)
multiply = elementwise(
    np.multiply,
    lambda g, out, a, b: g * b,
    lambda g, out, a, b: g * a,
    forward=operator.mul,
    bilinear=True,
    reads_out=False,
)
divide = elementwise(
    np.divide,
    lambda g, out, a, b: g / b,
    lambda g, out, a, b: -(g / b) * out,  # not a / b**2, which underflows long before the quotient does
    forward=operator.truediv,
    keeps_zeros=True,
)
negative = elementwise(
    np.negative,
    lambda g, out, x: -g,
    forward=operator.neg,
    keeps_zeros=True,
    reads_out=False,
    reads_args=False,
)
positive = elementwise(np.positive, lambda g, out, x: g)
reciprocal = elementwise(np.reciprocal, lambda g, out, x: -(g * out) * out)
ldexp = elementwise(np.ldexp, lambda g, out, x, n: np.ldexp(g, n), None)


def on_the_pool(op: Op, forward: Rule, *rules: Rule) -> Op:
    """The same op for large arrays. It is apart, so that small ones do not pay for asking their size."""
    twin = copy.copy(op)
    twin.forward, twin.rules = forward, (*rules, *op.rules[len(rules) :])
    return twin


FOR_LARGE[add] = on_the_pool(add, large.add)
FOR_LARGE[subtract] = on_the_pool(subtract, large.subtract)
FOR_LARGE[divide] = on_the_pool(
    divide,
    large.divide,
    lambda g, out, a, b: large.divide(g, b),
    lambda g, out, a, b: large.multiply(large.divide(g, b), large.multiply(out, -1)),
)
FOR_LARGE[multiply] = on_the_pool(
    multiply,
    large.multiply,
    lambda g, out, a, b: large.multiply(g, b),
    lambda g, out, a, b: large.multiply(g, a),
)

# Exponentials and logarithms

exp = elementwise(np.exp, lambda g, out, x: g * out, reads_args=False)
exp2 = elementwise(np.exp2, lambda g, out, x: g * out * LN2)
expm1 = elementwise(np.expm1, lambda g, out, x: g * np.exp(x))  # out + 1 has no digits left for x << 0
log = elementwise(np.log, lambda g, out, x: g / x)
log2 = elementwise(np.log2, lambda g, out, x: g / x / LN2)
log10 = elementwise(np.log10, lambda g, out, x: g / x / LN10)
log1p = elementwise(np.log1p, lambda g, out, x: g / (1 + x))


@np.errstate(over="ignore")  # 1 / inf is the right answer
def logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


sigmoid = Op("sigmoid", logistic, lambda g, out, x: g * (out * (1 - out)), elementwise=True, reads_args=False)
quick_sigmoid = with_kernel("sigmoid", sigmoid, 4, on_result=True)


@implements("sigmoid")
def with_logit(x: Array, op: Callable[[Array], Any] = quick_sigmoid) -> Any:
    """A sigmoid that rounds to 0 or 1 has lost its logit, which a loss still needs."""
    logit = fresh(x) if isinstance(x, Tensor) else x
    return declare(op(x), logit=lambda: logit)


ZEROS = {dtype: np.zeros((), dtype) for dtype in kernels.DTYPES}  # NumPy is slow to convert Python's 0


def positive_part(x: Array) -> Array:
    if (kind := x.dtype.kind) == "c":
        raise TypeError("relu takes real numbers: apply it to .real and .imag, or to abs()")
    if x.size < 4096 or kind != "f":
        return np.maximum(x, ZEROS.get(x.dtype, 0))
    return x.clip(0, np.inf)  # thrice as fast


relu = Op(
    "relu", positive_part, lambda g, out, x: g * (out != 0), elementwise=True, selects=True, reads_args=False
)
FUNCTIONS["relu"] = with_kernel("relu", relu, 1, on_result=True)

# Trigonometry. No rule forms x**2, which overflows near 1 / x and cancels near 1.

sin = elementwise(np.sin, lambda g, out, x: g * np.cos(x))
cos = elementwise(np.cos, lambda g, out, x: -g * np.sin(x))
tan = elementwise(np.tan, lambda g, out, x: g * (1 + out * out))
sinh = elementwise(np.sinh, lambda g, out, x: g * np.cosh(x))
cosh = elementwise(np.cosh, lambda g, out, x: g * np.sinh(x))
tanh = elementwise(np.tanh, lambda g, out, x: g * (1.0 - out * out), reads_args=False)
FUNCTIONS["tanh"] = with_kernel("tanh", tanh, 2, on_result=True)


def inverse(ufunc: np.ufunc, real_slope: Rule, slope: Rule) -> Op:
    """The slopes are those of the function that it inverts. Only `out` knows its side of a branch cut."""
    return elementwise(ufunc, lambda g, out, x: g / (slope(out) if x.dtype.kind == "c" else real_slope(x)))


arcsin = inverse(np.arcsin, lambda x: np.sqrt((1 - x) * (1 + x)), np.cos)
arccos = inverse(np.arccos, lambda x: -np.sqrt((1 - x) * (1 + x)), lambda out: -np.sin(out))
arcsinh = inverse(np.arcsinh, lambda x: np.hypot(1, x), np.cosh)
arccosh = inverse(np.arccosh, lambda x: np.sqrt(x - 1) * np.sqrt(x + 1), np.sinh)
arctanh = elementwise(np.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)))


def turn(g: Array, a: Array, b: Array) -> Array:
    """`g * b / (a**2 + b**2)`."""
    radius = as_divisor(np.hypot(a, b))
    return g / radius * (b / radius)


arctan = elementwise(
    np.arctan, lambda g, out, x: g / (x + 1j) / (x - 1j) if x.dtype.kind == "c" else turn(g, x, 1)
)
arctan2 = elementwise(np.arctan2, lambda g, out, a, b: turn(g, a, b), lambda g, out, a, b: -turn(g, b, a))
deg2rad = elementwise(np.deg2rad, lambda g, out, x: np.deg2rad(g))
rad2deg = elementwise(np.rad2deg, lambda g, out, x: np.rad2deg(g))
FUNCTIONS.update({np.radians: deg2rad, np.degrees: rad2deg})


@implements(np.sinc)
def sinc(x: Array) -> Any:
    y = floating(x) * math.pi
    near = abs(constant(y)) < 1  # where the derivatives of sin(y) / y cancel, and the series is exact
    small, large = np.where(near, y, 0), np.where(near, 1, y)
    series = np.array([(-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1)], y.dtype)
    return np.where(near, np.polyval(series, small * small), np.sin(large) / large)
