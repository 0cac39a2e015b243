"""The update rules. Each follows PyTorch's, step for step."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..engine import Array
from .optimizer import Group, Optimizer, State


def descent(w: Array, g: Array, group: Group, decay: bool = True) -> Array:
    """The gradient to descend, with the pull of weight decay."""
    g = -g if group["maximize"] else g
    return g + float(group["weight_decay"]) * w if decay and group["weight_decay"] else g


def blend(average: Array, new: Array, keep: float) -> None:
    """Move a running average towards `new`, in place."""
    average *= keep
    average += new * (1 - keep)


def over_root(direction: Array, square: Array, eps: float) -> Array:
    """`direction / (sqrt(square) + eps)`, in one new array."""
    out = np.sqrt(square)
    out += float(eps)
    return np.divide(direction, out, out=out)


def with_momentum(direction: Array, state: State, group: Group, share: float = 1.0) -> Array:
    """Add `direction` to the velocity.

    With Nesterov's form the stored parameter is the look-ahead point w + momentum * v, where the gradient
    is wanted. That point moves by the new direction plus momentum times the new velocity.
    """
    momentum = float(group["momentum"])
    if not momentum:
        return direction
    velocity = state["momentum_buffer"]
    velocity *= momentum
    velocity += direction if share == 1 else direction * share
    return direction + momentum * velocity if group["nesterov"] else velocity


def settings(given: dict[str, Any]) -> dict[str, Any]:
    """A constructor's own arguments, from its locals()."""
    return {name: value for name, value in given.items() if name not in ("self", "params", "__class__")}


class SGD(Optimizer):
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

    def update(self, w: Array, g: Array, state: State, step: int, group: Group) -> Array:
        share = 1 if step == 1 else 1 - float(group["dampening"])
        return with_momentum(descent(w, g, group), state, group, share) * float(group["lr"])


class Adagrad(Optimizer):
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

    def update(self, w: Array, g: Array, state: State, step: int, group: Group) -> Array:
        g = descent(w, g, group)
        state["sum"] += g * g
        return over_root(g, state["sum"], group["eps"]) * float(
            group["lr"] / (1 + (step - 1) * group["lr_decay"])
        )


class RMSprop(Optimizer):
    """With `nesterov=True`, which PyTorch lacks, the momentum looks ahead as in SGD."""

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

    def update(self, w: Array, g: Array, state: State, step: int, group: Group) -> Array:
        g, alpha, square = descent(w, g, group), float(group["alpha"]), state["square_avg"]
        blend(square, g * g, alpha)
        if group["centered"]:
            blend(state["grad_avg"], g, alpha)
            square = np.maximum(square - state["grad_avg"] ** 2, 0)  # rounding can take it below 0
        return with_momentum(over_root(g, square, group["eps"]), state, group) * float(group["lr"])


class Adam(Optimizer):
    decoupled = False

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
    ) -> None:
        super().__init__(params, settings(locals()) | {"decoupled_weight_decay": self.decoupled})

    def check(self, group: Group) -> None:
        super().check(group)
        if len(group["betas"]) != 2 or max(group["betas"]) >= 1:
            raise ValueError(f"betas must be two numbers from 0 to below 1, not {group['betas']}")

    def moments(self, group: Group) -> dict[str, float]:
        both: dict[str, float] = {"exp_avg": 0, "exp_avg_sq": 0}
        return both | {"max_exp_avg_sq": 0} if group["amsgrad"] else both

    def update(self, w: Array, g: Array, state: State, step: int, group: Group) -> Array:
        (beta1, beta2), lr, square = map(float, group["betas"]), float(group["lr"]), state["exp_avg_sq"]
        decoupled = group["decoupled_weight_decay"]
        g = descent(w, g, group, decay=not decoupled)
        blend(state["exp_avg"], g, beta1)
        blend(square, g * g, beta2)
        if group["amsgrad"]:
            square = np.maximum(state["max_exp_avg_sq"], square, out=state["max_exp_avg_sq"])
        root = math.sqrt(1 - beta2**step)  # both bias corrections are folded into scalars
        change = over_root(state["exp_avg"], square, group["eps"] * root)
        change *= lr * root / (1 - beta1**step)
        if decoupled and group["weight_decay"]:
            change += w * (lr * float(group["weight_decay"]))
        return change


class AdamW(Adam):
    """Adam, with weight decay that shrinks the weights directly instead of joining the gradient."""

    decoupled = True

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
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)
