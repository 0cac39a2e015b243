"""Ties among sorted values: the entries of `sort`, eigenvalues and singular values.

A symmetric function of such values is smooth where two of them meet, although neither value is. The
chain rule then misses one term of the second derivative: the curvature of the function as the tie
splits. A rule adds it as `splitting(...) * displacement(x)`, whose value is 0.
"""

from contextvars import ContextVar
from typing import Any

import numpy as np

from ..arrays import Array, node_of
from ..arrays.parts import real
from ..core import Op
from ..passes import backpropagate
from .batching import on_stacks

probing = ContextVar("probing", default=False)


def tie_groups(ordered: Array, tolerance: Array = 0) -> Array:
    """A number for each entry, which it shares with the neighbours on the last axis that it ties with."""
    before, after = ordered[..., :-1], ordered[..., 1:]
    starts = np.ones(ordered.shape, bool)
    with np.errstate(invalid="ignore"):
        starts[..., 1:] = ~((before == after) | (abs(after - before) <= tolerance))
    return np.cumsum(starts).reshape(ordered.shape) - 1


def any_ties(groups: Array) -> bool:
    return bool(groups.size and groups.flat[-1] < groups.size - 1)


def group_means(x: Array, groups: Array) -> Array:
    if x.dtype.kind == "c":
        return group_means(x.real, groups) + group_means(x.imag, groups) * np.complex64(1j)
    flat = groups.ravel()
    return (np.bincount(flat, x.ravel()) / np.bincount(flat)).astype(x.dtype)[groups]


shared: Op = Op("share", group_means, lambda g, out, x, groups: shared(g, groups=groups), selects=True)


def splitting(g: Array, out: Array, place: Any, groups: Array, alone: Array = False) -> Array:
    """How fast `g`, the gradient of the values `out[place]`, pulls apart as each group of ties does.

    Values marked `alone` are tied with their own negatives. None if `g` does not depend on `out`.
    """
    root, target = node_of(g), node_of(out)
    if root is None or target is None or probing.get():
        return None
    ranks = np.arange(groups.size, dtype=float).reshape(groups.shape)
    probe = np.where(alone, 1, ranks - group_means(ranks, groups)).astype(g.dtype)
    token = probing.set(True)  # the ties that this pass meets add only zeros to it
    try:
        found = backpropagate(root, probe, [target], record=True).found
    finally:
        probing.reset(token)
    if target not in found:
        return None
    weights = np.nan_to_num(probe / group_means(probe * probe, groups))
    rate = shared(real(found[target][place]) * weights, groups=groups)
    return np.where(np.isfinite(rate), rate, 0)


def refuse(g: Array, out: Array, x: Array, source: Array, reason: str) -> Array:
    raise np.linalg.LinAlgError(reason)


# `x`, which raises if it is ever differentiated with respect to `source`.
final = Op("final", lambda x, source, reason: x, lambda g, out, x, source, reason: g, refuse, batch=on_stacks)

# Zeros that move as `x` does, but can be differentiated only once.
displacement = Op(
    "displacement",
    lambda x, reason: np.zeros_like(x),
    lambda g, out, x, reason: final(g, x, reason=reason),
    elementwise=True,
)
