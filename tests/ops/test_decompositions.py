"""Decompositions of matrices with repeated values or a short rank."""

import numpy as np
import pytest
from numpy import linalg as la

import autograd_lite as ag


def with_spectrum(values, shape=None):
    """A symmetric matrix with these eigenvalues, or a matrix of `shape` with these singular values."""
    rng = np.random.default_rng(0)
    u, v = (la.qr(rng.normal(size=(n, len(values))))[0] for n in shape or [len(values)] * 2)
    return (u * values) @ (v if shape else u).T


def symmetric(a):
    return (a + a.mT) / 2


def second_derivatives(f, a):
    """The Hessian times one direction, in each of the four ways to nest the two modes."""
    v, w = np.random.default_rng(1).normal(size=(2, *a.shape))

    def along(a):
        return ag.jvp(f, (a,), (v,))[1]

    products = [ag.hvp(f, a, v), ag.jvp(ag.grad(f), (a,), (v,))[1], ag.grad(along)(a)]
    return [np.vdot(product, w) for product in products] + [ag.jvp(along, (a,), (w,))[1]]


def assert_same_derivatives(f, smooth, a):
    np.testing.assert_allclose(ag.grad(f)(a), ag.grad(smooth)(a), atol=1e-9)
    np.testing.assert_allclose(second_derivatives(f, a), second_derivatives(smooth, a), atol=1e-9)


@pytest.mark.parametrize(
    "a", [2 * np.eye(2), with_spectrum([1, 1, 2, 3, 3, 3]), np.stack([np.eye(2), np.diag([1.0, 2])])]
)
def test_losses_on_repeated_eigenvalues(a):
    def values(a):
        return la.eigh(symmetric(a))[0]

    assert_same_derivatives(lambda a: np.log(values(a)).sum(), lambda a: la.slogdet(symmetric(a))[1].sum(), a)
    assert_same_derivatives(lambda a: values(a).prod(), lambda a: la.det(symmetric(a)).prod(), a)
    assert_same_derivatives(lambda a: values(a).sum(), lambda a: la.trace(a).sum(), a)


@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5)])
@pytest.mark.parametrize("values", [[2, 2, 1], [2, 1, 0], [2, 0, 0], [1, 1, 0], [0, 0, 0]])
def test_losses_on_repeated_and_zero_singular_values(shape, values):
    assert_same_derivatives(
        lambda a: np.log1p(la.svd(a)[1] ** 2).sum(),
        lambda a: la.slogdet(np.eye(len(a)) + a @ a.T)[1],
        with_spectrum(values, shape),
    )


def matrix_log(a):
    w, v = la.eigh(a)
    return (v * np.log(w)) @ v.T


@pytest.mark.parametrize(
    ("f", "a", "message"),
    [
        (lambda a: la.eigh(a)[1][0, 0], 2 * np.eye(2), "eigenvalue 2 is repeated"),
        (lambda a: la.eigh(a, "U")[1][0, 2], with_spectrum([1, 3, 3]), "eigenvalue 3 is repeated"),
        (lambda a: matrix_log(a)[1, 0], np.eye(2), "eigenvalue 1 is repeated"),  # the vectors' gradient is 0
        (lambda a: la.svd(a)[0][0, 0], 2 * np.eye(2), "singular value 2 is repeated"),
        (lambda a: la.svd(a, False)[0][0, 1], with_spectrum([2, 0], (3, 2)), "singular value 0"),
        (lambda a: la.svd(a)[0][0, 3], with_spectrum([2, 1], (4, 2)), "full_matrices=False"),
        (lambda a: la.qr(a, "complete")[0][0, 3], with_spectrum([2, 1], (4, 2)), "'reduced'"),
        (lambda a: la.qr(a)[0][0, 1], np.ones((3, 2)), "depends on earlier"),
        (lambda a: ag.grad(lambda a: la.eigh(a)[1][0, 2])(a)[1, 0], with_spectrum([1, 1, 3]), "eigenvalue 1"),
        (lambda a: ag.hessian(lambda a: la.eigvalsh(a).prod())(a).sum(), 2 * np.eye(3), "eigenvalue 2"),
    ],
)
def test_a_derivative_that_is_not_available_is_refused(f, a, message):
    with pytest.raises(la.LinAlgError, match=message):
        ag.grad(f)(a)
    with pytest.raises(la.LinAlgError, match=message):
        ag.jvp(f, (a,), (a,))


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: la.eigh(a)[1][:, -1] ** 2, with_spectrum([0, 0, 3])),
        (lambda a: la.eigh(a)[1][1] ** 2, np.stack([np.eye(2), with_spectrum([1, 2])])),
        (lambda a: la.svd(a)[0][:, 0] ** 2, with_spectrum([3, 1, 1], (5, 3))),
        (lambda a: la.svd(a)[2][0] ** 2, with_spectrum([3, 0, 0], (3, 4))),
        (lambda a: la.svd(a)[2][-1] ** 2, with_spectrum([3, 1, 0], (5, 3))),
        (lambda a: la.qr(a)[0][:, 0], np.outer([1.0, 2, 3], [1, 2])),
    ],
)
def test_the_vectors_that_are_determined_keep_their_derivatives(f, a):
    steps = 1e-6 * np.eye(a.size).reshape(-1, *a.shape)
    expected = np.stack([(f(a + step) - f(a - step)) / 2e-6 for step in steps], -1)
    np.testing.assert_allclose(ag.jacobian(f)(a).reshape(expected.shape), expected, atol=1e-7)
    np.testing.assert_allclose(ag.jvp(f, (a,), (1e6 * steps[3],))[1], expected[..., 3], atol=1e-7)


@pytest.mark.parametrize("shape", [(4, 3), (3, 4), (3, 3)])
def test_pinv_and_lstsq_among_matrices_of_one_rank(shape):
    rng = np.random.default_rng(0)
    left, right, b = rng.normal(size=(shape[0], 2)), rng.normal(size=(2, shape[1])), rng.normal(size=shape[0])
    assert ag.gradcheck(lambda p, q: la.pinv(p @ q, 1e-10), left, right, order=2).checked
    assert ag.gradcheck(lambda p, q, b: la.lstsq(p @ q, b, 1e-10)[0], left, right, b, order=2).checked
    assert la.lstsq(ag.Tensor(left @ right), b)[2] == 2
