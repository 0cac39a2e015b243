"""An explanation as a picture. The DOT text is written here, and Graphviz lays it out."""

import html
import math
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..extras import require
from .layout import fold
from .story import Contribution, Story, Value
from .words import block, brief, is_small, printable

MOST_BOXES = 2000
MOST_ARROWS = 4000
# Graphviz routes an arrow through every row it passes, at a cost far above linear. Beyond this many such
# crossings in all, the longest arrows are left out of the layout and then drawn straight.
MOST_CROSSINGS = 1500
MOST_LABELLED_BOXES = 40
MOST_COLUMNS = 5  # a deeper graph runs down the page
WIDEST_NAME = 40  # characters on a line

# Light and dark. The boxes also say their kind in words, so nothing depends on colour alone.
COLOURS = {
    "input": ("#dbeafe", "#1d4ed8"),
    "parameter": ("#dcfce7", "#15803d"),
    "constant": ("#f3f4f6", "#6b7280"),
    "op": ("#fef3c7", "#92400e"),
}
INK, FAINT, PALE, GRADIENT = "#111827", "#4b5563", "#d1d5db", "#be123c"
ALARM = "#7e22ce"


class TooLarge(ValueError):
    """A graph beyond the limits of layout."""


class Arrow(NamedTuple):
    tail: Value
    head: Value
    position: int

    @property
    def id(self) -> str:
        return arrow_id(self.head, self.position)


def box_id(box: Value) -> str:
    return f"n{box.index}"


def arrow_id(head: Value, position: int) -> str:
    return f"e{head.index}_{position}"


def arrows_of(story: Story) -> list[Arrow]:
    return [
        Arrow(operand, box, position)
        for box in story.values
        for position, operand in enumerate(box.operands)
        if operand.value is not None
    ]


def check_size(story: Story) -> None:
    boxes, arrows = len(story.values), len(arrows_of(story))
    if boxes > MOST_BOXES or arrows > MOST_ARROWS:
        raise TooLarge(
            f"this graph has {boxes:,} values and {arrows:,} arrows, and the limit for a picture is "
            f"{MOST_BOXES:,} values and {MOST_ARROWS:,} arrows: explain a smaller piece (detach() cuts off "
            "what came before), print the explanation, or save it as .dot"
        )


