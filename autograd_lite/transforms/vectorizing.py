"""`vmap`: trace a function on one example, then run each of its ops once on the whole batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..arrays import Array, follow, fresh, node_of
from ..arrays.modes import nested
from ..arrays.views import base_of
from ..core import Op, Tensor, as_tensor
from ..ops.batching import broadcasting
from .program import GuardFailed, Instruction, Ref, guard
from .signature import builder, flatten
from .trace import holds_tensors
from .tracer import Tracer
from .trees import branches, leaves, tree_map


class Batched:
    """A function from a list of tensors to a list of tensors, traced on one example."""

    def __init__(self, function: Callable[[list[Tensor]], list[Tensor]], example: Sequence[Tensor]) -> None:
        self.function = function
        tracer, given = Tracer(expands=True), [t.copy() for t in example]
        for t in given:
            tracer.add_input(t)
        try:
            self.first = tracer.run(function, given)
        except TypeError:  # it may be only for want of plain numbers, as in np.linalg.det(np.array([[t]]))
            self.first, tracer.pure = function([t.copy() for t in example]), False
        self.program = tracer.program(self.first)
        own = {id(t) for t in (*given, *self.first, *map(base_of, self.first))}
        self.pure = tracer.pure and all(t() is None or id(t()) in own for t in tracer.written)

    def __call__(self, batch: Sequence[Tensor], from_first: bool = True) -> list[Tensor]:
        """The results for each example, stacked. `from_first` says that the first is the traced one."""
        if self.pure:
            try:
                return self.at_once(batch)
            except GuardFailed:  # the examples take different paths through the Python code
                pass
        rows = [self.first] if from_first else []
        rows += [self.function([t[i].copy() for t in batch]) for i in range(len(rows), len(batch[0]))]
        if len({tuple(t.shape for t in row) for row in rows}) > 1:
            raise ValueError("vmap needs results of one shape for every example: pad them, or use np.where")
        return [as_tensor(list(column)) for column in zip(*rows)]

    def at_once(self, batch: Sequence[Tensor]) -> list[Array]:
        size, constants = len(batch[0]), self.program.constants

        def apply(instruction: Instruction, operands: list[Any]) -> Any:
            mapped = [type(x) is Ref and x.slot not in constants for x in instruction.operands]
            refs = [x for x in instruction.operands if type(x) is Ref and x.link is not None]
            if any((x.link in constants) != (x.slot in constants) for x in refs):
                raise GuardFailed  # a value was swapped behind its node's back, as through `.data`
            return on_batch(instruction.op, mapped, operands, instruction.params, size)

        results = self.program.replay(batch, apply)
        return [
            np.broadcast_to(t, (size, *t.shape)) if ref.slot in constants else t
            for t, ref in zip(results, self.program.outputs)
        ]


def on_batch(op: Op, mapped: Sequence[bool], operands: Sequence[Any], params: Any, size: int) -> Any:
    if op is guard:
        x, expected = operands
        if not np.all(x == expected):
            raise GuardFailed
        return ()
    rule = op.batch or (broadcasting if op.elementwise else None)
    if (
        rule is not None
        and any(mapped)
        and (out := rule(op, mapped, *operands, **params)) is not NotImplemented
    ):
        return tuple(map(as_tensor, out)) if type(out) is tuple else as_tensor(out)
    rows = [
        Op.__call__(op, *[x[i] if is_mapped else x for x, is_mapped in zip(operands, mapped)], **params)
        for i in range(size)
    ]
    return (
        tuple(as_tensor(list(column)) for column in zip(*rows)) if type(rows[0]) is tuple else as_tensor(rows)
    )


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

        empty = not sizes.pop()
        batched = Batched(call, [as_tensor(np.ones(t.shape[1:], t.dtype)) if empty else t[0] for t in flat])
        results = [t[None][:0] for t in batched.first] if empty else batched(flat)
        tensors = nested.get() or holds_tensors(given) or any(map(node_of, results))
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
    return t[0]


def exported(t: Tensor, as_tensors: bool) -> Any:
    return follow(fresh(t), fresh, t) if as_tensors else t.numpy()[()]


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
