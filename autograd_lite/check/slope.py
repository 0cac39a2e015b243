"""The slope of a function of one number at 0, with an honest estimate of its error.

The function is sampled at ± a ladder of steps. Each three neighbouring steps make a window, from which
extrapolation gives a slope and a residual. How the residual changes down the ladder tells what is there:
it collapses on a smooth function, stays in proportion at a kink, and is level where there is only noise.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

RATIO = 3.7  # not a round number, so that the steps resonate with no period and no rounding grid
FIRST_STEP = 2.3e-4
SAFETY = 8  # how many estimated errors two values may differ by and still agree
SHARP = 1e-7  # an agreement this close, relative to the slope, is no coincidence
RUN = 5  # windows in a row that establish a trend
NARROW = 1e-6  # stairs this close together, relative to the input, come from rounding

KINK = "at a kink or a jump"
EDGE = "on the edge of the domain"


class Line(NamedTuple):
    """`change(t)` is f(t) - f(0), or NaN outside the domain."""

    change: Callable[[float], float]
    magnitude: float  # of the values that `change` subtracts
    rounding: float  # the least error that those values can have
    shortest: float  # the range of steps to try
    natural: float  # a step as large as the input itself, or as 1
    longest: float


class Window(NamedTuple):
    level: int
    step: float  # the shortest of the three
    slope: float
    odd: float  # how much extrapolation changed the slope
    even: float  # the slope on the right minus that on the left
    rounding: float
    flat: bool

    @property
    def residual(self) -> float:
        """What a smooth function does not explain, in the function's own units."""
        return (abs(self.odd) + abs(self.even) / 2) * self.step

    @property
    def clean(self) -> bool:
        return self.residual <= 4 * self.rounding

    def reading(self, noise: float = 0.0, safety: float = SAFETY) -> "Reading":
        error = (safety * max(self.residual, noise) + SAFETY * self.rounding) / self.step
        return Reading(self.slope, error, self.level)


class Reading(NamedTuple):
    slope: float
    uncertainty: float
    level: int
    trouble: str | None = None


def step_at(level: int) -> float:
    return FIRST_STEP * RATIO**level


class Ladder:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.change = cache(line.change)
        self.windows: dict[int, Window] = {}

    def window(self, level: int) -> Window | None:
        """The window whose shortest step is at `level`, or None if it leaves the domain."""
        steps = [step_at(level + k) for k in range(3)]
        central, bends, largest = [], [], 0.0
        for step in steps:
            right, left = self.change(step), self.change(-step)
            if not math.isfinite(right + left):
                return None
            central.append((right - left) / (2 * step))
            bends.append((right + left) / step)
            largest = max(largest, (abs(right) + abs(left)) / step)
        fine, coarse = without(2, central)
        (slope,), (even,) = without(4, [fine, coarse]), without(3, without(1, bends))
        rounding = self.line.rounding + math.ulp(largest * steps[0])
        window = Window(level, steps[0], slope, (fine - coarse) / 4, even, rounding, largest == 0)
        if not math.isfinite(window.residual):
            return None
        self.windows[level] = window
        return window

    def ordered(self) -> list[Window]:
        """The windows so far, finest first."""
        return [self.windows[level] for level in sorted(self.windows)]

    def read(self, claim: float, size: float, thorough: bool) -> Reading:
        """The slope, found no more exactly than it takes to tell whether `claim`, of typical `size`, is it.

        Close agreement ends the search at once. So does a close disagreement, unless `thorough`.
        """

        def decisive(window: Window, at_once: bool) -> bool:
            reading = window.reading()
            sharp = reading.uncertainty < SHARP * max(size, abs(reading.slope)) and not window.flat
            agrees = abs(reading.slope - claim) <= reading.uncertainty + SHARP * size
            return sharp and (agrees or (at_once and not thorough)) and not sudden(self.ordered())

        level = clean = 0
        while step_at(level) >= self.line.shortest and clean < (3 if thorough else 1):
            if (window := self.window(level)) is not None:
                if decisive(window, at_once=len(self.windows) < 3):
                    return window.reading()
                clean = clean + 1 if window.clean else 0
                if not thorough and kink_power(self.ordered()[:RUN]):
                    return Reading(math.nan, math.inf, level, KINK)
            level -= 1
        if not self.windows:
            return Reading(math.nan, math.inf, level, EDGE)
        level = max(self.windows) + 1
        while step_at(level + 2) <= self.line.longest and (window := self.window(level)) is not None:
            below = self.windows.get(level - 1, window)
            if below.clean and decisive(window, at_once=False):
                return window.reading()
            beyond = step_at(level + 2) > self.line.natural
            if beyond and not window.clean and not self.drowned(window):
                break
            level += 1
        return self.weigh(claim, thorough)

    def drowned(self, window: Window) -> bool:
        """Whether a longer step would still help, because this one is no rougher than the last."""
        below = self.windows.get(window.level - 1, window)
        return 0 < window.residual < RATIO * below.residual < 0.1 * abs(window.slope) * window.step

    def weigh(self, claim: float, thorough: bool) -> Reading:
        """The best reading that the whole ladder supports."""
        windows = self.ordered()
        likely, possible = self.noise(windows)
        best, lenient = reading_under(likely, windows, self.line), reading_under(possible, windows, self.line)
        gap = abs(best.slope - claim)
        # Heavy noise is believed only if allowing for it gives a match too close to be luck.
        if claim and gap > best.uncertainty and abs(lenient.slope - claim) <= lenient.uncertainty < gap / 3:
            return lenient
        # A large change at a long step is a kink or a jump some way off, and no sign of float32.
        faint = [w for w in windows if w.step < 1e-3 or w.residual < 1e-6 * self.line.magnitude]
        if thorough and sudden(faint):
            return best._replace(uncertainty=best.uncertainty + 3e-4 * abs(best.slope))
        return best

    def noise(self, windows: Sequence[Window]) -> tuple[float, float]:
        """The likely and the greatest possible rounding beyond float64's: hidden float32, or cancellation."""
        steps = [step_at(window.level + 2) for window in windows]
        steps = [step for step in steps if step <= RATIO * self.line.natural] or steps[:1]
        span = max(abs(self.change(sign * step)) for step in steps for sign in (1, -1))
        level = list(plateau(windows))
        likely = max((w.residual for w in level if w.residual < 1e-5 * span), default=0.0)
        narrow = max((w.residual for w in level if w.step < NARROW * RATIO**2), default=0.0)
        possible = max([narrow, *(w.residual for w in level if w.residual < 0.02 * span)])
        if windows[0].flat:
            width, jump = self.flat_stretch(windows)
            if jump < 1e-6 * likely:  # it ends without a jump, so it is truly flat
                return jump, jump
            # A true step is large and wide, as round() makes; rounding is small or else very narrow.
            if width < NARROW and jump > 1e3 * self.line.rounding:
                likely = max(likely, jump, *(w.residual for w in windows if w.step < NARROW))
            elif jump < 0.02 * max(span, self.line.magnitude):
                likely = max(likely, jump)
        return likely, max(likely, possible)

    def flat_stretch(self, windows: Sequence[Window]) -> tuple[float, float]:
        """Where a flat stretch ends, and with what jump: none for a dead ReLU, one unit for rounding."""
        moving = next((window for window in windows if not window.flat), None)
        if moving is None:
            return math.inf, 0.0
        far = step_at(moving.level + 2)
        far = far if self.change(far) else -far
        near, jump = far / RATIO, abs(self.change(far))
        for _ in range(32):
            middle = (near + far) / 2
            if (change := abs(self.change(middle))) > 0:
                far, jump = middle, change
            else:
                near = middle
        return abs(far), jump


