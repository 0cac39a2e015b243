"""Losses. `reduction` is "mean", "sum" or "none". Arguments after `*` are given by keyword."""

from typing import Any

import numpy as np

from ...engine import Array, Node, Tensor, as_tensor, value_of, wrap
from ...ops.elementwise import sigmoid
from ..inputs import InputError, alike, check_choice, check_fraction, check_shape, floating, in_range, indices
from ..kernels import losses as kernels
from .activations import log_softmax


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


def mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    x, y = pair("mse_loss", input, target)
    if reduction == "mean" and x.size:
        return as_tensor(kernels.mean_squared_error(x, y))
    return reduced(np.square(x - y), reduction)


def l1_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    x, y = pair("l1_loss", input, target)
    return reduced(abs(x - y), reduction)


def huber_loss(input: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    if not delta > 0:
        raise InputError(f"delta must be positive, not {delta}")
    x, y = pair("huber_loss", input, target)
    return reduced(kernels.huber(x - y, delta=float(delta)), reduction)


def kl_div(input: Any, target: Any, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """The input holds log-probabilities. `reduction="batchmean"` gives the divergence per sample."""
    log_q, y = pair("kl_div", input, target)
    p = np.exp(y) if log_target else y
    log_p = np.where(p == 0, 0, y) if log_target else np.log(np.where(p == 0, 1, p))
    losses = kernels.weighted(p, log_p - log_q)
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
    return kernels.weighted(weight, losses)


def logit_losses(name: str, logits: Tensor, target: Tensor, pos_weight: Any = None) -> Array:
    return kernels.logit_loss(logits, weighed(name, target, pos_weight), 1 - target)


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Tensor:
    name = "binary_cross_entropy_with_logits"
    logits, y = pair(name, input, target)
    return reduced(weighed(name, logit_losses(name, logits, y, pos_weight), weight), reduction)


def binary_cross_entropy(input: Any, target: Any, weight: Any = None, *, reduction: str = "mean") -> Tensor:
    """The input holds probabilities. Where a sigmoid rounded one to 0 or 1, its logit is used instead."""
    name = "binary_cross_entropy"
    p, y = pair(name, input, target)
    for what, values in [("input", value_of(p)), ("target", value_of(y))]:
        if values.min(initial=0) < 0 or values.max(initial=1) > 1:
            raise InputError(
                f"{name} needs an {what} from 0 to 1, but it runs from {values.min()} to {values.max()}: "
                "for raw scores use binary_cross_entropy_with_logits"
            )
    rounded = np.minimum(value_of(p), 1 - value_of(p)) < np.sqrt(np.finfo(p.dtype).eps)
    logits = logits_behind(p._node) if rounded.any() else None
    if logits is not None:
        rounded &= np.isclose(sigmoid(value_of(logits)), value_of(p), atol=0)  # unless `.data` was edited
        p = np.where(rounded, 0.5, p)
    losses = kernels.probability_loss(p, y)
    if logits is not None:
        losses = np.where(rounded, logit_losses(name, logits, y), losses)
    return reduced(weighed(name, losses, weight), reduction)


REARRANGEMENTS = {"reshape", "transpose", "getitem", "copy", "astype", "identity", "concatenate", "stack"}


def logits_behind(node: Node | None) -> Tensor | None:
    """`z`, if the graph shows that the node's value is `sigmoid(z)`, perhaps rearranged since."""
    if node is None or node.op is None or node.released or not node.op.built_in:
        return None
    if node.op.name in (sigmoid.name, "expit"):
        return wrap(node.args[0], node.parents[0])
    if node.op.name not in REARRANGEMENTS:
        return None
    logits = list(map(logits_behind, node.parents))
    return None if any(z is None for z in logits) else as_tensor(node.op(*logits, **node.settings))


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


def label_losses(
    name: str, x: Tensor, target: Any, weight: Any, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    labels = indices(target, "class labels")
    shape, rows, labels = labels.shape, class_rows(name, x, labels.shape), labels.ravel()
    classes, kept = rows.shape[1], None
    if 0 <= ignore_index < classes or not in_range(labels, classes):
        kept = labels != ignore_index
        rows, labels = rows[kept], labels[kept]
        if not in_range(labels, classes):
            stray = labels[(labels < 0) | (labels >= classes)][0]
            raise InputError(
                f"{name} got the label {stray}, but an input of shape "
                f"{x.shape} has {classes} classes: labels run from 0 to {classes - 1}, or are ignore_index"
            )
    if name == "nll_loss":
        losses = -rows[np.arange(len(labels)), labels]
    elif weight is None and not smoothing and reduction == "mean":
        return as_tensor(kernels.cross_entropy(rows, labels=labels, scale=1 / max(len(labels), 1)))
    else:
        losses = kernels.cross_entropy(rows, labels=labels, scale=None)
    total: Any = len(labels)
    if weight is not None:
        losses, total = kernels.weighted(weight[labels], losses), weight[labels].sum()
    if smoothing:
        spread = -weighed(name, log_softmax(rows, axis=1), weight).mean(axis=1)
        losses = (1 - smoothing) * losses + smoothing * spread
    if reduction != "none":
        loss = reduced(losses, "sum")
        return loss / total if reduction == "mean" and total != 0 else loss
    if kept is not None:
        losses, some = wrap(np.zeros(len(kept), losses.dtype)), losses
        losses[kept] = some
    return as_tensor(losses.reshape(shape))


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
    x, p = alike(x, target)
    axis = min(1, x.ndim - 1)
    if (x.ndim == 1 and np.any(p > 1)) or (x.shape[axis] == 1 and np.any(p != 1)):
        raise InputError(
            f"{name} got an input and a target both of shape {x.shape}, but the target is not a probability "
            "for each class: labels of (batch,) need an input of (batch, classes); for one logit "
            "a sample, use binary_cross_entropy_with_logits"
        )
    if label_smoothing:
        p = p * (1 - label_smoothing) + label_smoothing / x.shape[axis]
    if weight is not None:
        p = p * weight.reshape(-1, *[1] * (x.ndim - 2))
    return reduced(-kernels.weighted(p, log_softmax(x, axis)).sum(axis), reduction)
