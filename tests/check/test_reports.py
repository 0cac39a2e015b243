"""What a failure says: the element, the hint, the op and the line."""

import pickle

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.callsite import user_line
from benchmarks.checkers import cases

from .helpers import failure

X = np.array([0.5, -1.0, 2.0, -0.25])
bad_cube = ag.primitive(lambda x: x**3, lambda g, out, x: g * 2 * x**2, name="cube")


def test_the_report_has_the_worst_element_and_both_values():
    report = failure(lambda a, x: a * np.sum(x**3), 1.0, X, grad=lambda a, x: (np.sum(x**3), 2 * a * x**2))
    assert (report.argument, report.index, report.wrong, report.op) == (1, (2,), 4, None)
    assert report.claimed == pytest.approx(8)
    assert abs(report.measured - 12) <= report.uncertainty < 1e-4
    assert "argument 1: 4 of 4 elements off" in str(report)
    assert len(str(report).splitlines()) <= 6


def test_the_error_is_an_assertion_that_survives_pickling():
    with pytest.raises(AssertionError, match="faulty op: cube") as caught:
        ag.gradcheck(bad_cube, X)
    assert pickle.loads(pickle.dumps(caught.value)).report == caught.value.report


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("transposed", "transposed"),
        ("flipped sign", "sign"),
        ("missing factor of 2", "factor: the gradient is 0.5 times"),
        ("one row for a broadcast sum", "sum over a broadcast axis"),
        ("overwritten repeat", "repeated index is overwritten"),
        ("wrong only where x < 0", "only where x < 0"),
        ("0.1% too large", "1.001 times"),
        ("wrong sign at size 1e-8", "sign"),
    ],
)
def test_hints_for_the_classic_mistakes(name, words):
    for seed in range(5):
        case = cases(seed)[name]
        assert words in failure(case.f, case.x, vjp=case.vjp, seed=seed).hint
        assert words in failure(lambda x, c=case: np.tanh(ag.primitive(c.f, c.vjp)(x) / 9).sum(), case.x).hint


SQUARE = np.arange(16.0).reshape(4, 4) ** 2


@pytest.mark.parametrize(
    ("f", "vjp", "words"),
    [
        (np.sin, lambda g, out, x: np.cos(x), "upstream gradient g is ignored"),
        (lambda x: x @ x, lambda g, out, x: 2 * x, "upstream gradient g is ignored"),
        (lambda x: x @ x, lambda g, out, x: 2 * x * np.maximum(g, 0), "not linear"),
        (lambda x: SQUARE @ x, lambda g, out, x: SQUARE @ g, "Jacobian is transposed"),
        (lambda x: x / x.sum(), lambda g, out, x: g * (1 - out) / x.sum(), "diagonal"),
        (np.sin, lambda g, out, x: 0 * g, "is 0 where"),
        (np.sin, lambda g, out, x: g * np.sqrt(x), "NaN"),
        (lambda x: x + SQUARE, lambda g, out, x: g, "sum over the broadcast axes"),
    ],
)
def test_more_hints(f, vjp, words):
    for seed in range(3):
        assert words in failure(f, X, vjp=vjp, seed=seed).hint


def test_no_hint_for_an_error_of_no_known_form():
    assert failure(np.sin, X, vjp=lambda g, out, x: g * np.exp(x)).hint is None


def test_a_scalar_loss_gets_hints_from_the_other_arguments():
    def overwritten(x, index):
        grad = np.zeros_like(x)
        grad[index] = 2 * x[index]
        return grad

    assert (
        "repeated" in failure(lambda x, i: np.sum(x[i] ** 2), X, np.array([1, 1, 0]), grad=overwritten).hint
    )
    report = failure(
        lambda a, b: np.sum((a + b) ** 2), SQUARE, X, grad=lambda a, b: (2 * (a + b), 2 * (a + b)[0])
    )
    assert "broadcast" in report.hint


def test_wrong_elements_of_a_large_argument_are_counted_or_sampled():
    x = np.linspace(1, 2, 1000)
    few = np.isin(np.arange(1000), [3, 500, 998])
    assert "3 of 1000 elements" in str(failure(np.sin, x, vjp=lambda g, out, x: g * (np.cos(x) + few)))
    report = failure(np.sin, x, vjp=lambda g, out, x: -g * np.cos(x))
    assert "elements measured are off, out of 1000" in str(report)
    assert report.hint == "the sign is flipped"


