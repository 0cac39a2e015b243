"""What transforms and tensors make of the objects around them: models, containers, pandas and matrices."""

import dataclasses
from collections import OrderedDict, UserDict, defaultdict, deque, namedtuple
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special

import autograd_lite as ag
from autograd_lite import Tensor, nn
from autograd_lite.transforms.trees import leaves

SLOPES = {
    "grad": lambda m, x: ag.grad(lambda x: m(x).sum())(x),
    "value_and_grad": lambda m, x: ag.value_and_grad(lambda x: m(x).sum())(x)[1],
    "value": lambda m, x: ag.value_and_grad(lambda x: m(x).sum())(x)[0],
    "aux": lambda m, x: ag.grad(lambda x: (x.sum(), m(x)), has_aux=True)(x)[1],
    "jacobian": lambda m, x: ag.jacobian(m)(x),
    "vjp": lambda m, x: ag.vjp(m, x)[1](x)[0],
    "jvp": lambda m, x: ag.jvp(m, (x,), (x,))[1],
    "hessian": lambda m, x: ag.hessian(lambda x: (m(x) * x).sum() / 2)(x),
    "hvp": lambda m, x: ag.hvp(lambda x: (m(x) * x).sum() / 2, x, x),
}


@pytest.mark.parametrize("name", SLOPES)
def test_a_transform_stays_connected_to_the_parameters_it_used(name):
    m, x = nn.Linear(1, 1, bias=False), np.ones((1, 1))
    m.weight.data = [[3.0]]
    (m(x).sum() + 10 * (SLOPES[name](m, x) ** 2).sum()).backward()
    assert m.weight.grad == 61
    with ag.no_grad():
        assert isinstance(SLOPES[name](m, x), (np.ndarray, np.generic))


@pytest.mark.parametrize("afterwards", [lambda x: x[:, 0], lambda x: x.T, lambda x: x * 1, np.ravel])
def test_gradients_refuses_a_result_that_y_did_not_come_from(afterwards):
    x, other = Tensor(np.ones((2, 2)), requires_grad=True), Tensor([1.0], requires_grad=True)
    y = (x**2).sum()
    with pytest.raises(ValueError, match=r"not computed from xs\[0\]"):
        ag.gradients(y, [afterwards(x)])
    assert ag.gradients(y, [other])[0].tolist() == [0]


@pytest.mark.parametrize(
    "residual",
    [
        lambda p, x, y: y - p * x,
        lambda p, x, y: np.subtract(np.exp(-(x * p)) ** 2, y),
        lambda p, x, y: (p * x).clip(0, 5).abs().cumsum() - y,
        lambda p, x, y: np.round(np.clip(p * x, 0, 5)) - y,
        lambda p, x, y: x.to_frame() @ p[None] - y,
        lambda p, x, y: (x.to_frame() * p).sum(axis=1) - y,
        lambda p, x, y: np.mean(p * x.to_frame(), axis=1) - y,
        lambda p, x, y: (p * x)[x < 3] - y[y < 6],
        lambda p, x, y: p * x.to_frame("a") - y.to_frame("a"),
    ],
)
def test_pandas_operands_with_other_labels_are_refused(residual):
    x = pd.Series([1.0, 2.0, 3.0], index=[7, 5, 6])

    def f(p, y):
        return (
            (residual(p, x, y) ** 2).to_numpy().sum()
            if type(p) is np.ndarray
            else (residual(p, x, y) ** 2).sum()
        )

    assert ag.value_and_grad(f)(2.0, 2 * x)[0] == pytest.approx(f(np.array(2.0), 2 * x))
    with pytest.raises(ValueError, match="different labels"):
        ag.grad(f)(2.0, (2 * x).sort_index())


def test_a_deviation_must_say_whether_it_is_that_of_pandas():
    x = pd.Series([1.0, 2.0, 4.0])
    with pytest.raises(TypeError, match="ddof"):
        ag.grad(lambda p: (p * x).std())(2.0)
    assert ag.grad(lambda p: (p * x).std(ddof=1))(2.0) == pytest.approx(x.std())
    assert ag.grad(lambda p: np.std(p * x))(2.0) == pytest.approx(np.std(x))


