"""What gradcheck accepts, what it refuses, and that it leaves no trace."""

import threading

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.nn import functional as F
from autograd_lite.randomness import generator

from .helpers import failure, outcome

X = np.array([0.5, -1.0, 2.0])
BATCH = np.random.default_rng(0).normal(size=(6, 3))


def test_containers_integers_scalars_and_unused_arguments():
    def f(tree, index, power, scale, unused, empty, label):
        assert (type(index), type(power), label) == (np.ndarray, int, "text")
        return {"a": tree["w"][index] ** power * scale, "b": (np.sin(tree["more"][0]), power, empty)}

    report = ag.gradcheck(f, {"w": X, "more": [X, None]}, np.array([0, 0, 2]), 3, 1.5, X, np.ones(0), "text")
    assert (report.checked, report.skipped) == (10, 0)


def test_a_nested_argument_is_reported_with_its_path():
    report = failure(
        lambda n, p: p["a"] @ p["b"][0],
        3,
        {"a": X, "b": [X]},
        grad=lambda n, p: {"b": [-p["a"]], "a": p["b"][0]},
    )
    assert report.argument == 1
    assert "argument 1['b'][0]" in str(report)


@pytest.mark.parametrize(
    ("f", "args", "grad", "counts"),
    [
        (lambda x: x @ x, (X,), lambda x: (2 * x,), (3, 0)),
        (lambda x: x @ x, (X,), lambda x: list(2 * x), (3, 0)),
        (lambda x: x[0] * x[1], ([1.0, 2.0],), lambda x: np.array(x[::-1]), (2, 0)),
        (lambda x: x[0] * x[1], ((1.0, 2.0),), lambda x: (x[1], x[0]), (2, 0)),
        (lambda x: x[0] * x[1], ((1.0, 2.0),), lambda x: ((x[1], x[0]),), (2, 0)),
        (lambda x: x[0] ** 2, ([3.0],), lambda x: [2 * x[0]], (1, 0)),
        (lambda x, n: n * x[0] * x[1], ([1.0, 2.0], 3), lambda x, n: [n * x[1], n * x[0]], (2, 0)),
        (lambda x, n: n * x[0] * x[1], ([1.0, 2.0], 3), lambda x, n: ([n * x[1], n * x[0]], None), (2, 0)),
        (lambda x, n: np.sum(x**n), (X, 3), lambda x, n: n * x ** (n - 1), (3, 0)),
        (lambda x, n: np.sum(x**n), (X, 3), lambda x, n: (n * x ** (n - 1), None), (3, 0)),
        (lambda a, n, b: n * a @ b, (X, 2, X), lambda a, n, b: (n * b, n * a), (6, 0)),
        (lambda a, b: a @ b, (X, X), lambda a, b: [b, None], (3, 3)),
        (lambda x: max(x, 0), (-1.0,), lambda x: 0, (1, 0)),
        (np.tanh, (X,), lambda x: np.cosh(x) ** -2, (3, 0)),
        (lambda x: BATCH @ x, (X,), lambda x: BATCH, (3, 0)),
        (lambda x: [x[0] * x[1], x[2]], (X,), lambda x: [[x[1], x[0], 0], [0, 0, 1]], (3, 0)),
    ],
)
def test_the_forms_of_a_hand_written_gradient(f, args, grad, counts):
    report = ag.gradcheck(f, *args, grad=grad)
    assert (report.checked, report.skipped) == counts


def test_a_wrong_entry_of_a_jacobian():
    wrong = BATCH.copy()
    wrong[4, 1] += 0.01
    assert failure(lambda x: BATCH @ x, X, grad=lambda x: wrong).index == (4, 1)


def test_plain_code_gets_plain_float64_arrays():
    def f(x, index):
        assert (type(x), x.dtype, type(index)) == (np.ndarray, np.float64, np.ndarray)
        return x[index]

    x = ag.Tensor(np.float32(X), requires_grad=True)
    assert ag.gradcheck(f, x, ag.Tensor([2, 1, 0]), vjp=lambda g, out, x, index: g[index]).checked == 3


