"""What NumPy cannot hand over to a tensor: lists, plain arrays to fill, sparse matrices, and the errors."""

import math
import pickle

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import autograd_lite as ag
import autograd_lite.numpy as anp
from autograd_lite.arrays.habits import METHODS

X = np.array([0.3, -0.7, 1.2])


def differences(f, x, h=1e-6):
    columns = [(np.asarray(f(x + step)) - np.asarray(f(x - step))) / (2 * h) for step in h * np.eye(len(x))]
    return np.stack(columns, -1)


def check_in_every_mode(f, reference=None):
    """`f` on a tensor is what NumPy gives on an array, and has the slopes of that."""
    reference = reference or f
    expected, slopes = reference(X), differences(reference, X)
    assert_allclose(f(X), expected)
    assert_allclose(ag.Tensor(f(ag.Tensor(X))).numpy(), expected)
    with ag.no_grad():
        assert_allclose(ag.Tensor(f(ag.Tensor(X, requires_grad=True))).numpy(), expected)
    assert_allclose(ag.jacobian(f)(X), slopes, atol=1e-7)
    x = ag.Tensor(X, requires_grad=True)
    np.sum(f(x)).real.backward()
    assert_allclose(x.grad, slopes.reshape(-1, 3).sum(0).real, atol=1e-7)
    quick, quick_slopes = ag.jit(f), ag.jit(ag.jacobian(f))
    for point in (X + 0.1, X):
        assert_allclose(quick(point), reference(point))
        found = quick_slopes(point)
    assert_allclose(found, slopes, atol=1e-7)
    assert_allclose(ag.vmap(f)(np.stack([X + 0.1, X]))[1], expected)


@pytest.mark.parametrize(
    "source",
    [
        "np.array([x[0] * x[1], 2, x[2]])",
        "np.array([[np.cos(x[0]), -np.sin(x[0])], [np.sin(x[0]), 1.0]]) @ x[1:]",
        "np.array([[x[0], 1], [0, x[1]]]) @ np.array([2.0, 3]) / 2",
        "np.arctan(np.array([x[0], x[1]])) + np.sum([x[0], x[2] ** 2]) * x[:2]",
        "np.linalg.solve(np.array([[x[0], 1], [2, x[1]]]), x[:2])",
        "np.concatenate([np.array([0, x[0]]), x]) * np.asarray(x[1])",
    ],
)
def test_an_array_of_scalar_tensors_in_plain_numpy(source):
    check_in_every_mode(eval(f"lambda x: {source}"))


def test_such_an_array_is_traced_and_has_numpys_dtype():
    assert "guard" not in str(ag.jit(lambda x: np.array([x[0] * x[1], 1.0])).program(X))
    x = ag.Tensor(X, requires_grad=True, dtype=np.float32)
    assert_array_equal(ag.Tensor(np.array([x[0], 0.1])).numpy(), np.array([x.data[0], 0.1]), strict=True)
    assert_allclose(ag.vmap(lambda x: np.exp(np.array([x[0], 0.0])))(X[:, None])[:, 0], np.exp(X))


def statements(np, source):
    *steps, last = source.split("; ")
    scope = {"np": np, "S": sparse.csr_array([[1.0, 0, 2]])}
    exec("\n    ".join(["def f(x):", *steps, f"return {last}"]), scope)
    return scope["f"]


