"""An explanation as plain text: the forward table, the backward steps, then the leaves' gradients."""

import textwrap
import unicodedata
from collections.abc import Callable, Sequence

from .rules import Rules
from .story import Contribution, Step, Story, Value
from .words import brief, few, is_small, with_shape

GAP = "... {:,} more ..."


def as_text(story: Story, rows: int) -> str:
    def forward_row(box: Value) -> list[str]:
        return [box.name, box.origin, str(box.shape), brief(box.value)]

    def gradient_row(box: Value) -> list[str]:
        return [box.name, str(box.shape), brief(box.grad), how_it_added_up(box)]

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
    lines = [f"gradient in: g = {with_shape(result.grad)}" + (f"  ({added})" if added else "")]
    rules = Rules(step)
    lines += few(step._sent, lambda sent: contribution_text(sent, rules), max(rows // 5, 4), GAP)
    return f"\n{count}. {result.name} = {result.origin}\n" + textwrap.indent("\n".join(lines), "     ")


def contribution_text(sent: Contribution, rules: Rules) -> str:
    rule, variables, numbers = rules.working(sent.position)
    returned, target = with_shape(sent.returned), sent.target
    if numbers is None:
        given = [
            " = ".join(filter(None, [name, meaning, with_shape(value)]))
            for name, value, meaning, is_gradient in variables
            if not is_gradient
        ]
        lines = [f"{target.name} receives {returned}", "  rule: " + rule.replace("\n", "\n        ")]
        lines += [f"  with: {'; '.join(given)}"] if given else []
    else:
        chain = " = ".join(dict.fromkeys([rule, numbers, returned]))
        renamed = [f"{name} is {meaning}" for name, _, meaning, _ in variables if meaning]
        lines = [f"{target.name} receives {chain}" + (f"  ({', '.join(renamed)})" if renamed else "")]
    if sent.returned.shape != target.shape:
        lines.append(f"  {broadcast_note(sent)}: {brief(sent.amount)}")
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
        if is_small(box.grad):
            notes[0] += ": " + " + ".join(few(box.received, term, 4))
    if box.hooked:
        notes.append("after its hooks")
    return ", ".join(notes)


def term(sent: Contribution) -> str:
    text = brief(sent.amount)
    return f"({text})" if sent.turn and text.startswith("-") else text


def table(titles: list[str], boxes: Sequence[Value], cells: Callable[[Value], list[str]], rows: int) -> str:
    # Names are printable, so a tab can only be a separator.
    lines = [titles] + [line.split("\t") for line in few(boxes, lambda box: "\t".join(cells(box)), rows, GAP)]
    widths = [max(map(width, column)) for column in zip(*(line for line in lines if len(line) > 1))]
    return "\n".join(
        "  ".join(cell + " " * (room - width(cell)) for cell, room in zip(line, widths)).rstrip()
        for line in lines
    )


def width(text: str) -> int:
    """Columns in a terminal, where Korean takes two for each character."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
