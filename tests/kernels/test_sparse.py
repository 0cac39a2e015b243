import numpy as np
import pytest
from scipy import sparse

import autograd_lite as ag
from autograd_lite import kernels

pytest.importorskip("numba")


@pytest.mark.parametrize("shares", [1, 3])
@pytest.mark.parametrize("columns", [(), (1,), (19,), (2, 3)])
def test_a_product_and_its_rule(columns, shares, guards):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(12, 17)) * (rng.random((12, 17)) < 0.5) * (np.arange(12) != 4)[:, None]
    x, seed = rng.normal(size=(*columns, 12)), rng.normal(size=(*columns, 17))
    with kernels.forced(True, shares):
        out, pullback = ag.vjp(lambda x: x @ sparse.csr_array(dense), x)
        np.testing.assert_allclose(out, x @ dense, atol=1e-14)
        np.testing.assert_allclose(pullback(seed)[0], seed @ dense.T, atol=1e-14)
