import gc
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import nn

from .graphs import chain, mlp, scalar_expression, variable


def test_steps_match_the_derivatives_worked_by_hand():
    steps = ag.explain(scalar_expression()[0]).steps
    sin, cos = np.sin(3), np.cos(3)
    assert [step.op for step in steps] == ["add", "power", "sin", "multiply"]
    assert [step.value for step in steps] == pytest.approx([21 + sin**2, sin**2, sin, 21])
    assert [step.grad for step in steps] == pytest.approx([1, 1, 2 * sin, 1])
    expected = [[1, 1], [2 * sin, None], [2 * sin * cos], [7, 3]]
    assert [step.contributions for step in steps] == [pytest.approx(parts) for parts in expected]
    assert steps[-1].inputs == ["a", "b"]
    assert repr(steps[-1]) == "<Step v1 = multiply(a, b), gradient 1>"


def test_a_contribution_has_its_operands_shape():
    bias = variable([1.0, 2, 3])
    step = ag.explain((np.ones((4, 3)) + bias).sum()).steps[1]
    assert step.grad.shape == (4, 3)
    assert step.contributions[0] is None
    assert step.contributions[1].tolist() == [4, 4, 4]


def test_it_changes_nothing_even_if_its_arrays_are_written_to():
    x = variable([1.0, 2])
    middle = np.exp(x)
    middle.retain_grad()
    y = middle.sum()
    explanation = ag.explain(y)
    before = str(explanation)
    step = explanation.steps[1]
    for array in (step.value, step.grad, *step.contributions):
        array[...] = 0
    assert x.grad is None and middle.grad is None
    assert str(explanation) == before
    y.backward()
    np.testing.assert_allclose(x.grad, np.exp([1, 2]))


def test_it_outlives_the_graph_and_a_training_step():
    loss, model = mlp()
    explanation = ag.explain(loss)
    before = str(explanation), explanation.dot()
    loss.backward()
    ag.optim.SGD(model.parameters(), lr=1).step()
    assert (str(explanation), explanation.dot()) == before


def test_it_shows_the_real_pass_where_a_branch_is_discarded():
    x = variable([-4.0, 4])
    with np.errstate(invalid="ignore"):
        y = np.where(x > 0, np.sqrt(x), 0).sum()
    assert ag.explain(y).steps[-1].contributions[0].tolist() == [0, 0.25]


def test_a_gradient_is_itself_a_graph():
    x = variable(0.5)
    (slope,) = ag.gradients(np.sin(x), [x])
    steps = ag.explain(slope).steps
    assert steps[-1].op == "cos"
    assert steps[-1].contributions[0] == pytest.approx(-np.sin(0.5))


def test_an_array_is_seeded_with_ones_or_with_the_given_gradient():
    x = variable([1.0, 2])
    (slope,) = ag.gradients((x**3).sum(), [x])
    assert "sum of the entries" in str(ag.explain(slope))
    assert str(ag.explain(slope)).endswith("[6, 12]")
    assert str(ag.explain(slope, grad=[0, 2])).endswith("[0, 24]")


def test_a_leaf_has_no_steps():
    explanation = ag.explain(variable(2.0, "x"))
    assert explanation.steps == []
    assert str(explanation).split()[-3:] == ["x", "()", "1"]


def test_a_large_tensor_filled_piece_by_piece_says_its_values_were_not_kept():
    x, z = variable(2.0), ag.Tensor(np.zeros(5000))
    z[0] = x
    z[1] = x * x
    z[2] = x
    explanation = ag.explain(z[:3].sum())
    assert [step.value for step in explanation.steps if step.op == "setitem"] == [None] * 3
    assert "not kept" in str(explanation)
    assert "not kept" in explanation.dot()
    assert str(explanation).splitlines()[-1].split()[:3] == ["x", "()", "6"]


def test_a_released_graph_says_what_to_do():
    y = scalar_expression()[0]
    y.backward(retain_graph=True)
    assert len(ag.explain(y).steps) == 4
    y.backward()
    for result in (y, y * variable(1.0)):
        with pytest.raises(RuntimeError, match=r"released.*explain\(\) first.*retain_graph=True"):
            ag.explain(result)


