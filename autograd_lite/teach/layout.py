"""Folding a graph that Graphviz has laid out as a long, thin strip."""

import math
import re
from typing import Any

SLENDEREST = 5  # height over width
SHORTEST = 3000  # points
GUTTER = 50


def fold(graph: Any) -> None:
    """Cut the strip into columns that run down and up in turn. Arrows between columns lose their routes."""
    width, height = map(float, graph.graph_attr["bb"].split(",")[2:])
    if height < max(SHORTEST, SLENDEREST * width):
        return
    columns = round(math.sqrt(height / width))
    length = height / columns
    margin = max(float(node.attr["height"]) for node in graph) * 72 / 2  # for a box that lies on a cut

    def moved(points: str, column: int) -> str:
        def move(point: re.Match[str]) -> str:
            down = height - float(point[2]) - column * length
            x, y = float(point[1]) + column * (width + GUTTER), down if column % 2 else length - down
            return f"{x:.2f},{y + margin:.2f}"

        return re.sub(r"(-?\d[\d.e+-]*),(-?\d[\d.e+-]*)", move, points)

    column_of = {node: int((height - float(node.attr["pos"].split(",")[1])) / length) for node in graph}
    for node, column in column_of.items():
        node.attr["pos"] = moved(node.attr["pos"], column)
    for edge in graph.edges():
        tail, head = (column_of[node] for node in edge)
        for place in ("pos", "lp"):  # of the arrow, and of its label
            edge.attr[place] = moved(edge.attr[place] or "", tail) if tail == head else ""
    width, height = columns * (width + GUTTER) - GUTTER, length + 2 * margin
    if graph.graph_attr.get("lp"):  # the caption
        caption = float(graph.graph_attr["lheight"]) * 72
        graph.graph_attr["lp"], height = f"{width / 2},{height + caption / 2}", height + caption
    graph.graph_attr["bb"] = f"0,0,{width},{height}"
