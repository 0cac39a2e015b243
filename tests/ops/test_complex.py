"""Every case of tests/cases again, on complex input."""

import warnings

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import autograd_lite as ag
from tests.cases import CASES

from .test_every_op import assert_close, plain, variables

one = settings(max_examples=max(settings().max_examples // 20, 1), phases=[Phase.generate])


def normal(rng, shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def inner(xs, ys):
    """The inner product for which a gradient is a gradient."""
    return sum(np.vdot(x, y).real for x, y in zip(xs, ys))


def slope(f, args, steps, h=1e-6):
    ahead, behind = (plain(f(*[x + t * step for x, step in zip(args, steps)])) for t in (h, -h))
    return (ahead - behind) / (2 * h)


def numpys(f, args):
    """NumPy's result, or None if it has none that keeps the imaginary parts."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", np.exceptions.ComplexWarning)
        try:
            return plain(f(*args))
        except (TypeError, ValueError, np.exceptions.ComplexWarning):
            return None


def check(f, args, rng):
    if (expected := numpys(f, args)) is None:
        with pytest.raises((TypeError, ValueError)):
            f(*variables(args))
        return
    out, pullback = ag.vjp(f, *args)
    assert_close(out, expected)
    assert out.dtype == expected.dtype
    steps = [normal(rng, x.shape) if x.dtype.kind == "c" else rng.normal(size=x.shape) for x in args]
    seed = normal(rng, out.shape) if out.dtype.kind == "c" else rng.normal(size=out.shape)
    moved = slope(f, args, steps)
    assert_close(ag.jvp(f, args, steps)[1], moved, 1e-6)
    assert_close(inner(pullback(seed), steps), inner([seed], [moved]), 1e-6)

    def gradient(*xs):
        grads = ag.grad(lambda xs: np.sum(abs(f(*xs) - seed) ** 2))(xs)
        return np.concatenate([np.ravel(g) for g in grads])

    assert_close(ag.jvp(gradient, args, steps)[1], slope(gradient, args, steps), 1e-5)
    narrow = [x.astype(np.complex64 if x.dtype.kind == "c" else np.float32) for x in args]
    assert f(*variables(narrow)).dtype == plain(f(*narrow)).dtype


def complex_arguments(args, rng):
    """All of them complex; then, of several, each alone."""
    turned = [
        np.asarray(x + 0.1j * rng.uniform(0.3, 1, x.shape) * rng.choice([-1, 1], x.shape)) for x in args
    ]
    yield turned
    for i in range(len(args)) if len(args) > 1 else ():
        yield [*args[:i], turned[i], *args[i + 1 :]]


NUMPYS = [name for name in CASES if " on " in name and "special." not in name]


@pytest.mark.parametrize("name", NUMPYS)
def test_op(name):
    @one
    @given(CASES[name])
    def run(example):
        rng = np.random.default_rng(0)
        for args in complex_arguments(example.args, rng):
            check(example.f, args, rng)

    run()
