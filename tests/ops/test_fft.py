"""Every function of np.fft, with each of its arguments, on real and complex input."""

import numpy as np
import pytest
from numpy import fft

import autograd_lite as ag

from .test_complex import check, normal

ONE = [{}, {"n": 5, "axis": 0, "norm": "ortho"}, {"n": 2, "norm": "forward"}, {"n": 1}]
MANY = [
    {},
    {"s": (2, 5), "axes": (2, 0), "norm": "forward"},
    {"s": (-1, 6), "axes": (0, 1), "norm": "ortho"},
    {"s": (4, 3), "axes": (1, 1)},
]
CALLS = [
    *[(name, options) for name in ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"] for options in ONE],
    *[(f"{kind}fft{rank}", options) for kind in ["", "i", "r", "ir"] for rank in "2n" for options in MANY],
    *[(name, options) for name in ["fftshift", "ifftshift"] for options in [{}, {"axes": 1}]],
]


@pytest.mark.parametrize(("name", "options"), CALLS, ids=str)
def test_value_and_derivatives(name, options):
    rng = np.random.default_rng(0)
    z = normal(rng, (2, 3, 4))
    for x in (z, z.real):
        check(lambda x: getattr(fft, name)(x, **options), [x], rng)


def test_the_jacobian_is_the_fourier_matrix():
    for x in (np.ones(4), np.ones(4, complex)):
        np.testing.assert_allclose(ag.jacobian(fft.fft)(x), fft.fft(np.eye(4)), atol=1e-15)


def test_a_row_that_is_not_used_may_hold_nan():
    x = np.array([[1.0, 2, 3], [np.nan, 1, 1]])
    gradient = ag.grad(lambda x: np.sum(abs(fft.fft(x))[0] ** 2))(x)
    np.testing.assert_allclose(gradient, [[6, 12, 18], [0, 0, 0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fft.rfft(x * 1j), "imaginary part"),
        (lambda x: fft.fft(x, 0), "at least 1 point"),
        (lambda x: fft.fft(x, norm="unitary"), "norm must be"),
        (lambda x: fft.fftn(x, (2, 2), (0,)), "2 lengths"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(ag.Tensor(np.ones(3)))
