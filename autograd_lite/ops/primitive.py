"""Ops written by users. Unlike built-in ones, they are checked, and kept from writing to the graph."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, constant, node_of
from ..arrays.parts import conj
from ..core import Op, Tensor, as_tensor, numeric_array, value_of, wrap
from ..core.graph import NUMBERS, Params, Rule, holds_tensor


def primitive(forward: Callable[..., Any], *vjps: Rule | None, name: str | None = None) -> Op:
    """A new op from a NumPy function and one `rule(g, out, *args, **kwargs)` for each argument.

    A rule returns the gradient of its argument, given `g`, the gradient of `out`. Pass None for an
    argument with no gradient. Rules written in NumPy also give forward mode and higher derivatives.
    With complex numbers, a holomorphic function's rule is `g` times the conjugate of its derivative.
    """
    if not callable(forward) or not all(rule is None or callable(rule) for rule in vjps):
        raise TypeError("primitive() takes a function, then a function or None for each of its arguments")
    return Primitive(name or str(getattr(forward, "__name__", "primitive")), forward, *vjps)


class Other(NamedTuple):
    """An argument that is no array. It travels as a param, under the key `OTHER + position`."""

    value: object

    def __repr__(self) -> str:
        return repr(self.value)


OTHER = "argument "


def arguments(args: Sequence[Any], params: Params) -> tuple[list[Any], dict[str, Any]]:
    """What the user's function was called with. Arrays are copies, since it may write to them."""
    given = [
        params[f"{OTHER}{i}"].value if f"{OTHER}{i}" in params else private(x) for i, x in enumerate(args)
    ]
    return given, {key: item for key, item in params.items() if not isinstance(item, Other)}


class Primitive(Op):
    built_in = False

    def __init__(self, name: str, function: Callable[..., Any], *rules: Rule | None) -> None:
        super().__init__(name, self.run, *rules)
        self.function = function

    def run(self, *args: Any, **params: Any) -> Array:
        given, keywords = arguments(args, params)
        out = self.function(*given, **keywords)
        if out is None or isinstance(out, (tuple, dict, Tensor)):
            raise TypeError(
                f"{self.name} returned {type(out).__name__}, but an op returns one array computed from its "
                "arguments: stack several results, and pass every tensor it uses as an argument"
            )
        return numeric_array(out, copy=True)[()]

    def __call__(self, *items: Any, **keywords: Any) -> Any:
        if not holds_tensor((*items, *keywords.values())):
            return self.function(*items, **keywords)
        for key, item in keywords.items():
            if holds_tensor([item]) and as_tensor(item).requires_grad:
                raise TypeError(f"{self.name} has no rule for the keyword {key}: pass it by position")
        params = {key: snapshot(item) for key, item in keywords.items()}
        operands = []
        for position, item in enumerate(items):
            if holds_tensor([item]):
                item = as_tensor(item)
                if node_of(item) is not None and position >= len(self.rules):
                    raise TypeError(
                        f"{self.name} has no rule for argument {position}: give primitive() one, or None"
                    )
                item = item if self.differentiates(position) else constant(item)
            elif isinstance(item, np.generic) or (type(item) is np.ndarray and item.dtype.kind in "fiubc"):
                item = wrap(item.copy()) if item.dtype.kind in "fiubc" else item.item()
            if not isinstance(item, Tensor) and type(item) not in NUMBERS:
                params[f"{OTHER}{position}"], item = Other(snapshot(item)), None
            operands.append(item)
        out = as_tensor(super().__call__(*operands, **params))
        return constant(out) if out.dtype.kind in "biu" else out

    def vjp(
        self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[object], params: Params
    ) -> Sequence[Any]:
        grads: list[Array] = [None] * len(args)
        for position, want in enumerate(wanted):
            if want:
                # Only what varies is a tensor to the user's rule.
                plain = [x if node_of(x) is not None else value_of(x) for x in args]
                given, keywords = arguments(plain, params)
                grad = self.rules[position](private(conj(g)), private(out), *given, **keywords)
                expected = np.shape(args[position])
                if grad is None or np.shape(grad) != expected:
                    returned = "None" if grad is None else f"shape {np.shape(grad)}"
                    raise ValueError(
                        f"the rule of {self.name} for argument {position} returned {returned}, but that "
                        f"argument has shape {expected} (the result has shape {out.shape}): return its "
                        "gradient, summed over any axes that were broadcast"
                    )
                grad = conj(as_tensor(grad))
                grads[position] = grad if isinstance(g, Tensor) else value_of(grad)
        return grads


def private(item: Any) -> Any:
    return item.copy() if isinstance(item, (np.ndarray, Tensor)) else item


def snapshot(item: Any) -> Any:
    if isinstance(item, Tensor):
        return value_of(item)
    if type(item) in (list, tuple):
        return type(item)(map(snapshot, item))
    if type(item) is dict:
        return {key: snapshot(value) for key, value in item.items()}
    return copy.deepcopy(item) if hasattr(item, "__array__") else item
