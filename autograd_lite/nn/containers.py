"""Lists and dicts of modules or parameters.

Their entries are attributes named by position or key, which gives PyTorch's `state_dict` keys.
"""

import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import count
from typing import Any, Self

import numpy as np

from ..core import Tensor
from .module import Module, Parameter
from .nesting import unwrapped


class Container(Module):
    _entry_kind: type = Module  # of the attributes that are entries

    def _is_entry(self, item: Any) -> bool:
        return isinstance(unwrapped(item, (Module,)), self._entry_kind)

    def _entry(self, item: Any) -> Any:
        """`item` as it is kept."""
        if not self._is_entry(item):
            raise TypeError(
                f"{type(self).__name__} holds modules such as nn.ReLU(), not {item!r}: wrap a function in a "
                "Module, unpack a list with *, and fill a gap with nn.Identity()"
            )
        return item

    def _items(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if self._is_entry(item)}

    @cached_property
    def _entry_names(self) -> list[str]:
        """The names of the entries, kept so that indexing and appending take constant time."""
        return list(self._items())

    def __setattr__(self, name: str, value: Any) -> None:
        names, new, old = self._entry_names, name not in vars(self), vars(self).get(name)
        if self._is_entry(old) and value is not None:
            value = self._entry(value)
        super().__setattr__(name, value)
        if new and self._is_entry(value):
            names.append(name)
        elif self._is_entry(value) != self._is_entry(old):
            del vars(self)["_entry_names"]

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        vars(self).pop("_entry_names", None)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: item for name, item in vars(self).items() if name != "_entry_names"
        }  # a copy makes its own

    def __len__(self) -> int:
        return len(self._entry_names)


class OfParameters(Container):
    _entry_kind = Tensor  # `functional_call` puts plain tensors in their place

    def _entry(self, item: Any) -> Parameter:
        if not isinstance(item, (Tensor, np.ndarray)):
            raise TypeError(f"{type(self).__name__} holds parameters, tensors or arrays, not {item!r}")
        return item if isinstance(item, Parameter) else Parameter(item)


class ListContainer(Container):
    def _like(self, items: Iterable[Any]) -> Any:
        """A new container of these entries."""
        raise NotImplementedError

    def _position(self, index: int) -> int:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range for a {type(self).__name__} of {len(self)}")
        return operator.index(index) % len(self)

    def _cut(self, start: int) -> list[Any]:
        """Take off the entries from `start` on. Those that are put back get new numbers."""
        names = self._entry_names[start:]
        del self._entry_names[start:]
        return [vars(self).pop(name) for name in names]

    def __iter__(self) -> Iterator[Any]:
        return map(vars(self).__getitem__, tuple(self._entry_names))

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._like(vars(self)[name] for name in self._entry_names[index])
        return vars(self)[self._entry_names[self._position(index)]]

    def __setitem__(self, index: int, item: Any) -> None:
        setattr(self, self._entry_names[self._position(index)], self._entry(item))

    def __delitem__(self, index: int | slice) -> None:
        gone = range(len(self))[index] if isinstance(index, slice) else [self._position(index)]
        start = min(gone, default=len(self))
        self.extend([item for position, item in enumerate(self._cut(start), start) if position not in gone])

    def __add__(self, other: Iterable[Any]) -> Any:
        return self._like([*self, *other])

    def __iadd__(self, other: Iterable[Any]) -> Self:
        return self.extend(other)

    def append(self, module: Any) -> Self:
        return self.extend([module])

    def extend(self, modules: Iterable[Any]) -> Self:
        # A slice of a Sequential keeps its names, so the next number may be taken.
        free = (name for name in map(str, count(len(self))) if name not in vars(self))
        for item, name in zip(list(map(self._entry, modules)), free):
            setattr(self, name, item)
        return self

    def insert(self, index: int, module: Any) -> Self:
        return self.extend([self._entry(module), *self._cut(index)])

    def pop(self, key: int | slice = -1) -> Any:
        item = self[key]
        del self[key]
        return item


