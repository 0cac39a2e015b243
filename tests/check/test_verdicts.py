"""Right gradients pass and wrong ones fail. CHECK_FULL=long runs the full counts instead of a quick share."""

import numpy as np
import pytest

import autograd_lite as ag
from benchmarks.checkers import cases

from .hard import HARD
from .helpers import LONG, failure, outcome


@pytest.mark.parametrize("name", cases(0))
def test_the_table_of_classic_mistakes_and_false_alarms(name):
    for seed in range(100 if LONG else 5):
        case = cases(seed)[name]
        plain = outcome(case.f, case.x, vjp=case.vjp, seed=seed)
        engine = outcome(ag.primitive(case.f, case.vjp, name="mine"), case.x, seed=seed)
        for report in (plain, engine):
            if case.right:
                assert report, report
                assert (report.checked, report.skipped) == (np.count_nonzero(case.x), np.sum(case.x == 0))
            else:
                assert report.argument == 0, report
        assert engine.op == (None if case.right else "mine")


@pytest.mark.parametrize("name", HARD)
def test_hard_functions(name):
    hard = HARD[name]
    for seed in range(40 if LONG else 4):
        x = hard.draw(np.random.default_rng(seed))[: 1 if seed % 2 else None]
        f = hard.f if seed % 4 < 2 else lambda x: np.sum(hard.f(x))
        right, flipped, zero, slightly_off = (
            outcome(f, x, vjp=lambda g, out, x, k=k: k * g * hard.slope(x), seed=seed)
            for k in (1, -1, 0, 1.001)
        )
        assert right.argument is None, right
        if hard.visible:
            assert right, right
            assert flipped.argument == 0, flipped
            assert zero.argument == 0, zero
            assert slightly_off.argument == 0, slightly_off


@pytest.mark.parametrize("inner", [1e-100, 1e-9, 1, 1e9, 1e100])
@pytest.mark.parametrize("outer", [1e-100, 1, 1e100])
def test_the_verdict_does_not_depend_on_scale(inner, outer):
    x = inner * np.array([0.3, -1.2, 0, 2.5])

    def f(x):
        return outer * np.sum(np.sin(x / inner))

    def grad(x):
        return outer / inner * np.cos(x / inner)

    assert ag.gradcheck(f, x, grad=grad).checked == 4
    assert failure(f, x, grad=lambda x: grad(x) * [1, 1, 1.0001, 1]).index == (2,)


@pytest.mark.parametrize("factor", [-1, 0, 1.001])
@pytest.mark.parametrize("how", ["grad", "vjp"])
def test_a_small_element_is_not_hidden_by_a_large_one(factor, how):
    spoil = np.array([1, 1, factor])
    rule = {"grad": lambda x: np.exp(x) * spoil, "vjp": lambda g, out, x: g * out * spoil}[how]
    assert failure(np.exp, np.array([60.0, 1, -20]), **{how: rule}).index == (2,)


def test_a_small_result_is_not_hidden_by_a_large_one():
    report = failure(
        lambda x: (1e14 * x, np.sin(x)), 0.5, vjp=lambda g, out, x: 1e14 * g[0] - g[1] * np.cos(x)
    )
    assert report.argument == 0


@pytest.mark.parametrize("x", [-1.0, -1e-3, -1e-12])
def test_a_gradient_through_a_dead_relu_is_wrong(x):
    assert failure(lambda x: np.maximum(x, 0), np.array([x, 1]), vjp=lambda g, out, x: g).index == (0,)


def test_a_straight_through_gradient_is_wrong():
    assert failure(np.round, np.array([0.2, 1.7]), vjp=lambda g, out, x: g).wrong == 2


@pytest.mark.parametrize("claim", [0.0, np.nan, np.inf])
def test_a_rule_that_is_wrong_at_one_value_only(claim):
    x = np.array([1.0, 0, 2])
    report = failure(np.sin, x, vjp=lambda g, out, x: g * np.where(x == 0, claim, np.cos(x)))
    assert (report.index, report.wrong) == ((1,), 1)


def test_a_rule_that_changes_at_the_point():
    x = np.array([1.0, 0])
    for seed in range(4):
        assert failure(np.exp, x, vjp=lambda g, out, x: g * out * (x > 0), seed=seed).index == (1,)


SINGULAR = {
    "abs": (abs, np.sign),
    "half-way at a tie": (lambda x: np.maximum(x, 0) + 1, lambda x: np.heaviside(x, 0.5)),
    "narrow ramp": (lambda x: np.clip(x, 0, 1e-3) + x, lambda x: 1.0 + ((x >= 0) & (x < 1e-3))),
    "jump": (lambda x: x + np.sign(x), np.ones_like),
    "step": (np.sign, np.zeros_like),
    "cusp": (lambda x: np.sqrt(abs(x)), lambda x: np.sign(x) / np.sqrt(4 * abs(x))),
    "vertical": (np.cbrt, lambda x: np.cbrt(x) ** -2 / 3),
    "edge": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "pole": (np.reciprocal, lambda x: -(x**-2)),
    "float32 kink": (lambda x: np.float32(abs(x) + 1).astype(float), np.sign),
}


