"""scipy.integrate: ODEs, with derivatives in the initial state, the times and the function's tensors."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.integrate

from ..arrays import Array
from ..core import as_tensor
from ..core.graph import holds_tensor
from .closure import Closure, Function, frozen, only_for, remembering, unwrapped
from .implicit import Equation, root_of
from .sensitivity import System, trajectory
from .wrapping import instead_of, names_of

__getattr__, __dir__, __all__ = names_of(scipy.integrate)

_ODEINT = inspect.signature(scipy.integrate.odeint)
_ODEINT_DEFAULTS: dict[str, Any] = {
    "method": "LSODA",
    "rtol": 1.49012e-8,
    "atol": 1.49012e-8,
    "hmax": 0,
    "tcrit": (),
}
_SOLVED = ("Integration successful.", "Nothing was done; the integration time was 0.")


@instead_of(scipy.integrate.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return np.trapezoid(as_tensor(y), x, dx, axis)


class _Solution:
    """The first solve is over: this gives its states as tensors."""

    def __init__(
        self, closure: Closure, point: Function, t0: Any, y0: Any, states: Array, **options: Any
    ) -> None:
        """`point(t, y)` gives the function's leading arguments. `options` are those of `System`."""
        self.parameters = closure.finish()
        self.t0, self.y0 = as_tensor(t0, float).reshape(1), as_tensor(y0, states.dtype).reshape(-1)

        def slope(t: Array, y: Array, parameters: Sequence[Array]) -> Array:
            out = as_tensor(closure(point(t, y), parameters), y.dtype)
            return out if out.shape == y.shape else np.broadcast_to(out.reshape(-1), y.shape)

        def on_arrays(values: Sequence[Array]) -> Function:
            function = closure.on_arrays(None, values)
            return lambda t, y: np.ravel(function(*point(t, y)))

        options["atol"] = np.broadcast_to(options["atol"], self.y0.shape)
        options["rtol"], breaks = np.min(options["rtol"]), options.pop("breaks", ())
        self.system = System(slope, on_arrays, NotImplemented, closure.verify, options, breaks)

    def at(self, times: Any, states: Array, solve: Function | None = None) -> Array:
        """`states`, a row for each of `times`. Under jit and vmap, `solve` finds those for other operands."""
        operands = [np.concatenate([self.t0, as_tensor(times, float).reshape(-1)]), self.y0, *self.parameters]
        forward = only_for(operands, states) if solve is None else remembering(solve, operands, states)
        return trajectory(*operands, system=self.system._replace(solve=forward))


def odeint(func: Function, y0: Any, t: Any, args: tuple[Any, ...] = (), *more: Any, **named: Any) -> Any:
    """SciPy's `odeint`."""
    if not isinstance(args, tuple):
        raise TypeError(f"args must be a tuple, not {type(args).__name__}: write args=(x,) for one argument")
    closure, given = Closure(func, args), _ODEINT.bind(func, y0, t, args, *more, **named).arguments
    options = {key: unwrapped(given[key]) for key in list(given)[4:]}

    def solve(times: Array, y0: Array, values: Any = None) -> Any:
        jacobian = options.get("Dfun") and closure.on_arrays(options["Dfun"], values)
        settings = options | {"Dfun": jacobian, "full_output": True}
        return scipy.integrate.odeint(closure.on_arrays(None, values), y0, times, **settings)

    def again(times: Array, y0: Array, *values: Array) -> Array:
        states, report = solve(times[1:], y0, values)
        _check_solved(report["message"])
        return states

    states, report = solve(unwrapped(t), unwrapped(y0))
    if closure.parameters or holds_tensor([y0, t]):
        point = (lambda t, y: (t, y)) if options.get("tfirst") else (lambda t, y: (y, t))
        chosen = _ODEINT_DEFAULTS | {key: item for key, item in options.items() if item is not None}
        solution = _Solution(
            *(closure, point, as_tensor(t)[0], y0, states),
            **{key: chosen[key] for key in ("method", "rtol", "atol")},
            max_step=chosen["hmax"] or np.inf,
            breaks=np.unique(chosen["tcrit"]),
        )
        if report["message"] not in _SOLVED:
            solution.system = solution.system._replace(verify=lambda: _check_solved(report["message"]))
        states = solution.at(t, states, again)
    return (states, report) if options.get("full_output") else states


odeint.__signature__ = _ODEINT  # type: ignore[attr-defined]


