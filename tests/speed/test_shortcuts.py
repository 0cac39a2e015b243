"""Paths that only large arrays take give what the plain ones do."""

from itertools import combinations, permutations

import numpy as np
import pytest
from scipy import special

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.nn import functional as F
from autograd_lite.nn.kernels import recurrence
from autograd_lite.speed import blas


@pytest.mark.parametrize("order", list(permutations(range(4))))
def test_sums_over_any_axes_in_any_layout(order):
    x = np.random.default_rng(0).normal(size=(30, 1, 17, 20)).transpose(order)
    for axis in [*combinations(range(4), 1), *combinations(range(4), 2), (3, 0, 1)]:
        for keepdims in (False, True):
            found = ag.Tensor(x).sum(axis, keepdims=keepdims).numpy()
            np.testing.assert_allclose(found, x.sum(axis, keepdims=keepdims), atol=1e-12, strict=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shift", [0, -8, -60, -200, 60, 86, 1000])
def test_softmax_of_many_rows_is_accurate_wherever_they_lie(shift):
    x = np.random.default_rng(0).normal(size=(300, 40)).astype(np.float32)
    x[:, 3], x[7] = -np.inf, x[7] + shift
    np.testing.assert_allclose(F.softmax(x).numpy(), special.softmax(x.astype(float), axis=-1), rtol=2e-6)


def test_softmax_of_many_rows_gives_zeros_to_a_barred_one():
    x = np.zeros((300, 40))
    x[7] = -np.inf
    np.testing.assert_array_equal(F.softmax(x).numpy(), np.exp(x) / 40)


@pytest.mark.parametrize("kind", [nn.RNN, nn.LSTM, nn.GRU])
@pytest.mark.parametrize("small_weight", [0, 10**6])
def test_recurrent_products_in_pieces(monkeypatch, kind, small_weight):
    layer = kind(5, 8, dtype=np.float64)
    x = ag.Tensor(np.random.default_rng(0).normal(size=(7, 16, 5)), requires_grad=True)

    def results():
        out = layer(x)[0]
        return [out, *ag.gradients((out**2).sum(), [x, *layer.parameters()])]

    expected = results()
    monkeypatch.setattr(blas, "has_small_kernels", lambda: True)
    monkeypatch.setattr(blas, "SMALL_PRODUCT", 600)
    monkeypatch.setattr(recurrence, "COLUMNS", 48)
    monkeypatch.setattr(recurrence, "SMALL_WEIGHT", small_weight)
    for found, wanted in zip(results(), expected):
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), atol=1e-12)
