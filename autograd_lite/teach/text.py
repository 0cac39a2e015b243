"""An explanation as plain text: the forward table, the backward steps, then the leaves' gradients."""

import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from .rules import Rules
from .story import Contribution, Story, Value
from .words import block, brief, few, is_short, shape_note, with_shape

WIDEST_SENTENCE = 90
GAP = "... {:,} more ..."
WIDEST_COLUMN = 48  # a longer name or call wraps, rather than push the numbers out of sight


def as_text(story: Story, rows: int) -> str:
    def forward_row(box: Value) -> list[str]:
        return [wrapped(box.name), wrapped(box.origin), str(box.shape), shown(box.value)]

    def gradient_row(box: Value) -> list[str]:
        return [wrapped(box.name), str(box.shape), shown(box.grad), how_it_added_up(box)]

    named = [box for box in story.values if not box.literal]
    steps = few(range(len(story.steps)), lambda i: step_text(story, i, rows), rows, GAP)
    sections = {
        "Forward": table(["name", "from", "shape", "value"], named, forward_row, rows),
        "Backward": "\n".join([beginning(story), *steps]),
        "Gradients": table(["name", "shape", "gradient", ""], story.leaves, gradient_row, rows),
    }
    if anomaly := story.anomaly:
        turn = next(i for i, step in enumerate(story.steps) if step._result is anomaly.box)
        sections[anomaly.title] = (
            f"{textwrap.fill(anomaly.sentence, WIDEST_SENTENCE)}\n{step_text(story, turn, rows)}"
        )
    return "\n\n".join(f"{title}\n{textwrap.indent(body, '  ')}" for title, body in sections.items())


def beginning(story: Story) -> str:
    name = story.result.name
    if not story.result.shape or (story.seed != 1).any():
        return f"The pass starts at {name}, with the gradient {with_shape(story.seed)}."
    return f"The pass starts at {name}, with a gradient of ones: it differentiates the sum of the entries."


def step_text(story: Story, turn: int, rows: int) -> str:
    step = story.steps[turn]
    result, rules = step._result, Rules(story, step)
    added = how_it_added_up(result)
    lines = [beside(f"gradient in: {story.g} = ", result.grad) + (f"  ({added})" if added else "")]
    lines += few(step._sent, lambda sent: contribution_text(sent, rules), max(rows // 5, 4), GAP)
    mark = (
        f"  <-- {story.anomaly.origin.what} arose here"
        if story.anomaly and story.anomaly.box is result
        else ""
    )
    return f"\n{turn + 1}. {result.name} = {result.origin}{mark}\n" + textwrap.indent(
        "\n".join(lines), "     "
    )


def contribution_text(sent: Contribution, rules: Rules) -> str:
    working, target, returned = rules.working(sent.position), sent.target, sent.returned
    notes = []
    if is_short(local := rules.local(sent)):
        notes.append(f"(local derivative {brief(local)})")
    if len(target.received) > 1:
        notes.append(f"[{sent.turn + 1} of {len(target.received)} for {target.name}]")
    if working.with_numbers and is_short(returned):
        chain = " = ".join(dict.fromkeys([working.rule, working.with_numbers, brief(returned)]))
        lines = ["  ".join([f"{target.name} receives {chain}", *notes])]
    else:
        rule = working.rule
        if working.in_words:
            rule = textwrap.fill(rule.replace("`", ""), WIDEST_SENTENCE, break_long_words=False)
        lines = ["  ".join([beside(f"{target.name} receives ", returned), *notes])]
        lines.append("  rule: " + rule.replace("\n", "\n        "))
        for i, (name, value) in enumerate(working.variables.items()):
            lines.append(beside(f"  {'     ' if i else 'with:'} {name} = ", value))
    lines += [f"  {entry}" for entry in working.glossary]
    if returned.shape != target.shape:
        lines.append(beside(f"  {broadcast_note(sent)}: ", sent.amount))
    if keeps_real_part(sent):
        lines.append(beside(f"  {target.name} is real, so it keeps the real part: ", sent.amount))
    return "\n".join(lines)


def keeps_real_part(sent: Contribution) -> bool:
    return np.iscomplexobj(sent.returned) and not np.iscomplexobj(sent.target.value)


def broadcast_note(sent: Contribution) -> str:
    target = sent.target
    return (
        f"{target.name} was broadcast, so this is summed from shape {sent.returned.shape} to {target.shape}"
    )


def how_it_added_up(box: Value) -> str:
    notes = []
    if len(box.received) > 1:
        notes.append(f"{len(box.received):,} contributions add up")
        if is_short(box.grad):
            notes[0] += ": " + " + ".join(few(box.received, term, 4))
    if box.hooked:
        notes.append("after its hooks")
    return ", ".join(notes)


def term(sent: Contribution) -> str:
    text = brief(sent.amount)
    return f"({text})" if sent.turn and text.startswith("-") else text


def wrapped(text: str) -> str:
    return textwrap.fill(text, WIDEST_COLUMN, subsequent_indent="  ")


def shown(value: Any) -> str:
    return "\n".join(block(value, WIDEST_COLUMN))


def beside(start: str, value: Any) -> str:
    """`start`, then the value, with the rows of a matrix under one another."""
    return start + shown(value).replace("\n", "\n" + " " * width(start)) + shape_note(value)


def table(titles: list[str], boxes: Sequence[Value], cells: Callable[[Value], list[str]], rows: int) -> str:
    # Names are printable, so a tab can only be a separator.
    entries = [titles, *(row.split("\t") for row in few(boxes, lambda box: "\t".join(cells(box)), rows, GAP))]
    lines = [line for row in entries for line in zip_longest(*map(str.splitlines, row), fillvalue="")]
    columns = zip(*(map(width, line) for line in lines if len(line) > 1))
    widths = list(map(max, columns))
    return "\n".join(
        "  ".join(cell + " " * (room - width(cell)) for cell, room in zip(line, widths)).rstrip()
        for line in lines
    )


def width(text: str) -> int:
    """Columns in a terminal, where Korean takes two for each character."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
