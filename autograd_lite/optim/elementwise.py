"""Optimizers that treat each entry alone, so that one rule serves whole arrays and a compiled loop."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .. import kernels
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
PASSES = 4  # NumPy calls in the simplest rule, as `kernels.serves` counts work
IN_CACHE = 1 << 15  # entries


def writable(p: Tensor) -> Array:
    assign(p, w := p.numpy())
    return w


class Elementwise(Optimizer):
    """`rule(w, g, a, b, c, numbers)` returns what to subtract from `w`, and the new moments `a`, `b`, `c`.

    `slots` names those moments, and one that is not kept goes unused. A rule runs on arrays, whose moments
    it may change in place, and is compiled for vectors: of `np` it may use what `kernels.simd` has too.
    """

    rule: ClassVar[Rule]
    slots: ClassVar[tuple[str, ...]]
    takes_squares = True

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
            return super()._advance(group, due)
        np.seterr(all="ignore")  # an error half way would leave the state ahead of the weights
        rule, kept = type(self).rule, self.moments(group)
        names = [name if name in kept else None for name in (*self.slots, "", "")[:3]]
        work = PASSES * sum([g.size for _, g, _ in due])
        known = None
        for p, g, fresh in due:
            state, w = self.state[p], writable(p)
            step, dtype = self._count(state, fresh), w.dtype
            if known != (step, dtype):
                known, numbers = (step, dtype), tuple(map(float, self.numbers(group, step)))
                limit = LIMITS.get(dtype, math.inf) if self.takes_squares else math.inf
                sweep = dtype in LIMITS and (compiled if kernels.serves(dtype, work) else on_arrays)
            if not sweep or (fresh and any(moment.dtype != dtype for moment in fresh.values())):
                w -= self.update(w, g, state, step, group)
            elif not sweep(rule, w, g, [name and state[name] for name in names], numbers, limit):
                wide, huge = dict(state), abs(g) > limit
                w -= np.where(huge, self.update(w, g, wide, step, group), 0)
                state.update({name: np.where(huge, wide[name], state[name]) for name in kept})


def compiled(rule: Rule, w: Array, g: Array, moments: list[Array], numbers: Numbers, limit: float) -> bool:
    """One step in place, but for entries whose gradient exceeds `limit`. Says whether there were none."""
    a, b, c = moments
    kept, skipped = (a is not None) + 2 * (b is not None) + 4 * (c is not None), np.zeros(1, np.int64)
    arrays = w, np.ascontiguousarray(g), w if a is None else a, w if b is None else b, w if c is None else c
    kernels.updates.updater(rule)(kernels.shares(w.size), w.size, *arrays, kept, numbers, limit, skipped)
    return not skipped[0]


def on_arrays(rule: Rule, w: Array, g: Array, moments: list[Array], numbers: Numbers, limit: float) -> bool:
    """The same in NumPy, on pieces whose temporaries stay in cache."""
    if w.size > IN_CACHE:
        arrays, whole = [None if array is None else array.reshape(-1) for array in (w, g, *moments)], True
        for start in range(0, w.size, IN_CACHE):
            piece: list[Array] = [None if x is None else x[start : start + IN_CACHE] for x in arrays]
            whole &= on_arrays(rule, piece[0], piece[1], piece[2:], numbers, limit)
        return whole
    if limit < math.inf and not np.vdot(g, g) < limit * limit and (huge := abs(g) > limit).any():
        before = [(array, array[huge]) for array in (w, *moments) if array is not None]
        on_arrays(rule, w, g, moments, numbers, math.inf)
        for array, entries in before:
            array[huge] = entries
        return False
    a, b, c = moments
    change, *new = rule(w, g, a, b, c, numbers)
    w -= change
    for old, moment in zip(moments, new):
        if moment is not old:
            old[...] = moment
    return True