@pytest.mark.parametrize(
    "source",
    [
        "np.array([x, [1, x[0], 2]], ndmin=3) + np.asarray(x, float)",
        "np.array([[1j * x[0], 1], [0, np.exp(1j * x[1])]]).imag",
        "np.diag([x[0], x[1]]) + np.mean([x[:2], x[1:]], axis=0) + np.exp([x[0], 1])",
        "np.add.reduce([x[0], 1])",
        "np.linalg.det([[x[0], 1], [x[1], x[2]]]) + np.fft.fft([x[0], 1]) + np.dot([x[0], 1], [2, x[1]])",
        "np.concatenate([[x[0], 1], x]) + np.block([x, x[0], 1]) + np.where([True] * 5, [x[0]] * 5, 0)",
        "np.r_[0, x, 1:3, [x[0], 5]]",
        "np.c_[x, np.ones(3), x**2] + np.r_['0,2', x, x, [1, 2, 3]]",
        "np.full((2, 3), x) + np.full_like(np.ones(3), x[0])",
        "out = np.zeros(3); out[0] = 2; out[1] = x[0] * out[0]; out[2] = out[1] * x[1]; out",
        "out = np.zeros_like(np.ones(3)); out += x; out[1:] *= x[0]; S @ out",
        "out = np.empty((2, 3)); out[0] = 1; out[1][:] = x; out.T[2][0] = x[0]; out",
        "out = np.ones((2, 3)); a, b = out[1], out.ravel(); out[:, 1] = x[:2]; b[0] = x[2]; a * out",
        "a = np.eye(3); np.fill_diagonal(a, x); b = np.zeros(3); np.add.at(b, [0, 0], x[1:]); a + b",
        "a = np.full(3, 2.0); b = a.copy(); b[1:] = x[:2]; c = np.zeros(3); np.sin(x, out=c); a * b * c",
        "out = np.ones((2, 3)); out[[1]] += x; out[out > 1] *= x[0]; out[:, [0, 2]] -= x[1]; out",
        "z = np.zeros(3, complex); z.imag = x; z.real[0] = x[1]; np.eye(3).dot(z)",
    ],
)
def test_changing_the_import_is_enough(source):
    check_in_every_mode(statements(anp, source), statements(np, source))


def test_inside_a_transform_more_arrays_can_be_filled():
    source = "a, b = 2 * np.ones(3), np.array([1.0, 2, 3]); a[0] = b[1] = x[0]; a * b"
    assert_allclose(
        ag.jacobian(statements(anp, source))(X), differences(statements(np, source), X), atol=1e-7
    )


@pytest.mark.parametrize(
    "source",
    [
        "a = np.zeros((3, 2)); a[1] += 1; a.T[0, 0] = 5; a /= 2; a.sort(0); -a @ a.T > -0.6",
        "a = np.ones(4); b = np.asarray(a); b[0] = 2; c = np.array(a); c[1] = 3; a.shape = 2, 2; a",
        "a = np.zeros((4, 2)); a += np.arange(4)[:, None]; np.random.default_rng(0).shuffle(a); a",
        "a = np.eye(3); np.random.RandomState(1).shuffle(a); np.array([*a]).astype(int)",
        "a = np.full(2, 1.5); np.array([isinstance(a, np.ndarray), isinstance(np.add, np.ufunc), 1.5 in a])",
        "np.r_[1:3, np.zeros(2)] + np.polynomial.Polynomial(np.ones(2))(np.pi) + np.ma.sum(np.ones(2))",
    ],
)
def test_code_with_no_tensor_gets_numpys_values(source):
    assert_array_equal(statements(anp, source)(None), statements(np, source)(None), strict=True)


def test_a_work_array_is_plain_again_after_a_transform():
    work = anp.ones(4)
    inner = work[1:]

    def f(x):
        inner[:] = x**2
        return work

    for scale in (1, 2, 3):
        found = ag.jacobian(f)(scale * X)
        assert type(found) is np.ndarray
        assert_allclose(found, differences(lambda x: f(x).copy(), scale * X), atol=1e-7)
        ag.jacobian(f)(X)
        assert_allclose(np.asarray(work), [1, *X**2])
    quick = ag.jit(ag.jacobian(f))
    for scale in (1, 2, 3):
        assert_allclose(quick(scale * X)[1:], np.diag(2 * scale * X))
    quick = ag.jit(f)
    for scale in (1, 2, 3):
        assert_allclose(np.asarray(quick(scale * X))[1:], (scale * X) ** 2)


