"""`jit` traces on copies of its arguments' containers. What the function does to them is copied back."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import Any

from .trees import MAPPINGS, SEQUENCES, branches, with_branches


def contents(container: Any) -> dict[Any, Any]:
    listed = isinstance(container, (*MAPPINGS, *SEQUENCES))
    return dict(branches(container) or ()) | ({} if listed else getattr(container, "__dict__", {}))


def is_mutable(item: Any) -> bool:
    return branches(item) is not None and not isinstance(item, tuple)


def pairs(original: Any, copy: Any) -> Iterator[tuple[Any, Any]]:
    """Each container and leaf, with its copy."""
    yield original, copy
    for (_, ours), (_, theirs) in zip(branches(original) or (), branches(copy) or ()):
        yield from pairs(ours, theirs)


class Copies:
    def __init__(self, original: Any, copy: Any) -> None:
        self.pairs = {id(theirs): (ours, theirs) for ours, theirs in pairs(original, copy)}
        self.before = [(x, contents(x)) for _, x in self.pairs.values() if is_mutable(x)]

    def write_back(self, exported: Callable[[Any], Any], rebound: Collection[int]) -> bool:
        """Change the originals as their copies were changed, and say whether any was.

        `rebound` has the ids of leaves that stand for numbers and were updated, as by `state["t"] += dt`.
        """

        def real(item: Any) -> Any:
            if id(item) in self.pairs and id(item) not in rebound:
                return self.pairs[id(item)][0]
            if (parts := branches(item)) is None:
                return exported(item)
            return with_branches(item, {key: real(part) for key, part in parts})

        def differs(container: Any, before: dict[Any, Any]) -> bool:
            updated = any(id(item) in rebound for item in before.values())
            return updated or identities(contents(container)) != identities(before)

        changed = [x for x, before in self.before if differs(x, before)]
        for copy in changed:
            original, items = real(copy), {key: real(item) for key, item in contents(copy).items()}
            if isinstance(original, MAPPINGS):
                original.clear()
                for key, item in items.items():
                    original[key] = item
            elif isinstance(original, SEQUENCES):
                original.clear()  # type: ignore[union-attr]
                original.extend(items.values())  # type: ignore[union-attr]
            else:
                for key, item in items.items():
                    object.__setattr__(original, key, item)
        return bool(changed)


def identities(items: dict[Any, Any]) -> list[tuple[Any, int]]:
    return [(key, id(item)) for key, item in items.items()]