class Picture:
    """With `room`, a picture for the stepper: it has room for these gradients, and arrows both ways."""

    def __init__(self, story: Story, room: Mapping[Value, list[str]] | None = None) -> None:
        self.story, self.room = story, room
        self.arrows = arrows_of(story)
        self.depths = dict.fromkeys(story.values, 0)  # the longest way to the result
        for arrow in reversed(self.arrows):
            self.depths[arrow.tail] = max(self.depths[arrow.tail], self.depths[arrow.head] + 1)
        self.shares = shares(story) if len(story.values) <= MOST_LABELLED_BOXES else {}

    def dot(self, arrows: list[Arrow] | None = None) -> str:
        across = self.room is None and max(self.depths.values()) < MOST_COLUMNS
        effort = ", nslimit=2, mclimit=0.2" if len(self.story.values) > 300 else ""
        lines = [
            f"graph [rankdir={'LR' if across else 'TB'}, ranksep={0.5 if across else 0.35}, nodesep=0.3, "
            f"pad=0.15, bgcolor=white, outputorder=edgesfirst{effort}]",
            f'node [shape=plain, fontname=Helvetica, fontsize=14, fontcolor="{INK}"]',
            f'edge [color="{FAINT}", penwidth=1.3, arrowsize=0.8, fontname="Helvetica-Bold", fontsize=14, '
            f'fontcolor="{GRADIENT}", dir={"forward" if self.room is None else "both"}]',
        ]
        if self.story.anomaly and self.room is None:
            caption = broken(textwrap.wrap(self.story.anomaly.sentence, 60))
            lines.append(f'graph [label=<{caption}>, labelloc=t, fontname=Helvetica, fontcolor="{ALARM}"]')
        lines += [f"{box_id(box)} [id={box_id(box)}, label=<{self.label(box)}>]" for box in self.story.values]
        spine = set(self.spine())
        for arrow in self.arrows if arrows is None else arrows:
            label = f', label=" {self.shares[arrow.id]} "' if arrow.id in self.shares else ""
            weight = ", weight=20" if arrow in spine else ""
            lines.append(f"{box_id(arrow.tail)} -> {box_id(arrow.head)} [id={arrow.id}{label}{weight}]")
        return "digraph explanation {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"

    def spine(self) -> Iterator[Arrow]:
        """The longest way back from the result. It runs straight, or else a loop would be a staircase."""
        heights: dict[Value, int] = {}
        highest: dict[Value, Arrow] = {}
        for arrow in self.arrows:
            if heights.get(arrow.tail, 0) >= heights.get(arrow.head, 0):
                heights[arrow.head], highest[arrow.head] = heights.get(arrow.tail, 0) + 1, arrow
        box = self.story.result
        while box in highest:
            yield highest[box]
            box = highest[box].tail

    def label(self, box: Value) -> str:
        light, dark = COLOURS[box.kind]
        frame = f'<table border="1" cellborder="0" cellspacing="0" cellpadding="3" color="{dark}"'
        if box.literal:
            return f'{frame} bgcolor="{light}"><tr><td> {escaped(box.name)} </td></tr></table>'
        what = box.kind if box.op is None else printable(box.op.name)
        name = broken(textwrap.wrap(box.name, WIDEST_NAME, drop_whitespace=False))
        heading = f'<font point-size="16"><b>{name}</b>  <font color="{dark}">{escaped(what)}</font></font>'
        rows = [f'<tr><td colspan="2" align="left" balign="left" bgcolor="{light}">{heading}</td></tr>']
        if box.shape:
            rows.append(row(box, "shape", [str(box.shape)], INK))
        rows.append(row(box, "value", block(box.value), INK))
        if box.grad is not None:
            rows.append(row(box, "grad", block(box.grad) if self.room is None else self.room[box], GRADIENT))
        if self.story.anomaly and self.story.anomaly.box is box:
            origin = self.story.anomaly.origin
            words = [f"{origin.what} {'came in' if origin.how == 'given' else 'arose'} here"]
            words += ["in the backward pass"] * (origin.how == "backward") + [f"at {origin.entry}"] * bool(
                origin.where
            )
            mark = f'<font color="white"><b>{broken(words)}</b></font>'
            rows.append(
                f'<tr><td colspan="2" bgcolor="{ALARM}" id="anomaly" tooltip="anomaly">{mark}</td></tr>'
            )
        return f'{frame} bgcolor="white">{"".join(rows)}</table>'

    def draw(self, form: str) -> bytes:
        """The picture as "svg" or "png"."""
        check_size(self.story)
        straight, crossings = [], 0
        for arrow in sorted(self.arrows, key=self.rows_passed):
            crossings += self.rows_passed(arrow)
            if crossings > MOST_CROSSINGS:
                straight.append(arrow)
        left_out = set(straight)
        routed = [arrow for arrow in self.arrows if arrow not in left_out]
        graph = require("pygraphviz", "viz").AGraph(string=self.dot(routed))
        graph.layout("dot")
        fold(graph)
        for arrow in straight:
            graph.add_edge(box_id(arrow.tail), box_id(arrow.head), id=arrow.id, color=PALE)
        graph.graph_attr["splines"] = "line"  # of the arrows that have no route yet
        if form == "png":
            graph.graph_attr["dpi"] = resolution(graph)
        picture: bytes = graph.draw(format=form)
        return picture

    def rows_passed(self, arrow: Arrow) -> int:
        return self.depths[arrow.tail] - self.depths[arrow.head] - 1


def shares(story: Story) -> dict[str, str]:
    """Where scalar contributions add up, the one that goes back along each arrow."""
    sent: list[Contribution] = [
        part for box in story.values if len(box.received) > 1 and not box.shape for part in box.received
    ]
    return {arrow_id(part.source, part.position): brief(part.amount) for part in sent}


def row(box: Value, title: str, lines: list[str], colour: str) -> str:
    columns = ' face="Courier" point-size="12.5"' if box.shape and is_small(box.value) else ""
    # Graphviz writes a cell's id only if the cell has a tooltip.
    return (
        f'<tr><td align="left" width="42"><font color="{FAINT}" point-size="12">{title}</font></td>'
        f'<td align="left" balign="left" id="{box_id(box)}_{title}" tooltip="{title}">'
        f'<font color="{colour}"{columns}>{broken(lines)}</font></td></tr>'
    )


def broken(lines: list[str]) -> str:
    return "<br/>".join(map(escaped, lines))


def escaped(text: str) -> str:
    return html.escape(text).replace("\\", "\\\\")  # Graphviz expands \N and its kind even in HTML labels


def resolution(graph: Any) -> float:
    """Sharp for a small picture, and for a large one what fits a bitmap that viewers can open."""
    width, height = (float(points) / 72 + 1 for points in graph.graph_attr["bb"].split(",")[2:])
    return min(144, 30_000 / max(width, height), math.sqrt(50e6 / (width * height)))
