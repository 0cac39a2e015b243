"""The entry point: set up a subject, judge it at each order, and put what was found into a report."""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..arrays import Array
from .blame import blame, broken_rule
from .blindspots import IGNORED, ignores, qualify_sum, refuse_outside_reads
from .findings import describe, tally
from .point import Point
from .preparing import has_parameters, prepared
from .report import GradientError, Report, cannot_judge
from .search import CHECKED, ROUNDING, STATES, judge
from .subjects import Function, Recorded, Subject
from .vectors import laid_out

INTEGERS = "with a gradient, but which f takes only as integers"


def gradcheck(
    f: Callable[..., Any],
    *args: Any,
    grad: Callable[..., Any] | None = None,
    vjp: Callable[..., Any] | None = None,
    params: Any = None,
    argnums: int | Sequence[int] | None = None,
    order: int = 1,
    rtol: float | None = None,
    seed: int = 0,
) -> Report:
    """Check the gradient of `f` at `args` against finite differences. Return a report or raise GradientError.

    By default the gradient is the engine's, or PyTorch's for its tensors, and `params` (a module, or its
    parameters) are checked too. With `grad(*args)` or `vjp(g, out, *args)`, `f` is plain NumPy code and is
    only given plain arrays. `argnums` chooses the arguments, and `order=2` also checks second derivatives.
    `rtol` is a relative error to allow in each element. `seed` chooses the random directions.
    """
    rule = grad if vjp is None else vjp
    if grad is not None and vjp is not None:
        raise TypeError("pass either grad= or vjp=, not both")
    if not callable(f) or not (rule is None or callable(rule)):
        raise TypeError("f, grad= and vjp= must be functions: for a known array, pass grad=lambda *_: array")
    if not isinstance(order, int) or order < 1:
        raise ValueError(f"order must be a whole number from 1 up, not {order!r}")
    if rtol is not None and not (isinstance(rtol, (int, float, np.floating)) and 0 <= rtol < math.inf):
        raise ValueError(f"rtol must be a finite number from 0 up, such as 0.01, not {rtol!r}")
    if rule is not None and order > 1:
        raise ValueError(
            "grad= and vjp= give no second derivative: check one as gradcheck(grad, x, grad=hessian)"
        )
    if rule is not None and params is not None:
        raise TypeError("params= is for the engine's gradients: with grad= or vjp=, pass them as arguments")
    if params is None and rule is None and has_parameters(f):
        params = f
    with prepared(f, args, argnums, params, rule, vjp is not None) as (subject, given, left_out):
        if not subject.inputs:
            raise cannot_judge(
                "there is no floating-point argument or parameter",
                "integers are left alone: write 2.0, not 2",
            )
        options = order, float(rtol or 0), np.random.default_rng(seed), f, given
        report = check(subject, *options)
        if not report and report.argument is None and ROUNDING in report.reasons:
            with suppress(Exception):  # the function may refuse that point in any way it likes
                if nearby := check(a_step_away(subject), *options):
                    nearby.scope += " a step away, and within rounding error at the point"
                    nearby.evaluations += report.evaluations
                    report = nearby
    if left_out:
        report.reasons[INTEGERS] = left_out
    if not report:
        raise GradientError(report)
    return report


def check(
    subject: Subject, order: int, rtol: float, rng: np.random.Generator, f: Function, given: list[Any]
) -> Report:
    report, subjects, points = Report(), [subject], []
    states = np.full(sum(item.value.size for item in subject.inputs), STATES.index(CHECKED))
    while True:
        points.append(point := Point(subjects[-1], rng, rtol))
        recorded = [each for each in subjects if isinstance(each, Recorded)]
        try:
            found, fault = judge(point)
        except ValueError as error:
            if recorded and (broken := broken_rule(recorded[0])) is not None:
                raise GradientError(broken) from error
            raise
        cause = blame(recorded, fault, rng) if recorded and fault is not None else None
        if cause is not None and cause.excused:
            found, fault = judge(point, bounds_kinks=False)
            cause = None if fault is None else blame(recorded, fault, rng)
        # An element counts as checked if it was at every order.
        now = np.concatenate([by_element(part, item.value) for part, item in zip(found, subject.inputs)])
        states = np.where(states == STATES.index(CHECKED), now, states)
        report.evaluations += point.evaluations
        report.order = len(subjects)
        if fault is not None or report.order == order:
            break
        subjects.append(subjects[-1].derivative(rng))
    tally(report, states)
    if fault is not None:
        describe(report, fault)
        if cause is not None:
            report.op, report.line, report.hint = cause.op, cause.line, cause.hint or report.hint
        elif not report.measured and ignores(point, fault.prober.position):
            report.hint = IGNORED.format(point.subject.inputs[fault.prober.position].label)
        return report
    refuse_outside_reads(points[0], f, given)
    if subject.summed:
        qualify_sum(point, report)
    if not report.checked:
        report.failure = "the gradient cannot be judged at any element"
        report.hint = (
            "check at a point where the function is finite and smooth, with arrays that are not empty"
        )
    return report


def a_step_away(subject: Subject) -> Subject:
    """The subject at larger inputs. With weights near 0, a float32 loss can hide every one of its slopes."""
    moved = copy.copy(subject)
    moved.inputs = [
        item._replace(value=laid_out(item.value + 0.1 * np.sign(item.value), item.value))
        for item in subject.inputs
    ]
    return moved


def by_element(states: Array, x: Array) -> Array:
    """A complex element counts as checked if both of its parts were."""
    if x.dtype.kind != "c":
        return states
    return np.where(states[::2] == STATES.index(CHECKED), states[1::2], states[::2])
