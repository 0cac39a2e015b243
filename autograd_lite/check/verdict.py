"""The entry point: set up a subject, judge it at each order, and put what was found into a report."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np

from ..arrays import Array
from ..core import Tensor
from ..nn.module import Module
from ..transforms.trace import checked_positions
from ..transforms.trees import leaves
from .arguments import Arguments, Numbers, is_torch
from .blame import blame, broken_rule
from .blindspots import IGNORED, ignores, qualify_sum, refuse_outside_reads
from .findings import describe, tally
from .handwritten import HandWritten
from .isolation import isolated
from .point import Point
from .pytorch import is_module, torch_subject
from .report import GradientError, Report, cannot_judge
from .search import CHECKED, STATES, judge
from .subjects import Function, Recorded, Subject, engine_subject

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
    if rtol is not None and not (isinstance(rtol, Real) and 0 <= rtol < math.inf):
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
        report = check(subject, order, float(rtol or 0), np.random.default_rng(seed), f, given)
    if left_out:
        report.reasons[INTEGERS] = left_out
    if not report:
        raise GradientError(report)
    return report


@contextmanager
def prepared(
    f: Function, args: Sequence[Any], argnums: Any, params: Any, rule: Function | None, is_vjp: bool
) -> Iterator[tuple[Subject, list[Any], int]]:
    """The subject, its inputs as they were given, and the number of integers whose gradients go unchecked."""
    positions = range(len(args)) if argnums is None else checked_positions(argnums, len(args))
    arguments, parameters = Arguments(args, positions), named(params)
    if rule is None and any(map(is_torch, [*arguments.leaves, *parameters.values()])):
        modules = [item for item in (f, *leaves(params)) if is_module(item)]
        with torch_subject(f, arguments, parameters, modules, argnums is not None) as subject:
            yield subject, [], 0
        return
    tensors = [item for item in arguments.leaves if isinstance(item, Tensor)]
    with isolated([*tensors, *parameters.values()]) as isolation:

        def build(arguments: Arguments) -> Subject:
            if rule is None:
                return engine_subject(f, arguments, parameters, isolation)
            return HandWritten(f, arguments, rule, is_vjp, isolation)

        arguments, left_out = with_integers(arguments, build, argnums is not None)
        yield build(arguments), [arguments.leaves[slot] for slot in arguments.slots], left_out


def with_integers(
    arguments: Arguments, build: Callable[[Arguments], Subject], named_by_user: bool
) -> tuple[Arguments, int]:
    """Check integers that stand among floats, are in `argnums` or have a gradient, if `f` allows that."""
    args, positions = arguments.given, arguments.positions

    def unasked(arguments: Arguments) -> list[int] | None:
        """The integers that a trial run gives gradients for, or None if it fails."""
        subject = build(arguments)
        try:
            ys, pull = subject.linearize([item.value for item in subject.inputs])
            pull([np.ones(y.shape, y.dtype) for y in ys])
        except (TypeError, IndexError, ValueError):
            return None
        return subject.unasked if isinstance(subject, HandWritten) else []

    packs = any(isinstance(arguments.leaves[slot], Numbers) for slot in arguments.slots)
    if not (arguments.integers or packs) or not (arguments.slots or named_by_user):
        return arguments, 0
    if named_by_user:  # as `ag.grad` does, for an argument with no floats in it
        floating = {item.argument for item in arguments.inputs}
        promoted = [slot for slot in arguments.integers if arguments.places[slot][0] not in floating]
        arguments = Arguments(args, positions, promoted)
    else:
        promoted = []
    packs = (wanted := unasked(arguments)) is not None or bool(promoted)
    if not packs:
        wanted = unasked(arguments := Arguments(args, positions, packs=False))
    left_out = 0
    for slot in wanted or ():
        if unasked(trial := Arguments(args, positions, [*promoted, slot], packs)) is None:
            left_out += arguments.value_at(slot).size
        else:
            arguments, promoted = trial, [*promoted, slot]
    return arguments, left_out


def has_parameters(item: object) -> bool:
    """Whether it is a module, of this library or PyTorch's, or one under `jit`."""
    return (
        isinstance(item, Module) or is_module(item) or isinstance(getattr(item, "__wrapped__", None), Module)
    )


def named(params: Any) -> dict[str, Any]:
    """Parameters by name, from a module, a dict, (name, tensor) pairs or bare tensors."""
    if has_parameters(params):
        params = (params if hasattr(params, "named_parameters") else params.__wrapped__).named_parameters()
    elif isinstance(params, Mapping):
        params = params.items()
    elif params is None or isinstance(params, Tensor) or is_torch(params):
        params = [] if params is None else [params]
    found: dict[str, Any] = {}
    for position, item in enumerate(params):
        name, tensor = item if isinstance(item, tuple) else (getattr(item, "name", None), item)
        name = f"params[{position}]" if name is None or name in found else str(name)
        if has_parameters(tensor):
            found.update({f"{name}.{key}": value for key, value in named(tensor).items()})
        elif isinstance(tensor, Tensor) or is_torch(tensor):
            found[name] = tensor
        else:
            raise TypeError(f"params must hold tensors, not {type(tensor).__name__}: pass the module itself")
    return found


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


def by_element(states: Array, x: Array) -> Array:
    """A complex element counts as checked if both of its parts were."""
    if x.dtype.kind != "c":
        return states
    return np.where(states[::2] == STATES.index(CHECKED), states[1::2], states[::2])
