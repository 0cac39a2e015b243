"""Gross errors that are easy to miss, and right gradients that are easy to reject, over many seeds."""

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der, rosen_hess
from scipy.special import softmax

import autograd_lite as ag

from .helpers import failure, outcome

SEEDS = range(100)
X = np.array([0.5, -1.0, 2.0])


@pytest.mark.parametrize("x", [[1.3, 1, 0.8], (1.3, 1, 0.8), [1.3, np.int64(1), 0.8]])
@pytest.mark.parametrize("factor", [5, 0])
def test_an_integer_among_floats_is_checked(x, factor):
    assert ag.gradcheck(rosen, x, grad=rosen_der).checked == 3
    assert failure(rosen, x, grad=lambda x: rosen_der(x) * [1, factor, 1]).index == (1,)
    assert ag.gradcheck(lambda x: x[0] * x[1] ** x[2], x).checked == 3


@pytest.mark.parametrize("k", [1, 5])
def test_an_integer_with_a_gradient_is_checked(k):
    reports = [
        outcome(lambda a, b: a * a * b, 2, 3.0, grad=lambda a, b: (k * 2 * a * b, a * a)),
        outcome(lambda p: p["a"] * p["b"], {"a": 2, "b": 3.0}, grad=lambda p: {"a": k * p["b"], "b": p["a"]}),
        outcome(lambda a, b: a * b, np.array([2]), 3.0, vjp=lambda g, out, a, b: (k * g * b, g @ a)),
        outcome(lambda a, b: a[0] * b, [2], 3.0, grad=lambda a, b: ([k * b], a[0])),
    ]
    assert all(report.checked == 2 if k == 1 else report.argument == 0 for report in reports), reports


def test_an_integer_that_cannot_vary_is_counted_as_skipped():
    index = np.array([2, 0, 1])
    report = ag.gradcheck(lambda x, i: x[i] @ x[i], X, index, grad=lambda x, i: (2 * x, 0 * i))
    assert (report.checked, report.skipped) == (3, 3)
    report = ag.gradcheck(lambda p: p[0] * X[p[1]], [2.0, 1], grad=lambda p: [X[p[1]], 0])
    assert (report.checked, report.skipped) == (1, 1)
    assert ag.gradcheck(lambda p: p[0] * X[p[1]], [2.0, 1]).checked == 1


def test_an_imaginary_part_is_not_dropped():
    assert "complex" in str(failure(np.sin, X, grad=lambda x: np.cos(x) + 1j))


# A function, its slope away from 0, and the choices at 0 that are valid and that are not.
KINKS = {
    "abs": (abs, np.sign, [-1, 0, 0.3, 1], [1000, -1.02, np.nan, np.inf]),
    "relu": (lambda x: np.maximum(x, 0) + 5, lambda x: x > 0, [0, 0.5, 1], [2, -0.02, np.nan]),
    "curved": (
        lambda x: np.exp(x) - abs(x) / 4,
        lambda x: np.exp(x) - np.sign(x) / 4,
        [0.75, 1.25],
        [0, 1.3],
    ),
    "float32": (lambda x: np.float32(abs(x) + 1).astype(float), np.sign, [-1, 1], [1.5, np.nan]),
    "jump": (lambda x: x + np.sign(x), np.ones_like, [0, 1], [1000, np.nan]),
    "edge": (lambda x: x + np.sqrt(x) ** 3, lambda x: 1 + 1.5 * np.sqrt(x), [1], [1000, np.nan]),
}


@pytest.mark.parametrize("name", KINKS)
def test_a_gradient_at_a_kink_lies_between_the_slopes(name):
    f, slope, valid, invalid = KINKS[name]
    for seed in SEEDS:
        claim = (valid + invalid)[seed % len(valid + invalid)]
        x = np.array([0.7, 0])
        report = outcome(f, x, vjp=lambda g, out, x, c=claim: g * np.where(x == 0, c, slope(x)), seed=seed)
        if claim in valid:
            assert report and (report.checked, report.skipped) == (1, 1), (claim, report)
        else:
            assert report.index == (1,) and "between the slopes" in report.hint, (claim, report)


def test_the_norm_of_a_zero_row():
    x = np.array([[3.0, 4.0], [0, 0]])
    norm = ag.primitive(
        lambda x: np.linalg.norm(x, axis=1), lambda g, out, x: (g / out)[:, None] * x, name="length"
    )
    report = failure(lambda x: np.sin(norm(x)), x)
    assert (report.op, report.index[0], report.wrong) == ("length", 1, 2)
    assert ag.gradcheck(lambda x: np.linalg.norm(x, axis=1), x).skipped == 2


def test_one_gross_error_among_more_kinks_than_can_be_told_apart():
    x = np.tile([0.0, 1.0], 1500)
    assert (
        failure(abs, x, vjp=lambda g, out, x: g * (np.sign(x) + 1000 * (np.arange(3000) == 1234))).wrong == 1
    )


def test_kinks_that_meet_may_each_take_their_own_side():
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        A, w, x = rng.normal(size=(8, 3)), rng.normal(size=8), np.zeros(3)
        report = outcome(lambda x, A=A, w=w: w @ np.maximum(A @ x, 0), x, grad=np.zeros_like, seed=seed)
        assert report.argument is None, report
    x = np.array([1.0, 0])
    assert ag.gradcheck(lambda x: np.sum(np.maximum(x, 0) - 0.2 * abs(x) + x.relu()), x).skipped == 1
    assert ag.gradcheck(lambda x: np.sum(x.relu() - 0.2 * abs(x)), x).skipped == 1


