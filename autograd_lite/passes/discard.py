"""Keeping the NaNs of discarded values out of gradients.

In `where(x > 0, sqrt(x), 0)` a negative entry gets the gradient 0 * NaN, although the result never used
its root. Testing `g == 0` would not do: in `cbrt(x)**3` at 0 the zero is a real factor, and the answer
is not 0. So a pass that meets a NaN starts again, and carries a second quantity beside each gradient:
which entries the result used.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from .. import kernels
from ..arrays import Array, constant, node_of, within
from ..arrays.access import leaf
from ..arrays.indexing import Scattered, dense
from ..arrays.parts import conj
from ..arrays.tensor import needed_node
from ..core import RECORDER, Gradient, Node, Op, Pass, Tensor, interpreter, recording, value_of, wrap
from ..core.backward import Route, ancestors, as_tensors, first, wide_sum
from ..kernels import large
from .residuals import residuals
from .routes import between
from .watch import Step, fitted, plain


class MetNaN(Exception):
    pass


def any_nan(x: Array) -> Any:
    if type(x) is np.ndarray:
        if x.size >= 2 * large.LARGE and x.flags.c_contiguous:
            x = x.view(x.real.dtype)  # both parts of a complex number
            if kernels.serves(x.dtype, x.size // 8):
                return np.bool(kernels.nans.has_nan(x))
        x = x.size and x.item(x.argmax())  # argmax stops at the first NaN
    return np.bool(x != x)


def any_nan_among(arrays: Sequence[Array]) -> bool:
    """For real arrays. If together they are large, and all in C order, it takes one launch."""
    dtype = arrays[0].dtype
    if not kernels.serves(dtype, sum([x.size for x in arrays]) // 4):
        return any(map(math.isnan, [x.item(x.argmax()) for x in arrays if x.size]))
    if any(x.dtype is not dtype or not x.flags.c_contiguous for x in arrays):
        return any(map(any_nan, arrays))
    return bool(kernels.nans.has_nan(*arrays))


def batch_nan(op: Op, mapped: Sequence[bool], x: Array) -> Array:
    if interpreter.get() is RECORDER and not any_nan(value_of(x).ravel("K")):
        return np.zeros(len(x), bool)
    return np.isnan(x).any(tuple(range(1, x.ndim)))


has_nan = Op("has_nan", any_nan, batch=batch_nan)


def quick_sum(grad: Array, axes: tuple[int, ...]) -> Array:
    if isinstance(grad, Tensor) and grad.dtype in kernels.DTYPES:
        return grad.sum(axes)  # one op, which does not drift
    found = large.reduced(np.add, grad, axes, False)
    return wide_sum(grad, axes) if found is None else found


class Quick(Pass):
    """The core's pass, which gives up when a NaN would reach a hook or a result."""

    add, sum = staticmethod(large.add), staticmethod(quick_sum)
    may_give_up = True

    def __init__(self, targets: Collection[Node], route: Route | None, tensors: bool) -> None:
        super().__init__(targets, route, tensors)
        self.hooked: dict[Node, Array] = {}  # hooks run once, even if the pass starts again
        self.steps: list[Step] = []
        self.unsearched: list[Array] = []  # gradients of leaves, which can wait to be searched together

    def run(self, root: Node, seed: Any) -> None:
        super().run(root, conj(seed))
        # From the last, which may still be in the cache.
        if self.unsearched and self.may_give_up and any_nan_among(self.unsearched[::-1]):
            raise MetNaN

    def arrive(self, node: Node, g: Any) -> Gradient:
        if type(g) is np.ndarray and node.op is None and not node.hooks and g.dtype.kind == "f":
            self.unsearched.append(g := large.in_order(g) if g.size >= large.LARGE else g)
            return self.keep(node, g)
        if isinstance(g, Scattered):
            # The gradient of a large table stays in rows, if all that wants it is `.grad`.
            lazy = node.op is None and not node.hooks and self.route is None and not self.steps
            if (
                lazy
                and node.dtype.kind == "f"
                and (rows := g.as_rows()) is not None
                and not any_nan(rows.values)
            ):
                return self.keep(node, rows)
            g = g.dense()
        if node.op is None and g.size >= large.LARGE:
            g = large.in_order(g)  # as `.grad` must be
        if self.may_give_up and (has_nan(constant(g)) if self.tensors else any_nan(g)):
            raise MetNaN
        if is_complex := node.dtype.kind == "c":  # hooks and results get the gradient, not its conjugate
            g = g.conj()
        g = self.keep(node, self.hooked[node]) if node in self.hooked else super().arrive(node, g)
        if node.hooks:
            self.hooked[node] = g
        goes_on = is_complex and (node.parents if self.route is None else self.route.get(node))
        return g.conj() if goes_on else g  # type: ignore[no-any-return]


