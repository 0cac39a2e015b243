"""Complex numbers at the borders of a backward pass, and where their ops have edges."""

import numpy as np
import pytest
from numpy import linalg as la
from numpy.testing import assert_allclose

import autograd_lite as ag

Z = np.array([1 + 2j, -0.5 + 1j])


def power(z):
    return np.sum(abs(z) ** 2)


def test_hooks_seeds_and_results_have_one_convention():
    z, seen = ag.Tensor(Z, requires_grad=True), []
    y = z * 3j
    y.retain_grad()
    y.register_hook(lambda g: seen.append(g) or g * 1j)
    (slope,) = ag.gradients(power(z), [z])
    y.backward(Z)
    assert_allclose([seen[0], y.grad, z.grad, slope.numpy()], [Z, 1j * Z, 3 * Z, 2 * Z])


def test_a_users_rule_maps_gradient_to_gradient():
    sine = ag.primitive(np.sin, lambda g, out, z: g * np.conj(np.cos(z)))
    for transform in (
        ag.grad,
        lambda f: lambda z: ag.hvp(ag.checkpoint(f), z, Z),
        lambda f: ag.jit(ag.grad(f)),
    ):
        assert_allclose(transform(lambda z: power(sine(z)))(Z), transform(lambda z: power(np.sin(z)))(Z))


@pytest.mark.parametrize("copies", [1, 2, 6])  # reverse mode, forward mode, and a batch of sweeps
def test_jacobians(copies):
    def spread(y):
        return np.tile(y, copies)

    for z in (Z, np.tile(Z, 5)):
        assert_allclose(ag.jacobian(lambda z: spread(z**3))(z), spread(np.diag(3 * z**2)).T)
        assert_allclose(ag.jacobian(lambda z: spread(abs(z) ** 2))(z), spread(np.diag(2 * z)).T)
        assert_allclose(ag.jacobian(lambda x, z: spread(x * z))(z.real, z), spread(np.diag(z)).T)
        with pytest.raises(TypeError, match="not holomorphic"):
            ag.jacobian(lambda z: spread(z.conj()))(z)
    assert_allclose(ag.hessian(lambda z: np.sum(z**3))(Z), np.diag(6 * Z))


@pytest.mark.parametrize("length", [abs, la.norm])
def test_a_squared_length_is_smooth_at_zero(length):
    for square in (lambda n: n**2, lambda n: n * n):
        assert_allclose(ag.hvp(lambda z, f: np.sum(f(length(z))), 0 * Z, Z, square), 2 * Z)


@np.errstate(all="ignore")
def test_a_discarded_nan_stays_out():
    z = np.array([0, 2j])
    assert_allclose(ag.grad(lambda z: np.where(z != 0, np.log(z), 0).imag.sum())(z), [0, -0.5])
    assert_allclose(ag.grad(lambda x: (1j / x)[1].imag + x[0])(z.imag), [1, -0.25])


@pytest.mark.parametrize("function", [np.arcsin, np.arccos, np.arccosh, np.arctanh, np.sqrt, np.log])
def test_on_a_branch_cut_the_slope_is_that_of_the_side_taken(function):
    z = np.array([2 + 0j, -2 + 0j])
    for side in (z, z.conj()):
        ahead, behind = (
            function(np.array([complex(x.real + h, x.imag) for x in side])) for h in (1e-6, -1e-6)
        )
        assert_allclose(ag.jvp(function, (side,), (np.ones(2),))[1], (ahead - behind) / 2e-6, rtol=1e-6)


def test_the_parts_are_views():
    def run(z):
        z = z * 1
        re, im = z.real, z.imag[::-1]
        re[0] = im[0] ** 2
        z *= 1 + 1j
        z.imag += re
        im[:1] *= 2
        return z * re

    assert_allclose(run(ag.Tensor(Z)).numpy(), run(Z))
    assert_allclose(
        ag.jvp(run, (Z,), (Z * 1j,))[1], (run(Z + 1e-6j * Z) - run(Z - 1e-6j * Z)) / 2e-6, rtol=1e-6
    )


@pytest.mark.parametrize(
    "source",
    [
        *(
            "z.astype(float)",
            "z.astype(int)",
            "ag.Tensor(Z, dtype=float)",
            "np.sum(z, dtype=float)",
            "float(z[0])",
        ),
        *("x[0] = 1j", "x += z", "x.data = Z", "np.add.at(x, [0, 0], z)", "np.multiply(z, 2, out=x)"),
        *("np.asarray(z.detach(), float)", "(x * z).real.backward(Z)", "z.relu()", "z.sum().backward()"),
        *("ag.grad(np.sum)(Z)", "ag.jvp(np.sin, (Z.real,), (Z,))", "ag.nn.Linear(2, 1)(z)"),
    ],
)
def test_nothing_drops_an_imaginary_part(source):
    x, z = ag.Tensor([1.0, 2]), ag.Tensor(Z, requires_grad=True)
    with pytest.raises(TypeError):
        exec(source, globals() | {"x": x, "z": z})
    assert x.tolist() == [1, 2]


def test_a_complex_number_keeps_single_precision():
    x = ag.Tensor(np.float32([1, 2]), requires_grad=True)
    assert {y.dtype for y in (1j * x, 1j * x[0], x * np.complex128(2), x**1j)} == {np.dtype(np.complex64)}
    quick = ag.jit(lambda x, c: x * c)
    assert quick(x, np.complex128(2)).dtype == quick(x, np.complex128(3)).dtype == np.complex64


def test_eig_at_its_edges():
    assert_allclose(ag.grad(lambda a: np.sum(la.eigvals(a) ** 2).real)(np.eye(2)), 2 * np.eye(2))
    assert_allclose(
        ag.grad(lambda a: abs(la.eigvals(a)[0].imag))(np.array([[0, -1.0], [1, 0]])),
        [[0, -0.5], [0.5, 0]],
        atol=1e-15,
    )
    for f, a, message in [
        (lambda a: la.eigvals(a).sum().real, [[1.0, 1], [0, 1]], "too few independent"),
        (lambda a: la.eig(a)[1][0, 1].real, np.eye(2), "repeated"),
        (lambda a: ag.grad(lambda a: np.sum(la.eigvals(a) ** 2).real)(a)[0, 1], np.eye(2), "repeated"),
        (lambda a: la.eigh(a)[1].imag.sum(), np.diag([1, 2 + 0j]), "phase"),
    ]:
        with pytest.raises(la.LinAlgError, match=message):
            ag.grad(f)(np.array(a))


@pytest.mark.parametrize("a", [np.eye(2) * (1 + 0j), np.zeros((3, 2), complex), np.outer(Z, Z.conj())])
def test_repeated_and_zero_values_have_second_derivatives(a):
    v = np.arange(a.size).reshape(a.shape) * (1 - 2j) + 1j
    assert_allclose(ag.hvp(lambda a: np.sum(la.svdvals(a) ** 2), a, v), 2 * v, atol=1e-12)
    if len(a) == 2:
        found = ag.hvp(lambda a: np.sum(la.eigvalsh(a + a.conj().T, "U") ** 2), a, v)
        assert_allclose(found, 4 * (v + v.conj().T), atol=1e-12)
        slopes = ag.jacobian(la.det)(a), ag.hessian(la.det)(a)[0, 1, 1, 0]
        assert_allclose([*slopes[0].flat, slopes[1]], [a[1, 1], -a[1, 0], -a[0, 1], a[0, 0], -1], atol=1e-12)
