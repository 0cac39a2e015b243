"""The ufuncs of scipy.special where floating point is hardest, against derivatives taken in 60 digits."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special as s

import autograd_lite as ag


def ive(v):
    return lambda x: mp.besseli(v, x) * mp.exp(-abs(x))


def kve(v):
    return lambda x: mp.besselk(v, x) * mp.exp(x)


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


TAILS = {
    "log_ndtr": (s.log_ndtr, log_ndtr, [-1e9, -1e4, -40, -5.7, -5.6, 0, 3, 30]),
    "erfcx": (s.erfcx, lambda x: mp.erfc(x) * mp.exp(x * x), [-25, 0, 3.9, 4.1, 30, 1e8]),
    "betaln": (lambda a: s.betaln(a, 0.5), lambda a: mp.log(mp.beta(a, 0.5)), [1e-9, 499, 501, 1e12]),
    "beta": (lambda b: s.beta(1e-8, b), lambda b: mp.beta(1e-8, b), [0.01, 2, 1e7]),
    "loggamma": (s.loggamma, mp.loggamma, [1e-12, 0.3, 1e15]),
    "rgamma": (s.rgamma, mp.rgamma, [-3, -0.5, 0, 0.5, 100]),
    "gammainc": (lambda x: s.gammainc(200, x), lambda x: mp.gammainc(200, 0, x) / mp.gamma(200), [20, 230]),
    "gammaincc": (lambda x: s.gammaincc(3, x), lambda x: mp.gammainc(3, x) / 2, [1e-9, 600]),
    "betainc": (lambda x: s.betainc(900, 700, x), lambda x: mp.betainc(900, 700, 0, x, True), [0.2, 0.55]),
    "entr": (s.entr, lambda x: -x * mp.log(x), [1e-300, 1e300]),
    "rel_entr": (lambda x: s.rel_entr(x, 1e300), lambda x: x * mp.log(x / 1e300), [1e-300, 1]),
    "i0e": (s.i0e, ive(0), [-1e7, -3, 39, 41, 1e12]),
    "i1e": (s.i1e, ive(1), [-1e7, -3, 1e-9, 40, 42, 1e12]),
    "ive": (lambda x: s.ive(7.5, x), ive(7.5), [1e-5, 96, 97, 1e8]),
    "k0e": (s.k0e, kve(0), [3000, 1e12]),
    "k1e": (s.k1e, kve(1), [3000, 1e12]),
    "kve": (lambda x: s.kve(2.5, x), kve(2.5), [1e-5, 46, 47, 1e8]),
    "j1": (s.j1, lambda x: mp.besselj(1, x), [0, 1e-9, 1000]),
    "i1": (s.i1, lambda x: mp.besseli(1, x), [0, 700]),
    "kv": (lambda x: s.kv(0.3, x), lambda x: mp.besselk(0.3, x), [1e-9, 600]),
}


@pytest.mark.parametrize("name", TAILS)
def test_first_and_second_derivatives_in_the_tails(name):
    f, exact, points = TAILS[name]
    for order in (1, 2):
        f = ag.grad(lambda x, f=f: f(x).sum())
        with mp.workdps(60):
            expected = [mp.diff(exact, x, order, h=mp.mpf(abs(x) or 1) / 10**20) for x in points]
        assert_allclose(f(np.array(points, float)), np.array(expected, float), rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.float16, np.float32])
@pytest.mark.parametrize(
    "f",
    [s.xlogy, s.xlog1py, s.betaln, s.beta, s.rel_entr, s.kl_div, s.gammainc, s.jv, s.yn, s.ive, s.stdtr],
)
def test_a_narrow_operand_costs_the_gradient_no_digits(f, dtype):
    x, other = np.array([1.3, 0.7, 90.1]), np.array([7, 0, 127])
    spellings = [lambda x, other: f(other, x).sum()]
    if f in (s.xlogy, s.xlog1py, s.betaln, s.beta, s.rel_entr, s.kl_div):
        spellings.append(lambda x, other: f(x, other).sum())
    for g in spellings:
        assert_allclose(ag.grad(g)(x, other.astype(dtype)), ag.grad(g)(x, other.astype(float)), rtol=1e-15)
    assert_allclose(ag.grad(lambda x: s.xlogy(x, dtype([7])).sum())(2.0), np.log(7), rtol=1e-15)


@pytest.mark.parametrize(
    "f",
    [
        *(lambda a, f=f: f(a, 0.5) for f in (s.gammainc, s.gammaincc, s.stdtr, s.jv, s.yn, s.kv, s.ive)),
        lambda a: s.betainc(a, 2, 0.5),
        lambda b: s.betaincc(2, b, 0.5),
    ],
)
def test_an_argument_with_no_derivative_raises(f):
    with pytest.raises(TypeError, match=r"no derivative for the (shape|order|degrees)"):
        ag.grad(f)(2.0)
    assert ag.grad(lambda x: x * f(x.detach()))(2.0) == f(2.0)


def test_the_ends_of_a_domain():
    def slopes(f, *points):
        return ag.grad(lambda x: f(x).sum())(np.array(points, float)).tolist()

    assert slopes(lambda x: s.gammainc(1, x), 0, np.inf) == [1, 0]
    assert slopes(lambda x: s.gammainc(3, x), 0, np.inf) == [0, 0]
    assert_allclose(slopes(lambda x: s.betainc(1, 2, x), 0, 1), [2, 0])
    assert slopes(s.log_ndtr, 50, np.inf) == [0, 0]
    assert slopes(s.entr, 0, 1) == [0, -1]
    assert slopes(lambda y: s.rel_entr(0, y), 0, 1) == [0, 0]
    assert slopes(s.i0e, 0) + slopes(s.i1e, 0) == [0, 0.5]