class Careful(Quick):
    used: dict[Node, Array]
    may_give_up = False

    def run(self, root: Node, seed: Any, used: Array = None) -> None:
        if used is None:  # zeros in the seed select, as a row of a Jacobian does, unless it is a variable
            used = np.asarray((value_of(seed) != 0) | (node_of(seed) is not None), seed.dtype)
        interpreter.get().wrote(None)  # what follows depends on the values in ways that no program could hold
        self.used = {root: used}
        self.support = supports(root)
        super().run(root, seed)

    def pull(self, node: Node, g: Any, wanted: Sequence[Node | None]) -> Sequence[Array]:
        op, used = node.op, self.used.pop(node)
        assert op is not None
        if op.takes_sparse:  # it only moves entries, and must not cost a sweep over all of them
            self.mark(wanted, op.vjp(used, None, node.args, wanted, node.params))
            return super().pull(node, g, wanted)
        used = np.asarray((dense(used) != 0) | (value_of(g) != 0), g.dtype)  # a hook may have added entries
        if op.definition is not None:
            return self.pull_definition(node, g, wanted, used)
        out, args = node.out, node.args
        if node.recompute or not (op.selects or op.elementwise):
            out, args = residuals(node, self.recomputed)
        if op.bilinear:
            masks = self.used_factors(node, args, used)
        else:
            masks = used_operands(op, out, args, node.params, used, wanted)
        self.mark(wanted, masks)
        if not (op.selects or op.elementwise or not op.built_in):
            cleaned = self.without_unused_operands(node, args, masks)
            if cleaned is not None:
                out = op(*cleaned, **node.params)
                return self.screened(op.vjp(g, out, cleaned, wanted, node.params), masks, wanted)
        if self.tensors:
            out, args = as_tensors(node, out, args)
        return self.screened(op.vjp(g, out, args, wanted, node.params), masks, wanted)

    def mark(self, parents: Sequence[Node | None], masks: Sequence[Array]) -> None:
        for parent, mask in zip(parents, masks):
            if parent is not None:
                mask = mask if isinstance(mask, Scattered) else fitted(np.abs(mask), parent)
                self.used[parent] = self.used[parent] + mask if parent in self.used else mask

    def screened(self, grads: Sequence[Array], masks: Sequence[Array], wanted: Sequence[Any]) -> list[Array]:
        return [without_unused_nans(*pair) if want else None for want, *pair in zip(wanted, grads, masks)]

    def used_factors(self, node: Node, args: Sequence[Array], used: Array) -> Sequence[Array]:
        """A factor that is 0 whatever the inputs leaves the other one unused, if that one is finite."""
        op = node.op
        assert op is not None
        ones = [None if arg is None else np.ones(np.shape(arg)) for arg in args]
        known = [support_of(parent, arg, self.support) for parent, arg in zip(node.parents, args)]
        factors = [one if mask is None else mask for mask, one in zip(known, ones)]
        present = [arg is not None for arg in args]
        reached, weighted = (op.vjp(used, None, given, present, node.params) for given in (ones, factors))
        return [
            None if arg is None else np.where(np.isfinite(arg), *pair)
            for arg, *pair in zip(args, weighted, reached)
        ]

    def without_unused_operands(self, node: Node, args: Sequence[Array], masks: Sequence[Array]) -> Any:
        """A rule like matmul's sums over entries, so unused NaNs must go before it runs, not after."""
        operands = as_tensors(node, None, args)[1] if self.tensors else list(args)
        cleaned = False
        for position, (arg, mask) in enumerate(zip(args, masks)):
            if mask is not None and is_inexact(arg):
                junk = ~np.isfinite(arg) & (fitted(np.abs(mask), arg) == 0)
                if junk.any():
                    operands[position], cleaned = np.where(junk, harmless(arg), operands[position]), True
        return operands if cleaned else None

    def pull_definition(
        self, node: Node, g: Array, wanted: Sequence[Node | None], used: Array
    ) -> list[Array]:
        """A kernel says nothing about which entries it used, so go through the ops that define it."""
        assert node.op is not None
        xs, y = expanded(
            node.op, as_tensors(node, None, residuals(node, self.recomputed)[1])[1], wanted, node.params
        )
        nodes: list[Any] = [want and node_of(x) for x, want in zip(xs, wanted)]
        targets, root = set(filter(None, nodes)), needed_node(y)
        inner = Careful(targets, between(list(targets), root), self.tensors)
        inner.run(root, conj(g), used)
        zeros = [want and np.zeros(want.shape, want.dtype) for want in wanted]
        self.mark(wanted, [dense(inner.used.get(x, zero)) for x, zero in zip(nodes, zeros)])
        return [conj(inner.found[x]) if x in inner.found else zero for x, zero in zip(nodes, zeros)]


identity = Op(
    "identity",
    lambda x: x,
    lambda g, out, x: g,
    reads_out=False,
    reads_args=False,
    elementwise=True,
    keeps_zeros=True,
)


