"""Finding a step length that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5, 3.6).

The constants and safeguards are PyTorch's, so that both take the same steps.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from ..arrays import Array

DECREASE, CURVATURE = 1e-4, 0.9


class Trial(NamedTuple):
    """The function at one step length along the line."""

    length: float
    loss: float
    slope: float
    gradient: Array


def cubic_minimum(a: Trial, b: Trial, low: float, high: float) -> float:
    """Where the cubic with these values and slopes is least, from `low` to `high`; or else their middle."""
    a, b = (a, b) if a.length <= b.length else (b, a)
    width = b.length - a.length
    if width > 0:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width
        if (square := bend * bend - a.slope * b.slope) >= 0:
            root = math.sqrt(square)
            divisor = b.slope - a.slope + 2 * root
            rise = b.slope + root - bend
            place = b.length - width * (rise / divisor if divisor else rise * math.inf)
            if not math.isnan(place):
                return min(max(place, low), high)
    return (low + high) / 2


def strong_wolfe(
    evaluate: Callable[[float], Trial], start: Trial, length: float, resolution: float, retries: int
) -> Trial:
    """The best trial found, beginning at `length`. Lengths closer than `resolution` count as the same."""

    def decreases(trial: Trial) -> bool:  # not if it is NaN, so the search backs out of where f is undefined
        return trial.loss <= start.loss + DECREASE * trial.length * start.slope and math.isfinite(trial.slope)

    def is_flat(trial: Trial) -> bool:
        return abs(trial.slope) <= -CURVATURE * start.slope

    # Lengthen the step until an acceptable one must lie between the last two trials.
    previous, trial, used = start, evaluate(length), 0
    while used < retries and decreases(trial) and (used < 2 or trial.loss < previous.loss):
        if is_flat(trial):
            return trial
        if trial.slope >= 0:
            break
        least = trial.length + 0.01 * (trial.length - previous.length)
        length = cubic_minimum(previous, trial, least, 10 * trial.length)
        previous, trial, used = trial, evaluate(length), used + 1
    if used >= retries:
        return trial if trial.loss < start.loss else start

    # Narrow that interval. A trial may come close to one of its ends, but not twice in a row.
    best, other = (trial, previous) if trial.loss < previous.loss else (previous, trial)
    was_close = False
    for _ in range(used, retries):
        low, high = sorted((best.length, other.length))
        if high - low < resolution:
            break
        length, margin = cubic_minimum(best, other, low, high), 0.1 * (high - low)
        close = min(high - length, length - low) < margin
        if close and (was_close or not low < length < high):
            length, close = min(max(length, low + margin), high - margin), False
        trial, was_close = evaluate(length), close
        if not decreases(trial) or trial.loss >= best.loss:
            other = trial
        elif is_flat(trial):
            return trial
        else:
            best, other = trial, best if trial.slope * (other.length - best.length) >= 0 else other
        if other.loss < best.loss and math.isfinite(other.slope):
            best, other = other, best
    return best
