import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import kernels
from autograd_lite.nn import functional as F

pytest.importorskip("numba")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 19, 5), {"size": 13, "mode": "linear", "align_corners": True}),
        ((1, 1, 9, 1), {"size": (2, 3), "mode": "nearest"}),
        ((3, 33, 4, 7), {"scale_factor": (2, 0.6), "mode": "bicubic"}),
        ((2, 3, 20, 11), {"size": (3, 11), "mode": "lanczos", "antialias": True}),
        ((1, 2, 3, 4, 2), {"scale_factor": 1.7, "mode": "trilinear"}),
    ],
)
def test_the_kernel_is_its_definition(shape, options, dtype):
    x = np.random.default_rng(0).normal(size=shape).astype(dtype)

    def run(on):
        with kernels.forced(on, shares=3):
            out, pullback = ag.vjp(lambda x: F.interpolate(x, **options), x)
            return out, *pullback(np.cos(np.arange(out.size)).reshape(out.shape))

    for found, expected in zip(run(True), run(False)):
        np.testing.assert_allclose(found, expected, atol=50 * np.finfo(dtype).eps, strict=True)
