"""The solution of an ODE, and its derivatives of every order, each of which solves another ODE.

The rule of `trajectory` is `adjoint`, and the rule of `adjoint` is the trajectory of the tangent system.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from itertools import accumulate, compress, pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.integrate

from ..arrays import Array, constant
from ..arrays.parts import conj, real
from ..core import Tensor, value_of
from ..transforms import jvp, vjp
from .closure import Function, SolverOp, apart, with_chosen
from .wrapping import magnitude


class System(NamedTuple):
    slope: Function  # of (t, y, parameters), as a tensor
    on_arrays: Function  # of the parameters' values: the slope as a function of (t, y), on arrays
    solve: Function  # of (times, y0, *parameters), on arrays: the states at times[1:], from y0 at times[0]
    verify: Function  # raises if there is no derivative to be had
    options: dict[str, Any]  # the method, rtol, atol and max_step of solve_ivp
    breaks: Sequence[float]  # times that no step may cross

    def __repr__(self) -> str:
        return "<system>"


class Leg(NamedTuple):
    state: Array  # at its end
    times: Array  # of the solver's steps
    path: Function  # the state at any time, if `dense_output` was asked for


def advance(slope: Function, start: float, end: float, y: Array, **options: Any) -> Leg:
    """Solve in the time since `start`: a stiff system may begin with steps too short to add to it."""
    if not np.isfinite(slope(start, y)).all():  # from such a start SciPy's solvers never return
        raise RuntimeError(f"the derivative of the right-hand side is not finite at t = {start:g}")
    low, high = sorted([start, end])
    report = scipy.integrate.solve_ivp(
        lambda since, y: slope(min(max(start + since, low), high), y), (0, end - start), y, **options
    )
    times = np.append(start + report.t[:-1], end)
    if not report.success:
        raise RuntimeError(
            f"the ODE of the derivative failed near t = {start + report.t[-1]:g}: {report.message}"
        )
    return Leg(report.y[:, -1].copy(), times, lambda t: report.sol(t - start))


def derivative_atol(system: System, values: Sequence[Array]) -> float:
    """For a derivative in a direction of size 1. It gets smaller as the state or a parameter gets larger."""
    largest = max(np.max(abs(x), initial=1, where=np.isfinite(x)) for x in values)
    return float(max(system.options["atol"].min() / largest, 1e-12))


def with_tangents(system: System, state: Array, values: Sequence[Array]) -> dict[str, Any]:
    """The options for a state that may have tangents after the user's own entries."""
    atol = np.full(len(state), derivative_atol(system, [state, *values]))
    atol[: len(system.options["atol"])] = system.options["atol"]
    return system.options | {"atol": atol}


def legs(system: System, start: float, end: float) -> Iterator[tuple[float, float]]:
    between = [t for t in system.breaks if min(start, end) < t < max(start, end)]
    return pairwise([start, *sorted(between, reverse=bool(end < start)), end])


def outwards(times: Array) -> Array:
    """The positions of `times`, from the first to the farthest from it."""
    return np.argsort(abs(times - times[0]), kind="stable")


def split(flat: Array, likes: Sequence[Array]) -> list[Array]:
    ends = accumulate([like.size for like in likes], initial=0)
    parts = [flat[start:end].reshape(like.shape) for (start, end), like in zip(pairwise(ends), likes)]
    return [part if like.dtype.kind == "c" else real(part) for part, like in zip(parts, likes)]


def adjoint_forward(
    g: Array, states: Array, times: Array, y0: Array, *values: Array, system: System, chosen: Sequence[bool]
) -> Array:
    """The gradients of `y0` and of the chosen parameters, end to end.

    They start at 0 after the last time, and are carried back to the first, collecting each row of `g`.
    """
    variables, n, scale = list(compress(values, chosen)), len(y0), magnitude(g)
    total = np.zeros(n + sum(value.size for value in variables), np.result_type(y0, *variables))
    if not np.isfinite(g).all():
        return total + np.nan
    g, states = np.vstack([0 * y0, g / scale]), np.vstack([y0, states])
    plain = system.on_arrays(values)
    forwards = with_tangents(system, y0, values)
    options = system.options | {"atol": derivative_atol(system, [states, *variables])}

    def carry_back(total: Array, leg: Leg) -> Array:
        @lru_cache(1)  # an implicit method asks about one time again and again
        def pullback(t: float) -> Function:
            return vjp(
                lambda y, *p: system.slope(t, y, with_chosen(values, chosen, p)), leg.path(t), *variables
            )[1]

        def slope(t: float, reals: Array) -> Array:
            """On real and imaginary parts, since a gradient is not holomorphic."""
            of_state = np.ascontiguousarray(reals).view(total.dtype)[:n]
            parts = pullback(t)(of_state if y0.dtype.kind == "c" else of_state.real)
            return -np.concatenate([part.ravel() for part in parts], dtype=total.dtype).view(float)

        # Stop wherever the state's own solver had to slow down sharply, so as not to step over a short pulse.
        steps = abs(np.diff(leg.times))
        stops = [leg.times[0], *leg.times[1:-2][steps[1:-1] < steps[:-2] / 4], leg.times[-1]]
        for start, end in pairwise(stops[::-1]):
            total = advance(slope, start, end, total.view(float), **options).state.view(total.dtype)
        return total

    for later, earlier in pairwise(outwards(times)[::-1]):
        total[:n] += g[later]
        if times[later] != times[earlier] and total[:n].any():
            # The state is solved for again, forwards: backwards, a stable system would be unstable.
            state, done = states[earlier], []
            for start, end in legs(system, times[earlier], times[later]):
                done.append(advance(plain, start, end, state, dense_output=True, **forwards))
                state = done[-1].state
            total = reduce(carry_back, done[::-1], total)
    return total * scale


