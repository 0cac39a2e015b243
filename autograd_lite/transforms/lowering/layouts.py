"""Shapes and strides: how an instruction walks its arrays, and how its result lies in memory."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...kernels import opcodes as op
from ...kernels.large import runs

Sizes = tuple[int, ...]
SHORT = 8  # entries; a shorter row would leave a vector partly empty
remembered = lru_cache(maxsize=4096)  # a loop asks the same questions in every step
broadcast_shapes = remembered(np.broadcast_shapes)


class View(NamedTuple):
    """Entries of one buffer, from the address `at`."""

    at: int
    shape: Sizes
    strides: Sizes


class Layout(NamedTuple):
    """The axes that an instruction walks, outermost first, and the strides of `out`, `a`, `b` and `c`."""

    shape: Sizes
    strides: tuple[Sizes, ...]
    depth: int = 0
    steps: Sizes = (0, 0, 0, 0)


@remembered
def dense(shape: Sizes, order: Sizes | None = None) -> Sizes:
    """Strides that leave no gaps, with the axes in this order. Other axes get 0, as do those of length 1."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step if shape[axis] > 1 else 0
        step *= shape[axis]
    return tuple(strides)


@remembered
def stretched(shape: Sizes, strides: Sizes, new: Sizes) -> Sizes:
    """The strides after broadcasting."""
    return (0,) * (len(new) - len(shape)) + tuple([s if n > 1 else 0 for n, s in zip(shape, strides)])


@remembered
def memory_order(shape: Sizes, strides: Sizes) -> Sizes:
    """The axes along which entries differ, outermost first."""
    return tuple(
        sorted((i for i, n in enumerate(shape) if n > 1 and strides[i]), key=lambda i: -abs(strides[i]))
    )


@remembered
def walk(shape: Sizes, order: Sizes, *strides: Sizes) -> Layout:
    order_strides = [tuple([own[axis] for axis in order]) for own in strides]
    unused = [(0,) * len(order)] * (4 - len(strides))
    return Layout(tuple([shape[axis] for axis in order]), (*order_strides, *unused))


class Plan(NamedTuple):
    shape: Sizes
    strides: Sizes
    size: int  # of the buffer, which holds a broadcast entry once
    order: Sizes
    layout: Layout
    scattered: Sizes  # the operands that must first be copied into this order


@remembered
def entrywise_plan(*operands: tuple[Sizes, Sizes]) -> Plan:
    """The result lies as its largest operand does. If none spans it, a short last axis goes outermost."""
    shape = broadcast_shapes(*[own for own, _ in operands])
    strides = [stretched(*operand, shape) for operand in operands]
    order = tuple(axis for axis in range(len(shape)) if any(own[axis] for own in strides))
    spanning = [own for own in strides if all(own[axis] for axis in order)]
    if spanning and order:
        orders = [memory_order(shape, own) for own in spanning]
        order = max(orders, key=lambda axes: min(shape[axes[-1]], SHORT))
    elif order and shape[order[-1]] < SHORT <= shape[order[-2]]:
        order = order[-1:] + order[:-1]
    out = dense(shape, order)
    scattered = tuple(i for i, own in enumerate(strides) if order and own[order[-1]] not in (0, 1))
    size = math.prod(shape[axis] for axis in order)
    return Plan(shape, out, size, order, walk(shape, order, out, *strides), scattered)


@remembered
def merged(layout: Layout) -> Layout:
    """For work entry by entry: as few axes as will do."""
    axes = runs(layout.shape, *layout.strides) or [(1, 1, 0, 0, 0)]
    shape, *strides = zip(*axes)
    return layout._replace(shape=shape, strides=tuple(strides))


def encoded(code: int, layout: Layout, arrays: Sequence[int], records: list[int]) -> int:
    """An instruction's first word. If it needs its layout, that is added to `records`, which start at 1."""
    if code < op.SUM_ROWS:
        layout = merged(layout)
        out, a, b, c = (own[-1] for own in layout.strides)
        if code >= op.POWER or out != 1 or not {a, b, c} <= {0, 1}:
            layout = layout._replace(depth=1)
        elif len(layout.shape) == 1 and layout.shape[0] < 1 << 20 and not any((*arrays, *layout.steps)):
            return code + op.FLAT + (a + 2 * b + 4 * c << 8) + (layout.shape[0] << 11)
    missing, start = 3 - len(layout.shape), len(records) + 1
    records += [*[1] * missing, *layout.shape, layout.depth]
    for array, step, strides in zip(arrays, layout.steps, layout.strides):
        records += [array, step, *[0] * missing, *strides]
    return code + (start << 8)