def test_bad_input(tmp_path):
    with pytest.raises(TypeError, match="one tensor, not list"):
        ag.explain([variable(1.0)])
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        ag.explain(ag.Tensor(1.0) * 2)
    with pytest.raises(ValueError, match="shape"):
        ag.explain(variable([1.0, 2]), grad=[1, 2, 3])
    explanation = ag.explain(variable(1.0) * 2)
    with pytest.raises(ValueError, match="at least 1"):
        explanation.text(0)
    with pytest.raises(ValueError, match=r"\.html, \.svg, \.png, \.dot"):
        explanation.save(tmp_path / "graph.pdf")
    assert not list(tmp_path.iterdir())


def inputs_of(explanation):
    return {name for step in explanation.steps for name in step.inputs}


def test_parameters_go_by_their_names_in_the_outermost_model():
    loss, model = mlp()
    first = model[0].weight  # noqa: F841  (a variable does not rename a parameter)
    assert {"0.weight", "0.bias", "2.weight", "2.bias"} <= inputs_of(ag.explain(loss))


def test_two_models_are_told_apart():
    encoder, decoder = nn.Linear(2, 2), nn.Linear(2, 2)
    names = inputs_of(ag.explain(decoder(encoder(np.ones(2))).sum()))
    assert {"encoder.weight", "encoder.bias", "decoder.weight", "decoder.bias"} <= names


def test_a_frozen_parameter_and_a_layer_that_knows_its_owner():
    model = nn.Module()
    model.layers = [nn.Linear(2, 2)]
    model.layers[0].owner = model
    model.layers[0].weight.requires_grad = False
    names = inputs_of(ag.explain(model.layers[0](np.ones(2)).sum()))
    assert {"layers.0.weight", "layers.0.bias"} <= names


def test_names_come_from_the_tensor_then_the_variable_and_never_clash():
    a, b, v1 = variable(1.0, "x"), variable(2.0, "x"), variable(3.0)
    scale = ag.Tensor(2.0, name="rate")
    total = (a * b + v1) * scale
    steps = ag.explain(total).steps
    assert [(step.name, step.inputs) for step in steps] == [
        ("total", ["v3", "rate"]),
        ("v3", ["v2", "v1"]),
        ("v2", ["x", "x#2"]),
    ]


def test_a_graph_of_a_hundred_thousand_nodes():
    explanation = ag.explain(chain(100_000))
    assert len(explanation.steps) == 100_000
    text = str(explanation)
    assert "99,960 more" in text and "50,001 contributions add up" in text
    assert len(text.splitlines()) < 300


def test_memory_is_linear_in_a_loop_over_the_entries():
    def peak(length):
        y = sum(variable(np.ones(length)))
        gc.collect()
        tracemalloc.start()
        try:
            str(ag.explain(y))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)  # reads the rules' source
    assert peak(2000) < 5 * peak(500)


def test_text_and_dot_need_only_numpy_and_an_unused_explain_is_not_imported():
    script = """
import sys
sys.modules["pygraphviz"] = None
import autograd_lite as ag
assert "autograd_lite.teach" not in sys.modules
explanation = ag.explain(ag.Tensor(3.0, requires_grad=True) * 7)
print(explanation, explanation.dot(), explanation._repr_svg_())
explanation.svg()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "multiply" in result.stdout and "digraph" in result.stdout
    assert "showing text instead" in result.stderr
    assert "'viz' extra" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "edit", [lambda t: t.data.fill(7), ag.no_grad(lambda t: t.fill(7)), lambda t: setattr(t, "data", t * 3.5)]
)
def test_a_large_result_that_was_edited_shows_the_value_that_was_used(edit):
    doubled = ag.Tensor(np.ones(20_000), requires_grad=True) * 2
    edit(doubled)
    assert [step.value.max() for step in ag.explain((doubled + 1).sum()).steps] == [160_000, 8, 2]
