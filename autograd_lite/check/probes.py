"""Comparing a claimed gradient with the function itself, along one direction at a time.

For an upstream gradient g and a direction v, the pullback claims the slope `pull(g) @ v` for the function
`t -> g @ f(x + t v)`. That costs a few evaluations however many elements v moves.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ..engine import Array
from .report import cannot_judge
from .slope import RATIO, Ladder, Line, Reading, step_at
from .subjects import Subject, laid_out, signed

EPSILON = float(np.finfo(np.float64).eps)
SINGLE = 4 * float(np.finfo(np.float32).eps)  # a gradient this close is right, if computed in float32
STRETCH = -1.7  # a pullback is linear: any other upstream gradient would do as well
SCATTER = np.sqrt([0.02, 0.07, 0.19, 0.31, 0.53, 0.79, 1])  # uneven, so that roundings do not cancel
BAND = 1e-5  # results this much smaller than the largest get an upstream gradient of their own


class Upstream(NamedTuple):
    """An upstream gradient, and for each input the flat gradient claimed for it, or None."""

    weights: Array
    claims: list[Array]
    rounding: list[Array]  # the claims' own error


class Point:
    """A subject at its given inputs, with flat results."""

    def __init__(self, subject: Subject, rng: np.random.Generator) -> None:
        self.subject, self.rng = subject, rng
        self.values = [item.value for item in subject.inputs]
        self.outputs, self.pullback = subject.linearize(self.values)
        self.evaluations = 1
        self.y = flat(self.outputs)
        self.finite = np.isfinite(self.y)
        self.precision = max(EPSILON, *(float(np.finfo(y.dtype).eps) / 4 for y in self.outputs))
        self.confirm_deterministic()

    def confirm_deterministic(self) -> None:
        self.evaluations += 1
        again = flat(self.subject.evaluate(self.values))
        if again.shape != self.y.shape or not (
            np.array_equal(again, self.y) or np.allclose(again, self.y, 8 * self.precision, 0, equal_nan=True)
        ):
            raise cannot_judge(
                "the function is not deterministic: two calls with the same arguments gave different results",
                "seed its random numbers inside the function, and let it keep no state between calls",
            )

    def moved(self, position: int, group: Array, offsets: Array) -> list[Array]:
        """The inputs, with `offsets` added to the elements `group` of one of them."""
        values = list(self.values)
        value = values[position].flatten()
        value[group] += offsets
        like = values[position]
        value = value.reshape(like.shape)
        values[position] = value if like.flags.c_contiguous else laid_out(value, like)
        return values

    def change(self, values: Sequence[Array]) -> Array:
        """How each finite result differs at `values`. NaN if they lie outside the domain."""
        self.evaluations += 1
        try:
            y = flat(self.subject.evaluate(values))
        except MemoryError:
            raise
        except Exception:  # a function may reject an input in any way it likes
            y = None
        if y is None or y.shape != self.y.shape:
            return np.full(self.y.shape, np.nan)
        return np.subtract(y, self.y, out=np.zeros(y.shape), where=self.finite)

    def pull(self, weights: Array, values: Sequence[Array] | None = None) -> list[Array]:
        """The claimed gradients, here or at other `values`."""
        pullback = self.pullback if values is None else self.subject.linearize(values)[1]
        seeds, start = [], 0
        for y in self.outputs:
            seeds.append(weights[start : start + y.size].reshape(y.shape))
            start += y.size
        return [None if g is None else np.asarray(g, np.float64).ravel() for g in pullback(seeds)]

    def upstreams(self) -> Iterator[Upstream]:
        """Upstream gradients that between them give every result a say. The first covers them all."""
        weights = signed(self.rng, 1 if self.subject.summed else self.y.size) * self.finite
        yield from self.with_claims(weights)
        if self.y.size < 2 or self.subject.summed:
            return
        nudges = [1e-6 * signed(self.rng, x.shape) * scales(x) for x in self.values]
        ahead, behind = (
            self.change([np.asarray(x + sign * nudge) for x, nudge in zip(self.values, nudges)])
            for sign in (1, -1)
        )
        # Without the results that have a kink, the rest can be judged in bulk.
        rounding = 100 * self.precision * largest(self.y)
        smooth = abs(ahead + behind) <= 0.01 * abs(ahead - behind) + rounding
        if smooth.any() and np.count_nonzero(~smooth) > 16:
            yield from self.with_claims(weights * smooth)
        sizes = np.where(self.finite, abs(self.y) + 1e6 * np.nan_to_num(abs(ahead), posinf=0), 0)
        for _ in range(8):
            sizes = np.where(sizes < BAND * sizes.max(), sizes, 0)
            if not sizes.any():
                return
            yield from self.with_claims(weights * (sizes > 0))

    def with_claims(self, weights: Array) -> Iterator[Upstream]:
        """The claims for `weights`. A pullback that is not linear is checked from the other side too."""
        claims, stretched = self.pull(weights), self.pull(STRETCH * weights)
        doubled = cache(lambda: self.pull(-2 * weights))
        rounding: list[Array] = []
        linear = True
        for position, (claim, x) in enumerate(zip(claims, self.values)):
            if claim is None:
                rounding.append(None)
                continue
            difference = np.nan_to_num(abs(claim - stretched[position] / STRETCH), posinf=0)
            scale = scales(x).ravel()
            innocent = difference * scale <= 1e-5 * largest(claim * scale)
            if not innocent.all():  # doubling rounds nothing, so it tells cancellation from a fault
                innocent |= (doubled()[position] == -2 * claim) | (difference == 0)
            linear = linear and innocent.all()
            rounding.append(np.where(innocent, difference, 0))
        yield Upstream(weights, claims, rounding)
        if not linear:
            yield Upstream(STRETCH * weights, stretched, rounding)


class Comparison(NamedTuple):
    """A claimed slope beside the measured one."""

    claimed: float
    reading: Reading
    tolerance: float

    @property
    def gap(self) -> float:
        return self.claimed - self.reading.slope

    @property
    def differs(self) -> bool:
        return self.reading.trouble is None and not abs(self.gap) <= self.tolerance


class Prober:
    """Probes of one input, for one upstream gradient. A group is an array of flat indices."""

    def __init__(self, point: Point, upstream: Upstream, position: int) -> None:
        self.point, self.position, self.weights = point, position, upstream.weights
        self.x = point.values[position].ravel()
        self.claims, self.claim = upstream.claims, upstream.claims[position]
        self.rounding = upstream.rounding[position]
        self.own = signed(point.rng, self.x.size) * scales(self.x)
        # A claim of 0 says nothing of the scale on which to test it, so tiny elements move like the rest.
        floor = np.maximum(abs(self.own), typical(self.x))
        self.shared = np.where(abs(self.claim) <= 100 * self.rounding, np.copysign(floor, self.own), self.own)
        self.terms = np.where(point.finite, self.weights * point.y, 0)
        self.magnitude = norm(self.terms)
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
            magnitude = norm(self.terms[first != 0]) or magnitude
        rounding = self.point.precision * (
            magnitude + norm(np.nan_to_num(x * self.claim[group], posinf=0, neginf=0))
        )
        natural = max(1.0, 1 / max(largest(v), 1e-280))
        leeway = 1.0 if x.any() else 1e20  # zero has no scale of its own

        def change(t: float) -> float:
            return float(self.weights @ (first if t == step_at(0) else self.change(group, t * v)))

        shortest = 1e-14 * min(1.0, np.min(abs(x / v), initial=1, where=x != 0)) / leeway
        longest = min(1e4 * natural * leeway, 1e290)
        return Ladder(Line(change, magnitude, rounding, max(shortest, 1e-40), natural, longest))

    def compare(self, group: Array, thorough: bool = False) -> Comparison:
        v = self.direction(group)
        terms = self.claim[group] * v
        claimed, size = float(terms.sum()), norm(terms)
        size = size if math.isfinite(size) else 0.0
        reading = self.ladder(group, v).read(claimed, size, thorough)
        slack = SINGLE if group.size == 1 else self.slack
        return Comparison(
            claimed,
            reading,
            reading.uncertainty
            + slack * max(size, abs(claimed) if size else 0)
            + 8 * norm(self.rounding[group] * v),
        )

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
        again = self.claim_at(element, 0 * v) * v[0]
        if abs(again - comparison.claimed) > 0.01 * abs(comparison.gap):
            raise cannot_judge(
                "it is not deterministic: two calls with the same arguments gave different gradients",
                "reuse the forward pass's random numbers, and start each call from zeros",
            )
        # A claim that is noisy, or swings within the step, can only be expected to match on average.
        # The point is left out, since a rule may well be wrong at that one value alone.
        reach = step_at(comparison.reading.level) * v / RATIO**2
        swing = self.swing(element, reach)
        if 16 * swing * abs(v[0]) > 0.01 * abs(comparison.gap):
            swing = min(swing, self.swing(element, -reach))  # a rule may change at the point
        return comparison._replace(tolerance=comparison.tolerance + 16 * swing * abs(v[0]))

    def swing(self, element: Array, reach: Array) -> float:
        """How far the claims on one side of the point stray from a parabola."""
        claims = [self.claim_at(element, fraction * reach) for fraction in SCATTER]
        strays = np.subtract(claims, claims[0])
        if not np.isfinite(strays).all():
            return 0.0
        return largest(strays - np.polyval(np.polyfit(SCATTER, strays, 2), SCATTER))

    def claim_at(self, element: Array, offset: Array) -> float:
        self.point.evaluations += 1
        values = self.point.moved(self.position, element, offset)
        return float(self.point.pull(self.weights, values)[self.position][element[0]])

    def column(self, element: Array, reading: Reading) -> Array:
        """Roughly, the derivative of every result with respect to one element."""
        offset = step_at(reading.level) * self.own[element]
        return (self.change(element, offset) - self.change(element, -offset)) / (2 * offset)


def flat(arrays: Sequence[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays], dtype=np.float64)


def largest(values: Array) -> float:
    """The greatest finite magnitude."""
    return float(np.abs(values).max(initial=0, where=np.isfinite(values)))


def norm(values: Array) -> float:
    """The Euclidean norm, even where the squares would overflow or underflow."""
    scale = float(np.abs(values).max(initial=0))
    if not 0 < scale < math.inf:
        return scale
    scaled = values / scale
    return scale * math.sqrt(scaled @ scaled)


def typical(x: Array) -> float:
    usable = abs(x[np.isfinite(x) & (x != 0)])
    return float(np.sum(usable / usable.size)) or 1.0


def scales(x: Array) -> Array:
    """The size of each element. Steps in proportion to it never cross 0, the commonest edge and kink."""
    return abs(x) if x.all() else np.where(x == 0, typical(x), abs(x))
