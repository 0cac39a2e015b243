"""scipy.optimize: roots, with derivatives in `args` and in the tensors that the function closes over."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize

from ..arrays import Array
from ..core import as_tensor
from ..core.graph import holds_tensor
from ..transforms import grad
from .closure import Closure, Function, only_for, remembering, unwrapped
from .implicit import Equation, root_of
from .wrapping import names_of

__getattr__, __dir__, __all__ = names_of(scipy.optimize)


def _attached(
    closure: Closure, start: Any, report: Any, solve: Function, summary: Function, least_squares: bool = False
) -> Array:
    """The root in `report`, as a tensor if any tensor played a part in it.

    `solve(start, values)` gives such a report, and `summary` its root and the reason for a failure, if any.
    """
    x, failure = summary(report)
    if not (closure.parameters or holds_tensor([start])):
        return x
    operands = [as_tensor(start), *closure.finish()]

    def verify() -> None:
        if failure is not None:
            raise RuntimeError(f"no root was found, so there is no derivative. SciPy says: {failure}")
        closure.verify()

    def again(start: Array, *values: Array) -> Array:
        x, failure = summary(solve(start, values))
        if failure is not None:
            raise RuntimeError(f"no root was found. SciPy says: {failure}")
        return np.array(x)[()]

    def residual(x: Array, parameters: list[Array]) -> Array:
        if least_squares:  # then it is the gradient that is 0
            return grad(lambda x: np.square(closure([x], parameters)).sum())(x)
        return closure([x], parameters).reshape(x.shape)

    forward = remembering(again, operands, x) if failure is None else only_for(operands, x)
    return root_of(*operands, equation=Equation(residual, forward, verify))


def _as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def _bracketing(original: Function) -> Function:
    def find(
        f: Function,
        a: Any,
        b: Any,
        args: Any = (),
        xtol: float = 2e-12,
        rtol: Any = 4 * 2.0**-52,
        maxiter: int = 100,
        full_output: bool = False,
        disp: bool = True,
    ) -> Any:
        closure = Closure(f, _as_tuple(args))

        def solve(bracket: Any, values: Any = None) -> Any:
            return original(closure.on_arrays(None, values), *bracket, (), xtol, rtol, maxiter, True, disp)[1]

        def summary(report: Any) -> tuple[Array, str | None]:
            return report.root, None if report.converged else report.flag

        report = solve(unwrapped([a, b]))
        report.root = _attached(closure, [a, b], report, solve, summary)
        return (report.root, report) if full_output else report.root

    find.__name__, find.__qualname__, find.__doc__ = original.__name__, original.__name__, original.__doc__
    return find


bisect = _bracketing(scipy.optimize.bisect)
brenth = _bracketing(scipy.optimize.brenth)
brentq = _bracketing(scipy.optimize.brentq)
ridder = _bracketing(scipy.optimize.ridder)


def root(
    fun: Function,
    x0: Any,
    args: Any = (),
    method: str = "hybr",
    jac: Function | bool | None = None,
    tol: float | None = None,
    callback: Callable[..., object] | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """SciPy's `root`. The result's `x` has the derivatives."""
    paired = bool(jac) and not callable(jac)  # `fun` returns its Jacobian too
    closure = Closure(fun, _as_tuple(args), part=0 if paired else None)

    def solve(x0: Array, values: Any = None, callback: Any = None) -> Any:
        slopes = closure.on_arrays(jac, values) if callable(jac) else jac
        return scipy.optimize.root(
            closure.on_arrays(None, values), x0, (), method, slopes, tol, callback, options
        )

    def summary(report: Any) -> tuple[Array, str | None]:
        return report.x, None if report.success else report.message

    report = solve(unwrapped(x0), None, callback)
    report.x = _attached(closure, x0, report, solve, summary, least_squares=method.lower() == "lm")
    return report


_FSOLVE = inspect.signature(scipy.optimize.fsolve)


def fsolve(func: Function, x0: Any, args: Any = (), *more: Any, **named: Any) -> Any:
    """SciPy's `fsolve`."""
    closure, given = Closure(func, _as_tuple(args)), _FSOLVE.bind(func, x0, args, *more, **named).arguments
    options = {key: given[key] for key in list(given)[3:]}

    def solve(x0: Array, values: Any = None) -> Any:
        slopes = options.get("fprime") and closure.on_arrays(options["fprime"], values)
        settings = options | {"fprime": slopes, "full_output": True}
        return scipy.optimize.fsolve(closure.on_arrays(None, values), x0, **settings)

    def summary(report: Any) -> tuple[Array, str | None]:
        return report[0], None if report[2] == 1 else report[3]

    report = solve(unwrapped(x0))
    if report[2] != 1 and not options.get("full_output"):
        warnings.warn(report[3], RuntimeWarning, stacklevel=2)
    x = _attached(closure, x0, report, solve, summary)
    return (x, *report[1:]) if options.get("full_output") else x


fsolve.__signature__ = _FSOLVE  # type: ignore[attr-defined]
