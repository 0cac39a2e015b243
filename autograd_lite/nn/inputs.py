"""What layers and losses accept, and how they refuse the rest."""

import operator
from typing import Any

import numpy as np

from ..engine import Array, Tensor, as_tensor, value_of
from ..engine.operands import real_array


class InputError(ValueError):
    """An input that a layer cannot take. The module that was called adds its name to the message."""

    located = False


def floating(x: Any) -> Tensor:
    """`x` as a tensor of floats: float32, unless it holds floats already."""
    x = x if isinstance(x, Tensor) else as_tensor(x)
    tensor: Tensor = x if x._value.dtype.kind == "f" else x.astype(np.float32)
    return tensor


def alike(lead: Any, *others: Any) -> list[Any]:
    """Tensors of one dtype; None stays None. Data takes the dtype of `lead`; variables follow NumPy."""
    if not isinstance(lead, Tensor):
        given = [item.dtype for item in others if isinstance(item, Tensor) and item.dtype.kind == "f"]
        lead = as_tensor(lead, given[0] if given else None)
    dtype = lead._value.dtype
    if dtype.kind != "f":
        return alike(floating(lead), *others)
    tensors = [lead]
    for item in others:
        if isinstance(item, Tensor):
            if item._value.dtype != dtype:
                if item._node is not None and item.itemsize > dtype.itemsize:
                    return alike(lead.astype(item.dtype), *others)
                item = item.astype(dtype)
        elif item is not None:
            item = as_tensor(item, dtype)
        tensors.append(item)
    return tensors


def indices(given: Any, what: str) -> Array:
    """A private array of whole numbers. They may come as floats, as from a table."""
    array = real_array(value_of(given))
    if array.dtype.kind == "f" and not (np.isfinite(array) & (array == np.rint(array))).all():
        raise InputError(f"{what} must be whole numbers, but some are fractions or NaN")
    return array.astype(np.intp)


def in_range(array: Array, count: int) -> bool:
    """Whether all these indices lie in range(count). Unsigned, a negative one is huge."""
    return not array.size or 0 <= array.item(array.view(np.uintp).argmax()) < count


def sizes(given: Any, count: int, name: str, least: int = 1) -> tuple[int, ...]:
    """A setting such as `stride`, with one whole number for each of `count` axes."""
    if type(given) is int and given >= least:
        return (given,) * count
    items = tuple(map(operator.index, given if isinstance(given, (tuple, list)) else [given]))
    if len(items) not in (1, count) or min(items) < least:
        raise InputError(f"{name} must be 1 or {count} whole numbers of at least {least}, not {given!r}")
    return items * (count // len(items))


def check_shape(what: str, given: Any, shape: tuple[int, ...]) -> None:
    if given is not None and given.shape != shape:
        raise InputError(f"{what} must have shape {shape}, not {given.shape}")


def check_choice(name: str, given: Any, *choices: Any) -> None:
    if given not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {given!r}")


def check_fraction(name: str, given: float) -> None:
    if not 0 <= given <= 1:
        raise InputError(f"{name} must lie between 0 and 1, not {given}")