def test_a_forward_pass_may_return_a_cache_or_reuse_a_buffer():
    buffer = np.empty(3)
    assert ag.gradcheck(lambda x: np.sin(x, out=buffer), X, vjp=lambda g, out, x: g * np.cos(x)).checked == 3
    report = ag.gradcheck(lambda x: (np.exp(x), "cache"), X, vjp=lambda g, out, x: g[0] * out[0])
    assert report.checked == 3


def test_functions_that_write_to_their_arguments_change_nothing():
    def f(x, index):
        x *= x
        index += 1
        return x[index]

    def vjp(g, out, x, index):
        g *= 2 * x[1:]
        x[0], x[1:], out[:] = 0, g, 0
        return x

    x, index = X.copy(), np.array([0, 1])
    assert ag.gradcheck(f, x, index).checked == ag.gradcheck(f, x, index, vjp=vjp).checked == 3
    assert (x.tolist(), index.tolist()) == (X.tolist(), [0, 1])


def test_a_function_that_takes_gradients_itself_and_a_caller_under_no_grad():
    with ag.no_grad():
        assert ag.gradcheck(ag.grad(lambda x: np.sum(np.sin(x) * x)), X, order=2).checked == 3
        assert ag.gradcheck(lambda x: ag.gradients((x**3).sum(), x)[0], X).checked == 3


def test_a_tensor_argument_that_the_function_closes_over():
    w = ag.Tensor(X, requires_grad=True)
    assert failure(lambda _: w * w.detach(), w).argument == 0


def network():
    return nn.Sequential(nn.Linear(3, 5), nn.BatchNorm1d(5), nn.ReLU(), nn.Dropout(0.3), nn.Linear(5, 2))


@pytest.mark.parametrize(
    "given",
    [
        lambda m: m,
        lambda m: m.parameters(),
        lambda m: m.named_parameters(),
        lambda m: dict(m.named_parameters()),
    ],
)
def test_the_forms_of_params(given):
    model = network()
    report = ag.gradcheck(lambda: F.cross_entropy(model(BATCH), [0, 1, 1, 0, 1, 0]), params=given(model))
    assert (report.checked, report.skipped) == (sum(p.size for p in model.parameters()), 0)


def test_a_frozen_parameter_is_not_checked():
    layer = nn.Linear(3, 2)
    layer.bias.requires_grad = False
    assert ag.gradcheck(layer, X).checked == 3 + 6


@pytest.mark.parametrize("ending", ["passes", "fails", "raises"])
def test_no_trace_is_left(ending):
    model, bystander = network(), nn.BatchNorm1d(2)
    x = ag.Tensor(np.float32(BATCH), requires_grad=True)
    model(x).sum().backward()
    pending = model(x).sum()
    loan = model[0].weight.data

    def f(x):
        np.random.seed(1)
        y = bystander(model(x))
        if ending == "raises":
            raise KeyError
        return y * (y.detach() if ending == "fails" else y)

    def snapshot():
        tensors = [x, *model.parameters(), *model.buffers(), *bystander.parameters(), *bystander.buffers()]
        values = [
            (t.dtype, t.tolist(), t.requires_grad, id(t.grad), np.array(t.grad).tolist()) for t in tensors
        ]
        return values, generator().bit_generator.state, np.random.get_state()[1].tolist(), np.geterr()

    np.random.seed(0)
    before = snapshot()
    if ending == "raises":
        with pytest.raises(KeyError):
            ag.gradcheck(f, x, params=model)
    else:
        report = outcome(f, x, params=model)
        assert bool(report) == (ending == "passes")
        assert report == outcome(f, x, params=model)
    assert snapshot() == before
    loan[0, 0] = 7
    assert model[0].weight[0, 0].item() == 7
    pending.backward()


