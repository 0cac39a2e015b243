import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import kernels

pytest.importorskip("numba")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape", [(3,), (4, 16), (30, 2), (9, 35, 5), (3, 1000), (8192,), (17, 26), (4500, 4)]
)
def test_it_gives_numpys_values(shape, dtype, guards):
    x, y = np.random.default_rng(0).normal(size=(2, *shape)).astype(dtype)
    calls = [(f, z) for f in (np.fft.fft, np.fft.ifft, np.fft.irfft) for z in (x, (x + 1j * y)[::-1])]
    for function, z in [*calls, (np.fft.rfft, x)]:
        for axis, n in enumerate(shape):
            norm = [None, "ortho", "forward"][n % 3]
            with kernels.forced(True, shares=1 + 2 * (n % 2)):
                found = function(ag.Tensor(z), n, axis, norm).numpy()
            expected = function(z, n, axis, norm)
            tolerance = 8 * np.finfo(dtype).eps * abs(expected).max()
            np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, strict=True)
