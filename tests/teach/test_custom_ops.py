"""A student's first custom rule is usually wrong, and the error has to say how."""

import re

import numpy as np
import pytest

import autograd_lite as ag

from .graphs import variable


@pytest.mark.parametrize("run", [ag.Tensor.backward, ag.explain])
@pytest.mark.parametrize(
    ("rule", "returned"),
    [
        (lambda g, out, x: None, "None"),
        (lambda g, out, x: 2.0, "shape ()"),
        (lambda g, out, x: g.T, "shape (3, 2)"),
        (lambda g, out, x: np.stack([g, g]), "shape (2, 2, 3)"),
    ],
)
def test_a_rule_that_returns_the_wrong_thing_is_named_with_both_shapes(rule, returned, run):
    x = variable(np.ones((2, 3)))
    y = ag.primitive(lambda x: 2 * x, rule, name="double")(x).sum()
    with pytest.raises(ValueError, match=rf"double.*{re.escape(returned)}.*shape \(2, 3\)"):
        run(y)
    assert x.grad is None
