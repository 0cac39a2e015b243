"""An explanation as plain text: the forward table, the backward steps, then the leaves' gradients."""

import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

from .rules import Rules
from .story import Contribution, Step, Story, Value
from .words import block, brief, few, is_short, shape_note, with_shape

GAP = "... {:,} more ..."
WIDEST_COLUMN = 48  # a wider cell runs over, rather than push every other row out


def as_text(story: Story, rows: int) -> str:
    def forward_row(box: Value) -> list[str]:
        return [box.name, box.origin, str(box.shape), shown(box.value)]

    def gradient_row(box: Value) -> list[str]:
        return [box.name, str(box.shape), shown(box.grad), how_it_added_up(box)]

    named = [box for box in story.values if not box.literal]
    steps = few(range(len(story.steps)), lambda i: step_text(i + 1, story.steps[i], rows), rows, GAP)
    sections = {
        "Forward": table(["name", "from", "shape", "value"], named, forward_row, rows),
        "Backward": "\n".join([beginning(story), *steps]),
        "Gradients": table(["name", "shape", "gradient", ""], story.leaves, gradient_row, rows),
    }
    return "\n\n".join(f"{title}\n{textwrap.indent(body, '  ')}" for title, body in sections.items())


def beginning(story: Story) -> str:
    name = story.result.name
    if not story.result.shape or (story.seed != 1).any():
        return f"The pass starts at {name}, with the gradient {with_shape(story.seed)}."
    return f"The pass starts at {name}, with a gradient of ones: it differentiates the sum of the entries."


def step_text(count: int, step: Step, rows: int) -> str:
    result = step._result
    added = how_it_added_up(result)
    lines = [beside("gradient in: g = ", result.grad) + (f"  ({added})" if added else "")]
    rules = Rules(step)
    lines += few(step._sent, lambda sent: contribution_text(sent, rules), max(rows // 5, 4), GAP)
    return f"\n{count}. {result.name} = {result.origin}\n" + textwrap.indent("\n".join(lines), "     ")


def contribution_text(sent: Contribution, rules: Rules) -> str:
    rule, variables, numbers = rules.working(sent.position)
    returned, target = with_shape(sent.returned), sent.target
    if numbers is None or not is_short(sent.returned):
        given = [
            " = ".join(filter(None, [name, meaning, with_shape(value)]))
            for name, value, meaning, is_gradient in variables
            if not is_gradient
        ]
        lines = [
            beside(f"{target.name} receives ", sent.returned),
            "  rule: " + rule.replace("\n", "\n        "),
        ]
        lines += [f"  with: {'; '.join(given)}"] if given else []
    else:
        chain = " = ".join(dict.fromkeys([rule, numbers, returned]))
        renamed = [f"{name} is {meaning}" for name, _, meaning, _ in variables if meaning]
        lines = [f"{target.name} receives {chain}" + (f"  ({', '.join(renamed)})" if renamed else "")]
    if sent.returned.shape != target.shape:
        lines.append(beside(f"  {broadcast_note(sent)}: ", sent.amount))
    if len(target.received) > 1:
        lines[0] += f"  [{sent.turn + 1} of {len(target.received)} for {target.name}]"
    return "\n".join(lines)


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
    widths = [max(room for room in column if room <= WIDEST_COLUMN) for column in columns]
    return "\n".join(
        "  ".join(cell + " " * (room - width(cell)) for cell, room in zip(line, widths)).rstrip()
        for line in lines
    )


def width(text: str) -> int:
    """Columns in a terminal, where Korean takes two for each character."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
