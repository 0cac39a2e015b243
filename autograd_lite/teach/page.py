"""An explanation as a page to step through. Every frame is written here; page.js only shows them."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np

from ..engine import Array
from ..engine.forgetting import is_stand_in
from .picture import Picture, arrow_id, box_id, check_size
from .rules import Rules, Working
from .story import Contribution, Story, Value
from .text import beginning, broadcast_note, how_it_added_up, term
from .words import brief, compact, few, is_numeric, is_small, number, summary

LONGEST_SIDE = 4  # of a matrix that is shown whole
LONGEST_BESIDE = 26  # a longer rule gets a line to itself
MOST_CARDS = 4
MOST_TABLE_ROWS = 30


@dataclass
class Frame:
    phase: str  # "forward" or "backward"
    title: str
    panel: str  # HTML
    current: str | None = None  # the box that is lit
    others: list[str] = field(default_factory=list)  # boxes that take part
    arrows: list[str] = field(default_factory=list)
    grads: dict[str, tuple[str, bool]] = field(default_factory=dict)  # new texts, and whether each is final


def as_page(story: Story) -> str:
    check_size(story)
    frames = [*forward_frames(story), *backward_frames(story)]
    texts = {box_id(box): [compact(box.grad)] for box in story.values}
    for frame in frames:
        for name, (text, _) in frame.grads.items():
            texts[name].append(text)
    svg = Picture(story, {box: max(texts[box_id(box)], key=len) for box in story.values}).draw("svg").decode()
    assets = files(__package__)
    parts = {
        "title": escape(story.result.name),
        "svg": svg[svg.index("<svg") :],
        "frames": json.dumps([asdict(frame) for frame in frames]).replace("<", "\\u003c"),
        "style": (assets / "page.css").read_text("utf-8"),
        "script": (assets / "page.js").read_text("utf-8"),
    }
    # One sweep, so that a name which looks like a slot is never filled in.
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], (assets / "page.html").read_text("utf-8"))


def forward_frames(story: Story) -> Iterator[Frame]:
    given = [box for box in story.values if box.op is None and not box.literal]
    made = [box for box in story.values if box.op is not None]
    rows = table([[name(box), box.kind, shown(box.value)] for box in given])
    intro = "<p>The forward pass computes each value from those before it, and records how.</p>"
    yield Frame("forward", "The starting values", intro + rows)
    for count, box in enumerate(made, 1):
        used = {position: part for position, part in enumerate(box.operands) if part.value is not None}
        operands = [part for part in dict.fromkeys(used.values()) if not part.literal]
        cards = few(operands, lambda part: card(name(part), part.value), MOST_CARDS, "<p>and {} more</p>")
        panel = f'{heading(box)}<div class="cards">{"".join(cards)}</div>{card(name(box), box.value, "made")}'
        others, arrows = list(map(box_id, used.values())), [arrow_id(box, position) for position in used]
        yield Frame("forward", f"Forward, op {count} of {len(made)}", panel, box_id(box), others, arrows)


def backward_frames(story: Story) -> Iterator[Frame]:
    result = story.result
    panel = f"<p>{escape(beginning(story))}</p>{card(derivative(result, result), story.seed, 'gradient')}"
    panel += "<p>Each op then takes its turn, newest first, and passes its gradient to its operands.</p>"
    start = {box_id(result): (compact(result.grad), True)}
    yield Frame("backward", "The backward pass begins", panel, box_id(result), grads=start)

    totals: dict[Value, Array] = {}
    for count, step in enumerate(story.steps, 1):
        rules = Rules(step)
        for turn, sent in enumerate(step._sent, 1):
            source, target, before = sent.source, sent.target, totals.pop(sent.target, None)
            with np.errstate(all="ignore"):
                total = sent.amount if before is None else before + sent.amount
            if not sent.is_last:
                totals[target] = total
            title = f"Backward, step {count} of {len(story.steps)}"
            title += f", operand {turn} of {len(step._sent)}" if len(step._sent) > 1 else ""
            panel = heading(source) + chain_rule(result, sent, rules.working(sent.position))
            panel += adding_up(result, sent, before, total)
            grads = {box_id(target): (compact(target.grad if sent.is_last else total), sent.is_last)}
            arrows = [arrow_id(source, sent.position)]
            yield Frame("backward", title, panel, box_id(source), [box_id(target)], arrows, grads)

    rows = [[derivative(result, box), shown(box.grad), escape(how_it_added_up(box))] for box in story.leaves]
    panel = "<p>This is what <code>backward()</code> adds to each <code>.grad</code>.</p>"
    yield Frame("backward", "The gradients", panel + table(rows, "list gradients"))


def chain_rule(result: Value, sent: Contribution, working: Working) -> str:
    source, target = sent.source, sent.target
    rule, variables, numbers = working
    incoming, inline = derivative(result, source), not sent.returned.shape
    sign = "+=" if len(target.received) > 1 else "="
    cells = f"<div>{derivative(result, target)}</div><div>{sign}</div>"
    cells += f"<div>{incoming} · {derivative(source, target)}</div>"
    for code in [rule] if numbers is None or numbers == brief(sent.returned) else [rule, numbers]:
        if len(code) > LONGEST_BESIDE:
            cells += f'<div class="wide">= <code>{escape(code)}</code></div>'
        else:
            cells += f"<div></div><div>=</div><div><code>{escape(code)}</code></div>"
    if inline:
        cells += f'<div></div><div>=</div><div><b class="gradient">{brief(sent.returned)}</b></div>'

    cards = []
    for variable in variables[:MOST_CARDS]:
        label = f"<code>{escape(variable.name)}</code>"
        if variable.is_gradient:
            label += f" = {incoming}"
        elif variable.stands_for:
            label += f" = <var>{escape(variable.stands_for)}</var>"
        cards.append(card(label, variable.value))
    panel = f'<div class="chain">{cells}</div><div class="cards">{"".join(cards)}</div>'
    if not inline:
        panel += card("the rule gives", sent.returned, "gradient", sign="")
    if sent.returned.shape != target.shape:
        panel += f'<p class="note">{escape(broadcast_note(sent))}.</p>'
        panel += card("the sum is", sent.amount, "gradient", sign="")
    return panel


def adding_up(result: Value, sent: Contribution, before: Array, total: Array) -> str:
    target, panel = sent.target, ""
    if len(target.received) > 1:
        panel = (
            f'<p class="note">{name(target)} was used {len(target.received)} times, so its contributions '
            f"add up. This is number {sent.turn + 1}.</p>"
        )
    if before is not None:
        label = derivative(result, target) + ("" if sent.is_last else " so far")
        if is_small(total):
            label += f" = {brief(before)} + {term(sent)}"
        panel += card(label, total, "gradient")
    if target.hooked and sent.is_last:
        panel += card("after its hooks, the gradient is", target.grad, "gradient", sign="")
    return panel


def name(box: Value) -> str:
    return f"<var>{escape(box.name)}</var>"


def heading(box: Value) -> str:
    return f"<h2><code>{escape(box.name)} = {escape(box.origin)}</code></h2>"


def derivative(of: Value, by: Value) -> str:
    return f'<span class="fraction"><span>∂{name(of)}</span><span>∂{name(by)}</span></span>'


def shown(value: Any) -> str:
    """For a row of a table."""
    shape = f" <small>shape {value.shape}</small>" if np.ndim(value) else ""
    return f'<span class="number">{compact(value)}</span>{shape}'


def card(label: str, value: Any, style: str = "", sign: str = "=") -> str:
    """A labelled value: a number, a small matrix, or the corner, shape and range of a large array."""
    if not (is_numeric(value) and np.ndim(value) and np.size(value)) or is_stand_in(value):
        body = f'<span class="number">{escape(brief(value))}</span>'
    elif value.ndim <= 2 and (is_small(value) or max(value.shape) <= LONGEST_SIDE):
        body = grid(np.atleast_2d(value))
    else:
        first = (0,) * (value.ndim - 2)
        notes = [f"shape {value.shape}", summary(value), *([f"slice {list(first)}"] if first else [])]
        body = f"{grid(np.atleast_2d(value[first]))}<small>{'<br>'.join(notes)}</small>"
    return f'<div class="card {style}"><span>{label} {sign}</span><span class="amount">{body}</span></div>'


def grid(matrix: Array) -> str:
    height, width = (n if n <= LONGEST_SIDE or is_small(matrix) else 2 for n in matrix.shape)
    more = ["⋯"] if width < matrix.shape[1] else []
    rows = [[*map(number, row[:width]), *more] for row in matrix[:height]]
    if height < len(matrix):
        rows.append(["⋮"] * width + ["⋱"] * len(more))
    return table(rows, "matrix")


def table(rows: list[list[str]], style: str = "list") -> str:
    def line(cells: list[str]) -> str:
        return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"

    lines = few(rows, line, MOST_TABLE_ROWS, '<tr><td colspan="3">and {} more</td></tr>')
    return f'<table class="{style}">{"".join(lines)}</table>'
