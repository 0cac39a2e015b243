"""Finding layers and parameters inside plain lists, tuples and dicts, without reading data each time."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

PLAIN = (list, tuple, dict)
SHORT = 32  # a container of up to this many entries is always read whole


class Search:
    """One module's search of its containers for items of some `kinds`.

    A long container in which `earlier` found none, such as a vocabulary or a history of losses, is read only
    at its end, where it grows. It is read whole again once `epoch` differs: a new layer may be anywhere.
    """

    def __init__(self, kinds: tuple[type, ...], epoch: object, earlier: "Search | None") -> None:
        self.kinds, self.epoch = kinds, epoch
        self.earlier = earlier.data if earlier is not None and earlier.epoch == epoch else {}
        self.data: dict[str, tuple[Any, int]] = {}  # name -> a container with no such item, and its length

    def items(self, name: str, container: Any, outer: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
        """Each item, under its dotted name."""
        if id(container) in outer or (len(container) > SHORT and self.is_data(name, container)):
            return
        for key, item in entries(container):
            if isinstance(item, PLAIN):
                yield from self.items(f"{name}.{key}", item, (*outer, id(container)))
            elif isinstance(inner := unwrapped(item, self.kinds), self.kinds):
                yield f"{name}.{key}", inner

    def is_data(self, name: str, container: Any) -> bool:
        known, length = self.earlier.pop(name, (None, 0))
        unread = values(container)
        if known is container:
            unread = list(islice(reversed(unread), max(len(container) - length, 0) + SHORT))
        if holds(unread, self.kinds):
            return False
        self.data[name] = (container, len(container))
        return True


def unwrapped(item: Any, kinds: tuple[type, ...]) -> Any:
    """What is inside a wrapper such as `ag.jit(layer)` or `ag.checkpoint(layer)`, down to one of `kinds`."""
    if callable(item) and not isinstance(item, kinds) and "__wrapped__" in getattr(item, "__dict__", ()):
        return unwrapped(item.__wrapped__, kinds)
    return item


def entries(container: Any) -> Iterable[tuple[Any, Any]]:
    return container.items() if isinstance(container, dict) else enumerate(container)


def values(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


def holds(level: Any, kinds: tuple[type, ...]) -> bool:
    """Whether one of these values, at any depth, is of one of `kinds` or could wrap one."""
    seen: set[int] = set()
    while True:
        types = set(map(type, level))
        if any(
            issubclass(each, kinds) or any("__call__" in vars(base) for base in each.__mro__)
            for each in types
        ):
            return True
        if not any(issubclass(each, PLAIN) for each in types):
            return False
        inner = {id(item): item for item in level if isinstance(item, PLAIN) and id(item) not in seen}
        seen.update(inner)
        level = [item for container in inner.values() for item in values(container)]


def replaced(item: Any, new: Mapping[int, Any], outer: tuple[int, ...] = ()) -> Any:
    """`item`, with `new[id(x)]` in place of each such `x` inside. A container that changes is copied."""
    if not isinstance(item, PLAIN) or id(item) in outer:
        return new.get(id(item), item)
    inner = {key: replaced(entry, new, (*outer, id(item))) for key, entry in entries(item)}
    if all(inner[key] is entry for key, entry in entries(item)):
        return item
    if isinstance(item, tuple):
        return tuple.__new__(type(item), inner.values())  # a named tuple stays one
    changed = copy.copy(item)
    for key, entry in inner.items():
        changed[key] = entry
    return changed
