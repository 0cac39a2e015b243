"""Activations that are one node each, and dropout."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...engine import FUNCTIONS, Array, Fused, Op, value_of
from ...ops.elementwise import sigmoid
from ...ops.special import erfc
from ...speed.blocks import filling, is_large


def positive_part(x: Array) -> Array:
    if x.size < 4096 or x.dtype.kind != "f":
        return np.maximum(x, 0)
    return filling(lambda x, out: (x.clip(0, np.inf, out),), [x], passes=1.5)[0]  # thrice as fast as maximum


def relu_rule(g: Array, out: Array, x: Array) -> Array:
    if is_large((g, out)):
        return filling(lambda y, g, into: (np.multiply(g, y != 0, out=into),), (out, g), passes=3.5)[0]
    return g * (out != 0)


relu = Op("relu", positive_part, relu_rule, elementwise=True, selects=True, unread="args")
FUNCTIONS["relu"] = relu.apply


def slopes(x: Array, slope: Array) -> Array:
    """1 where x is positive and `slope` elsewhere, in arithmetic: np.where is slow on a random mask."""
    positive = (value_of(x) > 0).astype(x.dtype)
    if type(slope) is float and 0 <= slope <= 1:
        return positive.clip(slope, 1)
    return positive + (1 - positive) * slope


leaky_relu = Op(
    "leaky_relu",
    lambda x, slope: x * slopes(x, slope),
    lambda g, out, x, slope: g * slopes(x, slope),
    elementwise=True,
    passes=7,
)


elu = Op(
    "elu",
    lambda x, alpha: np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0)),
    lambda g, out, x, alpha: g * slopes(x, alpha * np.exp(np.clip(x, None, 0))),
    elementwise=True,
    passes=15,
)
softplus = Op(
    "softplus",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    lambda g, out, x: g * sigmoid(x),
    elementwise=True,
    passes=12,
)


def sigmoid_in_place(z: Array) -> None:
    """The caller ignores overflow, once for all its work: 1 / inf is the right answer."""
    np.exp(np.negative(z, out=z), out=z)
    z += 1
    np.divide(1, z, out=z)


def gated(name: str, gate: Callable[[Array], Array], slope: Callable[[Array, Array], Array]) -> Fused:
    """The activation `x * gate(x)`, where `slope(x, gate(x))` is the gate's derivative, in a new array."""

    def both(x: Array) -> tuple[Array, Array]:
        opening = gate(x)
        return x * opening, opening

    def pull(x: Array, opening: Array, g: Array, out: Array) -> tuple[Array]:
        rate = slope(x, opening)
        rate *= x
        rate += opening
        return (np.multiply(g, rate, out=out),)

    def rule(g: Array, opening: Array, wanted: Sequence[Any], x: Array) -> Sequence[Array]:
        return filling(pull, (x, opening, g), passes=12)

    return Fused(name, both, rule, elementwise=True, unread="out", passes=20)


# A minimax fit of logit(cdf(x)) / x in powers of x**2. The cdf is then within 1.6e-7, which is float32's own
# rounding, at a tenth of the cost of SciPy's erfc.
LOGIT_OF_CDF = (
    3.6187282440058045e-09,
    -2.672938102718911e-07,
    7.946227592596763e-06,
    -0.00011055589181965083,
    -6.590949280889316e-05,
    0.07266782265146313,
    1.5957689853257555,
)


def normal_cdf(x: Array) -> Array:
    if type(x) is not np.ndarray or x.dtype != np.float32:
        return erfc(x * -math.sqrt(0.5)) * 0.5
    with np.errstate(over="ignore"):
        square = x * x
        logit = np.asarray(square * LOGIT_OF_CDF[0])
        for coefficient in LOGIT_OF_CDF[1:-1]:
            logit += coefficient
            logit *= square
        logit += LOGIT_OF_CDF[-1]
        logit *= x
        sigmoid_in_place(logit)
    return logit


def normal_pdf(x: Array, cdf: Array) -> Array:
    exponent = x * x
    exponent *= -0.5
    density = np.exp(exponent)
    density *= 1 / math.sqrt(2 * math.pi)
    return density


ROOT, CUBIC = math.sqrt(8 / math.pi), 0.044715  # (1 + tanh(u)) / 2 is sigmoid(2 u)


def clipped_square(x: Array) -> Array:
    return np.square(np.clip(x, -100, 100))  # the gates are flat long before this


gelu = gated("gelu", normal_cdf, normal_pdf)
gelu_tanh = gated(
    "gelu_tanh",
    lambda x: sigmoid(x * (ROOT + ROOT * CUBIC * clipped_square(x))),
    lambda x, s: s * (1 - s) * (ROOT + 3 * ROOT * CUBIC * clipped_square(x)),
)
silu = gated("silu", sigmoid, lambda x, s: s * (1 - s))


def thinned(x: Array, keep: Array, scale: float) -> Array:
    out = x * keep
    out *= scale
    return out


dropout = Op(
    "dropout",
    thinned,
    lambda g, out, x, keep, scale: thinned(g, keep, scale),
    None,
    elementwise=True,
    selects=True,
    unread="out args",
    passes=4,
)
