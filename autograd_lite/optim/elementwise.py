"""Optimizers that treat each entry alone, so that one rule serves whole arrays and a compiled loop."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np

from .. import kernels
from ..arrays import Array, writable
from ..core import Tensor, value_of
from .optimizer import Group, Optimizer, State
from .states import fitted

Numbers = tuple[Any, ...]
Rule = Callable[[Array, Array, Array, Array, Array, Numbers], tuple[Array, Array, Array, Array]]
# A job is `rows, w, g, a, b, c`; `w` stands in for a moment that is not kept. Unless `rows` is WHOLE, `g` is
# the gradient of those rows of a table. The others have a gradient of 0, and stay if the rule `rests`.
Job = tuple[Array, Array, Array, Array, Array, Array]

# The squares of gradients up to these sizes can be added up for any length of training.
LIMITS = {np.dtype(np.float32): 1e14, np.dtype(np.float64): 1e145}
NUMERIC = {
    *("lr", "lr_decay", "weight_decay", "eps", "betas", "alpha"),
    *("momentum", "dampening", "initial_accumulator_value"),
}
PASSES = 4  # NumPy calls in the simplest rule, as `kernels.serves` counts work
CALL = 350  # entries that take as long as starting one such call
WHOLE = np.zeros(1, np.intp)  # the rows of a gradient that is not sparse: all of it is the first
IN_CACHE = 1 << 15  # entries whose temporaries stay in cache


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

    def rests(self, group: Group) -> bool:
        """Whether an entry whose gradient is 0 stays as it is, with its moments."""
        return False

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
        kept = self.moments(group)
        a, b, c = names = [name if name in kept else "" for name in (*self.slots, "", "")[:3]]
        # All come first: were one array already held, a parameter tied to it would be given a copy.
        work = PASSES * sum([writable(p).size + CALL for p, _, _ in due])
        batches: dict[tuple[int, Any], dict[Tensor, Job]] = defaultdict(dict)
        for p, g, fresh in due:
            state, w, rows = self.state[p], value_of(p), WHOLE
            step, dtype = self._count(state, fresh), w.dtype
            if dtype not in LIMITS or (fresh and any(moment.dtype != dtype for moment in fresh.values())):
                with np.errstate(all="ignore"):
                    w -= self.update(w, p.grad, state, step, group)
                continue
            if type(g) is tuple:
                rows, g = g if np.vdot(g[1], g[1]) < LIMITS[dtype] ** 2 else (WHOLE, p.grad)
            batches[step, dtype][p] = rows, w, g, state.get(a, w), state.get(b, w), state.get(c, w)
        for (step, dtype), jobs in batches.items():
            numbers = tuple(map(float, self.numbers(group, step)))
            limit = LIMITS[dtype] if self.takes_squares else math.inf
            sweep = kernels.updates.sweep if kernels.serves(dtype, work) else on_arrays
            if not sweep(type(self).rule, jobs.values(), names, numbers, limit, self.rests(group)):
                for p, (_, w, g, *_) in jobs.items():
                    self._update_huge(w, g, self.state[p], step, group)

    @np.errstate(all="ignore")
    def _update_huge(self, w: Array, g: Array, state: State, step: int, group: Group) -> None:
        """Update, in a wider dtype, the entries that a sweep skipped."""
        if (huge := abs(g) > LIMITS[w.dtype]).any():
            wide = dict(state)
            w -= np.where(huge, self.update(w, g, wide, step, group), 0)
            state.update({name: np.where(huge, wide[name], state[name]) for name in self.moments(group)})


@np.errstate(all="ignore")  # an error half way would leave the state ahead of the weights
def on_arrays(
    rule: Rule, jobs: Iterable[Job], names: list[str], numbers: Numbers, limit: float, rests: bool
) -> bool:
    """Take a step in place. It skips entries whose gradient exceeds `limit`, and says if there were none."""

    def piece(w: Array, g: Array, a: Array, b: Array, c: Array) -> bool:
        before = []
        if limit < math.inf and not np.vdot(g, g) < limit * limit and (huge := abs(g) > limit).any():
            before = [(array, array[huge]) for array in (w, a, b, c)]
        change, new_a, new_b, new_c = rule(w, g, a, b, c, numbers)
        w -= change
        if new_a is not a or new_b is not b or new_c is not c:
            for old, new in ((a, new_a), (b, new_b), (c, new_c)):
                old[...] = new
        for array, entries in before:
            array[huge] = entries
        return not before

    def whole(w: Array, g: Array, a: Array, b: Array, c: Array) -> bool:
        if w.size <= IN_CACHE:
            return piece(w, g, a, b, c)
        flat = [array.reshape(-1) for array in (w, g, a, b, c)]
        done = [piece(*[x[at : at + IN_CACHE] for x in flat]) for at in range(0, w.size, IN_CACHE)]
        return all(done)

    def by_rows(rows: Array, w: Array, g: Array, *moments: Array) -> bool:
        picked = w[rows]
        parts = [picked if moment is w else moment[rows] for moment in moments]
        whole(picked, g, *parts)
        if not rests:
            whole(w, np.broadcast_to(w.dtype.type(0), w.shape), *moments)
        for table, part in zip((w, *moments), (picked, *parts)):
            table[rows] = part
        return True

    done = [whole(*job[1:]) if job[0] is WHOLE else by_rows(*job) for job in jobs]
    return all(done)
