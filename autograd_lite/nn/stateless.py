"""Running a module as a function of its parameters."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..core import Tensor, as_tensor
from .module import Module, attributes, tensors_of, walk
from .nesting import replaced


def functional_call(module: Module, params: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> Any:
    """`module(*args, **kwargs)`, with `params` in place of the parameters and buffers of those names.

    One name stands for all the names of a tied weight. Afterwards the module has its own tensors again.
    """
    if not isinstance(module, Module) or not isinstance(params, Mapping):
        raise TypeError(
            "functional_call needs a module and then a dict, such as dict(model.named_parameters())"
        )
    visits = walk(module, aliases=True)
    new = stand_ins(module, dict(tensors_of(visits)), params)
    owners = {id(owner): (owner, own) for _, owner, own in visits}
    with ExitStack() as restore:

        def swap(owner: Module, name: str, value: object) -> None:
            if name == "_stand_ins" and name not in vars(owner):  # `jit` would take it for new state
                restore.callback(vars(owner).pop, name, None)
            else:
                restore.callback(object.__setattr__, owner, name, getattr(owner, name))
            object.__setattr__(owner, name, value)

        for owner, own in owners.values():
            containers = {name.partition(".")[0] for name, item, listed in own if listed and id(item) in new}
            for name, item in attributes(owner).items():
                if id(item) in new or name in containers:
                    swap(owner, name, replaced(item, new))
            # A stand-in is no Parameter, yet `forward` may look for it in `self.parameters()`.
            swap(owner, "_stand_ins", [(name, new.get(id(item), item), listed) for name, item, listed in own])
        return module(*args, **kwargs)


def stand_ins(module: Module, own: Mapping[str, Tensor], params: Mapping[str, Any]) -> dict[int, Tensor]:
    """A tensor for each of `params`, by the id of the one that it replaces."""
    new: dict[int, Tensor] = {}
    names: dict[int, str] = {}
    for name, given in params.items():
        if name not in own:
            raise ValueError(
                f"{type(module).__name__} has no parameter or buffer {name!r}: use the names that its "
                "named_parameters() and named_buffers() give"
            )
        old, tensor = own[name], as_tensor(given)
        if tensor.shape != old.shape:
            raise ValueError(f"{name} has shape {tensor.shape}, but the model's has shape {old.shape}")
        first = names.setdefault(id(old), name)
        if not same(params[first], given):
            raise ValueError(
                f"{first} and {name} are one tied weight: give only one of them, as named_parameters() does"
            )
        new[id(old)] = tensor if tensor.dtype.kind in "fc" else as_tensor(tensor, old.dtype)
    return new


def same(a: Any, b: Any) -> bool:
    """Two tensors would each expect the gradient, so only plain arrays may be merely equal."""
    plain = not isinstance(a, Tensor) and not isinstance(b, Tensor)
    return a is b or (plain and np.array_equal(a, b, equal_nan=True))
