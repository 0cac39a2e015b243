"""`vmap`: trace a function on one example, then run each of its ops once on the whole batch."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..arrays import Array, follow, fresh, node_of
from ..arrays.indexing import IN_PLACE
from ..arrays.modes import nested
from ..arrays.views import base_of
from ..core import RECORDER, Op, Tensor, as_tensor, interpreter, value_of, wrap
from ..core.graph import Params
from ..ops.batching import broadcasting
from ..passes.watch import plain
from .program import GuardFailed, Instruction, Program, Ref, guard
from .signature import builder, flatten
from .trace import holds_tensors
from .tracer import Tracer
from .trees import branches, leaves, tree_map

Function = Callable[[list[Tensor]], list[Tensor]]
# An instruction, which of its operands are mapped, and the slots that nothing after it reads.
Step = tuple[Op, Sequence[Any], Params, Sequence[int], list[bool], list[int]]
BLOCK = 1 << 25  # bytes of intermediate results
PER_OP = 1 << 18  # bytes, on average


class Batched:
    """A function from a list of tensors to a list of tensors, traced on one example."""

    def __init__(self, function: Function, example: Sequence[Tensor], size: int) -> None:
        self.function = function
        tracer, given = Tracer(size), [t.copy() for t in example]
        for t in given:
            tracer.add_input(t)
        try:
            self.first = tracer.run(function, given)
        except TypeError:  # it may be only for want of plain numbers, as in np.linalg.det(np.array([[t]]))
            self.first, tracer.pure = function([t.copy() for t in example]), False
        self.program = tracer.whole_program(self.first)
        self.watched = interpreter.get() is not RECORDER or any(
            x.link is not None for x in self.program.outputs
        )
        own = {id(t) for t in (*given, *self.first, *map(base_of, self.first))}
        self.pure = tracer.pure and all(t() is None or id(t()) in own for t in tracer.written)

    def __call__(self, batch: Sequence[Tensor], from_first: bool = True) -> list[Array]:
        """The results for each example, stacked. `from_first` says that the first is the traced one.

        They are tensors, or plain arrays that nothing else holds.
        """
        if self.pure:
            # The examples take different paths through the Python code, or one fails where it may be caught.
            with suppress(GuardFailed, np.linalg.LinAlgError):
                return self.on_tensors(batch) if self.watched else self.on_arrays(batch)
        return self.one_by_one(batch, from_first)

    def one_by_one(self, batch: Sequence[Tensor], from_first: bool) -> list[Array]:
        rows = [self.first] if from_first else []
        rows += [self.function([t[i].copy() for t in batch]) for i in range(len(rows), len(batch[0]))]
        if len({tuple(t.shape for t in row) for row in rows}) > 1:
            raise ValueError("vmap needs results of one shape for every example: pad them, or use np.where")
        return [as_tensor(list(column)) for column in zip(*rows)]

    def on_tensors(self, batch: Sequence[Tensor]) -> list[Array]:
        size, constants = len(batch[0]), self.program.constants

        def apply(instruction: Instruction, operands: list[Any]) -> Any:
            mapped = [type(x) is Ref and x.slot not in constants for x in instruction.operands]
            refs = [x for x in instruction.operands if type(x) is Ref and x.link is not None]
            if any((x.link in constants) != (x.slot in constants) for x in refs):
                raise GuardFailed  # a value was swapped behind its node's back, as through `.data`
            out = on_batch(instruction.op, mapped, operands, instruction.params, size)
            return tuple(map(as_tensor, out)) if type(out) is tuple else as_tensor(out)

        return self.for_all(self.pruned.replay(batch, apply), size)

    def on_arrays(self, batch: Sequence[Tensor]) -> list[Array]:
        """The same in less time, when nothing records or watches the ops."""
        size, program, constants = len(batch[0]), self.program, self.program.constants
        slots: dict[int, Any] = dict(enumerate(map(value_of, batch))) | constants
        for op, refs, params, results, mapped, done in self.steps:
            operands = [slots[x.slot] if type(x) is Ref else x for x in refs]
            for slot in done:
                slots.pop(slot, None)
            if op in IN_PLACE and mapped[0] and is_private(operands, 0):
                op = IN_PLACE[op]  # or a loop of writes would copy the whole batch at each step
            out = on_batch(op, mapped, operands, params, size)
            for slot, value in zip(results, out if type(out) is tuple else [out]):
                if slot not in done:
                    slots[slot] = value if type(value) is np.ndarray else plain(value)
            out = value = None  # so that `is_private` can tell
            operands.clear()
        found = self.for_all([slots[ref.slot] for ref in program.outputs], size)
        slots.clear()
        return [found[i] if is_private(found, i) else wrap(found[i]) for i in range(len(found))]

    @functools.cached_property
    def pruned(self) -> Program:
        return self.program.pruned()

    @functools.cached_property
    def steps(self) -> list[Step]:
        """The instructions that the values of the results need."""
        constants, needed, steps = self.program.constants, {ref.slot for ref in self.program.outputs}, []
        for op, operands, params, results in reversed(self.program.instructions):
            if op is guard or not needed.isdisjoint(results):
                mapped, done = [], [slot for slot in results if slot not in needed]
                for x in operands:
                    mapped.append(type(x) is Ref and x.slot not in constants)
                    if type(x) is Ref and x.slot not in needed:
                        needed.add(x.slot)
                        done.append(x.slot)
                steps.append((op, operands, params, results, mapped, done))
        return steps[::-1]

    def block_size(self) -> int:
        """How many examples to take at once: enough to pay for each op's Python, and no more."""
        sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in self.program.types]
        live = peak = total = sum(sizes[: self.program.inputs]) + 1
        largest = shared = 0
        for *_, results, _, done in self.steps:
            for slot in results:
                live, total, largest = live + sizes[slot], total + sizes[slot], max(largest, sizes[slot])
            peak = max(peak, live)
            for slot in done:
                if slot in self.program.constants:
                    shared = max(shared, sizes[slot])
                else:
                    live -= sizes[slot]
        # A block reads a large matrix once, however many examples it multiplies.
        quickest = max(len(self.steps) * PER_OP // total, 16 * (shared // (largest + 1)))
        return max(min(quickest, BLOCK // (total if self.watched else peak)), 1)

    def for_all(self, results: Sequence[Array], size: int) -> list[Array]:
        return [
            np.broadcast_to(x, (size, *x.shape)) if ref.slot in self.program.constants else x
            for x, ref in zip(results, self.program.outputs)
        ]


def holders(arrays: list[Array], position: int) -> int:
    """The references to an array, and to the one that owns its memory."""
    x = arrays[position]
    return sys.getrefcount(x) + (0 if x.base is None else sys.getrefcount(x.base))


ALONE = holders([np.empty(1)], 0), holders([np.empty(1)[:]], 0)


def is_private(arrays: list[Array], position: int) -> bool:
    """Whether this is a whole C-ordered array, which nothing but the list can reach."""
    count, x = holders(arrays, position), arrays[position]
    if x.base is None:
        return count == ALONE[0] and bool(x.flags.carray)
    whole = type(x.base) is np.ndarray and x.base.flags.owndata and x.base.nbytes == x.nbytes
    return count == ALONE[1] and whole and bool(x.flags.carray)


def on_batch(op: Op, mapped: Sequence[bool], operands: Sequence[Any], params: Params, size: int) -> Any:
    if op is guard:
        x, expected = operands
        if not (x == expected).all():
            raise GuardFailed
        return ()
    rule = op.batch or (broadcasting if op.elementwise else None)
    if rule and any(mapped) and (out := rule(op, mapped, *operands, **params)) is not NotImplemented:
        return out
    return looped(op, mapped, operands, params, size)


def looped(op: Op, mapped: Sequence[bool], operands: Sequence[Any], params: Params, size: int) -> Any:
    rows = [
        Op.__call__(op, *[x[i] if is_mapped else x for x, is_mapped in zip(operands, mapped)], **params)
        for i in range(size)
    ]
    return tuple(map(np.stack, zip(*rows))) if type(rows[0]) is tuple else np.stack(rows)


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """`f` for each example of a batch, with the results stacked, in far fewer steps than a loop takes.

    `in_axes` says which axis of each argument runs over the examples, or None if they share it. `out_axes`
    says where that axis goes in each result. Either is an int, or is nested as what it describes is.
    Keyword arguments are mapped over their first axis.
    """

    @functools.wraps(f, updated=())
    def run(*args: Any, **kwargs: Any) -> Any:
        given = args, kwargs
        axes = axes_for(args, tuple(in_axes) if isinstance(in_axes, list) else in_axes, "in_axes")
        axes += [0] * len(leaves(kwargs))
        batches = [batch_first(item, axis) for item, axis in zip(leaves(given), axes) if axis is not None]
        if len(sizes := {len(t) for t in batches}) != 1:
            raise ValueError(
                f"vmap needs one or more arguments to map, all with the same number of examples, "
                f"not {sorted(sizes)}: give in_axes None for an argument that the examples share"
            )
        flat: list[Tensor] = []
        flatten(batches, flat)
        build_examples = builder(batches)
        found: list[Any] = []

        def call(example: list[Tensor]) -> list[Tensor]:
            own, which = iter(build_examples(iter(example))), iter(axes)
            args, kwargs = tree_map(lambda item: item if next(which) is None else next(own), given)
            found[:] = [tree_map(as_result, f(*args, **kwargs))]
            results: list[Tensor] = []
            flatten(found[0], results)
            return results

        size = sizes.pop()
        example = [t[0] if size else as_tensor(np.ones(t.shape[1:], t.dtype)) for t in flat]
        batched = Batched(call, example, max(size, 1))
        results = batched(flat) if size else [t[None][:0] for t in batched.first]
        tensors = nested.get() or holds_tensors(given) or any(map(node_of, results))
        if tensors:
            results = [x if isinstance(x, Tensor) else wrap(x) for x in results]
        places = iter(axes_for(found[0], out_axes, "out_axes"))
        return tree_map(
            lambda t: exported(placed(t, next(places)), tensors), builder(found[0])(iter(results))
        )

    return run


def as_result(item: Any) -> Tensor:
    if not isinstance(item, (Tensor, int, float, complex, np.ndarray, np.generic)):
        raise TypeError(
            f"vmap can stack only arrays and numbers, but the function returned {type(item).__name__}"
        )
    return as_tensor(item)


def batch_first(item: Any, axis: int) -> Array:
    if not np.ndim(item):
        raise ValueError(f"vmap cannot map over a {type(item).__name__} with no axes: give it in_axes None")
    t: Array = as_tensor(item)
    return np.moveaxis(t, axis, 0) if normalize_axis_index(axis, t.ndim) else t


def placed(t: Array, axis: int | None) -> Array:
    if axis is not None:
        return np.moveaxis(t, 0, axis) if axis else t
    if not np.all((t == t[:1]) | (t != t)):
        raise ValueError("a result with out_axes None differs between the examples: give it an axis")
    return t[0].copy()


def exported(x: Array, as_tensors: bool) -> Any:
    if as_tensors:
        return follow(fresh(x), fresh, x)
    return (x.numpy() if isinstance(x, Tensor) else np.asarray(x, order="C"))[()]


def axes_for(tree: Any, axes: Any, name: str) -> list[int | None]:
    """An axis for each leaf of `tree`, where `axes` may stop short of the leaves."""
    if axes is None or isinstance(axes, (int, np.integer)):
        return [axes if axes is None else int(axes)] * len(leaves(tree))
    ours, theirs = dict(branches(tree) or ()), dict(branches(axes) or ())
    if not theirs or ours.keys() != theirs.keys():
        raise ValueError(
            f"{name} must be an int, None, or nested as its values are, with {list(ours)}, not {axes!r}"
        )
    return [axis for key, item in ours.items() for axis in axes_for(item, theirs[key], name)]
