"""The update rules. Each follows PyTorch's, step for step."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..arrays import Array
from ..nn.habits import explains_keywords
from .elementwise import Elementwise, Numbers
from .optimizer import Group

Result = tuple[Array, Array, Array, Array]


def descent(w: Array, g: Array, maximize: float, decay: float) -> Array:
    """The gradient to descend, with the pull of weight decay."""
    if maximize:
        g = -g
    return g + decay * w if decay else g


def with_momentum(direction: Array, velocity: Array, momentum: float, share: float, nesterov: float) -> Any:
    """The direction to take, and the velocity once it has taken in its share of `direction`.

    With Nesterov's form the stored parameter is the look-ahead point w + momentum * v, where the gradient
    is wanted. That point moves by the new direction plus momentum times the new velocity.
    """
    if not momentum:
        return direction, velocity
    velocity *= momentum
    velocity += direction if share == 1 else share * direction
    return direction + momentum * velocity if nesterov else velocity, velocity


def settings(given: dict[str, Any]) -> dict[str, Any]:
    """A constructor's own arguments, from its locals()."""
    return {name: value for name, value in given.items() if name not in ("self", "params", "__class__")}


def sgd(w: Array, g: Array, velocity: Array, b: Array, c: Array, numbers: Numbers) -> Result:
    maximize, decay, rate, momentum, share, nesterov = numbers
    direction, velocity = with_momentum(descent(w, g, maximize, decay), velocity, momentum, share, nesterov)
    return rate * direction, velocity, b, c


class SGD(Elementwise):
    rule, slots = sgd, ("momentum_buffer",)
    counts_steps = takes_squares = False

    @explains_keywords
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, settings(locals()))

    def moments(self, group: Group) -> dict[str, float]:
        return {"momentum_buffer": 0} if group["momentum"] else {}

    def rests(self, group: Group) -> bool:
        return not (group["momentum"] or group["weight_decay"])

    def numbers(self, group: Group, step: int) -> Numbers:
        share = 1 if step == 1 else 1 - group["dampening"]
        return (
            group["maximize"],
            group["weight_decay"],
            group["lr"],
            group["momentum"],
            share,
            group["nesterov"],
        )


def adagrad(w: Array, g: Array, total: Array, b: Array, c: Array, numbers: Numbers) -> Result:
    maximize, decay, rate, eps = numbers
    g = descent(w, g, maximize, decay)
    total += g * g
    return g / (np.sqrt(total) + eps) * rate, total, b, c


class Adagrad(Elementwise):
    rule, slots = adagrad, ("sum",)

    @explains_keywords
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, settings(locals()))

    def moments(self, group: Group) -> dict[str, float]:
        return {"sum": group["initial_accumulator_value"]}

    def rests(self, group: Group) -> bool:
        return group["eps"] > 0 and not group["weight_decay"]

    def numbers(self, group: Group, step: int) -> Numbers:
        rate = group["lr"] / (1 + (step - 1) * group["lr_decay"])
        return group["maximize"], group["weight_decay"], rate, group["eps"]


def rmsprop(w: Array, g: Array, velocity: Array, square: Array, mean: Array, numbers: Numbers) -> Result:
    maximize, decay, rate, eps, keep, take, centered, momentum, share, nesterov = numbers
    g = descent(w, g, maximize, decay)
    square *= keep
    square += take * g * g
    variance = square
    if centered:
        mean *= keep
        mean += take * g
        variance = square - np.minimum(mean * mean, square)  # rounding must not take it below 0
    direction, velocity = with_momentum(g / (np.sqrt(variance) + eps), velocity, momentum, share, nesterov)
    return rate * direction, velocity, square, mean


class RMSprop(Elementwise):
    """With `nesterov=True`, which PyTorch lacks, the momentum looks ahead as in SGD."""

    rule, slots = rmsprop, ("momentum_buffer", "square_avg", "grad_avg")

    @explains_keywords
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        nesterov: bool = False,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, settings(locals()))

    def check(self, group: Group) -> None:
        super().check(group)
        if group["alpha"] > 1:
            raise ValueError(f"alpha must be at most 1, not {group['alpha']}")

    def moments(self, group: Group) -> dict[str, float]:
        needed = {"square_avg": True, "momentum_buffer": group["momentum"], "grad_avg": group["centered"]}
        return {name: 0 for name in needed if needed[name]}

    def numbers(self, group: Group, step: int) -> Numbers:
        common = group["maximize"], group["weight_decay"], group["lr"], group["eps"]
        alpha = group["alpha"]
        return *common, alpha, 1 - alpha, group["centered"], group["momentum"], 1, group["nesterov"]


def adam(w: Array, g: Array, mean: Array, square: Array, peak: Array, numbers: Numbers) -> Result:
    maximize, decay, shrink, rate, eps, keep1, take1, keep2, take2, amsgrad = numbers
    g = descent(w, g, maximize, decay)
    mean *= keep1
    mean += take1 * g
    square *= keep2
    square += take2 * g * g
    if amsgrad:
        peak = np.maximum(peak, square)
    change = mean / (np.sqrt(peak if amsgrad else square) + eps)
    change *= rate
    if shrink:
        change += shrink * w
    return change, mean, square, peak


class Adam(Elementwise):
    rule, slots = adam, ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")

    @explains_keywords
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, settings(locals()))

    def check(self, group: Group) -> None:
        super().check(group)
        if len(group["betas"]) != 2 or max(group["betas"]) >= 1:
            raise ValueError(f"betas must be two numbers from 0 to below 1, not {group['betas']}")

    def moments(self, group: Group) -> dict[str, float]:
        both: dict[str, float] = {"exp_avg": 0, "exp_avg_sq": 0}
        return both | {"max_exp_avg_sq": 0} if group["amsgrad"] else both

    def numbers(self, group: Group, step: int) -> Numbers:
        (beta1, beta2), lr, decay = map(float, group["betas"]), group["lr"], group["weight_decay"]
        decays = (0, lr * decay) if group["decoupled_weight_decay"] else (decay, 0)
        root = math.sqrt(1 - beta2**step)  # both bias corrections are folded into the rate and eps
        rate, eps = lr * root / (1 - beta1**step), group["eps"] * root
        return group["maximize"], *decays, rate, eps, beta1, 1 - beta1, beta2, 1 - beta2, group["amsgrad"]


class AdamW(Adam):
    """Adam, with weight decay that shrinks the weights directly instead of joining the gradient."""

    @explains_keywords
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, decoupled_weight_decay=True
        )

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # Adam's state must not turn this into Adam
            group["decoupled_weight_decay"] = True
