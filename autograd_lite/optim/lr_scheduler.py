"""Learning-rate schedules. Call `step()` once an epoch, after the optimizer's steps.

The step, linear and cosine schedules scale the rate that they find, so several can be used together.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .optimizer import Optimizer
from .schedule import LRScheduler as LRScheduler
from .schedule import Schedule


def check_positive(**given: float) -> None:
    for name, value in given.items():
        if not value > 0:
            raise ValueError(f"{name} must be positive, not {value}")


def half_cosine(progress: float) -> float:
    """Falls smoothly from 1 to 0 as `progress` goes from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2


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
    optional = (*Schedule.optional, "step_size")

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch)


class MultiStepLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        check_positive(gamma=gamma)
        self.milestones, self.gamma = dict(Counter(milestones)), gamma
        if any(epoch != int(epoch) for epoch in self.milestones):
            raise ValueError(f"milestones must be whole epochs, not {list(self.milestones)}: round them")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        resumed = self.last_epoch == self.first_epoch > 0
        times = 0 if resumed else self.milestones.get(self.last_epoch, 0)
        return [rate * self.gamma**times for rate in self.get_last_lr()]


class LinearLR(LRScheduler):
    """The rate times a factor that goes from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1 and total_iters >= 0):
            raise ValueError(
                f"start_factor={start_factor} must lie in (0, 1] and end_factor={end_factor} in [0, 1], "
                f"and total_iters={total_iters} must not be negative"
            )
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        epoch, total, scale = self.last_epoch, self.total_iters, 1.0
        if epoch == 0:
            scale = self.start_factor
        elif self.first_epoch < epoch <= total:
            before, now = (self.start_factor * (total - t) + self.end_factor * t for t in (epoch - 1, epoch))
            scale = now / before
        return [rate * scale for rate in self.get_last_lr()]


class CosineAnnealingLR(LRScheduler):
    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        check_positive(T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        epoch, low = self.last_epoch, self.eta_min
        if epoch == self.first_epoch:
            return self.get_last_lr()
        before, now = half_cosine((epoch - 1) / self.T_max), half_cosine(epoch / self.T_max)
        if (epoch - 1 - self.T_max) % (2 * self.T_max) == 0:  # leaving the trough, where `before` is 0
            return [rate + (base - low) * now for rate, base in zip(self.get_last_lr(), self.base_lrs)]
        return [low + (rate - low) * now / before for rate in self.get_last_lr()]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines from the first rate down to `eta_min`: `T_0` epochs, then each `T_mult` times as long."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if not (T_0 >= 1 and T_mult >= 1 and T_0 % 1 == T_mult % 1 == 0):
            raise ValueError(f"T_0={T_0} and T_mult={T_mult} must be positive whole numbers")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.T_i = T_0
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def step(self, epoch: float | None = None) -> None:
        """Go on by one epoch; or to `epoch`, which may be fractional."""
        if epoch is not None:
            if not 0 <= epoch < math.inf:
                raise ValueError(f"epoch must be finite and not negative, but is {epoch}")
            self.last_epoch, self.T_cur, self.T_i = math.floor(epoch) - 1, epoch, self.T_0
        else:
            self.T_cur += 1
        if self.T_mult == 1:
            self.T_cur %= self.T_i
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        super().step()

    def _restart(self) -> None:
        self.step(0)

    def get_lr(self) -> list[float]:
        share = half_cosine(self.T_cur / self.T_i)
        return [self.eta_min + (base - self.eta_min) * share for base in self.base_lrs]


class OneCycleLR(LRScheduler):
    """Up to `max_lr` and then far down, while the momentum goes the other way. Step it after each batch."""

    # PyTorch keeps the cycle's shape in another form. The constructor's is then used.
    optional = (
        *Schedule.optional,
        *("pct_start", "anneal_strategy", "three_phase", "div_factor", "final_div_factor"),
        *("max_lrs", "base_momenta", "max_momenta", "_schedule_phases", "_anneal_func_type", "use_beta1"),
    )

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        Schedule.__init__(self, optimizer)
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("give total_steps, or both epochs and steps_per_epoch")
            check_positive(epochs=epochs, steps_per_epoch=steps_per_epoch)
            total_steps = epochs * steps_per_epoch
        check_positive(total_steps=total_steps, div_factor=div_factor, final_div_factor=final_div_factor)
        if not 0 <= pct_start <= 1 or anneal_strategy not in ("cos", "linear"):
            raise ValueError(
                f"pct_start lies from 0 to 1 and anneal_strategy is 'cos' or 'linear', "
                f"not {pct_start} and {anneal_strategy!r}"
            )
        if cycle_momentum and not optimizer.defaults.keys() & {"momentum", "betas"}:
            raise ValueError(f"{type(optimizer).__name__} has no momentum: pass cycle_momentum=False")
        self.total_steps, self.pct_start, self.anneal_strategy = total_steps, pct_start, anneal_strategy
        self.cycle_momentum, self.three_phase = cycle_momentum, three_phase
        self.div_factor, self.final_div_factor = div_factor, final_div_factor
        self.max_lrs = self._for_each_group("max_lr", max_lr)
        self.base_momenta = self._for_each_group("base_momentum", base_momentum)
        self.max_momenta = self._for_each_group("max_momentum", max_momentum)
        for group, peak in zip(optimizer.param_groups, self.max_lrs if last_epoch == -1 else []):
            group["initial_lr"] = peak / div_factor
        super().__init__(optimizer, last_epoch)

    def _between(self, first: float, peak: float, last: float) -> float:
        """This step's value, on the curve that goes from `first` by `peak` to `last`."""
        top = self.pct_start * self.total_steps - 1
        knots = [
            (0, first),
            (top, peak),
            *[(2 * top, first)] * self.three_phase,
            (self.total_steps - 1, last),
        ]
        phase = next((i for i in range(1, len(knots)) if self.last_epoch <= knots[i][0]), len(knots) - 1)
        (start, before), (stop, after) = knots[phase - 1], knots[phase]
        progress = (self.last_epoch - start) / (stop - start) if stop != start else 1
        share = half_cosine(progress) if self.anneal_strategy == "cos" else 1 - progress
        return after + (before - after) * share

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"this cycle ended after {self.total_steps} steps: give it more total_steps")
        peaks = self._with_new_groups("max_lrs", self.max_lrs)
        self._set_momenta()
        return [
            self._between(p / self.div_factor, p, p / self.div_factor / self.final_div_factor) for p in peaks
        ]

    def _set_momenta(self) -> None:
        lows = self._with_new_groups("base_momenta", self.base_momenta)
        highs = self._with_new_groups("max_momenta", self.max_momenta)
        for group, low, high in zip(self.optimizer.param_groups if self.cycle_momentum else [], lows, highs):
            if "betas" in group:
                group["betas"] = (self._between(high, low, high), *group["betas"][1:])
            else:
                group["momentum"] = self._between(high, low, high)

    def _take(self, state: Mapping[str, Any]) -> None:
        super()._take(state)
        self._set_momenta()


