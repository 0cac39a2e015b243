"""NumPy's calling conventions: scalars, lists, integers, empty arrays, views, keywords and errors."""

import numpy as np
import pytest
from numpy import linalg as la

import autograd_lite as ag
from autograd_lite.arrays import FUNCTIONS
from tests.cases.expressions import NAMES, sources

UFUNCS = [f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature]
REAL = sorted({f for f in UFUNCS if any(t.startswith("d") for t in f.types)}, key=str)


def variable(x, dtype=None):
    return ag.Tensor(x, requires_grad=True, dtype=dtype)


def test_every_real_ufunc_is_registered():
    assert [f for f in REAL if f not in FUNCTIONS] == []


@pytest.mark.parametrize(
    "ufunc", [f for f in REAL if "dd->d" in f.types and f is not np.float_power], ids=str
)
@pytest.mark.parametrize("scalar", [2, 0.75, np.sqrt(2), np.array(0.75)], ids=repr)
@pytest.mark.parametrize("x", [np.float32(1.25), np.float32([0.5, 1.25])], ids=["0-d", "1-d"])
def test_a_scalar_on_either_side_keeps_float32(ufunc, scalar, x):
    for f, other in [(ufunc, scalar), (lambda a, b: ufunc(b, a), scalar)]:
        assert f(variable(x), other).dtype == np.float32
        as_array = np.full(x.shape, other, np.float32)
        for transform in (ag.jacobian, ag.hessian):
            np.testing.assert_allclose(
                transform(f)(x, other), transform(f)(x, as_array), rtol=1e-5, atol=1e-6
            )


@pytest.mark.parametrize(
    "f",
    [
        lambda x, c: np.append(x, c),
        lambda x, c: np.hstack([c, x]),
        lambda x, c: np.stack([x[0], c]),
        lambda x, c: np.dot(c, x),
        lambda x, c: np.einsum("i,->i", x, c),
        lambda x, c: np.clip(x, c, 5),
        lambda x, c: np.diff(x, prepend=c),
        lambda x, c: np.quantile(x, c),
        lambda x, c: np.linspace(c, x[0], 3),
        lambda x, c: np.select([x > 1], [x], c),
        lambda x, c: x.max(initial=c),
    ],
)
def test_a_scalar_argument_keeps_float32(f):
    x = np.float32([0.25, 2])
    out = f(variable(x), np.float64(0.5))
    assert out.dtype == np.float32
    np.testing.assert_allclose(out.numpy(), f(x, 0.5), rtol=1e-6)
    assert ag.hessian(lambda x: np.square(f(x, 0.5)).sum())(x).dtype == np.float32


OF_A_MATRIX = """x.sum(0); x.prod(0); x.max(0, initial=1); x.mean(1); x.var(1); x.std(1); x.cumsum(0)
    x.cumprod(0); np.sort(x, 0); np.median(x, 1); np.quantile(x, [0.5], 1); np.diff(x); np.tile(x, 2)
    x.repeat(2, 0); x.T @ x; np.roll(x, 1); np.pad(x, 1); np.triu(x); x.trace(); np.einsum('ij,ik', x, x)
    np.kron(x, x); x[[]]; x[x > 1]; la.norm(x, axis=0); la.norm(x, 3, 0); la.pinv(x); la.svdvals(x)
    la.qr(x)[1]; la.det(x @ x.T); np.hstack([x, x]); la.eigvalsh(x @ x.T); la.inv(x @ x.T)
    la.cholesky(x @ x.T); np.clip(x, 1, 2); np.sqrt(x); np.cross(x, x)"""


@pytest.mark.parametrize("source", sources(OF_A_MATRIX))
@pytest.mark.parametrize("x", [np.zeros((0, 3)), np.array([[1, 2, 4], [3, 1, 1]])], ids=["empty", "integers"])
def test_empty_and_integer_tensors_give_what_numpy_gives(source, x):
    f = eval(f"lambda x: {source}", NAMES)
    np.testing.assert_allclose(f(ag.Tensor(x)).numpy(), f(x), atol=1e-12, strict=True)
    if not x.size:
        assert ag.hessian(lambda x: np.square(f(x)).sum())(x).shape == x.shape * 2
        assert ag.grad(lambda x: f(x).sum())(x).shape == x.shape


