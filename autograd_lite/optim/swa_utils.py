"""Running averages of a model's weights: equally weighted (SWA), or exponential (EMA)."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..arrays import no_grad
from ..core import Tensor, value_of
from ..nn import Module

Average = Callable[[Any, Any, Any], Any]


def get_swa_avg_fn() -> Average:
    return lambda average, current, count: average + (current - average) / (int(count) + 1)


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must lie from 0 to 1, not {decay}")
    return lambda average, current, count: average + (1 - decay) * (current - average)


def get_swa_multi_avg_fn() -> Average:
    return in_place(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> Average:
    return in_place(get_ema_avg_fn(decay))


def in_place(avg_fn: Average) -> Average:
    """A function of one tensor's average, as one that updates a list of them."""

    @no_grad()
    def update(averages: list[Tensor], currents: list[Tensor], count: Any) -> None:
        for average, current in zip(averages, currents):
            average[...] = avg_fn(average, current, count)

    return update


class AveragedModel(Module):
    """A copy of `model`, as `.module`, whose weights are the average of those that it was shown.

    Buffers are averaged with `use_buffers`, and otherwise copied. So are integers and masks always.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        *,
        avg_fn: Average | None = None,
        multi_avg_fn: Average | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn and multi_avg_fn:
            raise ValueError("give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model)
        self.module.zero_grad()
        self.register_buffer("n_averaged", np.int64(0))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        own, given = ([*each.parameters(), *each.buffers()] for each in (self.module, model))
        if [t.shape for t in own] != [t.shape for t in given]:
            raise ValueError("this model's parameters and buffers differ in shape from the averaged model's")
        count = int(self.n_averaged)
        averaged = len(own) if self.use_buffers else len(list(self.module.parameters()))
        averages, currents = [], []
        for position, (average, current) in enumerate(zip(own, given)):
            if count and position < averaged and average.dtype.kind in "fc":
                averages.append(average)
                currents.append(current)
            else:
                average[...] = value_of(current)
        if averages:
            update = self.multi_avg_fn or in_place(self.avg_fn or get_swa_avg_fn())
            update(averages, currents, count)
        self.n_averaged[...] = count + 1


@no_grad()
def update_bn(loader: Iterable[Any], model: Module) -> None:
    """Measure batch norm's statistics again, over one epoch of inputs or of tuples that start with them."""
    modes = [(module, module.training) for module in model.modules()]
    norms: list[Any] = [module for module, _ in modes if hasattr(module, "reset_running_stats")]
    momenta = [norm.momentum for norm in norms]
    try:
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None
        model.train()
        for batch in loader if norms else ():
            model(batch[0] if isinstance(batch, (list, tuple)) else batch)
    finally:
        for norm, momentum in zip(norms, momenta):
            norm.momentum = momentum
        for module, mode in modes:
            module.training = mode
