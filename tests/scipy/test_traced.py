"""Under jit and vmap, a function runs in Python once and must still follow its inputs."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_lite as ag
from autograd_lite.scipy import integrate, linalg, optimize, signal, special, stats

A = np.array([[2, 0.5], [0.3, 1]])
FUNCTIONS = {
    "logpdf": lambda k: stats.gamma.logpdf([1, 2], k, scale=k) + stats.t.pdf(k, k),
    "cdf": lambda k: (
        stats.gamma.logcdf([1, 2], 2, k / 4) + stats.poisson.cdf(2, k) + stats.binom.logpmf(1, 3, k / 4)
    ),
    "normal": lambda k: (
        stats.multivariate_normal.logpdf(A, cov=A @ A.T * k) + stats.dirichlet.pdf([0.3], [k, 2])
    ),
    "special": lambda k: special.i0e(k) + special.logsumexp(A * k, b=k) + special.betaln(k, 2),
    "linalg": lambda k: (
        linalg.expm(A * k) + linalg.sqrtm(A * k) + linalg.cho_solve(linalg.cho_factor(A * k), A[0])
    ),
    "convolve": lambda k: signal.convolve(A * k, A + k),
    "odeint": lambda k: integrate.odeint(lambda y, t, k: -k * y, k, [0, 0.1], (k,)),
    "closure": lambda k: integrate.solve_ivp(lambda t, y: -k * y, (0, 1), [1], t_eval=[1]).y,
    "own steps": lambda k: integrate.solve_ivp(lambda t, y: -k * y, (0, 1), [1]).y[0, -1],
    "brentq": lambda k: optimize.brentq(lambda x: x * x - k, 0, 4),
    "root": lambda k: optimize.root(lambda x, k: x * x - k, 1, k).x,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_jit_and_vmap_give_what_plain_calls_give(name):
    ks = np.array([1.1, 2.0, 3.0])

    def f(k):
        return np.sum(np.sin(FUNCTIONS[name](k)))

    for g in (f, ag.grad(f)):
        expected, compiled = [g(k) for k in ks], ag.jit(g)
        assert_allclose([compiled(k) for k in ks], expected, rtol=1e-10)
        assert_allclose(ag.vmap(g)(ks), expected, rtol=1e-10)
        guards = re.findall(r"guard\(\w+, (.*)\)", str(compiled.program(ks[0])))
        assert set(guards) <= {"False"} or name == "own steps"  # only the check for a NaN
    assert_allclose(ag.grad(lambda ks: ag.vmap(f)(ks).sum())(ks), expected, rtol=1e-10)
