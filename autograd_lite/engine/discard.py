"""A slower backward pass, for when the usual one meets a NaN.

In `where(x > 0, sqrt(x), 0)` a negative entry gets the gradient 0 * NaN, although the result never used
its root. Testing `g == 0` would not do: in `cbrt(x)**3` at 0 the zero is a real factor, and the answer
is not 0. So this pass carries a second quantity beside each gradient: which entries the result used.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .backward import Pass, recorded_values
from .forgetting import is_stand_in
from .graph import Array, Node, ancestors
from .mode import recording
from .tensor import Tensor, value_of
from .totals import Patch, Totals, unbroadcast


class CarefulPass(Pass):
    careful = True

    def run(self, root: Node, seed: Array) -> bool:
        # Zeros in the seed select, as a row of a Jacobian does, unless the seed is itself a variable.
        variable = isinstance(seed, Tensor) and seed.requires_grad
        used = np.asarray((value_of(seed) != 0) | variable, seed.dtype)
        self.used = Totals()
        self.used.add(root, used, used)
        self.support = supports(root)
        return super().run(root, seed)

    def pull(self, node: Node, g: Array, wanted: Sequence[Node | None]) -> Sequence[Array]:
        op, used = node.op, self.used.pending.pop(node)
        assert op is not None
        if op.consumes:  # only moves entries, and must not cost a sweep over all of them
            self.used.distribute(node, used, wanted, used_operands)
            return super().pull(node, g, wanted)
        used = np.asarray((used != 0) | (value_of(g) != 0), g.dtype)  # a hook may have added entries
        masks = used_operands(node, used, wanted)
        if op.name == "multiply" and op.built_in:
            # A factor that is 0 whatever the inputs leaves the other one unused.
            finite = np.isfinite(node.args[0]) & np.isfinite(node.args[1])
            others = map(support_of, node.parents[::-1], node.args[::-1], [self.support] * 2)
            masks = [used if other is None else used * ((other != 0) | ~finite) for other in others]
        self.used.distribute(node, used, wanted, lambda *_: masks)
        if op.selects or op.elementwise:
            grads = super().pull(node, g, wanted)
        else:
            grads = self.pull_mixing(node, g, wanted, masks)
        return [
            without_unused_nans(grad, mask) if want else None
            for want, grad, mask in zip(wanted, grads, masks)
        ]

    def pull_mixing(
        self, node: Node, g: Array, wanted: Sequence[Node | None], masks: Sequence[Array]
    ) -> Sequence[Array]:
        """A rule like matmul's sums over entries, so unused NaNs must go before it runs, not after."""
        assert node.op is not None
        args = recorded_values(node)[0] if self.record else list(node.args)
        cleaned = False
        for position, (arg, mask) in enumerate(zip(node.args, masks)):
            if mask is not None and (junk := ~np.isfinite(arg) & (unbroadcast(mask, arg) == 0)).any():
                args[position], cleaned = np.where(junk, harmless(arg), args[position]), True
        if not cleaned:
            return super().pull(node, g, wanted)
        out, saved = node.op.evaluate([value_of(arg) for arg in args], node.settings)
        if self.record:
            out = node.op(*args, **node.settings)
        return node.op.pullback(g, out, saved, wanted, args, node.settings)


def used_operands(node: Node, used: Array, wanted: Sequence[Any]) -> Sequence[Array]:
    """For each operand, an array that is nonzero at the entries behind the `used` entries of the result."""
    op = node.op
    assert op is not None
    with recording(False):
        if op.selects:
            return op.pullback(used, node.out, node.saved, wanted, node.args, node.settings)
        if op.elementwise:
            return [used] * len(node.args)
        # Send NaN back from the used entries, with harmless operands, and see where it lands.
        floats = [
            getattr(arg, "dtype", np.dtype(int)).kind == "f" and op.differentiates(position)
            for position, arg in enumerate(node.args)
        ]
        args = [harmless(arg) if is_float else arg for arg, is_float in zip(node.args, floats)]
        dye = np.where(used != 0, np.nan, used)
        try:
            dyed = op.pullback(dye, *op.evaluate(args, node.settings), floats, args, node.settings)
        except (ValueError, ArithmeticError):  # the op rejects made-up operands: assume it used them all
            dyed = [np.full(np.shape(arg), np.nan if used.any() else 0) for arg in args]
        return [
            np.isnan(grad).astype(used.dtype) if is_float and grad is not None else None
            for grad, is_float in zip(dyed, floats)
        ]


# Run on masks of 0 and 1, these ops give 0 exactly where zeros in their operands force a zero.
KEEP_ZEROS = {"add", "add.at", "divide", "multiply", "negative", "sum", "where"}
KEEP_ZEROS |= {"broadcast_to", "getitem", "reshape", "spread", "transpose"}


def supports(root: Node) -> dict[Node, Array]:
    """For nodes with entries that are 0 whatever the inputs, an array that is 0 at just those entries.

    A recorded backward pass leaves such zeros where it met a discarded value.
    """
    found: dict[Node, Array] = {}
    for node in ancestors(root):
        op = node.op
        if op is None or op.name not in KEEP_ZEROS or not op.built_in or node.released:
            continue
        if op.consumes and is_stand_in(node.out):  # filled in place: a mask for each write is too much
            continue
        known = [support_of(*operand, found) for operand in zip(node.parents, node.args)]
        if any(mask is not None for mask in known):
            masks = [np.ones(np.shape(arg)) if mask is None else mask for mask, arg in zip(known, node.args)]
            if op.name == "divide":
                masks[1] = np.ones_like(masks[1])
            found[node] = np.not_equal(op.evaluate(masks, node.settings)[0], 0).astype(float)
    return found


def support_of(parent: Node | None, arg: Array, found: dict[Node, Array]) -> Array:
    """None if no entry of this operand is known to be always 0."""
    if parent is not None:
        return found.get(parent)
    return None if arg is None or np.all(arg) else np.not_equal(arg, 0).astype(float)


def harmless(like: Array) -> Array:
    """Values in (0, 1) with no ties. As square matrices they are diagonally dominant."""
    values = np.random.default_rng(0).uniform(0.25, 0.5, like.shape)
    if like.ndim > 1 and like.shape[-1] == like.shape[-2]:
        values = np.where(np.eye(like.shape[-1]), values + 0.4, values / like.shape[-1])
    return np.asarray(values, like.dtype)


def without_unused_nans(grad: Array, mask: Array) -> Array:
    if type(grad) is Patch:
        return grad
    poisoned = np.isnan(value_of(grad)) & (mask == 0)
    return np.where(poisoned, 0, grad) if poisoned.any() else grad