def reading_under(noise: float, windows: Sequence[Window], line: Line) -> Reading:
    """The most certain reading, if the function's values are off by up to `noise`."""
    for start, window in enumerate(windows):
        if window.residual > 10 * noise and reaches_the_point(windows, start, noise):
            return Reading(math.nan, math.inf, window.level, KINK)
    if not windows[0].clean:  # rough to the very end
        noise = max(noise, *(window.residual for window in windows[:3]))
    readings: list[Reading] = []
    roughest = noise
    for window in windows:
        if readings and window.flat and window.step > line.natural:
            continue  # it would promise a zero more exact than a gradient's own rounding
        # A residual can be small by luck, but noise seen at a finer step is there at this one too.
        roughest = max(roughest, window.residual)
        # `noise` is already the worst of many samples, so it needs less of a margin.
        readings.append(window.reading(roughest, 3 if roughest == noise else SAFETY))
        if window.residual > 30 * (noise + window.rounding):
            break  # this step feels the function's shape: past it, a small error is an illusion
    return min(readings, key=lambda reading: reading.uncertainty)


def plateau(windows: Sequence[Window]) -> Iterator[Window]:
    """The windows that are no rougher than those with much shorter steps, as with noise."""
    for k in range(3, len(windows)):
        if converging(windows[k - 3 : k]):
            return  # what is rough above a smooth stretch is a ripple, not rounding
        if windows[k].residual < 3 * max(window.residual for window in windows[k - 3 : k - 1]):
            yield windows[k]


def sudden(windows: Sequence[Window]) -> bool:
    """Whether roughness sets in at once. Below that step, a float32 part of the function may stand still."""
    return any(coarse.residual > 1e4 * (fine.residual + fine.rounding) for fine, coarse in pairwise(windows))


def kink_power(run: Sequence[Window]) -> float | None:
    """How the slope's error grows from each window to the next finer one, if steadily: 1 at a kink."""
    if len(run) < RUN or run[0].residual < 100 * run[0].rounding:
        return None
    even = abs(run[0].even) > abs(run[0].odd)
    parts = [window.even if even else window.odd for window in run]
    if 0 in parts:
        return None
    ratios = [fine / coarse for fine, coarse in pairwise(parts)]
    return ratios[0] if min(ratios) > 0.9 and max(ratios) < 1.03 * min(ratios) else None


def reaches_the_point(windows: Sequence[Window], start: int, noise: float) -> bool:
    """Whether a kink shows from `start` up, and no finer window is clear of it."""
    growth, first = kink_power(windows[start : start + RUN]), windows[start]
    return growth is not None and all(
        30 * (max(window.residual, noise) + window.rounding)
        > first.residual * min(growth / RATIO, 1) ** (first.level - window.level)
        for window in windows[:start]
    )


def converging(run: Sequence[Window]) -> bool:
    """Whether the residuals shrink as those of a smooth function do, with the step's 5th or 6th power."""
    return not run[0].flat and all(
        RATIO**4 * fine.residual < coarse.residual < RATIO**7 * fine.residual
        for fine, coarse in pairwise(run)
    )


def without(power: int, values: Sequence[float]) -> list[float]:
    """Richardson's step: combine neighbours so that the term in step**power cancels."""
    factor = RATIO**power - 1
    return [fine + (fine - coarse) / factor for fine, coarse in pairwise(values)]
