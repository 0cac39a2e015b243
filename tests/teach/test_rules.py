"""Rules in the user's names, fused ops as one step, and the mark where a NaN arose."""

import re

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import kernels, nn
from autograd_lite.nn import functional as F

from .graphs import nan_in_a_loop, variable

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def flat(explanation):
    return " ".join(explanation.text(None).split())


def test_a_rule_uses_the_names_of_the_graph_even_where_they_clash_with_its_own():
    a, b, g = variable(2.0), variable(-3.0), variable(10.0)
    text = flat(ag.explain(b * a * g))
    assert "g receives grad * v1 = 1 * (-6) = -6 (local derivative -6)" in text
    assert "b receives grad * a = 10 * 2 = 20 (local derivative 2)" in text

    def rule(g, out, x):
        a = 2 * x
        return g * a

    assert "a_ = 2 * a return g * a_" in flat(ag.explain(ag.primitive(np.square, rule)(variable(1.0, "a"))))


def test_the_local_derivative_is_given_where_no_gradient_came_in():
    assert "= 0 (local derivative 12)" in flat(ag.explain(variable(2.0) ** 3 * 0))


def test_layers_and_indices_are_shown_with_their_settings():
    image, w = variable(np.ones((1, 1, 6, 6))), variable(np.ones((2, 1, 2, 2)))
    rows = ag.Tensor([1, 1])
    y = F.max_pool2d(F.conv2d(image, w, stride=2, padding=1), 2)[0, rows, 1:].sum(axis=1)
    explanation = ag.explain(y)
    assert [step.op for step in explanation.steps] == ["sum", "getitem", "max_pool", "conv"]
    for words in [
        "y = sum(v3, axis=(1,))",
        "rule: zeros, with g added at [(0, rows, 1:)]",
        "max_pool(v1, kernel=(2, 2), stride=(2, 2)",
        "conv(image, w, kernel=(2, 2), stride=(2, 2), dilation=(1, 1), padding=(1, 1)",
        "rule: the sum of the windows of image, each scaled by its entry of g",
    ]:
        assert words in flat(explanation)


def test_a_model_reads_the_same_with_kernels_and_without():
    model = nn.Sequential(nn.Conv2d(1, 2, 2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3))
    x = np.random.default_rng(0).normal(size=(2, 1, 5, 5)).astype(np.float32)
    explanations = []
    for on in (False, True):
        with kernels.forced(on):
            explanation = ag.explain(F.cross_entropy(model(x), [0, 2]))
            explanations.append((explanation.steps, re.findall(r"(?:rule:|\d\. ).*", str(explanation))))
    (plain, words), (quick, same_words) = explanations
    assert words == same_words and len(plain) == 6
    for one, other in zip(plain, quick):
        np.testing.assert_allclose(one.grad, other.grad, atol=1e-6)


def test_one_tensor_in_several_places_of_a_fused_op_gets_a_contribution_for_each():
    values = np.random.default_rng(0).normal(size=(3, 2))
    x, separate = variable(values), [variable(values) for _ in range(3)]
    F.scaled_dot_product_attention(*separate).sum().backward()
    (step,) = [
        step for step in ag.explain(F.scaled_dot_product_attention(x, x, x)).steps if step.op == "attention"
    ]
    np.testing.assert_allclose(step.contributions[:3], [part.grad for part in separate])


def test_a_checkpoint_is_shown_as_its_ops():
    x = variable([1.0, -2.0])
    assert flat(ag.explain(ag.checkpoint(lambda x: F.silu(x * x) * x)(x))) == flat(
        ag.explain(F.silu(x * x) * x)
    )


def test_complex_rules_give_the_gradients_that_users_get():
    z, k = variable(1 + 2j), variable(3.0)
    w = ag.Tensor(2 - 1j)
    text = flat(ag.explain((z * w * k).real))
    assert "z receives 6+3j rule: g * w.conj() with: w = 2-1j" in text
    assert "k is real, so it keeps the real part: 4" in text
    assert "complex, magnitudes 0 to 99" in flat(ag.explain(variable(np.arange(100) * 1j) * 2))


def test_the_op_where_a_nan_arose_is_marked_although_the_text_is_cut_short():
    explanation = ag.explain(nan_in_a_loop())
    assert re.search(
        r"Where the NaN arose\n  At root, sqrt made inf.*root = sqrt\(v\d+\)  <--", str(explanation), re.S
    )
    (box,) = [line for line in explanation.dot().splitlines() if "arose here" in line]
    assert "<b>root</b>" in box


def filled(x):
    table = ag.Tensor(np.zeros(5000))
    table[:3] = np.log(x - 1)
    table[3] = x[0]
    return table.sum()


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x: np.log(x - 1).sum(), "log made nan in the forward pass (first at index (1,), in 1 of 3"),
        (lambda x: np.sqrt(x).sum(), "sqrt made inf in the backward pass, as the gradient of x (first at"),
        (lambda x: (x * [1, 1, np.nan]).sum(), "multiply was given nan in c1 (first at index (2,)"),
        (lambda x: np.tanh(x * np.exp(x * 400)).sum(), "exp made inf in the forward pass"),
        (lambda x: F.layer_norm(x * 0, (3,), eps=0).sum(), "row_norm made nan in the forward pass"),
        (lambda x: F.silu(np.log(x - 1)).sum(), "log made nan in the forward pass"),
        (lambda x: F.max_pool1d(np.log(x[None, [1, 0, 2]] - 1), 3), "log made nan in the forward pass"),
        (filled, "log made nan in the forward pass"),
        (lambda x: F.silu(np.where(x > 1, np.log(x - 1), 0)).sum(), None),
        (lambda x: F.silu(np.log(x - 1))[0], None),
        (lambda x: x + [0, -np.inf, 0], None),
    ],
)
def test_only_what_reaches_the_result_or_a_gradient_is_marked(f, words):
    text = flat(ag.explain(f(variable([2.0, 0.0, 3.0], "x"))))
    assert words in text if words else "arose" not in text
