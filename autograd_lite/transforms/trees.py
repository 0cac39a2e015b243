"""Nested lists, tuples and dicts, treated as a flat list of their leaves."""

from collections.abc import Callable, Iterable
from typing import Any


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `function` applied to each leaf. None is an empty tree."""
    if isinstance(tree, dict):
        return {key: tree_map(function, item) for key, item in tree.items()}
    if isinstance(tree, (list, tuple)):
        items = [tree_map(function, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return None if tree is None else function(tree)


def leaves(tree: Any) -> list[Any]:
    if not isinstance(tree, (dict, list, tuple)):
        return [] if tree is None else [tree]
    found: list[Any] = []
    for item in tree.values() if isinstance(tree, dict) else tree:
        found += leaves(item)
    return found


def rebuild(tree: Any, items: Iterable[Any]) -> Any:
    """The nesting of `tree`, with `items` as its leaves."""
    remaining = iter(items)
    return tree_map(lambda _: next(remaining), tree)


def leaves_along(tree: Any, other: Any, what: str) -> list[Any]:
    """What `other` holds at each leaf of `tree`. Dicts are matched by key, not by order."""
    if isinstance(tree, dict):
        if not isinstance(other, dict) or other.keys() != tree.keys():
            raise ValueError(f"{what} must be a dict with the keys {list(tree)}")
        pairs = [(item, other[key]) for key, item in tree.items()]
    elif isinstance(tree, (list, tuple)):
        if isinstance(other, dict) or not hasattr(other, "__len__") or len(other) != len(tree):
            raise ValueError(f"{what} must be a list or tuple of length {len(tree)}")
        pairs = list(zip(tree, other))
    else:
        return [] if tree is None else [other]
    return [leaf for item, counterpart in pairs for leaf in leaves_along(item, counterpart, what)]
