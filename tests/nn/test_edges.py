"""Layers and losses on awkward and on bad input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.nn import functional as F

ones = np.ones


@pytest.mark.parametrize(
    ("layer", "inputs", "message"),
    [
        (nn.Conv2d(3, 4, 3), [ones((2, 1, 5, 5))], r"Conv2d\(3, 4.*\(4, 3, 3, 3\).*\(2, 1, 5, 5\)"),
        (nn.Conv2d(1, 4, 3), [ones((5, 5))], r"Conv2d.*\(5, 5\)"),
        (nn.Conv1d(1, 1, 3, dilation=3), [ones((1, 1, 5))], r"Conv1d.*\(7,\).*\(1, 1, 5\)"),
        (nn.MaxPool2d(3), [ones((1, 1, 2, 2))], r"MaxPool2d.*\(3, 3\).*\(1, 1, 2, 2\)"),
        (nn.Sequential(nn.Linear(3, 2)), [ones((5, 4))], r"^Linear\(3, 2\).*\(5, 4\).*\(2, 3\)"),
        (nn.MSELoss(), [ones((2, 1)), ones(2)], r"MSELoss.*\(2, 1\).*\(2,\)"),
        (nn.CrossEntropyLoss(), [ones((2, 3)), [0, -1]], "label -1.*3 classes"),
        (nn.NLLLoss(), [ones((2, 3)), [0, 3]], "label 3.*3 classes"),
        (nn.CrossEntropyLoss(), [ones((2, 3)), [[0], [1]]], r"\(2, 3\).*\(2, 1\)"),
        (nn.CrossEntropyLoss(), [ones((2, 3)), [0, 0.5]], "whole numbers"),
        (nn.CrossEntropyLoss(ones(2)), [ones((2, 3)), [0, 1]], r"\(3,\), not \(2,\)"),
        (nn.CrossEntropyLoss(), [ones((2, 1)), [[0], [1]]], "one logit"),
        (nn.BCELoss(), [[1.5], [1]], "with_logits"),
        (nn.BatchNorm1d(3), [ones((1, 3))], r"more than one value.*\(1, 3\)"),
        (nn.BatchNorm2d(3), [ones((2, 4, 2, 2))], r"\(2, 4, 2, 2\)"),
        (nn.LayerNorm(3), [ones((3, 2))], r"\(3,\).*\(3, 2\)"),
        (nn.Embedding(4, 2), [[0, -1]], "0 to 3"),
        (nn.LSTM(2, 3), [ones((5, 1, 4))], r"LSTM.*\(5, 1, 4\)"),
        (nn.GRU(2, 3), [ones((5, 4, 2)), ones((1, 1, 3))], r"\(1, 4, 3\), not \(1, 1, 3\)"),
        (nn.MultiheadAttention(4, 2), [ones((3, 4)), ones((2, 4)), ones((5, 4))], "a key"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(layer, inputs, message):
    before = layer.state_dict()
    with pytest.raises(ValueError, match=message):
        layer(*inputs)
    np.testing.assert_equal(layer.state_dict(), before)


@pytest.mark.parametrize(
    "form",
    [
        np.float64,
        np.uint8,
        np.ndarray.tolist,
        pd.DataFrame,
        lambda x: pd.DataFrame(x).astype({0: bool, 1: "Int64"}),
        np.asfortranarray,
        lambda x: x.astype(">f8"),
    ],
)
def test_plain_data_takes_the_layers_dtype(form):
    x = np.array([[1, 2, 3], [0, 5, 6]], np.float32)
    model = nn.Sequential(nn.Flatten(), nn.Linear(3, 3))
    loss = F.mse_loss(model(form(x)), form(x))
    assert loss.dtype == np.float32
    assert loss.item() == pytest.approx(F.mse_loss(model(x), x).item())


def test_a_layer_keeps_its_own_copy_of_the_batch():
    layer, x, labels = nn.Conv1d(1, 2, 2), ones((1, 1, 2), np.float32), np.array([0])
    loss = F.nll_loss(layer(x)[..., 0], labels)
    x[...], labels[...] = 7, 1
    loss.backward()
    assert_array_equal(layer.weight.grad.ravel(), [-1, -1, 0, 0])


def test_an_empty_batch():
    model = nn.Sequential(
        nn.Conv2d(1, 2, 3), nn.Conv2d(2, 2, 1, 2), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(2, 3)
    )
    F.cross_entropy(model(ones((0, 1, 6, 6))), np.zeros(0, int)).backward()
    assert not any(p.grad.any() for p in model.parameters())


@pytest.mark.parametrize("options", [{}, {"weight": [1, 2]}, {"label_smoothing": 0.1}])
def test_ignored_labels_count_for_nothing(options):
    x = np.array([[np.nan, 0], [1, 2]])
    value, gradient = ag.value_and_grad(lambda x: F.cross_entropy(x, [-100, -100], **options))(x)
    assert value == 0
    assert_array_equal(gradient, 0)
    assert np.isfinite(ag.grad(lambda x: F.cross_entropy(x, [-100, 1], **options))(x)).all()


@pytest.mark.parametrize("target", [[0], [[1.0, 0, 0]]])
def test_a_masked_class(target):
    value, gradient = ag.value_and_grad(lambda x: F.cross_entropy(x + [0, 0, -np.inf], target))(
        np.zeros((1, 3))
    )
    assert_allclose([value, *gradient[0]], [np.log(2), -0.5, 0.5, 0])


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Linear(3, 2), (3,)),
        (nn.Conv2d(1, 2, 2), (1, 3, 3)),
        (nn.LayerNorm(3), (3,)),
        (nn.GRUCell(3, 2), (3,)),
    ],
)
def test_a_discarded_sample_does_not_poison_the_weights(layer, shape):
    x = np.random.default_rng(0).normal(size=(3, *shape))
    x[1] = np.nan
    dirty, clean = (
        ag.gradients((out**2).sum(), list(layer.parameters())) for out in (layer(x)[[0, 2]], layer(x[[0, 2]]))
    )
    for a, b in zip(dirty, clean):
        assert_allclose(a.data, b.data, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("layer", "axes"),
    [(nn.BatchNorm2d(4), (0, 2, 3)), (nn.LayerNorm((9, 9)), (2, 3)), (nn.GroupNorm(1, 4), (1, 2, 3))],
)
def test_norms_with_a_mean_far_beyond_the_spread(layer, axes):
    x, seed = np.random.default_rng(0).normal(size=(2, 500, 4, 9, 9)).astype(np.float32)
    x += 10_000
    out, pullback = ag.vjp(layer.requires_grad_(False), x)
    exact, exact_pullback = ag.vjp(
        lambda x: (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5),
        x.astype(float),
    )
    assert out.dtype == np.float32
    assert_allclose(out, exact, atol=1e-5)
    assert_allclose(pullback(seed)[0], exact_pullback(seed)[0], atol=1e-5)


def test_a_norm_whose_squares_overflow():
    def f(x):
        return (F.layer_norm(x, 3, eps=0) * np.float32([1, 5, 2])).sum()

    x = np.float32([3, 4, 7])
    (value, gradient), (huge_value, tiny_gradient) = map(ag.value_and_grad(f), [x, x * 2.0**70])
    assert_allclose([huge_value, *tiny_gradient * 2.0**70], [value, *gradient], rtol=1e-5)


def test_attention_ignores_nan_in_padding():
    layer, x = nn.MultiheadAttention(4, 2), np.random.default_rng(0).normal(size=(3, 4))
    padded = np.vstack([x, np.full(4, np.nan)])
    outs = layer(x, padded, padded, key_padding_mask=np.isnan(padded[:, 0]))[0], layer(x, x, x)[0]
    dirty, clean = ([out, *ag.gradients((out**2).sum(), list(layer.parameters()))] for out in outs)
    for a, b in zip(dirty, clean):
        assert_allclose(a.data, b.data, atol=1e-5)


def test_in_place_layers_and_residuals():
    norm, x = nn.BatchNorm2d(2), np.random.default_rng(0).normal(size=(30, 2, 20, 20))

    def in_place(x):
        out = norm(x)
        out += x
        nn.ReLU(inplace=True)(out)
        return (out**2).sum()

    with ag.no_grad():
        assert_allclose(ag.grad(in_place)(x), ag.grad(lambda x: (F.relu(norm(x) + x) ** 2).sum())(x))


def test_dropout():
    x = ag.Tensor(ones((300, 300), np.float32), requires_grad=True)
    layer = nn.Dropout(0.3)
    out = layer(x)
    out.sum().backward()
    assert (out.data == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert out.data.max() == np.float32(1 / 0.7)
    assert_array_equal(x.grad, out.data)
    assert layer.eval()(x) is x
    assert not F.dropout(x, 1).data.any()


def test_logsigmoid():
    x = np.array([-800.0, 0, 3, 800])
    value, slope = ag.jvp(F.logsigmoid, (x,), (ones(4),))
    assert_allclose([value, slope], [special.log_expit(x), special.expit(-x)])


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_frozen_recurrent_layer_passes_the_same_gradient_to_its_input(kind):
    layer, x = kind(3, 4), np.random.default_rng(0).normal(size=(5, 2, 3)).astype(np.float32)

    def gradient():
        leaf = ag.Tensor(x, requires_grad=True)
        layer(leaf)[0].sum().backward()
        return leaf.grad

    expected = gradient()
    for p in layer.parameters():
        p.requires_grad = False
    assert_array_equal(gradient(), expected)
