"""Learning-rate schedules. Call `step()` once an epoch, after the optimizer's steps.

Each changes the rate that it finds in the optimizer, so several can be used together.
"""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .optimizer import Optimizer


class Schedule:
    """A schedule's attributes are its state, apart from the optimizer and any functions."""

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a schedule needs an optimizer, not {type(optimizer).__name__}")
        self.optimizer = optimizer
        self.last_epoch = 0

    def get_last_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        return copy.deepcopy({k: v for k, v in vars(self).items() if k not in ("optimizer", "lr_lambdas")})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        own, given = self.state_dict().keys(), state_dict.keys()
        if own != given:
            raise ValueError(
                f"this state does not fit the {type(self).__name__}: "
                f"missing {sorted(own - given)}, unexpected {sorted(given - own)}"
            )
        vars(self).update(copy.deepcopy(dict(state_dict)))

    def _for_each_group(self, name: str, given: Any) -> list[Any]:
        count = len(self.optimizer.param_groups)
        items = list(given) if isinstance(given, Sequence) else [given] * count
        if len(items) != count:
            raise ValueError(f"{name} has {len(items)} entries, but the optimizer has {count} groups")
        return items


class LRScheduler(Schedule):
    """A schedule by epoch. A subclass defines `get_lr`, the rates for epoch `last_epoch`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        super().__init__(optimizer)
        if last_epoch != -1 and any("initial_lr" not in group for group in optimizer.param_groups):
            raise ValueError("last_epoch resumes a schedule: load the optimizer's state first")
        self.base_lrs: list[Any] = [
            group.setdefault("initial_lr", group["lr"]) for group in optimizer.param_groups
        ]
        self.last_epoch = last_epoch
        self.first_epoch = last_epoch + 1  # the optimizer comes with this epoch's rate
        self.step()

    def get_lr(self) -> list[float]:
        raise NotImplementedError

    def step(self) -> None:
        self.last_epoch += 1
        for group, rate in zip(self.optimizer.param_groups, self.get_lr()):
            group["lr"] = rate


def check_positive(**given: float) -> None:
    for name, value in given.items():
        if not value > 0:
            raise ValueError(f"{name} must be positive, not {value}")


class StepLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        check_positive(step_size=step_size, gamma=gamma)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        due = self.last_epoch > self.first_epoch and self.last_epoch % self.step_size == 0
        return [rate * self.gamma if due else rate for rate in self.get_last_lr()]


class ExponentialLR(StepLR):
    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch)


class CosineAnnealingLR(LRScheduler):
    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        check_positive(T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        epoch, low = self.last_epoch, self.eta_min
        if epoch == self.first_epoch:
            return self.get_last_lr()
        before, now = ((1 + math.cos(math.pi * t / self.T_max)) / 2 for t in (epoch - 1, epoch))
        if (epoch - 1 - self.T_max) % (2 * self.T_max) == 0:  # leaving the trough, where `before` is 0
            return [rate + (base - low) * now for rate, base in zip(self.get_last_lr(), self.base_lrs)]
        return [low + (rate - low) * now / before for rate in self.get_last_lr()]


class LambdaLR(LRScheduler):
    """The first rate times `lr_lambda(epoch)`: one function, or one for each group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.optimizer = optimizer
        self.lr_lambdas = self._for_each_group("lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas)]


class ReduceLROnPlateau(Schedule):
    """Multiplies the rate by `factor` once the metric has not improved for more than `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(optimizer)
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError(
                f"mode is 'min' or 'max' and threshold_mode 'rel' or 'abs', not {mode!r}, {threshold_mode!r}"
            )
        if not 0 <= factor < 1:
            raise ValueError(f"factor must lie from 0 to below 1, not {factor}")
        self.mode, self.factor, self.patience, self.eps = mode, factor, patience, eps
        self.threshold, self.threshold_mode, self.cooldown = threshold, threshold_mode, cooldown
        self.min_lrs = self._for_each_group("min_lr", min_lr)
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0

    def step(self, metrics: Any) -> None:
        current = float(metrics.item() if hasattr(metrics, "item") else metrics)
        self.last_epoch += 1
        relative = self.threshold_mode == "rel" and math.isfinite(self.best)
        gain = self.best - current if self.mode == "min" else current - self.best
        if gain > self.threshold * (self.best if relative else 1):
            self.best, self.num_bad_epochs = current, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter > 0:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            for group, floor in zip(self.optimizer.param_groups, self.min_lrs):
                rate = max(group["lr"] * self.factor, floor)
                group["lr"] = rate if group["lr"] - rate > self.eps else group["lr"]
