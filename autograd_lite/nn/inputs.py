"""What layers and losses accept, and how they refuse the rest."""

import operator
from typing import Any

import numpy as np

from ..arrays import Array, constant
from ..core import Op, Tensor, as_tensor


class InputError(ValueError):
    """An input that a layer cannot take. The module that was called adds its name to the message."""

    located = False


def floating(x: Any) -> Tensor:
    """`x` as a tensor of floats: float32, unless it holds floats already."""
    x = x if isinstance(x, Tensor) else as_tensor(x)
    tensor: Tensor = x if x.dtype.kind == "f" else x.astype(np.float32)
    return tensor


def widened(x: Tensor) -> Tensor:
    """`x` in at least float32, for work whose squares and sums float16 cannot hold."""
    return as_tensor(x, np.float32) if x.dtype == np.float16 else x


def alike(lead: Any, *others: Any) -> list[Any]:
    """Tensors of one dtype; None stays None. Data takes the dtype of `lead`; variables follow NumPy."""
    if not isinstance(lead, Tensor):
        given = [item.dtype for item in others if isinstance(item, Tensor) and item.dtype.kind == "f"]
        lead = as_tensor(lead, given[0] if given else None)
    dtype = lead.dtype
    if dtype.kind != "f":
        return alike(floating(lead), *others)
    tensors = [lead]
    for item in others:
        if isinstance(item, Tensor):
            if item.dtype != dtype:
                if item.requires_grad and item.itemsize > dtype.itemsize:
                    return alike(lead.astype(item.dtype), *others)
                item = item.astype(dtype)
        elif item is not None:
            item = as_tensor(item, dtype)
        tensors.append(item)
    return tensors


# Checks on values are ops, so that they also run when a function is replayed or batched.


def whole_numbers(x: Array, what: str) -> Array:
    if x.dtype.kind == "f" and not (np.isfinite(x) & (x == np.rint(x))).all():
        raise InputError(f"{what} must be whole numbers, but some are fractions or NaN")
    return x.astype(np.intp)


def checked_range(x: Array, low: float, high: float, what: str, remedy: str = "") -> Array:
    # argmin and argmax have a fifth of the overhead of min and max.
    if x.size and (x.item(x.argmin()) < low or x.item(x.argmax()) > high):
        raise InputError(f"{what} must lie from {low} to {high}, not from {x.min()} to {x.max()}{remedy}")
    return x


whole = Op("whole_numbers", whole_numbers, elementwise=True)
within = Op(
    "within",
    checked_range,
    lambda g, out, x, **limits: g,
    reads_out=False,
    reads_args=False,
    elementwise=True,
)


def indices(given: Any, what: str) -> Tensor:
    """A tensor of whole numbers. They may come as floats, as from a table."""
    x = as_tensor(given)
    return x if x.dtype == np.intp else as_tensor(whole(constant(x), what=what))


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
