"""Finding the part of a graph that a pass has to visit."""

from collections.abc import Sequence

from ..core import Node
from ..core.backward import Route, ancestors


def between(targets: Sequence[Node], root: Node) -> Route:
    """The nodes through which `root` depends on `targets`, each with only those of its parents."""
    route: Route = dict.fromkeys(targets, ())
    oldest = max([target.order for target in targets], default=0)
    for node in ancestors(root, lambda node: node.parents if node.order < oldest else ()):
        parents = node.parents
        if node.released and node.order < oldest:  # it may have led to a target
            route[node] = ()
        for parent in parents:
            if parent is not None and parent not in route:
                parents = [parent if parent in route else None for parent in parents]
                break
        if any(parents):
            route[node] = parents
    return route
