import gc
import inspect
import threading
import weakref

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.core import RECORDER, interpreter, value_of
from autograd_lite.nn import functional as F

from .graphs import variable

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
INF, NAN = np.inf, np.nan


def complaint(f, *args, backward=True):
    with pytest.raises(FloatingPointError) as caught, ag.detect_anomaly():
        y = f(*map(variable, args))
        if backward:
            y.sum().backward()
    assert interpreter.get() is RECORDER
    return str(caught.value)


def test_the_norm_at_zero_blames_sqrt_with_its_input_and_line_and_leaves_grad_alone():
    x = variable([0.0, 0])
    with pytest.raises(FloatingPointError) as caught, ag.detect_anomaly():
        squares = np.sum(x**2)
        line = inspect.currentframe().f_lineno + 1
        length = np.sqrt(squares)
        length.backward()
    assert str(caught.value).splitlines() == [
        "sqrt made inf in the backward pass, as the gradient of input 0, and it reached a gradient",
        f"  at test_anomaly.py:{line}: length = np.sqrt(squares)",
        "  input 0: 0",
        "  result: 0",
        "  gradient in: 1",
    ]
    assert x.grad is None
    assert ag.explain(length).steps[0].contributions == [INF]  # the graph is still there to look at


FORWARD = {
    "log made nan": (lambda x: np.tanh(np.log(x) * 2), [1, -1]),
    "log made -inf": (lambda x: np.log(x) * 0, [1, 0]),
    "exp made inf": (lambda x: np.exp(x) / np.exp(x).sum(), [1, 1000]),
    "power made inf": (lambda x: np.floor(x**2), [1, 1e200]),
    "divide made nan": (lambda x: x / x, [1, 0]),
    "sum made inf": (lambda x: x.sum() - 1, [1e308, 1e308]),
    "matmul made inf": (lambda x: np.sin(x @ x), [1e200, 1]),
    "subtract made nan": (lambda x: (x + INF) - (x + INF), [1, 2]),
    # An earlier NaN that is discarded, in the same array as the one that counts.
    "sqrt made nan": (lambda x: np.stack([np.log(x), np.sqrt(x)])[1], [1, -1]),
    "divide made inf": (lambda x: np.where([False, True], np.log(x) + 1 / (x - 1), 0), [-1, 1]),
    # An overflow beside a mask.
    "multiply made -inf": (lambda x: (x + np.array([-INF, 0])) * 1e200, [1, -1e200]),
}


@pytest.mark.parametrize("backward", [True, False])
@pytest.mark.parametrize("start", FORWARD)
def test_forward(start, backward):
    assert complaint(*FORWARD[start], backward=backward).startswith(f"{start} in the forward pass")


def test_the_first_bad_entry_of_a_large_array_is_shown_with_its_inputs():
    data = np.ones((20, 30))
    data[4, 7] = data[9, 9] = -2
    message = complaint(np.log, data)
    assert "input 0: -2 to 1, shape (20, 30)" in message
    assert "first at index (4, 7), in 2 of 600 entries, from log(-2)" in message


BACKWARD = {
    "sqrt made inf": (lambda x: np.sqrt(x * x).reshape(1, 2) @ np.ones(2), [0, 1]),
    "power made inf": (lambda x: np.sin(x) ** 0.5, [0, 1]),
    "multiply made nan": (lambda x: np.exp(np.array([0, -INF]) * x), [1, 1]),
    # The sqrt has an infinite slope too, and its turn comes first, but `where` discards that entry.
    "power made -inf": (lambda x: np.sqrt(np.where([False, True], 2 - x**0.5, 0)), [1, 0]),
}


@pytest.mark.parametrize("start", BACKWARD)
def test_backward(start):
    assert complaint(*BACKWARD[start]).startswith(f"{start} in the backward pass")


def test_an_overflow_that_only_a_gradient_shows_is_blamed_on_its_forward_op():
    assert complaint(lambda x: 1 / (1 + np.exp(x)), 1000).startswith("exp made inf in the forward pass")
    message = complaint(lambda w: np.tanh(w * np.exp(ag.Tensor(1000.0))), 1)
    assert message.startswith("exp made inf in the forward pass, and it reached a gradient")


def overwritten(x):
    y = np.log(x)
    y[x < 0] = 0
    return y


HARMLESS = [
    lambda x: np.where(x > 0, np.sqrt(x), 3 * x),
    lambda x: np.where(x < 2, np.log1p(np.exp(300 * x)), x),
    lambda x: np.log(x)[1],
    lambda x: np.sqrt(np.maximum(x, 0)),
    lambda x: ((x - np.array([NAN, 1])) ** 2)[1:],
    lambda x: (np.array([[1, 2], [NAN, 5]]) @ x)[0],
    lambda x: F.softmax(x + np.array([0, -INF]), axis=-1)[0],
    lambda x: F.log_softmax(np.where([True, False], x, -INF) / 2, axis=-1)[0],
    lambda x: F.softmax(x + np.log(ag.Tensor([1.0, 0])), axis=-1)[0],
    lambda x: F.softmax(x + np.array([[0, 0], [-INF, -INF]]), axis=-1)[0, 0],
    lambda x: np.where([True, False], x, INF).min(),
    lambda x: np.where(x > 0, ag.checkpoint(np.log)(x), 0),
    lambda x: ag.checkpoint(np.sqrt)(np.maximum(x, 0)),
    overwritten,
]


