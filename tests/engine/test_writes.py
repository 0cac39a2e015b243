"""Whatever is written to any array, the gradient is that of the values the forward pass used."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import Tensor

from .test_tensor import leaf


def test_a_reused_buffer():
    x, buffer, loss = leaf([1.0, 1.0]), np.empty(2), 0
    view = buffer[:]
    for k in (1, 10):
        buffer[:] = k
        loss += (x * buffer).sum()
    view[:] = 9
    loss.backward()
    assert_array_equal(x.grad, [11, 11])


@pytest.mark.parametrize("index", [np.array([0]), [0], np.array([True, False]), Tensor([0])])
def test_a_changed_index(index):
    x = leaf([1.0, 1.0])
    y = x[index]
    index[0] = not index[0]
    y.sum().backward()
    assert_array_equal(x.grad, [1, 0])


@pytest.mark.parametrize("held_before", [False, True])
def test_writing_through_data(held_before):
    x = leaf([3.0])
    flat = x.data.reshape(-1) if held_before else None
    y = x * x
    np.add.at(flat if held_before else x.data, 0, 2)
    y.backward()
    assert (x.item(), x.grad.item()) == (5, 6)


def test_the_documented_updates():
    for shape in [(), (2,)]:
        p = leaf(np.ones(shape))
        for alias in [p]:
            (alias * 2).sum().backward()
            alias.data -= 0.1 * alias.grad
            with ag.no_grad():
                alias -= 0.1 * alias.grad
        assert p.is_leaf
        assert p.requires_grad
        assert_allclose(p.numpy(), 0.6)


def test_a_write_that_cannot_take_effect_raises():
    p = leaf([[1.0, 2.0]])
    for target in (p, p[0], p.T):
        with pytest.raises(RuntimeError, match="no_grad"):
            target[0] = 0
    stale = p.data
    p.data = [[3.0, 4.0]]
    for array in (stale, np.asarray(p.detach()), p[0].data, np.broadcast_to(p * 1, (2, 2))):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    with pytest.raises(TypeError, match="floating"):
        Tensor([0, 0])[0] = leaf(1.5)
    with pytest.raises(ValueError, match=r"\(3,\)"):
        p.data = np.zeros(3)
    assert p.tolist() == [[3, 4]]


def test_views_of_a_parameter_follow_it():
    p = leaf([[1.0, 2.0]])
    transposed = p.T
    with ag.no_grad():
        p[0][1] = 5
    p.detach()[0, 0] = 4
    (transposed**2).sum().backward()
    assert (transposed.tolist(), p.grad.tolist()) == ([[4], [5]], [[8, 10]])


def test_a_write_reaches_the_end_of_a_long_chain_of_views():
    view = base = Tensor(np.zeros(5001))
    for _ in range(5000):
        view = view[1:]
    base[-1] = 7
    assert view.tolist() == [7]


def test_scalars_are_immutable_as_in_numpy():
    total = first = leaf([1.0, 2.0]).sum()
    total += 1
    assert (first.item(), total.item()) == (3, 4)


EDITS = [
    "a[1] = b[0] * b[2]",
    "a[0][1] = b[1, 1] ** 2",
    "a[:, 2] += np.sin(b[:, 0])",
    "a[[0, 0, 2]] = b[:3] * 2",
    "a[b[:, 0].argmax()] *= a[2]",
    "a[a > 0.5] -= 0.25 * b[0, 0]",
    "a.T[1] = b[:, 1]",
    "a.reshape(-1)[4] = b.sum() / b.size",
    "a[1:] = a[:-1]",
    "a *= np.cos(b)",
    "v = a[2]",
    "v = a[-2]",
    "v = a.T[0, :3]",
    "v += b[0, 0]",
    "a[0, 0] = v.sum() / v.size",
    "np.add.at(a, [1, 1], b[:2])",
    "np.multiply(a, b, out=a)",
    "a, b = b, a",
]


@pytest.mark.parametrize("width", [3, 400])  # large tensors are written in place
@settings(max_examples=3 * settings().max_examples)
@example(["a[1] = b[0] * b[2]", "v += b[0, 0]"])
@given(st.lists(st.sampled_from(EDITS), min_size=1, max_size=7))
def test_any_sequence_of_writes_agrees_with_numpy(width, edits):
    def f(x):
        names = {"np": np, "a": np.zeros_like(x), "b": x * 1}
        exec("\n".join(["v = a[0]", "a[0] = 0.3", *edits]), names)
        return (np.sin(names["a"]) * weights + names["b"]).sum() + (names["v"] ** 2).sum()

    x, weights, direction = np.random.default_rng(0).uniform(0.1, 1, (3, 3, width))
    value, gradient = ag.value_and_grad(f)(x)
    ahead, behind = x + 1e-6 * direction, x - 1e-6 * direction
    assert value == pytest.approx(f(x), rel=1e-12)
    assert np.vdot(gradient, direction) == pytest.approx((f(ahead) - f(behind)) / 2e-6, rel=1e-6)
    assert_allclose(ag.hvp(f, x, direction), (ag.grad(f)(ahead) - ag.grad(f)(behind)) / 2e-6, 1e-5, 1e-5)


def test_filling_a_tensor_needs_memory_in_proportion():
    def f(x):
        out = np.zeros_like(x)
        for i in range(1, len(x)):
            out[i] = 0.5 * out[i - 1] + x[i]
        return out[-1].sum()

    x = np.ones((500, 500))
    tracemalloc.start()
    gradient = ag.grad(f)(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(gradient[-3:, 0], [0.25, 0.5, 1])
    assert peak < 15 * x.nbytes  # a copy for each write would be 500 times
