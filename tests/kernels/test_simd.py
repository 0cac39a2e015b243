"""The vector type, against NumPy."""

import numpy as np
import pytest

numba = pytest.importorskip("numba")
s = pytest.importorskip("autograd_lite.kernels.simd")


@numba.njit
def everything(x, y, flags, out):
    n = len(x)
    for at in range(0, n, s.lanes(x)):
        a, b = s.load(x, at, n - at), s.load(s.pointer(y, at), 0, n - at)
        results = (
            2 - a * b / 4 + -a,
            s.where((a > b) & ~(a == 1) | (b != b), s.sqrt(abs(a)), 7),
            s.maximum(a, b),
            s.minimum(0.5, s.rint(b)),
            s.from_bits(s.to_bits(a) >> 2 << 2),
            s.load_as(a, flags, at, n - at) + s.iota(a) + at,
            s.astype(s.astype(a, np.float64) * 2, x.dtype),
        )
        for row in range(len(results)):
            s.store(out[row], at, results[row], n - at)
    first = s.load(x, 0)
    return s.lanes(x), s.total(first), s.largest(first), s.any_lane(first > 99), s.is_double(x)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_vectors_compute_what_numpy_does_and_leave_the_tail_alone(dtype):
    x, y = np.random.default_rng(0).normal(size=(2, 37)).astype(dtype)
    x[20] = y[21] = np.nan
    flags, out = x > 0, np.full((7, 60), 9, dtype)
    lanes, total, largest, found, double = everything(x, y, flags, out)
    expected = [
        2 - x * y / 4 - x,
        np.where((x > y) | np.isnan(y), np.sqrt(abs(x)), 7),
        np.maximum(x, y),
        np.minimum(0.5, np.rint(y)),
        (x.view(f"i{x.itemsize}") & ~3).view(dtype),
        flags + np.arange(37),
        2 * x,
    ]
    np.testing.assert_allclose(out[:, :37], expected, atol=8 * np.finfo(dtype).eps, rtol=0)
    assert (out[:, 37:] == 9).all()
    assert total == pytest.approx(x[:lanes].sum(), abs=1e-5)
    assert (largest, found, double) == (x[:lanes].max(), False, dtype == "f8")
