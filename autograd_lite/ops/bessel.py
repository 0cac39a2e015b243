"""The Bessel functions of scipy.special. The derivative of one is a sum of those of neighbouring orders."""

import math

import numpy as np

from ..arrays import Array
from ..core import Op
from .special import in_double, no_derivative, scipy_special, special

ORDER = no_derivative("the order of a Bessel function")

jv: Op = special("jv", ORDER, lambda g, out, v, x: g * ((jv(v - 1, x) - jv(v + 1, x)) / 2))
yv: Op = special("yv", ORDER, lambda g, out, v, x: g * ((yv(v - 1, x) - yv(v + 1, x)) / 2))
yn: Op = special("yn", ORDER, lambda g, out, n, x: g * ((yn(n - 1, x) - yn(n + 1, x)) / 2))
iv: Op = special("iv", ORDER, lambda g, out, v, x: g * (iv(v - 1, x) / 2 + iv(v + 1, x) / 2))
kv: Op = special("kv", ORDER, lambda g, out, v, x: -g * (kv(v - 1, x) / 2 + kv(v + 1, x) / 2))
kn: Op = special("kn", ORDER, lambda g, out, n, x: -g * (kn(n - 1, x) / 2 + kn(n + 1, x) / 2))

j0: Op = special("j0", lambda g, out, x: -g * j1(x))
y0: Op = special("y0", lambda g, out, x: -g * y1(x))
i0: Op = special("i0", lambda g, out, x: g * i1(x))
k0: Op = special("k0", lambda g, out, x: -g * k1(x))
j1: Op = special("j1", lambda g, out, x: g * ((j0(x) - jv(2, x)) / 2))
y1: Op = special("y1", lambda g, out, x: g * (y0(x) - out / x))
i1: Op = special("i1", lambda g, out, x: g * (i0(x) / 2 + iv(2, x) / 2))
k1: Op = special("k1", lambda g, out, x: -g * (k0(x) + out / x))

# The scaled forms


@in_double
def scaled_derivative_forward(v: Array, x: Array, kind: str, n: int) -> Array:
    """The n-th derivative of `ive` or `kve`: n times over, half the second difference in the order."""
    v = v.real
    function, sign = getattr(scipy_special(), kind), np.sign(x) if kind == "ive" else 1
    terms = (math.comb(2 * n, k) * (-sign) ** (k % 2) * function(v - n + k, x) for k in range(2 * n + 1))
    out: Array = sum(terms) / (2 if kind == "ive" else -2) ** n
    far = (x * sign).real > 40 + v * v  # where the differences cancel
    if far.any():
        v, sign, x = v[far], np.sign(x[far].real), x[far]
        out[far] = sign ** (v + n) * hankel_expansion(v, x * sign, kind, n)
    return out


def hankel_expansion(v: Array, x: Array, kind: str, n: int) -> Array:
    """The n-th derivative of the series for large x in powers of 1 / x, term by term."""
    term, total = np.sqrt(math.pi / 2 / x) / (math.pi if kind == "ive" else 1), 0
    for k in range(20):
        total = total + term * math.prod(k + 0.5 + j for j in range(n))
        term = term * (4 * v * v - (2 * k + 1) ** 2) / (8 * (k + 1)) / (-x if kind == "ive" else x)
    return total * (-1 / x) ** n


def real(x: Array, name: str) -> Array:
    """`x`, for a function whose scale factor is not analytic."""
    if np.iscomplexobj(x):
        raise TypeError(f"{name} has a derivative for real arguments only: scale {name[:2]} yourself")
    return x


scaled_derivative: Op = Op(
    "scaled_bessel_derivative",
    scaled_derivative_forward,
    ORDER,
    lambda g, out, v, x, kind, n: g * scaled_derivative(v, x, kind=kind, n=n + 1),
    elementwise=True,
)
special("ive", ORDER, lambda g, out, v, x: g * scaled_derivative(v, real(x, "ive"), kind="ive", n=1))
special("kve", ORDER, lambda g, out, v, x: g * scaled_derivative(v, x, kind="kve", n=1))
special("i0e", lambda g, out, x: g * scaled_derivative(0, x, kind="ive", n=1))
special("i1e", lambda g, out, x: g * scaled_derivative(1, x, kind="ive", n=1))
special("k0e", lambda g, out, x: g * scaled_derivative(0, x, kind="kve", n=1))
special("k1e", lambda g, out, x: g * scaled_derivative(1, x, kind="kve", n=1))
special("jve", ORDER, lambda g, out, v, x: g * ((jv(v - 1, real(x, "jve")) - jv(v + 1, x)) / 2))
special("yve", ORDER, lambda g, out, v, x: g * ((yv(v - 1, real(x, "yve")) - yv(v + 1, x)) / 2))
