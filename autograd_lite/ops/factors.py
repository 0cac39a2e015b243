"""What the decompositions share. An op has one result, so each packs its factors along one axis."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ..arrays import Array
from ..arrays.indexing import getitem
from ..core import Op, value_of
from .batching import on_stacks
from .shape import reshaped
from .ties import final

Shapes = Sequence[tuple[int, ...]]


def pack(factors: Sequence[Array], a: Array) -> Array:
    batch = a.shape[:-2]
    return np.concatenate([x.reshape(*batch, math.prod(x.shape[len(batch) :])) for x in factors], -1)


def unpack(packed: Array, shapes: Shapes) -> list[Array]:
    ends = accumulate(map(math.prod, shapes))
    pieces = [
        getitem(packed, index=(..., slice(end - math.prod(own), end))) for own, end in zip(shapes, ends)
    ]
    return [reshaped(piece, shape=packed.shape[:-1] + own) for piece, own in zip(pieces, shapes)]


def seen(mask: Array) -> Array:
    """A mask that is seldom set, as a plain array. `jit` and `vmap` then depend only on its being empty."""
    return value_of(mask) if mask.any() else np.zeros(mask.shape, bool)


def check_rule(g: Array, out: Array, x: Array, a: Array, entries: Array, reason: str, once: bool) -> Array:
    if ((abs(value_of(g)) > 0) & entries).any():
        raise np.linalg.LinAlgError(reason)
    return final(g, a, reason=reason) if once else g


checked = Op(
    "check",
    lambda x, a, **params: x,
    check_rule,
    lambda g, out, x, a, **params: np.zeros_like(a),
    selects=True,
    batch=on_stacks,
)
undefined = Op(
    "undefined",
    lambda x, entries: x,
    lambda g, out, x, entries: g * np.where(entries, np.nan, 1).astype(g.dtype),
    elementwise=True,
)


def guarded(factor: Array, a: Array, entries: Array, reason: str, once: bool = True) -> Any:
    """A factor of `a` whose `entries` have no derivative: a pass that uses them raises `reason`.

    A gradient of 0 does not prove them unused, as in `V * log(w) @ V.T` at the identity. So they give
    NaN, which starts the careful pass of passes/discard.py, and that one shows `checked` what was used.
    With `once`, the other entries have a first derivative only.
    """
    if not factor.requires_grad or not (once or entries.any()):
        return factor
    return checked(undefined(factor, entries=entries), a, entries=entries, reason=reason, once=once)