@pytest.mark.parametrize("f", [softmax, lambda x: x - x.mean(), lambda x: softmax(np.float32(x))])
def test_the_gradient_of_a_constant_sum_proves_nothing(f):
    for seed in SEEDS[:: 1 if f is softmax else 5]:
        report = failure(f, np.random.default_rng(seed).normal(size=3), grad=np.zeros_like, seed=seed)
        assert "Jacobian, of shape (3, 3)" in report.hint


def test_more_mistakes_about_softmax():
    assert failure(softmax, X, grad=lambda x: softmax(x) * (1 - softmax(x))).wrong == 3
    assert "constant" in str(failure(lambda x: softmax(x, 0), np.outer(X, X[:2]), grad=np.zeros_like))


def test_a_pass_says_when_it_is_only_for_the_sum():
    assert "for the sum of the results only" in str(ag.gradcheck(np.cumsum, X, grad=lambda x: [3, 2, 1]))
    assert str(ag.gradcheck(np.sin, X, grad=np.cos)) == "gradients agree: 3 checked, 0 skipped"


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 10 + 1e-6 * np.sum(np.float32(x) ** 2),
        lambda x: float(10 + 1e-6 * np.sum(np.float32(x) ** 2)),
        lambda x: 10 + 1e-8 * np.sum(np.float32(x) ** 2),
        lambda x: 1e9 + 1e-7 * np.sum(x**2),
    ],
)
def test_a_zero_that_rounding_hides_is_not_counted_as_checked(f):
    for seed in SEEDS:
        x = np.random.default_rng(seed).normal(size=2 if seed else 100)
        report = outcome(f, x, grad=np.zeros_like, seed=seed)
        assert not report, report


def test_a_small_gradient_of_a_float32_loss_is_right():
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        X, y = np.float32(rng.normal(size=(20, 2))), np.float32(3 + 0.1 * rng.normal(size=20))

        def f(W, v, X=X, y=y):
            return np.mean((np.tanh(X @ np.float32(W)) @ np.float32(v) - y) ** 2)

        def grad(W, v, X=X, y=y):
            h = np.tanh(X @ W)
            r = 2 * (h @ v - y) / len(y)
            return X.T @ (np.outer(r, v) * (1 - h * h)), h.T @ r

        report = outcome(f, 1e-3 * rng.normal(size=(2, 2)), 1e-3 * rng.normal(size=2), grad=grad, seed=seed)
        assert report, report


def test_a_stationary_point_is_judged():
    for seed in SEEDS:
        assert ag.gradcheck(np.cos, np.pi, seed=seed).checked == 1
        rng = np.random.default_rng(seed)
        A = rng.normal(size=(20, 3))
        b = A @ [1, 0, 2] if seed % 2 else rng.normal(size=20)
        x = np.linalg.lstsq(A, b)[0]
        f, grad = lambda x, A=A, b=b: np.sum((A @ x - b) ** 2), lambda x, A=A, b=b: 2 * A.T @ (A @ x - b)
        assert ag.gradcheck(f, x, grad=grad, seed=seed).checked == 3
    assert failure(f, x, grad=lambda x: grad(x) + [0, 0, 1e-5]).index == (2,)


def test_a_function_that_reads_its_argument_from_outside():
    x, t = X.copy(), ag.Tensor(X)
    for report in [
        failure(lambda _: x @ x, x, grad=lambda _: 2 * x),
        failure(lambda _: np.sin(x), x, vjp=lambda g, out, _: g * np.cos(x)),
        failure(lambda _: x @ x, x),
        failure(lambda _: t @ t, t),
        failure(lambda _, y: x @ y, x, 2 * x),
    ]:
        assert "f ignores argument 0" in report.hint and "lambda w: loss(w)" in report.hint
    assert ag.gradcheck(lambda a: 0 * a + x, x).checked == 3
    assert "flat" in failure(lambda x: np.maximum(x, 0), -abs(X), vjp=lambda g, out, x: g).hint


def test_the_wrong_entry_of_a_jacobian_is_named():
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        x, entry, error = rng.normal(size=4), tuple(rng.integers(4, size=2)), np.zeros((4, 4))
        error[entry] = 0.5
        report = failure(rosen_der, x, grad=lambda x, error=error: rosen_hess(x) + error, seed=seed)
        assert report.index == entry
        assert report.claimed - report.measured == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("x", [np.ones(2), [1.0, 2.0]])
def test_a_transposed_jacobian_is_told_its_shape(x):
    A = np.arange(40.0).reshape(20, 2)
    assert ag.gradcheck(lambda x: A @ x, x, grad=lambda x: A).checked == 2
    report = failure(lambda x: A @ x, x, grad=lambda x: A.T)
    assert "shape (2, 20), not (20, 2)" in str(report) and "transposed" in report.hint


def test_slopes_that_rounding_hides_are_judged_a_step_away():
    def f(w):
        return 9 + np.prod(np.float32(w)) / 100

    w = np.array([1e-8, -2e-8])
    assert "agree a step away" in str(ag.gradcheck(f, w, grad=lambda w: w[::-1] / 100))
    assert not outcome(f, w, grad=lambda w: -w[::-1] / 100)
