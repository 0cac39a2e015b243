"""Whatever the op, its explanation can be written and its NaNs can be traced."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_lite as ag
from autograd_lite.teach.page import Script
from autograd_lite.teach.source import source_of
from tests.every_op import OPS

from ..cases import CASES
from .graphs import variable


def test_every_built_in_rule_has_source():
    rules = [(name, rule) for name, op in OPS.items() for rule in op.rules if rule is not None]
    assert [name for name, rule in rules if source_of(getattr(rule, "func", rule)) is None] == []


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=2)
@given(data=st.data())
def test_the_explanation_ends_with_the_gradients_of_backward(name, data):
    example = data.draw(CASES[name])
    xs = [variable(arg) for arg in example.args]
    with ag.detect_anomaly():
        y = example.f(*xs)
    if not getattr(y, "requires_grad", False):
        return
    explanation = ag.explain(y)
    assert "source not available" not in str(explanation)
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
