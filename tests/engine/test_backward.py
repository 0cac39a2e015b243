import gc
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import Tensor, nn, optim
from autograd_lite.nn import functional as F

from .test_tensor import leaf


def test_worked_example():
    x, t = np.array([1, 1, 4, 5, 6, 8, 9]), np.array([107, 83, 70])
    W = leaf([[1, 5, 3, 7, 4, 5, 66], [2, 4, 23, 1, 2, 1, 1], [4, 4, 1, 1, 1, 1, 2]])

    def error(W):
        return 0.5 * ((t - W @ x) ** 2).sum()

    assert (W @ x).tolist() == [711, 132, 49]
    error(W).backward()
    assert_array_equal(W.grad, np.outer([604, 49, -21], x))
    central = [
        (error(W.numpy() + h) - error(W.numpy() - h)) / 0.2 for h in 0.1 * np.eye(21).reshape(21, 3, 7)
    ]
    assert_allclose(W.grad.ravel(), central)
    for step in range(50):
        W.grad = None
        error(W).backward()
        W.data -= 0.001 * W.grad
        if step == 0:
            assert_allclose(W.data[0], [0.396, 4.396, 0.584, 3.98, 0.376, 0.168, 60.564])
    assert_allclose((W @ x).numpy()[:2], [107.00187985, 83.0001525], rtol=1e-10)


def test_a_shared_node_is_visited_once():
    y = x = leaf([1.0])
    for _ in range(200):
        y = y + y
    y.backward()
    assert x.grad == 2.0**200


def test_a_million_ops_run_backward_and_are_freed():
    y = x = leaf(1.0)
    for _ in range(1_000_000):
        y = y + 1.0
    y.backward(retain_graph=True)
    del y
    assert x.grad == 1


def test_memory_is_flat_without_the_garbage_collector():
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(196, 3))
    optimizer, losses, sizes = optim.Adam(model.parameters()), [], []
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(120):
            optimizer.zero_grad()
            losses.append(F.cross_entropy(model(np.ones((32, 1, 16, 16))), np.zeros(32, int)))
            losses[-1].backward()
            optimizer.step()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
        gc.enable()
    assert (sizes[-1] - sizes[19]) / 100 < 1000  # a step's graph is 250 kB


def test_bad_starts():
    x = leaf([1.0, 2.0])
    with pytest.raises(ValueError, match=r"scalar.*\(2,\)"):
        (x * 2).backward()
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        (x * 2).backward(np.ones(3))
    with pytest.raises(RuntimeError, match="requires_grad"):
        Tensor(1.0).backward()
    assert x.grad is None


def test_a_failed_pass_changes_no_gradient():
    x, w = leaf(2.0), leaf(3.0)
    h = x * x
    h.backward(retain_graph=True)
    h.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        (h * w).backward()
    assert (x.grad, w.grad) == (8, None)


def test_what_is_computed_from_a_released_graph_has_no_gradient_either():
    y = leaf(2.0) * 3
    y.backward()
    with pytest.raises(RuntimeError, match="released"):
        ag.gradients(y * 2, [y])


def test_hooks_and_retained_gradients():
    x = leaf([1.0, 2.0])
    h = x * 3
    h.retain_grad()
    handle = h.register_hook(lambda g: g * 10)
    (h + x).sum().backward(retain_graph=True)
    assert (h.grad.tolist(), x.grad.tolist()) == ([10, 10], [31, 31])
    handle.remove()
    h.sum().backward()
    assert x.grad.tolist() == [34, 34]


def test_a_hook_runs_once_and_sees_no_discarded_nan():
    x, seen = leaf([-4.0, 4.0]), []
    with np.errstate(invalid="ignore"):
        root = np.sqrt(x)
    for t in (root, x):
        t.register_hook(seen.append)
    np.where(x > 0, root, 0).sum().backward()
    assert_array_equal(seen, [[0, 1], [0, 0.25]])


def test_primitive_gives_every_order():
    cube = ag.primitive(lambda x, n: x**n, lambda g, out, x, n: g * n * x ** (n - 1), None)
    assert cube(np.array(2.0), 3) == 8
    assert ag.grad(ag.grad(lambda x: cube(x, 3)))(2.0) == 12
    assert ag.jvp(lambda x: cube(x, n=3), (2.0,), (1.0,)) == (8, 12)


def test_a_primitive_that_writes_to_its_arguments_harms_nothing():
    def double(x):
        x *= 2
        return x

    op, x = ag.primitive(double, lambda g, out, x: double(g)), leaf([1.0, 2.0])
    (x * x + op(x)).sum().backward()
    assert (x.tolist(), x.grad.tolist()) == ([1, 2], [4, 6])


def test_a_primitive_needs_a_rule_for_each_variable():
    op = ag.primitive(lambda a, b: a * b, lambda g, out, a, b: g * b, name="times")
    with pytest.raises(TypeError, match="times has no rule for argument 1"):
        op(leaf(1.0), leaf(2.0))
    with pytest.raises(TypeError, match="keyword b"):
        op(leaf(1.0), b=leaf(2.0))


def test_large_values_that_no_rule_reads_are_not_kept_but_can_be_explained():
    x = leaf(np.linspace(-1, 1, 1_000_000))
    tracemalloc.start()
    y = (((x + 1) - 0.5).reshape(-1, 10) + 2).relu()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 1.5 * x.nbytes
    assert_array_equal(ag.explain(y.sum()).steps[-1].value, x.data + 1)
