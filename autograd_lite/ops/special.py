"""Ufuncs of scipy.special. SciPy is imported on first use."""

import math
from typing import Any

import numpy as np

from ..engine import FUNCTIONS, Array, Op, value_of
from ..engine.op import Rule
from ..extras import require
from .elementwise import sigmoid

ROOT_PI = math.sqrt(math.pi)
ROOT_TAU = math.sqrt(math.tau)


def scipy_special() -> Any:
    return require("scipy.special", "scipy")


def special(name: str, *rules: Rule | None) -> Op:
    op = Op(name, lambda *args: getattr(scipy_special(), name)(*args), *rules, elementwise=True)
    FUNCTIONS[f"scipy.special.{name}"] = op.apply
    return op


# The normal distribution

erf = special("erf", lambda g, out, x: g * (np.exp(-(x * x)) * (2 / ROOT_PI)))
erfc = special("erfc", lambda g, out, x: g * (np.exp(-(x * x)) * (-2 / ROOT_PI)))
erfinv = special("erfinv", lambda g, out, x: g * (np.exp(out * out) * (ROOT_PI / 2)))
ndtr = special("ndtr", lambda g, out, x: g * (np.exp(x * x / -2) / ROOT_TAU))
ndtri = special("ndtri", lambda g, out, x: g * (np.exp(out * out / 2) * ROOT_TAU))

# The logistic distribution

expit = special("expit", lambda g, out, x: g * (out * sigmoid(-x)))
log_expit = special("log_expit", lambda g, out, x: g * sigmoid(-x))
logit = special("logit", lambda g, out, x: g / (x * (1 - x)))

# The gamma function

polygamma: Op = Op(
    "polygamma",
    lambda x, n: scipy_special().polygamma(n, x).astype(x.dtype)[()],
    lambda g, out, x, n: g * polygamma(x, n=n + 1),
    elementwise=True,
)
digamma = special("psi", lambda g, out, x: g * polygamma(x, n=1))
gammaln = special("gammaln", lambda g, out, x: g * digamma(x))
gamma = special("gamma", lambda g, out, x: g * out * digamma(x))
betaln = special(
    "betaln",
    lambda g, out, a, b: g * (digamma(a) - digamma(a + b)),
    lambda g, out, a, b: g * (digamma(b) - digamma(a + b)),
)

# Entropies


def unless_both_zero(x: Array, y: Array, pole: int, fill: float) -> Array:
    """`y`, with `fill` where the term is 0 * log(0). Such a term is absent, and has no gradient."""
    absent = (value_of(x) == 0) & (value_of(y) == pole)
    return np.where(absent, fill, y) if absent.any() else y


xlogy = special(
    "xlogy",
    lambda g, out, x, y: g * np.log(unless_both_zero(x, y, 0, 1)),
    lambda g, out, x, y: g * (x / unless_both_zero(x, y, 0, np.inf)),
)
xlog1py = special(
    "xlog1py",
    lambda g, out, x, y: g * np.log1p(unless_both_zero(x, y, -1, 0)),
    lambda g, out, x, y: g * (x / (1 + unless_both_zero(x, y, -1, np.inf))),
)
