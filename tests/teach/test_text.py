import functools

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite.teach.words import brief

from .graphs import AWKWARD_NAMES, awkwardly_named, chain, scalar_expression, variable


def test_each_rule_is_written_out_with_its_numbers():
    text = str(ag.explain(scalar_expression()[0]))
    assert "b receives g * a = 1 * 3 = 3" in text
    assert (
        "a receives g * np.cos(a) = 0.2822 * np.cos(3) = -0.2794  (local derivative -0.99)  [1 of 2" in text
    )
    assert "2 contributions add up: -0.2794 + 7" in text
    assert text.isascii()  # any console can print it


def test_a_negative_number_keeps_its_meaning_inside_a_rule():
    square = ag.primitive(lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    assert "g * 3 * x1 ** 2 = 1 * 3 * (-2) ** 2 = 12" in str(ag.explain(square(variable(-2.0))))


def test_a_broadcast_is_pointed_out():
    text = str(ag.explain((np.ones((4, 3)) * variable([1.0, 2, 3], "w")).sum()))
    assert "w was broadcast, so this is summed from shape (4, 3) to (3,): [4, 4, 4]" in text


def test_a_hook_is_pointed_out():
    x = variable(3.0)
    x.register_hook(lambda g: g * 10)
    assert str(ag.explain(x * 2)).split()[-4:] == ["20", "after", "its", "hooks"]


def test_only_the_branch_that_a_built_in_rule_took_is_shown():
    x = variable(3.0)
    square, cube = str(ag.explain(x**2)), str(ag.explain(x**3))
    assert "1 * (2 * 3) = 6" in square
    assert "1 * (3 * 3 ** 2) = 27" in cube
    assert "isinstance" not in square + cube


def test_lambdas_that_share_a_line_are_told_apart():
    op = ag.primitive(lambda a, b: 2 * a + 5 * b, lambda g, out, a, b: g * 2, lambda g, out, a, b: 5 * g)
    text = str(ag.explain(op(variable(1.0, "p"), variable(1.0, "q"))))
    assert "p receives g * 2 =" in text and "q receives 5 * g =" in text


def test_a_lambda_made_by_a_lambda():
    rule = (lambda k: lambda g, out, x: g * k)(4)
    assert "x receives g * k =" in str(ag.explain(ag.primitive(lambda x: 4 * x, rule)(variable(1.0, "x"))))


def test_a_users_rule_is_shown_whole_and_runs_once():
    calls = []

    def logged(rule):
        return functools.wraps(rule)(lambda *args: rule(*args))

    @logged
    def rule(g, out, x):
        """Not shown."""
        if calls.append(1) is None:
            return g * 2
        return g * 3

    text = str(ag.explain(ag.primitive(lambda x: 2 * x, rule)(variable(1.0))))
    assert "return g * 2" in text and "return g * 3" in text and "Not shown" not in text
    assert calls == [1]


def test_a_partial_rule():
    rule = functools.partial(lambda k, g, out, x: k * g, 2)
    assert "k * g = 2 * 1 = 2" in str(ag.explain(ag.primitive(lambda x: 2 * x, rule)(variable(1.0))))


def test_a_rule_without_source():
    rule = eval("lambda g, out, x: 2 * g")
    text = str(ag.explain(ag.primitive(lambda x: 2 * x, rule)(variable(1.0, "x"))))
    assert "x receives 2" in text and "source not available" in text


def test_names_stay_text_and_on_one_line():
    text = str(ag.explain(awkwardly_named()))
    for name in AWKWARD_NAMES:
        assert f"{name} receives" in text
    assert "a\\nb\\x1b\\t receives" in str(ag.explain(variable(1.0, "a\nb\x1b\t") * 2))
    assert max(map(len, str(ag.explain(variable(1.0, "long" * 10_000) * 2)).splitlines())) < 250


def test_korean_names_keep_the_columns_straight():
    lines = str(ag.explain(variable(1.0, "가중치") * variable(1.0, "weight"))).splitlines()
    assert lines[2].replace("가중치", "weight") == lines[3]


def test_long_lists_lose_their_middle_unless_asked_for(tmp_path):
    explanation = ag.explain(chain(100))
    assert "... 60 more ..." in str(explanation) and "\n  50. " not in str(explanation)
    explanation.save(tmp_path / "all.txt")
    assert (tmp_path / "all.txt").read_text().count("gradient in") == 100
    wide = str(ag.explain(np.stack([variable(1.0) for _ in range(1000)]).sum()))
    assert len(wide) < 10_000


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.float32(0.1), "0.1"),
        (-0.0, "0"),
        (12345.678, "12346"),
        (1.5e-9, "1.5e-09"),
        (np.array([[1, 2], [3, 4]]), "[[1, 2], [3, 4]]"),
        (np.zeros((0, 3)), "[]"),
        (np.full(9, 0.25), "all 0.25"),
        (np.arange(9).reshape(3, 3), "[[0, 1, 2], [3, 4, 5], [6, 7, 8]]"),
        (np.arange(90) < 2, "2 of 90 True"),
        (np.array([*range(60), np.nan, np.nan, -np.inf]), "0 to 59, 1 is -inf, 2 are nan"),
        ((slice(1, None), ..., None, 2), "(1:, ..., None, 2)"),
    ],
)
def test_values_in_brief(value, text):
    assert brief(value) == text