def variable_on(t: Tensor) -> Tensor:
    """`t` behind a node of its own, which tells its gradient here from its gradient elsewhere."""
    if (node := node_of(t)) is None or node.released:
        t = wrap(value := RECORDER.read(t), leaf(value))
    result: Tensor = identity(t)
    return result


def restored(operands: Sequence[Array]) -> list[Array]:
    """Operands as tensors, where some may have been dropped."""
    values = [first(residuals(x, {})[0]) if type(x) is Node else None for x in operands]
    return [x if value is None else wrap(value, x) for x, value in zip(operands, values)]


def expanded(
    op: Op, operands: Sequence[Array], wanted: Sequence[Any], params: Any
) -> tuple[list[Array], Tensor]:
    """Record the definition of a kernel: its variables, and its result."""

    def run() -> tuple[list[Array], Tensor]:
        assert op.definition is not None
        xs = [variable_on(x) if want else x for x, want in zip(restored(operands), wanted)]
        y = op.definition(*xs, **params)
        return xs, y[0] if type(y) is tuple else y

    return within(recording, True, run)


def is_inexact(arg: object) -> bool:
    return isinstance(arg, (np.ndarray, np.generic)) and arg.dtype.kind in "fc"


def used_operands(
    op: Op, out: Array, args: Sequence[Array], params: Any, used: Array, wanted: Sequence[Any]
) -> Sequence[Array]:
    """For each operand, an array that is nonzero at the entries behind the `used` entries of the result."""
    if op.elementwise and not op.selects:
        return [used] * len(args)
    if not op.built_in:
        return [used_rows(used, out, arg) if want else None for arg, want in zip(args, wanted)]
    if interpreter.get() is not RECORDER:  # none of this is the user's computation
        return within(interpreter, RECORDER, used_operands, op, out, args, params, used, wanted)
    if op.selects:
        return within(recording, False, op.vjp, used, out, args, wanted, params)
    # Send NaN back from the used entries, with harmless operands, and see where it lands.
    floats = [is_inexact(arg) and op.differentiates(position) for position, arg in enumerate(args)]
    args = [harmless(arg) if is_float else arg for arg, is_float in zip(args, floats)]
    dye = np.where(used != 0, np.nan, used)
    try:
        dyed = list(map(dense, op.vjp(dye, op.forward(*args, **params), args, floats, params)))
    except (ValueError, ArithmeticError):  # the op rejects made-up operands: assume it used them all
        dyed = [np.full(np.shape(arg), np.nan if used.any() else 0) for arg in args]
    return [
        np.isnan(plain(grad)).astype(used.dtype) if is_float and grad is not None else None
        for grad, is_float in zip(dyed, floats)
    ]


def used_rows(used: Array, out: Array, arg: Array) -> Array:
    """A user's op is never run on made-up values, so only its shapes can tell what it used.

    Along the leading axes that the operand shares with the result, it is taken to work row by row.
    """
    shared = 0
    if np.isfinite(out[used != 0]).all():
        while shared < min(np.ndim(arg), used.ndim) and arg.shape[shared] == used.shape[shared]:
            shared += 1
    rows = used.any(tuple(range(shared, used.ndim)))
    return np.broadcast_to(np.reshape(rows, rows.shape + (1,) * (np.ndim(arg) - shared)), np.shape(arg)) * 1.0


def supports(root: Node) -> dict[Node, Array]:
    """For nodes with entries that are 0 whatever the inputs, an array that is 0 at just those entries.

    A recorded backward pass leaves such zeros where it met a discarded value.
    """
    found: dict[Node, Array] = {}
    budget = 1 << 24  # entries: a mask for each write of a long loop would take too much memory
    for node in ancestors(root):
        op = node.op
        if op is None or not op.keeps_zeros or node.released:
            continue
        if op.takes_sparse and (budget := budget - node.size) < 0:
            continue
        known = [support_of(*operand, found) for operand in zip(node.parents, node.args)]
        # Indices and conditions stay as they are.
        exact = [
            parent is None and np.asarray(arg).dtype.kind in "biu"
            for parent, arg in zip(node.parents, node.args)
        ]
        if any(
            mask is not None and (op.elementwise or op.bilinear or not same)
            for mask, same in zip(known, exact)
        ):
            masks = [
                arg
                if arg is None or (same and op.selects)
                else np.ones(np.shape(arg))
                if mask is None
                else mask
                for same, mask, arg in zip(exact, known, node.args)
            ]
            found[node] = np.not_equal(op.forward(*masks, **node.params), 0).astype(float)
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
    if isinstance(grad, Scattered):
        return grad
    poisoned = np.isnan(value_of(grad)) & (mask == 0)
    return np.where(poisoned, 0, grad) if poisoned.any() else grad
