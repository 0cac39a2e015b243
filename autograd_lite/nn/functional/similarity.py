"""Unit vectors and the angles between them."""

from typing import Any

import numpy as np

from ...arrays import fresh
from ...core import Tensor, as_tensor
from ..habits import explains_keywords
from ..inputs import InputError, alike, floating, widened
from ..settings import NOT_NEGATIVE


@explains_keywords
def normalize(input: Any, p: float = 2.0, axis: Any = 1, eps: float = 1e-12) -> Tensor:
    """`input` over its p-norm along `axis`, or over `eps` where that is larger."""
    NOT_NEGATIVE.check("eps", eps)
    x: Any = floating(input)
    if not x.ndim:
        return fresh(normalize(x[None], p, axis, eps).reshape(()))
    axes = tuple(axis) if np.ndim(axis) else axis
    if axes is not None and not all(-x.ndim <= each < x.ndim for each in np.ravel(axes)):
        raise InputError(f"an input of shape {x.shape} has no axis {axis}: for its last axis, give axis=-1")
    least = eps and max(float(eps), float(np.finfo(x.dtype).smallest_subnormal))  # 1e-12 is 0 in float16
    return as_tensor(x / np.linalg.vector_norm(x, ord=p, axis=axes, keepdims=True).clip(least))


@explains_keywords
def cosine_similarity(x1: Any, x2: Any, axis: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `axis`, after broadcasting."""
    a, b = alike(x1, x2)
    try:
        shape = np.broadcast_shapes(a.shape, b.shape) or (1,)
    except ValueError:
        raise InputError(f"cosine_similarity cannot broadcast shapes {a.shape} and {b.shape}") from None

    def unit(x: Any) -> Tensor:
        """Only `axis` is broadcast first, so that comparing all pairs normalises each vector once."""
        own = [1] * (len(shape) - x.ndim) + list(x.shape)
        if -len(shape) <= axis < len(shape):
            own[axis] = shape[axis]
        return normalize(np.broadcast_to(widened(x), own), 2, axis, eps)

    return as_tensor((unit(a) * unit(b)).sum(axis), a.dtype)
