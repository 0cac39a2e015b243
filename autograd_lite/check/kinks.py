"""What a gradient may be where there is no derivative: anything between the slopes on the two sides.

Each result makes its own choice, so the slopes are found for each, and their ranges added up.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .point import Point
from .slope import RATIO, SAFETY, step_at
from .vectors import scales

MARGIN = 16  # the slope of x**1.1 near 0 has this many times its last change still to go
NEIGHBOURS = 8
OFFSETS = np.array([-20, -6, -3, -1.5, -0.5, 0.5, 1.5, 3, 6, 20])


class Range(NamedTuple):
    low: float
    high: float
    error: float
    level: int = 0  # of the steps that it was measured with
    jumps: bool = False

    def allows(self, claim: float) -> bool:
        if not math.isfinite(claim):
            unsettled = self.error >= max(abs(self.low), abs(self.high)) > 0
            return unsettled or (self.jumps and not math.isnan(claim))
        return self.low - self.error <= claim <= self.high + self.error


UNBOUNDED = Range(-math.inf, math.inf, math.inf)


def slopes_beside(point: Point, weights: Array, change: Callable[[float], Array], level: int) -> Range:
    """The range of a claim along a line. `change(t)` gives every result's, and the kink shows at `level`."""
    best = range_at(point, weights, change, level)
    while best.error > 2e-3 * (best.high - best.low) and level < 2:  # longer steps have less rounding
        level += 3
        coarse = range_at(point, weights, change, level)
        if (
            coarse.error >= best.error
            or max(abs(coarse.low - best.low), abs(coarse.high - best.high)) > best.error
        ):
            break
        best = coarse
    return best


def range_at(point: Point, weights: Array, change: Callable[[float], Array], level: int) -> Range:
    sides, error, jumps = [], 0.0, False
    for sign in (1, -1):
        steps = sign * step_at(level) * RATIO ** np.arange(5)
        changes = np.array([change(step) for step in steps]) * weights
        if not np.isfinite(changes).all():
            continue
        # Between the steps, and not from the point itself, which may lie on the far side of a jump.
        slopes = np.diff(changes, axis=0) / np.diff(steps)[:, None]
        values = np.where(changes.any(0), abs(weights * point.sizes) + abs(changes[1]), 0)
        rounding = SAFETY * point.precision * values.sum() / abs(steps[0])
        fine, middle, coarse = abs(np.diff(slopes, axis=0)).sum(1)
        if fine > max(0.9 * middle, rounding) and abs(fine * coarse - middle**2) < 0.05 * middle**2:
            return UNBOUNDED  # the slope grows steadily towards the point, which noise would not do
        own = MARGIN * max(fine, middle / 4, coarse / 16) + rounding
        jumps |= abs(changes[0] / steps[0] - slopes[0]).sum() > 100 * own + 1e-6 * abs(slopes[0]).sum()
        sides.append(slopes[0])
        error += own
    if not sides:
        return UNBOUNDED
    if jumps or len(sides) == 1:  # a branch that is constant may be the one that holds at the point
        sides.append(np.zeros_like(weights))
    low, high = float(np.min(sides, 0).sum()), float(np.max(sides, 0).sum())
    return Range(low, high, error + 1e-3 * (high - low) + 1e-6 * max(abs(low), abs(high)), level, bool(jumps))


def widened_nearby(
    point: Point, weights: Array, position: int, element: Array, v: float, sides: Range
) -> Range:
    """Where kinks that bend both ways meet, as in a network at 0, each may take its own side.

    That gives claims that no direction shows, so allow far more. A line that passes close by shows each kink.
    """
    step, slopes = max(1e-5, step_at(sides.level)), []
    for _ in range(NEIGHBOURS):
        near = [np.asarray(x + step * point.rng.normal(size=x.shape) * scales(x)) for x in point.values]
        line = [point.change(point.moved(position, element, t * step * v, near)) for t in OFFSETS]
        slopes.append(np.diff(np.array(line) @ weights) / np.diff(step * OFFSETS))
    bends, spread = np.nan_to_num(np.diff(slopes)), float(np.nanmax(slopes) - np.nanmin(slopes))
    if min(bends.max(), -bends.min()) <= 2 * sides.error:
        return sides
    return sides._replace(error=sides.error + 5 * spread)
