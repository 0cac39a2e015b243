"""Judging every element of an input with few probes: in groups, which are split only if need be."""

import bisect
from itertools import count
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .point import EPSILON, Point
from .probes import SINGLE, Comparison, Prober
from .slope import EDGE, KINK, Reading
from .vectors import largest

FINE = 4e-4  # the relative uncertainty to aim for: enough to expose an error of 0.1%
COARSE = 0.05  # the most that still counts as evidence
LUCK = 1e-8  # with more doubt than this, errors of either sign may have cancelled
EVERY = 128  # a faulty input up to this size has every element measured; a larger one, a sample
SAMPLE = 32
# How far to look for a slope to set a zero against, and the share of it that may be in doubt.
REACHES = {0.3: COARSE, 2.5: COARSE / 4, 30: 1e-5, 1000: 1e-8}
DOUBTED = 8  # this many kinks are probed down to the last digit, in case they are only very near

CHECKED = "checked"
ROUNDING = "lost in the function's rounding error"
UNREACHED = "not isolated from kinks or noise within the budget"
NOT_FINITE = "where the input or the result is not finite"
UNCLAIMED = "with no gradient given"
STATES = [UNREACHED, CHECKED, ROUNDING, KINK, EDGE, NOT_FINITE, UNCLAIMED]


class Fault(NamedTuple):
    prober: Prober
    measured: dict[int, Comparison]  # by flat index, right and wrong alike
    worst: int
    complete: bool  # no other element is wrong

    @property
    def wrong(self) -> list[int]:
        return [index for index, comparison in self.measured.items() if comparison.differs]


