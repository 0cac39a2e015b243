"""Ufuncs of scipy.special. SciPy is imported on first use, and computes the values."""

import math
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

import numpy as np

from ..arrays import FUNCTIONS, Array
from ..core import Op, as_tensor
from ..core.graph import Rule
from ..extras import require
from .elementwise import sigmoid, with_logit, zero

ROOT_2 = math.sqrt(2)
ROOT_PI = math.sqrt(math.pi)
ROOT_TAU = math.sqrt(math.tau)


@cache
def scipy_special() -> Any:
    return require("scipy.special", "scipy")


def promoted(*operands: Any) -> list[Array]:
    """Operands of one precision. Else a rule would take `log(uint8)` in float16, or wrap `n - 1`."""
    items: list[Array] = list(map(as_tensor, operands))
    if all(item.dtype == np.float64 for item in items):
        return items
    deciding = [item for item, given in zip(items, operands) if item.ndim or item is given]  # no plain scalar
    real = np.finfo(np.result_type(*[item.dtype for item in deciding or items], 1.0)).dtype
    return [
        as_tensor(x, np.result_type(real, np.complex64 if x.dtype.kind == "c" else np.float32)) for x in items
    ]


def special(name: str, *rules: Rule) -> Op:
    op = Op(name, lambda *args: getattr(scipy_special(), name)(*args), *rules, elementwise=True)
    FUNCTIONS[f"scipy.special.{name}"] = op if len(rules) == 1 else lambda *args: op(*promoted(*args))
    return op


def no_derivative(what: str) -> Rule:
    """The rule of an argument that SciPy gives no means to differentiate."""

    def refuse(g: Array, *_: Array, **settings: Any) -> Array:
        raise TypeError(f"there is no derivative for {what}: pass it as a plain number, or detach() it")

    return refuse


def in_double(function: Callable[..., Array]) -> Callable[..., Array]:
    """`function` on float64 vectors of one length, with the result in the operands' dtype."""

    @wraps(function)
    @np.errstate(all="ignore")
    def forward(*operands: Array, **settings: Any) -> Array:
        dtype = np.result_type(*operands, 1.0)
        wide = [np.asarray(x, np.promote_types(dtype, float)) for x in operands]
        if len({x.shape for x in wide}) > 1:
            wide = list(np.broadcast_arrays(*wide))
        out = function(*[x.reshape(-1) for x in wide], **settings)
        return out.astype(dtype, copy=False).reshape(wide[0].shape)[()]

    return forward


# Exponentials

special("expm1", lambda g, out, x: g * np.exp(x))
special("log1p", lambda g, out, x: g / (1 + x))
special("expi", lambda g, out, x: g * (np.exp(x) / x))
special("exp1", lambda g, out, x: -g * (np.exp(-x) / x))

# The normal distribution


def over_erfcx(numerator: float, x: Array) -> Array:
    values = scipy_special().erfcx(x)
    return numerator / np.where(np.isinf(values), np.inf, values)  # a complex infinity would give NaN


@in_double
def erfcx_ratio_forward(x: Array, n: int) -> Array:
    """The n-th derivative of erfcx over the one before. They obey `r[n + 1] = 2x + 2n / r[n]`."""
    out = 2 * x - over_erfcx(2 / ROOT_PI, x)
    for k in range(1, n):
        out = 2 * x + 2 * k / out
    far = x.real > 4  # here that cancels, and run backwards it converges
    if far.any():
        twice, ratio = 2 * x[far], 0
        for k in range(n + 30, n - 1, -1):
            ratio = 2 * k / (ratio - twice)
        out[far] = ratio
    return out


erfcx_ratio: Op = Op(
    "erfcx_ratio",
    erfcx_ratio_forward,
    lambda g, out, x, n: g * (out * (erfcx_ratio(x, n=n + 1) - out)),
    elementwise=True,
)


def inverse_mills_forward(x: Array) -> Array:
    """The normal density over the distribution function. Both may have underflowed."""
    return over_erfcx(ROOT_2 / ROOT_PI, x / -ROOT_2)


