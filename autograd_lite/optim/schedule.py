"""What every learning-rate schedule shares: its state, and its tie to the optimizer's groups."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from .optimizer import Optimizer
from .states import copied


class Schedule:
    """A schedule's state is its attributes, and the optimizer's rates at that moment."""

    # Entries that a state may have or lack: it may be PyTorch's, or of format version 1.
    optional: tuple[str, ...] = (
        *("_last_lr", "lr_lambdas", "first_epoch"),
        *("_step_count", "_is_initial", "_get_lr_called_within_step", "verbose"),
    )

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a schedule needs an optimizer, not {type(optimizer).__name__}")
        self.optimizer = optimizer
        self.last_epoch = 0

    def get_last_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set_rates(self, rates: list[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, self._for_each_group("the schedule", rates)):
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        state = {name: state_of(value) for name, value in vars(self).items() if name != "optimizer"}
        return state | {"_last_lr": copied(self.get_last_lr())}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take this state and give the optimizer its rates, or change nothing and say what does not fit."""
        before = self.state_dict()
        own, given = before.keys() - self.optional, state_dict.keys() - self.optional
        if own != given:
            raise ValueError(
                f"this state does not fit the {type(self).__name__}: "
                f"missing {sorted(own - given)}, unexpected {sorted(given - own)}"
            )
        try:
            self._take(state_dict)
        except BaseException:
            self._take(before)
            raise

    def _take(self, state: Mapping[str, Any]) -> None:
        for name in vars(self).keys() & state.keys():
            setattr(self, name, restored(getattr(self, name), state[name]))
        if "_last_lr" in state:
            self._set_rates(copied(state["_last_lr"]))

    def _for_each_group(self, name: str, given: Any) -> list[Any]:
        count = len(self.optimizer.param_groups)
        items = list(given) if isinstance(given, (list, tuple)) or np.ndim(given) else [given] * count
        if len(items) != count:
            raise ValueError(f"{name} has {len(items)} entries, but the optimizer has {count} groups")
        return items

    def _with_new_groups(self, name: str, items: list[Any]) -> list[Any]:
        """A setting that all groups share also holds for a group that was added since."""
        added = len(self.optimizer.param_groups) - len(items)
        if added > 0 and items.count(items[0]) < len(items):
            raise ValueError(f"a group was added to the optimizer: append its entry to the schedule's {name}")
        return items + items[:1] * added


class LRScheduler(Schedule):
    """A schedule by epoch. A subclass defines `get_lr`, the rates for epoch `last_epoch`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        super().__init__(optimizer)
        if last_epoch != -1 and any("initial_lr" not in group for group in optimizer.param_groups):
            raise ValueError("last_epoch resumes a schedule: load the optimizer's state first")
        self.base_lrs: list[Any] = []
        self._adopt_new_groups()
        self.last_epoch = last_epoch
        self.first_epoch = last_epoch + 1  # the optimizer comes with this epoch's rate
        self.step()

    def get_lr(self) -> list[float]:
        raise NotImplementedError(f"{type(self).__name__} needs a get_lr() method")

    def step(self) -> None:
        self._adopt_new_groups()
        self.last_epoch += 1
        try:
            self._set_rates(list(self.get_lr()))
        except BaseException:
            self.last_epoch -= 1
            raise

    def _adopt_new_groups(self) -> None:
        for group in self.optimizer.param_groups[len(self.base_lrs) :]:
            self.base_lrs.append(group.setdefault("initial_lr", group["lr"]))

    def _restart(self) -> None:
        """Go to epoch 0, from the initial rates."""
        self._adopt_new_groups()
        self._set_rates([group["initial_lr"] for group in self.optimizer.param_groups])
        self.last_epoch, self.first_epoch = -1, 0
        self.step()


def is_code(value: Any) -> bool:
    """Whether this is restored in place: a function, another schedule, or a list of those."""
    if isinstance(value, (list, tuple)):
        return any(map(is_code, value))
    return callable(value) or isinstance(value, Schedule)


def is_data(value: Any) -> bool:
    if isinstance(value, (list, tuple, dict)):
        return all(map(is_data, value.items() if isinstance(value, dict) else value))
    return value is None or isinstance(value, (int, float, str, np.ndarray, np.generic))


def state_of(value: Any) -> Any:
    """A callable object's state is its `state_dict()`, or else its attributes that are plain data."""
    if not is_code(value):
        return copied(value)
    if isinstance(value, (list, tuple)):
        return [state_of(item) for item in value]
    if hasattr(value, "state_dict"):
        return value.state_dict()
    if inspect.isroutine(value) or inspect.isclass(value):
        return None
    return copied({name: item for name, item in getattr(value, "__dict__", {}).items() if is_data(item)})


def restored(value: Any, state: Any) -> Any:
    if not is_code(value):
        return copied(state)
    if isinstance(value, (list, tuple)):
        if len(state) > len(value) and value.count(value[0]) == len(value):
            value = [value[0]] * len(state)  # one function for all groups, of which some were added later
        if len(state) != len(value) and any(state):
            raise ValueError(f"this state is for {len(state)} schedules or functions, not {len(value)}")
        return [restored(item, entry) for item, entry in zip(value, state)] + list(value[len(state) :])
    if hasattr(value, "load_state_dict"):
        value.load_state_dict(state or {})
    elif state:
        vars(value).update(copied(state))
    return value
