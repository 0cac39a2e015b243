"""Following a NaN or an infinity to the op that first made it, entry by entry.

Only the entries that a result really used are followed, so a value that `where` or an index discarded is
never blamed, and neither is an infinity that the user supplied as a mask.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from heapq import heappop, heappush
from typing import Literal, NamedTuple

import numpy as np

from ..arrays import Array
from ..arrays.indexing import dense
from ..core import Node
from ..core.backward import first
from ..passes import Step
from ..passes.discard import is_inexact, used_operands
from ..passes.watch import fitted
from .words import number, printable

# The node that made a value, given the value and the parent that an op recorded for it.
Maker = Callable[[Node | None, Array], Node | None]


class Origin(NamedTuple):
    """`node` made the `entries` of `value`: as its result, in its rule, or not at all if they were given."""

    how: Literal["forward", "backward", "given"]
    node: Node
    value: Array
    entries: Array
    position: int = 0  # the operand that was given them, or that the rule was for
    step: Step | None = None

    @property
    def entry(self) -> tuple[int, ...]:
        """Of the first bad entry."""
        return tuple(map(int, np.argwhere(self.entries)[0]))

    @property
    def what(self) -> str:
        return number(np.asarray(self.value)[self.entry])

    @property
    def where(self) -> str:
        """Nothing for a single number."""
        count, size = np.count_nonzero(self.entries), np.size(self.value)
        return f"first at index {self.entry}, in {count} of {size} entries" if size > 1 else ""

    def event(self, operand: str) -> str:
        """What happened, given the name of the operand at `position`."""
        assert self.node.op is not None
        op = printable(self.node.op.name)
        return {
            "forward": f"{op} made {self.what} in the forward pass",
            "backward": f"{op} made {self.what} in the backward pass, as the gradient of {operand}",
            "given": f"{op} was given {self.what} in {operand}",
        }[self.how]

    @property
    def may_be_a_mask(self) -> bool:
        """Whether these are infinities that the user supplied: in an operand, or a param as of `pad`."""
        supplied = self.how == "given" or any(not_finite(item).any() for item in self.node.params.values())
        return supplied and not np.isnan(np.asarray(self.value)[self.entries]).any()


def not_finite(value: Array) -> Array:
    """True at each NaN and infinity."""
    return ~np.isfinite(value) if is_float(value) else np.False_


def is_float(value: Array) -> bool:
    return isinstance(value, (float, complex, np.inexact)) or is_inexact(value)


def recorded_maker(parent: Node | None, value: Array) -> Node | None:
    """`parent`, if an op made the value, and no write through `.data` has changed it since."""
    if parent is None or parent.op is None or parent.released or (out := first(parent.out)) is None:
        return None
    return parent if np.array_equal(out, value, equal_nan=True) else None


def result_origin(node: Node, value: Array, used: Array, maker: Maker) -> Origin | None:
    """What is wrong with the `used` entries of a result. An array may hold a mask, but a loss may not."""
    entries = not_finite(value) & used
    if not entries.any():
        return None
    origin = forward_origin(node, value, entries, maker)
    return origin if value.size == 1 or not origin.may_be_a_mask else None


def gradient_origin(steps: Sequence[Step], ends: dict[Node, Array], maker: Maker) -> Origin | None:
    """The rule that failed, or the forward op behind that: tanh(w * exp(1000)) is finite, its slope not."""
    origin = backward_origin(steps, ends)
    if origin is None:
        return None
    node = origin.node
    assert node.op is not None
    entries = not_finite(first(node.out)) & (origin.entries if node.op.elementwise else np.True_)
    suspects = [(node, first(node.out), entries)]
    if not entries.any():
        suspects = [
            (source, arg, not_finite(arg))
            for parent, arg in zip(node.parents, node.args)
            if not_finite(arg).any() and (source := maker(parent, arg))
        ]
    causes = (forward_origin(*suspect, maker) for suspect in suspects)
    return next((cause for cause in causes if not cause.may_be_a_mask), origin)


def forward_origin(node: Node, value: Array, entries: Array, maker: Maker) -> Origin:
    """Where the `entries` of `value`, the result of `node`, first stopped being finite."""
    origins = []
    queue, pending = [node.order], {node.order: (node, value, entries)}
    while queue:
        node, value, entries = pending.pop(heappop(queue))
        causes = operands_behind(node, value, entries)
        fresh = entries & ~explained(node, value, causes)
        if fresh.any():
            origins.append(Origin("forward", node, value, fresh))
        for position, behind in causes:
            arg = node.args[position]
            source = maker(node.parents[position], arg)
            if source is None:
                origins.append(Origin("given", node, arg, behind, position))
            elif source.order in pending:
                pending[source.order] = source, arg, behind | pending[source.order][2]
            else:
                pending[source.order] = source, arg, behind
                heappush(queue, source.order)
    return min(origins, key=lambda origin: (origin.may_be_a_mask, -origin.node.order, origin.how != "given"))


def operands_behind(node: Node, value: Array, entries: Array) -> list[tuple[int, Array]]:
    """Each operand with NaNs or infinities that went into the `entries` of the result, and where they are."""
    assert node.op is not None
    bad = [not_finite(arg) for arg in node.args]
    wanted = [bool(mask.any()) and node.op.differentiates(position) for position, mask in enumerate(bad)]
    masks: Sequence[Array] = [None] * len(bad)
    args = [np.asarray(arg) if type(arg) is float else arg for arg in node.args]
    if any(wanted):
        out = node.out if type(node.out) is tuple else value
        masks = used_operands(node.op, out, args, node.params, np.array(entries, value.dtype), wanted)
    used = [
        behind & (fitted(dense(mask), arg) != 0) if want and mask is not None else behind
        for arg, behind, want, mask in zip(args, bad, wanted, masks)
    ]
    if node.op.selects and node.op.elementwise and not any(map(np.any, used)):
        # A slope of 0 need not stop a value: dropout multiplies a NaN by 0, and floor keeps an infinity.
        used = [mask & (fitted(entries * 1.0, np.asarray(mask, float)) != 0) for mask in bad]
    if node.op.definition is not None and not any(map(np.any, used)):
        # What a fused op uses may depend on the values: a pool picks a NaN wherever it lies.
        used = [mask & np.isnan(arg) if mask.any() else mask for arg, mask in zip(args, bad)]
    return [(position, behind) for position, behind in enumerate(used) if behind.any()]


def explained(node: Node, value: Array, causes: Sequence[tuple[int, Array]]) -> Array:
    """The entries of the result that only pass on what an operand held. A NaN from infinities is new."""
    assert node.op is not None
    passed_on = np.False_
    for position, behind in causes:
        nan = behind & np.isnan(node.args[position])
        if not node.op.elementwise:
            behind, nan = behind.any(), nan.any()
        passed_on = passed_on | nan | (behind & np.isinf(value))
    return passed_on


def backward_origin(steps: Sequence[Step], ends: dict[Node, Array]) -> Origin | None:
    """The first step to make the NaNs or infinities at these entries of the gradients of these nodes."""
    wanted: dict[Node | None, Array] = defaultdict(lambda: np.False_, ends.items())
    origin = None
    for step in reversed(steps):  # from the leaves towards the result, so the last one found ran first
        node = step.node
        assert node.op is not None
        if not any(parent in wanted for parent in node.parents):
            continue
        incoming = not_finite(step.grad)
        for position, (parent, returned, amount) in enumerate(
            zip(node.parents, step.returned, step.contributions)
        ):
            if amount is None or parent not in wanted:
                continue
            entries = wanted[parent] & not_finite(amount)
            if not entries.any():
                continue
            if node.op.elementwise:
                inherited = incoming & entries
                fresh = entries & not_finite(returned) & ~incoming
            else:
                inherited, fresh = incoming, np.False_
            if fresh.any():
                origin = Origin("backward", node, returned, fresh, position, step)
            elif not inherited.any():
                origin = Origin("backward", node, amount, entries, position, step)
            if inherited.any():
                wanted[node] = wanted[node] | inherited
    return origin
