"""Losses. `reduction` is "mean", "sum" or "none". Arguments after `*` are given by keyword."""

import math
from typing import Any

import numpy as np

from ... import kernels
from ...arrays import Array, constant, known
from ...core import RECORDER, Op, Tensor, as_tensor
from ...core.graph import current
from ...kernels import large
from ...ops.arguments import worth_a_kernel
from ...ops.batching import Mapped, all_mapped, over_axes
from ...ops.elementwise import sigmoid
from ...ops.fused import fused
from ...ops.logspace import log_softmax_forward, log_softmax_rule, quick_log_softmax
from ...ops.reductions import sum_over
from ...passes.watch import is_batched
from ..inputs import InputError, alike, check_choice, check_fraction, check_shape, floating, indices, within
from .activations import log1p_exp, log_softmax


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
huber = Op(
    "huber",
    lambda error, delta: (near := np.clip(error, -delta, delta)) * (error - 0.5 * near),
    lambda g, out, error, delta: g * np.clip(error, -delta, delta),
    elementwise=True,
)


def reduced(losses: Array, reduction: str) -> Tensor:
    check_choice("reduction", reduction, "mean", "sum", "none")
    if reduction == "none":
        return as_tensor(losses)
    return as_tensor(losses.mean() if reduction == "mean" and losses.size else losses.sum())


def pair(name: str, input: Any, target: Any) -> list[Any]:
    x, y = alike(input, target)
    if x.shape != y.shape:
        raise InputError(
            f"{name} got an input of shape {x.shape} and a target of shape {y.shape}: reshape one to match, "
            "since broadcasting would compare the wrong entries"
        )
    return [x, y]


def mean_square_of_difference(x: Array, y: Array) -> Array:
    """`x` receives `g * 2 * (x - y) / x.size`. `y` receives `g * 2 * (y - x) / x.size`."""
    return np.square(x - y).mean()


def squared_error(x: Array, y: Array, save: bool) -> tuple[Array, Array]:
    error = large.subtract(x, y)
    return sum_over(large.multiply(error, error), None) / x.size, error


def squared_error_vjp(g: Array, out: Any, wanted: Any, x: Array, y: Array) -> tuple[Array, Array]:
    grad = large.multiply(out[1], g * (2 / x.size))
    return grad, -grad if wanted[1] else None


mean_squared_error = fused(
    "mse_loss",
    mean_square_of_difference,
    squared_error,
    squared_error_vjp,
    lambda x, y: kernels.serves(x.dtype, x.size),
    reads_out=False,
    reads_args=False,
)


def mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    x, y = pair("mse_loss", input, target)
    if reduction == "mean" and x.size:
        return as_tensor(mean_squared_error(x, y))
    return reduced(np.square(x - y), reduction)


def l1_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    x, y = pair("l1_loss", input, target)
    return reduced(abs(x - y), reduction)


