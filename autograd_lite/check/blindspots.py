"""Ways in which a check can agree, or disagree, without having tested what the user meant."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..core import Tensor
from ..transforms.surroundings import Surroundings
from .point import Point
from .report import Report, cannot_judge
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
    """A gradient of 0 is right for an ignored argument, but not what is meant if `f` holds that array."""
    claims = point.pull(point.finite * 1.0)
    for position, (item, claim) in enumerate(zip(given, claims)):
        if (
            isinstance(item, (np.ndarray, Tensor))
            and claim is not None
            and not claim.any()
            and ignores(point, position)
        ):
            around = Surroundings(f)
            held = [*around.tensors, *(array for array, _ in around.arrays)]
            others = [other for k, other in enumerate(given) if k != position]
            if any(item is other for other in held) and not any(item is other for other in others):
                label = point.subject.inputs[position].label
                raise cannot_judge(f"the result does not depend on {label}", IGNORED.format(label))


def qualify_sum(point: Point, report: Report) -> None:
    """The gradient of a sum is the whole Jacobian only if each result depends on its own element alone."""
    claims = point.pull(point.finite * 1.0)
    for position, (claim, item) in enumerate(zip(claims, point.subject.inputs)):
        if claim is None:
            continue
        x = point.values[position].ravel()
        v = 1e-2 * signed(point.rng, x.size) * np.maximum(scales(x), 1e-3)

        def moved(group: Array, v: Array = v, position: int = position) -> Array:
            return np.nan_to_num(point.change(point.moved(position, group, v[group])))

        every = moved(np.arange(x.size))
        half = np.flatnonzero(np.arange(item.value.size).repeat(x.size // item.value.size) % 2)
        if (
            item.value.size == point.outputs[0].size
            and not moved(half).reshape(item.value.size, -1)[::2].any()
        ):
            continue
        report.scope = " for the sum of the results only"
        if max(largest(claim * v), abs(every.sum()) / 10) < 1e-4 * largest(every):
            shape = point.outputs[0].shape + item.value.shape
            raise cannot_judge(
                f"for {item.label}, grad= gave the gradient of the sum of the results, which is constant",
                f"return the Jacobian, of shape {shape}, or pass vjp= instead",
            )