class ModuleList(ListContainer):
    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(() if modules is None else modules)

    def _like(self, items: Iterable[Any]) -> Any:
        return ModuleList(items)


class ParameterList(OfParameters, ListContainer):
    def __init__(self, values: Iterable[Any] | None = None) -> None:
        self.extend(() if values is None else values)

    def _like(self, items: Iterable[Any]) -> Any:
        part = ParameterList.__new__(ParameterList)
        vars(part).update((str(position), item) for position, item in enumerate(items))  # stand-ins too
        return part


class Sequential(ModuleList):
    """Runs its modules in turn. Give it modules, or one dict of them to choose their names."""

    def __init__(self, *modules: Any) -> None:
        named = len(modules) == 1 and isinstance(modules[0], Mapping)
        for name, module in modules[0].items() if named else enumerate(modules):
            setattr(self, free_key(self, str(name)), self._entry(module))

    def _like(self, items: Iterable[Any]) -> Any:
        return Sequential(*items)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential({name: vars(self)[name] for name in self._entry_names[index]})
        return super().__getitem__(index)

    def __mul__(self, times: int) -> "Sequential":
        """The same modules `times` over, which so share their weights."""
        if times < 1:
            raise ValueError(f"a Sequential can be repeated 1 or more times, not {times}")
        return Sequential(*list(self) * times)

    __rmul__ = __mul__

    def __imul__(self, times: int) -> Self:
        return self.extend(list(self * times)[len(self) :])

    def forward(self, input: Any) -> Any:
        modules = vars(self)
        for name in self._entry_names:
            input = modules[name](input)
        return input


def free_key(container: Container, key: str) -> str:
    if not isinstance(key, str):
        raise TypeError(f"the keys of a {type(container).__name__} are strings: use str({key!r})")
    if hasattr(Module, key) or (isinstance(container, DictContainer) and key in ("keys", "values", "items")):
        raise KeyError(f"{key!r} is an attribute of every {type(container).__name__}: choose another key")
    return key


class DictContainer(Container):
    def __iter__(self) -> Iterator[str]:
        return iter(self._items())

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._items())

    def __contains__(self, key: str) -> bool:
        return self._is_entry(vars(self).get(key))

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return vars(self)[key]

    def __setitem__(self, key: str, item: Any) -> None:
        setattr(self, free_key(self, key), self._entry(item))

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        delattr(self, key)

    def keys(self) -> Iterable[str]:
        return self._items().keys()

    def values(self) -> Iterable[Any]:
        return self._items().values()

    def items(self) -> Iterable[tuple[str, Any]]:
        return self._items().items()

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: str, default: Any) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, entries: Any) -> None:
        for key, item in {
            free_key(self, key): self._entry(item) for key, item in dict(entries).items()
        }.items():
            self[key] = item

    def pop(self, key: str) -> Any:
        item = self[key]
        del self[key]
        return item

    def popitem(self) -> tuple[str, Any]:
        key, item = self._items().popitem()
        del self[key]
        return key, item

    def clear(self) -> None:
        for key in self:
            del self[key]


class ModuleDict(DictContainer):
    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        self.update(() if modules is None else modules)


class ParameterDict(OfParameters, DictContainer):
    def __init__(self, parameters: Any = None) -> None:
        self.update(() if parameters is None else parameters)

    def update(self, entries: Any) -> None:
        """As in PyTorch, a plain dict is taken in the order of its keys."""
        unordered = isinstance(entries, Mapping) and not isinstance(entries, OrderedDict)
        super().update(sorted(entries.items(), key=operator.itemgetter(0)) if unordered else entries)

    def copy(self) -> "ParameterDict":
        return ParameterDict(self)

    def fromkeys(self, keys: Iterable[str], default: Any) -> "ParameterDict":
        return ParameterDict((key, default) for key in keys)

    def __or__(self, other: Any) -> "ParameterDict":
        return self.copy().__ior__(other)

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self
