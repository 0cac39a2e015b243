"""An explanation as a picture. The DOT text is written here, and Graphviz lays it out."""

import html
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..extras import require
from .story import Contribution, Story, Value
from .words import brief, compact, printable

MOST_BOXES = 2000
MOST_ARROWS = 4000
# Graphviz routes an arrow through every row it passes, at a cost far above linear. Beyond this many such
# crossings in all, the longest arrows are left out of the layout and then drawn straight.
MOST_CROSSINGS = 1500
MOST_LABELLED_BOXES = 40
MOST_COLUMNS = 5  # a deeper graph runs down the page

# Light and dark. The boxes also say their kind in words, so nothing depends on colour alone.
COLOURS = {
    "input": ("#dbeafe", "#1d4ed8"),
    "parameter": ("#dcfce7", "#15803d"),
    "constant": ("#f3f4f6", "#6b7280"),
    "op": ("#fef3c7", "#92400e"),
}
INK, FAINT, PALE, GRADIENT = "#111827", "#4b5563", "#d1d5db", "#be123c"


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
    """With `widest`, a picture for the stepper: it has room for these gradients, and arrows both ways."""

    def __init__(self, story: Story, widest: Mapping[Value, str] | None = None) -> None:
        self.story, self.widest = story, widest
        self.arrows = arrows_of(story)
        self.depths = dict.fromkeys(story.values, 0)  # the longest way to the result
        for arrow in reversed(self.arrows):
            self.depths[arrow.tail] = max(self.depths[arrow.tail], self.depths[arrow.head] + 1)
        self.shares = shares(story) if len(story.values) <= MOST_LABELLED_BOXES else {}

    def dot(self, arrows: list[Arrow] | None = None) -> str:
        across = self.widest is None and max(self.depths.values()) < MOST_COLUMNS
        effort = ", nslimit=2, mclimit=0.2" if len(self.story.values) > 300 else ""
        lines = [
            f"graph [rankdir={'LR' if across else 'TB'}, ranksep={0.5 if across else 0.35}, nodesep=0.3, "
            f"pad=0.15, bgcolor=white, outputorder=edgesfirst{effort}]",
            f'node [shape=plain, fontname=Helvetica, fontsize=14, fontcolor="{INK}"]',
            f'edge [color="{FAINT}", penwidth=1.3, arrowsize=0.8, fontname="Helvetica-Bold", fontsize=14, '
            f'fontcolor="{GRADIENT}", dir={"forward" if self.widest is None else "both"}]',
        ]
        lines += [f"{box_id(box)} [id={box_id(box)}, label=<{self.label(box)}>]" for box in self.story.values]
        layers = {arrow.head for arrow in self.arrows if arrow.tail.kind == "parameter"}
        for arrow in self.arrows if arrows is None else arrows:
            label = f', label=" {self.shares[arrow.id]} "' if arrow.id in self.shares else ""
            # A layer's data runs straight, with the parameters beside it. Otherwise a model is a staircase.
            weight = ", weight=10" if arrow.position == 0 and arrow.head in layers else ""
            lines.append(f"{box_id(arrow.tail)} -> {box_id(arrow.head)} [id={arrow.id}{label}{weight}]")
        return "digraph explanation {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"

    def label(self, box: Value) -> str:
        light, dark = COLOURS[box.kind]
        frame = f'<table border="1" cellborder="0" cellspacing="0" cellpadding="3" color="{dark}"'
        if box.literal:
            return f'{frame} bgcolor="{light}"><tr><td> {escaped(box.name)} </td></tr></table>'
        what = box.kind if box.op is None else printable(box.op.name)
        heading = f'<b>{escaped(box.name)}</b>  <font color="{dark}">{escaped(what)}</font>'
        heading = f'<font point-size="16">{heading}</font>'
        rows = [f'<tr><td colspan="2" align="left" bgcolor="{light}">{heading}</td></tr>']
        if box.shape:
            rows.append(row(box, "shape", str(box.shape), INK))
        rows.append(row(box, "value", compact(box.value), INK))
        if box.grad is not None:
            rows.append(
                row(box, "grad", compact(box.grad) if self.widest is None else self.widest[box], GRADIENT)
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


def row(box: Value, title: str, text: str, colour: str) -> str:
    # Graphviz writes a cell's id only if the cell has a tooltip.
    return (
        f'<tr><td align="left" width="42"><font color="{FAINT}" point-size="12">{title}</font></td>'
        f'<td align="left" id="{box_id(box)}_{title}" tooltip="{title}">'
        f'<font color="{colour}">{escaped(text)}</font></td></tr>'
    )


def escaped(text: str) -> str:
    return html.escape(text).replace("\\", "\\\\")  # Graphviz expands \N and its kind even in HTML labels


def resolution(graph: Any) -> float:
    """Sharp for a small picture, and for a large one what fits a bitmap that viewers can open."""
    width, height = (float(points) / 72 + 1 for points in graph.graph_attr["bb"].split(",")[2:])
    return min(144, 30_000 / max(width, height), math.sqrt(50e6 / (width * height)))