@pytest.mark.parametrize("name", SINGULAR)
def test_a_point_with_no_derivative_is_skipped_and_the_rest_judged(name):
    f, slope = SINGULAR[name]
    x = np.array([0.7, 0, 2])
    report = ag.gradcheck(f, x, vjp=lambda g, out, x: g * slope(x))
    assert (report.checked, report.skipped) == (2, 1)
    reason = {"edge": "edge of the domain", "pole": "not finite"}.get(name, "kink")
    assert reason in str(report)
    assert failure(f, x, vjp=lambda g, out, x: g * (slope(x) + [0, 0, 0.01])).index == (2,)


def test_many_kinks_do_not_stop_the_rest_being_judged():
    x = np.random.default_rng(0).normal(size=2000)
    x[::2] = 0
    report = ag.gradcheck(lambda x: np.maximum(x, 0), x)
    assert (report.checked, report.skipped) == (1000, 1000)
    assert report.evaluations < 10_000


@pytest.mark.parametrize("summed", [False, True])
def test_scattered_kinks_do_not_hide_a_fault(summed):
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    target = np.where(rng.random(5000) < 0.3, x, 0)

    def f(x):
        return np.sum(abs(x - target)) if summed else abs(x - target)

    report = ag.gradcheck(f, x, vjp=lambda g, out, x: g * np.sign(x - target))
    assert report.checked > 20 if summed else report.checked == np.sum(x != target)
    assert failure(f, x, vjp=lambda g, out, x: 1.001 * g * np.sign(x - target)).wrong


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (abs, np.zeros(3)),
        (np.sin, np.zeros((0, 2))),
        (np.log, np.array([-1.0])),
        (np.sin, np.array([np.nan, np.inf])),
        (lambda x: np.sin(x) + 1e20, np.ones(2)),
        (lambda x: np.sin(x.detach()) + 1e20, np.ones(2)),
        (lambda x: x[:0], np.ones(2)),
        (np.square, 2),
    ],
)
def test_no_evidence_is_no_pass(f, x):
    report = failure(f, x)
    assert "cannot be judged" in str(report)
    assert (report.checked, report.argument) == (0, None)


@pytest.mark.parametrize("size", [1, 1e-9])
def test_a_random_function_is_called_that(size):
    rng = np.random.default_rng(0)
    assert "not deterministic" in str(failure(lambda x: x + size * rng.random(3), np.ones(3)))


def test_a_random_gradient_is_called_that():
    rng = np.random.default_rng(0)
    report = failure(np.sin, np.ones(3), grad=lambda x: np.cos(x) + 0.01 * rng.random(3))
    assert "not deterministic" in str(report)


@pytest.mark.parametrize(
    "f", [lambda x: x / x, lambda x: np.sum(x / x.sum()) - 1, lambda x: np.sin(x) ** 2 + np.cos(x) ** 2]
)
def test_a_gradient_that_cancels_to_zero_is_right(f):
    for seed in range(10):
        assert ag.gradcheck(f, np.random.default_rng(seed).uniform(1, 2, 5), seed=seed).checked


def test_a_slight_error_in_a_large_float32_result():
    x = np.random.default_rng(0).uniform(0.5, 1.5, 50_000)
    assert failure(lambda x: np.sin(np.float32(x)), x, vjp=lambda g, out, x: 1.001 * g * np.cos(x)).wrong


def test_a_forgotten_term_that_is_computed_in_float32():
    for x in np.geomspace(1e-3, 1, 10):
        assert failure(lambda x: x + float(np.float32(np.sin(x))), x, grad=lambda x: 1).argument == 0


def test_steps_do_not_cross_zero():
    seen = []

    def f(x):
        seen.append(x.min())
        return np.sum(np.log(x))

    assert ag.gradcheck(f, np.array([1e-7, 0.5, 2]), grad=np.reciprocal).checked == 3
    assert min(seen) > 0


@pytest.mark.parametrize(("summed", "factor"), [(True, 1.001), (False, -1)])
def test_one_wrong_element_in_a_million(summed, factor):
    x = np.random.default_rng(0).normal(size=(1000, 1000))
    calls = []

    def f(x):
        calls.append(None)
        return np.sum(x * x) if summed else x * x

    def vjp(g, out, x):
        grad = 2 * g * x
        grad[617, 283] *= factor
        return grad

    report = failure(f, x, vjp=vjp)
    assert (report.index, report.wrong) == ((617, 283), 1)
    assert "1 of 1000000" in str(report)
    assert len(calls) < 300
