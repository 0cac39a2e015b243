"""A call's arguments, split into the inputs to check and the rest."""

import copy
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..arrays.buffers import ordinary
from ..core import Tensor
from ..transforms.trees import branches, is_record, leaves, rebuild, with_branches
from .vectors import widened


class Input(NamedTuple):
    argument: int | str | None  # None for an upstream gradient
    label: str
    value: Array  # float64 or complex128


class Numbers:
    """A list or tuple of numbers, perhaps nested. It is checked as one array, and handed over as it came."""

    def __init__(self, given: Sequence[Any]) -> None:
        self.given = given

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self.given, dtype)

    def holding(self, value: Array) -> Any:
        return rebuild(self.given, value.reshape(-1))


class Arguments:
    """The floating-point leaves of the arguments at `positions` are the inputs.

    So are the integers at the slots `promoted`. Without `packs`, a list of numbers has a leaf for each.
    """

    def __init__(
        self,
        args: Sequence[Any],
        positions: Sequence[int],
        promoted: Collection[int] = (),
        packs: bool = True,
    ) -> None:
        self.given, self.positions = args, positions
        self.args = [packed(arg) if packs else arg for arg in args]
        self.leaves = leaves(self.args)
        self.kinds = list(map(kind_of, self.leaves))
        self.places = [(position, path) for position, arg in enumerate(self.args) for path in paths(arg)]
        chosen = [slot for slot, (position, _) in enumerate(self.places) if position in positions]
        self.integers = [slot for slot in chosen if self.kinds[slot] in "iu" and slot not in promoted]
        self.keep([slot for slot in chosen if self.kinds[slot] in "fc" or slot in promoted])

    def keep(self, slots: list[int]) -> None:
        """Make these leaves the inputs."""
        self.slots = slots
        self.rest = sorted(set(range(len(self.leaves))) - set(self.slots))
        self.constants = [self.leaves[slot] for slot in self.rest]
        self.inputs = [
            Input(self.places[slot][0], "argument {}{}".format(*self.places[slot]), self.value_at(slot))
            for slot in self.slots
        ]

    def value_at(self, slot: int) -> Array:
        return widened(as_numpy(self.leaves[slot]))

    def filled(self, values: Sequence[Any]) -> list[Any]:
        """The arguments with `values` in place. The rest are copies, which the function may write to."""
        items = list(self.leaves)
        for slot in self.rest:
            if isinstance(item := items[slot], Numbers):
                items[slot] = copy.deepcopy(item.given)
            elif isinstance(item, (np.ndarray, Tensor)):
                wide = np.promote_types(item.dtype, float) if self.kinds[slot] in "fc" else item.dtype
                items[slot] = copy.copy(item) if wide == item.dtype else item.astype(wide)
        for slot, value in zip(self.slots, values):
            items[slot] = items[slot].holding(value) if isinstance(items[slot], Numbers) else value
        filled: list[Any] = rebuild(self.args, items)
        return filled


def packed(tree: Any) -> Any:
    if shape_of_numbers(tree):
        return Numbers(tree)
    parts = branches(tree)
    return (
        ordinary(tree) if parts is None else with_branches(tree, {key: packed(item) for key, item in parts})
    )


def shape_of_numbers(tree: Any) -> tuple[int, ...] | None:
    """The shape of a number or of evenly nested lists and tuples of numbers, and None for anything else."""
    if type(tree) not in (list, tuple):
        return () if isinstance(tree, (int, float, complex, np.number)) and type(tree) is not bool else None
    shapes = set(map(shape_of_numbers, tree))
    return (len(tree), *inner) if len(shapes) == 1 and (inner := shapes.pop()) is not None else None


def paths(tree: Any) -> Iterator[str]:
    """How to reach each leaf, as in `['w'][0].bias`."""
    if (parts := branches(tree)) is not None:
        for key, item in parts:
            yield from ((f".{key}" if is_record(tree) else f"[{key!r}]") + path for path in paths(item))
    elif tree is not None:
        yield ""


def is_torch(item: object) -> bool:
    return isinstance(item, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_numpy(item: Any) -> Any:
    """A PyTorch tensor as an array, and anything else as it is."""
    if not is_torch(item):
        return item
    return (item.float() if str(item.dtype).endswith("bfloat16") else item).numpy(force=True)


def kind_of(item: Any) -> str:
    """NumPy's letter for the kind of numbers in a leaf."""
    if isinstance(item, (np.ndarray, np.generic, Tensor)):
        return str(item.dtype.kind)
    numeric = isinstance(item, (int, float, complex)) or hasattr(type(item), "__array__")
    return np.asarray(as_numpy(item)).dtype.kind if numeric else "O"


def is_floating(item: Any) -> bool:
    return kind_of(item) in "fc"