class LambdaLR(LRScheduler):
    """The first rate times `lr_lambda(epoch)`: one function, or one for each group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        Schedule.__init__(self, optimizer)
        self.lr_lambdas = self._for_each_group("lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        self.lr_lambdas = self._with_new_groups("lr_lambdas", self.lr_lambdas)
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas)]

    def _take(self, state: Mapping[str, Any]) -> None:
        super()._take(state)
        if "_last_lr" not in state:
            self._adopt_new_groups()
            self._set_rates(self.get_lr())


class SequentialLR(LRScheduler):
    """One schedule after another. Each starts from the initial rate when its milestone is reached."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        Schedule.__init__(self, optimizer)
        if not all(isinstance(each, LRScheduler) and each.optimizer is optimizer for each in schedulers):
            raise ValueError("each schedule must be one of this optimizer's, and none a ReduceLROnPlateau")
        if len(milestones) != len(schedulers) - 1 or list(milestones) != sorted(milestones):
            raise ValueError(
                f"{len(schedulers)} schedules need a milestone between each two, in rising order, "
                f"not {list(milestones)}"
            )
        self._schedulers, self._milestones = list(schedulers), list(milestones)
        self._restart()
        for _ in range(last_epoch + 1):
            self.step()

    def _restart(self) -> None:
        self.last_epoch = -1
        self.step()

    def step(self) -> None:
        epoch = self.last_epoch + 1
        turn = bisect_right(self._milestones, epoch)
        if epoch == 0 or turn != bisect_right(self._milestones, epoch - 1):
            self._schedulers[turn]._restart()
        else:
            self._schedulers[turn].step()
        self.last_epoch = epoch

    def _take(self, state: Mapping[str, Any]) -> None:
        if len(state["_schedulers"]) != len(self._schedulers):
            raise ValueError(
                f"this state has {len(state['_schedulers'])} schedules, not {len(self._schedulers)}"
            )
        # Only the current schedule may leave its mark, such as a momentum, on the optimizer.
        groups = [dict(group) for group in self.optimizer.param_groups]
        super()._take(state)
        for group, before in zip(self.optimizer.param_groups, groups):
            group.update(before)
        turn = bisect_right(self._milestones, self.last_epoch)
        self._schedulers[turn].load_state_dict(state["_schedulers"][turn])


class ReduceLROnPlateau(Schedule):
    """Multiplies the rate by `factor` once the metric has not improved for more than `patience` epochs."""

    optional = (*Schedule.optional, "default_min_lr", "mode_worse")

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
        self.min_lrs = self._with_new_groups("min_lrs", self.min_lrs)
        self.last_epoch += 1
        relative = self.threshold_mode == "rel" and math.isfinite(self.best)
        gain = self.best - current if self.mode == "min" else current - self.best
        if gain > self.threshold * (abs(self.best) if relative else 1):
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
