"""scipy.special, scipy.linalg and scipy.signal."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_lite as ag
from autograd_lite.scipy import linalg, signal, special

from .compare import check

rng = np.random.default_rng(0)
A, B, V = rng.normal(size=(3, 3)) + 3 * np.eye(3), rng.normal(size=(3, 2)), rng.normal(size=3)
STACK, DEFINITE, JORDAN = rng.normal(size=(2, 3, 3)) + 3 * np.eye(3), A @ A.T, np.eye(3) + np.eye(3, k=1)
IMAGE, KERNEL = rng.normal(size=(4, 5)), rng.normal(size=(3, 2))

# The source of a call, whose arguments are x, y and z, and its values for them.
CALLS = [
    ("special.logsumexp(x), special.logsumexp(x, 1), special.logsumexp(x, (0, 1), keepdims=True)", B),
    ("special.logsumexp(x)", 2),
    ("special.logsumexp(x, 0, b=y)", B, [[1], [0], [2]]),
    ("special.logsumexp(x, axis=-1, b=y, return_sign=True)", B, [-1, 0.1]),
    ("special.softmax(x), special.softmax(x, 0), special.log_softmax(x), special.log_softmax(x, -1)", B),
    ("special.polygamma(0, x), special.polygamma([[1], [3]], x), special.multigammaln(x, 3)", [1.5, 4]),
    ("linalg.solve(x, y), linalg.solve(x, z, transposed=True)", A, V, B),
    ("linalg.solve(x, y), linalg.solve(x, z)", STACK, V, B),
    *(
        (f"linalg.solve(x, y, assume_a={kind!r}), linalg.solve(x, y, True, assume_a={kind!r})", DEFINITE, B)
        for kind in ["pos", "sym", "her", "diagonal", "tridiagonal", "upper triangular", "lower triangular"]
    ),
    ("linalg.solve_triangular(x, y), linalg.solve_triangular(x, z, 'T', lower=True)", A, V, B),
    (
        "linalg.solve_triangular(x, y, 2, unit_diagonal=True), linalg.solve_triangular(x, y, 0, 1, 1)",
        STACK,
        B,
    ),
    (
        "linalg.cholesky(x), linalg.cholesky(x, lower=True), "
        "linalg.cho_factor(x)[0][[0, 0, 0, 1, 1, 2], [0, 1, 2, 1, 2, 2]]",
        DEFINITE,
    ),
    ("linalg.cho_solve(linalg.cho_factor(x), y), linalg.cho_solve((x, True), z)", DEFINITE, V, B),
    ("linalg.cho_solve((linalg.cholesky(x, lower=True), True), y)", STACK @ STACK.mT, B),
    ("linalg.solve_banded((2, 1), x, y), linalg.solve_banded((0, 3), x + 3, y[:, 0])", IMAGE, IMAGE.T),
    ("linalg.solve_sylvester(x, y, z), linalg.solve_continuous_lyapunov(x, z @ z.T)", A, A[:2, :2], B),
    ("linalg.inv(x), linalg.det(x), linalg.norm(x), linalg.norm(x, 1, axis=0)", A),
    *(
        (f"linalg.{name}(x)", a)
        for name in ["expm", "sqrtm", "polar"]
        for a in [STACK / 3, np.eye(3), JORDAN]
    ),
    ("linalg.expm(x)", np.zeros((2, 2))),
    *((f"linalg.polar(x, {side!r})", a) for side in ["left", "right"] for a in [B, B.T]),
    ("linalg.block_diag(x, [[1, 2]], y, z)", B, V, 2),
    ("linalg.block_diag(x, y)", STACK, B),
    ("linalg.toeplitz(x), linalg.toeplitz(x, y), linalg.toeplitz(z, y)", V, [1, 2], B),
    *(
        (f"signal.{name}(x, y, {mode!r}), signal.{name}(y, x, {mode!r}, 'fft')", *pair)
        for name in ["convolve", "correlate"]
        for mode in ["full", "same", "valid"]
        for pair in [(IMAGE, KERNEL), (IMAGE[0], IMAGE[1, :4])]
    ),
]
Z, W = A + 1j * STACK[0] / 3, B + 1j * KERNEL
CALLS += [
    *(
        (
            f"linalg.solve(x, y, assume_a={kind!r}), linalg.solve(x, y, 1, assume_a={kind!r})",
            Z @ Z.conj().T,
            W,
        )
        for kind in ["pos", "sym", "her"]
    ),
    ("linalg.solve_triangular(x, y, 'C'), linalg.solve_triangular(x.real, y, 'T')", Z, W),
    ("linalg.cho_solve(linalg.cho_factor(x), y), linalg.solve_banded((1, 1), x + 9, y)", Z @ Z.conj().T, W),
    ("linalg.expm(x / 3), linalg.sqrtm(x), linalg.solve_sylvester(x.real, x.real, x)", Z),
    ("linalg.sqrtm(x)", [[-4, 1], [0, 1]]),
    ("(*linalg.polar(x), *linalg.polar(y), *linalg.polar(y.T, 'left'))", Z, W),
    ("linalg.toeplitz(x[0]), signal.correlate(x, y, 'same'), special.logsumexp(x, 0)", Z, W),
    (
        "special.erfcx(x), special.log_ndtr(x), special.jv(2, x), special.kve(0.5, x)",
        [1 + 1j, 5 - 2j, 50 + 1j],
    ),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_call(call):
    source, *args = call
    code = compile(source, source, "eval")

    def run(sp, *args):
        return eval(
            code, {"special": sp.special, "linalg": sp.linalg, "signal": sp.signal}, dict(zip("xyz", args))
        )

    check(run, *args)


@pytest.mark.parametrize("name", ag.scipy.__all__)
def test_every_name_of_scipy_is_there(name):
    ours, theirs = getattr(ag.scipy, name), importlib.import_module(f"scipy.{name}")
    assert ours.__all__ == theirs.__all__
    for key in set(theirs.__all__) & set(vars(ours)):  # no helper of ours hides one of SciPy's names
        own = getattr(ours, key)
        assert own.original is getattr(theirs, key) if name == "stats" else own.__name__ == key
    key = min(set(theirs.__all__) - set(vars(ours)))
    assert getattr(ours, key) is getattr(theirs, key)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_gradient_of_expm_is_linear_at_any_scale(scale):
    pull = ag.vjp(linalg.expm, A)[1]
    assert_allclose(pull(scale * DEFINITE)[0] / scale, pull(DEFINITE)[0], rtol=1e-12)


def test_logsumexp_ignores_a_term_of_no_weight():
    value, gradient = ag.value_and_grad(special.logsumexp)(np.array([1e4, 1, -np.inf]), b=[0, 2, 1])
    assert_allclose([value, *gradient], [1 + np.log(2), 0, 1, 0])


def test_bad_input():
    a = ag.Tensor(A, requires_grad=True)
    with pytest.raises(ValueError, match="infs or NaNs"):
        linalg.solve(a, [1, np.nan, 0])
    with pytest.raises(ValueError, match="assume_a"):
        linalg.solve(a, V, assume_a="round")
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        linalg.solve_triangular(a * (1 - np.eye(3)), V)
    with pytest.raises(ValueError, match="mode"):
        signal.convolve(a, a, "wide")