@pytest.mark.parametrize(
    "f",
    [
        *[
            np.flip,
            np.rot90,
            np.atleast_3d,
            np.ravel,
            lambda x: np.moveaxis(x, 0, 1),
            lambda x: np.split(x, 2)[1],
        ],
        *[lambda x: np.tile(x, 1), lambda x: x.repeat(1, 0), lambda x: np.roll(x, 0), lambda x: x.take(0, 0)],
        *[lambda x: np.pad(x, 0), lambda x: np.pad(x, 0, "edge"), np.sort, np.tril, lambda x: np.block([x])],
    ],
)
def test_a_write_reaches_the_argument_exactly_when_it_does_in_numpy(f):
    array = np.arange(6.0).reshape(2, 3)
    tensor = ag.Tensor(array)
    f(array)[...] = f(tensor)[...] = -1
    np.testing.assert_array_equal(tensor.numpy(), array)


@pytest.mark.parametrize(
    "f",
    [
        *[np.argmax, np.argsort, np.isnan, np.shape, np.count_nonzero, np.signbit, la.matrix_rank],
        *[lambda x: x > 1, lambda x: np.where(x)[0], lambda x: np.frexp(x)[1], lambda x: la.slogdet(x).sign],
    ],
)
def test_results_without_a_gradient_are_plain(f):
    x = np.array([[1.0, 3], [2, 0]])
    assert type(f(variable(x))) is type(f(x))
    np.testing.assert_array_equal(f(variable(x)), f(x))


def test_a_tensor_from_zeros_like_can_be_filled():
    def f(x):
        out = np.zeros_like(x, shape=3)
        for i in range(3):
            out[i] = x[0] ** i
        out[out > 1] += x[1]
        return out

    np.testing.assert_array_equal(ag.jacobian(f)(np.array([2.0, 5])), [[0, 0], [1, 1], [4, 1]])


def test_lists_of_tensors_stay_connected():
    def f(x):
        return np.dot([x[0], 2.0], x) + np.concatenate([x, [x[1]]]).sum() + np.polyval([x[0], 1], x[1])

    np.testing.assert_array_equal(ag.grad(f)(np.array([3.0, 5])), [6 + 1 + 5, 2 + 2 + 3])


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: np.sin(x, where=x > 0), TypeError, "where"),
        (lambda x: np.quantile(x, 0.5, weights=np.ones((2, 2)), method="inverted_cdf"), TypeError, "weights"),
        (lambda x: np.quantile(x, x[0, 0]), TypeError, "np.quantile needs plain numbers"),
        (lambda x: np.concatenate([x, x], dtype=np.float32, casting="no"), TypeError, "casting"),
        (lambda x: np.einsum("ij", x, order="F"), TypeError, "order"),
        (lambda x: np.ravel(x, "K"), ValueError, "order"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), ValueError, "odd"),
        (lambda x: np.pad(x, 1, "edge", constant_values=1), ValueError, "constant_values"),
        (lambda x: np.pad(x, -1), ValueError, "negative"),
        (lambda x: la.qr(x, "raw"), ValueError, "raw"),
        (lambda x: np.histogram(x), TypeError, "no derivative rule"),
        (lambda x: np.array([x, x]), TypeError, "np.stack"),
        (lambda x: x.max(where=x > 0), ValueError, "initial"),
        (lambda x: x.sum(2), np.exceptions.AxisError, "axis 2"),
        (lambda x: np.split(x, 3), ValueError, "array_split"),
        (lambda x: np.einsum("ijk", x), ValueError, "one subscript for each axis"),
        (lambda x: np.einsum("ij->k", x), ValueError, "must come from an operand"),
        (lambda x: np.einsum("ij,j", x, np.ones(3)), ValueError, "lengths 2 and 3"),
        (lambda x: np.tensordot(x, np.ones(3), 1), ValueError, r"\(3,\)"),
        (lambda x: np.average(x, 0, [1, -1]), ZeroDivisionError, "sum to zero"),
        (lambda x: la.norm(x, 3), ValueError, "norm of matrices"),
        (lambda x: la.eigh(x[0]), la.LinAlgError, "dimensional"),
        (lambda x: la.inv(x), la.LinAlgError, "Singular"),
    ],
)
def test_bad_arguments_raise(f, error, message):
    with pytest.raises(error, match=message):
        f(variable(np.ones((2, 2))))


def test_changing_an_argument_later_does_not_change_the_gradient():
    x, shift, counts, mask = variable([1.0, 2]), [1], np.array([1, 2]), np.array([True, False])
    loss = np.roll(x, shift)[0] + 10 * np.repeat(x, counts).sum() + 100 * x.sum(where=mask)
    shift[0], counts[:], mask[:] = 0, 5, True
    loss.backward()
    np.testing.assert_array_equal(x.grad, [110, 21])


def test_multi_dot_of_a_long_chain():
    a = np.array([[0.5, 0.5], [0.25, 0.75]])
    np.testing.assert_allclose(la.multi_dot([variable(a)] * 59 + [a.T]).numpy(), la.matrix_power(a, 59) @ a.T)
