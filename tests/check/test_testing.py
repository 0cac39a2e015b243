"""The Hypothesis front."""

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import autograd_lite as ag
from autograd_lite import testing
from autograd_lite.testing import check_gradients

from .helpers import failure

SEARCH = settings(max_examples=500, derandomize=True, database=None)


def caught(f, **options):
    with pytest.raises(ag.GradientError) as error:
        check_gradients(f, **options)
    return error.value.report


def pasted(report):
    namespace = {"np": np}
    exec(next(line.strip() for line in str(report).splitlines() if "args = " in line), namespace)
    return namespace["args"]


@pytest.mark.parametrize(
    ("f", "options"),
    [
        (np.multiply, {"order": 2}),
        (np.maximum, {}),
        (lambda x, scale=2: np.tanh(scale * x), {}),
        (np.log, {"domain": (0, None), "order": 2}),
        (np.power, {"domain": [(0, 5), (-2, 2)]}),
        (np.matmul, {"signature": "(m,k),(k,n)->(m,n)"}),
        (lambda a, b: a.T @ b, {"signature": "(m, 2), (m) -> (2)"}),
        (np.arcsin, {"domain": (-1, 1), "vjp": lambda g, out, x: g / np.sqrt(1 - x * x)}),
        (ag.primitive(np.exp, lambda g, out, x: g * out), {}),
    ],
)
def test_right_gradients_pass(f, options):
    assert check_gradients(f, max_examples=25, **options).checked >= 10


def test_a_sign_fault_shrinks_to_one_number():
    report = caught(abs, vjp=lambda g, out, x: g)
    assert [x.tolist() for x in pasted(report)] == [-1.0]


def test_a_fault_that_needs_broadcasting():
    def vjp(g, out, a, b):
        return np.resize(g * b, a.shape), np.resize(g * a, b.shape)

    args = pasted(caught(np.multiply, vjp=vjp))
    assert sorted(x.size for x in args) == [1, 2]


def test_a_fault_that_needs_a_tie():
    def f(x):
        return np.max(x) + np.min(-x)  # 0 everywhere, so even a tie is smooth

    def vjp(g, out, x):
        return g * ((x == x.max()) - (np.arange(x.size) == x.argmax()) * 1.0)

    (x,) = pasted(caught(f, signature="(n)->()", vjp=vjp))
    assert x.tolist() == [1.0, 1.0]


def test_a_fault_that_needs_a_layout_is_printed_with_it():
    def vjp(g, out, x):
        grad = np.zeros_like(x)
        grad.reshape(-1)[:] = g.ravel()  # lost unless reshape gives a view
        return grad

    args = pasted(caught(np.copy, vjp=vjp))
    assert not args[0].flags.c_contiguous
    assert failure(np.copy, *args, vjp=vjp).argument == 0


def test_a_fault_that_needs_a_large_value():
    (x,) = pasted(caught(np.square, vjp=lambda g, out, x: 2 * g * np.clip(x, -50, 50)))
    assert abs(x) > 50


def test_the_op_is_named():
    report = caught(ag.primitive(np.sin, lambda g, out, x: g * np.sin(x), name="sine"))
    assert report.op == "sine"
    assert report.line.startswith("test_testing.py:")


def test_no_evidence_is_no_pass():
    assert "cannot be judged" in str(caught(np.log, domain=(-2, -1)))
    rng = np.random.default_rng(0)
    assert "not deterministic" in str(caught(lambda x: x * rng.random()))


@given(testing.arguments("(m,k),(k)->(m)", [(0, 1e-9), (-np.inf, -1e6)]))
def test_arguments_fit_the_signature_and_the_domains(args):
    a, b = args
    assert (a.ndim, a.shape[1:]) == (2, b.shape)
    assert np.all((a > 0) & (a < 1e-9))
    assert np.all(b < -1e6)


@pytest.mark.parametrize(
    "wanted",
    [
        lambda x: x.flags.f_contiguous,
        lambda x: x.strides[0] < 0,
        lambda x: x.strides[1] == 16,
        lambda x: 0 in x,
    ],
)
def test_arrays_vary(wanted):
    assert wanted(find(testing.arrays((2, 3)), wanted, settings=SEARCH))


def test_bad_calls_are_refused():
    with pytest.raises(ValueError, match="low < high"):
        check_gradients(np.sin, domain=(1, 0))
    with pytest.raises(ValueError, match="2 pairs"):
        check_gradients(np.sin, signature="(n)->(n)", domain=[(0, 1), (0, 1)])
    with pytest.raises(TypeError, match="how many arguments"):
        check_gradients(lambda *xs: xs[0])


def test_complex_inputs():
    assert check_gradients(np.multiply, dtype=[complex, float], max_examples=15).checked
    (z,) = pasted(caught(np.square, dtype=complex, vjp=lambda g, out, z: 2 * g * z, max_examples=15))
    assert z.size == 1 and z.imag


@pytest.mark.parametrize("f", [ag.jit(lambda a, b: a * np.sin(b)), ag.vmap(lambda a, b: a @ b)])
def test_transformed_functions(f):
    assert check_gradients(f, "(n,k),(n,k)", max_examples=10).checked


def inputs_seen():
    seen = []
    check_gradients(np.sin, vjp=lambda g, out, x: seen.append(x.tolist()) or g * np.cos(x), max_examples=8)
    return seen


def test_the_search_is_the_same_inside_a_given_test_and_under_any_profile():
    expected = inputs_seen()

    @settings(max_examples=2, deadline=None, suppress_health_check=[])
    @given(st.booleans())
    def outer(_):
        assert inputs_seen() == expected

    outer()
    before = settings.default
    settings.register_profile("other", backend="hypothesis-urandom", derandomize=False, max_examples=1)
    settings.register_profile("before", before)
    try:
        settings.load_profile("other")
        assert inputs_seen() == expected
    finally:
        settings.load_profile("before")


def test_the_softplus_of_the_docs():
    softplus = ag.primitive(lambda x: np.logaddexp(0, x), lambda g, out, x: g * np.exp(x - out))
    assert check_gradients(softplus, order=2).checked
