"""Ways in which a check can agree, or disagree, without having tested what the user meant."""

from typing import Any

import numpy as np

from ..arrays import Array, node_of
from ..core import value_of
from ..core.backward import ancestors
from ..transforms.surroundings import Surroundings
from .point import Point
from .report import Report, cannot_judge
from .subjects import Recorded
from .vectors import largest, scales, signed

IGNORED = (
    "f ignores {0}: if it reads the same array from outside, use the argument instead, as in "
    "`lambda w: loss(w)` and not `lambda _: loss(w)`"
)


def ignores(point: Point, position: int) -> bool:
    """Whether the results stay the same to the last bit, wherever that input goes."""
    x = point.values[position].ravel()
    if not point.y.size or not x.size:
        return False
    v, every = signed(point.rng, x.size) * scales(x), np.arange(x.size)
    far = 1e3 * (abs(x) + 1)
    return not any(point.change(point.moved(position, every, step)).any() for step in (v, -3 * v, far, -far))


def refuse_outside_reads(point: Point, f: Any, given: list[Any]) -> None:
    """The engine's 0 is right for an unused argument, but not what is meant if `f` holds the same array."""
    subject = point.subject
    if not isinstance(subject, Recorded) or all(claim.any() for claim in point.pull(point.finite * 1.0)):
        return
    xs, ys = subject.trace(point.given(point.values))
    used = {node for root in map(node_of, ys) if root for node in ancestors(root)}
    for position, (item, x) in enumerate(zip(given, xs)):
        if node_of(x) in used or sum(item is other for other in given) > 1 or not ignores(point, position):
            continue
        around = Surroundings(f)
        held = [*around.tensors, *(array for array, _ in around.arrays)]
        if any(np.array_equal(value_of(x), value_of(other)) for other in held):
            label = subject.inputs[position].label
            raise cannot_judge(f"the result does not depend on {label}", IGNORED.format(label))


def qualify_sum(point: Point, report: Report) -> None:
    """The gradient of a sum is the whole Jacobian only if each result depends on its own element alone."""
    for position, claim in enumerate(point.pull(point.finite * 1.0)):
        if claim is None or not claim.size or is_elementwise(point, position):
            continue
        report.scope = " for the sum of the results only"
        changes = [nudged(point, position, True) for _ in range(3)]
        if all(abs(change.sum()) < 3e-3 * largest(change) for change in changes):
            item = point.subject.inputs[position]
            raise cannot_judge(
                f"for {item.label}, grad= gave the gradient of the sum of the results, which is constant",
                f"return the Jacobian, of shape {point.outputs[0].shape + item.value.shape}, or pass vjp=",
            )


def is_elementwise(point: Point, position: int) -> bool:
    size = point.subject.inputs[position].value.size
    if size != point.outputs[0].size:
        return False
    halves = [np.arange(size) == 0, *(point.rng.random((5, size)) < 0.5)]
    return not any(nudged(point, position, half).reshape(size, -1)[~half].any() for half in halves)


def nudged(point: Point, position: int, chosen: Array) -> Array:
    """How the results change if the `chosen` elements of an input move a little."""
    x = point.values[position].reshape(point.subject.inputs[position].value.size, -1)
    v = 0.1 * signed(point.rng, x.shape) * np.maximum(scales(x), 1e-3) * np.reshape(chosen, (-1, 1))
    return np.nan_to_num(point.change(point.moved(position, np.arange(x.size), v.ravel())))
