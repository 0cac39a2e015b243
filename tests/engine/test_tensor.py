import copy
import math
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import Tensor, nn


def leaf(data, **options):
    return Tensor(data, requires_grad=True, **options)


def test_construction_copies_and_promotes():
    source = np.array([1.0, 2.0])
    t = Tensor(source)
    source[0] = 9
    t.numpy()[1] = 9
    assert t.tolist() == [1, 2]
    assert leaf([1, 2]).dtype == np.float64
    assert Tensor([1, 2]).dtype == np.int64
    assert Tensor(np.ones(2, ">f4")).dtype == np.float32
    assert f"{leaf(1 / 3):.3f}" == "0.333"


def test_a_list_of_tensors_stays_connected():
    a, b = leaf(np.float32(2)), leaf(np.float32(3))
    t = Tensor([[a, b], [a * b, 1.0]])
    t.sum().backward()
    assert (t.dtype, a.grad, b.grad) == (np.float32, 4, 3)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(["a"], "text"), ([1.0, None], "None"), (np.ma.masked_equal([1, 2], 1), "mask")],
)
def test_bad_data_is_named(data, cause):
    with pytest.raises(TypeError, match=cause):
        Tensor(data)
    with pytest.raises(TypeError, match=cause):
        leaf([1.0]) * data


@pytest.mark.parametrize("scalar", [2, 2.0, np.sqrt(4), np.int64(2), np.array(2.0)])
def test_a_scalar_never_widens_float32(scalar):
    x = leaf(np.ones(2, np.float32))
    assert (x / scalar).dtype == (scalar * x).dtype == np.maximum(x, scalar).dtype == np.float32


def test_a_gradient_has_its_tensors_dtype_and_its_own_memory():
    a, b, c = leaf(np.ones(3, np.float32)), leaf(np.ones(3)), leaf(np.ones((1, 3)))
    seed = np.ones((1, 3))
    (a + b + c).backward(seed)
    b.grad += 1
    c.grad *= 5
    assert (a.grad.dtype, a.grad.tolist(), b.grad.tolist(), seed.sum()) == (np.float32, [1] * 3, [2] * 3, 3)
    scalar = leaf(2.0)
    (scalar * scalar).backward()
    assert type(scalar.grad) is np.ndarray


@pytest.mark.parametrize(
    "drop", [lambda t: np.asarray(t[None]), math.exp, float, lambda t: np.array([t[None]])]
)
def test_nothing_drops_a_graph_silently(drop):
    with pytest.raises(TypeError, match="would drop the tensor's gradient"):
        drop(leaf(1.0) * 2)


def test_a_plain_array_cannot_swallow_a_graph():
    array = np.zeros(2)
    with pytest.raises((TypeError, ValueError)) as caught:
        array[0] = leaf(1.0)
    assert ".item()" in str(caught.value.__cause__ or caught.value)
    with pytest.raises(TypeError, match="zeros_like"):
        array += leaf([1.0, 2.0])
    assert not array.any()


def test_a_loss_is_a_plain_number_after_backward():
    loss = leaf(3.0) ** 2
    loss.backward()
    assert float(loss) == np.mean([loss, loss]) == float((0 + loss + loss) / 2) == 9


def test_a_function_with_no_rule_names_itself():
    with pytest.raises(TypeError, match=r"histogram.*ag\.primitive"):
        np.histogram(leaf([1.0, 2.0]))


def test_pandas_on_either_side():
    x, series = leaf([1.0, 2.0]), pd.Series([3.0, 4.0], index=[7, 5])
    (series * x + x * series).sum().backward()
    assert_array_equal(x.grad, [6, 8])


def test_no_grad_is_local_to_its_thread_and_decorates():
    x, seen = leaf(1.0), []
    with ag.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        seen.append((x * 2).requires_grad)
    seen += [ag.no_grad()(np.exp)(x).requires_grad, np.exp(x).requires_grad]
    assert seen == [True, False, False, True]


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_a_copy_is_a_new_leaf(clone):
    x = nn.Parameter([1.0, 2.0], name="x")
    y = clone(x)
    (x * y * y).sum().backward()
    assert (type(y), y.name) == (nn.Parameter, "x")
    assert_allclose([x.grad, y.grad], [[1, 4], [2, 8]])
