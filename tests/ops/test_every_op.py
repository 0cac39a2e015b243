"""The properties that every op must have, on the random examples of tests/cases."""

import numpy as np
import pytest
from hypothesis import given, settings

import autograd_lite as ag
from autograd_lite.core import value_of
from autograd_lite.passes import Watcher, watching
from autograd_lite.passes.discard import identity
from autograd_lite.testing import LAYOUTS
from tests.cases import CASES
from tests.every_op import OPS

# There are hundreds of cases, so each gets a small share of the profile's examples.
few = settings(max_examples=max(settings().max_examples // 4, 2))


def plain(item):
    return np.asarray(value_of(item))


def assert_close(found, expected, tolerance=1e-9):
    found, expected = plain(found), plain(expected)
    assert found.shape == expected.shape
    atol = tolerance * abs(expected).max(initial=1)
    if not (np.isfinite(atol) and (abs(found - expected) <= atol).all()):  # NumPy's own takes far longer
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=atol)


def variables(args):
    return [ag.Tensor(x, requires_grad=True) for x in args]


def dot(xs, ys):
    return sum(np.vdot(x, y) for x, y in zip(xs, ys))


def check_value(f, args, reference):
    expected = plain((reference or f)(*args))
    assert_close(f(*variables(args)), expected)
    assert_close(f(*map(ag.Tensor, args)), expected)


def check_linearity_and_forward_mode(f, args, rng):
    out, pullback = ag.vjp(f, *args)
    u, v = rng.normal(size=(2, *out.shape))
    for mixed, of_u, of_v in zip(pullback(2 * u - 3 * v), pullback(u), pullback(v)):
        assert_close(mixed, 2 * of_u - 3 * of_v)
    assert not any(np.any(grad) for grad in pullback(0 * u))
    tangents = [rng.normal(size=x.shape) for x in args]
    assert_close(np.vdot(u, ag.jvp(f, args, tangents)[1]), dot(pullback(u), tangents))


def check_float32(f, args, reference, rng):
    """The dtype is NumPy's, which is float32 for all but a few functions such as cov."""
    narrow = [x.astype(np.float32) for x in args]
    xs = variables(narrow)
    out = f(*xs)
    assert out.dtype == (np.float32 if reference else plain(f(*narrow)).dtype)
    seed = rng.normal(size=out.shape)
    for found, expected in zip(ag.vjp(f, *narrow)[1](seed), ag.vjp(f, *args)[1](seed)):
        assert found.dtype == np.float32
        assert_close(found, expected, 1e-3)


def check_layouts(f, args, rng):
    out, pullback = ag.vjp(f, *args)
    seed = rng.normal(size=out.shape)
    expected = pullback(seed)
    for arrange in list(LAYOUTS.values())[1:]:
        *arranged, arranged_seed = (arrange(x.copy()) if x.ndim else x.copy() for x in (*args, seed))
        for x in (*arranged, arranged_seed):
            x.flags.writeable = False
        found, pullback = ag.vjp(f, *arranged)
        for a, b in zip((found, *pullback(arranged_seed)), (out, *expected)):
            assert_close(a, b)


def check_checkpoint(f, args):
    """A checkpoint keeps nothing, so it shows whether each value can be computed again."""

    def derivatives(f):
        gradient = ag.grad(lambda xs: np.sum(np.sin(f(*[x + 0 for x in xs]))))
        return [*gradient(args), *ag.jvp(gradient, [args], [args])[1]]

    for found, wanted in zip(derivatives(ag.checkpoint(f)), derivatives(f)):
        assert_close(found, wanted)


@pytest.mark.parametrize("name", CASES)
def test_op(name):
    @few
    @given(CASES[name])
    def check(example):
        f, args, reference = example
        rng = np.random.default_rng(0)
        check_value(f, args, reference)
        assert ag.gradcheck(f, *args, order=2).checked
        check_linearity_and_forward_mode(f, args, rng)
        check_float32(f, args, reference, rng)
        check_layouts(f, args, rng)
        check_checkpoint(f, args)

    check()


class Names(Watcher):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def ran(self, node):
        self.seen.add(node.op.name)


def test_every_op_is_run_by_a_case():
    names = Names()
    for strategy in CASES.values():

        @few
        @given(strategy)
        def differentiate_twice(example):
            with watching(names):
                ys = [example.f(*map(identity, xs := variables(example.args)))]
                for _ in range(2):
                    loss = sum(np.sum(y * y) for y in ys)
                    ys = ag.gradients(loss, xs) if getattr(loss, "requires_grad", False) else []

        differentiate_twice()
    assert set(OPS) - names.seen == set()