def tangent_system(system: System, chosen: Sequence[bool], n: int) -> System:
    """The state with a tangent after it. Its parameters are followed by the tangents of the chosen ones."""

    def slope(t: Array, state: Array, both: Sequence[Array]) -> Array:
        parameters = both[: len(chosen)]
        primals, tangents = (state[:n], *compress(parameters, chosen)), (state[n:], *both[len(chosen) :])
        pair = jvp(lambda y, *p: system.slope(t, y, with_chosen(parameters, chosen, p)), primals, tangents)
        return np.concatenate(pair)

    def on_arrays(values: Sequence[Array]) -> Function:
        return lambda t, state: slope(t, state, values)

    def solve(times: Array, y0: Array, *values: Array) -> Array:
        states, options = np.tile(y0, (len(times), 1)), with_tangents(system, y0, values)
        if not all(np.isfinite(tangent).all() for tangent in (y0, *values[len(chosen) :])):
            return states[1:] * np.nan
        for earlier, later in pairwise(outwards(times)):
            states[later] = states[earlier]
            for start, end in legs(system, times[earlier], times[later]):
                states[later] = advance(on_arrays(values), start, end, states[later], **options).state
        return states[1:]

    return system._replace(slope=slope, on_arrays=on_arrays, solve=solve)


def trajectory_rule(
    g: Array, out: Array, wanted: Sequence[Any], times: Array, y0: Array, *parameters: Array, system: System
) -> Any:
    """`y0` receives `g`, carried back to the start by the adjoint equation.

    `parameters` receives the integral over time of the adjoint times its effect on the slope.
    `times` receives `g` times the slope at each time, where the first time moves the whole solution.
    """
    apart(system.verify)
    chosen = tuple(map(bool, wanted[2:]))
    flat = conj(adjoint(conj(g), constant(out), times, y0, *parameters, system=system, chosen=chosen))
    of_y0, *others = split(flat, [y0, *compress(parameters, chosen)])

    def of_times() -> Array:
        """A later output moves along the solution. A later start moves the solution back."""
        slopes = np.stack([system.slope(t, y, parameters) for t, y in zip(times, [y0, *out])])
        return (np.vstack([-of_y0, g]) * (slopes if isinstance(g, Tensor) else value_of(slopes))).sum(1)

    first = None if not wanted[0] else of_times() if isinstance(g, Tensor) else apart(of_times)
    return first, of_y0, *with_chosen([None] * len(parameters), chosen, others)


def adjoint_rule(
    direction: Array,
    out: Array,
    wanted: Sequence[Any],
    *operands: Array,
    system: System,
    chosen: Sequence[bool],
) -> Any:
    """`direction @ adjoint(g)` is `g` times the tangent of the trajectory in that direction.

    `operands` receives its gradient through the tangent of the trajectory, in the direction `direction`.
    """
    (g, _, times, y0, *parameters), scale = operands, magnitude(direction)
    n, (tangent, *tangents) = len(y0), split(conj(direction) / scale, [y0, *compress(parameters, chosen)])
    wider = tangent_system(system, chosen, n)
    given = times, np.concatenate([y0, tangent]), *parameters, *tangents
    both = trajectory(*given, system=wider)
    of_g = conj(both[:, n:]) * scale
    if not any(wanted[2:]):
        return of_g, *[None] * len(operands[1:])
    seed = np.concatenate([np.zeros_like(g), conj(g) * scale], 1)
    of_times, of_start, *others = trajectory_rule(
        seed, both, [*wanted[2:], *[None] * len(tangents)], *given, system=wider
    )
    return of_g, None, of_times, of_start[:n], *others[: len(parameters)]


trajectory: SolverOp = SolverOp(
    "odeint", lambda *operands, system: apart(system.solve, *operands), trajectory_rule
)
adjoint: SolverOp = SolverOp(
    "odeint_adjoint",
    lambda *operands, **params: apart(lambda: adjoint_forward(*operands, **params)),
    adjoint_rule,
)
