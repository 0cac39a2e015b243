"""Optimizers that treat each entry alone, so that one rule serves whole arrays and a compiled loop."""

import contextvars
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from ..engine import Array, Tensor
from .optimizer import Group, Optimizer, State, assign
from .states import fitted

Numbers = tuple[Any, ...]
Rule = Callable[[Array, Array, Array, Array, Array, Numbers], tuple[Array, Array, Array, Array]]

# The squares of gradients up to these sizes can be added up for any length of training.
LIMITS = {np.dtype(np.float32): 1e14, np.dtype(np.float64): 1e145}
NUMERIC = {
    *("lr", "lr_decay", "weight_decay", "eps", "betas", "alpha"),
    *("momentum", "dampening", "initial_accumulator_value"),
}
IN_CACHE = 1 << 15  # entries


def writable(p: Tensor) -> Array:
    assign(p, w := p.numpy())
    return w


class Elementwise(Optimizer):
    """`rule(w, g, a, b, c, numbers)` returns what to subtract from `w`, and the new moments `a`, `b`, `c`.

    `slots` names those moments, and one that is not kept goes unused. A rule runs on arrays and on single
    numbers: it may change its moments in place, and computes with no literal, which would widen float32.
    """

    rule: ClassVar[Rule]
    slots: ClassVar[tuple[str, ...]]

    def numbers(self, group: Group, step: int) -> Numbers:
        """The rule's constants for this step."""
        raise NotImplementedError

    def check(self, group: Group) -> None:
        for name in self.defaults.keys() & NUMERIC:
            setting = group[name]
            for value in setting if isinstance(setting, (tuple, list)) else (setting,):
                if value is None or isinstance(value, str) or not value >= 0:
                    label = "the learning rate lr" if name == "lr" else name
                    raise ValueError(f"{label} must be a number that is not negative, not {setting!r}")
        if group.get("nesterov") and (not group["momentum"] or group.get("dampening")):
            raise ValueError("nesterov=True needs a positive momentum and no dampening")

    def update(self, w: Array, g: Array, state: State, step: int, group: Group) -> Array:
        """The rule for any dtype and any size of gradient. The parts of a complex number are two entries."""
        kept = [name for name in self.slots if name in self.moments(group)]
        dtype = np.result_type(w, np.float32, *[state[name] for name in kept])
        with np.errstate(all="ignore"):
            if float(np.fmax.reduce(abs(g), None, initial=0)) > LIMITS.get(np.finfo(dtype).dtype, np.inf):
                dtype = np.result_type(dtype, np.float64 if np.finfo(dtype).bits < 64 else np.longdouble)

            def parts(array: Array) -> Array:
                return np.array(array, dtype, order="C").reshape(-1).view(np.finfo(dtype).dtype)

            a, b, c = [parts(state[name]) if name in kept else None for name in (*self.slots, "", "")[:3]]
            numbers = tuple(map(float, self.numbers(group, step)))
            change, *new = type(self).rule(parts(w), parts(g), a, b, c, numbers)
        for name, moment in zip(self.slots, new):
            if name in kept:
                state[name] = fitted(moment.view(dtype).reshape(w.shape), w, name)
        return change.view(dtype).reshape(w.shape)

    def _advance(self, group: Group, due: list[tuple[Tensor, Array, State]]) -> None:
        if type(self).update is not Elementwise.update:
            super()._advance(group, due)
        else:  # In a context of its own, so that not even Ctrl-C can leave NumPy's warnings off.
            contextvars.copy_context().run(self._advance_in_place, group, due)

    def _advance_in_place(self, group: Group, due: list[tuple[Tensor, Array, State]]) -> None:
        np.seterr(all="ignore")  # an error half way would leave the state ahead of the weights
        rule, kept = type(self).rule, self.moments(group)
        names = [name if name in kept else None for name in (*self.slots, "", "")[:3]]
        known: dict[tuple[int, np.dtype[Any]], Numbers] = {}
        for p, g, fresh in due:
            state, w = self.state[p], writable(p)
            step, dtype = self._count(state, fresh), w.dtype
            if (numbers := known.get((step, dtype))) is None:
                numbers = known[step, dtype] = tuple(map(float, self.numbers(group, step)))
            limit = LIMITS.get(dtype)
            if (
                limit is None
                or (fresh and any(m.dtype != dtype for m in fresh.values()))
                or not np.vdot(g, g) < limit**2
            ):
                w -= self.update(w, g, state, step, group)
            else:
                on_arrays(rule, w, g, [name and state[name] for name in names], numbers)


def on_arrays(rule: Rule, w: Array, g: Array, moments: list[Array], numbers: Numbers) -> None:
    """One step in place, on pieces whose temporaries stay in cache."""
    if w.size > IN_CACHE:
        arrays = [None if array is None else array.reshape(-1) for array in (w, g, *moments)]
        for start in range(0, w.size, IN_CACHE):
            piece: list[Array] = [
                None if array is None else array[start : start + IN_CACHE] for array in arrays
            ]
            on_arrays(rule, piece[0], piece[1], piece[2:], numbers)
        return
    a, b, c = moments
    change, *new = rule(w, g, a, b, c, numbers)
    w -= change
    for old, moment in zip(moments, new):
        if moment is not old:
            old[...] = moment