inverse_mills = Op(
    "inverse_mills",
    inverse_mills_forward,
    lambda g, out, x: g * (out * erfcx_ratio(x / -ROOT_2, n=1) / ROOT_2),
    elementwise=True,
)
erf = special("erf", lambda g, out, x: g * (np.exp(-(x * x)) * (2 / ROOT_PI)))
erfc = special("erfc", lambda g, out, x: g * (np.exp(-(x * x)) * (-2 / ROOT_PI)))
erfcx = special("erfcx", lambda g, out, x: g * (out * erfcx_ratio(x, n=1)))
erfinv = special("erfinv", lambda g, out, x: g * (np.exp(out * out) * (ROOT_PI / 2)))
erfcinv = special("erfcinv", lambda g, out, x: g * (np.exp(out * out) * (-ROOT_PI / 2)))
ndtr = special("ndtr", lambda g, out, x: g * (np.exp(x * x / -2) / ROOT_TAU))
log_ndtr = special("log_ndtr", lambda g, out, x: g * inverse_mills(x))
ndtri = special("ndtri", lambda g, out, x: g * (np.exp(out * out / 2) * ROOT_TAU))

# The logistic distribution

expit = special("expit", lambda g, out, x: g * (out * sigmoid(-x)))
FUNCTIONS["scipy.special.expit"] = partial(with_logit, op=expit)
log_expit = special("log_expit", lambda g, out, x: g * sigmoid(-x))
logit = special("logit", lambda g, out, x: g / (x * (1 - x)))

# Entropies. A term 0 * log(0) is absent, and has no gradient.


def unless_both_zero(x: Array, y: Array, fill: float, pole: int = 0) -> Array:
    return np.where((x == 0) & (y == pole), fill, y)


def ratio(x: Array, y: Array) -> Array:
    """`x / y`, the slope of `x * log(y)`."""
    return x / unless_both_zero(x, y, np.inf)


def log_ratio(x: Array, y: Array, plus: int) -> Array:
    """`log(x / y) + plus`, even where the quotient would overflow, and 0 where `x` is."""
    absent = x == 0
    return np.where(absent, 0, np.log(np.where(absent, 1, x)) - np.log(np.where(absent, 1, y)) + plus)


xlogy = special(
    "xlogy",
    lambda g, out, x, y: g * np.log(unless_both_zero(x, y, 1)),
    lambda g, out, x, y: g * ratio(x, y),
)
xlog1py = special(
    "xlog1py",
    lambda g, out, x, y: g * np.log1p(unless_both_zero(x, y, 0, pole=-1)),
    lambda g, out, x, y: g * ratio(x, 1 + y),
)
entr = special("entr", lambda g, out, x: -g * log_ratio(x, 1, plus=1))
rel_entr = special(
    "rel_entr",
    lambda g, out, x, y: g * log_ratio(x, y, plus=1),
    lambda g, out, x, y: -g * ratio(x, y),
)
kl_div = special(
    "kl_div",
    lambda g, out, x, y: g * log_ratio(x, y, plus=0),
    lambda g, out, x, y: g * (1 - ratio(x, y)),
)

# The gamma and beta functions


def polygamma_values(n: Array, x: Array) -> Array:
    if isinstance(n, int) and n == 0:  # SciPy's polygamma would also evaluate zeta
        return scipy_special().psi(x)
    if np.iscomplexobj(x):
        raise TypeError("SciPy has no polygamma for complex numbers, so digamma has no derivative at them")
    return scipy_special().polygamma(n, x).astype(np.result_type(n, x, 1.0), copy=False)[()]


@in_double
def polygamma_rise_forward(x: Array, step: Array, n: int) -> Array:
    """`polygamma(n, x + step) - polygamma(n, x)`. A short step would cancel, so it integrates the slope."""
    out = polygamma_values(n, x + step) - polygamma_values(n, x)
    short = abs(step) < x / 1000
    if short.any():
        x, half = x[short], step[short] / 2
        gauss_points = (x + half * (1 + side / math.sqrt(3)) for side in (-1, 1))
        out[short] = half * sum(polygamma_values(n + 1, point) for point in gauss_points)
    return out


