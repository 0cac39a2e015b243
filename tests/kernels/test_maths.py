"""The vector functions against NumPy's in long double, over the whole range of each dtype."""

import math

import numpy as np
import pytest

pytest.importorskip("numba")

from autograd_lite.kernels import maths
from autograd_lite.kernels.pool import kernel
from autograd_lite.kernels.simd import lanes, load, store

REFERENCES = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
}


@kernel
def evaluate(share, shares, x, out):
    for at in range(0, len(x), lanes(x)):
        v = load(x, at, len(x) - at)
        results = (
            maths.exp(v),
            maths.expm1(v),
            maths.log(v),
            maths.log1p(v),
            maths.tanh(v),
            maths.sigmoid(v),
            maths.erf(v),
            maths.erfc(v),
        )
        for row in range(len(results)):
            store(out[row], at, results[row], len(x) - at)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@np.errstate(all="ignore")
def test_errors_stay_at_rounding_level(dtype):
    info = np.finfo(dtype)
    sizes = np.geomspace(float(info.smallest_subnormal), float(info.max) / 2, 5001)
    parts = [sizes, np.linspace(0, 3, 5001), np.linspace(0, 30, 5001), np.linspace(80, 110, 2001)]
    x = np.concatenate([*parts, np.linspace(700, 750, 2001), [info.max, np.inf, np.nan]]).astype(dtype)
    x = np.concatenate([x, -x])
    out = np.empty((len(REFERENCES), len(x)), dtype)
    evaluate(1, x, out)
    # Where long double is only double, the references carry the rounding of their own exponents.
    slack = 1 if dtype == "f4" or np.finfo(np.longdouble).eps < 1e-18 else 200
    for (name, reference), got in zip(REFERENCES.items(), out):
        expected = reference(x.astype(np.longdouble)).astype(dtype)
        tolerance = {"rtol": 5 * slack * info.eps, "atol": 2 * info.smallest_subnormal}
        np.testing.assert_allclose(got, expected, **tolerance, err_msg=name)
