"""What every optimizer shares: parameter groups, state, and applying an update rule quickly."""

import copy
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ..engine import Array, Tensor, recording
from .bundle import Bundle, bundled

Group = dict[str, Any]
State = dict[str, Any]


class Optimizer:
    """A subclass defines `update`, and `moments` if it keeps state."""

    def __init__(self, params: Iterable[Any], defaults: Mapping[str, Any]) -> None:
        if isinstance(params, (Tensor, dict)) or not isinstance(params, Iterable):
            raise TypeError("an optimizer takes model.parameters(), a list of tensors, or a list of groups")
        given = list(params)
        if not given:
            raise ValueError("the parameter list is empty: model.parameters() can be iterated only once")
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        self.state: dict[Tensor, State] = {}
        self._checked: dict[int, list[Any]] = {}
        self._plans: dict[int, tuple[Any, list[Bundle]]] = {}
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def moments(self, group: Group) -> dict[str, float]:
        """The name and first value of each array kept beside a parameter."""
        return {}

    def update(self, w: Array, g: Array, state: State, step: int, group: Group) -> Array:
        """What to subtract from the weights `w`. It works entry by entry, and updates `state` in place."""
        raise NotImplementedError

    def check(self, group: Group) -> None:
        for name in self.defaults:
            for value in group[name] if isinstance(group[name], (tuple, list)) else [group[name]]:
                if isinstance(value, str) or not value >= 0:
                    label = "the learning rate lr" if name == "lr" else name
                    raise ValueError(f"{label} must be a number that is not negative, not {group[name]!r}")
        if group.get("nesterov") and (not group["momentum"] or group.get("dampening")):
            raise ValueError("nesterov=True needs a positive momentum and no dampening")

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        given = param_group["params"]
        if isinstance(given, (set, frozenset)):
            raise TypeError(
                "a set has no fixed order, so saved state could not find its parameters: use a list"
            )
        params = [given] if isinstance(given, Tensor) else [p[1] if type(p) is tuple else p for p in given]
        for p in params:
            if not isinstance(p, Tensor) or not p.is_leaf:
                what = "the result of an op" if isinstance(p, Tensor) else type(p).__name__
                raise TypeError(f"an optimizer updates leaf tensors, not {what}: pass nn.Parameter(value)")
        if not set(params).isdisjoint(p for group in self.param_groups for p in group["params"]):
            raise ValueError("a parameter is in two groups: keep it in one")
        group = {**self.defaults, **param_group, "params": list(dict.fromkeys(params))}
        self.check(group)
        self.param_groups.append(group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for p in group["params"]:
                node = p._node
                if node is not None and node.tap.grad is not None:
                    node.tap.grad = None if set_to_none else np.zeros_like(node.tap.grad)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. `closure`, if given, is called first."""
        loss = None if closure is None else recording(True)(closure)()
        for position, group in enumerate(self.param_groups):
            settings = list(map(group.get, self.defaults))
            if self._checked.get(position) != settings:
                self.check(group)
                self._checked[position] = settings
        with np.errstate(all="ignore"):  # an error half way would leave the state ahead of the weights
            for position, group in enumerate(self.param_groups):
                for bundle in self._plan(position, group):
                    bundle.advance(self.update, group)
        return loss

    def _plan(self, position: int, group: Group) -> list[Bundle]:
        """The group's bundles, made again only when its active parameters or their state change."""
        moments, states = self.moments(group), self.state
        members = [
            (id(p), id(states.get(p)), p._value.dtype)
            for p in group["params"]
            if p._node is not None and p._node.tap.grad is not None
        ]
        if position not in self._plans or self._plans[position][0] != (moments, members):
            active = [p for p in group["params"] if p.grad is not None]
            bundles = bundled(active, moments, states)
            self._plans[position] = ((moments, [(id(p), id(states[p]), p.dtype) for p in active]), bundles)
        return self._plans[position][1]

    def state_dict(self) -> dict[str, Any]:
        """A snapshot, laid out as PyTorch's: parameters are numbered in order through the groups."""
        state, groups, numbers = {}, [], itertools.count()
        for group in self.param_groups:
            groups.append({**group, "params": [next(numbers) for _ in group["params"]]})
            for number, p in zip(groups[-1]["params"], group["params"]):
                if p in self.state:  # a setting changed since the last step may call for a new moment
                    fresh = {
                        k: np.full(p.shape, first, p.dtype)
                        for k, first in self.moments(group).items()
                        if k not in self.state[p]
                    }
                    state[number] = self.state[p] | fresh
        return copy.deepcopy({"state": state, "param_groups": groups})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take this state, or change nothing and say what does not fit."""
        name = type(self).__name__
        if not {"state", "param_groups"} <= state_dict.keys():
            raise ValueError(f"this is not an optimizer's state: it has the keys {list(state_dict)}")
        saved = copy.deepcopy(state_dict["param_groups"])
        counts, needed = ([len(group["params"]) for group in groups] for groups in (saved, self.param_groups))
        if counts != needed:
            raise ValueError(f"this state has groups of {counts} parameters, but the {name} has {needed}")
        state: dict[Tensor, State] = {}
        problems = []
        for group, own in zip(saved, self.param_groups):
            if missing := sorted(self.defaults.keys() - group.keys()):
                raise ValueError(
                    f"this state lacks the settings {missing} of {name}: is it another optimizer's?"
                )
            self.check(group)
            for number, p in zip(group["params"], own["params"]):
                if (entries := state_dict["state"].get(number)) is not None:
                    state[p] = {
                        key: np.array(value, p.dtype) for key, value in entries.items() if key != "step"
                    }
                    problems += [
                        f"{key} of parameter {number} has shape {value.shape}, not {p.shape}"
                        for key, value in state[p].items()
                        if value.shape != p.shape
                    ]
                    lacking = [key for key in ("step", *self.moments(group)) if key not in entries]
                    problems += [f"missing: {key} of parameter {number}" for key in lacking]
                    state[p]["step"] = int(entries.get("step", 0))
        if problems:
            raise ValueError("\n  ".join([f"this state does not fit the {name}:", *problems]))
        for group, own in zip(saved, self.param_groups):
            group["params"] = own["params"]
            own.clear()
            own.update(group)
        self.state, self._plans = state, {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_plans": {}}  # a copy of a view is no longer a view
