"""The entry point: set up a subject, judge it at each order, and put what was found into a report."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..arrays import Array
from ..core import Tensor
from ..nn.module import Module
from .blame import blame, broken_rule
from .hints import hint_for
from .isolation import isolated
from .point import Point
from .report import GradientError, Report
from .search import CHECKED, STATES, Fault, judge
from .subjects import Arguments, HandWritten, Recorded, Subject, engine_subject


def gradcheck(
    f: Callable[..., Any],
    *args: Any,
    grad: Callable[..., Any] | None = None,
    vjp: Callable[..., Any] | None = None,
    params: Any = None,
    order: int = 1,
    seed: int = 0,
) -> Report:
    """Check the gradient of `f` at `args` against finite differences. Return a report or raise GradientError.

    By default the gradient is the engine's, and `params` (a module, or its parameters) are checked too.
    With `grad(*args)` or `vjp(g, out, *args)`, `f` is plain NumPy code and is only given plain arrays.
    `order=2` also checks second derivatives. `seed` chooses the random directions.
    """
    rule = grad if vjp is None else vjp
    if grad is not None and vjp is not None:
        raise TypeError("pass either grad= or vjp=, not both")
    if not callable(f) or not (rule is None or callable(rule)):
        raise TypeError("f, grad= and vjp= must be functions: for a known array, pass grad=lambda *_: array")
    if not isinstance(order, int) or order < 1:
        raise ValueError(f"order must be a whole number from 1 up, not {order!r}")
    if rule is not None and order > 1:
        raise ValueError(
            "grad= and vjp= give no second derivative: check one as gradcheck(grad, x, grad=hessian)"
        )
    if rule is not None and params is not None:
        raise TypeError("params= is for the engine's gradients: with grad= or vjp=, pass them as arguments")
    arguments = Arguments(args)
    parameters = named(f if params is None and rule is None and isinstance(f, Module) else params)
    tensors = [item for item in arguments.leaves if isinstance(item, Tensor)]
    with isolated([*tensors, *parameters.values()]) as rewind:
        if rule is None:
            subject: Subject = engine_subject(f, arguments, parameters, rewind)
        else:
            subject = HandWritten(f, arguments, rule, vjp is not None, rewind)
        if not subject.inputs:
            failure = "the gradient cannot be judged: there is no floating-point argument or parameter"
            raise GradientError(Report(failure=failure, hint="integers are left alone: write 2.0, not 2"))
        report = check(subject, order, np.random.default_rng(seed))
    if not report:
        raise GradientError(report)
    return report


def named(params: Any) -> dict[str, Tensor]:
    """Parameters by name, from a module, a dict, (name, tensor) pairs or bare tensors."""
    if isinstance(params, Module):
        params = params.named_parameters()
    elif isinstance(params, Mapping):
        params = params.items()
    elif params is None or isinstance(params, Tensor):
        params = [] if params is None else [params]
    found: dict[str, Tensor] = {}
    for position, item in enumerate(params):
        name, tensor = item if isinstance(item, tuple) else (getattr(item, "name", None), item)
        name = f"params[{position}]" if name is None or name in found else str(name)
        if isinstance(tensor, Module):
            found.update({f"{name}.{key}": value for key, value in tensor.named_parameters()})
        elif isinstance(tensor, Tensor):
            found[name] = tensor
        else:
            raise TypeError(f"params must hold tensors, not {type(tensor).__name__}: pass the module itself")
    return found


def check(subject: Subject, order: int, rng: np.random.Generator) -> Report:
    report, subjects = Report(), [subject]
    states = np.full(sum(item.value.size for item in subject.inputs), STATES.index(CHECKED))
    while True:
        point = Point(subjects[-1], rng)
        try:
            found, fault = judge(point)
        except ValueError as error:
            if isinstance(subject, Recorded) and (broken := broken_rule(subject)) is not None:
                raise GradientError(broken) from error
            raise
        # An element counts as checked if it was at every order.
        states = np.where(states == STATES.index(CHECKED), np.concatenate(found)[: states.size], states)
        report.evaluations += point.evaluations
        report.order = len(subjects)
        if fault is not None or report.order == order:
            break
        assert isinstance(subjects[-1], Recorded)
        subjects.append(subjects[-1].derivative(rng))
    tally(report, states)
    if fault is not None:
        describe(report, fault)
        if isinstance(subject, Recorded):
            report.op, report.line, hint = blame([s for s in subjects if isinstance(s, Recorded)], fault, rng)
            report.hint = hint or report.hint
    elif not report.checked:
        report.failure = "the gradient cannot be judged at any element"
        report.hint = (
            "check at a point where the function is finite and smooth, with arrays that are not empty"
        )
    return report


def tally(report: Report, states: Array) -> None:
    counts = dict(zip(STATES, np.bincount(states, minlength=len(STATES)).tolist()))
    report.checked = counts.pop(CHECKED)
    report.reasons = {reason: count for reason, count in counts.items() if count}


def describe(report: Report, fault: Fault) -> None:
    prober, worst = fault.prober, fault.measured[fault.worst]
    item = prober.point.subject.inputs[prober.position]
    # Where the element reaches one result only, show the plain derivative.
    element = np.array([fault.worst])
    reached = prober.weights[prober.column(element, worst.reading) != 0]
    weights = np.unique(reached if reached.any() else prober.weights)
    plain = weights.size == 1 and weights[0] != 0
    unit = float(prober.own[fault.worst] * (weights[0] if plain else 1))
    report.argument, report.wrong, report.hint = item.argument, len(fault.wrong), hint_for(fault)
    report.index = tuple(map(int, np.unravel_index(fault.worst, item.value.shape)))
    report.claimed, report.measured = worst.claimed / unit + 0.0, worst.reading.slope / unit + 0.0
    report.uncertainty = worst.reading.uncertainty / abs(unit)
    what = {1: "gradient", 2: "second derivative"}.get(report.order, f"derivative of order {report.order}")
    report.failure = f"wrong {what} for {item.label}: {extent(fault, item.value.size)}"
    report.details = [
        f"worst at index {report.index}, where the value is {prober.x[fault.worst]:.6g}",
        f"claimed {report.claimed:.8g}, measured {report.measured:.8g} ± {report.uncertainty:.0e}"
        + ("" if plain and report.order == 1 else " (for a random upstream gradient)"),
    ]


def extent(fault: Fault, size: int) -> str:
    wrong = fault.wrong
    if fault.complete:
        whole = fault.prober.weights[fault.prober.point.finite].all()  # else some results had no say
        return f"{'' if whole else 'at least '}{len(wrong)} of {size} elements off"
    return f"{len(wrong)} of the {len(fault.measured)} elements measured are off, out of {size}"