def _check_solved(message: str) -> None:
    if message not in _SOLVED:
        raise RuntimeError(f"the ODE was not solved, so there is no derivative. SciPy says: {message}")


def solve_ivp(
    fun: Function,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Sequence[Any] | None = None,
    **options: Any,
) -> Any:
    """SciPy's `solve_ivp`. The result's `y`, `sol`, `t_events` and `y_events` have the derivatives."""
    if args is not None and not np.iterable(args):
        raise TypeError(f"args must be a tuple, not {type(args).__name__}: write args=(x,) for one argument")
    closure, (t0, end) = Closure(fun, () if args is None else args), t_span
    events = [events] if callable(events) else events

    def solve(span: Any, y0: Array, times: Array, values: Any = None) -> Any:
        settings = {
            key: closure.on_arrays(item, values) if callable(item) else unwrapped(item)
            for key, item in options.items()
        }
        watched = events and [_like(event, closure.on_arrays(event, values)) for event in events]
        function = closure.on_arrays(None, values)
        return scipy.integrate.solve_ivp(
            function, span, y0, method, times, dense_output, watched, vectorized, **settings
        )

    def again(times: Array, y0: Array, *values: Array) -> Array:
        report = solve((times[0], unwrapped(end)), y0, times[1:], values)
        if not report.success:
            raise RuntimeError(f"the ODE was not solved. SciPy says: {report.message}")
        return report.y.T

    report = solve(unwrapped([t0, end]), unwrapped(y0), unwrapped(t_eval))
    if not (closure.parameters or holds_tensor([t0, end, y0, t_eval])):
        return report

    start = np.asarray(unwrapped(y0))
    states = np.array(report.y, np.promote_types(start.dtype, float)).reshape(len(start), -1).T
    tolerances = {"rtol": 1e-3, "atol": 1e-6, "max_step": np.inf}
    tolerances = {key: unwrapped(options.get(key, default)) for key, default in tolerances.items()}
    point = (lambda t, y: (t, y[:, None])) if vectorized else (lambda t, y: (t, y))
    solution = _Solution(closure, point, t0, y0, states, method=method, **tolerances)

    last: Array = end if report.status == 0 else None  # where the solver stopped, if that has a derivative
    for index, event in enumerate(events or ()):
        found = zip(report.t_events[index], report.y_events[index])
        if crossings := [_crossing(solution, event, closure.args, *pair) for pair in found]:
            if report.status == 1 and t_eval is None and report.t_events[index][-1] == report.t[-1]:
                last = crossings[-1]
            report.y_events[index] = solution.at(crossings, report.y_events[index])
            report.t_events[index] = np.stack(crossings)
    # The solver's own steps count as constants, but for the two ends.
    asked = t_eval
    if t_eval is None:
        asked = np.hstack([t0, report.t[1:-1], report.t[-1] if last is None else last])
    times = as_tensor(asked, float)[: len(report.t)]
    repeatable = (
        t_eval is not None and report.status == 0 and not (events or dense_output or holds_tensor([end]))
    )
    report.y = solution.at(times, states, again if repeatable else None).T
    if holds_tensor([asked]):
        report.t = times
    if report.sol is not None:
        report.sol = _DenseOutput(solution, report.sol)
    return report


def _like(event: Function, function: Function) -> Function:
    vars(function).update(
        {key: getattr(event, key) for key in ("terminal", "direction") if hasattr(event, key)}
    )
    return function


def _crossing(solution: _Solution, event: Function, args: Sequence[Any], time: float, state: Array) -> Array:
    """The time of an event: a root of the event's function along the solution."""
    event = frozen(event)
    closure = Closure(lambda t, *args: event(t, solution.at(t, state[None])[0], *args), args)
    for _ in range(2):  # constants are found by the second call
        closure.on_arrays()(time)
    operands = [as_tensor(time), *closure.finish()]
    equation = Equation(lambda t, p: closure([t], p).reshape(()), only_for(operands, time), closure.verify)
    return root_of(*operands, equation=equation)


class _DenseOutput:
    """SciPy's `OdeSolution`, giving tensors."""

    def __init__(self, solution: _Solution, interpolant: Any) -> None:
        vars(self).update(vars(interpolant))
        self.solution, self.interpolant = solution, interpolant

    def __call__(self, t: Any) -> Array:
        times = as_tensor(t)
        states = self.solution.at(times, self.interpolant(np.atleast_1d(unwrapped(times))).T)
        return states.T if times.ndim else states[0]
