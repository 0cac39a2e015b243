"""Paths that only large arrays take give what the plain ones do."""

from itertools import combinations, permutations

import numpy as np
import pytest
from scipy import special

import autograd_lite as ag
from autograd_lite.nn import functional as F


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
