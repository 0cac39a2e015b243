"""Ops written by users. Unlike built-in ones, they are checked, and kept from writing to the graph."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .graph import Array
from .op import Op, Rule
from .operands import holds_tensor, real_array
from .tensor import Tensor, as_tensor, value_of


def primitive(forward: Callable[..., Any], *vjps: Rule | None, name: str | None = None) -> Op:
    """A new op from a NumPy function and one `rule(g, out, *args, **kwargs)` for each argument.

    A rule returns the gradient of its argument, given `g`, the gradient of `out`. Pass None for an
    argument with no gradient. Rules written in NumPy also give forward mode and higher derivatives.
    """
    if not callable(forward) or not all(rule is None or callable(rule) for rule in vjps):
        raise TypeError("primitive() takes a function, then a function or None for each of its arguments")
    return Primitive(name or str(getattr(forward, "__name__", "primitive")), forward, *vjps)


class Primitive(Op):
    built_in = False

    def __init__(self, name: str, function: Callable[..., Any], *rules: Rule | None) -> None:
        super().__init__(name, self.run, *rules)
        self.function = function

    def run(self, *args: Any, **settings: Any) -> Array:
        out = self.function(*map(private, args), **settings)
        if out is None or isinstance(out, (tuple, dict, Tensor)):
            raise TypeError(
                f"{self.name} returned {type(out).__name__}, but an op returns one array computed from its "
                "arguments: stack several results, and pass every tensor it uses as an argument"
            )
        return real_array(out, copy=True)[()]

    def __call__(self, *operands: Any, **settings: Any) -> Any:
        if not holds_tensor((*operands, *settings.values())):
            return self.function(*operands, **settings)
        for key, item in settings.items():
            if holds_tensor([item]) and as_tensor(item).requires_grad:
                raise TypeError(f"{self.name} has no rule for the keyword {key}: pass it by position")
        args, parents = [], []
        for position, item in enumerate(operands):
            item = as_tensor(item) if holds_tensor([item]) else item
            node = item._node if isinstance(item, Tensor) else None
            if node is not None and position >= len(self.rules):
                raise TypeError(
                    f"{self.name} has no rule for argument {position}: give primitive() one, or None"
                )
            args.append(snapshot(item))
            parents.append(node if self.differentiates(position) else None)
        settings = {key: snapshot(item) for key, item in settings.items()}
        out = self.run(*args, **settings)
        if out.dtype.kind != "f":
            parents = [None] * len(args)
        return self.record(args, settings, parents, out)

    def pullback(
        self, g: Array, out: Array, saved: Any, wanted: Sequence[Any], args: Sequence[Array], settings: Any
    ) -> Sequence[Array]:
        grads: list[Array] = [None] * len(args)
        for position, want in enumerate(wanted):
            if want:
                grad = self.rules[position](*map(private, (g, out, *args)), **settings)
                expected = np.shape(args[position])
                if grad is None or np.shape(grad) != expected:
                    returned = "None" if grad is None else f"shape {np.shape(grad)}"
                    raise ValueError(
                        f"the rule of {self.name} for argument {position} returned {returned}, but that "
                        f"argument has shape {expected} (the result has shape {out.shape}): return its "
                        "gradient, summed over any axes that were broadcast"
                    )
                grad = as_tensor(grad)
                grads[position] = grad if isinstance(g, Tensor) else value_of(grad)
        return grads


def private(item: Any) -> Any:
    """A copy for the user's code, which may write to what it is given."""
    return item.copy() if isinstance(item, (np.ndarray, Tensor)) else item


def snapshot(item: Any) -> Any:
    if isinstance(item, Tensor):
        return item._frozen()
    if type(item) in (list, tuple):
        return type(item)(map(snapshot, item))
    if type(item) is dict:
        return {key: snapshot(value) for key, value in item.items()}
    return copy.deepcopy(item) if hasattr(item, "__array__") else item
