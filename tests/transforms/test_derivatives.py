import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import autograd_lite as ag
from autograd_lite import nn

X = np.array([0.3, -1.2, 0.8, 2.0])


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_against_scipys_formulas():
    assert_allclose(ag.grad(rosenbrock)(X), optimize.rosen_der(X))
    assert_allclose(ag.hessian(rosenbrock)(X), optimize.rosen_hess(X))
    assert_allclose(ag.hvp(rosenbrock, X, X[::-1]), optimize.rosen_hess_prod(X, X[::-1]))
    assert_allclose(ag.jvp(ag.grad(rosenbrock), (X,), (X,))[1], optimize.rosen_hess_prod(X, X))


@pytest.mark.parametrize(
    "second", [{"hess": ag.hessian(rosenbrock)}, {"hessp": lambda x, v: ag.hvp(rosenbrock, x, v)}]
)
def test_plugs_into_scipy(second):
    result = optimize.minimize(rosenbrock, X, method="trust-ncg", jac=ag.grad(rosenbrock), **second)
    assert_allclose(result.x, 1, atol=1e-4)


def test_nested_transforms_keep_their_variables_apart():
    assert ag.grad(lambda a: a * ag.grad(lambda b: a * b)(a))(3.0) == 6
    assert ag.grad(lambda a: a * ag.grad(lambda b: a + b)(1.0))(3.0) == 1
    assert ag.grad(lambda a: ag.jvp(lambda b: a * b * b, (a,), (a,))[1])(2.0) == 24
    assert ag.grad(ag.grad(ag.grad(ag.grad(np.sin))))(1) == pytest.approx(np.sin(1))


def test_containers_argnums_and_aux():
    def f(params, scale, label):
        return (params["w"] * params["b"][0]).sum() * scale, {"label": label, "w": params["w"] * 2}

    (value, aux), grads = ag.value_and_grad(f, (0, 1), has_aux=True)({"w": X, "b": (2.0, 5.0)}, 3, "text")
    assert (value, aux["label"], type(aux["w"])) == (pytest.approx(6 * X.sum()), "text", np.ndarray)
    assert_allclose(grads[0]["w"], 6)
    assert_allclose([*grads[0]["b"], grads[1]], [3 * X.sum(), 0, 2 * X.sum()])


@pytest.mark.parametrize("rows", [2, 9])
def test_jacobian_runs_the_function_once_in_either_direction(rows):
    A, calls = np.random.default_rng(0).normal(size=(rows, 4)), []

    def f(x):
        calls.append(x)
        return np.exp(A @ x)

    y = np.exp(A @ X)
    assert_allclose(ag.jacobian(f)(X), y[:, None] * A)
    assert_allclose(ag.hessian(f)(X), np.einsum("i,ij,ik->ijk", y, A, A))
    assert len(calls) == 2


def test_an_infinite_entry_leaves_the_rest_of_a_jacobian_alone():
    assert_array_equal(ag.jacobian(np.sqrt)(np.array([0.0, 4.0])), [[np.inf, 0], [0, 0.25]])


@pytest.mark.parametrize(
    "select", [lambda y: np.where([False, True], y, 0), lambda y: y[1:], lambda y: y * [0, 1]]
)
def test_a_discarded_infinite_curvature_leaves_the_hessian_alone(select):
    x = np.array([0.0, 1.0])
    assert_array_equal(ag.hessian(lambda x: select(x**1.5).sum())(x), [[0, 0], [0, 0.75]])
    assert_allclose(ag.hessian(lambda x: (select(x**1.5) ** 2).sum())(x), [[0, 0], [0, 6]])


def test_vjp_can_be_pulled_twice_and_checks_its_cotangent():
    out, pullback = ag.vjp(lambda a, b: {"p": a * b, "s": a + b}, X, 2.0)
    for _ in range(2):
        assert_allclose(pullback({"s": np.ones(4), "p": np.zeros(4)})[1], 4)
    assert_allclose(out["p"], 2 * X)
    with pytest.raises(ValueError, match=r"\(3,\).*\(4,\)"):
        pullback({"s": np.ones(3), "p": X})


def test_arrays_give_arrays_and_tensors_stay_differentiable():
    x = ag.Tensor(2.0, requires_grad=True)
    with ag.no_grad():
        assert ag.grad(lambda x: x**3)(np.float32(2)).dtype == np.float32
    ag.grad(lambda x: x**3)(x).backward()
    assert x.grad == 12


def test_a_function_may_write_to_its_argument():
    def f(x):
        x[0] = x[1] * 3
        return x.sum()

    x = X.copy()
    assert_array_equal(ag.grad(f)(x), [0, 4, 1, 1])
    assert_array_equal(x, X)


def test_gradients_leaves_everything_alone():
    x, unused = ag.Tensor(2.0, requires_grad=True), ag.Tensor([1.0], requires_grad=True)
    h = x * x
    y = h * x
    dx, dh, zero = ag.gradients(y, [x, h, unused])
    assert (dx.item(), dh.item(), zero.item(), x.grad) == (12, 2, 0, None)
    assert ag.gradients(dx, [x])[0].item() == 12
    assert ag.gradients(zero, [unused])[0].item() == 0
    y.backward()
    assert x.grad == 12


@pytest.mark.parametrize(
    ("f", "message"), [(np.sin, "jacobian"), (lambda x: (x, x), "has_aux"), (lambda x: None, "None")]
)
def test_grad_needs_a_scalar(f, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ag.grad(f)(X)


def test_checkpoint_keeps_masks_statistics_and_the_weights_it_used():
    results = []
    for wrapper in (lambda f: f, ag.checkpoint):
        ag.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Tanh(), nn.Linear(8, 1))
        loss = (wrapper(model)(np.random.default_rng(0).normal(size=(6, 3))) ** 2).sum()
        model[4].weight.data *= 0
        loss.backward()
        results.append([*(p.grad for p in model.parameters()), *model.state_dict().values()])
    for plain, recomputed in zip(*results):
        assert_array_equal(plain, recomputed)


def test_checkpoint_nests_with_other_transforms():
    f = ag.checkpoint(lambda x: ag.checkpoint(rosenbrock)(x * 1))
    assert_allclose(ag.hessian(f)(X), optimize.rosen_hess(X))
    assert_allclose(ag.jvp(f, (X,), (X,))[1], optimize.rosen_der(X) @ X)


def test_checkpoint_forgets_intermediate_values():
    def deep(x):
        for _ in range(30):
            x = np.sin(x)
        return x

    x = ag.Tensor(np.ones(100_000), requires_grad=True)
    tracemalloc.start()
    y = ag.checkpoint(deep)(x)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 2 * y.nbytes
