"""What every optimizer shares: parameter groups, and the state kept beside each parameter."""

import contextvars
import inspect
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays import Array, assign, enable_grad, node_of, row_grad
from ..core import Tensor, interpreter, value_of
from .states import copied, fitted, matched_by_name

Group = dict[str, Any]
State = dict[str, Any]


class Optimizer:
    """A subclass defines `step`, as in PyTorch; or only `update`, and `moments` if it keeps arrays."""

    counts_steps = True  # whether "step" stands beside the moments
    _checked: Sequence[Any] = ()  # the settings at the last step

    def __init__(self, params: Iterable[Any], defaults: Mapping[str, Any]) -> None:
        if isinstance(params, (Tensor, dict)) or not isinstance(params, Iterable):
            raise TypeError("an optimizer takes model.parameters(), a list of tensors, or a list of groups")
        given = in_order(params)
        if not given:
            raise ValueError("the parameter list is empty: model.parameters() can be iterated only once")
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        self.state: defaultdict[Any, Any] = defaultdict(dict)
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def moments(self, group: Group) -> dict[str, float]:
        """The name and first value of each array kept beside a parameter."""
        return {}

    def update(self, w: Array, g: Array, state: State, step: int, group: Group) -> Array:
        """What to subtract from one parameter's weights `w`, given its gradient. It may change `state`."""
        raise NotImplementedError(f"{type(self).__name__} needs a step() or an update() method")

    def check(self, group: Group) -> None:
        """Raise ValueError if a setting is out of range."""

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        given = param_group["params"]
        given = [given] if isinstance(given, Tensor) else in_order(given)
        names = {item[1]: item[0] for item in reversed(given) if type(item) is tuple}
        params = [item[1] if type(item) is tuple else item for item in given]
        for p in params:
            if not isinstance(p, Tensor) or not p.is_leaf:
                what = "the result of an op" if isinstance(p, Tensor) else type(p).__name__
                raise TypeError(f"an optimizer updates leaf tensors, not {what}: pass nn.Parameter(value)")
        if not set(params).isdisjoint(p for group in self.param_groups for p in group["params"]):
            raise ValueError("a parameter is in two groups: keep it in one")
        group = {**self.defaults, **param_group, "params": list(dict.fromkeys(params))}
        if names:
            group["param_names"] = [names.get(p) for p in group["params"]]
        self.check(group)
        self.param_groups.append(group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for p in group["params"]:
                p.grad = None if set_to_none or p.grad is None else np.zeros_like(p.grad)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. `closure`, if given, is called first."""
        loss = None if closure is None else enable_grad(closure)()
        # In a context of its own, so that not even Ctrl-C can leave NumPy's warnings off.
        contextvars.copy_context().run(self._step)
        return loss

    def _step(self) -> None:
        # Whatever can be refused is refused before any weight changes.
        settings = [value for group in self.param_groups for value in group.values()]
        if len(settings) != len(self._checked) or not all(map(operator.is_, settings, self._checked)):
            for group in self.param_groups:
                self.check(group)
            self._checked = settings
        for group, due in [(group, self._due(group)) for group in self.param_groups]:
            self._advance(group, due)

    def _due(self, group: Group) -> list[tuple[Tensor, Array, State]]:
        """Each parameter that has a gradient, with it and with the moments that are new or were replaced.

        The gradient of an embedding's table may still be a pair of rows and their values.
        """
        moments, due = self.moments(group).items(), []
        interpreter.get().wrote(None)  # as reading a `.grad` would
        for p in group["params"]:
            g: Array = (node := node_of(p)) and node.grad
            if g is None:
                continue
            shape, dtype = p.shape, p.dtype
            if type(g) is not np.ndarray:
                g = rows if (rows := row_grad(p)) and rows[1].dtype == dtype else p.grad
            if type(g) is not tuple and (g.shape != shape or g.dtype != dtype):
                raise ValueError(
                    f"a parameter of {dtype} {shape} has a gradient of {g.dtype} {g.shape}: "
                    "call zero_grad() after changing either"
                )
            state, fresh = self.state.get(p, {}), {}
            for name, first in moments:
                m = state.get(name)
                if not (type(m) is np.ndarray and m.dtype == dtype and m.shape == shape and m.flags.carray):
                    fresh[name] = fitted(first_value(first, p) if m is None else m, p, name)
            due.append((p, g, fresh))
        return due

    def _advance(self, group: Group, due: list[tuple[Tensor, Array, State]]) -> None:
        for p, _, fresh in due:
            state, w = self.state[p], value_of(p)
            step = self._count(state, fresh)
            assign(p, np.asarray(w - self.update(w, p.grad, state, step, group), w.dtype, "C"))

    def _count(self, state: State, fresh: State) -> int:
        """Take the fresh moments into `state`, and return the number of the step that begins.

        Where steps are not counted, it is 1 if a moment is new, and otherwise 2.
        """
        if not self.counts_steps:
            if not fresh:
                return 2
            first = any(state.get(name) is None for name in fresh)
            state.update(fresh)
            return 1 if first else 2
        step = int(state.get("step", 0)) + 1
        if fresh:
            state.update(fresh)
        state["step"] = step
        return step

    def state_dict(self) -> dict[str, Any]:
        """A read-only snapshot, laid out as PyTorch's: parameters are numbered through the groups."""
        state = {key: entry for key, entry in self.state.items() if not isinstance(key, Tensor)}
        groups, numbers = [], itertools.count()
        for group in self.param_groups:
            groups.append({**group, "params": [next(numbers) for _ in group["params"]]})
            for number, p in zip(groups[-1]["params"], group["params"]):
                if entries := self.state.get(p):  # a setting changed since the last step may add a moment
                    state[number] = entries | {
                        name: 0 if name == "step" else fitted(first_value(first, p), p, name)
                        for name, first in self._required(group).items()
                        if name not in entries
                    }
        snapshot: dict[str, Any] = copied({"state": state, "param_groups": groups}, writeable=False)
        return snapshot

    def _required(self, group: Group) -> dict[str, float]:
        moments = self.moments(group)
        return {"step": 0, **moments} if moments and self.counts_steps else moments

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take this state, or change nothing and say what does not fit."""
        if not {"state", "param_groups"} <= state_dict.keys():
            raise ValueError(f"this is not an optimizer's state: it has the keys {list(state_dict)}")
        groups = self._saved_groups(copied(state_dict["param_groups"]))
        saved, problems = copied(state_dict["state"]), []
        state: defaultdict[Any, Any] = defaultdict(dict)
        for group, own in zip(groups, self.param_groups):
            for number, p in zip(group["params"], own["params"]):
                if not (entries := saved.pop(number, None)):
                    continue
                state[p] = entries
                for name in self._required(group):
                    try:
                        if name not in entries:
                            raise ValueError(f"missing: {name} of parameter {number}")
                        if name == "step":
                            entries[name] = int(entries[name])
                        elif entries[name] is not None:
                            entries[name] = fitted(entries[name], p, f"{name} of parameter {number}")
                    except ValueError as error:
                        problems.append(str(error))
        problems += [f"unexpected: the state of parameter {key}" for key in saved if type(key) is int]
        if problems:
            raise ValueError("\n  ".join([f"this state does not fit the {type(self).__name__}:", *problems]))
        state.update(saved)  # what a subclass keeps under keys of its own
        for group, own in zip(groups, self.param_groups):
            group.pop("param_names", None)
            group |= {key: own[key] for key in ("params", "param_names") if key in own}
            for key in own.keys() - group.keys():
                del own[key]
            own.update(group)
        self.__setstate__({"state": state, "param_groups": self.param_groups})

    def _saved_groups(self, groups: list[Group]) -> list[Group]:
        """The saved groups, checked, with their parameters' numbers in this optimizer's order."""
        name = type(self).__name__
        counts, needed = ([len(group["params"]) for group in each] for each in (groups, self.param_groups))
        if counts != needed:
            raise ValueError(f"this state has groups of {counts} parameters, but the {name} has {needed}")
        # A switch that the state lacks is one that its writer did not have, such as RMSprop's nesterov.
        switches = {key: False for key, value in self.defaults.items() if isinstance(value, bool)}
        groups = [switches | group for group in groups]
        for group in groups:
            if missing := sorted(self.defaults.keys() - group.keys()):
                raise ValueError(
                    f"this state lacks the settings {missing} of {name}: is it another optimizer's?"
                )
            # The next step checks the rate. A schedule that has run out may have left it below 0.
            self.check(group | {key: self.defaults[key] for key in self.defaults.keys() & {"lr"}})
        saved, own = names_in(groups), names_in(self.param_groups)
        return matched_by_name(groups, saved, own) if any(saved) and any(own) else groups

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """Subclasses written for PyTorch extend this, to fill in settings that a saved state lacks."""
        vars(self).update(state)

    def __repr__(self) -> str:
        lines = [
            f"  {len(group['params'])} parameters: "
            + ", ".join(f"{key}={group[key]!r}" for key in group if key not in ("params", "param_names"))
            for group in self.param_groups
        ]
        return "\n".join([f"{type(self).__name__}(", *lines, ")"])


def in_order(params: Iterable[Any]) -> list[Any]:
    if isinstance(params, (set, frozenset)):
        raise TypeError("a set has no fixed order, so saved state could not find its parameters: use a list")
    if inspect.isgenerator(params) and inspect.getgeneratorstate(params) == inspect.GEN_CLOSED:
        raise ValueError("the parameter list is empty: model.parameters() can be iterated only once")
    return list(params)


def names_in(groups: list[Group]) -> list[str | None]:
    return [name for group in groups for name in group.get("param_names", [None] * len(group["params"]))]


def first_value(first: float, p: Tensor) -> Array:
    """A moment before the first step. Each part of a complex number has a moment of its own."""
    value = complex(first, first) if p.dtype.kind == "c" else first
    return np.broadcast_to(value, p.shape)
