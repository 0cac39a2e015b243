"""PyTorch's keywords and methods that do not apply here, and what to type instead."""

import functools
import inspect
from collections.abc import Callable
from typing import NoReturn, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

RENAMED = {"dim": "axis", "keepdim": "keepdims", "start_dim": "start_axis", "end_dim": "end_axis"}
ON_THE_CPU = "leave it out, since everything runs on the CPU"
KEYWORDS = {
    "device": ON_THE_CPU,
    **dict.fromkeys(("foreach", "fused"), "leave it out, since the quickest way is always used"),
    "size_average": 'type reduction="mean" or reduction="sum"',
    "reduce": 'type reduction="none" for a loss that is not reduced',
}
METHODS = {
    "to": f"for a dtype, type model.astype(np.float64); for a device, {ON_THE_CPU}",
    "cpu": ON_THE_CPU,
    "cuda": ON_THE_CPU,
    "half": "type model.astype(np.float16)",
    "float": "type model.astype(np.float32)",
    "double": "type model.astype(np.float64)",
    "compile": "type ag.jit(model)",
    "register_backward_hook": "in a forward hook, type output.register_hook(fn)",
    "register_full_backward_hook": "in a forward hook, type output.register_hook(fn)",
}


def explains_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """`function`, which answers a keyword that only PyTorch has with what to type."""
    own = inspect.signature(function).parameters
    advice = KEYWORDS | {theirs: f"type {ours}=" for theirs, ours in RENAMED.items() if ours in own}

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        for name in kwargs:
            if name in advice and name not in own:
                caller = type(args[0]).__name__ if "self" in own else function.__name__
                raise TypeError(f"{caller}() has no {name}=: {advice[name]}")
        return function(*args, **kwargs)

    return call


class Absent:
    """A method that only PyTorch's modules have. Unlike `__getattr__`, it slows no other attribute."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, module: object, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__} has no {self.name}(): {METHODS[self.name]}")
