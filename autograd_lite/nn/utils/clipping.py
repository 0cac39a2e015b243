"""Gradient clipping."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...engine import Tensor
from ...ops.lengths import norm_of_all


def gradients_of(parameters: Tensor | Iterable[Tensor]) -> list[Any]:
    distinct = [parameters] if isinstance(parameters, Tensor) else dict.fromkeys(parameters)
    return [parameter.grad for parameter in distinct if parameter.grad is not None]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> np.float64:
    """Scale the gradients so that their joint norm is at most `max_norm`. Returns the norm they had."""
    if not (max_norm >= 0 and float(norm_type) > 0):
        raise ValueError(
            f"max_norm={max_norm} must not be negative, and norm_type={norm_type} must be positive"
        )
    grads = gradients_of(parameters)
    total = norm_of_all(np.array([norm_of_all(grad, float(norm_type)) for grad in grads]), float(norm_type))
    if not math.isfinite(total):
        if error_if_nonfinite:
            raise RuntimeError(
                f"the norm of the gradients is {total}: find the cause with ag.detect_anomaly()"
            )
    elif (factor := max_norm / (total + 1e-6)) < 1:
        for grad in grads:
            grad *= factor
    return np.float64(total)


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each entry of each gradient to `clip_value` either way."""
    if not clip_value >= 0:
        raise ValueError(f"clip_value must not be negative, but is {clip_value}")
    for grad in gradients_of(parameters):
        np.clip(grad, -clip_value, clip_value, out=grad)