def test_a_buffer_that_feeds_the_result_is_rewound():
    class Counting(nn.Module):
        def __init__(self):
            self.register_buffer("calls", np.zeros(1))

        def forward(self, x):
            self.calls = self.calls + 1
            return x * self.calls

    module = Counting()
    assert ag.gradcheck(module, X).checked == 3
    assert module.calls.item() == 0


def test_a_conv_layer_takes_few_evaluations():
    report = ag.gradcheck(nn.Conv2d(3, 4, 3), np.random.default_rng(0).normal(size=(2, 3, 8, 8)))
    assert (report.checked, report.skipped) == (384 + 108 + 4, 0)
    assert report.evaluations < 40


@pytest.mark.parametrize(
    ("args", "options", "error", "words"),
    [
        ((X,), {"grad": np.cos, "vjp": np.cos}, TypeError, "not both"),
        ((X,), {"grad": X}, TypeError, "must be functions"),
        ((X,), {"order": 0}, ValueError, "order"),
        ((X,), {"grad": np.cos, "order": 2}, ValueError, "no second derivative"),
        ((X,), {"grad": np.cos, "params": []}, TypeError, "params"),
        ((X,), {"params": [X]}, TypeError, "must hold tensors"),
        ((X,), {"grad": lambda x: None}, TypeError, "returned None"),
        ((X, X), {"grad": lambda a, b: a}, TypeError, "each of the 2 arguments"),
        ((X,), {"argnums": 1}, ValueError, "given 1 positional"),
        ((X,), {"rtol": -1}, ValueError, "rtol"),
        ((X,), {"rtol": np.nan}, ValueError, "rtol"),
    ],
)
def test_bad_calls_are_refused(args, options, error, words):
    with pytest.raises(error, match=words):
        ag.gradcheck(lambda *xs: np.sum(sum(xs)), *args, **options)


def test_a_function_with_no_result_is_refused():
    with pytest.raises(TypeError, match="no floating-point value"):
        ag.gradcheck(lambda x: None, X)


@pytest.mark.parametrize("calls", [1, 1000])
def test_another_thread_keeps_its_updates_and_its_random_numbers(calls):
    def train(norm, drawn):
        drawn += [F.dropout(norm(BATCH)).tolist(), ag.rng().random(), np.random.random()]

    def f(x):
        if len(drawn) < 3 * calls:
            thread = threading.Thread(target=train, args=(norm, drawn))
            thread.start()
            thread.join()
        return F.dropout(np.sin(x))

    def restart():
        ag.manual_seed(0)
        np.random.seed(0)
        return nn.BatchNorm1d(3), []

    norm, drawn = restart()
    assert ag.gradcheck(f, X).checked == 3
    train(norm, drawn)
    alone, expected = restart()
    while len(expected) < len(drawn):
        train(alone, expected)
    assert drawn == expected
    assert norm.running_mean.tolist() == alone.running_mean.tolist()


def test_whatever_the_function_writes_to_is_put_back():
    module, held, cache = nn.Module(), ag.rng(), []
    for name in ("replaced", "overwritten", "lent", "detached"):
        module.register_buffer(name, np.ones(3))
    mean, variance, view = ag.Tensor(np.zeros(3)), ag.Tensor(np.ones(3)), module.overwritten[:1]

    def f(x):
        module.replaced, module.overwritten.data = x.detach()[0], x.data[0]
        module.lent.data[...] += 1
        module.detached.detach()[1] += 1
        if not cache:
            cache.append(ag.Tensor(np.zeros(3)))
            cache[0][:] = 1
        return (
            F.batch_norm(x, mean, variance, training=True) * module.lent * held.random() * ag.rng().random()
        )

    stream = held.bit_generator.state
    assert ag.gradcheck(f, BATCH).checked == BATCH.size
    assert [t.tolist() for t in (*module.buffers(), variance, mean + 1, *cache)] == [[1, 1, 1]] * 7
    assert (view.item(), held.bit_generator.state) == (1, stream)
