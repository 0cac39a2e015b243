"""Comparing a claimed gradient with the function itself, along one direction at a time.

For an upstream gradient g and a direction v, the pullback claims the slope `pull(g) @ v` for the function
`t -> g @ f(x + t v)`. That costs a few evaluations however many elements v moves.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..ops.lengths import norm_of_all
from .kinks import slopes_beside, widened_nearby
from .point import Point, Upstream
from .report import cannot_judge
from .slope import KINK, RATIO, SAFETY, Ladder, Line, Reading, step_at, without
from .vectors import largest, scales, signed, typical

SINGLE = 4 * float(np.finfo(np.float32).eps)  # a gradient this close is right, if computed in float32
SCATTER = np.sqrt([0.02, 0.07, 0.19, 0.31, 0.53, 0.79, 1])  # uneven, so that roundings do not cancel


class Comparison(NamedTuple):
    """A claimed slope beside the measured one."""

    claimed: float
    reading: Reading
    tolerance: float
    allowance: float = 0.0  # what `rtol` adds to the tolerance
    sides: tuple[float, float] | None = None  # the slopes beside a kink, if the claim is not between them

    @property
    def gap(self) -> float:
        return self.claimed - self.reading.slope

    @property
    def differs(self) -> bool:
        return self.reading.trouble is None and not abs(self.gap) <= self.tolerance + self.allowance


class Prober:
    """Probes of one input, for one upstream gradient. A group is an array of flat indices."""

    def __init__(self, point: Point, upstream: Upstream, position: int) -> None:
        self.point, self.position, self.weights = point, position, upstream.weights
        self.x = point.values[position].ravel()
        self.claim = upstream.claims[position]
        self.unit = max(1.0, *(largest(claim) for claim in upstream.claims if claim is not None))
        self.rounding = upstream.rounding[position]
        # How an element moves when probed alone (`own`) and in a group (`shared`).
        spread = signed(point.rng, self.x.size)
        self.own = spread * scales(self.x)
        self.zero = abs(self.claim) <= 100 * self.rounding
        # A claim of 0 says nothing of the scale on which to test it, so tiny elements move like the rest.
        self.shared = np.where(self.zero, spread * np.maximum(abs(self.x), typical(self.x)), self.own)
        self.terms = np.where(point.finite, self.weights * point.sizes, 0)
        self.magnitude = norm_of_all(self.terms)
        self.slack = 1e-10  # the relative error allowed to a group's claim

    def direction(self, group: Array) -> Array:
        return (self.own if group.size == 1 else self.shared)[group]

    def align(self, group: Array) -> bool:
        """Turn the direction so that all the claims add up. False if they already did."""
        aligned = np.copysign(self.shared[group], self.claim[group])
        turned = not np.array_equal(aligned, self.shared[group])
        self.shared[group] = aligned
        return turned

    def change(self, group: Array, offsets: Array) -> Array:
        return self.point.change(self.point.moved(self.position, group, offsets))

    def ladder(self, group: Array, v: Array) -> Ladder:
        x, magnitude = self.x[group], self.magnitude
        first = self.change(group, step_at(0) * v)
        if self.point.subject.summed or group.size > 100:
            # Results that stand still add no rounding, and here no other upstream gradient leaves them out.
            magnitude = norm_of_all(self.terms[first != 0]) or magnitude
        # Rounding the moved inputs changes the result too.
        sensitivity = norm_of_all(np.nan_to_num(x * self.claim[group], posinf=0, neginf=0))
        rounding = self.point.precision * (magnitude + sensitivity)
        natural = max(1.0, 1 / max(largest(v), 1e-280))
        leeway = 1.0 if x.any() else 1e20  # zero has no scale of its own

        def change(t: float) -> float:
            return float(self.weights @ (first if t == step_at(0) else self.change(group, t * v)))

        shortest = 1e-14 * min(1.0, np.min(abs(x / v), initial=1, where=x != 0)) / leeway
        longest = min((1e4 if self.claim[group].any() else RATIO) * natural * leeway, 1e290)
        return Ladder(Line(change, magnitude, rounding, max(shortest, 1e-40), natural, longest))

    def compare(self, group: Array, thorough: bool = False) -> Comparison:
        v = self.direction(group)
        terms = self.claim[group] * v
        claimed, size = float(terms.sum()), norm_of_all(terms)
        size = size if math.isfinite(size) else 0.0
        reading = self.ladder(group, v).read(claimed, size, thorough)
        slack = (SINGLE if group.size == 1 else self.slack) * (size and max(size, abs(claimed)))
        tolerance = reading.uncertainty + slack + SAFETY * norm_of_all(self.rounding[group] * v)
        comparison = Comparison(claimed, reading, tolerance)
        if self.point.rtol and group.size == 1 and comparison.differs:
            # The results' shares may cancel, while their errors do not.
            shares = np.nan_to_num(abs(self.weights * self.column(group, reading) * v)).sum()
            exact = max(abs(reading.slope), shares if self.point.y.size > 1 else 0)
            return comparison._replace(allowance=self.point.rtol * exact)
        return comparison

    def at_kink(self, element: Array, comparison: Comparison) -> Comparison:
        """The comparison as it is if the claim is a valid choice there, and else one that differs."""
        v, claimed, level = self.direction(element), comparison.claimed, comparison.reading.level
        level = level if comparison.reading.trouble == KINK else -12
        sides = slopes_beside(self.point, self.weights, lambda t: self.change(element, t * v), level)
        error = SAFETY * float(self.rounding[element[0]] * abs(v[0]))
        if self.point.rtol:
            error += self.point.rtol * max(abs(sides.low), abs(sides.high))
        sides = sides._replace(error=sides.error + error)
        if math.isfinite(claimed) and not (sides.allows(claimed) or sides.jumps):
            sides = widened_nearby(self.point, self.weights, self.position, element, v[0], sides)
        if sides.allows(claimed):
            return comparison
        nearest = sides.low if claimed < sides.low else sides.high
        return Comparison(claimed, Reading(nearest, sides.error, level), 0.0, sides=(sides.low, sides.high))

    def slope_over(self, group: Array, reach: float) -> float:
        """How fast the results change on the way to `reach` times the input's own size, or else 1."""
        v = self.direction(group)
        step = reach * max(1.0, 1 / max(largest(v), 1e-280))
        changes = [self.weights * self.change(group, t * v) for t in (step, -step)]
        return largest(np.abs(changes).sum(1)) / step

    def locate(self, group: Array, comparison: Comparison) -> Array:
        """Bisect to the element that accounts for most of the gap. The same steps serve all the way down."""
        gap = comparison.gap
        while group.size > 1:
            first, second = np.array_split(group, 2)
            window = self.ladder(first, self.shared[first]).window(comparison.reading.level)
            part = float(self.claim[first] @ self.shared[first]) - (window.slope if window else math.nan)
            group, gap = (second, gap - part) if abs(gap - part) > abs(part) else (first, part)
        return group

    def cross_examine(self, element: Array) -> Comparison:
        """The most careful verdict on one element."""
        comparison = self.compare(element, thorough=True)
        if not comparison.differs or not math.isfinite(comparison.claimed):
            return comparison
        v = self.direction(element)
        again = self.claims_at(element, 0 * v)[element[0]] * v[0]
        if abs(again - comparison.claimed) > 0.01 * abs(comparison.gap):
            raise cannot_judge(
                "it is not deterministic: two calls with the same arguments gave different gradients",
                "reuse the forward pass's random numbers, and start each call from zeros",
            )
        # A claim that is noisy, or swings within the step, can only be expected to match on average.
        # The point is left out, since a rule may well be wrong at that one value alone.
        reach = step_at(comparison.reading.level) / RATIO**2
        swing = max(
            min(self.swing(element, t * v), self.swing(element, -t * v))  # a rule may change at the point
            for t in {reach, min(reach, 0.3)}  # a step beyond the input's own size would miss its noise
        )
        if comparison.reading.slope == 0 and np.isfinite(self.change(element, 0.3 * v)).all():
            # Where nothing changes, a claim may be mere dust beside the gradients a step away.
            nearby = self.claims_at(element, 0.3 * v) * scales(self.x)
            swing += self.point.precision * largest(nearby) / abs(v[0])
        comparison = comparison._replace(tolerance=comparison.tolerance + 16 * swing * abs(v[0]))
        if comparison.differs and abs(comparison.gap) < 1e3 * comparison.tolerance:  # a close call
            bias = 2 * abs(self.bias(element, comparison.reading.level) * v[0])
            hidden = min(bias, 10 * comparison.reading.uncertainty)  # a larger bend would have shown
            doubt = largest(np.array([hidden, 16 * self.jitter(element) * v[0]]))
            return comparison._replace(tolerance=comparison.tolerance + doubt)
        return comparison

    def jitter(self, element: Array) -> float:
        """How much the claim changes if all the inputs are rounded differently, as at a minimum."""
        point, size = self.point, math.sqrt(self.point.precision)
        claims = []
        for _ in range(4):
            values = [np.asarray(x * (1 + size * signed(point.rng, x.shape))) for x in point.values]
            claims.append(point.pull_at(self.weights, values)[self.position][element[0]])
        return float(size * np.ptp(claims))

    def bias(self, element: Array, level: int) -> float:
        """How far a window would be off if the claims were right. Rounding can hide a bend from it."""
        v, steps = self.direction(element), step_at(level) * RATIO ** np.arange(3)
        nodes, shares = np.polynomial.legendre.leggauss(6)
        means = np.zeros(3)
        for sign in (1, -1):
            start = self.claims_at(element, sign * 1e-6 * steps[0] * v)[element[0]]  # just beside the point
            for k, (near, far) in enumerate(pairwise([0, *steps])):
                places = sign * (near + far + nodes * (far - near)) / 2
                claims = np.array([self.claims_at(element, t * v)[element[0]] for t in places])
                means[k:] += shares @ (claims - start) * (far - near) / (4 * steps[k:])
        return float(without(4, without(2, list(means)))[0])

    def swing(self, element: Array, reach: Array) -> float:
        """How far the claims on one side of the point stray from a parabola."""
        claims = [self.claims_at(element, fraction * reach)[element[0]] for fraction in SCATTER]
        strays = np.subtract(claims, claims[0])
        if not np.isfinite(strays).all():
            return 0.0
        return largest(strays - np.polyval(np.polyfit(SCATTER, strays, 2), SCATTER))

    def claims_at(self, element: Array, offset: Array) -> Array:
        values = self.point.moved(self.position, element, offset)
        return self.point.pull_at(self.weights, values)[self.position]

    def focused(self, element: Array) -> "Prober":
        """A prober free of the rounding in results that the element does not reach."""
        reached = self.change(element, step_at(3) * self.own[element]) != 0
        return Prober(self.point, next(self.point.with_claims(self.weights * reached)), self.position)

    def column(self, element: Array, reading: Reading) -> Array:
        """Roughly, the derivative of every result with respect to one element."""
        offset = step_at(reading.level) * self.own[element]
        fine, coarse = (
            (self.change(element, t) - self.change(element, -t)) / (2 * t) for t in (offset, RATIO * offset)
        )
        return without(2, [fine, coarse])[0]
