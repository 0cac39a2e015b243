"""Whatever the op, its explanation can be written and its NaNs can be traced."""

import re

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import autograd_lite as ag
from autograd_lite.teach.page import Script
from autograd_lite.teach.rules import Rules

from ..cases import CASES
from .graphs import variable

special, linalg = pytest.importorskip("scipy.special"), pytest.importorskip("scipy.linalg")
# What a student can look up.
VOCABULARY = vars(linalg) | vars(special) | {"np": np, "sigmoid": special.expit, "inf": np.inf, "nan": np.nan}
VOCABULARY["complex"] = lambda real, imaginary: real + 1j * imaginary


def assert_readable(story, sent, working):
    """A sentence of the op's own, or a short formula in NumPy and SciPy that gives the contribution."""
    assert "taken back through " + sent.step.op not in working.rule
    assert not re.search(r"<\w+[ >]|\barray\b", working.rule + sent.source.origin)
    assert len(working.rule) < 260 and working.rule.count("\n") < 4
    if working.in_words or working.glossary:
        return
    calls = re.findall(r"(?<![.\w])\w+(?=\()", working.rule)
    assert set(calls) <= VOCABULARY.keys()
    if any(name in vars(linalg) for name in calls):  # SciPy's take other arguments, and no stacks
        return
    names = VOCABULARY | working.variables | {story.g: sent.source.grad}
    *lines, last = working.rule.splitlines()
    exec("\n".join(lines), names)
    found = eval(last.removeprefix("return "), names)
    # The pass drops a NaN from entries that were not used.
    found, returned = np.nan_to_num(found + np.zeros(sent.returned.shape)), np.nan_to_num(sent.returned)
    scale = np.abs(returned).max(initial=0)
    np.testing.assert_allclose(found, returned, atol=2e-3 * scale + 1e-12)  # constants have four digits


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=2, phases=[Phase.generate])
@given(data=st.data())
def test_each_rule_is_readable_and_the_gradients_are_those_of_backward(name, data):
    example = data.draw(CASES[name])
    xs = [variable(arg) for arg in example.args]
    with ag.detect_anomaly():
        y = example.f(*xs)
    if not getattr(y, "requires_grad", False):
        return
    explanation = ag.explain(y)
    for step in {step.op: step for step in explanation.steps}.values():
        rules = Rules(explanation._story, step)
        for sent in step._sent:
            assert_readable(explanation._story, sent, rules.working(sent.position))
    assert explanation._story.anomaly is None and str(explanation)
    script = Script(explanation._story)
    frames = [*script.forward(), *script.backward()]
    assert len(frames) >= 2 * len(explanation.steps) + 3
    y.backward(np.ones(y.shape))
    shown = [box.grad for box in explanation._story.leaves]
    for x in xs:
        assert x.grad is None or any(np.array_equal(x.grad, grad) for grad in shown)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CASES)
@settings(max_examples=3)
@given(data=st.data())
def test_a_nan_is_traced_through_the_op_exactly_when_it_gets_through(name, data):
    example = data.draw(CASES[name])
    entries = [(i, j) for i, arg in enumerate(example.args) for j in range(np.size(arg))]
    if not entries:
        return
    position, entry = data.draw(st.sampled_from(entries))
    radicand = np.zeros(np.shape(example.args[position]))
    radicand.flat[entry] = -1

    def run():
        xs = [variable(arg) for arg in example.args]
        y = example.f(*(x + np.sqrt(ag.Tensor(radicand)) if i == position else x for i, x in enumerate(xs)))
        y.backward(np.ones(y.shape))
        return [y.numpy(), *(x.grad for x in xs if x.grad is not None)]

    try:
        clean = all(np.isfinite(array).all() for array in run())
    except (ValueError, RuntimeError, AttributeError):  # the op refuses NaN, or its result has no gradient
        return
    if clean:
        ag.detect_anomaly()(run)()
    else:
        with pytest.raises(FloatingPointError, match=r"^sqrt made nan in the forward pass"):
            ag.detect_anomaly()(run)()
