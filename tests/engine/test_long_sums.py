"""No long sum in a backward pass drifts."""

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite.nn import functional as F

N = 10**6
ZEROS = np.zeros((N, 2), np.float32)


@pytest.mark.parametrize(
    "f",
    [
        lambda b: (ZEROS + b).mean(),
        lambda b: np.broadcast_to(b, (N, 2)).mean(),
        lambda b: ((ZEROS + 0.5) @ b).mean(),
        lambda b: np.einsum("ij,j->i", ZEROS + 0.5, b).mean(),
        lambda b: np.outer(ZEROS[:, 0] + 1, b).mean(),
        lambda b: np.tile(b, (N, 1)).mean(),
        lambda b: b[np.arange(N) % 2].mean(),
        lambda b: b[:, None][np.arange(N) % 2].mean(),
        lambda b: np.cumsum(np.concatenate([b[None], ZEROS[1:]]), 0).mean(),
        lambda b: sum(b.mean() for _ in range(20_000)) / 20_000,
        lambda b: sum(b[i % 2] for i in range(20_000)) / 20_000,
    ],
)
def test_float32(f):
    assert ag.grad(f)(np.ones(2, np.float32)) == pytest.approx(0.5, abs=1e-5)


def test_float16_is_summed_in_more_precision():
    assert ag.grad(np.mean)(np.ones(70_000, np.float16))[0] == np.float16(1 / 70_000)
    ones = np.ones((5000, 2), np.float16)
    assert (
        ag.Tensor(ones).sum(0).tolist() == ag.grad(lambda b: (ones + b).sum())(ones[0]).tolist() == [5000] * 2
    )
    assert ag.grad(lambda b: b[np.zeros(5000, int)].sum())(ones[0]).tolist() == [5000, 0]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.var(x * 128),
        lambda x: F.log_softmax(x.reshape(-1) / 128),
        lambda x: F.cosine_similarity(x.reshape(1, -1), x.reshape(1, -1) + 1),
        lambda x: F.scaled_dot_product_attention(x * 128, x * 128, x),
    ],
)
def test_float16_agrees_with_float64_where_its_own_sums_would_overflow(f):
    x = np.random.default_rng(0).normal(size=(200, 400)).astype(np.float16)
    found, expected = (f(ag.Tensor(x, dtype=dtype)).numpy() for dtype in (np.float16, np.float64))
    assert found.dtype == np.float16
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-6)