class Search:
    """The state of each element of one input, for one upstream gradient."""

    def __init__(self, prober: Prober, budget: float, bounds_kinks: bool = False) -> None:
        self.prober, self.point, self.bounds_kinks = prober, prober.point, bounds_kinks
        self.start, self.budget = self.point.evaluations, budget
        self.states = np.zeros(prober.x.size, np.int8)
        self.zero = prober.zero
        self.usable = np.isfinite(prober.x)
        if not self.point.finite.all():  # a NaN claim is then to be expected, and proves nothing
            self.usable &= np.isfinite(prober.claim)
        self.groups: list[Array] = []  # still to be probed, smallest first
        self.kinks = 0

    def mark(self, group: Array, state: str) -> None:
        self.states[group] = STATES.index(state)

    def push(self, group: Array) -> None:
        if group.size:
            bisect.insort(self.groups, group, key=len)

    def split(self, group: Array, count: int = 2) -> None:
        """Halve by size, since kinks, edges and saturation gather at certain values."""
        for half in np.array_split(group[np.argsort(abs(self.prober.x[group]), kind="stable")], count):
            self.push(half)

    def run(self) -> Fault | None:
        finite = np.isfinite(self.prober.claim)
        self.mark(~self.usable, NOT_FINITE)
        for element in np.flatnonzero(self.usable & ~finite)[:EVERY, None]:
            if (fault := self.examine(element)) is not None:
                return fault
        for chosen in (~self.zero, self.zero):
            group = np.flatnonzero(self.usable & finite & chosen)
            if group.size and (fault := self.probe(group)) is not None:
                return fault
        while self.groups and (spent := self.point.evaluations - self.start) < self.budget:
            # Large groups first settle the most. If they keep failing, settle at least some small ones.
            fault = self.probe(self.groups.pop(-1 if spent < self.budget / 2 else 0))
            if fault is not None:
                return fault
        # A gross error would be among the largest claims.
        unreached = np.flatnonzero(self.states == STATES.index(UNREACHED))
        for element in unreached[np.argsort(-abs(self.prober.claim[unreached]))[:DOUBTED], None]:
            if (fault := self.examine(element)) is not None:
                return fault
        return None

    def probe(self, group: Array) -> Fault | None:
        if group.size == 1:
            return self.examine(group)
        comparison = self.prober.compare(group)
        if comparison.reading.trouble is not None:
            self.split(group)
        elif not comparison.differs:
            self.credit(group, comparison)
        elif abs(comparison.gap) < self.point.rtol * abs(self.prober.claim * self.prober.shared)[group].sum():
            self.split(group, 32)  # errors that are allowed could hide one that is not
        else:
            suspect = self.prober.locate(group, comparison)
            fault = self.examine(suspect)
            if fault is None and self.point.y.size > 1 and not self.point.subject.summed:
                fault = Search(self.prober.focused(suspect), 0).examine(suspect)
            if fault is not None:
                return fault
            self.prober.slack = SINGLE  # a false lead, most likely from a gradient computed in float32
            self.split(group)
        return None

    def examine(self, element: Array) -> Fault | None:
        comparison = self.prober.compare(element) if self.kinks > DOUBTED or self.point.rtol else None
        if comparison is None or not (
            comparison.reading.trouble or (comparison.allowance and not comparison.differs)
        ):
            comparison = self.prober.cross_examine(element)
        if comparison.reading.trouble is not None and self.bounds_kinks:
            comparison = self.prober.at_kink(element, comparison)
        reading = comparison.reading
        if reading.trouble is not None:
            self.kinks += 1
            self.mark(element, reading.trouble)
        elif comparison.differs:
            return self.survey(int(element[0]), comparison)
        else:
            self.credit(element, comparison)
        return None

    def credit(self, group: Array, comparison: Comparison) -> None:
        """The group agrees. That is evidence only for the elements that weigh enough in it."""
        v, reading = self.prober.direction(group), comparison.reading
        # A zero has no size to set the doubt against, so the largest claim stands in, or else 1.
        unit = min(self.prober.unit * largest(v), max(self.prober.unit, self.prober.magnitude))
        dust = group.size == 1 and reading.slope == 0 and abs(comparison.claimed) < 1e-12 * unit
        if self.zero[group[0]] or (dust and abs(comparison.claimed) > reading.uncertainty):
            convincing = abs(reading.slope) <= reading.uncertainty and self.is_level(group, reading, unit)
            self.mark(group, CHECKED if convincing else ROUNDING)
            if not convincing and group.size > 1:
                self.split(group)
            return
        doubt = comparison.tolerance / abs(self.prober.claim[group] * v)
        self.mark(group[doubt <= COARSE], CHECKED)
        weak = group[~(doubt <= FINE)]
        if doubt.min() > COARSE and not comparison.allowance:
            # At a stationary point the claims are rounding errors, so the slopes a step away give the scale.
            nearby = self.prober.slope_over(group, 0.3) / group.size
            level = comparison.tolerance <= FINE * nearby * abs(v) / largest(v)
            if level.any():
                self.mark(group[level], CHECKED)
                return self.push(group[~level])
        if group.size > 1 and doubt.min() > LUCK and self.prober.align(group):
            self.push(group)
        elif weak.size < group.size:
            self.push(weak)
        elif group.size == 1 or (group.size > EVERY and doubt.min() > 1e3):
            self.mark(group[self.states[group] != STATES.index(CHECKED)], ROUNDING)
        else:
            self.split(group)

    def is_level(self, group: Array, reading: Reading, unit: float) -> bool:
        """Whether a slope of 0 was measured finely enough, for a function that varies as much as this one."""
        if reading.uncertainty <= 1e-12 * unit and self.point.precision == EPSILON:
            return True
        for reach, share in REACHES.items():
            slope = self.prober.slope_over(group, reach)
            if reading.uncertainty <= share * slope / group.size:
                return True
        # It is constant as far as can be seen, or else it changes too slowly for its rounding.
        return slope * reach <= 4 * reading.uncertainty and reading.uncertainty <= COARSE * unit

    def survey(self, first: int, comparison: Comparison) -> Fault:
        """Having found one wrong element, find out how many there are."""
        prober, measured = self.prober, {first: comparison}
        rest = np.setdiff1d(np.flatnonzero(self.usable), [first], assume_unique=True)
        complete = rest.size < EVERY

        def measure(indices: Array) -> None:
            for i in (int(i) for i in indices if i not in measured):
                measured[i] = prober.compare(np.array([i]))
                if comparison.sides is not None and measured[i].reading.trouble is not None:
                    measured[i] = prober.at_kink(np.array([i]), measured[i])

        if complete:
            measure(rest)
        elif np.isfinite(prober.claim[rest]).all():
            for attempt in count():
                together = prober.compare(rest)
                if not together.differs:
                    # Only a probe that would have shown the first fault rules out others like it.
                    seen = abs(comparison.gap * prober.shared[first] / prober.own[first])
                    complete = together.reading.trouble is None and not together.tolerance > seen
                    break
                if attempt == 3:  # too many to find one by one
                    break
                measure(found := prober.locate(rest, together))
                rest = rest[rest != found[0]]
        if not complete:
            measure(self.point.rng.choice(rest, min(SAMPLE, rest.size), replace=False))
        wrong = [i for i, other in measured.items() if other.differs]
        worst = max(wrong, key=lambda i: np.nan_to_num(abs(measured[i].gap / prober.own[i]), nan=np.inf))
        if worst != first and measured[worst].sides is None:
            measured[worst] = prober.cross_examine(np.array([worst]))
        return Fault(prober, measured, worst if measured[worst].differs else first, complete)


def judge(point: Point, effort: float = 1.0, bounds_kinks: bool = True) -> tuple[list[Array], Fault | None]:
    """For each input the state of each element, as an index into STATES; and the first fault found."""
    size = point.y.size + sum(x.size for x in point.values)
    effort *= 4 if point.rtol else 1  # an approximate gradient is judged element by element
    total = point.evaluations + effort * min(
        8000, 2e8 / max(size, 1)
    )  # evaluations to spend on telling kinks from the rest
    states = [np.full(x.size, STATES.index(UNCLAIMED), np.int8) for x in point.values]
    for turn, upstream in enumerate(point.upstreams()):
        for position, claim in enumerate(upstream.claims):
            if claim is None or not claim.size:
                continue
            budget = max(300 * effort, (total - point.evaluations) / (8 if turn else 2))
            search = Search(Prober(point, upstream, position), budget, bounds_kinks)
            fault = search.run()
            if not turn:
                states[position] = search.states
                if not (point.finite.size and point.finite.all()):
                    # A zero may only mean that the element's results were left out.
                    search.mark(search.zero, NOT_FINITE)
            else:
                drowned = np.isin(states[position], [STATES.index(ROUNDING), STATES.index(UNREACHED)])
                settled = drowned & ~search.zero & (search.states == STATES.index(CHECKED))
                states[position][settled] = STATES.index(CHECKED)
            if fault is not None:
                point.confirm_deterministic()
                return states, fault
    return states, None
