"""Updating many small parameters as one flat array, and a large one a cache-sized block at a time."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ..engine import Array, Tensor, value_of, writes
from ..parallel import each_block

SMALL = 1 << 14  # up to here, copying a parameter costs less than the NumPy calls it saves


class Bundle:
    """Parameters of one dtype and step count. Their entries in the optimizer's state are views of `flat`."""

    def __init__(self, params: list[Tensor], moments: dict[str, float], states: dict[Tensor, Any]) -> None:
        ends = list(accumulate((p.size for p in params), initial=0))
        self.params = params
        self.places = [(slice(*span), p.shape) for span, p in zip(pairwise(ends), params)]
        self.states = [states.setdefault(p, {"step": 0}) for p in params]
        self.flat = {name: np.full(ends[-1], first, params[0].dtype) for name, first in moments.items()}
        for name, flat in self.flat.items():
            for state, part in zip(self.states, self.parts(flat)):
                if name in state:
                    part[...] = state[name]
                state[name] = part

    def parts(self, flat: Array) -> list[Array]:
        return [flat[span].reshape(shape) for span, shape in self.places]

    def advance(self, update: Callable[..., Array], group: dict[str, Any]) -> None:
        w = joined([value_of(p) for p in self.params])
        g = joined([p.grad for p in self.params])
        new = np.empty_like(w)  # the old weights may still be in a graph
        step = self.states[0]["step"] + 1

        def work(block: slice) -> None:
            state = {name: flat[block] for name, flat in self.flat.items()}
            np.subtract(w[block], update(w[block], g[block], state, step, group), out=new[block])

        each_block(work, len(w), len(w), passes=3 + 5 * len(self.flat))
        for p, state, part in zip(self.params, self.states, self.parts(new)):
            writes.rebind(p, part if part.ndim else part[()], p._node)
            state["step"] = step


def joined(arrays: list[Array]) -> Array:
    return arrays[0].ravel() if len(arrays) == 1 else np.concatenate(arrays, axis=None)


def bundled(params: list[Tensor], moments: dict[str, float], states: dict[Tensor, Any]) -> list[Bundle]:
    kinds: dict[Any, list[Tensor]] = {}
    for p in params:
        alike = (p.dtype, states[p]["step"] if p in states else 0)
        kinds.setdefault(alike if p.size <= SMALL else id(p), []).append(p)
    return [Bundle(members, moments, states) for members in kinds.values()]
