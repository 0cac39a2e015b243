"""Limited-memory BFGS, with PyTorch's arguments, state and stopping rules."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ..arrays import Array, assign, enable_grad
from ..core import Tensor, value_of
from .line_search import Trial, strong_wolfe
from .optimizer import Group, Optimizer, State
from .rules import settings


class LBFGS(Optimizer):
    """`step(closure)` takes up to `max_iter` steps. The closure clears the gradients, calls `backward()` and
    returns the loss. All parameters form one real vector, whose history is the first parameter's state.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        super().__init__(params, settings(locals()))

    def check(self, group: Group) -> None:
        if not (group["lr"] >= 0 and group["history_size"] >= 1):
            raise ValueError(
                f"the learning rate lr={group['lr']} must not be negative, "
                f"and history_size={group['history_size']} must be at least 1"
            )
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise ValueError(f"line_search_fn is None or 'strong_wolfe', not {group['line_search_fn']!r}")

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        if self.param_groups:
            raise ValueError("LBFGS moves all parameters together: give it one group")
        super().add_param_group(param_group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Returns the loss before the first of its steps."""
        if closure is None:
            raise TypeError("LBFGS evaluates the loss several times: call step(closure)")
        (group,) = self.param_groups
        self.check(group)
        params, rate, tolerance = group["params"], float(group["lr"]), group["tolerance_change"]
        losses: list[Any] = []  # only the first is kept

        def evaluate() -> tuple[float, Array]:
            if (loss := enable_grad(closure)()) is None:
                raise TypeError("the closure must return the loss")
            losses.append(loss if not losses else None)
            state["func_evals"] = state.get("func_evals", 0) + 1
            grads = [np.zeros(p.shape, p.dtype) if p.grad is None else p.grad for p in params]
            return float(np.asarray(value_of(loss)).item()), joined(grads)

        state = self.state[params[0]]
        loss, gradient = evaluate()
        for count in range(1, group["max_iter"] + 1):
            if largest(gradient) <= group["tolerance_grad"]:
                break
            history = remembered(state, gradient, group["history_size"])
            direction, before = descent_direction(history, gradient), loss
            slope = float(gradient @ direction)
            length = rate if state.get("n_iter") else rate * min(1, 1 / float(abs(gradient).sum()))
            stalled = slope > -tolerance
            if not stalled and group["line_search_fn"]:
                start, retries = Trial(0, loss, slope, gradient), group["max_eval"] - len(losses)
                found = search(evaluate, params, direction, start, length, retries)
                length = found.length
            if not stalled:
                place(joined(map(value_of, params)) + length * direction, params)
            history |= {"d": direction, "t": length, "prev_flat_grad": gradient, "prev_loss": loss}
            state.update(history, n_iter=state.get("n_iter", 0) + 1)
            if stalled or count == group["max_iter"]:
                break
            loss, gradient = (found.loss, found.gradient) if group["line_search_fn"] else evaluate()
            small = largest(length * direction) <= tolerance or abs(loss - before) < tolerance
            if small or len(losses) >= group["max_eval"]:
                break
        return losses[0]

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if {"state", "param_groups"} <= state_dict.keys():
            numbers = self._saved_groups(state_dict["param_groups"])[0]["params"]
            saved = state_dict["state"].get(min(numbers), {}).get("d")
            size = len(joined(map(value_of, self.param_groups[0]["params"])))
            if saved is not None and (len(saved) != size or numbers != sorted(numbers)):
                raise ValueError(
                    "this history is for parameters of other sizes or in another order: list them as before"
                )
        super().load_state_dict(state_dict)


def remembered(state: State, gradient: Array, size: int) -> State:
    """The history of steps and of the gradient's changes, with the latest if the loss curved up along it."""
    if not state.get("n_iter"):
        return {"old_dirs": [], "old_stps": [], "ro": [], "H_diag": 1.0}
    change, step = gradient - state["prev_flat_grad"], float(state["t"]) * state["d"]
    if not (curvature := float(change @ step)) > 1e-10:
        return {name: state[name] for name in ("old_dirs", "old_stps", "ro", "H_diag")}
    latest = {"old_dirs": change, "old_stps": step, "ro": 1 / curvature}
    history: State = {name: [*state[name], item][-size:] for name, item in latest.items()}
    return history | {"H_diag": curvature / float(change @ change)}


def descent_direction(history: State, gradient: Array) -> Array:
    """Minus the gradient times the estimated inverse Hessian, by the two-loop recursion."""
    pairs = list(zip(history["old_stps"], history["old_dirs"], map(float, history["ro"])))
    direction, weights = -gradient, []
    for step, change, scale in reversed(pairs):
        weights.append(scale * float(step @ direction))
        direction -= weights[-1] * change
    direction *= float(history["H_diag"])
    for step, change, scale in pairs:
        direction += (weights.pop() - scale * float(change @ direction)) * step
    return direction


def search(
    evaluate: Callable[[], tuple[float, Array]],
    params: list[Tensor],
    direction: Array,
    start: Trial,
    length: float,
    retries: int,
) -> Trial:
    """Search along `direction`. The parameters end where they began, even if the closure raises."""
    origin = joined(map(value_of, params))

    def trial(length: float) -> Trial:
        place(origin + length * direction, params)
        loss, gradient = evaluate()
        return Trial(length, loss, float(gradient @ direction), gradient)

    try:
        return strong_wolfe(trial, start, length, 1e-9 / largest(direction), retries)
    finally:
        place(origin, params)


def largest(vector: Array) -> float:
    return float(abs(vector).max(initial=0))


def joined(arrays: Iterable[Array]) -> Array:
    """One real vector, in at least float32. A complex number takes two places."""
    flat = [np.ravel(array).view(array.real.dtype) for array in arrays]
    return np.concatenate(flat, dtype=np.result_type(np.float32, *{array.dtype for array in flat}))


def place(vector: Array, params: list[Tensor]) -> None:
    """The inverse of `joined`."""
    start = 0
    for p in params:
        stop = start + p.size * (2 if p.dtype.kind == "c" else 1)
        assign(p, vector[start:stop].astype(value_of(p).real.dtype).view(p.dtype).reshape(p.shape))
        start = stop