def huber_loss(input: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    if not delta > 0:
        raise InputError(f"delta must be positive, not {delta}")
    x, y = pair("huber_loss", input, target)
    return reduced(huber(x - y, delta=float(delta)), reduction)


def kl_div(input: Any, target: Any, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """The input holds log-probabilities. `reduction="batchmean"` gives the divergence per sample."""
    log_q, y = pair("kl_div", input, target)
    p = np.exp(y) if log_target else y
    log_p = np.where(p == 0, 0, y) if log_target else np.log(np.where(p == 0, 1, p))
    losses = weighted(p, log_p - log_q)
    if reduction == "batchmean":
        return reduced(losses, "sum") / max(len(log_q) if log_q.ndim else 1, 1)
    return reduced(losses, reduction)


# Two classes


def weighed(name: str, losses: Array, weight: Any) -> Array:
    if weight is None:
        return losses
    weight = as_tensor(weight, losses.dtype)
    tail = losses.shape[losses.ndim - weight.ndim :]
    if weight.ndim > losses.ndim or any(a not in (1, b) for a, b in zip(weight.shape, tail)):
        raise InputError(f"{name} got weights of shape {weight.shape} for an input of shape {losses.shape}")
    return weighted(weight, losses)


# The loss of a logit `z`, where the two classes have the weights `yes` and `no`.
logit_loss = Op(
    "logit_loss",
    lambda z, yes, no: (
        weighted_forward(yes, log1p_exp.forward(-z)) + weighted_forward(no, log1p_exp.forward(z))
    ),
    lambda g, out, z, yes, no: g * (no * sigmoid(z) - yes * sigmoid(-z)),
    lambda g, out, z, yes, no: g * log1p_exp(-z),
    lambda g, out, z, yes, no: g * log1p_exp(z),
    elementwise=True,
    reads_out=False,
)


def logit_losses(name: str, logits: Tensor, target: Tensor, pos_weight: Any = None) -> Array:
    return logit_loss(logits, weighed(name, target, pos_weight), 1 - target)


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Tensor:
    name = "binary_cross_entropy_with_logits"
    logits, y = pair(name, input, target)
    return reduced(weighed(name, logit_losses(name, logits, y, pos_weight), weight), reduction)


def floored_log(x: Array, log: np.ufunc) -> Array:
    """As in PyTorch, a log-probability stops at -100, so that a certain mistake has a finite loss."""
    with np.errstate(divide="ignore"):
        return np.maximum(log(x), -100)


def probability_rule(g: Array, out: Array, p: Array, y: Array) -> Array:
    """At exactly 0 or 1 the slope is its limit if the target agrees, and steep but finite if not."""
    tiny = p.dtype.type(max(1e-12, float(np.finfo(p.dtype).tiny)))
    return g * ((1 - y) / (1 - p + tiny * (p == 1)) - y / (p + tiny * (p == 0)))


probability_loss = Op(
    "binary_cross_entropy",
    lambda p, y: -(y * floored_log(p, np.log) + (1 - y) * floored_log(-p, np.log1p)),
    probability_rule,
    lambda g, out, p, y: g * (floored_log(-p, np.log1p) - floored_log(p, np.log)),
    elementwise=True,
)


def binary_cross_entropy(input: Any, target: Any, weight: Any = None, *, reduction: str = "mean") -> Tensor:
    """The input holds probabilities. Where a sigmoid rounded one towards 0 or 1, its logit is used."""
    name, remedy = "binary_cross_entropy", ": for raw scores use binary_cross_entropy_with_logits"
    p, y = pair(name, input, target)
    y = within(y, low=0, high=1, what="the target of binary_cross_entropy")
    if (logits := known(p, "logit")) is None:
        losses = probability_loss(within(p, low=0, high=1, what=f"the input of {name}", remedy=remedy), y)
    else:  # the other entries go through `p`, whose hooks and gradient the user may want
        rounded = np.minimum(constant(p), 1 - constant(p)) < np.sqrt(np.finfo(p.dtype).eps)
        losses = probability_loss(np.where(rounded, 0.5, p), y)
        losses = np.where(rounded, logit_losses(name, logits, y), losses)
    return reduced(weighed(name, losses, weight), reduction)


# Many classes


def class_rows(name: str, x: Tensor, target_shape: tuple[int, ...]) -> Tensor:
    """`x` as (samples, classes). Its class axis is the second, or the only one."""
    shape = x.shape
    if not shape or target_shape != (shape[:1] + shape[2:] if len(shape) > 1 else ()):
        raise InputError(
            f"{name} got an input of shape {x.shape} and a target of shape {target_shape}: an input of "
            "(batch, classes, ...) needs labels of (batch, ...), with no class axis"
        )
    if len(shape) == 2:
        return x
    return x[None] if x.ndim == 1 else x.transpose(0, *range(2, x.ndim), 1).reshape(-1, x.shape[1])


def kept_labels(labels: Array, classes: int, ignore_index: int) -> Array:
    """Which labels count. It refuses any that is neither a class nor ignored."""
    kept = labels != ignore_index
    if np.count_nonzero(stray := kept & (labels.view(np.uintp) >= classes)):  # unsigned, negatives are huge
        raise InputError(
            f"the target holds the label {labels[stray][0]}, but the input has {classes} classes: "
            f"labels run from 0 to {classes - 1}, or are ignore_index"
        )
    return kept


def all_count(labels: Array, classes: int, ignore_index: int) -> bool:
    """Whether each label is a class, and none can be ignored: the usual case, and a quick test."""
    unsigned = labels.view(np.uintp)
    return (
        bool(labels.size) and not 0 <= ignore_index < classes and unsigned.item(unsigned.argmax()) < classes
    )


def nll_forward(log_p: Array, labels: Array, ignore_index: int, mean: bool) -> Array:
    if all_count(labels, log_p.shape[1], ignore_index):
        picked = log_p[rows := np.arange(len(labels)), labels]
    else:
        rows = kept_labels(labels, log_p.shape[1], ignore_index).nonzero()[0]
        picked = log_p[rows, labels[rows]]
    if mean:
        return log_p.dtype.type(0 - np.add.reduce(picked, dtype=np.float64) / max(len(rows), 1))
    losses = np.zeros(len(labels), log_p.dtype)
    losses[rows] = -picked
    return losses


def nll_rule(g: Array, out: Array, log_p: Array, labels: Array, ignore_index: int, mean: bool) -> Array:
    """`log_p` receives `-g` at each row's label in `labels`, divided by the number of rows for a mean, and 0
    elsewhere.
    """
    kept = labels != ignore_index
    count = np.maximum(kept.sum(), 1).astype(np.promote_types(g.dtype, np.float32))
    share = (g / count).astype(g.dtype) if mean else g[:, None]
    return np.where(np.where(kept, labels, -1)[:, None] == np.arange(log_p.shape[1]), -share, 0)


def batch_nll(op: Op, mapped: Mapped, *operands: Array, ignore_index: int, mean: bool) -> Array:
    log_p, labels = all_mapped(mapped, operands)
    rows = log_p.reshape(labels.size, log_p.shape[-1])
    losses = op(rows, labels.reshape(-1), ignore_index=ignore_index, mean=False).reshape(labels.shape)
    if not mean:
        return losses
    return (losses.sum(1, np.float64) / np.maximum((labels != ignore_index).sum(1), 1)).astype(losses.dtype)


# Each row's negative log-likelihood, which is 0 for an ignored label; or the mean of those that count.
nll = Op("nll", nll_forward, nll_rule, None, selects=True, reads_out=False, reads_args=False, batch=batch_nll)


def nll_of_softmax(x: Array, labels: Array, ignore_index: int, mean: bool) -> Array:
    """`x` receives `g * (softmax(x) - one_hot(labels))`, divided by the number of rows for a mean, and 0 in
    ignored rows.
    """
    return nll(quick_log_softmax(x, axis=(1,)), labels, ignore_index=ignore_index, mean=mean)


def logits_forward(x: Array, labels: Array, save: bool, ignore_index: int, mean: bool) -> tuple[Array, ...]:
    if mean and not kernels.serves(x.dtype, 32 * x.size):
        return nll_forward(log_p := log_softmax_forward(x, (1,)), labels, ignore_index, mean), log_p
    count = len(labels)
    if not all_count(labels, x.shape[1], ignore_index):
        count = int(np.count_nonzero(kept_labels(labels, x.shape[1], ignore_index))) or 1
    found = kernels.softmax.cross_entropy(x, labels, ignore_index)
    if mean:
        return x.dtype.type(np.add.reduce(found[0]) / count), found.T, np.float64(count)
    return found[0].astype(x.dtype), found.T


def logits_backward(
    g: Array, out: Any, wanted: Any, x: Array, labels: Array, ignore_index: int, mean: bool
) -> Any:
    if not mean or len(out) == 3:
        found, share = np.ascontiguousarray(out[1].T), g / out[2] if mean else g
        return kernels.softmax.cross_entropy_vjp(share, found, x, labels, ignore_index), None
    log_p = out[1]
    if not all_count(labels, x.shape[1], ignore_index) or not log_p.item(log_p.argmin()) > -np.inf:
        return log_softmax_rule(nll_rule(g, None, log_p, labels, ignore_index, mean), log_p, x, (1,)), None
    grad = np.exp(log_p)
    grad[np.arange(len(labels)), labels] -= 1
    grad *= g / len(labels)
    return grad, None


def in_one_step(x: Tensor, labels: Tensor, ignore_index: int, mean: bool) -> bool:
    """On a few logits the definition's overhead is the cost, so their mean loss is one step in NumPy too."""
    dtype, size = x.dtype, math.prod(x.shape)
    if mean and size and dtype in kernels.DTYPES and kernels.forced_on is None and current() is RECORDER:
        return True
    return worth_a_kernel(x, 32)


nll_of_logits = fused(
    "cross_entropy",
    nll_of_softmax,
    logits_forward,
    logits_backward,
    in_one_step,
    reads_out=False,
    samples=lambda x, labels, ignore_index, mean: 0 if mean else 2,
)


def label_losses(
    name: str, x: Tensor, target: Any, weight: Any, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    given = indices(target, "class labels")
    rows, labels = class_rows(name, x, given.shape), given if given.ndim == 1 else given.reshape(-1)
    plain_mean = reduction == "mean" and weight is None and not smoothing
    if smoothing:  # which needs every log-probability
        rows = log_softmax(rows, 1)
    loss = nll if name == "nll_loss" or smoothing else nll_of_logits
    alone = (
        is_batched() and len(rows) == 1
    )  # its loss is the mean, and the examples can be the rows of one call
    losses = loss(rows, labels, ignore_index=int(ignore_index), mean=plain_mean and not alone)
    if plain_mean:
        return as_tensor(losses.sum() if alone else losses)
    kept: Any = labels != ignore_index
    shares = kept if weight is None else np.where(kept, weight[np.where(kept, labels, 0)], 0)
    if weight is not None:
        losses = weighted(shares, losses)
    if smoothing:
        spread = -weighed(name, rows, weight).mean(axis=1)
        losses = (1 - smoothing) * losses + smoothing * np.where(kept, spread, 0)
    if reduction != "mean":
        return reduced(losses.reshape(given.shape), reduction)
    total = shares.sum(dtype=np.float64)
    return as_tensor(losses.sum(dtype=np.float64) / np.where(total == 0, 1, total), x.dtype)


def checked_probabilities(p: Array, axis: int) -> Array:
    """Refuse labels that happen to have the input's shape. Whole numbers can only be one-hot."""
    not_one_hot = p.dtype.kind != "f" and ((p < 0).any() or (p.sum(axis) > 1).any())
    if not_one_hot or (p.ndim == 1 and (p > 1).any()) or (p.shape[axis] == 1 and (p != 1).any()):
        raise InputError(
            f"cross_entropy got an input and a target both of shape {p.shape}, but the target is not a "
            "probability for each class: labels of (batch,) need an input of (batch, classes); for one logit "
            "a sample, use binary_cross_entropy_with_logits"
        )
    return p


probabilities = Op(
    "probabilities",
    checked_probabilities,
    lambda g, out, p, axis: g,
    batch=lambda op, mapped, p, axis: over_axes(op, mapped, p, axis=axis) if p.ndim > 2 else NotImplemented,
    reads_out=False,
    reads_args=False,
    selects=True,
)


def class_weights(name: str, x: Tensor, weight: Any, reduction: str) -> Tensor | None:
    check_choice("reduction", reduction, "mean", "sum", "none")
    if weight is None:
        return None
    weights = as_tensor(weight, x.dtype)
    check_shape(f"for an input of shape {x.shape}, the weight of {name}", weights, x.shape[:2][-1:])
    return weights


def nll_loss(
    input: Any, target: Any, weight: Any = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """The input holds log-probabilities, and the target class labels."""
    x = floating(input)
    return label_losses(
        "nll_loss", x, target, class_weights("nll_loss", x, weight, reduction), ignore_index, reduction, 0
    )


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The input holds logits. The target holds class labels, or probabilities in the input's shape."""
    name, x = "cross_entropy", floating(input)
    check_fraction("label_smoothing", label_smoothing)
    weight = class_weights(name, x, weight, reduction)
    if np.shape(target) != x.shape or not x.ndim:
        return label_losses(name, x, target, weight, ignore_index, reduction, label_smoothing)
    axis = min(1, x.ndim - 1)
    x, p = alike(x, probabilities(as_tensor(target), axis=axis))
    if label_smoothing:
        p = p * (1 - label_smoothing) + label_smoothing / x.shape[axis]
    if weight is not None:
        p = p * weight.reshape(-1, *[1] * (x.ndim - 2))
    return reduced(-weighted(p, log_softmax(x, axis)).sum(axis), reduction)
