"""Gradient clipping."""

import math
from collections.abc import Iterable

import numpy as np

from ...arrays import Array, row_grad
from ...core import Tensor
from ...ops.lengths import norm_of_all
from .vectors import listed


def gradients_of(parameters: Tensor | Iterable[Tensor]) -> list[Array]:
    """The arrays to change in place. Of an embedding's table, that is only the rows that were used."""
    grads = (rows[1] if (rows := row_grad(p)) else p.grad for p in dict.fromkeys(listed(parameters)))
    return [grad for grad in grads if grad is not None]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> np.float64:
    """Scale the gradients so that their joint norm is at most `max_norm`. Returns the norm they had."""
    if not (max_norm >= 0 and (order := float(norm_type)) > 0):
        raise ValueError(
            f"max_norm={max_norm} must not be negative, and norm_type={norm_type} must be positive"
        )
    grads = gradients_of(parameters)
    norms = [norm_of_all(grad.astype(np.float32) if grad.itemsize < 4 else grad, order) for grad in grads]
    total = norm_of_all(np.array(norms), order)
    if not math.isfinite(total):
        if error_if_nonfinite:
            raise RuntimeError(
                f"the norm of the gradients is {total}: find the cause with ag.detect_anomaly()"
            )
    elif (factor := float(max_norm) / (total + 1e-6)) < 1:
        for grad in grads:  # a factor below the dtype's range would lose its digits
            grad *= factor if factor > float(np.finfo(grad.dtype).tiny) else np.float64(factor)
    return np.float64(total)


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each entry of each gradient, or each part of a complex one, to `clip_value` either way."""
    if not clip_value >= 0:
        raise ValueError(f"clip_value must not be negative, but is {clip_value}")
    for grad in gradients_of(parameters):
        for part in (grad.real, grad.imag) if grad.dtype.kind == "c" else (grad,):
            np.clip(part, -clip_value, clip_value, out=part)
