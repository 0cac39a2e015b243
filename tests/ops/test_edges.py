"""Inputs on which autodiff goes wrong. Gradients are of the summed result."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy import linalg as la
from scipy import special

import autograd_lite as ag
from autograd_lite.ops.logspace import log_softmax, logsumexp, softmax

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's own, from the forward pass
f32 = np.float32
DEAD_FIRST = np.array([[-inf, -inf], [0, 0]])
WITH_NAN = np.array([[1, 2], [nan, 5]])


def assigned(x):
    z = ag.Tensor(np.zeros(2))
    z[[1, 1]] = x
    return z


DISCARDED = [
    (lambda x: np.where(x > 0, np.sqrt(x), 3 * x), [-4, 4], [3, 0.25]),
    (lambda x: np.where(x < 20, np.log1p(np.exp(x)), x), [0, 900], [0.5, 1]),
    (lambda x: ((x - [1, nan]) ** 2)[[True, False]], [4, 4], [6, 0]),
    (lambda w: (WITH_NAN @ w)[0], [1, 1], [1, 2]),
    (lambda w: np.einsum("ij,j", WITH_NAN, w)[0], [1, 1], [1, 2]),
    (lambda w: np.outer(w, [2, nan])[:, 0], [1, 1], [2, 2]),
    (lambda w: np.convolve([1, 2, nan], w, "valid")[0], [1, 1], [2, 1]),
    (lambda w: np.prod(WITH_NAN * w, 1)[0], [1, 1], [2, 2]),
    (lambda w: la.det(np.stack([np.diag(w), WITH_NAN * w]))[0], [2, 3], [3, 2]),
    (lambda w: la.slogdet(np.stack([np.diag(w), np.outer(w, [0, 0])]))[1][0], [2, 4], [0.5, 0.25]),
    (lambda w: la.norm(WITH_NAN.T * w, axis=0)[0], [1, 1], [5**0.5, 0]),
    (lambda w: softmax(WITH_NAN * w, 1)[0, 0], [0, 0], [0.25, -0.5]),
    (lambda x: np.nansum(np.sqrt(x)), [-4, 4], [0, 0.25]),
    (lambda x: np.nanmean(np.log(x)), [-1, 2, 4], [0, 0.25, 0.125]),
    (lambda x: np.nanmax(np.sqrt(x)), [-4, 4], [0, 0.25]),
    (lambda x: np.nanmedian(np.sqrt(x)), [-4, 4], [0, 0.25]),
    (lambda x: np.nan_to_num(np.sqrt(x)), [-4, 4], [0, 0.25]),
    (lambda x: np.fmax(np.sqrt(x), 1), [-4, 4], [0, 0.25]),
    (lambda x: np.maximum(np.log(x), -1), [0, 2], [0, 0.5]),
    (lambda x: np.clip(np.log(x), -1, 1), [0, 2], [0, 0.5]),
    (lambda x: np.max(np.sqrt(x)), [0, 4], [0, 0.25]),
    (lambda x: np.median(np.sqrt(x)), [0, 4, 9], [0, 0.25, 0]),
    (lambda x: np.sort(np.sqrt(x))[0], [-4, 4], [0, 0.25]),
    (lambda x: np.floor(np.sqrt(x)), [0, 2], [0, 0]),
    (lambda x: np.cumsum(np.sqrt(x))[0], [4, -4], [0.25, 0]),
    (lambda x: np.cumprod(np.sqrt(x))[1], [4, 1, -4], [0.25, 1, 0]),
    (lambda x: np.tril(np.sqrt(x)), [[4, -4], [1, 1]], [[0.25, 0], [0.5, 0.5]]),
    (lambda x: np.trace(np.sqrt(x)), [[4, -4], [0, 1]], [[0.25, 0], [0, 0.5]]),
    (lambda x: la.eigvalsh(np.sqrt(x)), [[4, -4], [1, 1]], [[0.25, 0], [0, 0.5]]),
    (lambda x: la.cholesky(np.sqrt(x))[0, 0], [[1, -4], [0.25, 1]], [[0.25, 0], [0, 0]]),
    (lambda x: np.interp(x, [0, 1], [0, 2]), [-inf, 0.5, inf], [0, 2, 0]),
    (lambda x: np.interp(x, [0, 1, 2], [0, 2, inf])[0], [0.5, 1.5], [2, 0]),
]
LOG_SPACE = [
    (lambda x: logsumexp(logsumexp(x + DEAD_FIRST, -1)), np.zeros((2, 2)), [[0, 0], [0.5, 0.5]]),
    (lambda x: np.logaddexp(np.logaddexp(x[0] - inf, x[1] - inf), x[2]), [1, 2, 3], [0, 0, 1]),
    (lambda x: np.logaddexp2(np.logaddexp2(x[0] - inf, x[1] - inf), x[2]), [1, 2, 3], [0, 0, 1]),
    (lambda x: np.logaddexp.accumulate(x + [-inf, -inf, 0])[-1], [1, 2, 3], [0, 0, 1]),
    (lambda x: softmax(x + DEAD_FIRST[::-1], -1)[0, 0], np.zeros((2, 2)), [[0.25, -0.25], [0, 0]]),
    (lambda x: np.exp(log_softmax(x + DEAD_FIRST, -1))[:, 0], np.zeros((2, 2)), [[0, 0], [0.25, -0.25]]),
    (logsumexp, [1e300, 1e300], [0.5, 0.5]),
    (logsumexp, [inf, 1], [1, 0]),
    (lambda x: np.logaddexp(x[0], x[1]), [1e300, 1e300], [0.5, 0.5]),
    (lambda x: special.xlogy(x, x), [0, 1], [0, 1]),
    (lambda x: np.log(special.expit(x)), f32([30]), [np.exp(-30)]),
    (np.expm1, [-50], [np.exp(-50)]),
]
SQUARES_AND_QUOTIENTS = [
    (lambda x: la.norm(x - [2, 5]) ** 2, [2, 5], [0, 0]),
    (lambda x: np.std(x) ** 2, [7, 7, 7], [0, 0, 0]),
    (lambda x: np.hypot(x[0], x[1]) + np.arctan2(x[0], x[1]), [0, 0], [0, 0]),
    *[(lambda x, p=p: la.norm(x, p), [0, 0], [0, 0]) for p in (1, 3, 0.5, -1, inf, -inf)],
    *[(lambda x, p=p: la.norm(x, p), np.zeros((2, 2)), np.zeros((2, 2))) for p in ("fro", "nuc", 1, 2, -2)],
    (lambda x: la.norm(x, 0.5), [0, 4], [0, 1]),
    (lambda x: [5, 3, 2] * x ** [0.0, 1, 2], 0, 3),
    (lambda x: np.polyval([2, 3, 5], x), 0, 3),
    (lambda x: np.vander(x, 3), [0], [1]),
    (lambda y: 0**y, [2], [0]),
    (np.sinc, [0, 1e-9], [0, -(np.pi**2) / 3 * 1e-9]),
    (np.prod, [3, 0, 5], [0, 15, 0]),
    (np.prod, [0, 0, 5], [0, 0, 0]),
    (np.prod, [0, 0, 1e200, 1e200], [0, 0, 0, 0]),
    (np.prod, [1e-200, 1e-200], [1e-200, 1e-200]),
    (np.cumprod, [3, 0, 5, 0], [1, 18, 0, 0]),
    (np.cumprod, [1e-200, 1e-200], [1, 1e-200]),
    (la.det, [[1, 2], [3, 6]], [[6, -3], [-2, 1]]),
    (la.det, [[1, 2, 3], [4, 5, 6], [7, 8, 9]], [[-3, 6, -3], [6, -12, 6], [-3, 6, -3]]),
    (la.det, [[0]], [[1]]),
    (la.det, 1e-200 * np.eye(2), 1e-200 * np.eye(2)),
    (la.det, f32(1e30 * np.eye(2)), 1e30 * np.eye(2)),
    (la.norm, f32([3e19, 4e19]), [0.6, 0.8]),
    (la.norm, f32([3e-30, 4e-30]), [0.6, 0.8]),
    (lambda x: la.norm(x, 3), f32([1e19, 1e19]), [2 ** (-2 / 3)] * 2),
    (lambda x: la.norm(x, -2), f32([1e-30, 1e-30]), [2**-1.5] * 2),
    (np.std, f32([-3e19, 3e19]), [-0.5, 0.5]),
    (lambda x: np.hypot(x[0], x[1]), f32([3e19, 4e19]), [0.6, 0.8]),
    (lambda x: np.arctan2(x[0], x[1]), f32([3e-25, 4e-25]), [1.6e24, -1.2e24]),
    (lambda x: np.arctan(x) * 1e30, f32([1e20]), [1e-10]),
    (lambda x: np.arcsinh(np.exp(x)), f32([50]), [1]),
    (lambda x: np.arccosh(np.exp(x)), f32([50]), [1]),
    (lambda x: x[0] / x[1], f32([2e-25, 1e-25]), [1e25, -2e25]),
    (
        lambda x: np.corrcoef(x, [1, 0, -1])[0, 1],
        [1e200, -2e200, 1e200],
        np.array([1, 0, -1]) / 12**0.5 / 1e200,
    ),
]
TIES_AND_INDICES = [
    (lambda x: x[[1, 1, 1, 0]], [4, 5], [1, 3]),
    (assigned, [4, 5], [0, 1]),
    (lambda x: np.where([[1, 0], [1, 1]], x, 0), [2, 3], [2, 1]),
    (lambda x: np.einsum("ii,i->", x, [2, 7]), np.ones((2, 2)), [[2, 0], [0, 7]]),
    *[(lambda x, f=f: f(x, x), 2, 1) for f in (np.maximum, np.minimum, np.fmax, np.fmin)],
    *[(f, [2, 2, 2], [1 / 3] * 3) for f in (np.max, np.min, np.nanmax, np.median, lambda x: np.sort(x)[0])],
    (lambda x: np.quantile(x, 0.9), [1, 2, 2], [0, 0.5, 0.5]),
    (lambda x: la.norm(x, inf), [-2, 1, 2], [-0.5, 0, 0.5]),
    *[(lambda x, p=p: la.norm(x, p), np.eye(2), np.eye(2) / 2) for p in (1, 2, inf)],
    (lambda x: np.clip(x, 0, 1), [0, 1, 2], [1, 1, 0]),
    (lambda x: np.clip(x, x, x), 2, 1),
    (abs, [0], [0]),
]
ROWS = DISCARDED + LOG_SPACE + SQUARES_AND_QUOTIENTS + TIES_AND_INDICES


def point(x):
    return x if getattr(x, "dtype", None) == f32 else np.array(x, float)


@pytest.mark.parametrize(("f", "x", "expected"), ROWS)
def test_gradient_in_every_kind_of_pass(f, x, expected):
    x = point(x)

    def total(x):
        return np.sum(f(x))

    recorded = ag.grad(total)(ag.Tensor(x, requires_grad=True)).numpy()
    units = np.eye(x.size).reshape(-1, *x.shape)
    forward = np.reshape([ag.jvp(total, (x,), (unit,))[1] for unit in units], x.shape)
    for found in (ag.grad(total)(x), recorded, forward):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-15 * np.abs(expected).max())


@pytest.mark.parametrize(
    "invert", [np.reciprocal, lambda x: x**-1, lambda x: x ** f32([-1]), la.inv, la.pinv]
)
def test_no_rule_squares_a_reciprocal(invert):
    assert ag.grad(lambda x: np.log(invert(x)).sum())(f32([[1e-25]])) == pytest.approx(-1e25)


def test_std_of_a_constant_whose_mean_is_rounded():
    assert ag.grad(np.std)(np.full(3, 0.1)) == pytest.approx(0, abs=1e-15)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.where(x > 0, np.sqrt(x), x * x).sum(), [-4, 0, 1], [2, 2, -0.25]),
        (lambda x: np.where(x > 0, x * np.log(x), 0).sum(), [0, 2], [0, 0.5]),
        (lambda x: (np.maximum(x, 0) ** 1.5).sum(), [-1, 1], [0, 0.75]),
        (lambda x: np.nansum((x - [1, nan]) ** 2), [4, 4], [2, 0]),
        (lambda x: (WITH_NAN @ x**2)[0], [1, 1], [2, 4]),
        (lambda x: np.logaddexp(np.logaddexp(x[0] - inf, x[0] - inf), x[1] ** 2), [1, 2], [0, 2]),
        (lambda x: logsumexp(logsumexp(x[:, None] ** 2 + DEAD_FIRST, -1)), [1, 2], [0, 2]),
    ],
)
def test_discarded_values_stay_out_of_the_hessian(f, x, expected):
    np.testing.assert_allclose(ag.hessian(f)(point(x)), np.diag(expected), atol=1e-12)


def test_a_zero_factor_is_not_a_discard():
    found = ag.grad(lambda x: np.cbrt(x) ** 3)(0.0)
    assert np.isnan(found) or found == 1


def test_mixed_derivative_of_a_power_at_exponent_zero():
    assert ag.grad(ag.grad(lambda x, y: x**y), 1)(4.0, 0.0) == 0.25


def test_norms_have_the_right_value_where_their_squares_overflow():
    x = ag.Tensor(f32([3e19, 4e19]))
    assert la.norm(x).item() == pytest.approx(5e19)
    assert np.std(x).item() == pytest.approx(5e18)


def leibniz(a):
    return a[0] @ np.cross(a[1], a[2])


def running_products(x):
    return x[0] + x[0] * x[1] * (1 + x[2] * (1 + x[3]))


@pytest.mark.parametrize(
    ("f", "polynomial", "x"),
    [
        *[
            (np.prod, lambda x: x[0] * x[1] * x[2], x)
            for x in ([3, 0, 5], [0, 0, 5], [0, 0, 0], [1e-30, 1, 2])
        ],
        *[(lambda x: np.cumprod(x).sum(), running_products, x) for x in ([3, 0, 5, 0], [1, 1e-30, 2, 3])],
        *[(la.det, leibniz, np.diag(d)) for d in ([1, 2, 0], [1, 0, 0], [0, 0, 0], [1, 2, 1e-9])],
        (la.det, leibniz, np.arange(9).reshape(3, 3)),
        (lambda x: la.norm(x) ** 2, lambda x: x @ x, [0, 0]),
        (lambda x: np.square(la.norm(x, axis=1)).sum(), lambda x: (x * x).sum(), [[0, 0], [1, 2]]),
        (lambda x: np.hypot(x[0], x[1]) ** 2.0, lambda x: x @ x, [0, 0]),
        (lambda x: (abs(x) ** 2).sum(), lambda x: x @ x, [0, 1]),
        (lambda x: np.std(x) ** 2, np.var, [7, 7, 7]),
    ],
)
def test_three_derivatives_at_zeros_are_those_of_the_polynomial(f, polynomial, x):
    for _ in range(3):
        f, polynomial = ag.jacobian(f), ag.jacobian(polynomial)
        np.testing.assert_allclose(f(point(x)), polynomial(point(x)), atol=1e-9)


def test_hessian_of_a_symmetric_function_of_tied_sorted_entries():
    x = np.array([2.0, 1, 2, 2, 1])
    found = ag.hessian(lambda x: logsumexp(np.sort(x) ** 2))(x)
    np.testing.assert_allclose(found, ag.hessian(lambda x: logsumexp(x**2))(x), atol=1e-12)


def test_an_overflow_later_in_cumprod_is_discarded():
    np.testing.assert_array_equal(
        ag.grad(lambda x: x.cumprod()[0])(point([2, 1e200, 1e200, 1e200])), [1, 0, 0, 0]
    )


def test_interp_beside_infinite_values():
    arguments = np.arange(-1, 8) / 2, [0, 1, 2, 3], [-inf, 1, 2, inf]
    np.testing.assert_array_equal(np.interp(*map(ag.Tensor, arguments)).numpy(), np.interp(*arguments))


def test_hessian_of_a_badly_scaled_determinant():
    hessian = ag.hessian(la.det)(np.diag([1e12, 1, 2, 3, 1]))
    np.testing.assert_allclose(hessian[[0, 1], [0, 1], [1, 2], [1, 2]], [6, 3e12])


def test_ties_away_from_the_median_do_not_limit_its_derivatives():
    assert ag.jacobian(ag.hessian(lambda x: np.median(x) ** 3))(point([0, 0, 1, 5, 5]))[2, 2, 2] == 6
