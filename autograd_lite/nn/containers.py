"""Modules that hold other modules."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any, Self

from .module import Module


class Container(Module):
    """Its modules are attributes named by position or key, which gives PyTorch's `state_dict` keys."""

    def _items(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if isinstance(item, Module)}

    def _list(self) -> list[Any]:
        return [item for item in vars(self).values() if isinstance(item, Module)]

    def _put(self, name: str, module: Module) -> None:
        if not isinstance(module, Module):
            raise TypeError(
                f"{type(self).__name__} holds modules such as nn.ReLU(), not {module!r}: "
                "wrap a function in a Module, and unpack a list with *"
            )
        setattr(self, name, module)

    def __len__(self) -> int:
        return len(self._list())


class ModuleList(Container):
    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(modules or ())

    def append(self, module: Module) -> Self:
        return self.extend([module])

    def extend(self, modules: Iterable[Module]) -> Self:
        # A slice of a Sequential keeps its names, so the next number may be taken.
        free = (name for name in map(str, count(len(self))) if name not in vars(self))
        for module, name in zip(list(modules), free):
            self._put(name, module)
        return self

    def insert(self, index: int, module: Module) -> None:
        modules = list(self.append(module))
        modules.insert(index, modules.pop())
        for name, item in zip(self._items(), modules):
            self._put(name, item)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._list())

    def __getitem__(self, index: int | slice) -> Any:
        return ModuleList(self._list()[index]) if isinstance(index, slice) else self._list()[index]

    def __setitem__(self, index: int, module: Module) -> None:
        self._put(list(self._items())[index], module)


class Sequential(ModuleList):
    """Runs its modules in turn. Give it modules, or one dict of them to choose their names."""

    def __init__(self, *modules: Any) -> None:
        named = len(modules) == 1 and isinstance(modules[0], Mapping)
        for name, module in modules[0].items() if named else enumerate(modules):
            self._put(str(name), module)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(list(self._items().items())[index]))
        return super().__getitem__(index)

    def forward(self, input: Any) -> Any:
        for module in self._list():
            input = module(input)
        return input


class ModuleDict(Container):
    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        for key, module in dict(modules or {}).items():
            self[key] = module

    def __getitem__(self, key: str) -> Any:
        return self._items()[key]

    def __setitem__(self, key: str, module: Module) -> None:
        if hasattr(type(self), key):
            raise KeyError(f"{key!r} is an attribute of every ModuleDict: choose another key")
        self._put(key, module)

    def __iter__(self) -> Iterator[str]:
        return iter(self._items())

    def keys(self) -> Iterable[str]:
        return self._items().keys()

    def values(self) -> Iterable[Any]:
        return self._items().values()

    def items(self) -> Iterable[tuple[str, Any]]:
        return self._items().items()
