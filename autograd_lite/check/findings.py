"""Putting what a search found into words."""

import numpy as np

from ..arrays import Array
from .hints import hint_for
from .probes import Prober
from .report import Report
from .search import CHECKED, STATES, Fault
from .vectors import parts


def tally(report: Report, states: Array) -> None:
    counts = dict(zip(STATES, np.bincount(states, minlength=len(STATES)).tolist()))
    report.checked = counts.pop(CHECKED)
    report.reasons = {reason: count for reason, count in counts.items() if count}


def describe(report: Report, fault: Fault) -> None:
    prober, worst = fault.prober, fault.measured[fault.worst]
    subject, element = prober.point.subject, np.array([fault.worst])
    item = subject.inputs[prober.position]
    width = parts(item.value).size // item.value.size  # 2 for a complex input
    report.argument, report.hint = item.argument, hint_for(fault)
    report.wrong = len({index // width for index in fault.wrong})
    report.index = place(fault.worst // width, item.value.shape)
    what = {1: "gradient", 2: "second derivative"}.get(report.order, f"derivative of order {report.order}")
    things = "elements"
    if subject.jacobian_of is not None:
        what, things = "Jacobian", "columns"
        if (row := worst_row(fault)) is not None:
            prober, worst = row, row.cross_examine(element)
            entry = np.argmax(row.weights) * np.prod(subject.jacobian_of) // row.weights.size
            report.index = place(int(entry), subject.jacobian_of) + report.index
    # Where the element reaches one result only, show the plain derivative.
    reached = prober.weights[(prober.column(element, worst.reading) != 0) & (prober.weights != 0)]
    weights = np.unique(reached if reached.any() else prober.weights[prober.weights != 0])
    unit = float(prober.own[fault.worst] * (weights[0] if weights.size == 1 else 1))
    report.claimed, report.measured = worst.claimed / unit + 0.0, worst.reading.slope / unit + 0.0
    report.uncertainty = worst.reading.uncertainty / abs(unit)
    measured = f"measured {report.measured:.8g} ± {report.uncertainty:.0e}"
    if worst.sides is not None:
        measured = "but the slopes on its sides are {:.6g} and {:.6g}".format(
            *sorted(side / unit + 0.0 for side in worst.sides)
        )
    part = f", in the {('real', 'imaginary')[fault.worst % 2]} part" if width == 2 else ""
    report.failure = f"wrong {what} for {item.label}: {extent(fault, width, things)}"
    value = item.value.flat[fault.worst // width]
    report.details = [
        f"worst at index {report.index}{part}, where the value is {value:.6g}",
        f"claimed {report.claimed:.8g}, {measured}"
        + ("" if weights.size == 1 and report.order == 1 else " (for a random upstream gradient)"),
    ]


def place(index: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(index, shape)))


def worst_row(fault: Fault) -> Prober | None:
    """A prober of the one result whose entry is most wrong in the worst column of a Jacobian."""
    prober, point, element = fault.prober, fault.prober.point, np.array([fault.worst])
    column = prober.column(element, fault.measured[fault.worst].reading)
    rows = np.flatnonzero(prober.weights)

    def error(group: Array) -> float:
        weights = np.zeros(column.size)
        weights[group] = prober.weights[group]
        gap = point.pull(weights)[prober.position][fault.worst] - weights[group] @ column[group]
        return float(np.nan_to_num(abs(gap), nan=np.inf))

    while rows.size > 1:
        rows = max(np.array_split(rows, 2 if rows.size > 64 else rows.size), key=error)
    row = Prober(point, next(point.with_claims(1.0 * (np.arange(column.size) == rows[0]))), prober.position)
    return row if row.cross_examine(element).differs else None


def extent(fault: Fault, width: int, things: str) -> str:
    wrong, measured = (len({index // width for index in found}) for found in (fault.wrong, fault.measured))
    size = fault.prober.x.size // width
    if fault.complete:
        whole = fault.prober.weights[fault.prober.point.finite].all()  # else some results had no say
        return f"{'' if whole else 'at least '}{wrong} of {size} {things} off"
    return f"{wrong} of the {measured} {things} measured are off, out of {size}"
