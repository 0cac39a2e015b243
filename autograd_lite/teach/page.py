"""An explanation as a page to step through. Every frame is written here; the scripts only show them."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np

from ..arrays import Array
from .cards import Cards, group
from .picture import Picture, arrow_id, box_id, check_size
from .rules import Rules
from .story import Contribution, Story, Value
from .text import beginning, broadcast_note, how_it_added_up, keeps_real_part, term
from .words import block, brief, is_short, printable

LONGEST_BESIDE = 26  # a longer rule gets a line to itself
MOST_CARDS = 4
MOST_LISTED = 30


@dataclass
class Frame:
    phase: str  # "forward" or "backward"
    title: str
    panel: str  # HTML
    sight: list[str]  # the boxes to keep in sight, the most important first
    current: str | None = None  # the box that is lit
    others: list[str] = field(default_factory=list)  # boxes that take part
    arrows: list[str] = field(default_factory=list)
    grads: dict[str, dict[str, Any]] = field(default_factory=dict)  # those that change, by box
    alarm: bool = False  # a NaN or an infinity arose here


def as_page(story: Story) -> str:
    check_size(story)
    script = Script(story)
    frames = [*script.forward(), *script.backward()]
    data = {
        "frames": [asdict(frame) for frame in frames],
        "boxes": {box_id(box): script.contents(box) for box in story.values},
        "jump": story.anomaly
        and {"label": story.anomaly.title, "frame": next(i for i, frame in enumerate(frames) if frame.alarm)},
        "arrays": script.cards.arrays(),
    }
    svg = Picture(story, script.room).draw("svg").decode()
    parts = {
        "title": escape(story.result.name),
        "svg": svg[svg.index("<svg") :],
        "data": json.dumps(data).replace("<", "\\u003c"),
        "style": asset("page.css"),
        "library": asset("d3-zoom.min.js"),
        "script": "\n".join(map(asset, ["camera.js", "arrays.js", "page.js"])),
    }
    # One sweep, so that a name which looks like a slot is never filled in.
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], asset("page.html"))


def asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text("utf-8")


class Script:
    """The frames of one story."""

    def __init__(self, story: Story) -> None:
        self.story, self.cards = story, Cards()
        self.room: dict[Value, list[str]] = {}  # lines that take as much room as any gradient a box shows

    def contents(self, box: Value) -> dict[str, Any]:
        """What a click on a box opens."""
        subject = f"{box.name}: {box.kind}" if box.op is None else f"{box.name} = {box.origin}"
        return {"subject": subject, "value": self.cards.keep(box.value), "grad": self.cards.keep(box.grad)}

    def value(self, box: Value, style: str = "", note: str = "") -> str:
        return self.cards.card(f"{name(box)} =", box.name, box.value, style, note)

    def gradient(self, box: Value, value: Array, after: str = "=", note: str = "") -> str:
        label = f"{derivative(self.story.result, box)} {after}"
        return self.cards.card(label, f"The gradient of {box.name}", value, "gradient", note)

    def holds(self, box: Value, grad: Array, final: bool) -> dict[str, dict[str, Any]]:
        """The change to the picture when the gradient of `box` becomes `grad`."""
        lines, room = block(grad), self.room.get(box, [])
        self.room[box] = [max(lines + room, key=len)] * max(len(lines), len(room))
        return {box_id(box): {"lines": lines, "final": final, "array": self.cards.keep(grad)}}

    def alarm(self, box: Value, position: int | None = None) -> str:
        """A warning if the trouble began at this op: going forward, or in its rule for this operand."""
        anomaly = self.story.anomaly
        if anomaly is None or anomaly.box is not box:
            return ""
        here = position == (anomaly.origin.position if anomaly.origin.how == "backward" else None)
        return f'<p class="alarm">{escape(anomaly.sentence)}</p>' if here else ""

    def forward(self) -> Iterator[Frame]:
        given = [box for box in self.story.values if box.op is None and not box.literal]
        made = [box for box in self.story.values if box.op is not None]
        panel = "<p>The forward pass computes each value from those before it, and records how.</p>"
        panel += group([self.value(box, note=box.kind) for box in given], MOST_LISTED, "list")
        yield Frame("forward", "The starting values", panel, list(map(box_id, given)))
        for count, box in enumerate(made, 1):
            used = {position: part for position, part in enumerate(box.operands) if part.value is not None}
            cards = [self.value(part) for part in dict.fromkeys(used.values()) if not part.literal]
            alarm = self.alarm(box)
            panel = heading(box) + alarm + group(cards, MOST_CARDS) + self.value(box, "made")
            others, arrows = list(map(box_id, used.values())), [arrow_id(box, position) for position in used]
            title = f"Forward, op {count} of {len(made)}"
            lit = box_id(box)
            yield Frame("forward", title, panel, [lit, *others], lit, others, arrows, alarm=bool(alarm))

    def backward(self) -> Iterator[Frame]:
        story, result = self.story, self.story.result
        panel = f"<p>{escape(beginning(story))}</p>{self.gradient(result, story.seed)}"
        panel += "<p>Each op then takes its turn, newest first, and passes its gradient to its operands.</p>"
        start, lit = self.holds(result, result.grad, True), box_id(result)
        yield Frame("backward", "The backward pass begins", panel, [lit], lit, grads=start)

        totals: dict[Value, Array] = {}
        for count, step in enumerate(story.steps, 1):
            rules = Rules(story, step)
            for turn, sent in enumerate(step._sent, 1):
                source, target, before = sent.source, sent.target, totals.pop(sent.target, None)
                with np.errstate(all="ignore"):
                    total = sent.amount if before is None else before + sent.amount
                if not sent.is_last:
                    totals[target] = total
                title = f"Backward, step {count} of {len(story.steps)}"
                title += f", operand {turn} of {len(step._sent)}" if len(step._sent) > 1 else ""
                alarm = self.alarm(source, sent.position)
                panel = heading(source) + alarm + self.chain_rule(sent, rules)
                panel += self.adding_up(sent, before, total)
                grads = self.holds(target, target.grad if sent.is_last else total, sent.is_last)
                sender, receiver, arrows = box_id(source), box_id(target), [arrow_id(source, sent.position)]
                sight = [receiver, sender]
                yield Frame("backward", title, panel, sight, sender, [receiver], arrows, grads, bool(alarm))

        cards = [self.gradient(box, box.grad, note=how_it_added_up(box)) for box in story.leaves]
        panel = "<p>This is what <code>backward()</code> adds to each <code>.grad</code>.</p>"
        panel += group(cards, MOST_LISTED, "list")
        yield Frame("backward", "The gradients", panel, list(map(box_id, story.leaves)) or [lit])

    def chain_rule(self, sent: Contribution, rules: Rules) -> str:
        result, source, target, g = self.story.result, sent.source, sent.target, self.story.g
        working, local = rules.working(sent.position), rules.local(sent)
        inline = not sent.returned.shape
        # The op's own name tells its derivative from the total, which for the last op has the same letters.
        own = fraction(escape(printable(rules.op.name)), name(target))
        cells = f"<div>{captioned(derivative(result, target), 'total')}</div>"
        cells += f"<div>{'+=' if len(target.received) > 1 else '='}</div>"
        incoming = captioned(derivative(result, source), f"gradient in, {g}")
        cells += f"<div>{incoming} · {captioned(own, 'local')}</div>"
        if working.in_words:
            words = re.sub("`(.*?)`", r"<code>\1</code>", escape(working.rule))
            cells += f'<div class="wide words">= <span>{words}</span></div>'
        else:
            steps = dict.fromkeys([working.rule, working.with_numbers or working.rule])
            for code in [code for code in steps if code != brief(sent.returned)]:
                if len(code) > LONGEST_BESIDE:
                    cells += f'<div class="wide">= <code>{escape(code)}</code></div>'
                else:
                    cells += f"<div></div><div>=</div><div><code>{escape(code)}</code></div>"
        if inline:
            cells += f'<div></div><div>=</div><div><b class="gradient">{brief(sent.returned)}</b></div>'

        card = self.cards.card
        cards = [card(f"<var>{g}</var> =", f"The gradient of {source.name}", source.grad)]
        cards += [card(f"<var>{escape(key)}</var> =", key, value) for key, value in working.variables.items()]
        if local is not None:
            cards.append(card(f"{own} =", f"The local derivative for {target.name}", local, "local"))
        panel = f'<div class="chain">{cells}</div>{group(cards, MOST_CARDS)}'
        panel += "".join(f"<p><small>{escape(entry)}</small></p>" for entry in working.glossary)
        subject = f"From {source.name} to {target.name}"
        if not inline:
            panel += card("the rule gives", subject, sent.returned, "gradient")
        if sent.returned.shape != target.shape:
            panel += f'<p class="note">{escape(broadcast_note(sent))}.</p>'
            panel += card("the sum is", subject, sent.amount, "gradient")
        if keeps_real_part(sent):
            panel += card(f"{name(target)} is real, so it keeps", subject, sent.amount, "gradient")
        return panel

    def adding_up(self, sent: Contribution, before: Array | None, total: Array) -> str:
        target, panel = sent.target, ""
        if len(target.received) > 1:
            panel = (
                f'<p class="note">{name(target)} was used {len(target.received)} times, so its contributions '
                f"add up. This is number {sent.turn + 1}.</p>"
            )
        if before is not None:
            after = "=" if sent.is_last else "so far ="
            after += f" {brief(before)} + {term(sent)} =" if is_short(total) else ""
            panel += self.gradient(target, total, after)
        if target.hooked and sent.is_last:
            panel += self.gradient(target, target.grad, "after its hooks =")
        return panel


def name(box: Value) -> str:
    return f"<var>{escape(box.name)}</var>"


def heading(box: Value) -> str:
    return f"<h2><code>{escape(box.name)} = {escape(box.origin)}</code></h2>"


def derivative(of: Value, by: Value) -> str:
    return fraction(name(of), name(by))


def fraction(top: str, bottom: str) -> str:
    return f'<span class="fraction"><span>∂{top}</span><span>∂{bottom}</span></span>'


def captioned(term: str, caption: str) -> str:
    return f'<span class="captioned">{term}<small>{caption}</small></span>'
