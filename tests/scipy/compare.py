"""The check that every name gets: SciPy's values, and the finite differences of SciPy's own function."""

import numpy as np
import scipy
from numpy.testing import assert_allclose

import autograd_lite as ag
import autograd_lite.scipy


def flat(result):
    return (
        np.concatenate([np.ravel(part) for part in result]) if isinstance(result, (tuple, list)) else result
    )


def check(call, *args, tolerance=1e-6, step=1e-3):
    """`call(sp, *args)` must be the same function with our package for `sp` as with SciPy.

    Along a random line, first and second derivatives in both modes are compared with five-point stencils.
    """
    rng = np.random.default_rng(0)
    args = [np.array(x) + 0.0 for x in args]
    expected = flat(call(scipy, *args))
    np.testing.assert_array_equal(flat(call(ag.scipy, *args)), expected)
    assert not isinstance(flat(call(ag.scipy, *args)), ag.Tensor)

    def draw(like):
        real, imaginary = rng.normal(size=(2, *np.shape(like))) / 2
        return real + 1j * imaginary if np.iscomplexobj(like) else real

    directions, weights = [draw(x) for x in args], draw(expected)

    def moved(sp, s):
        return flat(call(sp, *(x + s * d for x, d in zip(args, directions))))

    def loss(s, sp=ag.scipy):
        return np.sum(np.sin((weights * moved(sp, s)).real))

    value, tangent = ag.jvp(lambda s: moved(ag.scipy, s), [0.0], [1.0])
    assert np.shape(value) == np.shape(expected)
    assert_allclose(value, expected, rtol=1e-10, atol=1e-12)
    samples = np.array([moved(scipy, k * step) for k in range(-2, 3)])
    losses = np.sin((weights * samples).real).reshape(5, -1).sum(1)
    first, second = (
        np.array([1, -8, 0, 8, -1]) / (12 * step),
        np.array([-1, 16, -30, 16, -1]) / (12 * step**2),
    )
    close = {"rtol": tolerance, "atol": tolerance}
    assert_allclose(tangent, np.tensordot(first, samples, 1), **close)
    assert_allclose(ag.grad(loss)(0.0), first @ losses, **close)
    assert_allclose(ag.value_and_grad(ag.grad(loss))(0.0), [first @ losses, second @ losses], **close)