@pytest.mark.parametrize("f", HARMLESS)
def test_masks_and_discarded_values_are_no_anomaly(f):
    x, unwatched = variable([-4.0, 4]), variable([-4.0, 4])
    with ag.detect_anomaly():
        f(x)
    with ag.detect_anomaly(), ag.no_grad():
        f(x)
    with ag.detect_anomaly():
        f(x).sum().backward()
    f(unwatched).sum().backward()
    assert np.isfinite(x.grad).all()
    assert x.grad.tolist() == unwatched.grad.tolist()


def test_a_masked_array_may_be_the_result_but_an_infinite_loss_may_not():
    with ag.detect_anomaly():
        scores = F.log_softmax(variable([1.0, 2]) + np.array([0, -INF]), axis=-1)
        padded = np.pad(variable([1.0]), 1, constant_values=-INF)
    assert scores.tolist() == [0, -INF] and padded.tolist() == [-INF, 1, -INF]
    assert complaint(lambda x: x + np.array([0, -INF]), [1, 2]).startswith("add was given -inf in input 1")


def test_a_nan_that_came_in_with_the_data():
    model, data = nn.Sequential(nn.Linear(2, 2), nn.Tanh()), np.float32([[1, 2], [NAN, 0]])
    message = complaint(lambda: model(data))
    assert "linear was given nan" in message and "first at index (1, 0)" in message
    model[0].bias.data[1] = NAN
    assert complaint(lambda: model(np.ones(2))).startswith("linear was given nan in 0.bias")


def test_a_nan_written_through_data_is_not_blamed_on_the_op_before():
    def f(x):
        y = np.exp(x)
        y.data[0] = NAN
        return np.sin(y)

    assert complaint(f, [1, 2]).startswith("sin was given nan in input 0")


def test_without_a_graph():
    with ag.no_grad():
        assert complaint(lambda x: np.log(x) + 1, -1, backward=False).startswith("log made nan")
    message = complaint(lambda x: x * np.sqrt(ag.Tensor([-1.0, 1])), 2)
    assert message.startswith("sqrt made nan")


def test_a_graph_from_before_the_block():
    y = np.log(variable(-1.0)) * 2
    with pytest.raises(FloatingPointError, match=r"log made nan(?s:.*)before detect"), ag.detect_anomaly():
        y.backward()


def test_transforms_and_checkpoints():
    def norm(x):
        return np.sqrt(np.sum(x**2))

    for f in (ag.grad(norm), ag.hessian(norm), ag.checkpoint(norm)):
        assert complaint(f, [0, 0]).startswith("sqrt made inf in the backward pass")
    message = complaint(ag.checkpoint(lambda x: np.log(x) * 2), [-1, 1])
    assert message.startswith("log made nan in the forward pass")


def test_a_users_rule_and_a_hook():
    op = ag.primitive(np.sin, lambda g, out, x: g * NAN, name="mine")
    assert complaint(lambda x: np.exp(op(x * 2)), 1).startswith("mine made nan in the backward pass")

    def hooked(x):
        x.register_hook(lambda g: g * NAN)
        return x * 2

    assert "hooks" in complaint(hooked, 1)
    x = variable(0.0)
    x.register_hook(np.nan_to_num)
    with ag.detect_anomaly():
        np.sqrt(x).backward()
    assert np.isfinite(x.grad)


def test_a_loop_may_catch_the_error_and_go_on():
    x, skipped = variable(2.0), []
    with ag.detect_anomaly():
        for scale in (1, -1, 2):
            try:
                np.log(x * scale).backward()
            except FloatingPointError:
                skipped.append(scale)
    assert skipped == [-1] and x.grad == 1


def test_another_error_is_not_hidden():
    with pytest.raises(KeyError), ag.detect_anomaly():
        np.log(variable(-1.0))
        raise KeyError


def test_it_decorates_and_keeps_to_its_thread():
    @ag.detect_anomaly()
    def run(value):
        thread = threading.Thread(target=lambda: np.log(variable(-1.0)))
        thread.start()
        thread.join()
        return np.log(variable(value)).item()

    assert run(1.0) == 0
    with pytest.raises(FloatingPointError):
        run(-1.0)


def test_masks_are_not_kept_through_a_long_block():
    with ag.detect_anomaly():
        scores = variable([1.0, 2]) + np.array([0, -INF])
        array = weakref.ref(value_of(scores))
        np.exp(scores).sum().backward()
        del scores
        gc.collect()
        assert array() is None


def test_a_long_chain_is_traced_without_recursion():
    def f(x):
        y = np.log(x)
        for _ in range(3000):
            y = y + y
        return y

    assert complaint(f, -1).startswith("log made nan")


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_large_graph_from_before_the_block():
    x = ag.Tensor(np.linspace(-1, 1, 20_000), requires_grad=True)
    loss = (np.sqrt(x) * 2 + 1).sum()
    with pytest.raises(FloatingPointError, match=r"^sqrt made nan"), ag.detect_anomaly():
        loss.backward()