def test_the_faulty_op_is_named_in_a_large_graph_with_its_line():
    def f(x):
        for step in range(100):
            x = x + 0.01 * np.sin(np.maximum(x, 0))
            if step == 60:
                x = bad_cube(x) / 4
        return x.sum()

    report = failure(f, np.append(X, 0))
    assert report.op == "cube"
    assert report.line == f"test_reports.py:{f.__code__.co_firstlineno + 4}: x = bad_cube(x) / 4"


def test_an_op_is_judged_on_the_values_it_saw():
    positive_only = ag.primitive(abs, lambda g, out, x: g, name="magnitude")

    def f(x):
        a = positive_only(x * x)
        return a + positive_only(x)

    assert "return a +" in failure(f, X).line


def test_an_op_that_does_not_reach_the_result_is_not_blamed():
    assert failure(lambda x: (bad_cube(x), x * x.detach())[1], X).op is None


def test_an_op_inside_a_checkpoint_is_named():
    report = failure(ag.checkpoint(lambda x: np.sin(bad_cube(x))), X)
    assert report.op == "cube"
    assert "np.sin(bad_cube(x))" in report.line


def test_a_rule_of_the_wrong_shape_is_a_wrong_gradient():
    shift = ag.primitive(lambda b: SQUARE + b, lambda g, out, b: g, name="shift")
    report = failure(lambda b: np.sin(shift(b)), X)
    assert (report.op, report.argument) == ("shift", 0)
    assert "broadcast" in str(report)


@pytest.mark.parametrize("escape", [lambda x: x.detach(), lambda x: x.data, lambda x: x[0].item()])
def test_a_dependency_that_bypasses_the_graph(escape):
    def f(x):
        y = np.sin(x)
        return y * escape(x)

    report = failure(f, X)
    assert report.op is None
    assert "bypasses the graph" in report.hint
    assert "y * escape(x)" in report.line


def test_a_rule_that_is_wrong_only_at_a_tie_is_named():
    larger = ag.primitive(np.maximum, lambda g, out, a, b: g * (a >= b), lambda g, out, a, b: g * (b >= a))
    report = failure(lambda x: np.sin(larger(x, abs(x))), X)
    assert report.op == "maximum"
    assert "tie" in report.hint


def test_a_harmless_detach_is_not_taken_for_the_bypass():
    def f(x):
        weights = np.exp(x - x.max().detach())
        return weights / weights.sum() + x.detach()

    assert "+ x.detach()" in failure(f, X).line


def test_a_missing_rule_is_named():
    report = failure(ag.primitive(np.multiply, lambda g, out, a, b: g * b, None, name="scale"), X, X)
    assert (report.argument, report.op) == (1, "scale")


def test_a_result_that_is_wholly_outside_the_graph():
    assert "bypasses the graph" in failure(lambda x: np.sin(x.numpy()), X).hint


def test_a_module_is_reported_by_parameter_name():
    class Cubed(nn.Module):
        def __init__(self):
            self.gain = nn.Parameter(np.float32([1, 2]))

        def forward(self, x):
            return x * bad_cube(self.gain)

    report = failure(nn.Sequential(nn.Linear(4, 2), Cubed()), X)
    assert (report.argument, report.op) == ("1.gain", "cube")


def test_second_order_names_a_rule_that_leaves_the_graph():
    sine = ag.primitive(np.sin, lambda g, out, x: g * np.cos(ag.Tensor(x).numpy()), name="sine")
    assert ag.gradcheck(sine, X).checked == 4
    report = failure(lambda x: sine(x) * x, X, order=2)
    assert (report.op, report.order, report.argument) == ("sine", 2, 0)
    assert "second derivative" in str(report)


def test_second_order_names_a_wrong_op_inside_a_rule():
    quartic = ag.primitive(lambda x: x**4, lambda g, out, x: 4 * g * bad_cube(x))
    assert ag.gradcheck(quartic, X).checked == 4
    assert failure(quartic, X, order=2).op == "cube"


def test_user_line_is_the_caller_outside_the_package():
    line = user_line()
    assert line.startswith("test_reports.py:")
    assert line.endswith(": line = user_line()")
