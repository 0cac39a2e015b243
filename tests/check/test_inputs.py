"""Complex numbers, argnums, rtol, sparse Jacobians, dataclasses and transformed functions."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

import autograd_lite as ag
import autograd_lite.numpy as anp
from autograd_lite import nn
from autograd_lite.ops.fused import fused

from .helpers import failure

X = np.array([0.5, -1.0, 2.0])
Z = X + 1j * X[::-1] / 2
bad_cube = ag.primitive(lambda x: x**3, lambda g, out, x: g * 2 * np.conj(x**2), name="cube")


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (np.sin, Z),
        (lambda z: np.sum(abs(z) * z.imag), Z),
        (lambda x: np.exp(1j * x), X),
        (lambda z: (np.fft.fft(z).conj() * z, z.real), np.complex64(Z)),
        (lambda z: z * z, 1 + 0j),
        (lambda z: z.T @ z, np.outer(Z, Z).T),
    ],
)
def test_complex_inputs_and_results(f, x):
    report = ag.gradcheck(f, x, order=2)
    assert (report.checked, report.skipped) == (np.size(x), 0)


def test_hand_written_complex_gradients_follow_the_convention():
    A = np.outer(Z, X)[:2]
    assert ag.gradcheck(lambda z: np.sum(abs(z) ** 2), Z, grad=lambda z: 2 * z).checked == 3
    assert ag.gradcheck(np.sin, Z, vjp=lambda g, out, z: g * np.cos(z).conj()).checked == 3
    assert ag.gradcheck(np.sin, Z, grad=np.cos).checked == 3
    assert ag.gradcheck(lambda z: A @ z, Z, grad=lambda z: A).checked == 3
    assert ag.gradcheck(lambda x: A @ x, X, grad=lambda x: A).checked == 3
    assert failure(lambda z: A @ z, Z, grad=lambda z: A + [[0, 0, 0], [0, 0, 1j]]).index == (1, 2)
    assert "conjugate" in failure(lambda z: np.sum(abs(z) ** 2), Z, grad=lambda z: 2 * z.conj()).hint
    report = failure(lambda z: np.sum(abs(z) ** 2), Z, grad=lambda z: 2 * z + [0, 1e-3j, 0])
    assert report.index == (1,) and "imaginary part" in str(report) and "1 of 3 elements" in str(report)


def test_a_complex_op_is_named():
    sine = ag.primitive(np.sin, lambda g, out, z: g * np.cos(z), name="sine")
    report = failure(lambda x: abs(sine(x * Z)).sum(), X)
    assert report.op == "sine" and "conjugate" in report.hint


def test_argnums_chooses_the_arguments():
    def f(a, b, c):
        return np.sum(a * bad_cube(b) * c)

    assert [ag.gradcheck(f, X, X, 2, argnums=k).checked for k in (0, -1, (2, 0))] == [3, 1, 4]
    assert failure(f, X, X, 2, argnums=[0, 1]).argument == 1
    assert ag.gradcheck(nn.Linear(3, 2), np.float32(X), argnums=()).checked == 8
    for argnums, grad in [(1, lambda a, b: a), ((1, 0), lambda a, b: (a, b)), (1, lambda a, b: (0 * a, a))]:
        report = ag.gradcheck(np.dot, X, X**2, grad=grad, argnums=argnums)
        assert (report.checked, report.skipped) == (3 * np.size(argnums), 0)


@pytest.mark.parametrize("size", [4, 300])
def test_rtol_allows_that_error_in_each_element_and_no_more(size):
    for seed in range(100 if size < 10 else 2):
        rng = np.random.default_rng(seed)
        x, error = rng.normal(size=size), 1 + rng.uniform(-0.009, 0.009, size)
        options = {"vjp": lambda g, out, x, error=error: g * np.cos(x) * error, "seed": seed}
        assert ag.gradcheck(np.sin, x, rtol=0.01, **options).checked == size
        error[3] = 1.012
        assert failure(np.sin, x, rtol=0.01, **options).index == (3,)


def test_rtol_applies_to_each_entry_of_a_jacobian_and_to_each_op():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        A = rng.normal(size=(4, 3))
        J = A * rng.uniform(0.991, 1.009, A.shape)
        assert ag.gradcheck(lambda x, A=A: A @ x, X, grad=lambda x, J=J: J, rtol=0.01, seed=seed).checked == 3
    rough = ag.primitive(np.sin, lambda g, out, x: 1.2 * g * np.cos(x))
    assert ag.gradcheck(rough, X, rtol=0.25).checked == 3
    assert failure(lambda x: rough(x) + bad_cube(x), X, rtol=0.25).op == "cube"


@pytest.mark.parametrize(
    "kind", ["csr_array", "csc_matrix", "coo_array", "lil_matrix", "dok_array", "dia_array"]
)
def test_a_sparse_jacobian(kind):
    A, make = np.float64([[1, 0, 2], [0, 0, -3]]), getattr(sparse, kind)
    assert ag.gradcheck(lambda x: A @ x**2, X, grad=lambda x: make(2 * A * x)).checked == 3
    assert ag.gradcheck(lambda x: x @ x, X, grad=lambda x: make(2 * x[None])).checked == 3
    assert failure(lambda x: A @ x, X, grad=lambda x: make(A * (A < 2))).index == (0, 2)
    assert "not (2, 3)" in str(failure(lambda x: A @ x, X, grad=lambda x: make(A.T)))


def test_a_sparse_jacobian_is_never_made_dense():
    x = np.linspace(1, 2, 60_000)
    wrong = np.arange(x.size) == 777
    assert failure(np.square, x, grad=lambda x: sparse.diags_array(2 * x + wrong)).index == (777, 777)


@dataclass(frozen=True)
class Weights:
    w: np.ndarray
    b: float
    power: int = 2


def test_a_dataclass_argument():
    def f(p):
        return np.sum(p.w**p.power) * p.b

    assert ag.gradcheck(f, Weights(X, 2.0), order=2).checked == 4
    report = failure(f, Weights(X, 2.0), grad=lambda p: Weights(2 * p.w * p.b, 0.0, None))
    assert "argument 0.b" in str(report)


@pytest.mark.parametrize("transform", [ag.jit, ag.vmap, lambda f: ag.jit(ag.vmap(f))])
def test_a_transformed_function(transform):
    x = np.outer(X, X)
    assert ag.gradcheck(transform(lambda x: np.sin(x) * x.sum()), x, order=2).checked == 9
    report = failure(transform(lambda x: np.sin(bad_cube(x))), x)
    assert report.op == "cube" and "bad_cube(x)" in report.line


def test_results_gathered_by_numpy():
    def filled(x):
        out = anp.zeros(2)
        out[1] = x[0] * x[2]
        return out, anp.zeros(1), np.array([x[1] ** 2, 1.0])

    assert ag.gradcheck(filled, anp.array(X)).checked == 3


def test_the_parameters_of_a_module_under_jit_are_checked():
    assert ag.gradcheck(ag.jit(nn.Linear(3, 2)), X).checked == 11


def test_a_faulty_kernel_is_named():
    square = fused(
        "square kernel",
        lambda x: x * x,
        lambda x, save: (x * x,),
        lambda g, out, wanted, x: [2.002 * g * x],
        lambda x: True,
    )
    assert failure(lambda x: np.sin(square(x)), X).op == "square kernel"


def test_a_small_check_imports_no_compiler():
    code = """if True:
        import sys, numpy as np, autograd_lite as ag
        model = ag.nn.Sequential(ag.nn.Conv2d(2, 3, 3), ag.nn.ReLU(), ag.nn.Dropout(), ag.nn.MaxPool2d(2))
        ag.gradcheck(ag.jit(model), ag.rng().normal(size=(2, 2, 6, 6)))
        ag.gradcheck(ag.jit(ag.grad(lambda x: sum(np.tanh(k * x).sum() for k in range(30)))), np.ones(2))
        assert not {"numba", "torch"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)
