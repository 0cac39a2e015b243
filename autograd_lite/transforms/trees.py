"""Nested lists, tuples, dicts and dataclasses, treated as a flat list of their leaves."""

import copy
import dataclasses
from collections import UserDict, UserList, deque
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..core import Tensor

MAPPINGS, SEQUENCES = (dict, UserDict), (list, tuple, deque, UserList)
LEAVES = frozenset({Tensor, np.ndarray, np.float64, float, int, type(None)})  # the usual ones, known at once


def is_record(tree: Any) -> bool:
    """A dataclass that only holds values. One that can be called, such as a module, is a leaf."""
    return hasattr(type(tree), "__dataclass_fields__") and not callable(tree)


def branches(tree: Any) -> Iterable[tuple[Any, Any]] | None:
    """The key and item of each branch, or None for a leaf."""
    if type(tree) in LEAVES:
        return None
    if isinstance(tree, MAPPINGS):
        return tree.items()
    if isinstance(tree, SEQUENCES):
        return enumerate(tree)
    if isinstance(tree, SimpleNamespace):
        return vars(tree).items()
    if is_record(tree):
        return [(field.name, getattr(tree, field.name)) for field in dataclasses.fields(tree)]
    return None


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting and types, with `function` applied to each leaf. None is an empty tree."""
    if (parts := branches(tree)) is None:
        return None if tree is None else function(tree)
    return with_branches(tree, {key: tree_map(function, item) for key, item in parts})


def with_branches(tree: Any, items: dict[Any, Any]) -> Any:
    """A container like `tree`, with these items."""
    if isinstance(tree, tuple):
        return tuple.__new__(type(tree), items.values())  # a named tuple too, whatever its constructor takes
    mapped = copy.copy(tree)  # which keeps the likes of a defaultdict's factory
    for key, item in items.items():
        if isinstance(tree, (*MAPPINGS, *SEQUENCES)):
            mapped[key] = item
        else:
            object.__setattr__(mapped, key, item)  # it may be frozen
    return mapped


def leaves(tree: Any) -> list[Any]:
    if (parts := branches(tree)) is None:
        return [] if tree is None else [tree]
    found: list[Any] = []
    for _, item in parts:
        if type(item) in LEAVES and item is not None:
            found.append(item)
        else:
            found += leaves(item)
    return found


def rebuild(tree: Any, items: Iterable[Any]) -> Any:
    """The nesting of `tree`, with `items` as its leaves."""
    remaining = iter(items)
    if type(tree) is Tensor:
        return next(remaining)
    return tree_map(lambda _: next(remaining), tree)


def leaves_along(tree: Any, other: Any, what: str) -> list[Any]:
    """What `other` holds at each leaf of `tree`. Dicts are matched by key, not by order."""
    if isinstance(tree, MAPPINGS):
        if not isinstance(other, MAPPINGS) or other.keys() != tree.keys():
            raise ValueError(f"{what} must be a dict with the keys {list(tree)}")
        pairs = [(item, other[key]) for key, item in tree.items()]
    elif isinstance(tree, SEQUENCES):
        if isinstance(other, MAPPINGS) or not hasattr(other, "__len__") or len(other) != len(tree):
            raise ValueError(f"{what} must be a list or tuple of length {len(tree)}")
        pairs = list(zip(tree, other))
    elif is_record(tree) or isinstance(tree, SimpleNamespace):
        if type(other) is not type(tree):
            raise ValueError(f"{what} must be a {type(tree).__name__}")
        pairs = [(item, getattr(other, key)) for key, item in branches(tree) or ()]
    else:
        return [] if tree is None else [other]
    return [leaf for item, counterpart in pairs for leaf in leaves_along(item, counterpart, what)]
