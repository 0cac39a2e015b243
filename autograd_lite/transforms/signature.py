"""Taking arguments and results apart into their arrays and a description of all the rest."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from ..arrays import declare, declares, known, node_of
from ..arrays.buffers import Buffer
from ..core import Tensor
from .trees import branches, is_record, with_branches

ATOMS = frozenset({int, bool, str, bytes, complex, range, type(None), type(...)})


class Same:
    """An object that is known only by its identity."""

    __slots__ = ("item",)

    def __init__(self, item: object) -> None:
        self.item = item

    def __hash__(self) -> int:
        return id(self.item)

    def __eq__(self, other: object) -> bool:
        return type(other) is Same and other.item is self.item


def is_array(item: object) -> bool:
    return (
        type(item) in (np.ndarray, np.memmap, Buffer) or isinstance(item, np.generic)
    ) and item.dtype.kind in "biufc"  # type: ignore[attr-defined]


def flatten(tree: Any, arrays: list[Any], floats: bool = False) -> Hashable:
    """Add the tensors and arrays in `tree` to `arrays`, and describe it. With `floats`, those count too."""
    kind: Any = type(tree)
    if kind is np.ndarray and tree.dtype.kind in "biufc":
        arrays.append(tree)
        return tree.shape, tree.dtype
    if kind is tuple or kind is list:
        described: list[Hashable] = [kind]
        for item in tree:  # every call comes here, and a comprehension would cost a frame
            described.append(flatten(item, arrays, floats))
        return tuple(described)
    if kind is dict:
        return kind, *[(key, flatten(item, arrays, floats)) for key, item in tree.items()]
    if kind in ATOMS:
        return kind, tree
    if kind is float:
        return flatten(np.float64(tree), arrays) if floats else (kind, tree.hex())
    if isinstance(tree, Tensor):
        arrays.append(tree)
        logit = flatten(known(tree, "logit"), arrays) if declares(tree, "logit") else None
        return kind, tree.shape, tree.dtype, node_of(tree) is None, logit
    if kind is Buffer:
        return flatten(tree.array, arrays)
    if is_array(tree):
        arrays.append(tree)
        return kind, tree.shape, tree.dtype
    if (parts := branches(tree)) is not None:
        described = [(key, flatten(item, arrays, floats)) for key, item in parts]
        return kind, *described, *map(Same, extras(tree) if is_record(tree) else ())
    return Same(tree)


def extras(record: Any) -> list[Any]:
    """A dataclass's attributes that are no fields, such as those that `__post_init__` sets."""
    return [
        item
        for key, item in getattr(record, "__dict__", {}).items()
        if key not in record.__dataclass_fields__
    ]


def objects(tree: Any) -> Iterator[object]:
    """All in `tree` that its description does not settle: other objects, and the classes of containers."""
    if (parts := branches(tree)) is not None:
        yield from (type(tree), *(extras(tree) if is_record(tree) else ()))
        for _, item in parts:
            yield from objects(item)
    elif type(flatten(tree, [])) is Same:
        yield tree


def builder(tree: Any, floats: bool = False) -> Callable[[Iterator[Any]], Any]:
    """The inverse of `flatten`: a function that puts other arrays in the places of those of `tree`."""
    if isinstance(tree, Tensor) and declares(tree, "logit"):
        logit = builder(known(tree, "logit"))
        return lambda items: with_logit(next(items), logit(items))
    if isinstance(tree, Tensor) or is_array(tree) or (floats and type(tree) is float):
        return next
    if (found := branches(tree)) is None:
        return lambda items: tree
    parts, kind = {key: builder(item, floats) for key, item in found}, type(tree)
    if kind is tuple or kind is list:
        return lambda items: kind([part(items) for part in parts.values()])
    if kind is dict:
        return lambda items: {key: part(items) for key, part in parts.items()}
    empty = with_branches(tree, dict.fromkeys(parts))
    return lambda items: with_branches(empty, {key: part(items) for key, part in parts.items()})


def with_logit(t: Any, logit: Tensor) -> Any:
    return declare(t, logit=lambda: logit)
