"""A program gives one answer, whatever the mode, the size and the spelling."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import autograd_lite as ag
from autograd_lite import Tensor, nn
from autograd_lite.nn import functional as F

from .programs import function, loss, point, programs
from .test_tensor import leaf

many = settings(max_examples=5 * settings().max_examples)


def gradient(f, x, before_backward=lambda y: None):
    y = loss(f(x := leaf(x)))
    before_backward(y)
    y.backward()
    return x.grad


@pytest.mark.parametrize("width", [4, 3000])
@many
@given(programs())
def test_values_and_gradients_are_the_same_in_every_mode(width, lines):
    f, x = function(lines), point(width)
    expected = f(x.copy())
    runs = [f(Tensor(x)), f(leaf(x)), ag.no_grad(f)(leaf(x)), ag.checkpoint(f)(leaf(x))]
    with ag.detect_anomaly():
        runs.append(f(leaf(x)))
    for found in runs:
        for tensor, array in zip(found, expected):
            assert_allclose(tensor.numpy(), array, rtol=1e-11, atol=1e-13)

    plain = gradient(f, x)
    explanations = []
    for other in (
        gradient(ag.checkpoint(f), x),
        gradient(f, x, lambda y: explanations.append(ag.explain(y))),
    ):
        assert_allclose(other, plain, rtol=1e-11, atol=1e-13)
    assert explanations[0].steps[0].value == pytest.approx(loss(expected), rel=1e-11)


@many
@given(programs(edits=False))
def test_gradients_of_random_programs_match_finite_differences(lines):
    def f(x):
        return loss(function(lines)(x))

    x, direction = point(4), point(4, seed=1)
    ahead, behind = x + 1e-6 * direction, x - 1e-6 * direction
    assert np.vdot(ag.grad(f)(x), direction) == pytest.approx(
        (f(ahead) - f(behind)) / 2e-6, rel=1e-5, abs=1e-6
    )
    assert_allclose(ag.hvp(f, x, direction), (ag.grad(f)(ahead) - ag.grad(f)(behind)) / 2e-6, 1e-5, 1e-5)


SIGMOIDS = [
    F.sigmoid,
    special.expit,
    lambda z: nn.Sigmoid()(z[None]).T.squeeze(1).copy(),
    lambda z: np.concatenate([z.sigmoid()[:0], z.sigmoid()[[0]]]),
    ag.checkpoint(lambda z: (z + 0).sigmoid()),
]


@pytest.mark.parametrize("sigmoid", SIGMOIDS)
def test_a_saturated_sigmoid_has_the_loss_of_its_logit_in_every_mode(sigmoid):
    def f(z):
        return F.binary_cross_entropy(sigmoid(z), np.zeros(1))

    z = leaf(np.float32([20]))
    values = [f(z), f(z.detach()), ag.no_grad(f)(z)]
    values[0].backward()
    assert [value.item() for value in values] + [z.grad.item()] == [20, 20, 20, 1]


def test_the_gradient_of_an_unsaturated_sigmoid_still_passes_through_it():
    p = F.sigmoid(z := leaf(np.float32([20, 0])))
    p.retain_grad()
    p.register_hook(lambda g: -g)
    F.binary_cross_entropy(p, np.zeros(2), reduction="sum").backward()
    assert (p.grad[1], z.grad.tolist()) == (-2, [1, -0.5])


@pytest.mark.parametrize("keep", [np.linalg.norm, np.std, lambda x: F.sigmoid(x.sum()).detach()])
def test_what_a_result_knows_of_itself_keeps_no_graph_alive(keep):
    x, kept = leaf(np.ones(100_000)), []
    ag.grad(lambda x: keep(x) + x[0])(x)  # whatever it imports is no leak
    tracemalloc.start()
    for _ in range(10):
        kept.append(keep(np.sin(np.sin(x))))
        if kept[-1].requires_grad:
            kept[-1].backward()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 2 * x.nbytes


LENGTHS = {
    "norm": (np.linalg.norm, 2 * np.eye(2)),
    "checkpoint": (ag.checkpoint(np.linalg.norm), 2 * np.eye(2)),
    "hypot": (lambda x: np.hypot(x[0], x[1]), 2 * np.eye(2)),
    "abs": (lambda x: abs(x[0] - x[1]), [[2, -2], [-2, 2]]),
    "std": (np.std, [[0.5, -0.5], [-0.5, 0.5]]),
    "nested": (lambda x: np.hypot(abs(x[0]), np.linalg.norm(x[1:])), 2 * np.eye(2)),
}
SQUARES = {
    "power": lambda n: n**2,
    "product": lambda n: n * n,
    "scaled": lambda n: 4 * (n / 2) ** 2,
    "dot": lambda n: n[None] @ n[None],
    "cos": lambda n: -2 * np.cos(n),
    "gaussian": lambda n: -np.exp(-n * n),
}


@pytest.mark.parametrize("square", SQUARES)
@pytest.mark.parametrize("length", LENGTHS)
def test_a_smooth_function_of_a_length_has_its_hessian_at_zero(length, square):
    measure, expected = LENGTHS[length]
    assert_allclose(ag.hessian(lambda x: SQUARES[square](measure(x)))(np.zeros(2)), expected)


def test_two_lengths_that_are_the_same_and_rows_that_differ():
    assert_allclose(ag.hessian(lambda x: np.linalg.norm(x) * np.linalg.norm(x))(np.zeros(2)), 2 * np.eye(2))
    x = np.array([[0.0, 0], [1, 2]])
    found = ag.hessian(lambda x: ((n := np.linalg.norm(x, axis=1)) * n) @ [3, 5])(x)
    assert_allclose(found.reshape(4, 4), np.diag([6, 6, 10, 10]), atol=1e-12)


@pytest.mark.parametrize(
    "product",
    [
        lambda w, r: (w * r).sum(),
        lambda w, r: (w[None] @ r).sum(),
        lambda w, r: r @ w,
        lambda w, r: np.einsum("i,i", w, r),
        lambda w, r: np.tensordot(r, w, 1),
        lambda w, r: np.outer(w, r).trace(),
        lambda w, r: np.convolve(r, w[::-1], "valid").sum(),
        lambda w, r: F.linear(r, w[None]).sum(),
        lambda w, r: F.conv1d(r[None], w[None, None]).sum(),
    ],
)
def test_a_constant_zero_discards_a_pole_in_every_kind_of_product(product):
    assert_array_equal(
        ag.grad(lambda x: product(np.array([0.0, 1]), np.sqrt(x)))(np.array([0.0, 1])), [0, 0.5]
    )


def test_a_users_op_sees_only_the_users_values():
    seen = []

    def root(x):
        seen.append(x.copy())
        return np.sqrt(x)

    def rule(g, out, x):
        seen.append(x.copy())
        assert set(g) <= {0, 1}
        return g / (2 * out)

    op, x = ag.primitive(root, rule), np.array([-4.0, 4.0])
    with np.errstate(invalid="ignore"):
        assert_array_equal(ag.grad(lambda x: np.where(x > 0, op(x), 3 * x).sum())(x), [3, 0.25])
    assert_array_equal(seen, [x] * len(seen))


def test_a_checkpoint_keeps_its_inner_tensors_and_runs_hooks_once():
    calls = []

    def f(x):
        h = 2 * x
        h.retain_grad()
        h.register_hook(lambda g: calls.append(g) or np.minimum(g, 3))
        return h, h * h, np.sin(h) * 0 + h

    h, y, z = ag.checkpoint(f)(x := leaf(1.0))
    (y + z).backward(retain_graph=True)
    assert (calls, h.grad, x.grad) == ([5], 3, 6)
    h, y = ag.checkpoint(lambda x: (h := 2 * x, h * h))(x)
    assert ag.gradients(y, [h])[0].item() == 4


def test_a_checkpoint_with_many_results_repeats_its_work_once():
    calls = []
    op = ag.primitive(lambda x: calls.append(1) or np.exp(x), lambda g, out, x: g * out)
    results = ag.checkpoint(lambda x: [np.sin(part) for part in op(x)])(x := leaf(np.zeros(400)))
    sum(results).backward()
    assert len(calls) == 2
    assert_allclose(x.grad, np.cos(1))