def test_other_libraries_take_a_buffer_as_an_array():
    pd = pytest.importorskip("pandas")
    ones = anp.ones(3)
    assert pd.Series(ones, index=ones).loc[1.0].sum() == 3
    assert_allclose(scipy.linalg.solve(anp.eye(3), ones), 1)
    assert type(pickle.loads(pickle.dumps(ones))) is type(ag.grad(np.sum)(ones)) is np.ndarray
    assert pickle.loads(pickle.dumps([anp.zeros, anp.sum])) == [anp.zeros, anp.sum]
    double = ag.jit(lambda x: (2 * x, anp.zeros(1)))
    for k in range(3):
        ones[0] = k
        doubled, zero = double(ones)
        assert (doubled[0], zero[0]) == (2 * k, 0)
        zero[0] = 1


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
def test_a_sparse_product_is_the_dense_one(form, kind):
    dense = np.array([[1, 0, 2j], [0, 0, -3]])
    matrix = getattr(sparse, f"{form}_{kind}")(dense)
    products = [(3,), (3, 2), (4, 3, 2)], [(2,), (4, 2), (3, 1, 2)]
    for shapes, product in zip(products, [lambda a, x: a @ x, lambda a, x: x @ a]):
        for x in map(np.random.default_rng(0).random, shapes):
            found, expected = (
                ag.value_and_grad(lambda x, a, f: np.sum(abs(f(a, x) + 1) ** 2))(x, a, product)
                for a in (matrix, dense)
            )
            assert_allclose(found[0], expected[0])
            assert_allclose(found[1], expected[1])
    if form != "coo":  # whose dot leaves a tensor no way in
        assert_allclose(ag.jacobian(matrix.dot)(X), dense)
    if kind == "matrix":
        assert_allclose(ag.jacobian(lambda x: matrix * x)(X), dense)


def test_a_sparse_matrix_stays_sparse_and_may_change_afterwards():
    matrix, x = sparse.eye_array(200_000, format="csr"), ag.Tensor(np.ones(200_000), requires_grad=True)
    y = x @ (matrix @ x)
    matrix.data *= 5
    y.backward()
    assert_array_equal(x.grad, 2)
    check_in_every_mode(lambda x: x @ sparse.coo_array([1.0, 0, 2]) + sparse.coo_array([0, 1.0, 2]) @ x)


@pytest.mark.parametrize(
    ("source", "name", "remedy"),
    [
        ("np.eye(3).T @ A.dot(x)", "A.dot", "A @ x"),
        ("math.exp(x[0])", "math.exp", "np.exp"),
        ("np.array([x, x])", "np.array", "np.stack"),
        ("np.array([x[0] * 1j])", "np.array", "np.stack"),
        ("np.r_[x, 1]", "np.r_", "np.hstack"),
        ("A[0, 0] = x[0]", "writing to a plain array", "np.zeros_like"),
        ("A += x", "writing to a plain array", "out = out + t"),
        (
            "scipy.stats.norm.logpdf(1, x[0])",
            "scipy.stats.norm.logpdf",
            "autograd_lite.scipy.stats import norm",
        ),
        ("scipy.linalg.expm(A * x)", "scipy.linalg.expm", "autograd_lite.scipy.linalg import expm"),
        ("scipy.stats.gamma.ppf(0.5, x)", "scipy.stats.gamma.ppf", "write out its formula"),
        ("scipy.linalg.logm(A * x)", "scipy.linalg.logm", "ag.primitive"),
        ("scipy.fft.rfft(x)", "scipy.fft.rfft", "np.fft.rfft"),
        ("x[0] * sparse.csr_array(A)", "sparse matrix", "c * (A @ x)"),
        ("x.size(0)", "size", "t.shape[0]"),
        ("x.sum(dim=0, keepdim=True)", "sum()", "axis= and keepdims="),
        ("anp.mean(x, dim=0)", "mean()", "axis="),
        ("x.flatten(1)", "flatten()", "F.flatten"),
        ("x[None, None].transpose(1, 2)", "transpose()", "t.swapaxes(1, 2)"),
        ("x.repeat(4, 1)", "repeat()", "np.tile"),
    ],
)
def test_an_error_names_the_call_and_then_what_to_write(source, name, remedy):
    scope = globals() | {"x": ag.Tensor(X, requires_grad=True), "A": np.eye(3), "math": math}
    with pytest.raises((TypeError, ValueError)) as caught:
        exec(source, scope)
    first_advice = str(caught.value.__cause__ or caught.value).partition(".item()")[0]
    assert name in first_advice and remedy in first_advice


def test_each_habit_is_pytorchs_and_not_numpys():
    torch, t = pytest.importorskip("torch"), ag.Tensor(X)
    for name in " ".join(METHODS).split():
        assert hasattr(torch.Tensor, name)
        with pytest.raises(AttributeError, match=rf"no \.{name}: .*(type|leave it out|write it out)"):
            getattr(t, name)
    assert type(t.size) is int
