"""Saving memory: a node keeps a large value only if its rules read it, and otherwise a stand-in."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from .graph import Array, Node

LARGE = 1 << 13  # entries; below this, forgetting costs more than it saves
_NOTHING = np.zeros(2, np.longdouble)


def stand_in(array: Array) -> Array:
    """An array of the same shape and dtype, with no memory behind it."""
    return _hollow(array.shape, array.dtype)


@lru_cache(maxsize=1024)
def _hollow(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    return np.ndarray(shape, dtype, _NOTHING, strides=(0,) * len(shape))


def is_stand_in(array: Array) -> bool:
    return getattr(array, "base", None) is _NOTHING


def forget(node: Node, unread: str) -> None:
    """Constants and tapped values (leaves, and edited results) stay, so `remember` can compute the rest."""
    if "out" in unread:
        node.out = stand_in(node.out)
    if "args" in unread:
        node.args = [
            arg if parent is None or parent.tap is not None else stand_in(arg)
            for arg, parent in zip(node.args, node.parents)
        ]


def remember(nodes: Sequence[Node]) -> None:
    """Put back what these nodes forgot, given oldest first. Writes made in place stay forgotten."""
    for node in nodes:
        node.args = [
            parent.out if parent is not None and is_stand_in(arg) and parent.out is not None else arg
            for arg, parent in zip(node.args, node.parents)
        ]
        op = node.op
        if op and is_stand_in(node.out) and not op.consumes and not any(map(is_stand_in, node.args)):
            with np.errstate(all="ignore"):  # NumPy has already warned
                node.out = op.evaluate(node.args, node.settings)[0]
