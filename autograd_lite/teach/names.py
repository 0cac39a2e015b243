"""What to call each value: its own name, its name in a model, or the variable that holds it."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from ..arrays import Array, node_of
from ..arrays.tensor import CONSTANT_NAMES
from ..core import Node, Tensor, value_of
from ..nn.module import LIVE, Module, Parameter
from .words import printable

Key = Node | int


def key_of(node: Node | None, value: Array) -> Key:
    """A constant has no node, and is known by its array."""
    return id(value) if node is None else node


class Names:
    """The names that users gave to the values under `keys`. `variables` are those of the calling code."""

    def __init__(self, keys: Collection[Key], variables: Mapping[str, Any]) -> None:
        self.known: dict[Key, str] = {}
        self.parameters: set[Key] = set()
        self.taken: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()
        held = {}
        for name, item in variables.items():
            if name.startswith("_") or not name.isidentifier():  # a prompt's last result, or a tool's own
                continue
            if issubclass(type(item), Tensor):
                self.learn(name, item)
            held[id(item)] = name
        models = outermost_models(keys, held)
        for model in models:
            prefix = f"{held[id(model)]}." if len(models) > 1 and id(model) in held else ""
            for name, tensor in members(model):
                self.learn(prefix + name, tensor)

    def learn(self, name: str, tensor: Tensor) -> None:
        key = key_of(node_of(tensor), value_of(tensor))
        self.known[key] = name
        if isinstance(tensor, Parameter):
            self.parameters.add(key)

    def given(self, node: Node | None, value: Array) -> str | None:
        own = CONSTANT_NAMES.get(id(value)) if node is None else node.name
        name = own or self.known.get(key_of(node, value))
        return printable(name) if name else None

    def unique(self, name: str) -> str:
        """`name` the first time it is asked for, then `name#2` and so on."""
        self.taken[name] += 1
        return name if self.taken[name] == 1 else self.unique(f"{name}#{self.taken[name]}")

    def free(self, *choices: str) -> str:
        """The first of these that is not in use."""
        return self.unique(next((name for name in choices if name not in self.taken), choices[0]))

    def invented(self, prefix: str) -> str:
        """The next of `v1`, `v2`... that is free."""
        while True:
            self.counts[prefix] += 1
            name = f"{prefix}{self.counts[prefix]}"
            if name not in self.taken:
                return name


def members(model: Module) -> list[tuple[str, Tensor]]:
    return [*model.named_buffers(), *model.named_parameters()]


def outermost_models(keys: Collection[Key], held: Collection[int]) -> list[Module]:
    """The fewest modules, largest first, that between them hold the parameters and buffers under `keys`."""
    models, covered = [], set[Key]()
    # A layer that refers back to its owner holds as much as the owner, which is the one in a variable.
    for module in sorted(LIVE, key=lambda m: (len(list(m.modules())), id(m) in held), reverse=True):
        own = {key for _, t in members(module) if (key := key_of(node_of(t), value_of(t))) in keys}
        if not own <= covered:
            models.append(module)
            covered |= own
    return models
