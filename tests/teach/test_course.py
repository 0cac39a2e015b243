"""The course's marks pass its solutions, and fail unsolved exercises and the usual mistakes."""

import ast
import json
import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
CELLS = json.loads((DOCS / "course.ipynb").read_text("utf-8"))["cells"]
CODE = {cell["id"]: "".join(cell["source"]) for cell in CELLS if cell["cell_type"] == "code"}
ENGINE = (DOCS / "course_solutions.py").read_text("utf-8")
_, *SECTIONS = re.split(r"^# %% (\w+)\..*\n", ENGINE, flags=re.MULTILINE)
SOLUTIONS = dict(zip(SECTIONS[::2], SECTIONS[1::2]))


def run_until(last, answers):
    """Run the notebook with these answers, up to the cell `last`, and give the names that it made."""
    names = {}
    for cell, code in CODE.items():
        if cell == last:
            break
        exec(answers[cell.removeprefix("exercise-")] if cell.startswith("exercise-") else code, names)
    return names


def assert_marked_wrong(step, answer):
    names = run_until(f"mark-{step}", SOLUTIONS | {step: answer})
    with pytest.raises(AssertionError):
        exec(CODE[f"mark-{step}"], names)


def test_the_solutions_pass_every_mark(capsys):
    assert run_until(None, SOLUTIONS)["accuracy"] > 0.9
    printed = capsys.readouterr().out
    assert printed.count("gradients agree") == printed.count(" 0 skipped") == 21


@pytest.mark.parametrize("step", SOLUTIONS)
def test_an_unsolved_exercise_fails_its_mark(step):
    assert_marked_wrong(step, CODE[f"exercise-{step}"])


@pytest.mark.parametrize(
    ("step", "right", "wrong"),
    [
        ("1", "g * out)", "out)"),
        ("1", "1 - out**2", "1 - x.data**2"),
        ("2", "grads.get(operand, 0) + ", ""),
        ("2", "if value not in seen:", "if True:"),
        ("3", "g.sum(axis=tuple(axis", "g.mean(axis=tuple(axis"),
        ("4a", "10]]", "12]]"),
        ("4b", "b.data.T", "b.data"),
        ("5", " + self.data * other.tangent", ""),
        ("6", "- log(total(exp(scores), axis=1))", "- Value(log(total(exp(scores), axis=1)).data)"),
        ("6", "p.data - rate", "p.data + rate"),
    ],
)
def test_a_mistake_fails_its_mark(step, right, wrong):
    assert right in SOLUTIONS[step]
    assert_marked_wrong(step, SOLUTIONS[step].replace(right, wrong))


def test_the_engine_is_about_100_lines():
    assert 80 <= sum(map(bool, ast.unparse(ast.parse(ENGINE)).splitlines())) <= 110


def test_links_lead_to_files_that_define_what_they_name():
    text = "".join(line for cell in CELLS for line in cell["source"] if cell["cell_type"] == "markdown")
    links = re.findall(r"\[([^]]+)\]\(([\w./-]+)\)", text)
    assert links
    for label, target in links:
        source = (DOCS / target).read_text("utf-8")
        for name in re.findall(r"(\w+)`", label):
            assert re.search(rf"(def|class) {name}\b|^{name} = ", source, re.MULTILINE), label