def test_frames_and_columns_are_operands_on_either_side():
    frame, w = pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4]}), Tensor([1.0, 2.0], requires_grad=True)
    ((frame @ w).mean() + (w * frame.a).sum() + frame.b @ w + (w @ frame).sum()).backward()
    assert_array_equal(w.grad, [1.5 + 1 + 3 + 4, 3.5 + 2 + 4 + 6])


def test_a_matrix_is_refused_where_it_means_something_else():
    m, t = sparse.csr_matrix([[1.0, 2], [3, 4]]).todense(), Tensor(np.eye(2), requires_grad=True)
    for f in (lambda: m * t, lambda: t * m, lambda: t**m, lambda: (t + m) * t):
        with pytest.raises(TypeError, match=r"np\.matrix"):
            f()
    assert_array_equal((m @ t).numpy(), m)


@pytest.mark.filterwarnings("ignore:`row_stack`")
def test_numpys_keywords_mean_what_they_do_in_numpy():
    x = np.array([0.25, 0.75])
    calls = [lambda x, f=f: f(x, 0.5, dtype=bool) for f in (np.less, np.greater, np.equal, np.logical_and)]
    calls += [lambda x: np.isnan(x, dtype=bool), lambda x: np.multiply(x, 3, dtype=np.float32)]
    calls += [lambda x: np.hstack([x, x], casting="no")]
    for call in calls + [lambda x: np.row_stack([x, x])] * hasattr(np, "row_stack"):
        found = call(Tensor(x))
        assert_array_equal(np.asarray(found), call(x), strict=True)


@pytest.mark.parametrize("small", [np.uint8([7]), np.int16([7]), np.float16([7]), np.float32([7])])
@pytest.mark.parametrize(
    "f",
    [np.power, np.hypot, np.arctan2, np.logaddexp, np.divide, np.remainder, special.xlogy, special.betaln],
)
def test_a_narrow_operand_does_not_narrow_a_gradient(f, small):
    x, wide = np.array([1.3]), small.astype(float)
    for order in (1, -1):
        found, expected = (ag.grad(lambda x, y=y: f(*(x, y)[::order]).sum())(x) for y in (small, wide))  # noqa: B023
        assert_allclose(found, expected, rtol=1e-13)


@dataclasses.dataclass(frozen=True)
class Line:
    slope: float
    rest: tuple


def test_containers_keep_their_types():
    Pair = namedtuple("Pair", "a b")
    given = defaultdict(list, line=Line(2.0, Pair(3.0, OrderedDict(c=4.0))))

    def f(p):
        line = p["line"]
        value = line.slope * line.rest.a * line.rest.b["c"]
        return value, optimize.OptimizeResult(fun=value, message="fine")

    found, aux = ag.grad(f, has_aux=True)(given)
    assert found == {"line": Line(12, Pair(8, {"c": 6}))} and found.default_factory is list
    assert type(found["line"].rest.b) is OrderedDict and (aux.fun, aux.message) == (24, "fine")
    assert ag.jvp(lambda p: f(p)[0], (given,), (given,))[1] == 72


@pytest.mark.parametrize("kind", [UserDict, lambda **items: SimpleNamespace(**items), lambda a: deque([a])])
def test_other_containers(kind):
    assert ag.grad(lambda tree: leaves(tree)[0] ** 2)(kind(a=3.0)) == kind(a=6.0)


def test_the_jacobian_of_a_tall_primitive_whose_rule_leaves_numpy():
    a = np.arange(12.0).reshape(4, 3)
    op = ag.primitive(lambda x: a @ x, lambda g, out, x: sparse.csr_array(a.T).dot(np.asarray(g)))
    assert_array_equal(ag.jacobian(op)(np.ones(3)), a)