def rgamma_slope(x: Array) -> Array:
    """Left of 1/2 by the reflection formula, since the zeros of rgamma are poles of digamma."""
    left = x.real < 0.5
    y, turn = np.where(left, 1 - x, x), math.pi * np.where(left, x, 0)
    reflected = gamma(np.where(left, y, 1)) * (np.cos(turn) - np.sin(turn) * digamma(y) / math.pi)
    return np.where(left, reflected, -rgamma(y) * digamma(y))


polygamma: Op = Op(
    "polygamma",
    polygamma_values,
    no_derivative("the order of polygamma"),
    lambda g, out, n, x: g * polygamma(n + 1, x),
    elementwise=True,
)
polygamma_rise: Op = Op(
    "polygamma_rise",
    polygamma_rise_forward,
    lambda g, out, x, step, n: g * polygamma_rise(x, step, n=n + 1),
    lambda g, out, x, step, n: g * polygamma(n + 1, x + step),
    elementwise=True,
)
digamma = special("psi", lambda g, out, x: g * polygamma(1, x))
gamma = special("gamma", lambda g, out, x: g * out * digamma(x))
gammaln = special("gammaln", lambda g, out, x: g * digamma(x))
loggamma = special("loggamma", lambda g, out, x: g * digamma(x))
rgamma = special("rgamma", lambda g, out, x: g * rgamma_slope(x))
gammasgn = special("gammasgn", zero)
betaln = special(
    "betaln",
    lambda g, out, a, b: -g * polygamma_rise(a, b, n=0),
    lambda g, out, a, b: -g * polygamma_rise(b, a, n=0),
)
beta = special(
    "beta",
    lambda g, out, a, b: -g * (out * polygamma_rise(a, b, n=0)),
    lambda g, out, a, b: -g * (out * polygamma_rise(b, a, n=0)),
)

# Distribution functions. Their slopes are densities, formed from logarithms so that no factor overflows.


def log_gamma_density(x: Array, a: Array) -> Array:
    return xlogy(a - 1, x) - x - gammaln(a)


def log_beta_density(x: Array, a: Array, b: Array) -> Array:
    return xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b)


def log_t_density(x: Array, df: Array) -> Array:
    df = np.minimum(df, 1e30)  # as good as infinite, which means the normal distribution
    constant = (betaln(df / 2, 0.5) + np.log(df) / 2).astype(df.dtype)
    return np.log1p(x * x / df) * ((df + 1) / -2) - constant


def gamma_density(x: Array, a: Array) -> Array:
    return np.where(x == np.inf, 0, np.exp(log_gamma_density(x, a)))


SHAPE_OF_GAMMA = no_derivative("the shape in gammainc and gammaincc, which give the cdf of gamma and chi2")
SHAPE_OF_BETA = no_derivative("the shapes in betainc and betaincc, which give the cdf of beta")
gammainc = special("gammainc", SHAPE_OF_GAMMA, lambda g, out, a, x: g * gamma_density(x, a))
gammaincc = special("gammaincc", SHAPE_OF_GAMMA, lambda g, out, a, x: -g * gamma_density(x, a))
betainc = special(
    "betainc", SHAPE_OF_BETA, SHAPE_OF_BETA, lambda g, out, a, b, x: g * np.exp(log_beta_density(x, a, b))
)
betaincc = special(
    "betaincc", SHAPE_OF_BETA, SHAPE_OF_BETA, lambda g, out, a, b, x: -g * np.exp(log_beta_density(x, a, b))
)
stdtr = special(
    "stdtr",
    no_derivative("the degrees of freedom in stdtr, which gives the cdf of t"),
    lambda g, out, df, x: g * np.exp(log_t_density(x, df)),
)
