"""The losses that are one node each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine import Array, Fused, Op
from ...ops.elementwise import sigmoid
from ...ops.logspace import log_normalized
from ...ops.reductions import mean_forward
from .activations import softplus


def label_loss(logits: Array, labels: Array, scale: float | None) -> tuple[Array, Array]:
    """Each row's cross-entropy; or, given a `scale`, their sum times that."""
    if type(logits) is np.ndarray and logits.shape[1] < min(len(logits), 32):
        logits = np.asfortranarray(logits)  # NumPy reduces many short rows slowly
    log_p = log_normalized(logits, axis=(1,))
    picked = log_p[np.arange(len(labels)), labels]
    return -picked if scale is None else np.add.reduce(picked) * -scale, log_p


def label_loss_rule(
    g: Array, log_p: Array, wanted: Sequence[Any], logits: Array, labels: Array, scale: float | None
) -> list[Array]:
    grad = np.exp(log_p)
    grad[np.arange(len(labels)), labels] -= 1
    grad *= g[:, None] if scale is None else g * scale
    return [grad]


cross_entropy = Fused("cross_entropy", label_loss, label_loss_rule)


def squared_loss(x: Array, y: Array) -> tuple[Array, Array]:
    error = x - y
    return mean_forward(error * error, None, keepdims=False), error


def squared_loss_rule(g: Array, error: Array, wanted: Sequence[Any], x: Array, y: Array) -> list[Array]:
    grad = error * (g * (2 / x.size))
    return [grad, -grad if wanted[1] else None]


mean_squared_error = Fused("mse_loss", squared_loss, squared_loss_rule)


def weighted_forward(weight: Array, x: Array) -> Array:
    with np.errstate(invalid="ignore"):
        out = weight * x
    return np.where(weight == 0, 0, out) if np.isnan(out).any() else out


# A weight of 0 removes its term, even an infinite one: 0 * log(0) is 0 in a loss.
weighted = Op(
    "weighted",
    weighted_forward,
    lambda g, out, weight, x: g * x,
    lambda g, out, weight, x: g * weight,
    elementwise=True,
)


def logit_forward(z: Array, yes: Array, no: Array) -> Array:
    """The loss of a logit, where the two classes have the weights `yes` and `no`."""
    return weighted_forward(yes, softplus(-z)) + weighted_forward(no, softplus(z))


logit_loss = Op(
    "logit_loss",
    logit_forward,
    lambda g, out, z, yes, no: g * (no * sigmoid(z) - yes * sigmoid(-z)),
    lambda g, out, z, yes, no: g * softplus(-z),
    lambda g, out, z, yes, no: g * softplus(z),
    elementwise=True,
)

huber = Op(
    "huber",
    lambda error, delta: (near := np.clip(error, -delta, delta)) * (error - 0.5 * near),
    lambda g, out, error, delta: g * np.clip(error, -delta, delta),
    elementwise=True,
)


def floored_log(x: Array, log: np.ufunc) -> Array:
    """As in PyTorch, a log-probability stops at -100, so that a certain mistake has a finite loss."""
    with np.errstate(divide="ignore"):
        return np.maximum(log(x), -100)


def probability_rule(g: Array, out: Array, p: Array, y: Array) -> Array:
    """At exactly 0 or 1 the slope is its limit if the target agrees, and steep but finite if not."""
    tiny = p.dtype.type(1e-12)
    return g * ((1 - y) / (1 - p + tiny * (p == 1)) - y / (p + tiny * (p == 0)))


probability_loss = Op(
    "binary_cross_entropy",
    lambda p, y: -(y * floored_log(p, np.log) + (1 - y) * floored_log(-p, np.log1p)),
    probability_rule,
    lambda g, out, p, y: g * (floored_log(-p, np.log1p) - floored_log(p, np.log)),
    elementwise=True,
)
