"""Losses for predicting a quantity: a robust one, and the negative log-likelihoods of two distributions."""

import math
from typing import Any

import numpy as np

from ...arrays import constant
from ...core import Tensor
from ..habits import explains_keywords
from ..inputs import InputError, alike, within
from ..settings import NOT_NEGATIVE
from .losses import huber_loss, pair, reduced


@explains_keywords
def smooth_l1_loss(input: Any, target: Any, *, reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """Quadratic within `beta` of the target, and with slope 1 beyond."""
    NOT_NEGATIVE.check("beta", beta)
    x, y = pair("smooth_l1_loss", input, target)
    return huber_loss(x, y, reduction, beta) / float(beta) if beta else reduced(abs(x - y), reduction)


def check_fits(name: str, what: str, given: Tensor, x: Tensor) -> None:
    """`given` may be broadcast to the input's shape, but the input is never stretched to fit it."""
    if given.ndim > x.ndim or any(a not in (1, b) for a, b in zip(given.shape[::-1], x.shape[::-1])):
        raise InputError(
            f"{name} got an input of shape {x.shape} and a {what} of shape {given.shape}: reshape one to "
            "match"
        )


def gaussian_nll_loss(
    input: Any, target: Any, var: Any, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """The input holds means. `var` has their shape, or lacks the last axis, or is broadcast."""
    NOT_NEGATIVE.check("eps", eps)
    x, y, var = alike(input, target, var)
    if x.ndim and var.shape == x.shape[:-1]:
        var = var[..., None]
    check_fits("gaussian_nll_loss", "target", y, x)
    check_fits("gaussian_nll_loss", "var", var, x)
    var = within(var, low=0, high=math.inf, what="a variance", remedy=": predict it through exp or softplus")
    # As in PyTorch, a variance that is raised to eps keeps its gradient, so that it can grow again.
    var = np.where(var < eps, var - constant(var) + float(eps), var)
    losses = 0.5 * (np.log(var) + np.square(x - y) / var)
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)


@explains_keywords
def poisson_nll_loss(
    input: Any,
    target: Any,
    log_input: bool = True,
    full: bool = False,
    *,
    eps: float = 1e-8,
    reduction: str = "mean",
) -> Tensor:
    """The input holds rates, or their logarithms. `full` adds Stirling's approximation of log(target!)."""
    NOT_NEGATIVE.check("eps", eps)
    x, y = alike(input, target)
    check_fits("poisson_nll_loss", "target", y, x)
    losses = np.exp(x) - y * x if log_input else x - y * np.log(x + float(eps))
    if full:
        count = np.where(y > 1, y, 1)
        stirling = count * np.log(count) - count + 0.5 * np.log(2 * math.pi * count)
        losses = losses + np.where(y > 1, stirling, 0)
    return reduced(losses, reduction)
