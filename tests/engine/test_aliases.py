"""Views, `detach()` and `.data` share their entries, at a cost that does not grow with their number."""

import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_lite as ag
from autograd_lite import Tensor, nn, optim
from autograd_lite.nn import functional as F

from .test_tensor import leaf


def test_writes_through_data_and_detach_both_arrive():
    w = leaf(np.ones((2, 2)))
    d = w.detach()
    w.data[...] = 5
    d[1, 1] = 7
    assert w.tolist() == d.tolist() == [[5, 5], [5, 7]]


@pytest.mark.parametrize("shape", [(), (2,)])
def test_assigning_data_leaves_a_detached_tensor_as_it_was(shape):
    p = leaf(np.ones(shape))
    old = p.detach()
    p.data = np.zeros(shape)
    p.data = old
    assert_array_equal(p.numpy(), np.ones(shape))


def test_a_view_follows_its_parameter_through_training():
    p = leaf([[1.0, 2.0]])
    transposed, optimizer = p.T, optim.SGD([p], lr=0.25)
    for _ in range(2):
        optimizer.zero_grad()
        (transposed**2).sum().backward()
        optimizer.step()
    p.data = p.data * 2
    assert transposed.tolist() == [[0.5], [1]]


@pytest.mark.parametrize("batch", [1, 64])
@pytest.mark.parametrize(
    "make",
    [
        lambda x: x * 1,
        lambda x: Tensor(np.asfortranarray(x.numpy())),
        nn.Conv2d(3, 4, 3),
        nn.ConvTranspose2d(3, 4, 3),
        nn.MaxPool2d(2),
        nn.BatchNorm2d(3),
        nn.GroupNorm(1, 3),
        lambda x: F.relu(nn.Conv2d(3, 4, 1)(x)),
    ],
)
def test_a_write_through_reshape_arrives_whatever_the_layout(make, batch):
    b = make(Tensor(np.ones((batch, 3, 8, 8), np.float32)))
    for _ in range(2):
        b.reshape(-1)[1] = -9
        assert b[0, 0, 0, 1].item() == -9
        v = b.T
        v += 1
    assert np.asarray(b.detach()).flags.c_contiguous and (b > 0).flags.c_contiguous


def test_a_retained_gradient_follows_a_write():
    y = leaf([-1.0, 2.0]) * 1
    y.retain_grad()
    (nn.ReLU(inplace=True)(y) * [3, 4]).sum().backward()
    assert y.grad.tolist() == [3, 4]


def test_a_row_keeps_its_gradient_while_other_rows_are_written():
    x = leaf([1.0, 2.0])
    out = np.zeros_like(x, shape=(3, 2))
    out[0] = x
    first = out[0]
    out[1] = first * 3
    out[2] = first * out[1]
    assert ag.gradients(out[2].sum(), [first])[0].tolist() == [6, 12]


def test_freezing_for_a_while_loses_neither_gradient_nor_hook():
    w = leaf(3.0)
    w.register_hook(lambda g: g * 10)
    y = w * w
    w.requires_grad_(False).requires_grad_(True)
    y.backward()
    (w * 1).backward()
    assert w.grad == 70
    y = w * w
    w.requires_grad = False
    y.backward()
    assert w.grad is None and w.requires_grad_().grad == 70


@pytest.mark.parametrize(
    "zeros",
    [
        lambda x: np.zeros_like(x),
        lambda x: np.zeros_like(x, shape=x.size).reshape(x.shape),
        lambda x: np.zeros_like(x.T).T,
        lambda x: np.zeros_like(x, shape=(2, *x.shape))[1],
    ],
)
@pytest.mark.parametrize("mode", [lambda f: f, ag.checkpoint])
def test_filling_a_view_needs_memory_in_proportion(zeros, mode):
    def f(x):
        out = zeros(x)
        for t in range(1, len(x)):
            out[t] = np.tanh(out[t - 1] * x[t] + x[t])
        return (out * out).sum()

    x = np.ones((200, 16, 32))
    tracemalloc.start()
    gradient = ag.grad(mode(f))(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    direction = 1e-6 * x
    assert gradient.sum() == pytest.approx((f(x + direction) - f(x - direction)) / 2e-6, rel=1e-5)
    assert peak < 40 * x.nbytes  # a copy for each write would be 200 times


def test_keeping_detached_tensors_adds_no_work_to_a_step():
    w, kept = leaf([1.0]), []
    optimizer = optim.SGD([w], lr=0.1)

    def calls_in_a_step():
        calls = []
        sys.setprofile(lambda *_: calls.append(1))
        kept.append(w.detach())
        (w * w).sum().backward()
        optimizer.step()
        sys.setprofile(None)
        return len(calls)

    counts = [calls_in_a_step() for _ in range(50)]
    assert counts[-1] == counts[5]
    assert kept[0].item() == w.item()
