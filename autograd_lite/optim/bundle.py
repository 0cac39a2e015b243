"""Updating many small parameters as one flat array, and a large one a cache-sized block at a time."""

import operator
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ..engine import Array, Tensor, writes
from ..speed.blocks import blocks, each_block

SMALL = 1 << 14  # up to here, copying a parameter costs less than the NumPy calls it saves
IN_CACHE = 1 << 16
SHARED = 1 << 20  # from here on, more cores beat staying in cache


class Bundle:
    """Parameters of one dtype and step count. Their entries in the optimizer's state are views of `flat`."""

    def __init__(self, params: list[Tensor], moments: dict[str, float], states: dict[Tensor, Any]) -> None:
        ends = list(accumulate((p.size for p in params), initial=0))
        self.params: list[Any] = params
        self.weights: Array = None  # after the last step, when each parameter was `given` a view of them
        self.given: list[Array] = [None] * len(params)
        self.places = [(slice(*span), p.shape) for span, p in zip(pairwise(ends), params)]
        self.states = [states.setdefault(p, {"step": 0}) for p in params]
        self.flat = {name: np.full(ends[-1], first, params[0].dtype) for name, first in moments.items()}
        for name, flat in self.flat.items():
            for state, part in zip(self.states, self.parts(flat)):
                if name in state:
                    part[...] = state[name]
                state[name] = part

    def parts(self, flat: Array) -> list[Array]:
        return [flat[span] if len(shape) == 1 else flat[span].reshape(shape) for span, shape in self.places]

    def advance(self, update: Callable[..., Array], group: dict[str, Any]) -> None:
        values = [p._value for p in self.params]
        if not all(map(operator.is_, values, self.given)):  # they were changed since the last step
            self.weights = joined(values)
        w, g = self.weights, joined([p._node.tap.grad for p in self.params])
        step = self.states[0]["step"] + 1
        # The old weights may still be in a graph, so the new ones get an array of their own.
        if len(w) <= IN_CACHE:
            new = w - update(w, g, self.flat, step, group)
        else:
            new = np.empty_like(w)

            def work(block: slice) -> None:
                state = {name: flat[block] for name, flat in self.flat.items()}
                np.subtract(w[block], update(w[block], g[block], state, step, group), out=new[block])

            if len(w) > SHARED:
                each_block(work, len(w), len(w), passes=3 + 5 * len(self.flat))
            else:
                for block in blocks(0, len(w), IN_CACHE):
                    work(block)
        self.weights, self.given = new, [part if part.ndim else part[()] for part in self.parts(new)]
        for p, state, part in zip(self.params, self.states, self.given):
            writes.rebind(p, part, p._node)
            state["step"] = step


def joined(arrays: list[Array]) -> Array:
    return arrays[0].ravel() if len(arrays) == 1 else np.concatenate(arrays, axis=None)


def bundled(params: list[Tensor], moments: dict[str, float], states: dict[Tensor, Any]) -> list[Bundle]:
    kinds: dict[Any, list[Tensor]] = {}
    for p in params:
        alike = (p.dtype, states[p]["step"] if p in states else 0)
        kinds.setdefault(alike if p.size <= SMALL else id(p), []).append(p)
    return [Bundle(members, moments, states) for members in kinds.values()]
